//! The destination of the stored trace. This trait is all that core knows of the store.

use std::io;

use super::Tracer;
use crate::buffer::board::Board;
use crate::buffer::lane::{Backing, Drain, Lane, LaneWriter, Layout};

/// Records that a reader needs at different times go into separate logs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogKind {
    /// Calls, ranges and finished work. Each thread has a lane for them.
    Events,
    /// The objects that events refer to by id. The process has one lane for them.
    Definitions,
    /// The clock's sync points. The process has one lane for them.
    Clock,
}

/// Keeps records safe from the moment at which they are published.
///
/// # Safety
/// Each lane that [`lane`](Self::lane) returns is new and comes with its own backing, and the sink
/// never writes to its rings.
pub unsafe trait Sink: Drain + Send + Sync {
    /// Creates a lane, which the sink empties from then on.
    fn lane(&self, kind: LogKind, layout: Layout) -> io::Result<(Lane, Box<dyn Backing>)>;

    /// The process's board.
    fn board(&self) -> &Board;

    /// Begins to empty the lanes, to sample the clock now and then, and to pass on requests from outside.
    fn start(&'static self, tracer: &'static Tracer) -> io::Result<()>;

    /// Called when the process exits. It may affect only how soon other machines see that.
    fn flush(&self);

    /// Whether the sink's files are gone, including the board and so the ledger.
    fn is_gone(&self) -> bool;
}

pub(super) fn open_lane(sink: &'static dyn Sink, kind: LogKind) -> Option<LaneWriter> {
    const PROCESS_LANE: Layout = Layout::ring(1024 * 1024);
    let (layout, drain): (_, &'static (dyn Drain + Sync)) = match kind {
        LogKind::Events => (Layout::THREAD, sink),
        LogKind::Definitions => (PROCESS_LANE, sink),
        LogKind::Clock => (PROCESS_LANE, Box::leak(Box::new(NonBlocking(sink)))),
    };
    let (lane, backing) = sink.lane(kind, layout).ok()?;
    // SAFETY: `Sink` guarantees that the lane is new, and that the backing is the lane's own.
    Some(unsafe { LaneWriter::new(lane, drain, Some(backing)) })
}

/// The sink's own thread samples the clock, so a sync point must never wait for that thread.
struct NonBlocking(&'static dyn Sink);

impl Drain for NonBlocking {
    fn wake(&self) {
        self.0.wake();
    }

    fn remind(&self) {
        self.0.remind();
    }

    fn is_lossless(&self) -> bool {
        false
    }
}
