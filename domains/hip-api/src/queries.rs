//! Asking HIP about the program's streams and graphs, through functions that we have not wrapped.
//!
//! A query must not change what `hipGetLastError` returns. Before HIP 7.0 every call overwrites the
//! thread's last error, and from 7.0 a failed call does. So a hook asks only what cannot fail, and
//! only just before the program's own call or after that call has succeeded.

use std::mem::offset_of;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_core::os::dl::MAX_COPIES;
use rocscope_core::{Tracer, guarded_entry};
use rocscope_hip_sys::*;
use rocscope_plugin::{AgentInfo, Record, SystemOp};

use crate::table::Table;

macro_rules! queries {
    ($( $name:ident: $type:ty = $field:ident; )*) => {
        /// The functions that we query one copy of HIP with.
        pub(crate) struct Queries { $( pub(crate) $name: $type, )* }

        impl Queries {
            fn read(table: &Table<'_>) -> Self {
                Self { $( $name: {
                    const _: fn(HipDispatchTable) -> $type = |table| table.$field;
                    let slot = table.field(offset_of!(HipDispatchTable, $field));
                    let function = slot.map_or(std::ptr::null_mut(), |slot| slot.load(Relaxed));
                    // SAFETY: the constant above proves that this is the slot's type. It is an
                    // optional function pointer, in which null is `None`.
                    unsafe { std::mem::transmute::<*mut (), $type>(function) }
                }, )* }
            }
        }
    };
}

queries! {
    get_device: t_hipGetDevice = hipGetDevice_fn;
    get_stream_device: t_hipGetStreamDeviceId = hipGetStreamDeviceId_fn;
    get_nodes: t_hipGraphGetNodes = hipGraphGetNodes_fn;
    get_edges: t_hipGraphGetEdges = hipGraphGetEdges_fn;
    get_node_type: t_hipGraphNodeGetType = hipGraphNodeGetType_fn;
    get_child_graph: t_hipGraphChildGraphNodeGetGraph = hipGraphChildGraphNodeGetGraph_fn;
    get_dependencies: t_hipGraphNodeGetDependencies = hipGraphNodeGetDependencies_fn;
    get_capture_info: t_hipStreamGetCaptureInfo_v2 = hipStreamGetCaptureInfo_v2_fn;
    get_name: t_hipKernelNameRef = hipKernelNameRef_fn;
    get_name_by_address: t_hipKernelNameRefByPtr = hipKernelNameRefByPtr_fn;
    get_memset: t_hipGraphMemsetNodeGetParams = hipGraphMemsetNodeGetParams_fn;
    find_in_clone: t_hipGraphNodeFindInClone = hipGraphNodeFindInClone_fn;
}

static QUERIES: [OnceLock<Queries>; MAX_COPIES] = [const { OnceLock::new() }; MAX_COPIES];

impl Queries {
    /// Saves the functions of a table that has not been wrapped yet.
    pub(crate) fn save(copy: usize, table: &Table<'_>) {
        QUERIES[copy].get_or_init(|| Self::read(table));
    }

    pub(crate) fn of(copy: usize) -> Option<&'static Self> {
        QUERIES[copy].get()
    }

    /// The ordinal of the calling thread's current device.
    pub(crate) fn current_device(&self) -> Option<i32> {
        let mut ordinal = 0;
        // SAFETY: `hipGetDevice` writes one `int` through the pointer, which is to a local.
        check(unsafe { self.get_device?(&mut ordinal) })?;
        Some(ordinal)
    }

    /// The agent id of that device.
    pub(crate) fn current_agent(&self) -> Option<u32> {
        agent_id(self.current_device()?)
    }

    /// The agent id of a stream that the program has created.
    pub(crate) fn agent_of(&self, stream: hipStream_t) -> Option<u32> {
        // SAFETY: HIP looks the handle up among its live streams before it dereferences it.
        agent_id(unsafe { self.get_stream_device?(stream) })
    }
}

/// Returns `Some` if the status is success, for use with `?`.
pub(crate) fn check(status: hipError_t) -> Option<()> {
    (status == hipSuccess).then_some(())
}

/// Runs `body` in a guard if HIP's function has succeeded. Queries then leave the last error as it is.
#[inline(always)]
pub(crate) fn on_success<R>(status: hipError_t, body: impl FnOnce() -> R) -> hipError_t {
    if status == hipSuccess {
        guarded_entry(body);
    }
    status
}

/// Whether a call to `hipStreamEndCapture` with this status has ended the capture. Two errors do too.
pub(crate) fn has_ended_capture(status: hipError_t) -> bool {
    [hipSuccess, hipErrorStreamCaptureInvalidated, hipErrorStreamCaptureUnjoined].contains(&status)
}

fn agent_id(ordinal: i32) -> Option<u32> {
    let ordinal = u32::try_from(ordinal).ok()?;
    let has_ordinal = |record: Record<'_>| {
        record.payload::<AgentInfo>().is_some_and(|agent| agent.hip_ordinal() == Some(ordinal))
    };
    let agent = Tracer::started()?.last_definition(SystemOp::Agent.into(), has_ordinal)?;
    Some(agent.as_record().payload::<AgentInfo>()?.id)
}
