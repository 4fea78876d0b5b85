//! Programs that use AMD's current ROCr as today's HIP does.

mod copies;
mod queues;
mod read_back;

use rocscope_gpu_sim_interface::KERNEL_TIMES_VARIABLE;
use rocscope_tests::{Program, program};

use rocscope_tests::traced::Traced;

/// A scenario of `queues_and_copies.c`.
fn current(scenario: &str) -> Traced {
    Traced::new(Program::new("current/queues_and_copies.c").on_current_rocr().build())
        .args([scenario])
        .args([program("simulator/kernels.cl")])
        .env(KERNEL_TIMES_VARIABLE, "*=2us")
}
