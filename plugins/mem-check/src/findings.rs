//! Words for what was found. A finding is a line, and then a line for each place that has a part in it.

use std::collections::HashSet;
use std::fmt::Write;

use rocscope_plugin::{Operation, Process, StackId, printable};

use crate::blocks::{Block, Origin};

/// What tells one finding from another. A loop makes the same mistake many times.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    kind: &'static str,
    /// Such as a kernel and the offset of its argument.
    detail: [u64; 2],
    stacks: [Option<StackId>; 3],
}

pub(crate) struct Finding {
    pub(crate) kind: &'static str,
    pub(crate) detail: [u64; 2],
    /// What was done with the block, such as `copied`, and where.
    pub(crate) used: Option<(&'static str, Option<StackId>)>,
    pub(crate) block: Option<Block>,
}

pub(crate) struct Findings {
    process: Process,
    known: HashSet<Key>,
    pub(crate) count: u64,
    pub(crate) repeats: u64,
}

impl Findings {
    pub(crate) fn new(process: Process) -> Self {
        Self { process, known: HashSet::new(), count: 0, repeats: 0 }
    }

    /// Reports a finding, unless it repeats one. Only then are its stacks looked up.
    pub(crate) fn report(&mut self, finding: Finding, headline: impl FnOnce() -> String) {
        if self.is_new(&finding) {
            self.count += 1;
            self.process.host().report(self.describe(&finding, &headline()));
        } else {
            self.repeats += 1;
        }
    }

    /// Tells of something that may well be harmless. It does not fail the run.
    pub(crate) fn mention(&mut self, finding: Finding, headline: impl FnOnce() -> String) {
        if self.is_new(&finding) {
            self.process.host().warn(self.describe(&finding, &headline()));
        }
    }

    /// The user's own line in a stack, and its function.
    pub(crate) fn site(&self, stack: Option<StackId>) -> String {
        let Some(frame) = stack.and_then(|stack| self.process.site(stack)) else {
            return "an unknown place".to_owned();
        };
        let function = frame.function.as_ref().map(|function| format!(" in {function}"));
        printable(&format!("{}{}", frame.location(), function.unwrap_or_default())).into_owned()
    }

    /// In a replay of several processes, the words that say which this is.
    pub(crate) fn whose(&self) -> String {
        let process = self.process;
        match process.rank() {
            Some(rank) => format!("rank {rank}: "),
            None if process.host().processes().count() > 1 => {
                format!("process {}: ", process.pid())
            }
            None => String::new(),
        }
    }

    fn is_new(&mut self, finding: &Finding) -> bool {
        let stacks = [
            finding.used.and_then(|(_, stack)| stack),
            finding.block.and_then(|block| block.allocated.stack),
            finding.block.and_then(|block| block.freed?.stack),
        ];
        // Without stacks, only the address tells two blocks apart.
        let address = finding.block.filter(|_| stacks[1].is_none()).map_or(0, |it| it.address);
        let [first, second] = finding.detail;
        self.known.insert(Key { kind: finding.kind, detail: [first, second ^ address], stacks })
    }

    fn describe(&self, finding: &Finding, headline: &str) -> String {
        let mut text = format!("{}{}: {headline}", self.whose(), finding.kind);
        let mut add = |verb: &str, stack: Option<StackId>, function: Option<Operation>| {
            let by = function.map(|function| format!(", by {function}")).unwrap_or_default();
            // Writing to a string cannot fail.
            let _ = write!(text, "\n    {verb} at {}{by}", self.site(stack));
        };
        if let Some((verb, stack)) = finding.used {
            add(verb, stack, None);
        }
        if let Some(block) = finding.block {
            add("allocated", block.allocated.stack, Some(block.allocated.function));
            if let Some(Origin { stack, function, .. }) = block.freed {
                add("freed", stack, Some(function));
            }
        }
        text
    }
}

/// `1 byte`, or `3 bytes`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `the block of 4096 bytes at 0x7000`.
pub(crate) fn name_of(block: &Block) -> String {
    format!("the block of {} at {:#x}", counted(block.bytes, "byte"), block.address)
}
