//! The signals that are lent to packets which bring none.
//!
//! They raise no interrupt, so they use up none of the driver's 4,095 events and wake nobody. The
//! collecting thread keeps a stock ahead. A launch never waits for one to come back: if a burst
//! empties the stock it makes a few more, which for this kind takes no system call but to grow the
//! runtime's own pool.

use std::sync::{Mutex, MutexGuard};

use rocscope_core::os::lock;
use rocscope_hsa_hooks::signals::RawSignal;
use rocscope_hsa_hooks::{ProcessLocal, Runtime, attribute};
use rocscope_hsa_sys::{HSA_AMD_SIGNAL_AMD_GPU_ONLY, hsa_signal_t};

/// Signals move between the stock and the queues this many at a time.
pub(crate) const HANDFUL: usize = 64;
/// More than a thread can launch between two rounds of collecting.
const STOCK: usize = 2048;

#[derive(Default)]
struct Pool {
    free: Vec<RawSignal>,
    /// The runtime is up, and has a queue that is traced.
    is_open: bool,
    /// Whether the stock is to be kept full. It is not from a shut-down until the next launch.
    is_stocking: bool,
}

fn pool(runtime: &Runtime) -> MutexGuard<'static, Pool> {
    static POOL: ProcessLocal<Mutex<Pool>> = ProcessLocal::new();
    lock(POOL.of(runtime.tracer))
}

impl Pool {
    /// Returns whether it made any.
    fn make_handful(&mut self, runtime: &Runtime) -> bool {
        let make = |_| {
            let create = runtime.amd.hsa_amd_signal_create_fn.filter(|_| self.is_open)?;
            let attributes = HSA_AMD_SIGNAL_AMD_GPU_ONLY.into();
            // SAFETY: the function writes one handle. The signal lasts until `destroy`.
            unsafe {
                let signal: hsa_signal_t = attribute(|into| {
                    Some(create(1, 0, std::ptr::null(), attributes, into.cast()))
                })?;
                Some(RawSignal::new(signal))
            }
        };
        let made: Vec<RawSignal> = (0..HANDFUL).map_while(make).collect();
        for signal in &made {
            signal.rearm();
        }
        self.free.extend(&made);
        !made.is_empty()
    }
}

pub(crate) fn open(runtime: &Runtime) {
    let mut opened = pool(runtime);
    opened.is_open = true;
    opened.is_stocking = true;
    drop(opened);
    restock(runtime);
}

/// Makes signals until the stock is full.
pub(crate) fn restock(runtime: &Runtime) {
    loop {
        let mut pool = pool(runtime);
        if !pool.is_stocking || pool.free.len() >= STOCK || !pool.make_handful(runtime) {
            return;
        }
    }
}

/// Moves some signals to a queue's own list, unless none can be made.
#[cold]
pub(crate) fn take_handful(runtime: &Runtime, into: &mut Vec<RawSignal>) {
    let mut pool = pool(runtime);
    pool.is_stocking = true;
    if pool.free.is_empty() {
        pool.make_handful(runtime);
    }
    let keep = pool.free.len().saturating_sub(HANDFUL);
    into.extend(pool.free.drain(keep..));
}

/// Takes back the signals of packets that have finished.
pub(crate) fn give_back(runtime: &Runtime, signals: &mut Vec<RawSignal>) {
    for signal in signals.iter() {
        signal.rearm();
    }
    give_back_unused(runtime, signals);
}

/// Takes back signals that were never lent. It does not touch them, as the runtime may be gone.
pub(crate) fn give_back_unused(runtime: &Runtime, signals: &mut Vec<RawSignal>) {
    if !signals.is_empty() {
        pool(runtime).free.append(signals);
    }
}

/// The runtime is shutting down, and every queue is closed.
pub(crate) fn destroy(runtime: &Runtime) {
    pool(runtime).is_open = false;
    destroy_stock(runtime);
}

/// Destroys the signals that no queue has. If the runtime is gone, so are they. A debug build of ROCr, as
/// Debian's is, warns of each signal that is left at its end.
pub(crate) fn destroy_stock(runtime: &Runtime) {
    let mut emptied = pool(runtime);
    emptied.is_stocking = false;
    let free = std::mem::take(&mut emptied.free);
    drop(emptied);
    let Some(destroy) = runtime.core.hsa_signal_destroy_fn else { return };
    runtime.while_up(|| {
        for signal in free {
            // SAFETY: the signal is ours, and no packet has it.
            unsafe { destroy(signal.handle()) };
        }
    });
}
