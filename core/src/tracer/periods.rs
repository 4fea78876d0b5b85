//! The thread that stores events only during the collection periods that the user gave.

use std::time::{Duration, Instant};

use super::Tracer;
use crate::{guard, os};

/// Starts the thread that opens and closes the periods, if there are any.
pub(super) fn start(tracer: &'static Tracer) {
    if tracer.settings.periods.is_empty() {
        return;
    }
    let began = Instant::now();
    if let Err(error) = guard::spawn("rocscope-period", move || run(tracer, began)) {
        os::print_line(format_args!(
            "rocscope: cannot time the collection periods ({error}), so all is recorded"
        ));
        tracer.change_pause(|pause| pause.set_between_periods(false));
    }
}

fn run(tracer: &'static Tracer, began: Instant) {
    // Each deadline is computed from the beginning, so that late wake-ups do not add up.
    let mut deadline = began;
    let mut spend = |length: Duration, is_between_periods: bool| {
        if !length.is_zero() {
            tracer.change_pause(|pause| pause.set_between_periods(is_between_periods));
            deadline += length;
            std::thread::sleep(deadline.saturating_duration_since(Instant::now()));
        }
    };
    for period in &tracer.settings.periods {
        let repeats = if period.repeats == 0 { u64::MAX } else { period.repeats };
        for _ in 0..repeats {
            spend(period.delay, true);
            spend(period.duration, false);
        }
    }
    tracer.change_pause(|pause| pause.set_between_periods(true));
}
