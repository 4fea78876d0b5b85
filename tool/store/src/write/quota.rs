//! The flight recorder's account of the disk. Every byte of a process's files is claimed before it is
//! written, and the oldest generations are deleted to make room.

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::sync::Mutex;

use rocscope_core::buffer::lane::Need;
use rocscope_core::os::lock;

/// The logs are begun anew each time that they have grown by this part of the whole.
const GENERATIONS: u64 = 16;
/// The most that a file system adds to a file's length, as a rule.
pub(crate) const FILE_OVERHEAD: u64 = 4096;

/// How much of the disk a process may take.
pub(crate) struct Allowance {
    limit: u64,
    account: Mutex<Account>,
}

#[derive(Default)]
struct Account {
    used: u64,
    mapped: u64,
    /// The logs of the generations that are no longer written, oldest first, with what was claimed
    /// for them.
    closed: VecDeque<([PathBuf; 2], u64)>,
    /// How many generations have been deleted.
    deleted: u32,
}

impl Allowance {
    pub(crate) fn new(limit: Option<u64>) -> Self {
        Self { limit: limit.unwrap_or(u64::MAX), account: Mutex::default() }
    }

    pub(crate) fn is_limited(&self) -> bool {
        self.limit != u64::MAX
    }

    /// How large the logs of one generation are to grow.
    pub(crate) fn generation_bytes(&self) -> u64 {
        self.limit / GENERATIONS
    }

    /// What the mappings leave for the logs.
    pub(crate) fn log_bytes(&self) -> u64 {
        self.limit - lock(&self.account).mapped
    }

    /// Claims room for a mapping, and gives it back if `make` fails. Mappings never shrink, so they get
    /// three quarters at most. A busy thread can do with a small ring, so those grow only up to half.
    pub(crate) fn spend_on_mapping<T>(
        &self,
        bytes: u64,
        need: Need,
        make: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        let most = match need {
            Need::Speed => self.limit / 2,
            Need::Size => self.limit / 4 * 3,
        };
        let mut account = lock(&self.account);
        if account.mapped + bytes > most {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        account.claim(bytes, self.limit)?;
        account.mapped += bytes;
        drop(account);
        make().inspect_err(|_| {
            let mut account = lock(&self.account);
            account.mapped -= bytes;
            account.used -= bytes;
        })
    }

    /// Claims room, and gives it back if `write` fails.
    pub(crate) fn spend(
        &self,
        bytes: u64,
        write: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        lock(&self.account).claim(bytes, self.limit)?;
        write().inspect_err(|_| self.give_back(bytes))
    }

    pub(crate) fn give_back(&self, bytes: u64) {
        lock(&self.account).used -= bytes;
    }

    /// This generation's logs may be deleted from now on, in this order.
    pub(crate) fn close(&self, logs: [PathBuf; 2], claimed: u64) {
        lock(&self.account).closed.push_back((logs, claimed));
    }

    /// The number of the oldest generation that has not been deleted.
    pub(crate) fn oldest_generation(&self) -> u32 {
        lock(&self.account).deleted
    }

    /// Deletes the closed generations before this one.
    pub(crate) fn delete_before(&self, generation: u32) {
        let mut account = lock(&self.account);
        while account.deleted < generation && account.delete_oldest() {}
    }
}

impl Account {
    fn claim(&mut self, bytes: u64, limit: u64) -> io::Result<()> {
        while self.used + bytes > limit {
            if !self.delete_oldest() {
                return Err(io::ErrorKind::QuotaExceeded.into());
            }
        }
        self.used += bytes;
        Ok(())
    }

    /// Returns false if no generation is closed.
    fn delete_oldest(&mut self) -> bool {
        let Some((logs, claimed)) = self.closed.pop_front() else { return false };
        for log in logs {
            // A log that never got a block has no file.
            let _ = std::fs::remove_file(log);
        }
        self.used -= claimed;
        self.deleted += 1;
        true
    }
}
