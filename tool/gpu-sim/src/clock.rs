//! Time is in nanoseconds of `CLOCK_BOOTTIME`, and the GPU's counter is a function of it.
//!
//! Whatever the hardware does happens on a tick of that counter, so that the runtime's
//! translation of a timestamp gives back the very instant that the journal holds.

use rocscope_gpu_sim_interface::{Fault, Faults};

const TICK_NS: u64 = 10;
pub(crate) const COUNTER_KHZ: u32 = (1_000_000 / TICK_NS) as u32;

/// The counter has its own epoch, so a tool that forgets to translate is visibly wrong.
const COUNTER_AT_BOOT: u64 = 1 << 44;

/// A counter that drifts gains one tick in this many, which is 50 ppm.
const TICKS_PER_GAIN: u64 = 20_000;

pub(crate) fn read(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a live `timespec`.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The latest tick, which is never in the future.
pub(crate) fn now() -> u64 {
    latest_tick(read(libc::CLOCK_BOOTTIME))
}

/// By how much the process's time namespace is ahead of the machine, whose clock a real driver reads.
pub(crate) fn namespace_offset() -> i64 {
    let offsets = std::fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default();
    let words = offsets.split_whitespace().skip_while(|word| *word != "boottime").skip(1);
    let parts = words.zip([1_000_000_000, 1]);
    parts.map(|(word, unit)| word.parse::<i64>().unwrap_or(0) * unit).sum()
}

pub(crate) fn latest_tick(time: u64) -> u64 {
    time / TICK_NS * TICK_NS
}

/// The coming tick, which is after everything that has been seen so far.
pub(crate) fn next_tick() -> u64 {
    now() + TICK_NS
}

/// The first tick that is at least `duration` after the tick `start`, and is not `start`.
pub(crate) fn after(start: u64, duration: u64) -> u64 {
    start + duration.max(1).next_multiple_of(TICK_NS)
}

/// What the GPU's counter shows at `time`.
pub(crate) fn counter(time: u64, faults: Faults) -> u64 {
    let ticks = time / TICK_NS;
    let gained = if faults.contains(Fault::Drift) { ticks / TICKS_PER_GAIN } else { 0 };
    COUNTER_AT_BOOT + ticks + gained
}
