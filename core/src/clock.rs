//! Time: raw ticks on the hot path, and nanoseconds of `CLOCK_BOOTTIME` for whoever reads a record.
//!
//! A *sync point* is a reading of both clocks, and a tick is converted by linear interpolation between
//! the two sync points around it. To convert a tick beyond the last sync point, the clock measures a
//! new one and extrapolates a second a little way ahead. An interpolation therefore never changes once
//! it has been used. Every sync point also goes into the trace, so a plugin gets exactly the same times
//! live as from a replay, and those times follow NTP's slewing.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_plugin::abi::IN_TICKS;

use crate::os::lock;

/// How far ahead a sync point is extrapolated. Slewing of 50 ppm moves a time by 0.5 µs in this long.
const MAX_EXTRAPOLATION_NS: u64 = 10_000_000;
/// The rate is measured over about this long, which makes the error of two readings negligible.
const BASELINE_NS: u64 = 1_000_000_000;
/// With this many sync points in memory, the older half is thinned out.
const MAX_LIVE_SYNC_POINTS: usize = 1 << 16;

static USES_TSC: AtomicBool = AtomicBool::new(false);

/// A reading of the processor's time-stamp counter, or of `CLOCK_BOOTTIME` where the counter is not
/// sound. Zero stands for an event that is not timed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticks(pub u64);

impl Ticks {
    /// The time of an event that is not timed, or that has not ended.
    pub const NONE: Self = Self(0);

    /// The present.
    #[inline]
    pub fn now() -> Self {
        if uses_tsc() { Self::from_tsc() } else { Self(now_ns()) }
    }

    /// The present, for a caller who knows that [`uses_tsc`] holds.
    #[inline(always)]
    pub(crate) fn from_tsc() -> Self {
        // SAFETY: every x86-64 processor has the instruction.
        Self(unsafe { std::arch::x86_64::_rdtsc() })
    }
}

#[inline]
pub(crate) fn uses_tsc() -> bool {
    USES_TSC.load(Relaxed)
}

/// The present in nanoseconds of `CLOCK_BOOTTIME`, which is also the clock of the GPU driver's times.
pub fn now_ns() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Nanoseconds since 1970, for times that are compared between machines or across a restart.
pub fn unix_ns() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}

/// Whether the counter runs at one rate in every power state, and agrees between processors. The
/// kernel tests the latter, and takes the counter off its list of clocks if the test fails.
pub fn tsc_is_sound() -> bool {
    const CLOCKS: &str = "/sys/devices/system/clocksource/clocksource0/available_clocksource";
    const INVARIANT_TSC: u32 = 1 << 8;
    let clocks = std::fs::read_to_string(CLOCKS).unwrap_or_default();
    clocks.split_whitespace().any(|clock| clock == "tsc")
        && std::arch::x86_64::__cpuid(0x8000_0007).edx & INVARIANT_TSC != 0
}

/// One moment on both clocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SyncPoint {
    /// The moment in ticks.
    pub tick: Ticks,
    /// The moment in nanoseconds of `CLOCK_BOOTTIME`.
    pub ns: u64,
}

impl SyncPoint {
    /// Keeps the quickest of three tries, because an interrupt may come between the readings.
    pub(crate) fn measure() -> Self {
        let attempt = |_| {
            let before = Ticks::now();
            let ns = now_ns();
            let width = Ticks::now().0.wrapping_sub(before.0);
            (width, Self { tick: Ticks(before.0 + width / 2), ns })
        };
        let (_, quickest) = (0..3).map(attempt).min_by_key(|(width, _)| *width).unwrap_or_default();
        quickest
    }
}

/// The straight line between two sync points. It holds for the ticks from `start` up to `end`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Interpolation {
    start: SyncPoint,
    end: Ticks,
    /// Nanoseconds for each tick, times 2^32.
    slope: u64,
}

impl Interpolation {
    fn between(start: SyncPoint, end: SyncPoint) -> Self {
        let rise = u128::from(end.ns.saturating_sub(start.ns)) << 32;
        let run = u128::from(end.tick.0.saturating_sub(start.tick.0).max(1));
        Self { start, end: end.tick, slope: (rise / run) as u64 }
    }

    #[inline]
    fn at(&self, tick: Ticks) -> u64 {
        let run = u128::from(tick.0.saturating_sub(self.start.tick.0));
        self.start.ns.saturating_add(((run * u128::from(self.slope)) >> 32) as u64)
    }

    /// Converts a tick. If the tick is out of range, `self` is first replaced by what `find` returns.
    #[inline]
    pub(crate) fn convert(&mut self, tick: Ticks, find: impl FnOnce(Ticks) -> Self) -> u64 {
        if !(self.start.tick.0..self.end.0).contains(&tick.0) {
            std::hint::cold_path();
            *self = find(tick);
        }
        self.at(tick)
    }
}

/// A process's sync points, in order.
#[derive(Clone, Debug, Default)]
pub struct Calibration {
    points: Vec<SyncPoint>,
}

impl Calibration {
    /// Adds a sync point if its tick is later than the last one's, and returns it as it was added. Its
    /// time is raised if need be, so that time never runs backwards.
    pub fn push(&mut self, point: SyncPoint) -> Option<SyncPoint> {
        let last = self.last();
        if point.tick <= last.tick {
            return None;
        }
        let point = SyncPoint { ns: point.ns.max(last.ns), ..point };
        self.points.push(point);
        Some(point)
    }

    /// The interpolation for a tick. Beyond the last sync point, it goes on at the recent rate.
    pub fn interpolation(&self, tick: Ticks) -> Interpolation {
        let next = self.points.partition_point(|point| point.tick <= tick).max(1);
        match self.points.get(next - 1..=next) {
            Some(&[start, end]) => Interpolation::between(start, end),
            _ => self.extrapolation(),
        }
    }

    fn last(&self) -> SyncPoint {
        self.points.last().copied().unwrap_or_default()
    }

    /// The sync point from which the recent rate is measured.
    fn baseline(&self) -> SyncPoint {
        let last = self.last();
        let is_old = |point: &SyncPoint| point.ns.saturating_add(BASELINE_NS) <= last.ns;
        let old_count = self.points.partition_point(is_old);
        self.points.get(old_count.saturating_sub(1)).copied().unwrap_or_default()
    }

    fn extrapolation(&self) -> Interpolation {
        let slope = Interpolation::between(self.baseline(), self.last()).slope;
        Interpolation { start: self.last(), end: Ticks(u64::MAX), slope }
    }

    /// A sync point a little after the last. The shorter the baseline is, the less far ahead it lies.
    fn extrapolated_point(&self) -> SyncPoint {
        let line = self.extrapolation();
        let ahead_ns = ((line.start.ns - self.baseline().ns) / 2).min(MAX_EXTRAPOLATION_NS);
        let tick = Ticks(line.start.tick.0 + (ahead_ns << 32) / line.slope.max(1) + 1);
        SyncPoint { tick, ns: line.at(tick) }
    }

    /// Removes every second sync point from the older half.
    fn thin_out(&mut self) {
        let old_count = self.points.len() / 2;
        let mut number = 0;
        self.points.retain(|_| {
            number += 1;
            number % 2 == 1 || number > old_count
        });
    }
}

/// Something that converts ticks to nanoseconds.
pub trait ToNanoseconds {
    /// The time of a tick.
    fn to_ns(&mut self, tick: Ticks) -> u64;

    /// Converts the times of the record at the front of `words`. A time of 0 stays 0.
    #[inline(always)]
    fn convert_record(&mut self, words: &mut [u64]) {
        if let [first, start, end, ..] = words
            && *first & IN_TICKS != 0
        {
            *first &= !IN_TICKS;
            for time in [start, end] {
                if *time != 0 {
                    *time = self.to_ns(Ticks(*time));
                }
            }
        }
    }
}

/// Converts with the interpolation that it used last, and calls `find` for a tick outside that one.
pub struct Converter<F> {
    cached: Interpolation,
    find: F,
}

impl<F: FnMut(Ticks) -> Interpolation> Converter<F> {
    /// Creates a converter with an empty cache.
    pub fn new(find: F) -> Self {
        Self { cached: Interpolation::default(), find }
    }
}

impl<F: FnMut(Ticks) -> Interpolation> ToNanoseconds for Converter<F> {
    #[inline]
    fn to_ns(&mut self, tick: Ticks) -> u64 {
        self.cached.convert(tick, &mut self.find)
    }
}

/// The clock of a live process.
pub struct Clock {
    first: SyncPoint,
    log: Mutex<SyncLog>,
}

struct SyncLog {
    calibration: Calibration,
    save: Box<dyn FnMut(SyncPoint) + Send>,
}

impl Clock {
    /// `save` is called with each sync point, in order, and must not wait.
    pub(crate) fn new(save: impl FnMut(SyncPoint) + Send + 'static) -> Self {
        USES_TSC.store(tsc_is_sound(), Relaxed);
        // Untouched capacity takes no memory, and no launch then pays for growing the list.
        let calibration = Calibration { points: Vec::with_capacity(MAX_LIVE_SYNC_POINTS) };
        let mut log = SyncLog { calibration, save: Box::new(save) };
        let first = SyncPoint::measure();
        log.add(first);
        Self { first, log: Mutex::new(log) }
    }

    /// Measures a sync point, unless another thread has the clock. The store calls this now and then,
    /// so that a process which dies without warning leaves a recent one.
    pub fn sample(&self) {
        if let Ok(mut log) = self.log.try_lock() {
            log.add(SyncPoint::measure());
        }
    }

    /// The sync point that was measured first.
    pub fn first_sync_point(&self) -> SyncPoint {
        self.first
    }

    /// Returns a converter, which is cheap for ticks that lie close together.
    pub(crate) fn converter(&self) -> Converter<impl FnMut(Ticks) -> Interpolation + '_> {
        Converter::new(|tick| self.interpolation(tick))
    }

    pub(crate) fn interpolation(&self, tick: Ticks) -> Interpolation {
        let mut log = lock(&self.log);
        if log.calibration.last().tick <= tick {
            log.add(SyncPoint::measure());
            let ahead = log.calibration.extrapolated_point();
            log.add(ahead);
        }
        log.calibration.interpolation(tick)
    }
}

impl SyncLog {
    fn add(&mut self, point: SyncPoint) {
        if self.calibration.points.len() >= MAX_LIVE_SYNC_POINTS {
            self.calibration.thin_out();
        }
        if let Some(added) = self.calibration.push(point) {
            (self.save)(added);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn calibration(points: &[(u64, u64)]) -> Calibration {
        let mut calibration = Calibration::default();
        for &(tick, ns) in points {
            calibration.push(SyncPoint { tick: Ticks(tick), ns });
        }
        calibration
    }

    #[test]
    fn ticks_follow_the_sync_points_and_then_the_overall_rate() {
        let calibration = calibration(&[(1000, 5000), (3000, 6000), (4000, 8000)]);
        let mut converter = Converter::new(|tick| calibration.interpolation(tick));
        let times = [2000, 3500, 1000, 5000, 3000, 10].map(|tick| converter.to_ns(Ticks(tick)));
        assert_eq!(times, [5500, 7000, 5000, 9000, 6000, 5000]);
    }

    #[test]
    fn a_sync_point_cannot_turn_time_back() {
        let calibration = calibration(&[(1000, 5000), (2000, 4000), (1500, 9000), (3000, 6000)]);
        let times = [1500, 2500].map(Ticks).map(|tick| calibration.interpolation(tick).at(tick));
        assert_eq!(times, [5000, 5500]);
    }

    #[test]
    fn a_time_once_given_never_changes() {
        let clock = Clock::new(|_| ());
        let given: Vec<(Ticks, u64)> = (0..2000)
            .map(|_| {
                clock.sample();
                let tick = Ticks::now();
                (tick, clock.converter().to_ns(tick))
            })
            .collect();
        let mut later = clock.converter();
        assert!(given.iter().all(|&(tick, ns)| later.to_ns(tick) == ns));
        assert!(given.is_sorted_by_key(|&(_, ns)| ns));
    }
}
