//! Holding a packet back while the thread that rang for it may still read it.
//!
//! [`read_back`](rocscope_core::read_back) says why. Only the last packet of a reservation is read, and
//! only a kernel with no signal would be changed, so no other packet is held. Other threads' packets
//! behind it wait for the few microseconds that this takes.

use rocscope_core::read_back::Reader;

use super::Submission;
use crate::packet::{Kind, Packet};

/// After this many rounds of the watchdog, some 200 ms, the thread is taken to be waiting for the packet
/// in a way that no hook sees.
const ROUNDS_TO_GIVE_UP: u32 = 50;

/// Whether a launch's last packet may be read back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ReadBack {
    No,
    By(Reader),
    /// It still may, but can be held no longer. So it goes to the GPU as it is, and is not timed.
    Overdue,
}

impl Submission {
    /// The thread has moved on from all the packets that it has rung for.
    pub(crate) fn end_read_back(&mut self, reader: Reader) {
        let rung = self.launches.iter_mut().take_while(|launch| launch.indices.end <= self.rung);
        for launch in rung.filter(|launch| launch.read_back == ReadBack::By(reader)) {
            launch.read_back = ReadBack::No;
        }
        if self.write_index().is_some() {
            self.publish(self.rung);
        }
    }

    /// Whether the packet with this index, whose origin has not been taken yet, may be read back.
    #[inline(always)]
    pub(super) fn read_back_of(&self, index: u64) -> ReadBack {
        let ends_here = self.launches.front().filter(|launch| launch.indices.end == index + 1);
        ends_here.map_or(ReadBack::No, |launch| launch.read_back)
    }

    /// Whether the next packet to be published has to wait.
    #[inline(always)]
    pub(super) fn must_hold(&self, packet: Packet) -> bool {
        matches!(self.read_back_of(self.published), ReadBack::By(_))
            && packet.kind() == Kind::Dispatch
            && packet.signal().is_none()
    }

    /// The watchdog has found the next packet held for this many rounds.
    pub(super) fn limit_hold(&mut self, rounds: u32) {
        if rounds >= ROUNDS_TO_GIVE_UP
            && let Some(launch) = self.launches.front_mut()
        {
            launch.read_back = ReadBack::Overdue;
            self.publish(self.reserved.min(self.rung.max(self.published + 1)));
        }
    }
}
