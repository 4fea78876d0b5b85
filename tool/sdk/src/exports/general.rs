//! Registration, agents, threads, the clock and the version.

use std::ffi::{c_char, c_int, c_void};

use super::{Out, give, required};
use crate::agents::{self, Agent};
use crate::registration::{self, VERSION};
use crate::session::Session;
use crate::setup::{Configure, THREAD_NOTICES, ThreadCallback, ThreadNotice, ToolData};
use crate::status::Status;
use crate::{thread_id, tracer};

/// The only version of the agents' struct.
const AGENT_VERSION: u32 = 1;

type AgentsCallback = extern "C-unwind" fn(u32, *mut &'static Agent, usize, ToolData) -> Status;

/// With no function, it only looks for tools.
#[unsafe(no_mangle)]
extern "C" fn rocprofiler_force_configure(configure: Option<Configure>) -> Status {
    Status::of(|| registration::start_tools(configure))
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_is_initialized(state: Out<'_, c_int>) -> Status {
    Status::of(|| required(state).map(|state| _ = state.write(registration::initialization())))
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_is_finalized(state: Out<'_, c_int>) -> Status {
    Status::of(|| required(state).map(|state| _ = state.write(registration::finalization())))
}

/// rocprofiler-register gives each runtime's tables to this function. If it found none, it would load
/// AMD's library.
#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_set_api_table(
    name: *const c_char,
    _version: u64,
    _instance: u64,
    tables: *mut *mut c_void,
    count: u64,
) -> c_int {
    // SAFETY: rocprofiler-register passes on what the runtime has just given it.
    unsafe { tracer::pass_tables_on(name, tables, count) };
    0
}

#[unsafe(no_mangle)]
extern "C-unwind" fn rocprofiler_query_available_agents(
    version: u32,
    callback: Option<AgentsCallback>,
    agent_bytes: usize,
    data: ToolData,
) -> Status {
    let Some(callback) = callback.filter(|_| version == AGENT_VERSION) else {
        return Status::INVALID_ARGUMENT;
    };
    if agent_bytes > size_of::<Agent>() {
        return Status::INCOMPATIBLE_ABI;
    }
    let mut agents = agents::all(Session::current().host()).to_vec();
    callback(version, agents.as_mut_ptr(), agents.len(), data)
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_at_internal_thread_create(
    before: Option<ThreadCallback>,
    after: Option<ThreadCallback>,
    libraries: c_int,
    data: ToolData,
) -> Status {
    let notice = THREAD_NOTICES.add(|_| ThreadNotice { before, after, libraries, data });
    notice.map_or(Status::OUT_OF_RESOURCES, |_| Status::SUCCESS)
}

/// The records' clock, which a tool may read before there is a tracer.
#[unsafe(no_mangle)]
extern "C" fn rocprofiler_get_timestamp(time_ns: Out<'_, u64>) -> Status {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the function only writes the struct.
    if unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut now) } != 0 {
        return Status::ERROR;
    }
    let now = (now.tv_sec * 1_000_000_000 + now.tv_nsec).cast_unsigned();
    Status::of(|| required(time_ns).map(|time_ns| _ = time_ns.write(now)))
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_get_thread_id(thread: Out<'_, u64>) -> Status {
    Status::of(|| required(thread).map(|thread| _ = thread.write(thread_id())))
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_get_version(
    major: Out<'_, u32>,
    minor: Out<'_, u32>,
    patch: Out<'_, u32>,
) -> Status {
    for (out, number) in [major, minor, patch].into_iter().zip(VERSION) {
        give(out, number);
    }
    Status::SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_get_version_triplet(version: Out<'_, [u32; 3]>) -> Status {
    Status::of(|| required(version).map(|version| _ = version.write(VERSION)))
}
