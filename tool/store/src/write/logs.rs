//! Logs whose bytes are charged to the process's [`Quota`].

use std::io;
use std::path::{Path, PathBuf};

use rocscope_core::LogKind;

use super::quota::{FILE_OVERHEAD, Quota};
use crate::format::block_stats::DomainCounts;
use crate::format::files::{self, OwnerId};
use crate::format::log::{self, LogWriter};

/// The folder of a process's logs, and what every log there has in common.
#[derive(Clone, Copy)]
pub(super) struct LogFolder<'a> {
    pub(super) path: &'a Path,
    pub(super) owner: OwnerId,
    pub(super) quota: &'a Quota,
}

impl<'a> LogFolder<'a> {
    /// Begins the log with this number. `deleted` is for its header.
    pub(super) fn begin(self, kind: LogKind, number: u32, deleted: DomainCounts) -> ChargedLog<'a> {
        self.begin_at(files::log_path(self.path, kind, number), kind, deleted)
    }

    pub(super) fn begin_at(
        self,
        path: PathBuf,
        kind: LogKind,
        deleted: DomainCounts,
    ) -> ChargedLog<'a> {
        let writer = LogWriter::new(path, kind, self.owner, deleted);
        ChargedLog { writer, quota: self.quota, charged_bytes: 0 }
    }
}

pub(super) struct ChargedLog<'a> {
    writer: LogWriter,
    quota: &'a Quota,
    charged_bytes: u64,
}

impl ChargedLog<'_> {
    pub(super) fn append(&mut self, block: &[u8]) -> io::Result<()> {
        let overhead = if self.writer.has_file() { 0 } else { log::HEADER_BYTES + FILE_OVERHEAD };
        let bytes = block.len() as u64 + overhead;
        self.quota.charge(bytes)?;
        if let Err(error) = self.writer.append(block) {
            self.quota.refund(bytes);
            return Err(error);
        }
        self.charged_bytes += bytes;
        Ok(())
    }

    pub(super) fn charged_bytes(&self) -> u64 {
        self.charged_bytes
    }

    pub(super) fn writer(&mut self) -> &mut LogWriter {
        &mut self.writer
    }
}
