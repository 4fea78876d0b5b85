//! Deciding what to make of the times that the GPU gave.
//!
//! Firmware gives times that overlap, tie, run backwards or drift against the host's clock. Three things
//! are certain whatever it says. Work starts after it was enqueued, it ends before it is seen to be
//! done, and a packet with the barrier bit starts after the earlier packets of its queue have ended.
//!
//! Times that agree with those three are kept. Others are flagged and moved, so that the work keeps its
//! order and each duration that can be believed:
//!
//! | The GPU says that the work | It is taken to mean | So the work |
//! |---|---|---|
//! | ended before it started | the two times are swapped | is turned round |
//! | started inside the packet that it waited for | the start was stamped early | starts when that packet ends |
//! | ran before it could have started | the clock lags | moves later, with the gap before it |
//! | ended after it was seen to be done | the clock is ahead | moves earlier, and pushes earlier work before it |
//! | took longer than it was in flight | one of the times is nonsense | keeps whichever time is possible |

use rocscope_plugin::{Domain, Reason, Timing};

use crate::runtime::Runtime;

/// A copy that the GPU did not time has the times of its signal's last use. They are known by ending
/// this long before the copy was asked for.
const STALE_NS: u64 = 100_000_000;

/// The runtime's conversion of ticks takes a small step whenever it compares the clocks anew. Two
/// packets whose ticks are in order can overlap by this much for that reason alone. That is no fault of
/// the GPU's times, and is mended without a flag.
const CONVERSION_STEP_NS: u64 = 1000;

/// A start and an end, as the GPU gave them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Measured {
    /// On the GPU's own clock.
    pub ticks: [u64; 2],
    /// On the trace's clock.
    pub ns: [u64; 2],
}

/// What is certain of a kernel or a copy.
#[derive(Clone, Copy, Debug)]
pub struct Enqueued {
    /// It is greater for work that was enqueued later on the same [`Timeline`].
    pub position: u64,
    /// When it was enqueued.
    pub time_ns: u64,
    /// Whether it starts only when all earlier work has ended.
    pub waits_for_earlier: bool,
}

/// The times of a kernel or a copy that has finished.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    enqueued: Enqueued,
    measured: Measured,
    /// Why it has no times, if it has none.
    untimed: Option<Reason>,
    start_ns: u64,
    end_ns: u64,
    /// It has to start after all earlier work, because it waited for that or because its ticks say so.
    follows: bool,
    /// It cannot start sooner than this, however short the work before it is made.
    floor_ns: u64,
    /// Its end is nonsense, so it is taken to end as late as it can have.
    is_open_ended: bool,
}

/// The times for a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    /// Its start and end.
    pub times_ns: [u64; 2],
    /// What is amiss with them.
    pub timing: Timing,
    /// The GPU's, if they were moved or not believed.
    pub raw_ns: [u64; 2],
}

impl Span {
    /// Takes the GPU's times, or the reason why there are none.
    #[inline]
    pub fn new(enqueued: Enqueued, measured: Result<Measured, Reason>) -> Self {
        let untimed = match measured {
            Ok(measured) => measured.ns.contains(&0).then_some(Reason::NO_TIMES),
            Err(reason) => Some(reason),
        };
        Self {
            enqueued,
            measured: measured.unwrap_or_default(),
            untimed,
            start_ns: enqueued.time_ns,
            end_ns: enqueued.time_ns,
            follows: false,
            floor_ns: enqueued.time_ns,
            is_open_ended: false,
        }
    }

    /// Disbelieves times that are left over from an earlier use of a copy's signal. A kernel's are known
    /// to be new, however far off its clock is.
    pub fn unless_stale(self) -> Self {
        let [one, other] = self.measured.ns;
        let is_stale = one.max(other).saturating_add(STALE_NS) <= self.enqueued.time_ns;
        Self { untimed: self.untimed.or(is_stale.then_some(Reason::NO_TIMES)), ..self }
    }

    /// When the work was enqueued.
    #[inline]
    pub fn enqueue_ns(&self) -> u64 {
        self.enqueued.time_ns
    }

    /// Its start and end, if it has any, once a [`Timeline`] has placed the span.
    #[inline]
    pub fn times_ns(&self) -> Option<[u64; 2]> {
        self.untimed.is_none().then_some([self.start_ns, self.end_ns])
    }

    /// The times for one record, once a [`Timeline`] has placed the span. It tells the ledger what is
    /// amiss with them.
    #[inline]
    pub fn conclude(&self, runtime: &Runtime, domain: Domain) -> Verdict {
        let verdict = self.verdict();
        if !verdict.timing.is_empty() {
            runtime.tracer.note(domain, self.untimed.unwrap_or(Reason::TIME_REPAIRED), 1);
        }
        verdict
    }

    #[inline]
    fn verdict(&self) -> Verdict {
        let times_ns = [self.start_ns, self.end_ns];
        let raw_ns = self.measured.ns;
        if self.untimed.is_some() {
            Verdict { times_ns, timing: Timing::UNKNOWN, raw_ns }
        } else if times_ns != raw_ns {
            Verdict { times_ns, timing: Timing::REPAIRED, raw_ns }
        } else {
            Verdict { times_ns, timing: Timing::empty(), raw_ns: [0; 2] }
        }
    }
}

/// What has been placed so far of the work of one queue, or of the copies between two agents.
#[derive(Default)]
pub struct Timeline {
    /// One more than the greatest position that has been placed.
    next_position: u64,
    /// The latest end of that work, as the GPU gave it.
    end_tick: u64,
    /// The latest end of that work, as it was placed.
    end_ns: u64,
    /// How much later than the GPU said the last span was placed.
    shift_ns: u64,
}

impl Timeline {
    /// Gives possible times to work that was all seen to be done at `seen_ns`. The batch is in the order
    /// of its positions.
    #[inline]
    pub fn place<T>(&mut self, batch: &mut [(T, Span)], seen_ns: u64) {
        let placed_until_ns = self.end_ns;
        let enqueues = batch.iter().map(|(_, span)| span.enqueued.time_ns);
        let seen_ns = enqueues.fold(seen_ns.max(placed_until_ns), u64::max);

        let mut floor_ns = placed_until_ns;
        for span in timed(batch) {
            self.place_after_earlier_work(span, seen_ns);
            if span.follows {
                span.floor_ns = span.floor_ns.max(floor_ns);
            }
            floor_ns = floor_ns.max(span.floor_ns);
        }

        self.end_ns = placed_until_ns;
        let mut ceiling_ns = seen_ns;
        for span in timed(batch).rev() {
            end_by(span, ceiling_ns);
            if span.follows {
                ceiling_ns = span.start_ns;
            }
            self.end_ns = self.end_ns.max(span.end_ns);
        }
    }

    #[inline]
    fn place_after_earlier_work(&mut self, span: &mut Span, seen_ns: u64) {
        let [start_tick, end_tick] = in_order(span.measured.ticks);
        let [start_ns, end_ns] = in_order(span.measured.ns);
        // Later work that overtook this span says nothing of when it could start.
        let is_newest = span.enqueued.position >= self.next_position;
        let has_ticks_in_order = start_tick >= self.end_tick;
        span.follows = is_newest && (span.enqueued.waits_for_earlier || has_ticks_in_order);
        let earliest_ns = span.enqueued.time_ns.max(if span.follows { self.end_ns } else { 0 });
        let is_possible = |time_ns: u64| (earliest_ns..=seen_ns).contains(&time_ns);
        let duration_ns = end_ns - start_ns;

        if span.follows && !has_ticks_in_order && end_tick >= self.end_tick {
            span.start_ns = earliest_ns;
            span.end_ns = end_ns.saturating_add(self.shift_ns).max(earliest_ns);
            span.is_open_ended = span.end_ns > seen_ns;
        } else if duration_ns > seen_ns - span.enqueued.time_ns {
            span.start_ns = if is_possible(start_ns) { start_ns } else { earliest_ns };
            span.end_ns = end_ns;
            span.is_open_ended = !is_possible(end_ns);
        } else {
            span.start_ns = if is_possible(start_ns) {
                start_ns
            } else {
                // The last span's shift keeps the gap between the two, if the clock still lags as much.
                let shifted_ns = start_ns.saturating_add(self.shift_ns);
                let fits = is_possible(shifted_ns) && shifted_ns + duration_ns <= seen_ns;
                if fits { shifted_ns } else { earliest_ns }
            };
            span.end_ns = span.start_ns.saturating_add(duration_ns);
            self.shift_ns = span.start_ns.saturating_sub(start_ns);
            let is_conversion_step = has_ticks_in_order
                && start_ns >= span.enqueued.time_ns
                && self.shift_ns <= CONVERSION_STEP_NS;
            if is_conversion_step {
                span.measured.ns = span.measured.ns.map(|time_ns| time_ns + self.shift_ns);
                self.shift_ns = 0;
            }
        }

        if span.is_open_ended {
            // Until its end is settled, it takes no room from the work that follows.
            span.end_ns = span.start_ns;
        } else {
            self.end_tick = if span.follows { end_tick } else { self.end_tick.max(end_tick) };
        }
        self.end_ns = self.end_ns.max(span.end_ns);
        self.next_position = self.next_position.max(span.enqueued.position + 1);
    }
}

/// Moves a span earlier until it ends in time, and shortens it only if it can move no further.
#[inline]
fn end_by(span: &mut Span, ceiling_ns: u64) {
    if span.is_open_ended {
        span.start_ns = span.start_ns.min(ceiling_ns);
        span.end_ns = ceiling_ns;
    } else if span.end_ns > ceiling_ns {
        span.start_ns = span.start_ns.saturating_sub(span.end_ns - ceiling_ns).max(span.floor_ns);
        span.end_ns = ceiling_ns;
    }
}

#[inline]
fn timed<T>(batch: &mut [(T, Span)]) -> impl DoubleEndedIterator<Item = &mut Span> {
    batch.iter_mut().map(|(_, span)| span).filter(|span| span.untimed.is_none())
}

#[inline]
fn in_order([one, other]: [u64; 2]) -> [u64; 2] {
    [one.min(other), one.max(other)]
}

#[cfg(test)]
mod tests;
