//! Programs that use AMD's current ROCr as today's HIP does.

mod copies;
mod queues;
mod read_back;

use rocscope_tests::{Program, Scenario, program};

/// A scenario of `queues_and_copies.c`.
fn current(scenario: &str) -> Scenario {
    Scenario::new(Program::new("current/queues_and_copies.c").on_current_rocr().build())
        .args([scenario])
        .args([program("simulator/kernels.cl")])
        .kernel_times("*=2us")
}
