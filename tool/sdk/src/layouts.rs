//! The C structs that tools read, as version 1.2 of the SDK lays them out.
//!
//! The tests compare those that a package's headers have with these. Each has no padding but for what
//! its fields name, so a record can be copied as words.

use std::ffi::{c_char, c_void};

use rocscope_plugin::Dim3;

/// The category of every record that we write.
pub(crate) const TRACING: u32 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Phase(u64);

impl Phase {
    pub(crate) const NONE: Self = Self(0);
    /// It is also the load of a code object.
    pub(crate) const ENTER: Self = Self(1);
    pub(crate) const EXIT: Self = Self(2);
}

/// A struct that is a whole number of words, none of them uninitialised.
///
/// # Safety
/// The type is aligned to 8 bytes, and has no padding.
pub(crate) unsafe trait Words: Sized {
    fn words(&self) -> &[u64] {
        // SAFETY: the trait's implementation guarantees the alignment, and that all bytes are initialised.
        unsafe {
            std::slice::from_raw_parts(std::ptr::from_ref(self).cast(), size_of::<Self>() / 8)
        }
    }
}

macro_rules! layouts {
    ($( $(#[$doc:meta])* $name:ident, $bytes:literal bytes { $( $(#[$each:meta])* $field:ident: $type:ty, )* } )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy)]
        #[repr(C, align(8))]
        pub(crate) struct $name { $( $(#[$each])* pub(crate) $field: $type, )* }

        const _: () = assert!(size_of::<$name>() == $bytes && 0 $(+ size_of::<$type>())* == $bytes);

        // SAFETY: the assertion shows that the fields fill the struct.
        unsafe impl Words for $name {}
    )*};
}

/// A tracing callback. It takes the tool's word for the event, and the tool's own pointer.
pub(crate) type Callback = extern "C-unwind" fn(CallbackRecord, &mut u64, usize);

/// What a struct has in its first field.
pub(crate) const fn size<T>() -> u64 {
    size_of::<T>() as u64
}

layouts! {
    /// Only the lower half of `handle` is the C struct's.
    ClientId, 24 bytes { size: u64, name: *const c_char, handle: u64, }

    CorrelationId, 24 bytes { internal: u64, external: u64, ancestor: u64, }

    /// Two fields of a callback's record. They are written as one word, which is how they are then copied.
    EventKind, 8 bytes { kind: u32, operation: i32, }

    /// What a callback is given, by value.
    CallbackRecord, 64 bytes {
        context: u64,
        thread: u64,
        id: CorrelationId,
        event: EventKind,
        phase: Phase,
        payload: *mut c_void,
    }

    RecordHeader, 16 bytes { category: u32, kind: u32, payload: *mut c_void, }

    /// How most of a buffer's records begin. Those of calls, allocations, scratch memory and graphs go on
    /// with the id's ancestor.
    Start, 32 bytes { size: u64, kind: u32, operation: i32, internal_id: u64, external_id: u64, }

    CallRecord, 64 bytes { start: Start, ancestor: u64, times_ns: [u64; 2], thread: u64, }

    CallRecordWithArguments, 176 bytes { call: CallRecord, arguments: [u64; 11], result: [u64; 3], }

    RetirementRecord, 32 bytes { size: u64, kind: u64, time_ns: u64, id: u64, }

    DispatchInfo, 128 bytes {
        size: u64,
        agent: u64,
        queue: u64,
        kernel: u64,
        dispatch: u64,
        private_segment_bytes: u32,
        group_segment_bytes: u32,
        workgroup: Dim3,
        grid: Dim3,
        reserved: [u64; 7],
    }

    CopyInfo, 40 bytes { destination_agent: u64, source_agent: u64, bytes: u64, destination: u64, source: u64, }

    AllocationInfo, 24 bytes { agent: u64, address: u64, bytes: u64, }

    EventInfo, 32 bytes { agent: u64, queue: u64, event: u64, source_queue: u64, }

    ScratchRecord, 96 bytes {
        start: Start,
        ancestor: u64,
        agent: u64,
        queue: u64,
        thread: u64,
        times_ns: [u64; 2],
        flags: u64,
        bytes: u64,
    }

    ScratchData, 56 bytes {
        size: u64,
        agent: u64,
        queue: u64,
        flags: u32,
        /// ROCr's number for the start or the end of the operation.
        step: u32,
        dispatch: u64,
        bytes: u64,
        slots: u64,
    }

    GraphRecord, 96 bytes {
        start: Start,
        ancestor: u64,
        thread: u64,
        times_ns: [u64; 2],
        agent: u64,
        queue: u64,
        graph: u64,
        kernels: u64,
    }

    /// A stream or an executable graph.
    HandleData, 24 bytes { size: u64, id: u64, address: u64, }

    CodeObjectData, 88 bytes {
        size: u64,
        id: u64,
        agent: u64,
        hsa_agent: u64,
        uri: *const c_char,
        load_address: u64,
        load_bytes: u64,
        load_delta: i64,
        storage_type: u64,
        /// A file's descriptor, or the address and the size of some memory.
        storage: [u64; 2],
    }

    KernelData, 88 bytes {
        size: u64,
        id: u64,
        code_object: u64,
        name: *const c_char,
        kernel_object: u64,
        kernarg_bytes: u32,
        kernarg_alignment: u32,
        group_segment_bytes: u32,
        private_segment_bytes: u32,
        sgprs: u32,
        vgprs: u32,
        accum_vgprs: u64,
        entry_offset: i64,
        entry_address: u64,
    }
}

/// What a callback is told of a kernel, a copy, an allocation or an event.
#[repr(C)]
pub(crate) struct WorkData<Info> {
    pub(crate) size: u64,
    pub(crate) times_ns: [u64; 2],
    pub(crate) info: Info,
}

impl<Info> WorkData<Info> {
    pub(crate) fn new(times_ns: [u64; 2], info: Info) -> Self {
        Self { size: size::<Self>(), times_ns, info }
    }
}

/// The record of the same. `ANCESTORS` is 1 for an allocation, and else 0.
#[repr(C)]
pub(crate) struct WorkRecord<Info, const ANCESTORS: usize> {
    pub(crate) start: Start,
    pub(crate) ancestor: [u64; ANCESTORS],
    pub(crate) thread: u64,
    pub(crate) times_ns: [u64; 2],
    pub(crate) info: Info,
}

// SAFETY: every field is whole words.
unsafe impl<Info: Words, const ANCESTORS: usize> Words for WorkRecord<Info, ANCESTORS> {}

const _: () = {
    assert!(size_of::<WorkData<DispatchInfo>>() == 152 && size_of::<WorkData<CopyInfo>>() == 64);
    assert!(size_of::<WorkRecord<DispatchInfo, 0>>() == 184);
    assert!(size_of::<WorkRecord<CopyInfo, 0>>() == 96);
    assert!(size_of::<WorkRecord<AllocationInfo, 1>>() == 88);
};

/// The handle of the agent with this id. No agent's is 0.
pub(crate) fn agent_handle(id: u32) -> u64 {
    u64::from(id) + 1
}
