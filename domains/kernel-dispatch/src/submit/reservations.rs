//! The slots that the program has reserved and that are not published yet, with where each came from.
//!
//! Whoever rings the doorbell publishes other threads' packets too, and with a full queue may do so long
//! after they were launched. So a packet's origin is saved by its index, when that is reserved.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use rocscope_core::read_back::{self, Reader};
use rocscope_core::{GraphLaunch, LaunchThread, Origin, PendingOrigin};

/// Whether the thread that made a reservation may [read its last packet back](read_back) after ringing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ReadBack {
    No,
    /// If that packet is a kernel with no signal, it is held until this thread has moved on.
    By(Reader),
    /// The packet can be held no longer. It goes to the GPU as it is, and is not timed.
    Overdue,
}

/// The indices that one call has reserved.
pub(super) struct Reservation {
    pub(super) indices: Range<u64>,
    pub(super) origin: Origin,
    pub(super) graph: Option<Arc<GraphLaunch>>,
    read_back: ReadBack,
}

impl Reservation {
    /// Whether the packet with this index may be read back.
    #[inline(always)]
    pub(super) fn read_back_of(&self, index: u64) -> ReadBack {
        if index + 1 == self.indices.end { self.read_back } else { ReadBack::No }
    }

    /// The origin of the packet with this index, which is being prepared. The last packet takes it.
    #[inline(always)]
    pub(super) fn origin_of(&mut self, index: u64) -> Origin {
        if index + 1 == self.indices.end { self.origin.take() } else { self.origin.clone() }
    }

    /// The end of the indices whose packets are sure not to be read back.
    #[inline(always)]
    pub(super) fn unread_end(&self) -> u64 {
        self.indices.end - u64::from(self.read_back != ReadBack::No)
    }
}

/// The reservations that someone wants, in the order of their indices.
#[derive(Default)]
pub(super) struct Reservations {
    /// There is seldom more than one, so the oldest is not in the list.
    first: Option<Reservation>,
    later: VecDeque<Reservation>,
    /// The graph of the last reservation to be published. The next one takes it if it is of the same launch.
    spare_graph: Option<Arc<GraphLaunch>>,
}

impl Reservations {
    /// Saves a reservation that the calling thread has just made. `is_in_place` says whether its packets
    /// will be edited where the program can see them.
    #[inline(always)]
    pub(super) fn push(
        &mut self,
        thread: LaunchThread,
        indices: Range<u64>,
        origin: PendingOrigin,
        is_in_place: bool,
    ) {
        let graph = thread.graph_launch(&mut self.spare_graph);
        let reader = graph.as_ref().filter(|_| is_in_place).and_then(|_| read_back::reader());
        let read_back = reader.map_or(ReadBack::No, ReadBack::By);
        if self.first.is_none() {
            self.first = Some(Reservation { indices, origin: origin.stamp(), graph, read_back });
        } else {
            std::hint::cold_path();
            self.later.push_back(Reservation { indices, origin: origin.stamp(), graph, read_back });
        }
    }

    #[inline(always)]
    pub(super) fn first(&self) -> Option<&Reservation> {
        self.first.as_ref()
    }

    /// The reservation of the next packet to be published, which has this index.
    #[inline(always)]
    pub(super) fn of_next(&mut self, index: u64) -> Option<&mut Reservation> {
        self.first.as_mut().filter(|first| first.indices.start <= index)
    }

    /// The reservations that reach this index or a later one.
    pub(super) fn from(&self, index: u64) -> impl Iterator<Item = &Reservation> {
        let skipped = self.later.partition_point(|later| later.indices.end <= index);
        let first = self.first().filter(|first| first.indices.end > index);
        first.into_iter().chain(self.later.range(skipped..))
    }

    /// Forgets the reservations that lie wholly below this index.
    #[inline(always)]
    pub(super) fn forget_below(&mut self, index: u64) {
        while let Some(first) = &mut self.first
            && first.indices.end <= index
        {
            if first.graph.is_some() {
                std::mem::swap(&mut self.spare_graph, &mut first.graph);
            }
            self.first = None;
            if !self.later.is_empty() {
                self.promote();
            }
        }
    }

    #[cold]
    fn promote(&mut self) {
        self.first = self.later.pop_front();
    }

    /// The program has moved its write index back to here.
    pub(super) fn truncate(&mut self, index: u64) {
        let keep = |reservation: &mut Reservation| {
            reservation.indices.end = reservation.indices.end.min(index);
            !reservation.indices.is_empty()
        };
        self.later.retain_mut(keep);
        self.first.take_if(|first| !keep(first));
    }

    /// This thread has moved on from all its packets below `rung`.
    pub(super) fn end_read_back(&mut self, reader: Reader, rung: u64) {
        let all = self.first.iter_mut().chain(&mut self.later);
        for reservation in all.take_while(|reservation| reservation.indices.end <= rung) {
            if reservation.read_back == ReadBack::By(reader) {
                reservation.read_back = ReadBack::No;
            }
        }
    }

    /// The oldest reservation's last packet can be held no longer.
    pub(super) fn end_hold(&mut self) {
        if let Some(first) = &mut self.first {
            first.read_back = ReadBack::Overdue;
        }
    }
}
