//! Storing events only during the periods that the user gave.

use std::time::Instant;

use crate::{Tracer, os};

/// Starts the thread that opens and closes the periods, if there are any.
pub(crate) fn follow(tracer: &'static Tracer) {
    if tracer.settings.periods.is_empty() {
        return;
    }
    // Each moment is reckoned from the start, so that lateness does not add up.
    let mut next = Instant::now();
    let spawned = crate::guard::spawn("rocscope-period", move || {
        for period in &tracer.settings.periods {
            for _ in 0..if period.repeats == 0 { u64::MAX } else { period.repeats } {
                for (length, is_between) in [(period.delay, true), (period.duration, false)] {
                    if !length.is_zero() {
                        tracer.set_between_periods(is_between);
                        next += length;
                        std::thread::sleep(next.saturating_duration_since(Instant::now()));
                    }
                }
            }
        }
        tracer.set_between_periods(true);
    });
    if let Err(error) = spawned {
        os::print_line(format_args!(
            "rocscope: cannot time the collection periods ({error}), so all is recorded"
        ));
        tracer.set_between_periods(false);
    }
}
