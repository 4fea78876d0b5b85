//! Rewriting the closed logs of definitions with only those that are [retained](super::retention).
//!
//! Each run of records that stays becomes a block, and keeps its positions. A new log is renamed over
//! the first of the logs that it replaces, and only then are the others deleted. So a reader that
//! opens the newest log first, or that comes after a crash, may see a position twice but misses none.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use rocscope_core::catalog::{LiveKeys, key_of};
use rocscope_core::{LogKind, Tracer};
use rocscope_plugin::RecordIter;

use super::references::References;
use super::retention::{Checkpoint, LoggedDefinition, Retention};
use crate::format::block::{self, BlockHeader};
use crate::format::block_stats::{DomainCounts, domain_index};
use crate::format::damage::DamageList;
use crate::format::files;
use crate::format::log::{self, LogReader};
use crate::write::logs::{ChargedLog, LogFolder};

/// The first thinning comes at this size at the latest. Events wait meanwhile, so it must be short.
const MAX_FIRST_THRESHOLD_BYTES: u64 = 2 << 20;

/// The cause of a failure is of no use: the next thinning tries again in any case.
type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

pub(crate) struct Thinner<'a> {
    tracer: &'a Tracer,
    folder: LogFolder<'a>,
    /// The bytes charged for each log that is no longer appended to, by the log's number.
    closed: BTreeMap<u32, u64>,
    previous: Checkpoint,
    /// The records that all thinnings so far have dropped.
    dropped: DomainCounts,
}

/// A log that is being written to replace some consecutive others.
struct Replacement<'a> {
    log: ChargedLog<'a>,
    /// The numbers of those others.
    replaced: Vec<u32>,
    dropped: DomainCounts,
}

impl<'a> Thinner<'a> {
    pub(in crate::write) fn new(tracer: &'a Tracer, folder: LogFolder<'a>) -> Self {
        Self {
            tracer,
            folder,
            closed: BTreeMap::new(),
            previous: Checkpoint::default(),
            dropped: DomainCounts::default(),
        }
    }

    /// How large the open log may grow before the next thinning. Each thinning reads all the logs, so
    /// the more they hold, the rarer it is.
    pub(crate) fn threshold_bytes(&self) -> u64 {
        let closed_bytes: u64 = self.closed.values().sum();
        (closed_bytes / 8).max(MAX_FIRST_THRESHOLD_BYTES).min(self.target_log_bytes())
    }

    pub(crate) fn has_logs(&self) -> bool {
        !self.closed.is_empty()
    }

    /// Takes over a log that has been closed.
    pub(crate) fn add_log(&mut self, number: u32, charged_bytes: u64) {
        self.closed.insert(number, charged_bytes);
    }

    /// The first step of a thinning: it reads the closed logs, and works out what is needed. `live`
    /// was taken after the definitions' lane reached `position`, and `references` covers every event
    /// from before that.
    pub(crate) fn survey(
        &mut self,
        references: &References,
        position: u64,
        live: LiveKeys,
    ) -> Result<Retention> {
        let checkpoint = Checkpoint { position, alive: live.alive };
        let previous = std::mem::replace(&mut self.previous, checkpoint);
        let mut retention = Retention::new(references, previous, live.unused);
        for number in self.closed.keys() {
            self.for_each_block(*number, |header, words| {
                for definition in definitions_in(header, words) {
                    retention.add(definition);
                }
                Ok(())
            })?;
        }
        retention.finish();
        Ok(retention)
    }

    /// The second step: it rewrites the logs.
    ///
    /// Of the room that the pinned definitions leave, dead definitions get half. Beyond that, the
    /// oldest generations that need them are deleted. Kernels that have never been launched get a
    /// quarter. Beyond that they are evicted, and core defines each again at its first launch.
    pub(crate) fn thin(&mut self, mut retention: Retention) -> Result<()> {
        let quota = self.folder.quota;
        let room = quota.log_bytes().saturating_sub(retention.pinned_bytes());
        let evicts_kernels = retention.unlaunched_bytes() > room / 4;
        quota.delete_before(retention.oldest_generation_within(room / 2));
        retention.forget_before(quota.oldest_generation());

        let mut replacement = None;
        let result = self.rewrite(&retention, evicts_kernels, &mut replacement);
        if let Some(mut unfinished) = replacement {
            let _ = fs::remove_file(unfinished.log.writer().path());
            quota.refund(unfinished.log.charged_bytes());
        }
        result
    }

    /// Small logs are joined until they reach this size.
    fn target_log_bytes(&self) -> u64 {
        self.folder.quota.generation_bytes() / 2
    }

    /// Rewrites each log that is small or has a definition to drop. On a failure, it leaves the new
    /// log that was under way in `replacement`.
    fn rewrite(
        &mut self,
        retention: &Retention,
        evicts_kernels: bool,
        replacement: &mut Option<Replacement<'a>>,
    ) -> Result<()> {
        let tracer = self.tracer;
        let is_evictable = |definition: LoggedDefinition<'_>| {
            evicts_kernels && retention.is_unlaunched_kernel(definition)
        };
        // A kernel may have been launched since the survey. Core then refuses to evict it.
        let should_drop = |definition: LoggedDefinition<'_>| {
            !retention.is_needed(definition)
                || (is_evictable(definition) && tracer.evict_kernel(key_of(definition.record)))
        };
        for (number, bytes) in self.closed.clone() {
            let mut needs_rewrite = bytes < self.target_log_bytes() / 2;
            if !needs_rewrite {
                self.for_each_block(number, |header, words| {
                    needs_rewrite |= definitions_in(header, words).any(|definition| {
                        !retention.is_needed(definition) || is_evictable(definition)
                    });
                    Ok(())
                })?;
            }
            if needs_rewrite {
                let new = replacement.get_or_insert_with(|| self.begin_replacement(number));
                self.copy_log(number, new, should_drop)?;
                if new.log.charged_bytes() < self.target_log_bytes() {
                    continue;
                }
            }
            self.commit(replacement)?;
        }
        self.commit(replacement)
    }

    fn begin_replacement(&self, number: u32) -> Replacement<'a> {
        let path = self.log_path(number).with_extension("new");
        let log = self.folder.begin_at(path, LogKind::Definitions, self.dropped);
        Replacement { log, replaced: Vec::new(), dropped: self.dropped }
    }

    fn copy_log(
        &self,
        number: u32,
        new: &mut Replacement<'_>,
        should_drop: impl Fn(LoggedDefinition<'_>) -> bool,
    ) -> Result<()> {
        new.replaced.push(number);
        let mut buffer = Vec::new();
        self.for_each_block(number, |header, words| {
            let mut runs: Vec<Range<u64>> = Vec::new();
            for definition in definitions_in(header, words) {
                let LoggedDefinition { record, position, .. } = definition;
                let end = position + record.words().len() as u64;
                if should_drop(definition) {
                    new.dropped[domain_index(record.operation())] += 1;
                } else if let Some(run) = runs.last_mut().filter(|run| run.end == position) {
                    run.end = end;
                } else {
                    runs.push(position..end);
                }
            }
            let start = header.positions().start;
            for run in runs {
                let words = &words[(run.start - start) as usize..(run.end - start) as usize];
                let (block, _) = block::encode(header.lane(), run, words, &mut buffer);
                new.log.append(block)?;
            }
            Ok(())
        })
    }

    /// Puts a replacement, if there is one, in the place of the logs that it was made from.
    fn commit(&mut self, replacement: &mut Option<Replacement<'_>>) -> Result<()> {
        let Some(new) = replacement else { return Ok(()) };
        let first = new.replaced[0];
        // A log with no block is written too, because its header counts what has been dropped.
        new.log.append(&[])?;
        new.log.writer().set_deleted(new.dropped)?;
        fs::rename(new.log.writer().path(), self.log_path(first))?;
        for number in &new.replaced {
            if *number != first {
                let _ = fs::remove_file(self.log_path(*number));
            }
            self.folder.quota.refund(self.closed.remove(number).unwrap_or(0));
        }
        self.closed.insert(first, new.log.charged_bytes());
        self.dropped = new.dropped;
        *replacement = None;
        Ok(())
    }

    /// Passes the header and the records of each intact block of a log to `take`. A damaged block is
    /// skipped: its records are lost already, and readers find them missing from the ledger.
    fn for_each_block(
        &self,
        number: u32,
        mut take: impl FnMut(&BlockHeader, &[u64]) -> Result<()>,
    ) -> Result<()> {
        let damage = &mut DamageList::default();
        let reader = LogReader::open(self.log_path(number), damage)?.ok_or("the log is gone")?;
        let mut offset = log::HEADER_BYTES;
        for block in reader.scan(&mut offset, damage)? {
            if let Some(words) = reader.records(&block, damage)? {
                take(&block.header, &words)?;
            }
        }
        if damage.has_failed_reads() { Err("the log cannot be read".into()) } else { Ok(()) }
    }

    fn log_path(&self, number: u32) -> PathBuf {
        files::log_path(self.folder.path, LogKind::Definitions, number)
    }
}

/// The definitions in the decoded words of a block.
fn definitions_in<'a>(
    header: &BlockHeader,
    words: &'a [u64],
) -> impl Iterator<Item = LoggedDefinition<'a>> + use<'a> {
    let block_bytes = header.block_bytes();
    let mut next_position = header.positions().start;
    RecordIter::new(words).map(move |record| {
        let length = record.words().len() as u64;
        let position = next_position;
        next_position += length;
        let bytes = (block_bytes * length).div_ceil(words.len() as u64);
        LoggedDefinition { record, position, bytes }
    })
}
