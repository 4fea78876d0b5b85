//! Rewriting the closed logs of definitions without those that are not [needed](super::retention).
//!
//! Each run of records that stays becomes a block, with the positions that it had. A new log takes
//! the name of the first of those that it replaces, and only then are the others deleted. So a reader
//! that opens the newest first, or that comes after a crash, may see a position twice but misses none.

use std::io;
use std::ops::Range;
use std::path::Path;

use rocscope_core::catalog::{LiveKeys, key_of};
use rocscope_core::{LogKind, Tracer};
use rocscope_plugin::RecordIter;
use rocscope_plugin::abi::MAX_DOMAINS;

use super::retention::{Logged, Needs};
use super::{Allowance, FILE_OVERHEAD, References};
use crate::format::block::{self, HEADER_BYTES, Header};
use crate::format::block_stats::Counts;
use crate::format::damage::Damages;
use crate::format::files::{self, Mark};
use crate::format::log::{HEAD_BYTES, LogWriter, OpenLog};

/// Logs are first thinned at this size at the latest. Events wait meanwhile, so each round is short.
const MOST_FIRST_BYTES: u64 = 2 << 20;

/// What was alive when a thinning began.
#[derive(Default)]
pub(crate) struct Moment {
    /// The head of the definitions' lane, read before the census was taken.
    pub(crate) position: u64,
    pub(crate) census: LiveKeys,
}

/// A log of definitions that is no longer appended to.
#[derive(Clone, Copy)]
struct Closed {
    number: u32,
    /// What was claimed for it.
    bytes: u64,
}

pub(crate) struct Thinner<'a> {
    tracer: &'a Tracer,
    folder: &'a Path,
    mark: Mark,
    allowance: &'a Allowance,
    closed: Vec<Closed>,
    last: Moment,
    /// The records that all thinnings have dropped.
    dropped: Counts,
}

/// A log that is being written to replace some others.
struct Replacement {
    log: LogWriter,
    replaced: Vec<Closed>,
    claimed: u64,
    dropped: Counts,
}

impl<'a> Thinner<'a> {
    pub(crate) fn new(
        tracer: &'a Tracer,
        folder: &'a Path,
        mark: Mark,
        allowance: &'a Allowance,
    ) -> Self {
        let (closed, last, dropped) = (Vec::new(), Moment::default(), Counts::default());
        Self { tracer, folder, mark, allowance, closed, last, dropped }
    }

    /// How large the open log may grow before the next thinning. Each thinning reads all the logs, so
    /// the more they hold, the rarer it is.
    pub(crate) fn due_bytes(&self) -> u64 {
        let closed: u64 = self.closed.iter().map(|log| log.bytes).sum();
        (closed / 8).max(MOST_FIRST_BYTES).min(self.log_bytes())
    }

    pub(crate) fn has_begun(&self) -> bool {
        !self.closed.is_empty()
    }

    /// Takes over a log that has been closed.
    pub(crate) fn add(&mut self, number: u32, bytes: u64) {
        self.closed.push(Closed { number, bytes });
    }

    /// Thins the closed logs. `references` has those of every event from before `now`.
    ///
    /// A generation counts as full when its events and the dead definitions that it needs fill it
    /// together. `close_if_full` is told the size of those, so that the generation can be deleted.
    pub(crate) fn thin(
        &mut self,
        now: Moment,
        references: &References,
        generation: u32,
        close_if_full: impl FnOnce(u64),
    ) -> io::Result<()> {
        let last = std::mem::take(&mut self.last);
        let outcome = self.survey(references, &last, &now).and_then(|mut needs| {
            close_if_full(needs.bytes_for(generation));
            let room = self.allowance.log_bytes().saturating_sub(needs.pinned_bytes());
            let drops_idle = needs.idle_bytes > room / 4;
            self.allowance.delete_before(needs.oldest_within(room / 2));
            needs.forget_before(self.allowance.oldest_generation());
            self.rewrite(&needs, drops_idle)
        });
        self.last = now;
        outcome
    }

    /// The size that small logs are joined up to.
    fn log_bytes(&self) -> u64 {
        self.allowance.generation_bytes() / 2
    }

    fn survey<'m>(
        &self,
        references: &References,
        last: &'m Moment,
        now: &'m Moment,
    ) -> io::Result<Needs<'m>> {
        let mut needs = Needs::new(references, last, now);
        for log in &self.closed {
            self.for_each_block(log.number, |header, words| {
                logged(header, words).for_each(|definition| needs.add(definition));
                Ok(())
            })?;
        }
        needs.finish();
        Ok(needs)
    }

    fn rewrite(&mut self, needs: &Needs<'_>, drops_idle: bool) -> io::Result<()> {
        let tracer = self.tracer;
        let may_go = |it: Logged<'_>| !needs.is_needed(it) || drops_idle && needs.is_idle(it);
        // A kernel may have been launched since the census, so core has the last word.
        let stays = |it: Logged<'_>| {
            !may_go(it) || needs.is_needed(it) && !tracer.evict_kernel(key_of(it.record))
        };
        let mut replacement: Option<Replacement> = None;
        let mut rewrite_all = || {
            for log in self.closed.clone() {
                let mut is_changed = log.bytes < self.log_bytes() / 2;
                if !is_changed {
                    self.for_each_block(log.number, |header, words| {
                        is_changed |= logged(header, words).any(may_go);
                        Ok(())
                    })?;
                }
                if is_changed {
                    let into =
                        replacement.get_or_insert_with(|| self.begin_replacement(log.number));
                    self.copy(log, into, stays)?;
                }
                if replacement
                    .as_ref()
                    .is_some_and(|it| !is_changed || it.claimed >= self.log_bytes())
                {
                    self.commit(&mut replacement)?;
                }
            }
            self.commit(&mut replacement)
        };
        let outcome = rewrite_all();
        if let Some(unfinished) = replacement {
            let _ = std::fs::remove_file(&unfinished.log.path);
            self.allowance.give_back(unfinished.claimed);
        }
        outcome
    }

    fn begin_replacement(&self, number: u32) -> Replacement {
        let mut log =
            LogWriter::new(self.folder, LogKind::Definitions, self.mark, number, &self.dropped);
        log.path.set_extension("new");
        Replacement { log, replaced: Vec::new(), claimed: 0, dropped: self.dropped }
    }

    fn copy(
        &self,
        log: Closed,
        into: &mut Replacement,
        stays: impl Fn(Logged<'_>) -> bool,
    ) -> io::Result<()> {
        let mut buffer = Vec::new();
        into.replaced.push(log);
        self.for_each_block(log.number, |header, words| {
            let start = header.positions().start;
            let mut runs: Vec<Range<u64>> = Vec::new();
            for definition in logged(header, words) {
                let Logged { record, position, .. } = definition;
                let end = position + record.words().len() as u64;
                if !stays(definition) {
                    into.dropped[usize::from(record.operation().domain_id()) % MAX_DOMAINS] += 1;
                } else if let Some(run) = runs.last_mut().filter(|run| run.end == position) {
                    run.end = end;
                } else {
                    runs.push(position..end);
                }
            }
            for run in runs {
                let words = &words[(run.start - start) as usize..(run.end - start) as usize];
                into.append(self.allowance, block::seal(header.lane, run, words, &mut buffer).0)?;
            }
            Ok(())
        })
    }

    /// Puts a replacement in the place of the logs that it was made of.
    fn commit(&mut self, replacement: &mut Option<Replacement>) -> io::Result<()> {
        let Some(new) = replacement else { return Ok(()) };
        let path = |number| files::log_path(self.folder, LogKind::Definitions, number);
        let number = new.replaced[0].number;
        // Even with no block it is written, for its head counts what has been dropped.
        new.append(self.allowance, &[])?;
        new.log.rewrite_head(&new.dropped)?;
        std::fs::rename(&new.log.path, path(number))?;
        for old in &new.replaced {
            if old.number != number {
                let _ = std::fs::remove_file(path(old.number));
            }
            self.allowance.give_back(old.bytes);
        }
        self.closed.retain(|log| new.replaced.iter().all(|old| old.number != log.number));
        self.closed.push(Closed { number, bytes: new.claimed });
        self.closed.sort_by_key(|log| log.number);
        self.dropped = new.dropped;
        *replacement = None;
        Ok(())
    }

    /// Hands over the header and the records of each sound block of a log.
    fn for_each_block(
        &self,
        number: u32,
        mut take: impl FnMut(&Header, &[u64]) -> io::Result<()>,
    ) -> io::Result<()> {
        // What is damaged is lost already, and readers find it missing from the ledger.
        let damages = &mut Damages::default();
        let path = files::log_path(self.folder, LogKind::Definitions, number);
        let log = OpenLog::open(path, damages).map_err(io::Error::other)?;
        let log = log.ok_or(io::ErrorKind::NotFound)?;
        let mut blocks = Vec::new();
        let note = |header, offset| blocks.push((header, offset));
        log.scan(HEAD_BYTES, damages, note).map_err(io::Error::other)?;
        for (header, offset) in blocks {
            if let Some(words) = log.records(&header, offset, damages).map_err(io::Error::other)? {
                take(&header, &words)?;
            }
        }
        if damages.has_failed_reads() { Err(io::ErrorKind::Other.into()) } else { Ok(()) }
    }
}

impl Replacement {
    fn append(&mut self, allowance: &Allowance, block: &[u8]) -> io::Result<()> {
        let head = if self.log.length == 0 { HEAD_BYTES + FILE_OVERHEAD } else { 0 };
        let bytes = block.len() as u64 + head;
        allowance.spend(bytes, || self.log.append(block))?;
        self.claimed += bytes;
        Ok(())
    }
}

/// The definitions of a block.
fn logged<'a>(header: &Header, words: &'a [u64]) -> impl Iterator<Item = Logged<'a>> + use<'a> {
    let block_bytes = HEADER_BYTES as u64 + u64::from(header.payload_bytes);
    let mut next = header.positions().start;
    RecordIter::new(words).map(move |record| {
        let length = record.words().len() as u64;
        let position = next;
        next += length;
        Logged { record, position, bytes: (block_bytes * length).div_ceil(words.len() as u64) }
    })
}
