//! The kernels of `kernels.hip` as operations on matrices, which check the shapes that they need.

use anyhow::Result;
use rocscope_demo::hip::{Argument, DeviceBuffer, Gpu, Kernel, Stream};

/// As in `kernels.hip`.
const TILE: u32 = 16;
const BLOCK_SIZE: u32 = 256;

/// A row-major matrix in device memory.
pub(crate) struct Matrix {
    pub(crate) values: DeviceBuffer<f32>,
    rows: i32,
    columns: i32,
}

impl Matrix {
    pub(crate) fn uninitialised(gpu: Gpu, rows: usize, columns: usize) -> Result<Self> {
        Self::shaped(gpu.allocate(rows * columns)?, columns)
    }

    pub(crate) fn shaped(values: DeviceBuffer<f32>, columns: usize) -> Result<Self> {
        let rows = (values.count() / columns).try_into()?;
        Ok(Self { values, rows, columns: columns.try_into()? })
    }

    fn shape(&self) -> (i32, i32) {
        (self.rows, self.columns)
    }

    fn count(&self) -> i32 {
        self.rows * self.columns
    }
}

/// Which operand of a product is transposed.
#[derive(Clone, Copy)]
pub(crate) enum Transpose {
    Neither,
    Left,
    Right,
}

#[derive(Clone, Copy)]
pub(crate) enum Activation {
    Identity,
    Relu,
}

/// The compiled kernels, and the stream that they run on.
pub(crate) struct Ops {
    pub(crate) stream: Stream,
    /// In the order of [`Transpose`].
    gemm: [Kernel; 3],
    /// In the order of [`Activation`].
    add_bias: [Kernel; 2],
    relu_backward: Kernel,
    softmax_cross_entropy: Kernel,
    column_sums: Kernel,
    sgd_update: Kernel,
}

impl Ops {
    pub(crate) fn compile(gpu: Gpu) -> Result<Self> {
        let names = [
            c"nn::gemm<false, false>",
            c"nn::gemm<true, false>",
            c"nn::gemm<false, true>",
            c"nn::add_bias<nn::Identity>",
            c"nn::add_bias<nn::Relu>",
            c"nn::relu_backward",
            c"nn::softmax_cross_entropy",
            c"nn::column_sums",
            c"nn::sgd_update",
        ];
        let [neither, left, right, identity, relu, relu_backward, softmax, column_sums, sgd_update] =
            gpu.compile(include_str!("kernels.hip"), names)?;
        Ok(Self {
            stream: gpu.stream()?,
            gemm: [neither, left, right],
            add_bias: [identity, relu],
            relu_backward,
            softmax_cross_entropy: softmax,
            column_sums,
            sgd_update,
        })
    }

    /// `c = a * b`.
    pub(crate) fn multiply(
        &self,
        transpose: Transpose,
        a: &Matrix,
        b: &Matrix,
        c: &Matrix,
    ) -> Result<()> {
        let ((m, k), b_shape) = match transpose {
            Transpose::Neither => (a.shape(), b.shape()),
            Transpose::Left => ((a.columns, a.rows), b.shape()),
            Transpose::Right => (a.shape(), (b.columns, b.rows)),
        };
        let n = c.columns;
        assert_eq!((m, b_shape), (c.rows, (k, n)));
        let blocks = [n, m].map(|size| size.cast_unsigned().div_ceil(TILE));
        let kernel = self.gemm[transpose as usize];
        // SAFETY: these are the kernel's parameters, and the shapes are m x k, k x n and m x n.
        unsafe {
            self.stream.launch(
                kernel,
                blocks,
                [TILE; 2],
                [&a.values, &b.values, &c.values, &m, &n, &k],
            )
        }
    }

    pub(crate) fn add_bias(
        &self,
        activation: Activation,
        to: &Matrix,
        bias: &Matrix,
    ) -> Result<()> {
        assert_eq!(bias.shape(), (1, to.columns));
        let kernel = self.add_bias[activation as usize];
        // SAFETY: these are the kernel's parameters, and each column has a bias.
        unsafe {
            self.spread(kernel, to.count(), [&to.values, &bias.values, &to.rows, &to.columns])
        }
    }

    pub(crate) fn relu_backward(&self, gradient: &Matrix, activations: &Matrix) -> Result<()> {
        assert_eq!(gradient.shape(), activations.shape());
        let count = gradient.count();
        // SAFETY: these are the kernel's parameters, and both matrices have `count` values.
        unsafe {
            self.spread(self.relu_backward, count, [&gradient.values, &activations.values, &count])
        }
    }

    /// # Safety
    /// Every label must be the index of a column of `logits`.
    pub(crate) unsafe fn softmax_cross_entropy(
        &self,
        logits: &Matrix,
        labels: &DeviceBuffer<i32>,
        gradient: &Matrix,
        loss: &DeviceBuffer<f32>,
    ) -> Result<()> {
        let (rows, classes) = logits.shape();
        assert_eq!(
            (gradient.shape(), labels.count(), loss.count()),
            ((rows, classes), rows as usize, 1)
        );
        let arguments: [&dyn Argument; _] =
            [&logits.values, labels, &gradient.values, loss, &rows, &classes];
        // SAFETY: these are the kernel's parameters, the shapes agree, and the labels are in range.
        unsafe { self.spread(self.softmax_cross_entropy, rows, arguments) }
    }

    pub(crate) fn column_sums(&self, of: &Matrix, sums: &Matrix) -> Result<()> {
        let (rows, columns) = of.shape();
        assert_eq!(sums.shape(), (1, columns));
        // SAFETY: these are the kernel's parameters, and each column has a sum.
        unsafe {
            self.spread(self.column_sums, columns, [&of.values, &sums.values, &rows, &columns])
        }
    }

    pub(crate) fn sgd_update(&self, values: &Matrix, gradient: &Matrix, rate: f32) -> Result<()> {
        assert_eq!(values.shape(), gradient.shape());
        let count = values.count();
        // SAFETY: these are the kernel's parameters, and both matrices have `count` values.
        unsafe {
            self.spread(self.sgd_update, count, [&values.values, &gradient.values, &rate, &count])
        }
    }

    /// Launches at least `threads` threads in a line.
    ///
    /// # Safety
    /// As for [`Stream::launch`].
    unsafe fn spread<const N: usize>(
        &self,
        kernel: Kernel,
        threads: i32,
        arguments: [&dyn Argument; N],
    ) -> Result<()> {
        let blocks = threads.cast_unsigned().div_ceil(BLOCK_SIZE);
        // SAFETY: the caller vouches for the arguments.
        unsafe { self.stream.launch(kernel, [blocks, 1], [BLOCK_SIZE, 1], arguments) }
    }
}
