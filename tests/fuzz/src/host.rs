//! A made-up process for the targets that need one, outside of any plugin's callback.

use std::cell::RefCell;

use rocscope_export_kit::Event;
use rocscope_plugin::prelude::*;
use rocscope_plugin::testing::Harness;

thread_local! {
    static KEPT: RefCell<(Option<Process>, Vec<u64>)> = RefCell::default();
}

/// The plugin that keeps what the report would be given.
pub(crate) struct Keeper;

impl Plugin for Keeper {
    fn start(host: &Host) -> Result<Self> {
        KEPT.set((Some(host.process()), Vec::new()));
        host.context().records(Event::domains()).start()?;
        Ok(Self)
    }

    fn on_records(&self, records: &Records) {
        let words = records.iter().flat_map(|record| record.words());
        KEPT.with_borrow_mut(|(_, kept)| kept.extend(words));
    }
}

/// The process in which `program` has run, and the words of its records.
pub(crate) fn record(program: impl FnOnce(&Harness<Keeper>)) -> (Process, Vec<u64>) {
    program(&Harness::start(&[]).unwrap());
    let (process, words) = KEPT.take();
    (process.unwrap(), words)
}
