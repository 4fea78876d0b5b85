//! A process's disk quota, which is the size given to `--keep-last` and otherwise has no limit.
//!
//! Every byte of the process's files is charged before it is written. When a charge does not fit, the
//! oldest closed generations of logs are deleted until it does.

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::sync::Mutex;

use rocscope_core::buffer::lane::Need;
use rocscope_core::os::lock;

/// A generation is closed when it has grown to the limit divided by this.
const GENERATIONS: u64 = 16;
/// The most that a usual file system adds to a file's length.
pub(super) const FILE_OVERHEAD: u64 = 4096;

pub(super) struct Quota {
    limit: u64,
    usage: Mutex<Usage>,
}

#[derive(Default)]
struct Usage {
    total_bytes: u64,
    /// The part of the total that the board and the lanes take.
    mapped_bytes: u64,
    /// Oldest first.
    closed: VecDeque<ClosedGeneration>,
    /// The number of the oldest generation that has not been deleted.
    oldest_generation: u32,
}

/// A generation that is no longer written, and may be deleted.
pub(super) struct ClosedGeneration {
    pub(super) events: PathBuf,
    pub(super) clock: PathBuf,
    pub(super) charged_bytes: u64,
}

impl Quota {
    pub(super) fn new(limit: Option<u64>) -> Self {
        Self { limit: limit.unwrap_or(u64::MAX), usage: Mutex::default() }
    }

    pub(super) fn is_limited(&self) -> bool {
        self.limit != u64::MAX
    }

    /// The size at which a generation is closed.
    pub(super) fn generation_bytes(&self) -> u64 {
        self.limit / GENERATIONS
    }

    /// The part of the limit that the mappings leave for the logs.
    pub(super) fn log_bytes(&self) -> u64 {
        self.limit - lock(&self.usage).mapped_bytes
    }

    /// Charges for a mapping, and refunds the charge if `make` fails.
    ///
    /// Mappings never shrink, so they get at most three quarters of the limit. A busy thread works
    /// with a small ring too, so a ring that grows only for speed gets no more than half.
    pub(super) fn charge_mapping<T>(
        &self,
        bytes: u64,
        need: Need,
        make: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        let max_mapped_bytes = match need {
            Need::Speed => self.limit / 2,
            Need::Size => self.limit / 4 * 3,
        };
        let mut usage = lock(&self.usage);
        if usage.mapped_bytes + bytes > max_mapped_bytes {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        usage.charge(bytes, self.limit)?;
        usage.mapped_bytes += bytes;
        drop(usage);
        let result = make();
        if result.is_err() {
            lock(&self.usage).mapped_bytes -= bytes;
            self.refund(bytes);
        }
        result
    }

    pub(super) fn charge(&self, bytes: u64) -> io::Result<()> {
        lock(&self.usage).charge(bytes, self.limit)
    }

    pub(super) fn refund(&self, bytes: u64) {
        lock(&self.usage).total_bytes -= bytes;
    }

    pub(super) fn add_closed(&self, generation: ClosedGeneration) {
        lock(&self.usage).closed.push_back(generation);
    }

    pub(super) fn oldest_generation(&self) -> u32 {
        lock(&self.usage).oldest_generation
    }

    /// Deletes the closed generations before this one.
    pub(super) fn delete_before(&self, generation: u32) {
        let mut usage = lock(&self.usage);
        while usage.oldest_generation < generation && !usage.closed.is_empty() {
            usage.delete_oldest();
        }
    }
}

impl Usage {
    fn charge(&mut self, bytes: u64, limit: u64) -> io::Result<()> {
        while self.total_bytes + bytes > limit {
            if self.closed.is_empty() {
                return Err(io::ErrorKind::QuotaExceeded.into());
            }
            self.delete_oldest();
        }
        self.total_bytes += bytes;
        Ok(())
    }

    fn delete_oldest(&mut self) {
        let Some(generation) = self.closed.pop_front() else { return };
        // Readers rely on this order: while a log of events exists, so does its clock's. Either
        // removal fails if the log never got a file.
        let _ = std::fs::remove_file(generation.events);
        let _ = std::fs::remove_file(generation.clock);
        self.total_bytes -= generation.charged_bytes;
        self.oldest_generation += 1;
    }
}
