//! rocscope inside a program, with no launcher.
//!
//! A Rust program, or a framework's own profiler, links this crate and starts a [plugin](plugin) of
//! its own before it first uses HIP or HSA. It should set `default-features = false`: the default
//! feature `cli` builds the command, and with it SQLite, Parquet and clap.
//!
//! ```no_run
//! use rocscope::plugin::prelude::*;
//!
//! struct Kernels;
//!
//! impl Plugin for Kernels {
//!     fn start(host: &Host) -> Result<Self> {
//!         host.context().records(KernelDispatchOp::Complete).start()?;
//!         Ok(Self)
//!     }
//!
//!     fn on_records(&self, records: &Records) {
//!         records.iter().for_each(|kernel| println!("{} ns", kernel.duration_ns()));
//!     }
//! }
//!
//! # fn main() -> Result<()> {
//! let host = rocscope::start::<Kernels>("kernels", "")?;
//! // ... use HIP ...
//! host.flush(std::time::Duration::from_secs(1));
//! # Ok(()) }
//! ```

#[doc(hidden)]
pub mod bundled;
mod embed;

pub use bundled::UnpackError;
pub use embed::{StartError, start};
pub use rocscope_plugin as plugin;
