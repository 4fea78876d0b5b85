//! A plugin that counts what it is given through the methods that release 0.2.0 added to the ABI.
//!
//! `tests/plugins/compatibility` builds it against the frozen copy of the plugin API in this folder.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use rocscope_plugin::ThreadCreation;
use rocscope_plugin::prelude::*;

#[derive(Default)]
struct Counts {
    counts: Mutex<BTreeMap<String, u64>>,
    allocation_to_fail: u32,
    allocations: AtomicU32,
    first_tick: OnceLock<()>,
}

impl Counts {
    fn add(&self, what: String) {
        *self.counts.lock().unwrap().entry(what).or_default() += 1;
    }

    fn add_arguments(
        &self,
        process: Process,
        record: Record,
        whose: &KernelArguments,
    ) -> Result<()> {
        let kernel = process.kernel(whose.kernel_id).ok_or("the kernel is not known")?;
        let parameters = kernel.parameters()?;
        let bytes = record.argument_bytes().ok_or("there are no argument bytes")?;
        let is_pointer = parameters[0].is_pointer();
        let factor = parameters[1].bytes_in(bytes);
        self.add(format!(
            "{} with pointer {is_pointer} and factor {factor:?}",
            kernel.short_name()
        ));
        Ok(())
    }
}

/// The file of the line that a stack leads to, without its folder.
fn file_of(process: Process, stack: Option<StackId>) -> Option<String> {
    let file = process.site(stack?)?.file?;
    Some(file.rsplit('/').next()?.to_owned())
}

impl Plugin for Counts {
    const OPTIONS: &'static [(&'static str, &'static str)] =
        &[("fail=N", "the allocation that is to fail")];

    fn start(host: &Host) -> Result<Self> {
        let allocation_to_fail = host.option("fail")?.unwrap_or(0);
        let calls = host.context().callbacks(CallClass::Allocate.in_domain(Domain::Hip));
        calls.callbacks(KernelArgumentsOp::Capture).tick(Duration::from_millis(1)).start()?;
        let launches = host.context().callbacks(KernelDispatchOp::Enqueue).each_launch();
        launches.records(KernelDispatchOp::Complete).with_stacks().start()?;
        Ok(Self { allocation_to_fail, ..Self::default() })
    }

    fn on_enter(&self, call: &mut Call) {
        if self.allocations.fetch_add(1, Relaxed) + 1 == self.allocation_to_fail {
            call.fail(hip::Status::ERROR_OUT_OF_MEMORY).unwrap();
        }
    }

    fn on_exit(&self, call: &mut Call) {
        if call.is_injected_failure() {
            call.host().report(format_args!("{} was made to fail", call.operation()));
        } else if let Some(Action::Allocate { address: Some(_), bytes, .. }) = call.action() {
            let file = file_of(call.host().process(), call.stack());
            self.add(format!("allocation of {bytes:?} in {file:?}"));
        }
    }

    fn on_event(&self, event: &mut Event) {
        let record = event.record();
        if let Some(whose) = record.payload::<KernelArguments>() {
            self.add_arguments(event.host().process(), record, &whose).unwrap();
        }
    }

    fn on_enqueued(&self, event: &mut Event) {
        // The program must not end before the context's thread has run.
        self.first_tick.wait();
        self.add("enqueue after a tick".to_owned());
        event.set_data(5);
    }

    fn on_thread_creation(&self, step: ThreadCreation) {
        if step == ThreadCreation::After {
            self.counts.lock().unwrap().insert("notice of threads".to_owned(), 1);
        }
    }

    fn on_tick(&self, _tick: &Tick) {
        self.first_tick.get_or_init(|| ());
    }

    fn on_records(&self, records: &Records) {
        for record in records {
            let file = file_of(records.process(), record.stack());
            self.add(format!("kernel with data {} from {file:?}", record.data()));
        }
    }

    fn finish(&self, host: &Host) {
        for (what, count) in self.counts.lock().unwrap().iter() {
            host.print(format_args!("counted: {count} {what}"));
        }
    }
}

export_plugin!(Counts);
