//! The firmware's side of scratch memory, which holds the kernels' private segments.
//!
//! A queue starts with none. To get more, the firmware stops the queue, with the read index at the
//! dispatch in need, and puts a code in the queue's inactive signal. The runtime allocates, and
//! sets the signal to 0. It marks a large allocation *use once*: the firmware then runs that one
//! dispatch alone, gives the memory back by another code, and goes on when the mark is gone.
//!
//! A runtime that cannot allocate, or is destroying the queue, never sets the signal to 0.

#![forbid(unsafe_code)]

use super::descriptor::{Property, QueueDescriptor};
use super::packet::{Command, Packet};
use super::pass::Pass;
use crate::memory::{Memory, PageFault};

const INSUFFICIENT_FOR_WAVE64: u64 = 1;
const INSUFFICIENT_FOR_WAVE32: u64 = 1024;
const RECLAIM: u64 = 512;

/// The scratch that a packet needs.
#[derive(Clone, Copy, Default)]
pub(super) struct Need {
    bytes_per_work_item: u32,
    is_wave32: bool,
}

impl Need {
    pub(super) fn of(packet: &Packet, memory: &Memory) -> Result<Self, PageFault> {
        /// Where a kernel's descriptor has its properties, and the bit there for 32 lanes.
        const PROPERTIES_OFFSET: u64 = 56;
        const WAVE32: u16 = 1 << 10;

        match packet.command() {
            Command::Dispatch(dispatch) if dispatch.private_bytes > 0 => {
                let properties: u16 =
                    memory.read(dispatch.descriptor.saturating_add(PROPERTIES_OFFSET))?;
                Ok(Self {
                    bytes_per_work_item: dispatch.private_bytes,
                    is_wave32: properties & WAVE32 != 0,
                })
            }
            _ => Ok(Self::default()),
        }
    }

    /// A queue states its scratch for each of 64 lanes, whatever the wavefront's size.
    fn bytes_per_lane_of_64(self) -> u32 {
        self.bytes_per_work_item.div_ceil(if self.is_wave32 { 2 } else { 1 })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Settled,
    Requested,
    UsedOnce,
    Returned,
}

pub(super) struct Scratch {
    queue: QueueDescriptor,
    state: State,
}

impl Scratch {
    pub(super) fn new(queue: QueueDescriptor) -> Self {
        Self { queue, state: State::Settled }
    }

    /// Whether no packet may start.
    pub(super) fn stalls_queue(&self) -> bool {
        self.state != State::Settled
    }

    /// Whether the dispatch that is running must be followed by [`Self::give_back`].
    pub(super) fn is_used_once(&self) -> bool {
        self.state == State::UsedOnce
    }

    pub(super) fn suffices(&self, need: Need, memory: &Memory) -> Result<bool, PageFault> {
        let bytes = need.bytes_per_lane_of_64();
        Ok(bytes == 0 || bytes <= self.queue.scratch_per_work_item(memory)?)
    }

    /// Nothing may be running, as the runtime frees what the queue had.
    pub(super) fn request(&mut self, need: Need, pass: &Pass) -> Result<(), PageFault> {
        self.state = State::Requested;
        let code = if need.is_wave32 { INSUFFICIENT_FOR_WAVE32 } else { INSUFFICIENT_FOR_WAVE64 };
        self.tell_runtime(code, pass)
    }

    /// Notes that a dispatch starts, for which the scratch suffices.
    pub(super) fn occupy(&mut self, need: Need, memory: &Memory) -> Result<(), PageFault> {
        if need.bytes_per_work_item > 0 && self.queue.has(Property::UseScratchOnce, memory)? {
            self.state = State::UsedOnce;
        }
        Ok(())
    }

    pub(super) fn give_back(&mut self, pass: &Pass) -> Result<(), PageFault> {
        self.state = State::Returned;
        self.tell_runtime(RECLAIM, pass)
    }

    /// Ends the stall if the runtime has answered, and says whether it did.
    pub(super) fn take_answer(&mut self, memory: &Memory) -> bool {
        // A runtime that shuts down may free the signal of a queue that was never destroyed.
        let answered = self.is_answered(memory).unwrap_or(false);
        if answered {
            self.state = State::Settled;
        }
        answered
    }

    fn is_answered(&self, memory: &Memory) -> Result<bool, PageFault> {
        let is_clear = || match self.queue.inactive_signal(memory)? {
            Some(signal) => signal.is_zero(memory),
            None => Ok(false),
        };
        Ok(match self.state {
            State::Settled | State::UsedOnce => false,
            State::Requested => is_clear()?,
            State::Returned => is_clear()? && !self.queue.has(Property::UseScratchOnce, memory)?,
        })
    }

    fn tell_runtime(&self, code: u64, pass: &Pass) -> Result<(), PageFault> {
        pass.driver.journal.flush();
        let Some(signal) = self.queue.inactive_signal(pass.memory)? else { return Ok(()) };
        signal.raise(code, pass.memory, pass.driver.events)
    }
}
