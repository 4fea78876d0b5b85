//! The thread that wakes once a second in a traced process.
//!
//! It takes a sync point of the clock, writes the heartbeat, finds the stacks of stuck calls, and applies
//! requests to pause or resume. It writes no log, so a slow disk does not stop it.

use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::{Duration, Instant};

use rocscope_core::Tracer;
use rocscope_core::clock::{now_ns, unix_ns};

use crate::format::board_file::{
    APPLIED_REQUEST, FIRST_NS, FIRST_TICK, HEARTBEAT_NS, HEARTBEAT_UNIX_NS, REQUEST_FUTEX,
};
use crate::format::mapped_file::futex_wait;
use crate::run::control::Request;

/// The period grows fourfold each time, from the first value to the second. So whenever a process
/// dies, its sync points cover much of its life.
const FIRST_PERIOD: Duration = Duration::from_millis(1);
const MAX_PERIOD: Duration = Duration::from_secs(1);

pub(super) struct Watcher<'a> {
    tracer: &'static Tracer,
    board: &'a [AtomicU64],
    run_folder: &'a Path,
}

impl<'a> Watcher<'a> {
    /// Does at once what must precede the first event. In particular, the run may be paused already.
    pub(super) fn new(
        tracer: &'static Tracer,
        board: &'a [AtomicU64],
        run_folder: &'a Path,
    ) -> Self {
        let first = tracer.clock().first_sync_point();
        board[FIRST_TICK].store(first.tick.0, Relaxed);
        board[FIRST_NS].store(first.ns, Relaxed);
        let watcher = Self { tracer, board, run_folder };
        watcher.write_heartbeat();
        watcher.apply_request();
        watcher
    }

    /// Runs for the life of the process, and calls `on_period` once in each period.
    pub(super) fn run(&self, on_period: impl Fn()) {
        let mut period = FIRST_PERIOD;
        let mut deadline = Instant::now() + period;
        loop {
            let timeout = deadline.saturating_duration_since(Instant::now());
            futex_wait(&self.board[REQUEST_FUTEX], timeout);
            if Instant::now() >= deadline {
                self.tracer.clock().sample();
                self.write_heartbeat();
                on_period();
                self.tracer.show_stacks_of_long_calls();
                period = (4 * period).min(MAX_PERIOD);
                deadline = Instant::now() + period;
            }
            self.apply_request();
        }
    }

    fn write_heartbeat(&self) {
        self.board[HEARTBEAT_NS].store(now_ns(), Relaxed);
        self.board[HEARTBEAT_UNIX_NS].store(unix_ns(), Relaxed);
    }

    fn apply_request(&self) {
        let Some(request) = Request::last(self.run_folder) else { return };
        if request.word() != self.board[APPLIED_REQUEST].load(Relaxed) {
            self.tracer.set_paused_from_outside(request.is_pause());
            self.board[APPLIED_REQUEST].store(request.word(), Release);
        }
    }
}
