//! The part of the tracer that knows no runtime.
//!
//! A [`Domain`] hooks a runtime and reports each event to core. It reports a call through the
//! [`wrappers!`] macro, asynchronous work through an [`Origin`], and an object that events refer to
//! through [`Tracer::define`]. Core gives the event its ids and times, and runs the callbacks of the
//! contexts that subscribe to it. Core then writes the event's record into one buffer of the calling
//! thread for each consumer: the [`Sink`], and each context that wants records.
//!
//! Each process has one [`Tracer`]. The first event creates it, and it is never freed, because
//! threads go on making calls while a process exits.
//!
//! The modules are listed in layers. No module imports one of a later layer, and only
//! `tracer` and `plugins` import each other.

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("ROCm, and so rocscope, runs on x86-64 Linux only");

pub mod os;

pub mod bias;

pub mod clock;
mod domain;
mod graph;
pub mod guard;
pub mod settings;

pub mod buffer;
pub mod catalog;

pub mod plugins;
mod tracer;

mod events;
pub mod hooks;

pub use buffer::arguments::{Arguments, Outcome, Packer};
pub use buffer::record::CorrelationId;
pub use domain::{Domain, LibraryNames, RuntimeTable};
pub use events::call::ActiveCall;
pub use events::fast_call::FastCall;
pub use events::graph_span;
pub use events::launch_thread::LaunchThread;
pub use events::one_callback::OneCallback;
pub use events::one_record::OneRecord;
pub use events::origin::{LaunchSite, Origin, PendingOrigin, PlainOrigin, Workers, set_workers};
pub use events::range::{pop_range, try_push_range};
pub use events::read_back;
pub use events::scope::{Scope, current_call_id, graph_node_of_copy};
pub use graph::{
    GraphLaunch, GraphNumbers, GraphWork, NodeKind, NodeStack, Numbering, Part, SymbolHash,
};
pub use guard::{guarded, guarded_cold, guarded_entry, is_reentered};
pub use rocscope_unwind::note_unload;
pub use tracer::interest::{CallPath, has_subscribers, is_wanted};
pub use tracer::reentry::{count_reentry, set_paused};
pub use tracer::sink::{LogKind, Sink};
pub use tracer::stacks::long_calls::may_wait;
pub use tracer::stacks::{StackDefinitions, Symbolizer};
pub use tracer::startup::{Prepare, install, note_constructors};
pub use tracer::thread::{Nesting, is_hidden};
pub use tracer::{Setup, Tracer};

#[doc(hidden)]
pub use rocscope_plugin as api;
