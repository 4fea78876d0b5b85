//! Contexts, their services, buffers and external ids.

use std::ffi::c_int;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::{Out, give, list, required};
use crate::kinds::{Kind, Service};
use crate::layouts::Callback;
use crate::say;
use crate::session::Session;
use crate::setup::{
    BUFFERS, Bound, Buffer, BufferCallback, CALLBACK_THREADS, Chosen, Context, RequestCallback,
    Stage, Tool, ToolData,
};
use crate::status::{Result, Status};

/// A buffer's policies. Only the last is lossless.
const POLICIES: u32 = 3;
const LOSSLESS: u32 = 2;

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_create_context(handle: Out<'_, u64>) -> Status {
    Status::of(|| {
        *required(handle)?.write(0) = Context::add()?.handle;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_start_context(handle: u64) -> Status {
    Status::of(|| {
        let context = Context::find(handle)?;
        if context.tool.is(Stage::Finalizing) || context.tool.is(Stage::Ended) {
            return Err(Status::CONFIGURATION_LOCKED);
        }
        Session::current().route(context).set_started(true);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_stop_context(handle: u64) -> Status {
    Status::of(|| Context::find(handle).map(|it| Session::current().route(it).set_started(false)))
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_context_is_active(handle: u64, answer: Out<'_, c_int>) -> Status {
    Status::of(|| {
        let answer = required(answer)?.write(0);
        *answer = Context::find(handle)?.is_started.load(SeqCst).into();
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_context_is_valid(handle: u64, answer: Out<'_, c_int>) -> Status {
    Status::of(|| {
        let answer = required(answer)?.write(0);
        Context::find(handle).map(|_| *answer = 1)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_configure_callback_tracing_service(
    context: u64,
    kind: u32,
    operations: *const i32,
    count: usize,
    callback: Option<Callback>,
    data: ToolData,
) -> Status {
    Status::of(|| {
        let context = Context::find_unlocked(context)?;
        let callback = Bound { function: required(callback)?, data };
        // SAFETY: the tool passes that many operations, or null.
        let (kind, chosen) = choose(Service::Callback, kind, unsafe { list(operations, count) }?)?;
        context.add_callback(kind, chosen, callback)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_configure_buffer_tracing_service(
    context: u64,
    kind: u32,
    operations: *const i32,
    count: usize,
    buffer: u64,
) -> Status {
    Status::of(|| {
        let context = Context::find_unlocked(context)?;
        let buffer = Buffer::find(buffer)?;
        // SAFETY: the tool passes that many operations, or null.
        let (kind, chosen) = choose(Service::Buffer, kind, unsafe { list(operations, count) }?)?;
        context.add_buffer(kind, chosen, buffer)
    })
}

/// Tools ask for every kind that they can show, and give up at an error. So a kind that has no source here
/// is accepted, and the user is told once.
fn choose(service: Service, number: u32, operations: &[i32]) -> Result<(Kind, Chosen)> {
    static TOLD: [AtomicBool; Kind::COUNT] = [const { AtomicBool::new(false) }; _];
    let kind = Kind::from_number(service, number).filter(|kind| *kind != Kind::None);
    let kind = kind.ok_or(Status::KIND_NOT_FOUND)?;
    if !kind.is_served(service) && !TOLD[kind as usize].swap(true, Relaxed) {
        let what = if service == Service::Buffer { "records" } else { "callbacks" };
        let name = kind.name().to_string_lossy();
        say(format_args!("a tool has asked for {what} of {name}, which never come here"));
    }
    Ok((kind, Chosen::new(kind, operations)?))
}

/// The watermark goes unused, because records are handed over sooner than any tool asks.
#[unsafe(no_mangle)]
extern "C" fn rocprofiler_create_buffer(
    context: u64,
    bytes: usize,
    _watermark: usize,
    policy: u32,
    callback: Option<BufferCallback>,
    data: ToolData,
    handle: Out<'_, u64>,
) -> Status {
    Status::of(|| {
        let context = Context::find_unlocked(context)?;
        let callback = Bound { function: required(callback)?, data };
        let handle = required(handle.filter(|_| bytes > 0 && policy < POLICIES))?;
        let buffer = BUFFERS.add(|handle| Buffer {
            handle,
            context,
            bytes,
            is_lossless: policy == LOSSLESS,
            callback,
            thread: AtomicU64::new(0),
            is_destroyed: AtomicBool::new(false),
        });
        handle.write(buffer.ok_or(Status::OUT_OF_RESOURCES)?.handle);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_flush_buffer(handle: u64) -> Status {
    Status::of(|| Buffer::find(handle).and_then(|_| Session::current().flush()).map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_destroy_buffer(handle: u64) -> Status {
    Status::of(|| {
        let buffer = Buffer::find(handle)?;
        Session::current().as_callback_thread(buffer, || buffer.is_destroyed.store(true, Relaxed))
    })
}

/// Each context's records come on a thread of the tracer's. A callback thread is only a group of buffers
/// whose callbacks never run at once.
#[unsafe(no_mangle)]
extern "C" fn rocprofiler_create_callback_thread(handle: Out<'_, u64>) -> Status {
    Status::of(|| {
        let handle = required(handle)?;
        Tool::being_initialized()?;
        handle.write(*CALLBACK_THREADS.add(|handle| handle).ok_or(Status::OUT_OF_RESOURCES)?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_assign_callback_thread(buffer: u64, thread: u64) -> Status {
    Status::of(|| {
        let buffer = Buffer::find(buffer)?;
        Context::find_unlocked(buffer.context.handle)?;
        if thread != 0 && CALLBACK_THREADS.get(thread).is_none() {
            return Err(Status::THREAD_NOT_FOUND);
        }
        buffer.thread.store(thread, Relaxed);
        Ok(())
    })
}

/// No kinds stand for all. A tool may name kinds that are newer than we are.
#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_configure_external_correlation_id_request_service(
    context: u64,
    kinds: *const u32,
    count: usize,
    callback: Option<RequestCallback>,
    data: ToolData,
) -> Status {
    Status::of(|| {
        let context = Context::find_unlocked(context)?;
        let callback = Bound { function: required(callback)?, data };
        // SAFETY: the tool passes that many kinds, or null.
        let kinds = unsafe { list(kinds, count) }?;
        let mut bits = if kinds.is_empty() { u64::MAX } else { 0 };
        for &kind in kinds {
            bits |= 1_u64.checked_shl(kind).filter(|_| kind != 0).ok_or(Status::KIND_NOT_FOUND)?;
        }
        context.add_requests(bits, callback)
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_push_external_correlation_id(
    context: u64,
    thread: u64,
    id: u64,
) -> Status {
    Status::of(|| {
        let route = Session::current().route(Context::find(context)?);
        route.pushed.push(checked_thread(thread)?, id);
        Ok(())
    })
}

/// With nothing pushed it gives 0.
#[unsafe(no_mangle)]
extern "C" fn rocprofiler_pop_external_correlation_id(
    context: u64,
    thread: u64,
    id: Out<'_, u64>,
) -> Status {
    Status::of(|| {
        let route = Session::current().route(Context::find(context)?);
        give(id, route.pushed.pop(checked_thread(thread)?).unwrap_or(0));
        Ok(())
    })
}

fn checked_thread(thread: u64) -> Result<u64> {
    required(Some(thread).filter(|thread| (1..=u32::MAX.into()).contains(thread)))
}
