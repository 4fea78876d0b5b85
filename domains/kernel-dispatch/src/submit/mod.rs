//! The launching side of a queue: the write index that the program sees, and the doorbell.
//!
//! Three indices describe a queue whose write index we hold, and `published <= rung <= reserved`.
//!
//! | Index | The packets below it |
//! |---|---|
//! | `reserved` | have slots that the program has taken. This is the write index that it sees |
//! | `rung` | have had a doorbell. A valid header is not enough, because some releases of HIP copy a graph's packets header first |
//! | `published` | have been prepared, and the GPU may fetch them. This is the real write index |

mod prepare;
mod reservations;
mod watchdog;

use std::collections::VecDeque;
use std::ops::Range;

use rocscope_core::os::dl::LoadedLibrary;
use rocscope_core::read_back::Reader;
use rocscope_core::{LaunchThread, PendingOrigin};
use rocscope_hsa_hooks::Runtime;
use rocscope_plugin::{QueueInfo, Reason};
use smallvec::SmallVec;

pub(crate) use self::prepare::Preparer;
use self::reservations::{ReadBack, Reservation, Reservations};
use self::watchdog::{Action, Obstacle, Watchdog};
use crate::DOMAIN;
use crate::arguments::CapturedArguments;
use crate::counters::{Counters, Position};
use crate::kernel::Kernel;
use crate::packet::{Kind, Packet};
use crate::ring::Ring;

/// How a queue's packets reach us.
pub(crate) enum Access {
    /// We hold the write index, and edit packets in the ring.
    HeldIndex(Ring),
    /// The runtime keeps the index, and hands us copies of the packets.
    Intercepted,
    /// They do not, and every call passes through.
    Untraced,
}

pub(crate) struct Submission {
    runtime: &'static Runtime,
    counters: &'static Counters,
    access: Access,
    /// The ring is in a GPU's memory, where each read crosses the bus and stores are combined.
    is_in_device_memory: bool,
    reserved: u64,
    rung: u64,
    published: u64,
    /// The graphs' packets below this index have their nodes, even if they are not published.
    numbered: u64,
    /// The indices of each recent call that reserved several.
    batches: VecDeque<Range<u64>>,
    reservations: Reservations,
    preparer: Preparer,
    watchdog: Watchdog,
    /// The ledger knows that some of this intercept queue's packets go untraced.
    has_raw_slots: bool,
}

impl Submission {
    /// `write_index` is the queue's real one. It is not 0 for a cooperative queue that has been used before.
    pub(crate) fn new(
        runtime: &'static Runtime,
        counters: &'static Counters,
        access: Access,
        write_index: u64,
        is_in_device_memory: bool,
        preparer: Preparer,
    ) -> Self {
        Self {
            runtime,
            counters,
            access,
            is_in_device_memory,
            reserved: write_index,
            rung: write_index,
            published: write_index,
            numbered: write_index,
            batches: VecDeque::new(),
            reservations: Reservations::default(),
            preparer,
            watchdog: Watchdog::default(),
            has_raw_slots: false,
        }
    }

    pub(crate) fn runtime(&self) -> &'static Runtime {
        self.runtime
    }

    pub(crate) fn info(&self) -> QueueInfo {
        self.preparer.info()
    }

    pub(crate) fn is_traced(&self) -> bool {
        !matches!(self.access, Access::Untraced)
    }

    #[inline(always)]
    pub(crate) fn is_intercepted(&self) -> bool {
        matches!(self.access, Access::Intercepted)
    }

    /// Whether the program has reserved slots that are not published.
    pub(crate) fn has_waiting_slots(&self) -> bool {
        matches!(self.access, Access::HeldIndex(_)) && self.reserved > self.published
    }

    /// Has the watchdog leave a packet to its thread, which may only be waiting for a CPU.
    pub(crate) fn expect_turns(&mut self) {
        self.watchdog.has_turns = true;
    }

    /// An index that stands for another thread's launch, which is not yet both published and announced.
    pub(crate) fn launch_of_other(&self, thread: LaunchThread) -> Option<u64> {
        if self.has_kernels_to_announce() {
            return Some(self.reserved);
        }
        let is_others = |it: &&Reservation| it.origin.launch_site().thread() != thread.id();
        self.reservations.from(0).find(is_others).map(|reservation| reservation.indices.start)
    }

    #[inline(always)]
    pub(crate) fn has_kernels_to_announce(&self) -> bool {
        self.preparer.has_kernels_to_announce()
    }

    pub(crate) fn take_kernels_to_announce(&mut self) -> SmallVec<[Kernel; 1]> {
        self.preparer.take_kernels_to_announce()
    }

    /// The arguments that have been captured for some of those kernels, in the same order.
    pub(crate) fn take_arguments(&mut self) -> VecDeque<CapturedArguments> {
        self.preparer.take_arguments()
    }

    /// Gives an idle queue's slots back to the board.
    pub(crate) fn release_slots(&mut self) {
        self.preparer.release_slots();
    }

    pub(crate) fn release_signals(&mut self) {
        self.preparer.release_signals();
    }

    /// The queue is about to be destroyed.
    pub(crate) fn stop_using_queue(&mut self) {
        self.access = Access::Untraced;
        self.reservations = Reservations::default();
        self.preparer.release_signals();
        self.counters.set_position(Position::default());
    }

    /// The write index as the program is to see it, if we still hold it.
    #[inline(always)]
    pub(crate) fn write_index(&mut self) -> Option<u64> {
        let Access::HeldIndex(ring) = &self.access else { return None };
        if ring.write_index() != self.published {
            // The program has moved the real index in raw memory.
            self.stop_tracing();
            return None;
        }
        Some(self.reserved)
    }

    /// Moves the program's write index, which we hold. Returns false if that has ended the queue's tracing.
    #[inline(always)]
    pub(crate) fn move_to(
        &mut self,
        thread: LaunchThread,
        index: u64,
        origin: Option<PendingOrigin>,
    ) -> bool {
        if index <= self.reserved {
            // A compare-and-swap that fails leaves the index where it is.
            return index == self.reserved || self.move_back_to(index);
        }
        if let Access::HeldIndex(ring) = &self.access {
            ring.prefetch(index);
        }
        let indices = self.reserved..index;
        self.reserved = index;
        self.counters.set_position(Position::new(self.published, index));
        if indices.start + 1 < indices.end {
            self.note_batch(indices.clone());
        }
        if let Some(origin) = origin {
            self.reservations.push(thread, indices, origin, true);
        }
        true
    }

    /// Saves the origin of indices that the calling thread has reserved in an intercept queue.
    pub(crate) fn note_intercepted_slots(
        &mut self,
        thread: LaunchThread,
        indices: Range<u64>,
        origin: Option<PendingOrigin>,
    ) {
        self.reserved = self.reserved.max(indices.end);
        if let Some(origin) = origin.filter(|_| !indices.is_empty()) {
            self.reservations.push(thread, indices, origin, false);
        }
    }

    /// Prepares the copies of the packets that an intercept queue is about to write.
    pub(crate) fn intercept<'a>(
        &mut self,
        thread: LaunchThread,
        packets: impl Iterator<Item = (u64, Packet<'a>)>,
    ) {
        for (index, packet) in packets {
            // The program took this slot in raw memory, so nothing is known of who wants its kernel.
            if index >= self.reserved && !self.has_raw_slots {
                self.has_raw_slots = true;
                self.runtime.tracer.note(DOMAIN, reason_for_raw_writes(), 1);
            }
            // A tool that stands before us may have dropped some packets.
            self.reservations.forget_below(index);
            self.preparer.prepare(thread, index, packet, self.reservations.of_next(index));
            self.reservations.forget_below(index + 1);
        }
        self.preparer.flush();
    }

    /// The program has rung the doorbell with this value. Returns false if we do not hold the write index,
    /// so that the real doorbell is still to be rung.
    ///
    /// The program may have written its packet with non-temporal stores. ROCr's own doorbell drains those.
    #[inline(always)]
    pub(crate) fn ring(&mut self, thread: LaunchThread, value: u64) -> bool {
        self.watchdog.hear_doorbell();
        let Some(reserved) = self.write_index() else { return false };
        let is_newest = value >= reserved.saturating_sub(1);
        self.rung = if is_newest { reserved } else { self.rung.max(self.reach_of(value)) };
        self.publish(thread, self.rung);
        if self.published < reserved {
            self.number_waiting_nodes(thread);
        }
        true
    }

    /// A thread has moved on from all the packets that it has rung for, and will not read them back.
    pub(crate) fn end_read_back(&mut self, thread: LaunchThread, reader: Reader) {
        self.reservations.end_read_back(reader, self.rung);
        if self.write_index().is_some() {
            self.publish(thread, self.rung);
        }
    }

    /// One round of the watchdog. It is for programs that reserve slots through HSA and ring in raw memory.
    pub(crate) fn watch_over(&mut self, thread: LaunchThread) {
        if !self.has_waiting_slots() || self.write_index().is_none() {
            return;
        }
        let Access::HeldIndex(ring) = &mut self.access else { return };
        // Hardware may take the doorbell's value for the write index, and run the packet unseen.
        if ring.read_index() > self.published {
            return self.stop_tracing();
        }
        let index = self.published;
        // SAFETY: slots are waiting, so this index is reserved. It is the first that is not published.
        let obstacle = match unsafe { ring.packet(index) } {
            None => Obstacle::Unfinished,
            Some(packet)
                if must_hold(index, packet, self.reservations.of_next(index).as_deref()) =>
            {
                Obstacle::Held
            }
            Some(_) => Obstacle::NotRung,
        };
        match self.watchdog.round(index, obstacle) {
            Action::Wait => {}
            Action::EndHold => {
                self.reservations.end_hold();
                self.publish(thread, self.rung.max(index + 1));
            }
            Action::Rescue => self.publish(thread, self.reserved),
            Action::RescueAndGiveUp => {
                self.publish(thread, self.reserved);
                self.stop_tracing();
            }
        }
    }

    #[inline(never)]
    fn note_batch(&mut self, indices: Range<u64>) {
        while self.batches.pop_front_if(|batch| batch.end <= self.published).is_some() {}
        self.batches.push_back(indices);
    }

    /// The end of the packets that a doorbell with this value is for. A batch may be rung with its first
    /// index or with its last.
    #[cold]
    fn reach_of(&self, value: u64) -> u64 {
        let batch = self.batches.get(self.batches.partition_point(|batch| batch.end <= value));
        batch.filter(|batch| batch.contains(&value)).map_or(value + 1, |batch| batch.end)
    }

    #[cold]
    fn move_back_to(&mut self, index: u64) -> bool {
        if index < self.published {
            self.stop_tracing();
            return false;
        }
        self.reservations.truncate(index);
        self.preparer.forget_early_nodes_from(index);
        self.batches.retain_mut(|batch| {
            batch.end = batch.end.min(index);
            !batch.is_empty()
        });
        self.reserved = index;
        self.rung = self.rung.min(index);
        self.numbered = self.numbered.min(index);
        self.counters.set_position(Position::new(self.published, index));
        true
    }

    /// Lets the GPU see the packets below `end`, which is at most `reserved`. It stops at the first packet
    /// that is held or unfinished, since that packet's thread will come back for it.
    #[inline(always)]
    fn publish(&mut self, thread: LaunchThread, end: u64) {
        let before = self.published;
        self.prepare_plain(thread, end);
        if self.published < end {
            self.prepare_rest(thread, end);
        }
        // A doorbell for a slot that is not published can hang the queue.
        if self.published > before
            && let Access::HeldIndex(ring) = &mut self.access
        {
            self.preparer.flush();
            self.counters.set_position(Position::new(self.published, self.reserved));
            ring.publish(self.published);
        }
    }

    /// Advances `published` over plain kernels, within one reservation or one gap between reservations.
    #[inline(never)]
    fn prepare_plain(&mut self, thread: LaunchThread, end: u64) {
        let Access::HeldIndex(ring) = &mut self.access else { return };
        let start = self.published;
        if self.is_in_device_memory || start >= end {
            return;
        }
        if let Some(reservation) = self.reservations.of_next(start) {
            let indices = start..end.min(reservation.unread_end());
            // SAFETY: the indices lie between `published` and `reserved`.
            self.published =
                unsafe { self.preparer.prepare_plain(thread, ring, indices, reservation) };
            self.reservations.forget_below(self.published);
        } else {
            let gap_end = self.reservations.first().map_or(end, |next| next.indices.start.min(end));
            // SAFETY: the indices lie between `published` and `reserved`.
            self.published = unsafe { self.preparer.pass_plain(thread, ring, start..gap_end) };
        }
    }

    #[inline(never)]
    fn prepare_rest(&mut self, thread: LaunchThread, end: u64) {
        while self.published < end && self.prepare_next(thread) {
            self.prepare_plain(thread, end);
        }
    }

    /// Advances `published`, which is below `reserved`, over one packet. Returns false if it cannot.
    fn prepare_next(&mut self, thread: LaunchThread) -> bool {
        let Access::HeldIndex(ring) = &mut self.access else { return false };
        let index = self.published;
        let reservation = self.reservations.of_next(index);
        // SAFETY: the index is reserved, and is the first that is not published.
        let Some(packet) = (unsafe { ring.packet(index) }) else { return false };
        if must_hold(index, packet, reservation.as_deref()) {
            return false;
        }
        if self.is_in_device_memory {
            packet.edit_as_a_whole(|copy| self.preparer.prepare(thread, index, copy, reservation));
        } else {
            self.preparer.prepare(thread, index, packet, reservation);
        }
        self.published += 1;
        self.reservations.forget_below(self.published);
        true
    }

    /// A packet that is unfinished or held is keeping others back. A graph may go on to launch on another
    /// queue before those are published, and its nodes have to be numbered in the order of launching.
    #[cold]
    fn number_waiting_nodes(&mut self, thread: LaunchThread) {
        let Access::HeldIndex(ring) = &mut self.access else { return };
        let start = self.numbered.max(self.published);
        // The next call can skip all that comes before the first unfinished packet of a graph.
        let mut first_unfinished = self.reserved;
        for reservation in self.reservations.from(start) {
            let Some(graph) = &reservation.graph else { continue };
            for index in reservation.indices.start.max(start)..reservation.indices.end {
                // SAFETY: the index is in a reservation, and is not below `published`.
                let Some(packet) = (unsafe { ring.packet(index) }) else {
                    first_unfinished = first_unfinished.min(index);
                    break;
                };
                self.preparer.number_early(thread, index, packet, graph);
            }
        }
        self.numbered = first_unfinished;
    }

    /// Gives the program its write index back, for good.
    #[cold]
    fn stop_tracing(&mut self) {
        let access = std::mem::replace(&mut self.access, Access::Untraced);
        self.reservations = Reservations::default();
        self.counters.set_position(Position::default());
        self.runtime.tracer.note(DOMAIN, reason_for_raw_writes(), 1);
        if let Access::HeldIndex(mut ring) = access
            && self.reserved > ring.write_index()
        {
            // The GPU waits at a packet that is not finished, as it would untraced.
            ring.publish(self.reserved);
        }
    }
}

/// Why a queue's write index has moved without us. AMD's SDK holds the index as we do, so if it starts
/// after us, it stands in front and writes the real one.
#[cold]
fn reason_for_raw_writes() -> Reason {
    let is_amds_sdk = |library: &LoadedLibrary| {
        library.mentions(c"rocprofiler_set_api_table")
            && !library.mentions(c"rocscope_resident_plugin_1")
    };
    if LoadedLibrary::all("librocprofiler-sdk").iter().any(is_amds_sdk) {
        Reason::QUEUE_TAKEN_BY_SDK
    } else {
        Reason::QUEUE_UNTRACED
    }
}

/// Whether a packet has to wait until the thread that rang for it has moved on. Only a kernel with no
/// signal would be changed, so no other packet is held.
fn must_hold(index: u64, packet: Packet<'_>, reservation: Option<&Reservation>) -> bool {
    reservation
        .is_some_and(|reservation| matches!(reservation.read_back_of(index), ReadBack::By(_)))
        && packet.kind() == Kind::Dispatch
        && packet.signal().is_none()
}
