//! Programs that we did not write, traced on the simulator. `cargo xtask field` installs them and
//! runs this suite; `docs/testing.md` describes it.
//!
//! [`case::Case::trace`] makes the checks that every program must pass. A test then asserts the
//! answers that are known of its own program. Each module with tests runs in the root of its name.

mod case;
mod process;
mod report;
mod token_cost;

mod clpeak;
mod cupy;
mod isolation;
mod jax;
mod kokkos;
mod llama;
mod openmp;
mod rccl;
mod rocblas;
mod triton;
