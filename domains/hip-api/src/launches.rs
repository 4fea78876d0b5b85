//! Launches whose stream no wrapper can read off one argument. These hooks run inside the wrappers,
//! where the call has a scope.

use std::cell::Cell;
use std::ffi::c_void;

use rocscope_core::{Scope, guarded_entry};
use rocscope_hip_sys::{dim3, hipFunctionLaunchParams, hipLaunchParams, hipStream_t, hipSuccess};

use crate::scope;
use crate::table::{Queries, Table, hooks};

/// Configurations nest only when an argument of one launch is computed by making another.
const NESTED_CONFIGURATIONS: usize = 8;

thread_local! {
    /// The streams that `hipConfigureCall` was given, latest first. Each is for the `hipLaunchByPtr`
    /// that pops its configuration. One that is popped in another way falls off the end in time.
    static CONFIGURED: Cell<[u64; NESTED_CONFIGURATIONS]> = const { Cell::new([0; _]) };
}

fn push_configuration(stream: hipStream_t) {
    let mut streams = CONFIGURED.get();
    streams.rotate_right(1);
    streams[0] = stream as u64;
    CONFIGURED.set(streams);
}

fn pop_configuration() {
    let mut streams = CONFIGURED.get();
    let stream = std::mem::take(&mut streams[0]);
    streams.rotate_left(1);
    CONFIGURED.set(streams);
    if let Some(scope) = Scope::current() {
        scope::set_stream(scope, stream);
    }
}

/// HIP refuses a list that has two streams of one device, so a kernel's agent tells its stream.
///
/// # Safety
/// The list is null or has `count` entries.
unsafe fn name_streams<T>(copy: usize, list: *const T, count: u32, stream: fn(&T) -> hipStream_t) {
    /// HIP refuses a count above its number of devices without reading the list.
    const MAX_DEVICES: u32 = 1024;

    let Some((scope, queries)) = Scope::current().zip(Queries::of(copy)) else { return };
    if list.is_null() || count > MAX_DEVICES {
        return;
    }
    // SAFETY: the caller vouches for the list.
    let streams = unsafe { std::slice::from_raw_parts(list, count as usize) }.iter().map(stream);
    guarded_entry(|| {
        let known = |stream: hipStream_t| {
            let id = scope::existing_stream_id(stream as u64)?;
            Some((queries.agent_of(stream)?, id))
        };
        scope.set_streams(streams.filter_map(known).collect());
    });
}

pub(crate) fn install<const COPY: usize>(table: &Table<'_>) {
    hooks! { table;
        hipConfigureCall_fn (next; grid: dim3, block: dim3, shared_bytes: usize, stream: hipStream_t) {
            let status = next();
            if status == hipSuccess {
                push_configuration(stream);
            }
            status
        }
        hipLaunchByPtr_fn (next; function: *const c_void) {
            pop_configuration();
            next()
        }

        hipExtLaunchMultiKernelMultiDevice_fn | hipLaunchCooperativeKernelMultiDevice_fn (
            next; list: *mut hipLaunchParams, count: i32, flags: u32
        ) {
            // SAFETY: HIP too reads that many entries.
            unsafe { name_streams(COPY, list, count as u32, |launch| launch.stream) };
            next()
        }
        hipModuleLaunchCooperativeKernelMultiDevice_fn (
            next; list: *mut hipFunctionLaunchParams, count: u32, flags: u32
        ) {
            // SAFETY: HIP too reads that many entries.
            unsafe { name_streams(COPY, list, count, |launch| launch.hStream) };
            next()
        }
    }
}
