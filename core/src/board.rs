//! The board: what a process keeps in view that belongs to no one thread.
//!
//! The sink's board is a file, so this layout is part of the trace format. All is 64-bit words.
//!
//! ```text
//! 0         the sink's own: magic, version, stream
//! 4         how many notices have ever been in use
//! 8..1032   the ledger's reasons: 64 counts for each domain
//! 1032..    notices of 32 words: the record of some unfinished work, or 0 in its first word
//! ```

use std::io;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rocscope_plugin::abi::{MAX_DOMAINS, MAX_REASONS, Tally};
use rocscope_plugin::{Reason, Record};

use crate::os::{self, lock};

const NOTICES_USED: usize = 4;
const REASONS: usize = 8;
const NOTICES: usize = REASONS + MAX_DOMAINS * MAX_REASONS;
/// The most words that a notice's record can have.
pub const NOTICE_WORDS: usize = 32;
const MAX_NOTICES: usize = 2048;
/// The size of a board.
pub const BOARD_WORDS: usize = NOTICES + MAX_NOTICES * NOTICE_WORDS;

/// A process's board.
pub struct Board {
    words: &'static [AtomicU64; BOARD_WORDS],
    free_notices: Mutex<Vec<usize>>,
}

impl Board {
    /// Makes a board of zeroed words.
    pub fn new(words: &'static [AtomicU64; BOARD_WORDS]) -> Self {
        Self { words, free_notices: Mutex::default() }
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

    /// An empty notice, unless all are in use. The work is then counted but not shown.
    pub fn notice(&'static self) -> Option<Notice> {
        let mut free = lock(&self.free_notices);
        let index = free.pop().or_else(|| {
            let used = self.words[NOTICES_USED].load(Relaxed) as usize;
            (used < MAX_NOTICES).then(|| self.words[NOTICES_USED].fetch_add(1, Relaxed) as usize)
        })?;
        Some(Notice { board: self, index })
    }

    /// A copy of the words that are in use.
    pub fn snapshot(&self) -> Vec<u64> {
        let used = NOTICES + self.words[NOTICES_USED].load(Relaxed) as usize * NOTICE_WORDS;
        self.words[..used].iter().map(|word| word.load(Acquire)).collect()
    }
}

/// A place on the board that shows one piece of unfinished work, until it is dropped.
pub struct Notice {
    board: &'static Board,
    index: usize,
}

impl Notice {
    /// Shows a record of at most [`NOTICE_WORDS`].
    pub fn show(&mut self, record: &[u64]) {
        self.clear();
        // The first word goes last, so that a crash leaves the whole record or none.
        for (word, value) in self.words().iter().zip(record).rev() {
            word.store(*value, Release);
        }
    }

    /// Shows nothing.
    pub fn clear(&mut self) {
        self.words()[0].store(0, Release);
    }

    fn words(&self) -> &[AtomicU64] {
        &self.board.words[NOTICES + self.index * NOTICE_WORDS..][..NOTICE_WORDS]
    }
}

impl Drop for Notice {
    fn drop(&mut self) {
        self.clear();
        lock(&self.board.free_notices).push(self.index);
    }
}

/// How many words of a copy of a board are in use.
pub fn used_words(board: &[u64]) -> usize {
    let notices = board.get(NOTICES_USED).map_or(0, |used| (*used).min(MAX_NOTICES as u64));
    (NOTICES + notices as usize * NOTICE_WORDS).min(board.len())
}

/// The unfinished work on a copy of a board.
pub fn notices(board: &[u64]) -> impl Iterator<Item = Record<'_>> {
    let slots = board.get(NOTICES..used_words(board)).unwrap_or_default().chunks(NOTICE_WORDS);
    slots.filter(|slot| slot[0] != 0).filter_map(Record::parse)
}

/// The counts of reasons on a copy of a board.
pub(crate) fn reasons(board: &[u64]) -> impl Iterator<Item = Tally> {
    let counts = board.iter().skip(REASONS).take(MAX_DOMAINS * MAX_REASONS).enumerate();
    counts.filter(|(_, count)| **count > 0).map(|(index, count)| Tally {
        domain: (index / MAX_REASONS) as u8,
        counter: (index % MAX_REASONS) as u32,
        count: *count,
    })
}
