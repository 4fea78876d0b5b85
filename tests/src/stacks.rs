//! The frames of a trace's call stacks, and the lines that the test programs mark for them.

use std::sync::{LazyLock, Mutex};

use rocscope_plugin::abi::PAYLOAD;
use rocscope_plugin::{Domain, Frame, Record, RecordIter, StackOp};
use rocscope_symbols::Symbolizer;

use crate::Trace;

static SYMBOLIZER: LazyLock<Mutex<Symbolizer>> = LazyLock::new(Mutex::default);

/// The number of the line that ends in `site: NAME`, in a file of `tests/programs`.
#[track_caller]
pub fn site_line(file: &str, name: &str) -> u32 {
    let path = format!("{}/programs/{file}", env!("CARGO_MANIFEST_DIR"));
    let source = std::fs::read_to_string(path).unwrap();
    let index = source.lines().position(|line| line.ends_with(&format!("site: {name}")));
    index.unwrap_or_else(|| panic!("{file} has no site {name}")) as u32 + 1
}

impl Trace {
    /// The frames of a record's stack, innermost first. There are none if it has no stack.
    pub fn frames(&self, record: Record<'_>) -> Vec<Frame> {
        self.look_up(record, false)
    }

    /// The site of a record's stack.
    pub fn site(&self, record: Record<'_>) -> Option<Frame> {
        self.look_up(record, true).pop()
    }

    fn look_up(&self, record: Record<'_>, only_site: bool) -> Vec<Frame> {
        let Some(stack) = record.stack() else { return Vec::new() };
        let definitions = Vec::from_iter(self.records().filter(|it| it.domain() == Domain::Stack));
        let definition = |operation: StackOp, id| {
            let has_key = |it: &&Record<'_>| it.operation() == operation && it.field(PAYLOAD) == id;
            let found = definitions.iter().find(has_key)?;
            Some(Box::leak(Box::new(Record::to_owned(*found))).as_record())
        };
        let words = SYMBOLIZER.lock().unwrap().look_up(stack.get(), only_site, &definition);
        RecordIter::new(&words).map(Frame::from_record).collect()
    }
}
