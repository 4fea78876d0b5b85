//! The board: what a process keeps in view that belongs to no one thread.
//!
//! The sink's board is a file, so this layout is part of the trace format. All is 64-bit words.
//!
//! ```text
//! 0         the sink's own: magic, version, stream
//! 4         how many slots have ever been in use
//! 5         1 once the process has run its exit handlers
//! 6         1 while the stored trace is paused
//! 7         where the slots begin; format 1 has 0 here, and its slots at 1056
//! 8..32     the sink's own
//! 32..2080  the ledger's reasons: 64 counts for each domain
//! 2080..    slots of 36 words: 32 for the record of some unfinished work, or 0 in the first, and
//!           then its backlog
//! ```

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use bytemuck::{Pod, Zeroable};
use rocscope_plugin::abi::{MAX_DOMAINS, MAX_REASONS, Tally};
use rocscope_plugin::{Dispatch, KernelDispatchOp, Payload, Reason, Record};

use super::record::{CorrelationId, Header, RecordBuilder};
use crate::os;

const SLOTS_USED: usize = 4;
/// Index of the word that says that the process has run its exit handlers.
pub const HAS_EXITED: usize = 5;
/// Index of the word that says that the stored trace is paused.
pub const IS_PAUSED: usize = 6;
const SLOTS_START: usize = 7;
const REASONS: usize = 32;
/// The board has a row of reasons for this many domains.
const REASON_ROWS: usize = 32;
const _: () = assert!(MAX_DOMAINS <= REASON_ROWS);
const FORMAT_1_FIRST_SLOT: usize = REASONS + 16 * MAX_REASONS;
const FIRST_SLOT: usize = REASONS + REASON_ROWS * MAX_REASONS;
/// The most words that a slot's record can have.
pub(crate) const SLOT_RECORD_WORDS: usize = 32;
const SLOT_WORDS: usize = SLOT_RECORD_WORDS + size_of::<Backlog>() / 8;
const MAX_SLOTS: usize = 2048;
/// The size of a board.
pub const BOARD_WORDS: usize = FIRST_SLOT + MAX_SLOTS * SLOT_WORDS;

/// What a post-mortem says of GPU work besides its record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Backlog {
    /// When it was last seen to be unfinished, or 0 if it has not been looked at.
    pub checked_ns: u64,
    /// Counts the launches of its kernel from 1, recorded or not.
    pub launch_number: u64,
    /// How many kernels or copies wait behind it.
    pub behind: u32,
    /// How many packets before it the GPU had not taken from the queue.
    pub ahead: u32,
    /// The code of the operation whose call launched it, or 0.
    pub call: u32,
    /// Why it is on show.
    pub role: Role,
}

/// Why some GPU work is on show.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Role(u32);

impl Role {
    /// It is the oldest unfinished kernel of its queue, or the oldest unfinished copy.
    pub const OLDEST: Self = Self(0);
    /// It is a barrier that holds its queue up. If barriers are not traced, it is shown as a kernel, of which
    /// only the origin and the place mean anything.
    pub const BARRIER: Self = Self(1);
    /// It is the latest launch of its kernel on its queue, or the latest copy.
    pub const LATEST: Self = Self(2);
    /// It is no work, but a queue's [`FinishedMark`]. Of its record only the queue's id means anything.
    const FINISHED_MARK: Self = Self(3);
}

/// A process's board.
pub struct Board {
    words: &'static [AtomicU64; BOARD_WORDS],
    /// A bit for each slot that is taken.
    taken: [AtomicU64; MAX_SLOTS / 64],
}

impl Board {
    /// Makes a board of zeroed words.
    pub fn new(words: &'static [AtomicU64; BOARD_WORDS]) -> Self {
        words[SLOTS_START].store(FIRST_SLOT as u64, Relaxed);
        Self { words, taken: Default::default() }
    }

    pub(crate) fn in_memory() -> io::Result<Self> {
        // SAFETY: the pages are new, zeroed, large enough and never freed.
        os::leak_pages(8 * BOARD_WORDS).map(|memory| Self::new(unsafe { &*memory.cast() }))
    }

    /// Adds to the count of a reason in a domain's account.
    pub fn note(&self, domain: u8, reason: Reason, count: u64) {
        let row = usize::from(domain) % MAX_DOMAINS * MAX_REASONS;
        self.words[REASONS + row + usize::from(reason.id())].fetch_add(count, Relaxed);
    }

    pub(crate) fn set(&self, index: usize, is_so: bool) {
        self.words[index].store(is_so.into(), Release);
    }

    pub(crate) fn is_set(&self, index: usize) -> bool {
        self.words[index].load(Acquire) != 0
    }

    /// Takes the lowest free slot, which is empty. If all are in use, the work is counted but not shown.
    pub fn in_flight_slot(&'static self) -> Option<InFlightSlot> {
        let take_lowest = |(group, taken): (usize, &AtomicU64)| {
            let with_lowest = |bits: u64| bits.checked_add(1).map(|carried| bits | carried);
            let before = taken.fetch_update(Acquire, Relaxed, with_lowest).ok()?;
            Some(64 * group + before.trailing_ones() as usize)
        };
        let index = self.taken.iter().enumerate().find_map(take_lowest)?;
        if index as u64 >= self.words[SLOTS_USED].load(Relaxed) {
            self.words[SLOTS_USED].fetch_max(index as u64 + 1, Relaxed);
        }
        let words = self.words[FIRST_SLOT + index * SLOT_WORDS..].first_chunk()?;
        Some(InFlightSlot { board: self, index, words, shown: None })
    }

    /// A copy of the words that are in use.
    pub fn snapshot(&self) -> Vec<u64> {
        let used = FIRST_SLOT + self.words[SLOTS_USED].load(Relaxed) as usize * SLOT_WORDS;
        self.words[..used].iter().map(|word| word.load(Acquire)).collect()
    }
}

/// A place on the board that shows one piece of unfinished work, until it is dropped.
pub struct InFlightSlot {
    board: &'static Board,
    index: usize,
    words: &'static [AtomicU64; SLOT_WORDS],
    /// What tells the GPU work on show from any other.
    shown: Option<u64>,
}

impl InFlightSlot {
    /// Shows GPU work. Its record is written only when `key` changes, so that a reader of a hung
    /// process never catches the slot empty.
    pub(crate) fn show_work<R: AsRef<[u64]>>(
        &mut self,
        key: u64,
        backlog: Backlog,
        record: impl FnOnce() -> R,
    ) {
        let is_new = self.shown != Some(key);
        if is_new {
            self.clear();
        }
        self.write_backlog(backlog);
        if is_new {
            self.show(record().as_ref());
            self.shown = Some(key);
        }
    }

    /// Shows another launch of the kernel that is on show, if any is. The slot is never empty
    /// meanwhile, so a death in the middle leaves a mix of the two launches and still names the kernel.
    #[inline(always)]
    pub(crate) fn overwrite(&mut self, backlog: Backlog, record: &[u64]) {
        self.write_backlog(backlog);
        self.write_record(record);
    }

    /// Shows a record of at most [`SLOT_RECORD_WORDS`].
    pub fn show(&mut self, record: &[u64]) {
        self.clear();
        self.write_record(record);
    }

    #[inline(always)]
    fn write_record(&self, record: &[u64]) {
        // The first word goes last, so that a crash leaves the whole record or none.
        for (word, value) in self.words.iter().zip(record).rev() {
            word.store(*value, Release);
        }
    }

    #[inline(always)]
    fn write_backlog(&self, backlog: Backlog) {
        let backlog: [u64; SLOT_WORDS - SLOT_RECORD_WORDS] = bytemuck::cast(backlog);
        for (word, value) in self.words[SLOT_RECORD_WORDS..].iter().zip(backlog) {
            word.store(value, Release);
        }
    }

    /// Shows nothing.
    pub fn clear(&mut self) {
        self.shown = None;
        self.words[0].store(0, Release);
    }
}

impl Drop for InFlightSlot {
    fn drop(&mut self) {
        self.clear();
        self.write_backlog(Backlog::default());
        self.board.taken[self.index / 64].fetch_and(!(1 << (self.index % 64)), Release);
    }
}

/// Says up to which dispatch id a queue's kernels have finished.
///
/// The thread that launches a kernel shows it as the [latest](Role::LATEST), and another thread sees it
/// finish. That one moves the mark, so the two never write to the same slot.
pub struct FinishedMark(InFlightSlot);

impl FinishedMark {
    /// The mark is in the word of the slot that has a kernel's launch number.
    const WORD: usize = SLOT_RECORD_WORDS + std::mem::offset_of!(Backlog, launch_number) / 8;

    /// Puts a queue's mark into a slot. None of its kernels has finished.
    pub fn new(mut slot: InFlightSlot, queue_id: u32) -> Self {
        let mut dispatch = Dispatch::default();
        dispatch.queue_id = queue_id;
        let header = Header::new(KernelDispatchOp::Complete.into(), 0, CorrelationId::NONE);
        let record = RecordBuilder::new(header).payload(dispatch.as_words()).to_words();
        slot.overwrite(Backlog { role: Role::FINISHED_MARK, ..Backlog::default() }, &record);
        Self(slot)
    }

    /// Moves the mark.
    #[inline]
    pub fn set(&self, dispatch_id: u64) {
        self.0.words[Self::WORD].store(dispatch_id, Release);
    }
}

/// Where the slots begin on a copy of a board.
fn first_slot(board: &[u64]) -> usize {
    if board.get(SLOTS_START) == Some(&0) { FORMAT_1_FIRST_SLOT } else { FIRST_SLOT }
}

/// How many words of a copy of a board are in use.
pub fn used_words(board: &[u64]) -> usize {
    let slots = board.get(SLOTS_USED).map_or(0, |used| (*used).min(MAX_SLOTS as u64));
    (first_slot(board) + slots as usize * SLOT_WORDS).min(board.len())
}

/// The unfinished work on a copy of a board, with each queue's in the order of its launching.
///
/// Where no work was known to be unfinished at the last look, the first that has been launched since is
/// given as the oldest.
pub fn in_flight_work(board: &[u64]) -> impl Iterator<Item = (Record<'_>, Backlog)> {
    let slots = board
        .get(first_slot(board)..used_words(board))
        .unwrap_or_default()
        .chunks_exact(SLOT_WORDS);
    let shown = slots.filter(|slot| slot[0] != 0).filter_map(|slot| {
        let (record, backlog) = slot.split_at(SLOT_RECORD_WORDS);
        Some((Record::parse(record)?, bytemuck::cast_slice::<u64, Backlog>(backlog)[0]))
    });
    let (marks, work): (Vec<_>, Vec<_>) =
        shown.partition(|(_, backlog)| backlog.role == Role::FINISHED_MARK);
    let finished: BTreeMap<WaitingLine, u64> =
        marks.iter().map(|(mark, backlog)| (place_of(*mark).0, backlog.launch_number)).collect();
    let (mut latest, mut others): (Vec<_>, Vec<_>) =
        work.into_iter().partition(|(_, backlog)| backlog.role == Role::LATEST);
    latest.retain(|(work, _)| {
        let (line, position) = place_of(*work);
        finished.get(&line).is_none_or(|mark| position > *mark)
    });
    let known_oldest = others.iter().filter(|(_, backlog)| backlog.role == Role::OLDEST);
    let mut oldest: BTreeMap<WaitingLine, u64> =
        known_oldest.map(|(work, _)| place_of(*work)).collect();

    latest.sort_by_key(|(work, _)| place_of(*work));
    for (work, backlog) in latest {
        let (line, position) = place_of(work);
        match oldest.entry(line) {
            Entry::Vacant(none) => {
                none.insert(position);
                others.push((work, Backlog { role: Role::OLDEST, ..backlog }));
            }
            Entry::Occupied(known) if position > *known.get() => others.push((work, backlog)),
            Entry::Occupied(_) => {}
        }
    }
    others.into_iter()
}

/// What some work waits in: the id of its domain, and for a kernel the id of its queue.
type WaitingLine = (u8, u32);

/// The line of some work, and a number that is greater for later work in that line.
fn place_of(work: Record<'_>) -> (WaitingLine, u64) {
    let domain = work.operation().domain_id();
    match work.payload::<Dispatch>() {
        Some(dispatch) => ((domain, dispatch.queue_id), dispatch.id),
        None => ((domain, 0), work.start_ns()),
    }
}

/// Whether a copy of a board is whole up to its last slot.
pub fn is_whole(board: &[u64]) -> bool {
    let slots = board.get(SLOTS_USED).filter(|used| **used <= MAX_SLOTS as u64);
    slots.is_some_and(|used| board.len() >= first_slot(board) + *used as usize * SLOT_WORDS)
}

/// The counts of reasons on a copy of a board.
pub fn reasons(board: &[u64]) -> impl Iterator<Item = Tally> {
    let counts = board
        .iter()
        .take(first_slot(board))
        .skip(REASONS)
        .take(MAX_DOMAINS * MAX_REASONS)
        .enumerate();
    counts.filter(|(_, count)| **count > 0).map(|(index, count)| Tally {
        domain: (index / MAX_REASONS) as u8,
        counter: (index % MAX_REASONS) as u32,
        count: *count,
    })
}
