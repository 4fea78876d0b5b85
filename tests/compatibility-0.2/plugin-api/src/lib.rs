//! Write plugins for rocscope, a tracer for AMD's ROCm.
//!
//! A plugin implements [`Plugin`]. When it starts it makes [contexts](Context), which subscribe to
//! [operations](Operation): for *callbacks*, which run on the program's thread with the call's
//! arguments, or for [records](Record) of finished work, which come in batches.
//!
//! ```
//! use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
//! use rocscope_plugin::prelude::*;
//!
//! #[derive(Default)]
//! struct CopiedBytes(AtomicUsize);
//!
//! impl Plugin for CopiedBytes {
//!     fn start(host: &Host) -> Result<Self> {
//!         host.context().callbacks([HipOp::Memcpy]).start()?;
//!         Ok(Self::default())
//!     }
//!
//!     fn on_enter(&self, call: &mut Call) {
//!         if let Some(copy) = call.args::<hip::Memcpy>() {
//!             self.0.fetch_add(copy.size_bytes, Relaxed);
//!         }
//!     }
//!
//!     fn finish(&self, host: &Host) {
//!         host.print(format_args!("copied {:?} bytes", self.0));
//!     }
//! }
//!
//! export_plugin!(CopiedBytes);
//!
//! # fn main() -> Result<()> {
//! let harness = rocscope_plugin::testing::Harness::<CopiedBytes>::start(&[])?;
//! harness.call(hip::Memcpy { size_bytes: 64, ..Default::default() }, hip::Status::SUCCESS);
//! assert_eq!(harness.finish()?, "copied 64 bytes\n");
//! # Ok(()) }
//! ```
//!
//! Build it as a `cdylib`, and run it with `rocscope run --plugin FILE -- PROGRAM`. It needs no
//! ROCm headers or libraries, and keeps loading in every later release of rocscope.
//!
//! All that this reference shows stays, with its name and meaning, in every later release. Enums,
//! payloads and traits may gain members. What is hidden from it is for rocscope's own hosts.

#![deny(unsafe_code)]

#[macro_use]
mod macros;

#[doc(hidden)]
pub mod abi;
mod arguments;
mod callback;
mod classes;
mod collective;
mod context;
mod definition;
#[doc(hidden)]
pub mod demangle;
mod dependency;
#[doc(hidden)]
pub mod description;
mod domains;
mod events;
mod export;
mod fault;
mod given_names;

pub mod hip;
mod host;
pub mod hsa;
mod kernel_metadata;
mod ledger;
pub mod ompt;
mod operation;
mod operation_set;
mod outputs;
mod payload;
mod plugin;
mod printable;
mod process;
/// RCCL's functions: a struct of arguments for each, and the enums that they use.
pub mod rccl {
    use crate::value::*;

    include!("generated/rccl.rs");
}
mod reachable;
mod record;
pub mod roctx;
pub mod secrets;
#[doc(hidden)]
pub mod stack;
pub mod testing;
pub mod topology;
mod value;

/// The crate whose `Pod` marks the types that [`Host::read`] can give.
pub use bytemuck;

pub use arguments::{Argument, Function};
pub use callback::{Call, Event, IdRequest, Records, ThreadCreation, Tick};
pub use classes::{Action, CallClass, MemoryKind, Region};
pub use collective::{Collective, DataType, Reduction};
pub use context::{Context, ContextBuilder, WhenFull};
pub use definition::{Agent, CodeObject, Definition, Kernel, Queue, Stream};
pub use dependency::{Awaited, AwaitedKind, Barrier, GraphSpan};
pub use domains::{Domain, Table};
pub use events::code_object::CodeObjectOp;
pub use events::collective::CollectiveOp;
pub use events::correlation::CorrelationOp;
pub use events::dependency::DependencyOp;
pub use events::kernel_arguments::KernelArgumentsOp;
pub use events::kernel_dispatch::KernelDispatchOp;
pub use events::memory::MemoryOp;
pub use events::plugin::PluginOp;
pub use events::stack::StackOp;
pub use events::system::SystemOp;
pub use fault::{Fault, FaultKind, KernelInFlight};
pub use given_names::Named;
pub use hip::HipOp;
pub use host::{Host, Pending};
pub use hsa::HsaOp;
pub use kernel_metadata::KernelParameter;
pub use ledger::{Account, Ledger, Reason};
pub use ompt::OmptOp;
pub use operation::Operation;
pub use operation_set::OperationSet;
pub use payload::{
    AgentInfo, Allocation, CodeObjectInfo, CopyPath, Counter, Direction, Dispatch, GraphNode,
    KernelArguments, KernelInfo, KernelMetadata, MemoryCopy, NameInfo, Payload, ProcessInfo,
    QueueInfo, Scratch, StreamInfo, Timing,
};
pub use plugin::{Error, Plugin, Result};
pub use printable::{is_terminal_control, printable};
pub use process::{Process, WallClock};
pub use rccl::RcclOp;
pub use record::{OwnedRecord, Record, RecordIter};
pub use roctx::{MarkerControlOp, MarkerCoreOp, MarkerNameOp};
pub use stack::{Frame, FrameOwner, StackId};
pub use value::{Address, Bytes, Dim3, Extent, Handle, Text, Value};

/// What most plugins use.
pub mod prelude {
    pub use crate::{
        Action, Address, Allocation, Call, CallClass, CodeObject, CodeObjectInfo, CodeObjectOp,
        Context, CorrelationOp, Direction, Dispatch, Domain, Error, Event, HipOp, Host, HsaOp,
        IdRequest, Kernel, KernelArguments, KernelArgumentsOp, KernelDispatchOp, KernelInfo,
        MarkerControlOp, MarkerCoreOp, MarkerNameOp, MemoryCopy, MemoryOp, Operation, OperationSet,
        Plugin, PluginOp, Process, Record, Records, Result, StackId, SystemOp, Table, Tick, Value,
        WhenFull, export_plugin, hip, hsa, roctx,
    };
}
