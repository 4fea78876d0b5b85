//! Where the stored trace goes. Core knows only this much of the store.

use std::io;

use crate::Tracer;
use crate::buffer::board::Board;
use crate::buffer::lane::{Backing, Drain, Lane, Layout};

/// Records that a reader needs at different times are kept apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogKind {
    /// Calls, ranges and finished work, in a lane for each thread.
    Events,
    /// What events refer to by id, in one lane.
    Definitions,
    /// The clock's knots, in one lane.
    Clock,
}

/// Keeps records safe from the moment that they are published.
///
/// # Safety
/// Each lane that [`lane`](Self::lane) returns is new and comes with its own backing, and the sink
/// never writes to its rings.
pub unsafe trait Sink: Drain + Send + Sync {
    /// Makes a lane, which the sink empties from then on.
    fn lane(&self, stream: LogKind, layout: Layout) -> io::Result<(Lane, Box<dyn Backing>)>;

    /// The process's board.
    fn board(&self) -> &Board;

    /// Begins to empty lanes, to sample the clock now and then, and to pass on requests from outside.
    fn start(&'static self, tracer: &'static Tracer) -> io::Result<()>;

    /// The process is exiting. Nothing may depend on this but how soon other machines see its end.
    fn flush(&self);

    /// Whether what it has kept is gone, the board and so the ledger included.
    fn is_gone(&self) -> bool;
}
