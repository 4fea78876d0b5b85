//! Deciding what to do about a packet that no doorbell has published.
//!
//! The collecting thread asks only when a queue has not moved for a whole round, so each count here is of
//! the rounds after that one.

/// A packet that is whole, and has waited this many rounds with no doorbell, is stranded.
const ROUNDS_TO_STRAND: u32 = 1;
/// After this many rounds, which is some 200 ms, the thread for which a packet is held is taken to be
/// waiting for that packet in a way that no hook sees.
const ROUNDS_TO_END_HOLD: u32 = 50;
/// A packet whose callbacks are owed to its own thread waits this long for it, which is some 2 s.
const ROUNDS_TO_END_TURN: u32 = 500;
/// A thread may be held up between writing a packet and ringing. Only this many rescues with no doorbell
/// in between show that the program writes the doorbell in raw memory.
const RESCUES_TO_GIVE_UP: u32 = 32;

/// Why the next packet has not been published.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Obstacle {
    /// Its writer has not finished it.
    Unfinished,
    /// It is held for a thread that may read it back.
    Held,
    /// No doorbell has been rung for it.
    NotRung,
}

pub(super) enum Action {
    Wait,
    EndHold,
    Rescue,
    /// Publish the packet, and stop tracing the queue.
    RescueAndGiveUp,
}

#[derive(Default)]
pub(super) struct Watchdog {
    /// The index of the packet that the last round found waiting, if that packet was whole.
    index: Option<u64>,
    /// For how many rounds before that one it has been whole.
    rounds: u32,
    rescues: u32,
    /// Whether threads have taken turns at the queue.
    pub(super) has_turns: bool,
}

impl Watchdog {
    #[inline(always)]
    pub(super) fn hear_doorbell(&mut self) {
        self.rescues = 0;
    }

    /// Counts a round in which the packet with this index is waiting.
    pub(super) fn round(&mut self, index: u64, obstacle: Obstacle) -> Action {
        self.rounds = if self.index == Some(index) { self.rounds + 1 } else { 0 };
        self.index = Some(index).filter(|_| obstacle != Obstacle::Unfinished);
        // A program that rings in raw memory is kept waiting only once.
        let is_patient = self.has_turns && self.rescues == 0;
        let patience = if is_patient { ROUNDS_TO_END_TURN } else { ROUNDS_TO_STRAND };
        match obstacle {
            Obstacle::Held if self.rounds >= ROUNDS_TO_END_HOLD => Action::EndHold,
            Obstacle::NotRung if self.rounds >= patience => {
                self.rescues += 1;
                if self.rescues >= RESCUES_TO_GIVE_UP {
                    Action::RescueAndGiveUp
                } else {
                    Action::Rescue
                }
            }
            Obstacle::Unfinished | Obstacle::Held | Obstacle::NotRung => Action::Wait,
        }
    }
}
