//! Whether a use that is issued after a stream-ordered free also runs after it.
//!
//! An event orders only work that was issued earlier, so it usually does, or races with the free. But a
//! stream that waits for a host function or for a value in memory can hold its free back until later
//! work on another stream is done.

use std::collections::HashMap;

use rocscope_plugin::prelude::*;

use crate::blocks::Block;
use crate::calls::{GATES, SYNCHRONIZES, Step};

#[derive(Default)]
pub(crate) struct Order {
    /// Whether the program has made any stream wait in such a way.
    has_gates: bool,
    /// When each stream was last synchronized, by its address. `None` stands for the device.
    synchronized_ns: HashMap<Option<u64>, u64>,
}

impl Order {
    /// Takes note of a call that has succeeded.
    pub(crate) fn add(&mut self, step: &Step) {
        self.has_gates |= step.is_any_of(&GATES);
        if let Some(Action::Synchronize { stream, .. }) = step.action
            && step.is_any_of(&SYNCHRONIZES)
            && self.has_gates
        {
            self.synchronized_ns.insert(stream.map(|stream| stream.0), step.origin.time_ns);
        }
    }

    /// Whether a freed block's free may still be waiting for work on the stream with this address.
    pub(crate) fn may_precede_free(&self, block: &Block, stream: u64) -> bool {
        let (Some(freed), Some(freeing_stream)) = (block.freed, block.freed_in_stream) else {
            return false;
        };
        let is_done = |what| self.synchronized_ns.get(&what).is_some_and(|ns| *ns > freed.time_ns);
        self.has_gates
            && stream != freeing_stream
            && !is_done(None)
            && !is_done(Some(freeing_stream))
    }
}
