//! Collecting the GPU work that has finished, after a wait and when the process ends.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::{Duration, Instant};

use rocscope_plugin::Ledger;

use super::thread::Thread;
use super::{Tracer, reentry};
use crate::buffer::board;
use crate::guard::{self, guarded};
use crate::os::{self, heap};

/// How long an exit waits for work that the program did not wait for. A wait of the program's is also
/// held up for at most this long while another thread hands finished work to plugins.
const COLLECT_TIMEOUT: Duration = Duration::from_millis(100);
/// The same limit on a wait when there is no plugin. The other thread then only needs a processor.
const STORE_TIMEOUT: Duration = Duration::from_secs(2);
/// How long an exit that has interrupted the tracer waits for it to finish.
const INTERRUPTED_EXIT_TIMEOUT: Duration = Duration::from_secs(10);

impl Tracer {
    /// Has every domain report the work that has finished. Returns how much is still in flight.
    pub fn collect(&self, deadline: Instant) -> u64 {
        self.domains.iter().map(|domain| domain.collect(deadline)).sum()
    }

    /// Collects on a thread that has just waited for GPU work.
    ///
    /// A plugin's own wait does not collect, because that would run callbacks inside its callback. Nor
    /// does the wait that HIP makes in each launch of a graph, which tells the program nothing.
    pub fn collect_after_wait(&self) {
        let is_exempt = |thread: &Thread| thread.is_hidden() || thread.graphs().is_launching();
        if !Thread::existing().is_some_and(is_exempt) {
            let has_contexts = self.contexts.iter().next().is_some();
            let timeout = if has_contexts { COLLECT_TIMEOUT } else { STORE_TIMEOUT };
            let deadline = Instant::now() + timeout;
            for domain in self.domains.iter() {
                domain.collect_after_wait(deadline);
            }
        }
    }

    /// Collects until no work is in flight, for as long as an exit may be held up.
    pub fn drain(&self) {
        let deadline = Instant::now() + COLLECT_TIMEOUT;
        while self.collect(deadline) > 0 && Instant::now() < deadline {
            std::thread::sleep(Duration::from_micros(200));
        }
    }

    /// Tells the domains, in reverse order, that the runtime with this table is about to shut down.
    pub fn detach(&self, table: &str) {
        self.drain();
        for domain in self.domains.iter().rev() {
            domain.detach(table);
        }
    }

    /// Delivers what is left and finishes the plugins, as the process exits. The stored trace does not
    /// depend on this, and goes on taking events afterwards.
    pub fn finish(&'static self) {
        if guard::is_reentered() {
            guarded(|| self.finish_on_new_thread());
        } else {
            guarded(|| self.finish_on_this_thread());
        }
    }

    /// A signal handler has called `exit` in the middle of our code, which will never resume. If that
    /// code holds a lock which the finish needs, the process has to end without finishing.
    fn finish_on_new_thread(&'static self) {
        heap::abandon_arena();
        let is_done = Arc::new(AtomicBool::new(false));
        let done = is_done.clone();
        let finish = move || {
            self.finish_on_this_thread();
            done.store(true, Release);
        };
        let has_finished = guard::spawn("rocscope-exit", finish).is_ok()
            && os::wait_until(INTERRUPTED_EXIT_TIMEOUT, || is_done.load(Acquire));
        if !has_finished {
            self.board.set(board::HAS_EXITED, true);
            os::print_line(format_args!(
                "rocscope: process {} called exit from a signal handler that had interrupted \
                 rocscope, so its plugins may not have finished; the stored trace is whole",
                self.pid
            ));
        }
    }

    fn finish_on_this_thread(&'static self) {
        reentry::obey_deferred_requests(self);
        self.drain();
        for domain in self.domains {
            domain.finish();
        }
        self.plugins.finish_all(self);
        self.clock.sample();
        self.board.set(board::HAS_EXITED, true);
        if let Some(sink) = self.sink {
            sink.flush();
        }
        if self.settings.run_folder.is_some() && self.sink.is_none_or(|sink| sink.is_gone()) {
            let ledger = Ledger::from_tallies(self.snapshot().ledger(None));
            let seen: u64 = ledger.accounts.iter().map(|account| account.seen).sum();
            os::print_line(format_args!(
                "rocscope: process {} has no files in the trace folder, so its {seen} events are lost",
                self.pid
            ));
        }
    }
}
