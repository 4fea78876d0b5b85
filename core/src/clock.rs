//! Time: raw ticks on the hot path, and nanoseconds of `CLOCK_BOOTTIME` when someone reads them.
//!
//! The two are tied by *knots*, pairs of readings with straight lines between them. Whenever a tick
//! beyond the last knot has to be converted, the clock measures a knot and promises another a little
//! ahead. A line never changes once it has been used, and every knot goes into the trace; so a
//! plugin gets the very same times live as from a replay, and they follow NTP's slewing.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_plugin::abi::{HEADER_WORDS, IN_TICKS, MAX_OPERATIONS, first_word};
use rocscope_plugin::{Domain, Operation};

use crate::buffer::lane::LaneWriter;
use crate::os::lock;

/// The operation of a knot's record, which has the tick for its start and the time for its end.
const KNOT: Operation = Operation::new(Domain::System, MAX_OPERATIONS as u16 - 1);

/// The furthest that a promise reaches. Slewing of 50 ppm moves a time by 0.5 µs in this long.
const MAX_PROMISE_NS: u64 = 10_000_000;
/// The rate is measured over about this long, which makes the error of two readings negligible.
const BASELINE_NS: u64 = 1_000_000_000;
/// Beyond this many knots in memory, the older ones are thinned out.
const MAX_LIVE_KNOTS: usize = 1 << 16;

static USES_TSC: AtomicBool = AtomicBool::new(false);

/// The present in ticks: the processor's time-stamp counter, or nanoseconds where that is not sound.
#[inline]
pub fn ticks() -> u64 {
    if uses_counter() { counter() } else { now_ns() }
}

#[inline]
pub(crate) fn uses_counter() -> bool {
    USES_TSC.load(Relaxed)
}

/// [`ticks`], where it is known that those are the counter's.
#[inline]
pub(crate) fn counter() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}

/// The present in nanoseconds of `CLOCK_BOOTTIME`, the clock that the GPU driver's times are in.
pub fn now_ns() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Nanoseconds since 1970, for what is compared between machines or across a restart.
pub fn unix_ns() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}

/// Whether the counter runs at one rate in every power state, and agrees between processors. The
/// kernel tests the second, and takes the counter off its list of clocks if it fails.
pub fn tsc_is_sound() -> bool {
    const INVARIANT_TSC: u32 = 1 << 8;
    let clocks = std::fs::read_to_string(
        "/sys/devices/system/clocksource/clocksource0/available_clocksource",
    );
    clocks.is_ok_and(|clocks| clocks.split_whitespace().any(|clock| clock == "tsc"))
        && std::arch::x86_64::__cpuid(0x8000_0007).edx & INVARIANT_TSC != 0
}

/// A tick and the time that it stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SyncPoint {
    /// The tick.
    pub tick: u64,
    /// The time.
    pub ns: u64,
}

impl SyncPoint {
    /// The tightest of a few tries, as an interrupt may come between the readings.
    fn measure() -> Self {
        let attempt = |_| {
            let (before, ns, after) = (ticks(), now_ns(), ticks());
            let width = after.wrapping_sub(before);
            (width, Self { tick: before + width / 2, ns })
        };
        (0..3).map(attempt).min_by_key(|(width, _)| *width).unwrap_or_default().1
    }
}

/// The line between two knots, for the ticks from its start up to `end_tick`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Interpolation {
    start: SyncPoint,
    end_tick: u64,
    /// Nanoseconds for each tick, times 2^32.
    slope: u64,
}

impl Interpolation {
    fn through(start: SyncPoint, end: SyncPoint) -> Self {
        let rise = u128::from(end.ns.saturating_sub(start.ns)) << 32;
        let run = u128::from(end.tick.saturating_sub(start.tick).max(1));
        Self { start, end_tick: end.tick, slope: (rise / run) as u64 }
    }

    #[inline]
    fn at(&self, tick: u64) -> u64 {
        let run = u128::from(tick.saturating_sub(self.start.tick));
        self.start.ns.saturating_add(((run * u128::from(self.slope)) >> 32) as u64)
    }
}

/// A process's knots, in order.
#[derive(Clone, Debug, Default)]
pub struct Calibration {
    knots: Vec<SyncPoint>,
}

impl Calibration {
    /// Adds a knot, if it is later than the last. Time never runs backwards.
    pub fn push(&mut self, knot: SyncPoint) -> Option<SyncPoint> {
        let last = self.knots.last().copied().unwrap_or_default();
        let knot =
            (knot.tick > last.tick).then(|| SyncPoint { ns: knot.ns.max(last.ns), ..knot })?;
        self.knots.push(knot);
        Some(knot)
    }

    /// The line for a tick. Past the last knot, it goes on at the recent rate.
    pub fn interpolation(&self, tick: u64) -> Interpolation {
        let next = self.knots.partition_point(|knot| knot.tick <= tick).max(1);
        match self.knots.get(next - 1..=next) {
            Some(&[start, end]) => Interpolation::through(start, end),
            _ => self.onward().0,
        }
    }

    /// The line from the last knot on, and how long a stretch its slope was measured over.
    fn onward(&self) -> (Interpolation, u64) {
        let last = self.knots.last().copied().unwrap_or_default();
        let older =
            self.knots.partition_point(|knot| knot.ns.saturating_add(BASELINE_NS) <= last.ns);
        let base = self.knots.get(older.saturating_sub(1)).copied().unwrap_or_default();
        (
            Interpolation { start: last, end_tick: u64::MAX, ..Interpolation::through(base, last) },
            last.ns - base.ns,
        )
    }

    fn thin_out(&mut self) {
        let (old, mut index) = (self.knots.len() / 2, 0);
        self.knots.retain(|_| {
            index += 1;
            index % 2 == 1 || index > old
        });
    }
}

/// Something that turns ticks into nanoseconds.
pub trait ToNanoseconds {
    /// The time of a tick.
    fn to_ns(&mut self, tick: u64) -> u64;

    /// Puts the times of the record at the front of `words` into nanoseconds. A time of 0 stays 0.
    #[inline(always)]
    fn convert_record(&mut self, words: &mut [u64]) {
        if let [first, start, end, ..] = words
            && *first & IN_TICKS != 0
        {
            *first &= !IN_TICKS;
            for time in [start, end] {
                if *time != 0 {
                    *time = self.to_ns(*time);
                }
            }
        }
    }
}

/// Converts by the line that it last used, and asks `find` for another when a tick is off that.
pub struct Converter<F> {
    line: Interpolation,
    find: F,
}

impl<F: FnMut(u64) -> Interpolation> Converter<F> {
    /// A converter that has no line yet.
    pub fn new(find: F) -> Self {
        Self { line: Interpolation::default(), find }
    }
}

impl<F: FnMut(u64) -> Interpolation> ToNanoseconds for Converter<F> {
    #[inline]
    fn to_ns(&mut self, tick: u64) -> u64 {
        self.line.convert(tick, &mut self.find)
    }
}

impl Interpolation {
    /// The time of a tick, after becoming the line that `find` gives if the tick is off this one.
    #[inline]
    pub(crate) fn convert(&mut self, tick: u64, find: impl FnOnce(u64) -> Interpolation) -> u64 {
        if !(self.start.tick..self.end_tick).contains(&tick) {
            std::hint::cold_path();
            *self = find(tick);
        }
        self.at(tick)
    }
}

/// A live process's clock.
pub struct Clock {
    first: SyncPoint,
    knots: Mutex<Knots>,
}

struct Knots {
    timeline: Calibration,
    saved_to: Option<LaneWriter>,
}

impl Clock {
    pub(crate) fn new(saved_to: Option<LaneWriter>) -> Self {
        USES_TSC.store(tsc_is_sound(), Relaxed);
        // Room that is not touched takes no memory, and no launch then pays for growing it.
        let timeline = Calibration { knots: Vec::with_capacity(MAX_LIVE_KNOTS) };
        let mut knots = Knots { timeline, saved_to };
        let first = SyncPoint::measure();
        knots.add(first);
        Self { first, knots: Mutex::new(knots) }
    }

    /// Measures a knot, unless another thread is at it. The trace's writer calls this now and then,
    /// so that a process which dies without warning leaves a recent one.
    pub fn sample(&self) {
        if let Ok(mut knots) = self.knots.try_lock() {
            knots.add(SyncPoint::measure());
        }
    }

    /// The knot that was measured first.
    pub fn first_sync_point(&self) -> SyncPoint {
        self.first
    }

    /// A converter, which is cheap to use for ticks that lie close together.
    pub(crate) fn converter(&self) -> Converter<impl FnMut(u64) -> Interpolation + '_> {
        Converter::new(|tick| self.interpolation(tick))
    }

    pub(crate) fn interpolation(&self, tick: u64) -> Interpolation {
        let mut knots = lock(&self.knots);
        if knots.timeline.knots.last().is_none_or(|last| last.tick <= tick) {
            knots.add(SyncPoint::measure());
            let (onward, baseline_ns) = knots.timeline.onward();
            let ahead_ns = (baseline_ns / 2).min(MAX_PROMISE_NS);
            let tick = onward.start.tick + (ahead_ns << 32) / onward.slope.max(1) + 1;
            knots.add(SyncPoint { tick, ns: onward.at(tick) });
        }
        knots.timeline.interpolation(tick)
    }
}

impl Knots {
    fn add(&mut self, knot: SyncPoint) {
        if self.timeline.knots.len() >= MAX_LIVE_KNOTS {
            self.timeline.thin_out();
        }
        if let (Some(knot), Some(lane)) = (self.timeline.push(knot), &mut self.saved_to) {
            let record = [first_word(KNOT, 0), knot.tick, knot.ns, 0];
            lane.push(HEADER_WORDS, 0, |words| words.copy_from_slice(&record));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn timeline(knots: &[(u64, u64)]) -> Calibration {
        let mut timeline = Calibration::default();
        for &(tick, ns) in knots {
            timeline.push(SyncPoint { tick, ns });
        }
        timeline
    }

    #[test]
    fn ticks_follow_the_knots_and_then_the_overall_rate() {
        let timeline = timeline(&[(1000, 5000), (3000, 6000), (4000, 8000)]);
        let mut converter = Converter::new(|tick| timeline.interpolation(tick));
        let times = [2000, 3500, 1000, 5000, 3000, 10].map(|tick| converter.to_ns(tick));
        assert_eq!(times, [5500, 7000, 5000, 9000, 6000, 5000]);
    }

    #[test]
    fn a_knot_cannot_turn_time_back() {
        let timeline = timeline(&[(1000, 5000), (2000, 4000), (1500, 9000), (3000, 6000)]);
        let times = [1500, 2500].map(|tick| timeline.interpolation(tick).at(tick));
        assert_eq!(times, [5000, 5500]);
    }

    #[test]
    fn a_time_once_given_never_changes() {
        let clock = Clock::new(None);
        let given: Vec<(u64, u64)> = (0..2000)
            .map(|_| {
                clock.sample();
                let tick = ticks();
                (tick, clock.converter().to_ns(tick))
            })
            .collect();
        let mut later = clock.converter();
        assert!(given.iter().all(|&(tick, ns)| later.to_ns(tick) == ns));
        assert!(given.is_sorted_by_key(|&(_, ns)| ns));
    }
}
