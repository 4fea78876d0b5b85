//! When a context's ticks are due. The live host and the replay host both use this.

use std::num::NonZeroU64;

/// Ticks fall on the multiples of a period after a start, so that a late one delays no other.
#[derive(Clone, Copy)]
pub struct TickSchedule {
    period_ns: NonZeroU64,
    next_ns: u64,
}

impl TickSchedule {
    /// The first tick is due one period after `start_ns`.
    pub fn new(period_ns: NonZeroU64, start_ns: u64) -> Self {
        Self { period_ns, next_ns: start_ns.saturating_add(period_ns.get()) }
    }

    /// When the next tick is due.
    pub fn next_ns(&self) -> u64 {
        self.next_ns
    }

    /// Takes all the ticks that are due by `now_ns`, and returns the time of the last.
    pub fn take_due(&mut self, now_ns: u64) -> Option<u64> {
        let last_ns = now_ns - now_ns.checked_sub(self.next_ns)? % self.period_ns;
        self.next_ns = last_ns.saturating_add(self.period_ns.get());
        Some(last_ns)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_that_were_missed_are_left_out_and_shift_no_later_one() {
        let mut ticks = TickSchedule::new(NonZeroU64::new(10).unwrap(), 5);
        let due = [14, 15, 15, 58, 64, 65].map(|now_ns| ticks.take_due(now_ns));
        assert_eq!(due, [None, Some(15), None, Some(55), None, Some(65)]);
    }
}
