//! The traced program: steps that each have a range with a text of its own, and three launches.

use std::ffi::{CString, c_char, c_int};

use anyhow::Result;
use libloading::os::unix::Library;
use rocscope_demo::hip::Gpu;

/// How many of a step's events are in which table of the report, under which name.
pub(crate) const STEP: [(u64, &str, &str); 4] = [
    (1, "ranges", "step"),
    (3, "calls", "hipGetDevice"),
    (3, "calls", "hipModuleLaunchKernel"),
    (3, "kernels", "vectorized_elementwise_kernel"),
];
pub(crate) const STEP_EVENTS: u64 = 10;
/// Launches between synchronizes fit in the queue.
const BURST_STEPS: u64 = 200;

const SOURCE: &str = "
    namespace at::native {
    template <class Scalar, int Unrolled> struct ElementwiseFunctor {};
    template <int Width, class Functor> __global__ void vectorized_elementwise_kernel(Functor *) {}
    }";

pub(crate) fn run(steps: u64) -> Result<()> {
    type Push = unsafe extern "C" fn(*const c_char) -> c_int;
    type Pop = unsafe extern "C" fn() -> c_int;

    let gpu = Gpu::open()?;
    let names = [
        c"at::native::vectorized_elementwise_kernel<2, at::native::ElementwiseFunctor<float, 4>>",
        c"at::native::vectorized_elementwise_kernel<4, at::native::ElementwiseFunctor<double, 2>>",
        c"at::native::vectorized_elementwise_kernel<8, at::native::ElementwiseFunctor<short, 8>>",
    ];
    let (kernels, stream, tracer) = (gpu.compile(SOURCE, names)?, gpu.stream()?, Library::this());
    // SAFETY: the types are ROCTx's, whose functions the tracer exports.
    let (push, pop) =
        unsafe { (*tracer.get::<Push>("roctxRangePushA")?, *tracer.get::<Pop>("roctxRangePop")?) };
    let buffer = gpu.allocate::<f32>(1)?;
    for step in 0..steps {
        let text = CString::new(format!("step {step}"))?;
        // SAFETY: the text is a C string, and the kernels take one pointer and touch no memory.
        unsafe {
            push(text.as_ptr());
            for (blocks, kernel) in (1 + step as u32 % 61..).zip(kernels) {
                gpu.device()?;
                stream.launch(kernel, [blocks, 1], [256, 1], [&buffer])?;
            }
            pop();
        }
        if step % BURST_STEPS == 0 {
            stream.synchronize()?;
        }
    }
    stream.synchronize()
}
