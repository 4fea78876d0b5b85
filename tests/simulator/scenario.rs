//! The scenarios of the programs in `tests/programs/simulator`.

use rocscope_tests::{Program, Scenario, program};

/// A scenario of `scenarios.c`.
pub(crate) fn hsa(name: &str) -> Scenario {
    hsa_built(name, |program| program)
}

/// The same, compiled with other options.
pub(crate) fn hsa_built(name: &str, options: impl FnOnce(Program) -> Program) -> Scenario {
    let code_objects = ["simulator/kernels.cl", "simulator/other_kernels.cl"].map(program);
    Scenario::new(options(Program::new("simulator/scenarios.c")).build())
        .words(name)
        .args(code_objects)
}

/// A scenario of `hip_scenarios.hip`.
pub(crate) fn hip(name: &str) -> Scenario {
    Scenario::new(program("simulator/hip_scenarios.hip")).words(name)
}
