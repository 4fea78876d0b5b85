//! One copy of HIP's table of `hip*` functions: putting hooks into it, and asking HIP questions.

use std::mem::offset_of;
use std::sync::OnceLock;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_core::Tracer;
use rocscope_core::os::dl::MAX_COPIES;
use rocscope_hip_sys::*;
use rocscope_plugin::{AgentInfo, Record, SystemOp};

use crate::HEADER_BYTES;

/// A live table.
pub(crate) struct Table<'a> {
    pub(crate) slots: &'a [AtomicPtr<()>],
    /// The slots that this build gives to other functions than we have them for.
    pub(crate) doubtful: Vec<usize>,
}

impl Table<'_> {
    /// The slot with this index, if the table has it and it holds the function that we expect.
    pub(crate) fn slot(&self, index: usize) -> Option<&AtomicPtr<()>> {
        self.slots.get(index).filter(|_| !self.doubtful.contains(&index))
    }

    /// The same, by the offset of a field of `HipDispatchTable`.
    pub(crate) fn field(&self, offset: usize) -> Option<&AtomicPtr<()>> {
        self.slot((offset - HEADER_BYTES) / 8)
    }
}

/// Puts hooks into `$table`, inside a function that has the parameter `const COPY: usize`. Each body
/// is given the function that it replaces, under the name before the `;`. One body may serve several
/// slots of the same type.
macro_rules! hooks {
    ($table:ident; $( $($field:ident)|+ ($($signature:tt)*) $body:block )*) => {
        $( $crate::table::hooks!(@each $table, [$($field)+], ($($signature)*), $body); )*
    };
    (@each $table:ident, [$($field:ident)+], $signature:tt, $body:block) => {
        $( $crate::table::hooks!(@one $table, $field, $signature, $body); )+
    };
    (@one $table:ident, $field:ident, ($next:ident; $($argument:ident: $type:ty),*), $body:block) => {{
        use rocscope_core::os::dl::MAX_COPIES;
        use rocscope_core::hooks::Next;
        use rocscope_hip_sys::{HipDispatchTable, hipError_t};

        type Function = unsafe extern "C-unwind" fn($($type),*) -> hipError_t;
        const _: fn(HipDispatchTable) -> Option<Function> = |table| table.$field;
        static NEXT: [Next; MAX_COPIES] = [const { Next::new() }; MAX_COPIES];

        #[allow(clippy::too_many_arguments)]
        unsafe extern "C-unwind" fn hook<const COPY: usize>($($argument: $type),*) -> hipError_t {
            // SAFETY: the slot held a `Function`, and the hook passes on the program's own arguments.
            let $next = || unsafe { NEXT[COPY].get::<Function>()($($argument),*) };
            $body
        }

        if let Some(slot) = $table.field(std::mem::offset_of!(HipDispatchTable, $field)) {
            NEXT[COPY].wrap(slot, hook::<COPY> as *const ());
        }
    }};
}

pub(crate) use hooks;

macro_rules! queries {
    ($( $name:ident: $type:ty = $field:ident; )*) => {
        /// The functions by which we ask a copy of HIP about the program's objects, as they were
        /// before we wrapped any.
        ///
        /// Before 7.0 every call overwrites the thread's last error, and from 7.0 a failed one does.
        /// So a hook asks only what cannot fail, and only where the program's own call follows or
        /// has succeeded.
        pub(crate) struct Queries { $( pub(crate) $name: $type, )* }

        impl Queries {
            fn read(table: &Table<'_>) -> Self {
                Self { $( $name: {
                    const _: fn(HipDispatchTable) -> $type = |table| table.$field;
                    let slot = table.field(offset_of!(HipDispatchTable, $field));
                    let function = slot.map_or(std::ptr::null_mut(), |slot| slot.load(Relaxed));
                    // SAFETY: that is the field's type, in which null is `None`.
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
    get_fill: t_hipGraphMemsetNodeGetParams = hipGraphMemsetNodeGetParams_fn;
}

static QUERIES: [OnceLock<Queries>; MAX_COPIES] = [const { OnceLock::new() }; MAX_COPIES];

impl Queries {
    /// Keeps those of a table that has not been wrapped yet.
    pub(crate) fn keep(copy: usize, table: &Table<'_>) {
        QUERIES[copy].get_or_init(|| Self::read(table));
    }

    pub(crate) fn of(copy: usize) -> Option<&'static Self> {
        QUERIES[copy].get()
    }

    /// The id of the agent that is the calling thread's device.
    pub(crate) fn current_agent(&self) -> Option<u32> {
        let mut ordinal = 0;
        // SAFETY: the function writes one integer.
        check(unsafe { self.get_device?(&mut ordinal) })?;
        agent_id(ordinal)
    }

    /// The id of the agent of a stream that the program has created.
    pub(crate) fn agent_of(&self, stream: hipStream_t) -> Option<u32> {
        // SAFETY: HIP looks the stream up before it follows it.
        agent_id(unsafe { self.get_stream_device?(stream) })
    }
}

/// `Some` if the status is success.
pub(crate) fn check(status: hipError_t) -> Option<()> {
    (status == hipSuccess).then_some(())
}

fn agent_id(ordinal: i32) -> Option<u32> {
    let ordinal = u32::try_from(ordinal).ok()?;
    let has_ordinal = |record: Record<'_>| {
        record.payload::<AgentInfo>().is_some_and(|agent| agent.hip_ordinal() == Some(ordinal))
    };
    let agent = Tracer::started()?.last_definition(SystemOp::Agent.into(), has_ordinal)?;
    Some(agent.as_record().payload::<AgentInfo>()?.id)
}
