//! What the scenarios share.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use rocscope_plugin::prelude::*;

/// Longer than anything takes, and shorter than the tests' own limit.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no other callback has failed")
}

#[track_caller]
pub(crate) fn wait_until(is_done: impl Fn() -> bool) {
    let began = Instant::now();
    while !is_done() {
        assert!(began.elapsed() < TIMEOUT, "it never happened");
        std::thread::sleep(Duration::from_micros(100));
    }
}

/// Whether the call is the program's mark with this text.
pub(crate) fn is_cue(call: &Call, text: &str) -> bool {
    call.operation() == MarkerCoreOp::MarkA && call.text_bytes() == Some(text.as_bytes())
}

pub(crate) fn kernel_name(process: Process, dispatch: &Dispatch) -> String {
    process.kernel(dispatch.kernel_id).expect("a dispatch's kernel is known").short_name()
}

pub(crate) fn thread_id() -> u32 {
    // SAFETY: the call has no arguments and cannot fail.
    unsafe { libc::gettid() }.cast_unsigned()
}

/// Counts things by name.
#[derive(Default)]
pub(crate) struct Tally(Mutex<BTreeMap<String, u64>>);

impl Tally {
    pub(crate) fn add(&self, name: impl Display) {
        *lock(&self.0).entry(name.to_string()).or_default() += 1;
    }

    /// Prints `KEY: NAME=COUNT, ...` in the order of the names.
    pub(crate) fn print(&self, host: &Host, key: &str) {
        let counts = lock(&self.0);
        let counts: Vec<String> =
            counts.iter().map(|(name, count)| format!("{name}={count}")).collect();
        host.print(format_args!("{key}: {}", counts.join(", ")));
    }
}
