//! What plugins can look up about the processes of a replay.
//!
//! A definition that a plugin has been given has to last as long as the command. A framework
//! defines tens of thousands of kernels, and a job has up to thousands of ranks, so a kernel's
//! definition is kept only once it is asked for. Until then it is in memory while its process is
//! being read, and is read again if it is wanted at another time.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rocscope_core::catalog::{Catalog, Key, key_of};
use rocscope_plugin::abi::Tally;
use rocscope_plugin::secrets::mask_process_text;
use rocscope_plugin::{CodeObjectOp, Operation, Record, RecordIter, SystemOp};
use rocscope_store::Reader;

#[derive(Default)]
pub(super) struct Processes {
    pub(super) list: Vec<ReplayedProcess>,
    /// The definitions of one process that is no longer being read, with its index.
    reread: Option<(usize, Definitions)>,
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
    /// Where among those each kernel's begin.
    of_kernels: BTreeMap<Key, usize>,
}

fn is_of_kernel(operation: Operation) -> bool {
    operation == CodeObjectOp::KernelRegister || operation == CodeObjectOp::KernelUnregister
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
            if is_of_kernel(definition.operation()) {
                self.of_kernels.entry(key_of(definition)).or_insert(self.words.len());
            }
            self.words.extend_from_slice(definition.words());
        }
    }
}

impl ReplayedProcess {
    fn keep_all_but_kernels(&mut self, words: &[u64]) {
        for definition in RecordIter::new(words).filter(|it| !is_of_kernel(it.operation())) {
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
        self.list.push_mut(process).keep_all_but_kernels(&without_secrets(definitions));
    }

    /// Takes the next definitions of a process's read, which begins with its first.
    pub(super) fn define(&mut self, index: usize, words: &[u64]) {
        let words = &without_secrets(words);
        let process = &mut self.list[index];
        process.keep_all_but_kernels(words);
        process.definitions.get_or_insert_default().add(words);
    }

    /// Ends the reading of a process. Its definitions stay until another's are needed, because an
    /// exporter finishes with one process only as the next begins.
    pub(super) fn finish_reading(&mut self, index: usize) {
        self.reread = self.list[index].definitions.take().map(|definitions| (index, definitions));
    }

    /// Returns a catalog that has the process's definitions with keys from `first` to `last`. Both
    /// keys are of one operation.
    pub(super) fn catalog(&mut self, index: usize, first: Key, last: Key) -> Option<&Catalog> {
        let ReplayedProcess { folder, kept, definitions, .. } = self.list.get_mut(index)?;
        let is_kept = first == last && kept.get(first).is_some();
        if is_kept || !is_of_kernel(Operation::from_code(first.0)) {
            return Some(kept);
        }
        let definitions = match definitions {
            Some(definitions) => definitions,
            None => {
                self.reread.take_if(|(other, _)| *other != index);
                &mut self.reread.get_or_insert_with(|| (index, read_again(folder))).1
            }
        };
        for (_, &at) in definitions.of_kernels.range(first..=last) {
            kept.insert(Record::parse(&definitions.words[at..])?);
        }
        Some(kept)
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
