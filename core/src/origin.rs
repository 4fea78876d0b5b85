//! Work that begins on one thread and may end on another: a kernel, or a range with an id.

use std::sync::atomic::Ordering::Relaxed;

use rocscope_plugin::abi::{HEADER_WORDS, IN_TICKS, first_word};
use rocscope_plugin::{Operation, Payload};

use crate::Frame;
use crate::board::{NOTICE_WORDS, Notice};
use crate::clock::ticks;
use crate::context::Audience;
use crate::draft::Draft;
use crate::interest::Interest;
use crate::lane::{IN_FLIGHT, SEEN};
use crate::thread::Thread;

/// Where some work came from, and who wanted it then.
#[derive(Clone)]
pub struct Origin {
    thread: u32,
    is_stored: bool,
    correlation: u64,
    range: u64,
    tick: u64,
    audience: Option<Audience>,
}

impl Origin {
    /// The calling thread's scope, for work that will be told of as these operations, of which the
    /// last has the record. It is `None` if no one wants any of them.
    ///
    /// It may run plugin code, so the caller holds no lock.
    #[inline]
    pub fn capture(operations: &[Operation]) -> Option<Self> {
        let recorded = *operations.last()?;
        let thread = Thread::current().filter(|thread| !thread.is_hidden.get())?;
        let interest =
            operations.iter().fold(Interest::empty(), |all, each| all | Interest::of(*each));
        let is_stored = Interest::of(recorded).contains(Interest::STORE)
            && !thread.shared.is_paused.load(Relaxed);
        if !is_stored && !interest.contains(Interest::CONTEXTS) {
            return None;
        }
        let call = [thread.outermost_call.get(), thread.call.get()].into_iter().find(|id| *id != 0);
        let correlation = call.unwrap_or_else(|| thread.next_correlation_id());
        let audience = interest.contains(Interest::CONTEXTS).then(|| {
            let mut audience = Audience::default();
            audience.gather(
                thread,
                [first_word(recorded, thread.id.get()), 0, 0, correlation],
                operations,
            );
            audience
        });
        let range = thread.range.get();
        Some(Self {
            thread: thread.id.get(),
            is_stored,
            correlation,
            range,
            tick: ticks(),
            audience,
        })
    }

    /// The correlation id of the innermost range that was open, or 0.
    pub fn range_id(&self) -> u64 {
        self.range
    }

    /// When it was captured, in nanoseconds.
    pub fn time_ns(&self) -> u64 {
        Thread::current().map_or(0, |thread| thread.to_ns(self.tick))
    }

    /// Whether [`announce`](Self::announce) of this operation would run any callback.
    #[inline]
    pub fn has_callbacks(&self, operation: Operation) -> bool {
        self.audience.as_ref().is_some_and(|audience| audience.has_callbacks_for(operation))
    }

    /// Enters the work in the ledger as unfinished.
    #[inline]
    pub fn begin(&self, operation: Operation) {
        if let Some(thread) = Thread::current().filter(|_| self.is_stored) {
            // SAFETY: the closure only writes to the lane.
            unsafe {
                thread.with_writer(|writer| {
                    writer.lane().count(IN_FLIGHT, operation.domain_id(), 1);
                    writer.lane().count(SEEN, operation.domain_id(), 1);
                });
            }
        }
    }

    /// Runs the callbacks for a step of the work. The caller holds no lock.
    pub fn announce(&mut self, operation: Operation, times_ns: [u64; 2], payload: &impl Payload) {
        let draft =
            Draft { payload: payload.as_words(), ..Draft::new(self.header(operation, times_ns)) };
        if let Some((audience, thread)) = self.audience.as_mut().zip(Thread::current()) {
            audience.announce(thread, &draft);
        }
    }

    /// Shows the work on the board as unfinished.
    pub fn show(&self, notice: &mut Notice, operation: Operation, payload: &impl Payload) {
        let header = self.header_in_ticks(operation, 0);
        notice.show(&Draft { payload: payload.as_words(), ..Draft::new(header) }.to_words());
    }

    /// Ends the work: runs the callbacks and writes the records. The caller holds no lock.
    pub fn finish(&mut self, operation: Operation, times_ns: [u64; 2], payload: &impl Payload) {
        self.announce(operation, times_ns, payload);
        self.record(&Draft {
            payload: payload.as_words(),
            ..Draft::new(self.header(operation, times_ns))
        });
    }

    /// Shows a range that [`Frame::start_range`] began on the board as unfinished.
    pub fn show_range(&self, notice: &mut Notice, operation: Operation, text: &[u8]) {
        let draft = Draft { text: Some(text), ..Draft::new(self.header_in_ticks(operation, 0)) };
        notice.show(&draft.cut_to(NOTICE_WORDS).to_words());
    }

    /// Ends such a range now.
    pub fn stop_range(self, operation: Operation, text: &[u8]) {
        let header = self.header_in_ticks(operation, ticks());
        self.record(&Draft { parent: self.range, text: Some(text), ..Draft::new(header) });
    }

    fn record(&self, draft: &Draft<'_>) {
        let Some(thread) = Thread::current() else { return };
        if self.is_stored {
            draft.store(thread, IN_FLIGHT, -1);
        }
        if let Some(audience) = &self.audience {
            audience.deliver(thread, draft);
        }
    }

    fn header(&self, operation: Operation, [start, end]: [u64; 2]) -> [u64; HEADER_WORDS] {
        [first_word(operation, self.thread), start, end, self.correlation]
    }

    fn header_in_ticks(&self, operation: Operation, end: u64) -> [u64; HEADER_WORDS] {
        [first_word(operation, self.thread) | IN_TICKS, self.tick, end, self.correlation]
    }
}

impl Frame {
    /// Begins a range that any thread may end, with the id and the audience of this brief call.
    pub fn start_range(&mut self) -> Option<Origin> {
        let thread = self.thread.take()?;
        let origin = Origin {
            thread: thread.id.get(),
            is_stored: self.is_stored,
            correlation: self.correlation,
            range: thread.range.get(),
            tick: ticks(),
            audience: self.audience.take(),
        };
        origin.begin(self.operation);
        Some(origin)
    }
}
