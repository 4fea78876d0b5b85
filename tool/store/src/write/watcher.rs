//! The thread that wakes once a second in a traced process. It samples the clock, shows that the
//! process is alive, obeys requests from outside, and wakes the writer for quiet threads. It writes no
//! log, so a slow disk does not stop it.

use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::{Duration, Instant};

use rocscope_core::Tracer;
use rocscope_core::clock::now_ns;

use crate::Writer;
use crate::format::board_file::{BEAT_NS, BEAT_UNIX_NS, FIRST_NS, FIRST_TICK, NUDGE, OBEYED};
use crate::format::mapped_file as mapping;
use crate::run::control::Request;

/// The clock is sampled at intervals that grow fourfold between these, so that a process which dies
/// at any moment leaves knots that cover much of its life.
const FIRST_PERIOD: Duration = Duration::from_millis(1);
const PERIOD: Duration = Duration::from_secs(1);

pub(crate) struct Watcher {
    pub(crate) tracer: &'static Tracer,
    pub(crate) writer: &'static Writer,
    pub(crate) board: &'static [AtomicU64],
    pub(crate) run_folder: PathBuf,
}

impl Watcher {
    /// What has to be done before the first event.
    pub(crate) fn begin(&self) {
        let first = self.tracer.clock().first_sync_point();
        self.board[FIRST_TICK].store(first.tick, Relaxed);
        self.board[FIRST_NS].store(first.ns, Relaxed);
        self.beat();
        self.obey();
    }

    pub(crate) fn watch_for_ever(&self) {
        let (mut period, mut next) = (FIRST_PERIOD, Instant::now() + FIRST_PERIOD);
        loop {
            mapping::wait_for_nudge(
                &self.board[NUDGE],
                next.saturating_duration_since(Instant::now()),
            );
            if Instant::now() >= next {
                self.tracer.clock().sample();
                self.beat();
                self.writer.wake_if_reminded();
                period = (4 * period).min(PERIOD);
                next = Instant::now() + period;
            }
            self.obey();
        }
    }

    fn beat(&self) {
        self.board[BEAT_NS].store(now_ns(), Relaxed);
        self.board[BEAT_UNIX_NS].store(rocscope_core::clock::unix_ns(), Relaxed);
    }

    fn obey(&self) {
        let obeyed = &self.board[OBEYED];
        let request = Request::last(&self.run_folder);
        if let Some(request) = request.filter(|request| request.0 != obeyed.load(Relaxed)) {
            self.tracer.set_paused_from_outside(request.is_pause());
            obeyed.store(request.0, Release);
        }
    }
}
