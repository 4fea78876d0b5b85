//! Publishing the packets that no doorbell of the program's will ever publish.

use super::Submission;

/// A packet that waits this many rounds of the watchdog, whole but with no doorbell, is stranded.
const ROUNDS_TO_STRAND: u32 = 2;
/// A thread may be held up between writing a packet and ringing. Only this many rescues with no
/// ring in between show a program that writes the doorbell itself.
const RESCUES_TO_GIVE_UP: u32 = 32;

#[derive(Default)]
pub(super) struct Watchdog {
    /// The index of the packet that the last round found waiting.
    index: u64,
    /// For how many rounds before that one it has been whole.
    rounds: u32,
    rescues: u32,
}

impl Watchdog {
    #[inline]
    pub(super) fn hear_doorbell(&mut self) {
        self.rescues = 0;
    }

    /// Returns for how many earlier rounds the packet has been whole.
    fn count_round(&mut self, index: u64, is_whole: bool) -> u32 {
        self.rounds = if is_whole && self.index == index { self.rounds + 1 } else { 0 };
        self.index = index;
        self.rounds
    }
}

impl Submission {
    /// One round of the watchdog, for programs that take slots by the API and ring in raw memory.
    pub(crate) fn watch_over(&mut self) {
        if !self.has_waiting_slots() || self.write_index().is_none() {
            return;
        }
        // Hardware may take the doorbell's value for the write index, and run the packet unseen.
        if self.read_index().is_some_and(|read| read > self.published) {
            return self.let_go();
        }
        let next = self.next_packet(self.reserved);
        let rounds = self.watchdog.count_round(self.published, next.is_some());
        if next.is_some_and(|packet| self.must_hold(packet)) {
            self.limit_hold(rounds);
        } else if rounds >= ROUNDS_TO_STRAND {
            self.publish(self.reserved);
            self.watchdog.rescues += 1;
            if self.watchdog.rescues >= RESCUES_TO_GIVE_UP {
                self.let_go();
            }
        }
    }
}
