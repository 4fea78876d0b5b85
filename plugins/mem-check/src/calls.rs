//! The calls that matter, and one form for a call whether a callback or a record tells of it.

use rocscope_plugin::Argument;
use rocscope_plugin::prelude::*;

use crate::blocks::Origin;

pub(crate) const CAPTURE_BEGINS: [HipOp; 3] =
    [HipOp::StreamBeginCapture, HipOp::StreamBeginCaptureSpt, HipOp::StreamBeginCaptureToGraph];
pub(crate) const CAPTURE_ENDS: [HipOp; 2] = [HipOp::StreamEndCapture, HipOp::StreamEndCaptureSpt];
/// These make a stream wait for something that may be issued later.
pub(crate) const GATES: [HipOp; 8] = [
    HipOp::LaunchHostFunc,
    HipOp::LaunchHostFuncSpt,
    HipOp::StreamAddCallback,
    HipOp::StreamAddCallbackSpt,
    HipOp::StreamWaitValue32,
    HipOp::StreamWaitValue64,
    HipOp::StreamBatchMemOp,
    HipOp::WaitExternalSemaphoresAsync,
];
pub(crate) const SYNCHRONIZES: [HipOp; 3] =
    [HipOp::DeviceSynchronize, HipOp::StreamSynchronize, HipOp::StreamSynchronizeSpt];

/// These hand out addresses in memory that the runtime allocated for itself, perhaps where a freed
/// block was.
const ADDRESS_GIVERS: [HipOp; 10] = [
    HipOp::GetSymbolAddress,
    HipOp::ModuleGetGlobal,
    HipOp::LibraryGetGlobal,
    HipOp::LibraryGetManaged,
    HipOp::HostGetDevicePointer,
    HipOp::CreateTextureObject,
    HipOp::TexObjectCreate,
    HipOp::CreateSurfaceObject,
    HipOp::GraphicsResourceGetMappedPointer,
    HipOp::ExternalMemoryGetMappedBuffer,
];

pub(crate) fn operations() -> OperationSet {
    let classes = [CallClass::Allocate, CallClass::Free, CallClass::Copy, CallClass::Fill];
    let others = OperationSet::from(ADDRESS_GIVERS).with(CAPTURE_BEGINS).with(CAPTURE_ENDS);
    others.with(GATES).with(SYNCHRONIZES).with(classes).with(HipOp::DeviceReset)
}

pub(crate) struct Step {
    /// Its time is that of the enter or the exit that this step is for, or a record's start.
    pub(crate) origin: Origin,
    pub(crate) end_ns: u64,
    pub(crate) action: Option<Action>,
    /// It is an HSA call that HIP makes on the way.
    pub(crate) is_runtimes_own: bool,
    pub(crate) has_failed: bool,
    /// The address that it has handed out, if it is in no class.
    pub(crate) given_address: Option<u64>,
}

impl Step {
    pub(crate) fn of_call(call: &Call) -> Self {
        let function = call.operation();
        let time_ns = call.host().now_ns();
        Self {
            origin: Origin { function, time_ns, stack: call.stack() },
            end_ns: time_ns,
            action: call.action(),
            is_runtimes_own: function.domain() == Domain::Hsa && call.parent_id().is_some(),
            has_failed: call.error().is_some(),
            given_address: gives_address(function).then(|| written(call.arguments())).flatten(),
        }
    }

    /// There is none if the record has no arguments.
    pub(crate) fn of_record(record: Record) -> Option<Self> {
        let function = record.operation();
        let arguments = record.arguments()?;
        Some(Self {
            origin: Origin { function, time_ns: record.start_ns(), stack: record.stack() },
            end_ns: record.end_ns(),
            action: record.action(),
            is_runtimes_own: function.domain() == Domain::Hsa && record.parent_id().is_some(),
            has_failed: record.error().is_some(),
            given_address: gives_address(function).then(|| written(arguments)).flatten(),
        })
    }

    /// The address of the stream of a copy or a fill.
    pub(crate) fn stream(&self) -> u64 {
        match self.action {
            Some(Action::Copy { stream, .. } | Action::Fill { stream, .. }) => {
                stream.map_or(0, |it| it.0)
            }
            _ => 0,
        }
    }

    pub(crate) fn is_any_of(&self, functions: &[HipOp]) -> bool {
        functions.iter().any(|function| self.origin.function == *function)
    }
}

fn gives_address(function: Operation) -> bool {
    ADDRESS_GIVERS.iter().any(|giver| function == *giver)
}

fn written(mut arguments: impl Iterator<Item = Argument>) -> Option<u64> {
    arguments.find_map(|argument| match argument.written {
        Some(Value::Address(address)) => Some(address.0),
        _ => None,
    })
}
