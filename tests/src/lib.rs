//! The runner and the trace reader that every end-to-end suite uses. `tests/README.md` is the map.
//!
//! Everything here panics on failure, with a message meant for whoever reads the test's output.
//! A missing runtime is a failure too, never a skipped test.

pub mod browser;
mod compile;
mod finished;
mod journal;
pub mod kokkos;
mod paths;
mod process;
pub mod queue_method;
pub mod rccl;
mod sandbox;
mod scenario;
pub mod scenarios;
mod stacks;
mod tables;
mod trace;
mod wsl;

pub use compile::{Program, hip_10_queues, program};
pub use finished::Finished;
pub use journal::Journal;
pub use paths::{
    Rocm, current_rocr, libroctx64, lock, plugin_build_folder, probe_flag, rocm, rocminfo,
    rocscope, set_up, simulator, workspace_binary, workspace_library,
};
pub use process::{CommandExt, Running, TIME_LIMIT, eventually, in_shell};
pub use sandbox::{Sandbox, chmod};
pub use scenario::{Outcome, Scenario};
pub use stacks::site_line;
pub use tables::{CallRow, CsvRow, KernelRow};
pub use trace::{TOLERANCE_NS, Trace, assert_same_queues};
pub use wsl::as_under_wsl;
