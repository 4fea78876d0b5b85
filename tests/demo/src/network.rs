//! A classifier with one hidden layer, trained by gradient descent.

use anyhow::Result;
use fastrand::Rng;
use rocscope_demo::hip::{DeviceBuffer, Gpu};
use rocscope_demo::roctx::range;

use crate::data::{BATCH_SIZE, CLASSES, FEATURES, uniform};
use crate::ops::{Activation, Matrix, Ops, Transpose};

const HIDDEN_UNITS: usize = 1024;
const LEARNING_RATE: f32 = 0.2;

pub(crate) struct Network {
    hidden: Layer,
    classifier: Layer,
}

impl Network {
    pub(crate) fn new(gpu: Gpu, random: &mut Rng) -> Result<Self> {
        Ok(Self {
            hidden: Layer::new(gpu, random, FEATURES, HIDDEN_UNITS)?,
            classifier: Layer::new(gpu, random, HIDDEN_UNITS, CLASSES)?,
        })
    }

    /// Queues one step of training, which adds the batch's mean loss to `loss`.
    ///
    /// # Safety
    /// When the step runs, every label must be a class.
    pub(crate) unsafe fn train(
        &self,
        ops: &Ops,
        inputs: &Matrix,
        labels: &DeviceBuffer<i32>,
        loss: &DeviceBuffer<f32>,
    ) -> Result<()> {
        let Self { hidden, classifier } = self;
        {
            let _range = range(c"forward");
            hidden.forward(ops, inputs, Activation::Relu)?;
            classifier.forward(ops, &hidden.output.values, Activation::Identity)?;
            let logits = &classifier.output;
            // SAFETY: the logits have a column for each class, and the caller vouches for the labels.
            unsafe { ops.softmax_cross_entropy(&logits.values, labels, &logits.gradient, loss) }?;
        }
        {
            let _range = range(c"backward");
            classifier.backward(ops, &hidden.output.values)?;
            let (upstream, weights) = (&classifier.output.gradient, &classifier.weights.values);
            ops.multiply(Transpose::Right, upstream, weights, &hidden.output.gradient)?;
            ops.relu_backward(&hidden.output.gradient, &hidden.output.values)?;
            hidden.backward(ops, inputs)?;
        }
        let _range = range(c"update");
        for tensor in [&hidden.weights, &hidden.bias, &classifier.weights, &classifier.bias] {
            ops.sgd_update(&tensor.values, &tensor.gradient, LEARNING_RATE)?;
        }
        Ok(())
    }
}

/// A fully connected layer.
struct Layer {
    weights: Tensor,
    bias: Tensor,
    output: Tensor,
}

impl Layer {
    fn new(gpu: Gpu, random: &mut Rng, inputs: usize, outputs: usize) -> Result<Self> {
        let weights = uniform(random, inputs * outputs, (6.0 / inputs as f32).sqrt());
        Ok(Self {
            weights: Tensor::new(gpu, gpu.upload(&weights)?, outputs)?,
            bias: Tensor::new(gpu, gpu.upload(&vec![0.0; outputs])?, outputs)?,
            output: Tensor::new(gpu, gpu.allocate(BATCH_SIZE * outputs)?, outputs)?,
        })
    }

    fn forward(&self, ops: &Ops, input: &Matrix, activation: Activation) -> Result<()> {
        ops.multiply(Transpose::Neither, input, &self.weights.values, &self.output.values)?;
        ops.add_bias(activation, &self.output.values, &self.bias.values)
    }

    /// Derives the parameters' gradients from the output's.
    fn backward(&self, ops: &Ops, input: &Matrix) -> Result<()> {
        ops.multiply(Transpose::Left, input, &self.output.gradient, &self.weights.gradient)?;
        ops.column_sums(&self.output.gradient, &self.bias.gradient)
    }
}

/// A matrix, and the loss's gradient with respect to it.
struct Tensor {
    values: Matrix,
    gradient: Matrix,
}

impl Tensor {
    fn new(gpu: Gpu, values: DeviceBuffer<f32>, columns: usize) -> Result<Self> {
        let gradient = Matrix::uninitialised(gpu, values.count() / columns, columns)?;
        Ok(Self { values: Matrix::shaped(values, columns)?, gradient })
    }
}
