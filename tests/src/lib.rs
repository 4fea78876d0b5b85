//! Support for the end-to-end tests: where things are, how to compile a program, how to run one.
//!
//! Everything here panics on failure, with a message meant for whoever reads the test's output.
//! A missing runtime is a failure too, never a skipped test.
//!
//! ```no_run
//! use rocscope_tests::{CommandExt, program, rocscope};
//! use std::process::Command;
//!
//! let trace = tempfile::tempdir().unwrap();
//! let run = Command::new(rocscope())
//!     .args(["run", "--simulate", "-d"])
//!     .arg(trace.path())
//!     .arg("--")
//!     .arg(program("streams.hip"))
//!     .run()
//!     .success();
//! assert!(run.stderr.contains("hipMemcpy"), "{run}");
//! ```

pub mod browser;
mod compile;
mod paths;
mod process;
#[allow(missing_docs, clippy::new_without_default)]
pub mod queue_method;
#[allow(missing_docs, clippy::new_without_default)]
pub mod rows;
#[allow(missing_docs, clippy::new_without_default)]
pub mod trace;
#[allow(missing_docs, clippy::new_without_default)]
pub mod traced;
#[allow(missing_docs, clippy::new_without_default)]
pub mod user;
mod wsl;

pub use compile::{Program, hip_10_queues, program};
pub use paths::{
    Rocm, current_rocr, libroctx64, plugin_build_folder, rocm, rocminfo, rocscope, set_up,
    simulator, workspace_binary, workspace_library,
};
pub use process::{CommandExt, Finished, Running, TIME_LIMIT};
pub use wsl::as_under_wsl;
