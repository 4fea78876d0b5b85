//! Work that begins on one thread and may end on another: a kernel, or a range with an id.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_plugin::abi::{HEADER_WORDS, IN_TICKS, first_word};
use rocscope_plugin::{GraphNode, Operation, Payload};

use crate::Frame;
use crate::board::{Backlog, NOTICE_WORDS, Notice};
use crate::clock::ticks;
use crate::context::Audience;
use crate::draft::Draft;
use crate::interest::Interest;
use crate::lane::{IN_FLIGHT, SEEN};
use crate::rarities::Rarities;
use crate::thread::Thread;

/// One launch of a graph, which all the work that it makes shares.
pub struct GraphLaunch {
    graph_id: u32,
    launch: u64,
    nodes: AtomicU32,
}

impl GraphLaunch {
    /// The launch with this number of the graph with this id.
    pub fn new(graph_id: u32, launch: u64) -> Self {
        Self { graph_id, launch, nodes: AtomicU32::new(0) }
    }
}

/// Who launched some work, and when. That is all that a post-mortem needs of an [`Origin`].
#[derive(Clone, Copy)]
pub struct Launcher {
    thread: u32,
    /// The code of the operation of the call with the correlation id, or 0.
    call: u32,
    correlation: u64,
    stream: u64,
    tick: u64,
}

impl Launcher {
    /// The id of the stream that the call named, or 0.
    pub fn stream_id(&self) -> u64 {
        self.stream
    }

    /// Shows the work on the board as unfinished.
    pub fn show(
        &self,
        notice: &mut Notice,
        key: u64,
        operation: Operation,
        payload: &impl Payload,
        backlog: Backlog,
    ) {
        let header = self.header_in_ticks(operation, 0);
        let record = || Draft { payload: payload.as_words(), ..Draft::new(header) }.to_words();
        notice.show_work(key, Backlog { call: self.call, ..backlog }, record);
    }

    fn header_in_ticks(&self, operation: Operation, end: u64) -> [u64; HEADER_WORDS] {
        [first_word(operation, self.thread) | IN_TICKS, self.tick, end, self.correlation]
    }
}

/// Where some work came from, and who wanted it then.
#[derive(Clone)]
pub struct Origin {
    launcher: Launcher,
    /// A bit for each domain whose record of it is to be stored.
    stored: u16,
    range: u64,
    graph: Option<Arc<GraphLaunch>>,
    rarities: Rarities,
}

#[inline]
fn domain_bit(operation: Operation) -> u16 {
    1 << (operation.domain_id() % 16)
}

impl Origin {
    /// The calling thread's scope, for work that may be told of as any of these operations, of which
    /// the first is the main one. It is `None` if no one wants any of them.
    ///
    /// It may run plugin code, so the caller holds no lock.
    #[inline(always)]
    pub fn capture(operations: &[Operation]) -> Option<Self> {
        let thread = Thread::current().filter(|thread| !thread.is_hidden.get())?;
        let (mut stored, mut has_contexts) = (0, false);
        for &operation in operations {
            let interest = Interest::of(operation);
            stored |= if interest.contains(Interest::STORE) { domain_bit(operation) } else { 0 };
            has_contexts |= interest.contains(Interest::CONTEXTS);
        }
        if thread.shared.is_paused.load(Relaxed) {
            stored = 0;
        }
        if stored == 0 && !has_contexts {
            return None;
        }
        let call = [thread.outermost_call.get(), thread.call.get()].into_iter().find(|id| *id != 0);
        let correlation = call.unwrap_or_else(|| thread.next_correlation_id());
        let mut origin = Self::new(thread, stored, correlation);
        if has_contexts {
            origin.gather(thread, operations);
        }
        Some(origin)
    }

    #[inline(never)]
    fn gather(&mut self, thread: &'static Thread, operations: &[Operation]) {
        let mut audience = Audience::default();
        audience.gather(thread, self.header(operations[0], [0, 0]), operations);
        self.rarities.set_audience(audience);
        // Its time leaves out the plugins' code.
        self.launcher.tick = ticks();
    }

    #[inline(always)]
    fn new(thread: &Thread, stored: u16, correlation: u64) -> Self {
        // SAFETY: the closure only reads the lane.
        let call = unsafe { thread.writer_if_open() }
            .map_or(0, |writer| writer.lane().open_operation(writer.producer.tag(), correlation));
        let (thread_id, stream) = (thread.id.get(), thread.stream.get());
        Self {
            launcher: Launcher { thread: thread_id, call, correlation, stream, tick: ticks() },
            stored,
            range: thread.range.get(),
            graph: thread.has_graph.get().then(|| thread.graph.borrow().clone()).flatten(),
            rarities: Rarities::default(),
        }
    }

    /// Gives the work's records the text of the calling thread's innermost range.
    pub fn name_after_range(&mut self) {
        self.rarities.set_text(Thread::existing().and_then(crate::range::innermost_text));
    }

    /// Keeps the record of this operation out of the stored trace, before it has begun.
    pub fn leave_unstored(&mut self, operation: Operation) {
        self.stored &= !domain_bit(operation);
    }

    /// Whether anyone wants it as this operation.
    #[inline]
    pub fn is_wanted_as(&self, operation: Operation) -> bool {
        self.is_stored(operation)
            || self.rarities.audience().is_some_and(|audience| audience.wants(operation))
    }

    /// The correlation id of the innermost range that was open, or 0.
    #[inline]
    pub fn range_id(&self) -> u64 {
        self.range
    }

    /// The id of the stream that the call named, or 0.
    #[inline]
    pub fn stream_id(&self) -> u64 {
        self.launcher.stream
    }

    /// Who launched it.
    #[inline]
    pub fn launcher(&self) -> Launcher {
        self.launcher
    }

    /// Whether a graph launched it.
    #[inline]
    pub fn is_in_graph(&self) -> bool {
        self.graph.is_some()
    }

    /// Takes the next node of its graph's launch. The caller does so in the order of launching.
    #[inline]
    pub fn next_graph_node(&self) -> GraphNode {
        self.graph.as_ref().map_or_else(GraphNode::default, |graph| GraphNode {
            graph_id: graph.graph_id,
            node: graph.nodes.fetch_add(1, Relaxed).wrapping_add(1),
            launch: graph.launch,
        })
    }

    /// Passes over a node of the graph that the calling thread is launching, for work that no one wants.
    /// The nodes after it then have the same numbers whatever is traced.
    pub fn skip_graph_node() {
        let thread =
            Thread::existing().filter(|thread| thread.has_graph.get() && !thread.is_hidden.get());
        thread.and_then(|thread| {
            thread.graph.borrow().as_ref().map(|graph| graph.nodes.fetch_add(1, Relaxed))
        });
    }

    /// When it was captured, in nanoseconds.
    pub fn time_ns(&self) -> u64 {
        Thread::current().map_or(0, |thread| thread.to_ns(self.launcher.tick))
    }

    /// Whether [`announce`](Self::announce) of this operation would run any callback.
    #[inline]
    pub fn has_callbacks(&self, operation: Operation) -> bool {
        self.rarities.audience().is_some_and(|audience| audience.has_callbacks_for(operation))
    }

    /// Enters the work in the ledger as unfinished.
    #[inline]
    pub fn begin(&self, operation: Operation) {
        if let Some(thread) = Thread::current().filter(|_| self.is_stored(operation)) {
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
        if let Some((audience, thread)) = self.rarities.audience_mut().zip(Thread::current()) {
            audience.announce(thread, &draft);
        }
    }

    /// Ends the work: runs the callbacks and writes the records. The caller holds no lock.
    pub fn finish(&mut self, operation: Operation, times_ns: [u64; 2], payload: &impl Payload) {
        self.announce(operation, times_ns, payload);
        self.record(&Draft {
            payload: payload.as_words(),
            text: self.rarities.text(),
            ..Draft::new(self.header(operation, times_ns))
        });
    }

    /// Begins and ends work that has taken from the capture until now. The caller holds no lock.
    pub fn finish_now(mut self, operation: Operation, payload: &impl Payload) {
        let end_ns = Thread::current().map_or(0, |thread| thread.to_ns(ticks()));
        self.begin(operation);
        self.finish(operation, [self.time_ns(), end_ns], payload);
    }

    /// Shows a range that [`Frame::start_range`] began on the board as unfinished.
    pub fn show_range(&self, notice: &mut Notice, operation: Operation, text: &[u8]) {
        let draft =
            Draft { text: Some(text), ..Draft::new(self.launcher.header_in_ticks(operation, 0)) };
        notice.show(&draft.cut_to(NOTICE_WORDS).to_words());
    }

    /// Ends such a range now.
    pub fn stop_range(self, operation: Operation, text: &[u8]) {
        let header = self.launcher.header_in_ticks(operation, ticks());
        self.record(&Draft { parent: self.range, text: Some(text), ..Draft::new(header) });
    }

    #[inline]
    fn is_stored(&self, operation: Operation) -> bool {
        self.stored & domain_bit(operation) != 0
    }

    fn record(&self, draft: &Draft<'_>) {
        let Some(thread) = Thread::current() else { return };
        if self.is_stored(draft.operation()) {
            draft.store(thread, IN_FLIGHT, -1);
        }
        if let Some(audience) = self.rarities.audience() {
            audience.deliver(thread, draft);
        }
    }

    fn header(&self, operation: Operation, [start, end]: [u64; 2]) -> [u64; HEADER_WORDS] {
        [first_word(operation, self.launcher.thread), start, end, self.launcher.correlation]
    }
}

impl Frame {
    /// Begins a range that any thread may end, with the id and the audience of this brief call.
    pub fn start_range(&mut self) -> Option<Origin> {
        let thread = self.thread.take()?;
        let stored = if self.is_stored { domain_bit(self.operation) } else { 0 };
        let mut origin = Origin::new(thread, stored, self.correlation);
        if let Some(audience) = self.audience.take() {
            origin.rarities.set_audience(audience);
        }
        origin.begin(self.operation);
        Some(origin)
    }
}

/// What an [outermost](crate::Nesting::Outermost) call says of the work that is launched during it.
#[derive(Clone, Copy)]
pub struct Scope(&'static Thread);

impl Scope {
    #[inline]
    pub(crate) fn of(thread: &'static Thread, operation: Operation) -> Option<Self> {
        Interest::of(operation).contains(Interest::SCOPE).then_some(Self(thread))
    }

    /// It goes to the stream with this id.
    #[inline]
    pub fn set_stream(self, id: u64) {
        self.0.stream.set(id);
    }

    /// It is the nodes of this launch of a graph.
    pub fn set_graph(self, launch: GraphLaunch) {
        self.0.graph.replace(Some(Arc::new(launch)));
        self.0.has_graph.set(true);
    }
}
