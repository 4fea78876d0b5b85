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

#![deny(unsafe_code)]

#[macro_use]
mod macros;

#[doc(hidden)]
pub mod abi;
#[doc(hidden)]
pub mod arguments;
mod callback;
mod concepts;
mod context;
#[doc(hidden)]
pub mod demangle;
mod export;
pub mod hip;
mod host;
pub mod hsa;
mod ledger;
mod operation;
mod operation_set;
mod payload;
mod plugin;
mod process;
mod record;
pub mod roctx;
pub mod testing;
mod value;

pub use arguments::{Argument, Function};
pub use callback::{Call, Event, IdRequest, Records};
pub use context::{Context, ContextBuilder, WhenFull};
pub use hip::HipOp;
pub use host::{Host, Pending};
pub use hsa::HsaOp;
pub use ledger::{Account, Ledger, Reason};
pub use operation::code_object::CodeObjectOp;
pub use operation::correlation::CorrelationOp;
pub use operation::kernel_dispatch::KernelDispatchOp;
pub use operation::memory::MemoryOp;
pub use operation::plugin::PluginOp;
pub use operation::system::SystemOp;
pub use operation::{Domain, Operation, Table};
pub use operation_set::OperationSet;
pub use payload::{
    AgentInfo, Allocation, CodeObjectInfo, CopyPath, Counter, Direction, Dispatch, GraphNode,
    KernelInfo, MemoryCopy, NameInfo, Payload, ProcessInfo, QueueInfo, Scratch, StreamInfo, Timing,
};
pub use plugin::{Error, Plugin, Result};
pub use process::{Agent, CodeObject, Definition, Kernel, Process, Queue, Stream, WallClock};
pub use record::{OwnedRecord, Record, RecordIter};
pub use roctx::{MarkerControlOp, MarkerCoreOp, MarkerNameOp};
pub use value::{Address, Bytes, Dim3, Extent, Handle, Text, Value};

/// What most plugins use.
pub mod prelude {
    pub use crate::{
        Address, Allocation, Call, CodeObject, CodeObjectInfo, CodeObjectOp, Context,
        CorrelationOp, Direction, Dispatch, Domain, Error, Event, HipOp, Host, HsaOp, IdRequest,
        Kernel, KernelDispatchOp, KernelInfo, MarkerControlOp, MarkerCoreOp, MarkerNameOp,
        MemoryCopy, MemoryOp, Operation, OperationSet, Plugin, PluginOp, Process, Record, Records,
        Result, SystemOp, Table, Value, WhenFull, export_plugin, hip, hsa, roctx,
    };
}
