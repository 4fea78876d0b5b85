//! Damages a copy of the stored trace, and reads it in every way that the store offers. Whatever the
//! damage, that has to end soon, in little memory and with a ledger that balances.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rocscope_plugin::{Ledger, RecordIter};
use rocscope_store::{Batch, Damage, Error, EventFilter, Reader, Run};
use tempfile::TempDir;

use crate::edit::{self, Edit};

/// The archive of the newest format's stored trace.
pub const STORED_TRACE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../traces/format-2.tar.gz");

/// A copy of the stored trace.
pub struct Sample {
    folder: TempDir,
    processes: Vec<PathBuf>,
    files: Vec<Original>,
    changed: Vec<usize>,
}

struct Original {
    path: PathBuf,
    bytes: Vec<u8>,
    used: Vec<usize>,
}

/// What could be read.
#[derive(Default)]
pub struct Saved {
    /// Each record's words.
    pub records: Vec<Vec<u64>>,
    /// What the reader named.
    pub damage: Vec<Damage>,
}

impl Sample {
    /// Makes one.
    pub fn unpack() -> Self {
        Self::unpack_from(Path::new(STORED_TRACE))
    }

    /// Makes one of any format's archive.
    pub fn unpack_from(archive: &Path) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let tar = Command::new("tar").arg("-xzf").arg(archive).current_dir(&folder).status();
        assert!(tar.unwrap().success());
        let processes = Run::find(folder.path()).unwrap()[0].processes().unwrap();
        let entries = processes.iter().flat_map(|process| process.read_dir().unwrap());
        let mut paths: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        let original = |path: PathBuf| {
            let mut bytes = fs::read(&path).unwrap();
            let used = edit::used_pieces(&bytes);
            // Writing a megabyte of unused ring would take most of each try's time.
            bytes.truncate(used.last().map_or(0, |last| last + 8192));
            Original { path, bytes, used }
        };
        let files = paths.into_iter().map(original).collect();
        Self { folder, processes, files, changed: Vec::new() }
    }

    /// The trace's folder.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Makes the files as they were at first, but for these edits.
    pub fn damage(&mut self, edits: impl Iterator<Item = Edit>) {
        let whole = |index: usize| Some(self.files[index].bytes.clone());
        let mut contents: BTreeMap<usize, Option<Vec<u8>>> = BTreeMap::new();
        for edit in edits {
            let index = self.index_of(&edit);
            edit.apply(
                contents.entry(index).or_insert_with(|| whole(index)),
                &self.files[index].used,
            );
        }
        let changed: Vec<usize> = contents.keys().copied().collect();
        for index in &self.changed {
            contents.entry(*index).or_insert_with(|| whole(*index));
        }
        for (index, bytes) in contents {
            let path = &self.files[index].path;
            bytes.map_or_else(
                || drop(fs::remove_file(path)),
                |bytes| fs::write(path, bytes).unwrap(),
            );
        }
        self.changed = changed;
    }

    fn index_of(&self, edit: &Edit) -> usize {
        usize::from(edit.file) % self.files.len()
    }

    /// Gives nothing if a file now claims to be of a newer format.
    pub fn read(&self) -> Option<Saved> {
        let mut saved = Saved::default();
        match self.processes.iter().try_for_each(|process| read_process(process, &mut saved)) {
            Ok(()) => Some(saved),
            Err(Error::TooNew { .. }) => None,
            Err(error) => panic!("{error}"),
        }
    }
}

fn read_process(process: &Path, saved: &mut Saved) -> Result<(), Error> {
    let (mut reader, mut middle_ns) = (Reader::new(process), 0);
    reader.read(|batch| {
        let (Batch::Definitions(words) | Batch::Events(words)) = batch;
        let records = Vec::from_iter(RecordIter::new(words));
        assert_eq!(records.iter().map(|record| record.words().len()).sum::<usize>(), words.len());
        middle_ns = records.get(records.len() / 2).map_or(middle_ns, |record| record.end_ns());
        saved.records.extend(records.iter().map(|record| record.words().to_vec()));
    })?;
    for account in Ledger::from_tallies(reader.ledger()).accounts {
        let ended = account.recorded.saturating_add(account.dropped());
        assert_eq!(account.seen, ended.saturating_add(account.unfinished));
    }
    RecordIter::new(&reader.unfinished()).for_each(|open| assert_eq!(open.end_ns(), 0));
    saved.damage.extend(reader.damage());

    let cut = EventFilter {
        window: middle_ns..middle_ns.saturating_add(1_000_000),
        ..EventFilter::default()
    };
    Reader::new(process).read_part(&cut, |_| ())?;
    Reader::new(process).status(|_| ()).map(drop)
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed, TestRunner};

    use super::*;

    fn for_seeded_edits(most: usize, check: impl Fn(&mut Sample, Vec<Edit>)) {
        let config = Config {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            cases: 300,
            ..Config::default()
        };
        let sample = RefCell::new(Sample::unpack());
        let bytes = prop::collection::vec(any::<u8>(), Edit::BYTES..=most * Edit::BYTES);
        let case = |bytes: Vec<u8>| {
            check(&mut sample.borrow_mut(), Edit::all_in(&bytes).collect());
            Ok(())
        };
        TestRunner::new(config).run(&bytes, case).unwrap();
    }

    #[test]
    fn any_damage_gives_whole_records_and_a_ledger_that_balances() {
        for_seeded_edits(12, |sample, edits| {
            sample.damage(edits.into_iter());
            sample.read();
        });
    }

    #[test]
    fn damage_to_a_log_invents_no_record_and_any_loss_is_named() {
        let whole = Sample::unpack().read().unwrap();
        assert!(whole.damage.is_empty() && whole.records.len() > 50);
        let genuine = BTreeSet::from_iter(&whole.records);
        for_seeded_edits(20, |sample, mut edits| {
            let name = |edit: &Edit| sample.files[sample.index_of(edit)].path.file_name().unwrap();
            edits.retain(|edit| name(edit) == "events-0" || name(edit) == "definitions-0");
            sample.damage(edits.into_iter());
            let Some(saved) = sample.read() else { return };
            assert!(saved.records.iter().all(|record| genuine.contains(record)));
            assert_eq!(BTreeSet::from_iter(&saved.records).len(), saved.records.len());
            assert!(saved.records.len() == whole.records.len() || !saved.damage.is_empty());
        });
    }
}
