//! The callbacks for what is not a call.

use rocscope_plugin::{
    Allocation, CodeObjectInfo, CodeObjectOp, Dispatch, Event, KernelDispatchOp, KernelInfo,
    MemoryCopy, Record, Scratch, StreamInfo, SystemOp,
};

use super::{Occasion, calls, work};
use crate::kinds::Kind;
use crate::kinds::operation::{COMPLETE, CREATE, DESTROY, ENQUEUE, KERNEL_SYMBOL, LOAD};
use crate::layouts::{
    CodeObjectData, CorrelationId, HandleData, KernelData, Phase, ScratchData, WorkData,
    agent_handle, size,
};
use crate::lock;
use crate::session::{Route, Session};

/// Where a code object came from.
const IN_FILE: u64 = 1;
const IN_MEMORY: u64 = 2;
/// The program's descriptor of that file is not known.
const NO_DESCRIPTOR: u64 = u32::MAX as u64;

pub(crate) fn announce(session: &Session, route: &Route, event: &mut Event) {
    let record = event.record();
    let native = record.operation();
    let occasion = |kind, operation| occasion(route, record, kind, operation);
    if native == KernelDispatchOp::Enqueue {
        // A tool's answer for the external id comes next, and its enter callback has to have that.
        if route.context.request(Kind::Dispatch).is_none() {
            tell_of_enqueue(route, event, Phase::ENTER);
        }
    } else if let Some(dispatch) = record.payload::<Dispatch>() {
        let mut data = WorkData::new(work::times(record), work::dispatch(&dispatch));
        occasion(Kind::Dispatch, COMPLETE).tell(Phase::NONE, &mut data, &mut event.data());
    } else if let Some((operation, info)) =
        record.payload::<MemoryCopy>().as_ref().and_then(work::copy)
    {
        tell_of_both_ends(occasion(Kind::Copy, operation), record, info);
    } else if let Some((kind, operation)) = work::memory_operation(native) {
        if let Some(allocation) = record.payload::<Allocation>() {
            tell_of_both_ends(occasion(kind, operation), record, work::allocation(&allocation));
        } else if let Some(scratch) = record.payload::<Scratch>() {
            tell_of_scratch(occasion(kind, operation), &scratch);
        }
    } else if let Some(stream) = record.payload::<StreamInfo>() {
        let operation = if native == SystemOp::Stream { CREATE } else { DESTROY };
        tell_of_stream(occasion(Kind::Stream, operation), &stream);
    } else if let Some(code_object) = record.payload::<CodeObjectInfo>() {
        let agent = event.host().process().agent(code_object.agent_id);
        let data =
            describe_code_object(session, record, &code_object, agent.map_or(0, |it| it.handle.0));
        tell_of_code(
            occasion(Kind::CodeObject, LOAD),
            native == CodeObjectOp::Load,
            code_object.id,
            data,
        );
    } else if let Some(kernel) = record.payload::<KernelInfo>() {
        let is_load = native == CodeObjectOp::KernelRegister;
        let data = describe_kernel(session, record, &kernel);
        tell_of_code(occasion(Kind::CodeObject, KERNEL_SYMBOL), is_load, kernel.id, data);
    } else if let Some((operation, info)) = work::event(record, &route.last_barriers[0]) {
        let mut data = WorkData::new(work::times(record), info);
        occasion(Kind::Event, operation).tell(Phase::NONE, &mut data, &mut 0);
    }
}

pub(crate) fn end_enqueue(route: &Route, event: &mut Event) {
    if route.context.request(Kind::Dispatch).is_some() {
        tell_of_enqueue(route, event, Phase::ENTER);
    }
    tell_of_enqueue(route, event, Phase::EXIT);
}

fn occasion<'a>(route: &'a Route, record: Record<'_>, kind: Kind, operation: i32) -> Occasion<'a> {
    let id = CorrelationId {
        internal: record.correlation_id(),
        external: record.external_id(),
        ancestor: 0,
    };
    Occasion { route, kind, operation, thread: record.thread(), id }
}

/// The word that the tool leaves at the enter comes back at the exit and at the kernel's completion.
fn tell_of_enqueue(route: &Route, event: &mut Event, phase: Phase) {
    let record = event.record();
    let Some(dispatch) = record.payload::<Dispatch>() else { return };
    let mut occasion = occasion(route, record, Kind::Dispatch, ENQUEUE);
    occasion.id.external = route.external_id(Kind::Dispatch, record.thread(), record.external_id());
    let mut user_data = event.data();
    occasion.tell(phase, &mut WorkData::new([0; 2], work::dispatch(&dispatch)), &mut user_data);
    if phase == Phase::ENTER {
        event.set_data(user_data);
    }
}

/// The tracer tells of such work only when it is over, so its enter comes late.
fn tell_of_both_ends<Info: Copy>(occasion: Occasion<'_>, record: Record<'_>, info: Info) {
    let mut user_data = 0;
    occasion.tell(Phase::ENTER, &mut WorkData::new([0; 2], info), &mut user_data);
    occasion.tell(Phase::EXIT, &mut WorkData::new(work::times(record), info), &mut user_data);
}

fn tell_of_scratch(occasion: Occasion<'_>, scratch: &Scratch) {
    let start = ScratchData {
        size: size::<ScratchData>(),
        agent: agent_handle(scratch.agent_id),
        queue: scratch.queue_id.into(),
        flags: scratch.flags as u32,
        step: 2 * occasion.operation.cast_unsigned() - 1,
        dispatch: 0,
        bytes: 0,
        slots: 0,
    };
    let mut end = ScratchData { step: start.step + 1, bytes: scratch.bytes, ..start };
    let mut user_data = 0;
    occasion.tell(Phase::ENTER, &mut { start }, &mut user_data);
    occasion.tell(Phase::EXIT, &mut end, &mut user_data);
}

fn tell_of_stream(occasion: Occasion<'_>, stream: &StreamInfo) {
    if !calls::is_created(stream.address) {
        return;
    }
    let address = stream.address.0;
    match occasion.operation {
        CREATE => lock(&occasion.route.streams).insert(address, stream.id),
        _ => lock(&occasion.route.streams).remove(&address),
    };
    let mut data = HandleData { size: size::<HandleData>(), id: stream.id, address };
    occasion.tell(Phase::NONE, &mut data, &mut 0);
}

/// The word that the tool leaves at a load comes back at the unload.
fn tell_of_code<Data>(occasion: Occasion<'_>, is_load: bool, id: u64, mut data: Data) {
    let key = (occasion.operation, id);
    let mut user_data = lock(&occasion.route.loaded).remove(&key).unwrap_or(0);
    occasion.tell(if is_load { Phase::ENTER } else { Phase::EXIT }, &mut data, &mut user_data);
    if is_load && user_data != 0 {
        lock(&occasion.route.loaded).insert(key, user_data);
    }
}

fn describe_code_object(
    session: &Session,
    record: Record<'_>,
    info: &CodeObjectInfo,
    hsa_agent: u64,
) -> CodeObjectData {
    let (storage_type, storage) = match memory_in(&record.text()) {
        Some(memory) => (IN_MEMORY, memory),
        None => (IN_FILE, [NO_DESCRIPTOR, 0]),
    };
    CodeObjectData {
        size: size::<CodeObjectData>(),
        id: info.id,
        agent: agent_handle(info.agent_id),
        hsa_agent,
        uri: session.intern(record.text_bytes()).as_ptr(),
        load_address: info.load_address.0,
        load_bytes: info.load_bytes,
        // A code object is a shared library, whose first segment is linked at address 0.
        load_delta: info.load_address.0.cast_signed(),
        storage_type,
        storage,
    }
}

/// The address and the size in `memory://PID#offset=0xADDRESS&size=BYTES`.
fn memory_in(uri: &str) -> Option<[u64; 2]> {
    let (_, place) = uri.strip_prefix("memory://")?.split_once("#offset=0x")?;
    let (address, bytes) = place.split_once("&size=")?;
    Some([u64::from_str_radix(address, 16).ok()?, bytes.parse().ok()?])
}

fn describe_kernel(session: &Session, record: Record<'_>, info: &KernelInfo) -> KernelData {
    KernelData {
        size: size::<KernelData>(),
        id: info.id,
        code_object: info.code_object_id,
        name: session.intern(record.text_bytes()).as_ptr(),
        kernel_object: info.kernel_object.0,
        kernarg_bytes: info.kernarg_bytes,
        kernarg_alignment: info.kernarg_alignment,
        group_segment_bytes: info.group_segment_bytes,
        private_segment_bytes: info.private_segment_bytes,
        sgprs: info.sgprs,
        vgprs: info.vgprs,
        accum_vgprs: info.accum_vgprs.into(),
        entry_offset: info.entry_offset,
        entry_address: info.kernel_object.0.wrapping_add_signed(info.entry_offset),
    }
}
