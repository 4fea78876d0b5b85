//! Starts and stops one context over and over, from a thread of its own and from the program's
//! launches at once. Whatever that context saw begin it must see end, and another must miss nothing.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_plugin::prelude::*;

use crate::support::wait_until;

const TOGGLES: u64 = 10_000;
/// The toggling waits for a launch this often, so that it cannot outrun the program.
const TOGGLES_PER_LAUNCH: u64 = 10;

pub(crate) struct Toggle {
    toggled: Context,
    steady: Steps,
    unsteady: Steps,
}

#[derive(Debug, Default)]
struct Steps {
    enters: AtomicU64,
    exits: AtomicU64,
    call_records: AtomicU64,
    enqueues: AtomicU64,
    completions: AtomicU64,
    kernel_records: AtomicU64,
}

impl Toggle {
    fn steps(&self, context: Context) -> &Steps {
        if context == self.toggled { &self.unsteady } else { &self.steady }
    }

    fn toggle_many_times(&self) {
        for toggle in 0..TOGGLES {
            self.toggled.start();
            if toggle % TOGGLES_PER_LAUNCH == 0 {
                let launches = self.steady.enters.load(Relaxed);
                wait_until(|| self.steady.enters.load(Relaxed) > launches);
            }
            self.toggled.stop();
        }
    }
}

impl Plugin for Toggle {
    fn start(host: &Host) -> Result<Self> {
        let launches = || {
            let all = OperationSet::from(Domain::KernelDispatch).with(HipOp::LaunchKernel);
            host.context().callbacks(all.clone()).records(all)
        };
        launches().callbacks(MarkerCoreOp::MarkA).start()?;
        let toggled = launches().records(CorrelationOp::Retire).build()?;
        Ok(Self { toggled, steady: Steps::default(), unsteady: Steps::default() })
    }

    fn on_enter(&self, call: &mut Call) {
        if call.operation() == MarkerCoreOp::MarkA {
            return std::thread::scope(|scope| drop(scope.spawn(|| self.toggle_many_times())));
        }
        let count = self.steps(call.context()).enters.fetch_add(1, Relaxed);
        match count % 32 {
            0 => self.toggled.start(),
            16 => self.toggled.stop(),
            _ => {}
        }
    }

    fn on_exit(&self, call: &mut Call) {
        if call.operation() == HipOp::LaunchKernel {
            self.steps(call.context()).exits.fetch_add(1, Relaxed);
        }
    }

    fn on_event(&self, event: &mut Event) {
        let steps = self.steps(event.context());
        let is_enqueue = event.record().operation() == KernelDispatchOp::Enqueue;
        (if is_enqueue { &steps.enqueues } else { &steps.completions }).fetch_add(1, Relaxed);
    }

    fn on_records(&self, records: &Records) {
        let steps = self.steps(records.context());
        for record in records {
            match record.domain() {
                Domain::Hip => steps.call_records.fetch_add(1, Relaxed),
                Domain::KernelDispatch => steps.kernel_records.fetch_add(1, Relaxed),
                _ => continue,
            };
        }
    }

    fn finish(&self, host: &Host) {
        for (name, steps) in [("steady", &self.steady), ("toggled", &self.unsteady)] {
            for count in [&steps.enters, &steps.exits, &steps.call_records] {
                host.print(format_args!("{name} calls: {count:?}"));
            }
            for count in [&steps.enqueues, &steps.completions, &steps.kernel_records] {
                host.print(format_args!("{name} kernels: {count:?}"));
            }
        }
    }
}
