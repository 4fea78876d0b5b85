//! Hooks on the launches whose stream is not one of their arguments.
//!
//! `hipLaunchByPtr` uses the stream of an earlier `hipConfigureCall`, and a launch on several devices
//! has a list of streams. These hooks run inside the wrappers, where the call has a scope.

use std::ffi::c_void;

use rocscope_core::{Scope, guarded_entry};
use rocscope_hip_sys::{dim3, hipFunctionLaunchParams, hipLaunchParams, hipStream_t, hipSuccess};

use crate::queries::Queries;
use crate::table::{Table, hooks};
use crate::{configurations, scope, streams};

/// HIP refuses a count above its number of devices without reading the list, and so must we.
const MAX_DEVICES: u32 = 1024;

/// Gives the call's scope a stream for each agent. HIP refuses a list that has two streams of one
/// device, so a kernel's agent identifies its stream.
///
/// # Safety
/// `list` is null or points to `count` entries, unless `count` is above [`MAX_DEVICES`].
unsafe fn set_streams<T>(
    copy: usize,
    list: *const T,
    count: u32,
    stream_of: fn(&T) -> hipStream_t,
) {
    let Some((scope, queries)) = Scope::current().zip(Queries::of(copy)) else { return };
    if list.is_null() || count > MAX_DEVICES {
        return;
    }
    // SAFETY: the list is not null and the count is within the limit, so it has that many entries.
    let launches = unsafe { std::slice::from_raw_parts(list, count as usize) };
    let agent_and_id = |stream: hipStream_t| {
        let id = streams::find(stream)?;
        Some((queries.agent_of(stream)?, id.0))
    };
    guarded_entry(|| {
        scope.set_streams(launches.iter().map(stream_of).filter_map(agent_and_id).collect());
    });
}

pub(crate) fn install<const COPY: usize>(table: &Table<'_>) {
    hooks! { table;
        hipConfigureCall_fn (next; grid: dim3, block: dim3, shared_bytes: usize, stream: hipStream_t) {
            let status = next();
            if status == hipSuccess {
                configurations::push(stream);
            }
            status
        }
        hipLaunchByPtr_fn (next; function: *const c_void) {
            let stream = configurations::pop();
            if let Some(scope) = Scope::current() {
                scope::set_stream(scope, stream);
            }
            next()
        }

        hipExtLaunchMultiKernelMultiDevice_fn | hipLaunchCooperativeKernelMultiDevice_fn (
            next; list: *mut hipLaunchParams, count: i32, flags: u32
        ) {
            // SAFETY: HIP requires the list to have `count` entries. A negative count exceeds the limit.
            unsafe { set_streams(COPY, list, count as u32, |launch| launch.stream) };
            next()
        }
        hipModuleLaunchCooperativeKernelMultiDevice_fn (
            next; list: *mut hipFunctionLaunchParams, count: u32, flags: u32
        ) {
            // SAFETY: HIP requires the list to have `count` entries.
            unsafe { set_streams(COPY, list, count, |launch| launch.hStream) };
            next()
        }
    }
}
