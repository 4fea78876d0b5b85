//! The part of the tracer that knows no domain.
//!
//! A [`Domain`] hooks a runtime and tells core of each event: a call through an [`ActiveCall`], work
//! that ends elsewhere through an [`Origin`], and a thing that others refer to through
//! [`Tracer::define`]. Core gives the event its ids and times, runs the callbacks of the contexts
//! that subscribe to it, and writes its record into a buffer of the calling thread for each
//! consumer: the [`Sink`], and each context that wants records.
//!
//! Everything here lives in one [`Tracer`] for each process, made at the first event and never
//! freed, because threads go on making calls while a process exits.

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("ROCm, and so rocscope, runs on x86-64 Linux only");

pub mod buffer;
pub mod catalog;
pub mod clock;
mod domain;
mod events;
mod graph;
pub mod guard;
pub mod hooks;
pub mod os;
pub mod plugins;
pub mod settings;
mod tracer;

pub use domain::{Domain, RuntimeTable};
pub use events::arguments::{Arguments, Outcome, Packer};
pub use events::call::{ActiveCall, Nesting};
pub use events::fast_call::{CallPath, FastCall, QuickCall};
pub use events::one_callback::{Entered, OneCallback};
pub use events::origin::{LaunchSite, Origin, Workers, set_workers};
pub use events::range::{pop_range, try_push_range};
pub use events::read_back;
pub use events::scope::{Scope, current_graph_launch, graph_node_of_copy};
pub use graph::{GraphLaunch, GraphNumbers, GraphWork, NodeKind, Part};
pub use guard::{guarded, guarded_cold, guarded_entry, is_reentered};
pub use tracer::interest::{has_subscribers, is_wanted};
pub use tracer::reentry::{count_reentry, set_paused};
pub use tracer::sink::{LogKind, Sink};
pub use tracer::startup::{Prepare, install, note_constructors};
pub use tracer::thread::is_hidden;
pub use tracer::{Setup, Tracer};

#[doc(hidden)]
pub use rocscope_plugin as api;
