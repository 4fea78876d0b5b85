//! Call stacks: their ids, and the frames that an id stands for.

mod frame;
pub mod stored;

use std::num::NonZeroU32;

pub use self::frame::{Frame, FrameOwner};
use crate::{Process, RecordIter};

/// A call stack of one process. [`Process::frames`] and [`Process::site`] look it up.
///
/// Equal ids mean equal stacks. The same stack gets a second id only in a process with tens of
/// thousands of them, or under the flight recorder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StackId(NonZeroU32);

impl StackId {
    /// The id with this number, of which 0 is none.
    pub const fn new(number: u32) -> Option<Self> {
        match NonZeroU32::new(number) {
            Some(number) => Some(Self(number)),
            None => None,
        }
    }

    /// Its number, which counts the process's stacks from 1.
    pub const fn get(self) -> u32 {
        self.0.get()
    }
}

impl Process {
    /// A stack's frames, innermost first. Each inlined call is a frame of its own.
    ///
    /// The first look-up in a binary reads its debug information, which can take a second. So in a
    /// callback, keep the id and look it up only when there is something to tell.
    pub fn frames(&self, stack: StackId) -> Vec<Frame> {
        self.look_up_frames(stack, false)
    }

    /// The innermost frame of the user's own code. If there is none, it is that of an installed
    /// package, or else of whatever there is. It reads no more binaries than it has to.
    pub fn site(&self, stack: StackId) -> Option<Frame> {
        self.look_up_frames(stack, true).pop()
    }

    fn look_up_frames(&self, stack: StackId, only_site: bool) -> Vec<Frame> {
        let words = self.host.abi.stack_frames(self.index, stack.get(), only_site);
        RecordIter::new(&words).map(Frame::from_record).collect()
    }
}
