//! The flight recorder's account of the disk. Every byte of a process's files is claimed before it is
//! written, and the oldest logs are deleted to make room.

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::sync::Mutex;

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
    /// The logs that are no longer written, oldest first, with what was claimed for them.
    closed: VecDeque<([PathBuf; 2], u64)>,
}

impl Allowance {
    pub(crate) fn new(limit: Option<u64>) -> Self {
        Self { limit: limit.unwrap_or(u64::MAX), account: Mutex::default() }
    }

    /// How large the logs of one generation are to grow.
    pub(crate) fn generation_bytes(&self) -> u64 {
        self.limit / GENERATIONS
    }

    /// Claims room for a mapping. Those are never given back, so they get three quarters at most.
    pub(crate) fn claim_mapping(&self, bytes: u64) -> io::Result<()> {
        let (mut account, bytes) = (lock(&self.account), bytes + FILE_OVERHEAD);
        if account.mapped + bytes > self.limit / 4 * 3 {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        account.claim(bytes, self.limit).map(|()| account.mapped += bytes)
    }

    /// Claims room, and gives it back if `write` fails.
    pub(crate) fn spend(
        &self,
        bytes: u64,
        write: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        lock(&self.account).claim(bytes, self.limit)?;
        write().inspect_err(|_| lock(&self.account).used -= bytes)
    }

    /// These logs may be deleted from now on.
    pub(crate) fn close(&self, logs: [PathBuf; 2], claimed: u64) {
        lock(&self.account).closed.push_back((logs, claimed));
    }
}

impl Account {
    fn claim(&mut self, bytes: u64, limit: u64) -> io::Result<()> {
        while self.used + bytes > limit {
            let (logs, claimed) = self.closed.pop_front().ok_or(io::ErrorKind::QuotaExceeded)?;
            // A log that never got a block has no file.
            logs.iter().for_each(|log| drop(std::fs::remove_file(log)));
            self.used -= claimed;
        }
        self.used += bytes;
        Ok(())
    }
}
