//! Panics in the method that the option `in` names, and says so if it is ever called again.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use rocscope_plugin::prelude::*;

use crate::support::TIMEOUT;

pub(crate) struct Panics {
    host: Host,
    method: String,
    has_panicked: AtomicBool,
    /// The panic has unwound. Until then, another thread may rightly still be let in.
    is_off: AtomicBool,
}

impl Panics {
    fn reach(&self, method: &str) {
        let is_again = method == self.method && self.has_panicked.swap(true, SeqCst);
        if is_again || self.is_off.load(SeqCst) {
            self.host.print(format_args!("called after its panic: {method}"));
        } else if method == self.method {
            self.is_off.store(method != "on_records", SeqCst);
            panic!("on purpose");
        }
    }
}

impl Plugin for Panics {
    fn start(host: &Host) -> Result<Self> {
        let context = host.context().callbacks(Domain::Marker).callbacks(SystemOp::Process);
        context.records(Domain::Marker).ask_external_ids().start()?;
        let method = host.option("in")?.ok_or("name a method")?;
        match host.option::<String>("give-up")?.as_deref() {
            Some("by-error") => return Err("on purpose".into()),
            Some(_) => host.fail("gave up"),
            None => {}
        }
        assert!(method != "start", "on purpose");
        Ok(Self { host: *host, method, has_panicked: false.into(), is_off: false.into() })
    }

    fn on_enter(&self, call: &mut Call) {
        self.reach("on_enter");
        // A batch then comes in mid-run, and one that was under way has ended.
        call.host().flush(TIMEOUT);
        self.is_off.store(self.has_panicked.load(SeqCst), SeqCst);
    }

    fn on_exit(&self, _call: &mut Call) {
        self.reach("on_exit");
    }

    fn on_event(&self, _event: &mut Event) {
        self.reach("on_event");
    }

    fn on_records(&self, _records: &Records) {
        self.reach("on_records");
    }

    fn external_id(&self, _request: &IdRequest) -> Option<u64> {
        self.reach("external_id");
        None
    }

    fn finish(&self, _host: &Host) {
        self.reach("finish");
    }
}

impl Drop for Panics {
    fn drop(&mut self) {
        self.reach("drop");
    }
}
