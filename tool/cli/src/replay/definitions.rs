//! What plugins can look up about the processes of a replay.
//!
//! A definition that a plugin has been given has to last as long as the command. A framework
//! defines tens of thousands of kernels, and a job has up to thousands of ranks. So a definition of
//! code, or of a stack in it, is copied only once it is asked for, into a [`Spill`]. The index of those
//! copies goes when the next process has been read. A plugin that asks later has the process's files
//! read again.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use rocscope_core::catalog::{Catalog, Key, key_of};
use rocscope_plugin::abi::Tally;
use rocscope_plugin::secrets::mask_process_text;
use rocscope_plugin::{Domain, Operation, Record, RecordIter, StackOp, SystemOp};
use rocscope_store::Reader;

use super::spill::Spill;

#[derive(Default)]
pub(super) struct Processes {
    pub(super) list: Vec<ReplayedProcess>,
    /// The definitions of the process that was read last, with its index.
    previous: Option<(usize, Definitions)>,
    /// Those of an earlier one that a plugin has asked about since.
    reread: Option<(usize, Definitions)>,
    spill: Spill,
}

#[derive(Default)]
pub(super) struct ReplayedProcess {
    folder: PathBuf,
    kept: Catalog,
    /// All of its definitions, while it is being read.
    definitions: Option<Definitions>,
    pub(super) ledger: Vec<Tally>,
    pub(super) unfinished: Vec<u64>,
    pub(super) has_exited: bool,
}

/// All of a process's definitions.
#[derive(Default)]
struct Definitions {
    /// The records, in the order in which they were made.
    words: Vec<u64>,
    /// For each definition of code, where among those it begins, and its lasting copy if it has one.
    of_code: BTreeMap<Key, (usize, Option<Record<'static>>)>,
}

/// Whether it defines a code object, a kernel or a stack.
fn is_of_code(operation: Operation) -> bool {
    operation.domain() == Domain::CodeObject || operation == StackOp::Stack
}

/// The definitions with the command's secrets masked, which an older trace has as they were typed.
fn without_secrets(words: &[u64]) -> Vec<u64> {
    let mut masked = Vec::with_capacity(words.len());
    for definition in RecordIter::new(words) {
        if definition.operation() == SystemOp::Process {
            let process =
                definition.to_owned().with_text(mask_process_text(definition.text_bytes()));
            masked.extend_from_slice(process.as_record().words());
        } else {
            masked.extend_from_slice(definition.words());
        }
    }
    masked
}

impl Definitions {
    fn add(&mut self, words: &[u64]) {
        for definition in RecordIter::new(words) {
            if is_of_code(definition.operation()) {
                self.of_code.entry(key_of(definition)).or_insert((self.words.len(), None));
            }
            self.words.extend_from_slice(definition.words());
        }
    }

    /// The lasting copies of the definitions of code with these keys.
    fn copies(&mut self, keys: RangeInclusive<Key>, spill: &mut Spill) -> Vec<Record<'static>> {
        let copy_of = |(_, (at, copy)): (&Key, &mut (usize, Option<Record<'static>>))| {
            if copy.is_none() {
                *copy = Record::parse(spill.keep(Record::parse(&self.words[*at..])?.words()));
            }
            *copy
        };
        self.of_code.range_mut(keys).filter_map(copy_of).collect()
    }
}

impl ReplayedProcess {
    fn keep_all_but_code(&mut self, words: &[u64]) {
        for definition in RecordIter::new(words).filter(|it| !is_of_code(it.operation())) {
            self.kept.insert(definition);
        }
    }

    /// The definitions that have been read so far, in the order in which they were made.
    pub(super) fn definitions(&self) -> &[u64] {
        self.definitions.as_ref().map_or(&[], |definitions| &definitions.words)
    }
}

impl Processes {
    /// Adds a process, with the definitions that it has made so far.
    pub(super) fn add(&mut self, folder: &Path, definitions: &[u64]) {
        let process = ReplayedProcess { folder: folder.to_owned(), ..ReplayedProcess::default() };
        self.list.push_mut(process).keep_all_but_code(&without_secrets(definitions));
    }

    /// Takes the next definitions of a process's read, which begins with its first.
    pub(super) fn define(&mut self, index: usize, words: &[u64]) {
        let words = &without_secrets(words);
        let process = &mut self.list[index];
        process.keep_all_but_code(words);
        process.definitions.get_or_insert_default().add(words);
    }

    /// Takes all of a process's definitions again, since it may have made more.
    pub(super) fn renew(&mut self, index: usize, definitions: &[u64]) {
        self.list[index].keep_all_but_code(&without_secrets(definitions));
        self.reread.take_if(|(other, _)| *other == index);
    }

    /// Ends the reading of a process. Its definitions stay until another's are needed, because an
    /// exporter finishes with one process only as the next begins.
    pub(super) fn finish_reading(&mut self, index: usize) {
        self.previous = self.list[index].definitions.take().map(|definitions| (index, definitions));
    }

    /// One definition of a process.
    pub(super) fn get(&mut self, index: usize, key: Key) -> Option<Record<'static>> {
        let kept = self.list.get(index)?.kept.get(key);
        if kept.is_some() || !is_of_code(Operation::from_code(key.0)) {
            return kept;
        }
        self.of_code(index, key..=key).pop()
    }

    /// A process's definitions of one operation, in the order of their ids.
    pub(super) fn all(&mut self, index: usize, operation: u32) -> Vec<Record<'static>> {
        if is_of_code(Operation::from_code(operation)) {
            return self.of_code(index, (operation, 0)..=(operation, u64::MAX));
        }
        let process = self.list.get(index);
        process.map(|process| process.kept.all(operation).collect()).unwrap_or_default()
    }

    fn of_code(&mut self, index: usize, keys: RangeInclusive<Key>) -> Vec<Record<'static>> {
        let Some(process) = self.list.get_mut(index) else { return Vec::new() };
        let previous = self.previous.as_mut().filter(|(previous, _)| *previous == index);
        if let Some(definitions) = process.definitions.as_mut().or(previous.map(|(_, it)| it)) {
            return definitions.copies(keys, &mut self.spill);
        }
        // A plugin that goes back and forth among processes has each definition read only once.
        self.reread.take_if(|(other, _)| *other != index);
        let (_, definitions) =
            self.reread.get_or_insert_with(|| (index, read_again(&process.folder)));
        let found = definitions.of_code.range(keys);
        let found = found.filter_map(|(_, (at, _))| Record::parse(&definitions.words[*at..]));
        found.map(|definition| process.kept.insert(definition)).collect()
    }
}

/// Reads a process's definitions from its files again. A kernel whose definition has gone meanwhile
/// has no name.
fn read_again(folder: &Path) -> Definitions {
    let mut definitions = Definitions::default();
    if let Err(error) = Reader::new(folder).read_definitions(|words| definitions.add(words)) {
        crate::terminal::print_line(format_args!("rocscope: kernels lack their names: {error}"));
    }
    definitions
}
