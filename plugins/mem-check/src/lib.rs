//! Finds misuse of GPU memory: leaks, double frees, copies and fills past an end, and freed pointers
//! among a kernel's arguments. The command carries it, and it uses only the public plugin API.
//!
//! Live it takes callbacks, so that a finding is printed before the misuse can crash the program. A
//! replay has records in their place. Both become a [`Step`] for the process's `Checker`.

#![forbid(unsafe_code)]

mod blocks;
mod calls;
mod checker;
mod code;
mod findings;
mod kernels;
mod leaks;
mod order;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Mutex;

use rocscope_plugin::prelude::*;

use crate::calls::Step;
use crate::checker::Checker;
use crate::leaks::Leaks;

/// What a free's enter leaves for its exit, if it has marked a block as freed.
const HAS_FREED: u64 = 1;

struct MemCheck {
    leaks: Leaks,
    is_strict: bool,
    /// By the index of their process.
    checkers: Mutex<BTreeMap<usize, Checker>>,
}

impl Plugin for MemCheck {
    const OPTIONS: &'static [(&'static str, &'static str)] = &[
        (
            "leaks=own|all|no",
            "whose leaks are findings: the program's own, its libraries' too, or none",
        ),
        (
            "strict",
            "every freed pointer that a kernel is given is a finding, even if it never follows it",
        ),
    ];

    fn start(host: &Host) -> Result<Self> {
        let leaks = host.option("leaks")?.unwrap_or(Leaks::Own);
        let is_strict = host.switch("strict")?;
        let events = calls::operations().with(KernelArgumentsOp::Capture);
        let events = events.with(SystemOp::Fault).with(CodeObjectOp::Load);
        if host.is_live() {
            host.context().callbacks(events).with_stacks().start()?;
        } else {
            host.context().records(events).records(SystemOp::Pause).start()?;
        }
        Ok(Self { leaks, is_strict, checkers: Mutex::default() })
    }

    fn on_enter(&self, call: &mut Call) {
        let step = Step::of_call(call);
        if self.with_checker(call.host().process(), |checker| checker.before_call(&step)) {
            call.set_data(HAS_FREED);
        }
    }

    fn on_exit(&self, call: &mut Call) {
        let step = Step::of_call(call);
        self.with_checker(call.host().process(), |checker| {
            checker.after_call(&step, call.data() == HAS_FREED);
        });
    }

    fn on_event(&self, event: &mut Event) {
        self.with_checker(event.host().process(), |checker| checker.on_event(event.record()));
    }

    fn on_records(&self, records: &Records) {
        self.with_checker(records.process(), |checker| {
            for record in records {
                if record.operation().table().is_none() {
                    checker.on_replayed_event(record);
                } else if let Some(step) = Step::of_record(record) {
                    let has_freed = checker.before_call(&step);
                    checker.after_call(&step, has_freed);
                } else {
                    return records.host().fail(
                        "the trace has no arguments; make it with `rocscope run --args --kernel-args --stacks`",
                    );
                }
            }
        });
    }

    fn finish(&self, host: &Host) {
        for process in host.processes() {
            self.with_checker(process, |checker| checker.finish(self.leaks));
        }
    }
}

export_plugin!(MemCheck, "mem-check");

impl MemCheck {
    fn with_checker<R>(&self, process: Process, body: impl FnOnce(&mut Checker) -> R) -> R {
        let mut checkers = self.checkers.lock().unwrap();
        let new = || Checker::new(process, self.is_strict);
        body(checkers.entry(process.index()).or_insert_with(new))
    }
}
