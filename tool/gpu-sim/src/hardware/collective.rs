//! RCCL's collective kernels, which wait for their peers.
//!
//! On a GPU such a kernel polls buffers that it shares with its neighbours in the communicator's
//! ring. RCCL has really set those up, between GPUs and between processes. No kernel executes here, so
//! the buffers are unused, and the simulated kernels meet in them: each rank writes to a [`Mailbox`]
//! in the buffer towards the next rank, and passes on what it has heard from the previous one. So
//! only the members of one communicator meet, and nothing outside the program is needed.
//!
//! These are the parts of RCCL's device structures that are read:
//!
//! ```text
//! arguments     communicator* | channel mask... | storage u8, work mask u32 | work* | batches...
//! batch         flags u32, with the type of its work in bits 15 and 16 | 12 more bytes
//! communicator  rank i32 | ranks i32 | node i32 | nodes i32 | ... | abort flag* | channels*
//! channel       peers** | previous rank i32 | next rank i32 | ...
//! peer          connections for sending, then for receiving; each begins with its buffer's address
//! ```
//!
//! The lengths that are left out differ between releases, so the fields behind them are found by
//! their values. A kernel whose arguments do not fit this picture waits for nobody.

#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use super::packet::Dispatch;
use crate::memory::{Memory, PageFault};

/// The type of the kernels' one argument since RCCL 2.22, which is part of their symbols.
const ARGUMENT_TYPE: &str = "ncclDevKernelArgsStorage";
const MAX_MASK_WORDS: u64 = 8;
const BATCH_BYTES: u64 = 16;
const SEND_OR_RECEIVE: u32 = 0;
/// The communicator is shorter than this, and its channels follow it.
const MAX_COMMUNICATOR_BYTES: u64 = 512;
/// A peer's first connection for receiving begins within this many bytes.
const MAX_PEER_BYTES: u64 = 1024;

/// Whether the kernel with this symbol may run a collective.
pub(super) fn is_rccl_kernel(symbol: &str) -> bool {
    symbol.contains(ARGUMENT_TYPE)
}

/// One rank's part in a collective, from its kernel's start until all ranks have started theirs.
pub(super) struct Rendezvous {
    ring: RingPlace,
    /// It is found once the previous rank has written to it.
    inbox: Option<Mailbox>,
    /// What this rank knows: itself, and a run of ranks before it in the ring.
    known: Arrivals,
}

impl Rendezvous {
    /// Announces a kernel that starts at `start`. Returns `None` if it has no peers to wait for.
    pub(super) fn enter(dispatch: &Dispatch, start: u64, memory: &Memory) -> Option<Self> {
        if !has_collective_work(dispatch, memory)? {
            return None;
        }
        let ring = RingPlace::read(memory.read(dispatch.arguments).ok()?, memory)?;
        let number = ring.outbox.open(ring.rank, memory).ok()? + 1;
        let known = Arrivals { number, ranks: 1, latest_start: start };
        ring.outbox.post(known, memory).ok()?;
        Some(Self { ring, inbox: None, known })
    }

    /// Passes on any news. Returns the last rank's start once all have started, or `now` if the
    /// program has aborted the communicator.
    pub(super) fn poll(&mut self, now: u64, memory: &Memory) -> Result<Option<u64>, PageFault> {
        if self.inbox.is_none() {
            self.inbox = self.ring.find_inbox(memory);
        }
        if let Some(inbox) = self.inbox
            && let Some(heard) = inbox.read(self.known.number, memory)?
            && heard.ranks >= self.known.ranks
        {
            // The next rank needs to hear of all but itself. Once it has, it may free the buffer.
            let is_next_waiting = self.known.ranks < self.ring.ranks - 1;
            self.known.ranks = heard.ranks + 1;
            self.known.latest_start = self.known.latest_start.max(heard.latest_start);
            if is_next_waiting {
                self.ring.outbox.post(self.known, memory)?;
            }
        }
        if self.known.ranks >= self.ring.ranks {
            return Ok(Some(self.known.latest_start));
        }
        let abort_flag = memory.word::<AtomicU32>(self.ring.abort_flag);
        let is_aborted = abort_flag.is_ok_and(|flag| flag.load(Ordering::Acquire) != 0);
        Ok(is_aborted.then_some(now))
    }
}

/// Whether any channel begins with a collective. The others send and receive, which involves only
/// some of the ranks.
fn has_collective_work(dispatch: &Dispatch, memory: &Memory) -> Option<bool> {
    let word_at = |index: u64| dispatch.arguments.saturating_add(8 * index);
    let storage_index = (2..2 + MAX_MASK_WORDS).find(|&index| {
        memory.read::<[u32; 2]>(word_at(index)).is_ok_and(|[storage, work_mask]| {
            storage <= 2 && work_mask != 0 && work_mask & work_mask.wrapping_add(1) == 0
        })
    })?;
    let batches = word_at((storage_index + 2).next_multiple_of(2));
    let channels = dispatch.grid[0].checked_div(dispatch.workgroup[0].into())?;
    let mut flags = (0..u64::from(channels))
        .map_while(|channel| memory.read::<u32>(batches + channel * BATCH_BYTES).ok());
    Some(flags.any(|flags| flags >> 15 & 3 != SEND_OR_RECEIVE))
}

/// A rank's place in the ring of its communicator's first channel.
struct RingPlace {
    rank: u32,
    ranks: u32,
    previous_rank: u32,
    /// The address of the connections with the previous rank.
    previous_peer: u64,
    outbox: Mailbox,
    abort_flag: u64,
}

impl RingPlace {
    fn read(communicator: u64, memory: &Memory) -> Option<Self> {
        let pointer_at = |address: u64| memory.read::<u64>(address).ok();
        let [rank, ranks, _, nodes] = memory.read::<[u32; 4]>(communicator).ok()?;
        // Between machines, the buffers are shared with a proxy thread and not with the peer.
        if ranks < 2 || rank >= ranks || nodes != 1 {
            return None;
        }
        let inside = communicator + 16..communicator + MAX_COMMUNICATOR_BYTES;
        let mut fields = inside.clone().step_by(8);
        let channels_field =
            fields.find(|&field| pointer_at(field).is_some_and(|to| inside.contains(&to)))?;
        let channel = pointer_at(channels_field)?;
        let peers = pointer_at(channel)?;
        let [previous_rank, next_rank] = memory.read::<[u32; 2]>(channel + 8).ok()?;
        let peer = |rank: u32| pointer_at(peers.checked_add(8 * u64::from(rank))?);
        Some(Self {
            rank,
            ranks,
            previous_rank,
            previous_peer: peer(previous_rank)?,
            outbox: Mailbox(pointer_at(peer(next_rank)?)?),
            abort_flag: pointer_at(channels_field - 8)?,
        })
    }

    fn find_inbox(&self, memory: &Memory) -> Option<Mailbox> {
        let fields =
            (self.previous_peer..self.previous_peer.saturating_add(MAX_PEER_BYTES)).step_by(8);
        let mut buffers = fields.filter_map(|field| memory.read(field).ok()).map(Mailbox);
        buffers.find(|buffer| buffer.is_from(self.previous_rank, memory))
    }
}

/// What a rank knows of one collective.
#[derive(Clone, Copy)]
struct Arrivals {
    /// Counts the communicator's collective kernels from 1.
    number: u64,
    /// How many ranks have started.
    ranks: u32,
    latest_start: u64,
}

/// The first words of the buffer from one rank to the next.
///
/// ```text
/// signature and sender | the last number | two slots, each: number and ranks | latest start
/// ```
///
/// Collectives take the slots in turn. Two are enough, because a sender cannot finish a collective
/// before its receiver has finished the one before.
#[derive(Clone, Copy)]
struct Mailbox(u64);

impl Mailbox {
    const SIGNATURE: u64 = 0x5349_4d43 << 32;
    const RANK_BITS: u32 = 16;

    /// Signs it, and returns the number of the last collective that was posted in it.
    fn open(self, sender: u32, memory: &Memory) -> Result<u64, PageFault> {
        if !self.is_from(sender, memory) {
            for index in 1..6 {
                self.word(index, memory)?.store(0, Ordering::Relaxed);
            }
            self.word(0, memory)?.store(Self::SIGNATURE | u64::from(sender), Ordering::Release);
        }
        Ok(self.word(1, memory)?.load(Ordering::Relaxed))
    }

    fn is_from(self, sender: u32, memory: &Memory) -> bool {
        let expected = Self::SIGNATURE | u64::from(sender);
        self.word(0, memory).is_ok_and(|word| word.load(Ordering::Acquire) == expected)
    }

    fn post(self, arrivals: Arrivals, memory: &Memory) -> Result<(), PageFault> {
        let Arrivals { number, ranks, latest_start } = arrivals;
        let slot = Self::slot(number);
        self.word(1, memory)?.store(number, Ordering::Relaxed);
        self.word(slot + 1, memory)?.store(latest_start, Ordering::Relaxed);
        let state = number << Self::RANK_BITS | u64::from(ranks);
        self.word(slot, memory)?.store(state, Ordering::Release);
        Ok(())
    }

    fn read(self, number: u64, memory: &Memory) -> Result<Option<Arrivals>, PageFault> {
        let slot = Self::slot(number);
        let state = self.word(slot, memory)?.load(Ordering::Acquire);
        let latest_start = self.word(slot + 1, memory)?.load(Ordering::Relaxed);
        let ranks = (state % (1 << Self::RANK_BITS)) as u32;
        Ok((state >> Self::RANK_BITS == number).then_some(Arrivals { number, ranks, latest_start }))
    }

    fn slot(number: u64) -> u64 {
        2 + number % 2 * 2
    }

    fn word(self, index: u64, memory: &Memory) -> Result<&AtomicU64, PageFault> {
        memory.word(self.0.saturating_add(8 * index))
    }
}
