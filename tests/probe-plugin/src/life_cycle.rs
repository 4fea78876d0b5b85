//! What a plugin may rely on from `start` to `finish`, and what the program may.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use rocscope_plugin::prelude::*;

use crate::support::{TIMEOUT, Tally, lock};

/// How long `start` and `finish` wait for a callback that must not come.
const LINGER: Duration = Duration::from_millis(20);

/// Tallies all but marks, and notices a callback that comes too late or in another process.
pub(crate) struct LifeCycle {
    pid: u32,
    is_finishing: AtomicBool,
    inside: AtomicU64,
    seen: Tally,
}

impl LifeCycle {
    fn check(&self, host: Host, body: impl FnOnce()) {
        self.inside.fetch_add(1, SeqCst);
        body();
        // A panic's message might not be out before the process ends.
        if self.is_finishing.load(SeqCst) || self.pid != std::process::id() {
            host.fail("was called after its finish began, or in a child");
        }
        self.inside.fetch_sub(1, SeqCst);
    }
}

impl Plugin for LifeCycle {
    fn start(host: &Host) -> Result<Self> {
        let context = host.context().callbacks([HipOp::GetDevice, HipOp::Free]);
        let context = context.callbacks(Domain::Marker).callbacks(SystemOp::Process);
        context.records(Domain::Marker).records(Domain::KernelDispatch).start()?;
        std::thread::sleep(LINGER);
        assert_eq!(host.process().pid(), std::process::id());
        let (is_finishing, inside, seen) = Default::default();
        Ok(Self { pid: std::process::id(), is_finishing, inside, seen })
    }

    fn on_enter(&self, call: &mut Call) {
        self.check(call.host(), || match call.args::<roctx::RangePushA>() {
            Some(push) => self.seen.add(push.message.0.unwrap_or_default()),
            // This keeps the threads inside callbacks for nearly all of their time.
            None if call.operation() == MarkerCoreOp::MarkA => std::thread::sleep(LINGER / 10),
            None => self.seen.add(call.operation()),
        });
    }

    fn on_exit(&self, call: &mut Call) {
        self.check(call.host(), || ());
    }

    fn on_event(&self, event: &mut Event) {
        self.check(event.host(), || self.seen.add(event.record().operation()));
    }

    fn on_records(&self, records: &Records) {
        let kernels = records.iter().filter(|record| record.domain() == Domain::KernelDispatch);
        self.check(records.host(), || kernels.for_each(|_| self.seen.add("kernels")));
    }

    fn finish(&self, host: &Host) {
        self.is_finishing.store(true, SeqCst);
        assert_eq!(self.inside.load(SeqCst), 0, "a callback is still running");
        std::thread::sleep(LINGER);
        self.seen.print(host, "finished with");
    }
}

/// Changes `errno` wherever it runs on the program's thread, with a buffer that keeps filling.
pub(crate) struct SetsErrno(AtomicU64);

impl SetsErrno {
    fn fail_a_system_call(&self) {
        assert!(std::fs::metadata("").is_err());
        self.0.fetch_add(1, SeqCst);
    }
}

impl Plugin for SetsErrno {
    fn start(host: &Host) -> Result<Self> {
        let context = host.context().callbacks(Domain::Marker).records(Domain::Marker);
        context
            .records(CorrelationOp::Retire)
            .buffer_bytes(4096)
            .timed()
            .ask_external_ids()
            .start()?;
        let plugin = Self(0.into());
        plugin.fail_a_system_call();
        Ok(plugin)
    }

    fn on_enter(&self, _call: &mut Call) {
        self.fail_a_system_call();
    }

    fn on_exit(&self, _call: &mut Call) {
        self.fail_a_system_call();
    }

    fn external_id(&self, _request: &IdRequest) -> Option<u64> {
        self.fail_a_system_call();
        None
    }

    fn finish(&self, host: &Host) {
        host.print(format_args!("errno set: {:?}", self.0));
    }
}

/// In the first callback of each kind, has another thread use all of the host, and waits for it. A
/// lock held around the callback would stop both for good.
pub(crate) struct NoLock {
    spare: Context,
    tried: std::sync::Mutex<std::collections::BTreeSet<String>>,
}

impl NoLock {
    fn try_in(&self, kind: impl ToString) {
        if lock(&self.tried).insert(kind.to_string()) {
            use_everything(self.spare);
        }
    }
}

fn use_everything(spare: Context) {
    let (done, is_done) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let (host, process) = (spare.host(), spare.host().process());
        host.context().callbacks(HsaOp::ShutDown).start().expect("it can be made").stop();
        spare.start();
        spare.push_external_id(1);
        spare.stop();
        host.instant("from another thread");
        host.flush(Duration::from_millis(1));
        drop((process.kernels(), process.ledger(), process.unfinished()));
        process.code_objects().iter().for_each(|code_object| drop(code_object.bytes()));
        done.send(())
    });
    is_done.recv_timeout(TIMEOUT).expect("the other thread gets through");
}

impl Plugin for NoLock {
    fn start(host: &Host) -> Result<Self> {
        let events = [Domain::System, Domain::CodeObject, Domain::KernelDispatch];
        let context = host.context().callbacks(events).callbacks(HipOp::LaunchKernel);
        context.records(Domain::KernelDispatch).ask_external_ids().start()?;
        let spare = host.context().callbacks(HsaOp::ShutDown).build()?;
        let plugin = Self { spare, tried: Default::default() };
        plugin.try_in("start");
        Ok(plugin)
    }

    fn on_enter(&self, _call: &mut Call) {
        self.try_in("on_enter");
    }

    fn on_exit(&self, _call: &mut Call) {
        self.try_in("on_exit");
    }

    fn on_event(&self, event: &mut Event) {
        self.try_in(event.record().operation());
    }

    fn on_records(&self, _records: &Records) {
        self.try_in("on_records");
    }

    fn external_id(&self, request: &IdRequest) -> Option<u64> {
        self.try_in(format!("external_id of {}", request.operation()));
        None
    }

    fn finish(&self, host: &Host) {
        self.try_in("finish");
        lock(&self.tried).iter().for_each(|kind| host.print(format_args!("no lock in: {kind}")));
    }
}
