//! A plugin that counts what it is given, by name, through every method of the first ABI.
//!
//! `tests/plugins/compatibility` builds it against the frozen copy of the plugin API in this folder,
//! and against older, newer and altered copies.

use std::collections::BTreeMap;
use std::sync::Mutex;

use rocscope_plugin::prelude::*;

#[derive(Default)]
struct Counts(Mutex<BTreeMap<String, u64>>);

impl Counts {
    fn add(&self, what: String) {
        *self.0.lock().unwrap().entry(what).or_default() += 1;
    }
}

impl Plugin for Counts {
    fn start(host: &Host) -> Result<Self> {
        let context = host.context().callbacks([Domain::Marker, Domain::KernelDispatch]);
        let context = context.records([Domain::Hip, Domain::KernelDispatch, Domain::Correlation]);
        context.ask_external_ids().start()?;
        Ok(Self::default())
    }

    fn external_id(&self, _request: &IdRequest) -> Option<u64> {
        Some(7)
    }

    fn on_enter(&self, call: &mut Call) {
        call.set_data(8);
    }

    fn on_exit(&self, call: &mut Call) {
        if let Some(message) = call.args::<roctx::RangePushA>().and_then(|push| push.message.0) {
            self.add(format!("range {message} with data {}", call.data()));
        }
    }

    fn on_event(&self, event: &mut Event) {
        event.set_data(9);
    }

    fn on_records(&self, records: &Records) {
        for record in records {
            let dispatch = record.payload::<Dispatch>();
            match dispatch.and_then(|dispatch| records.process().kernel(dispatch.kernel_id)) {
                Some(kernel) => {
                    let (name, id, data) = (kernel.name(), record.external_id(), record.data());
                    self.add(format!("kernel {name} with id {id} and data {data}"));
                }
                None => self.add(record.operation().to_string()),
            }
        }
    }

    fn finish(&self, host: &Host) {
        for (what, count) in self.0.lock().unwrap().iter() {
            host.print(format_args!("{}: {count} {what}", env!("CARGO_PKG_NAME")));
        }
    }
}

export_plugin!(Counts);
