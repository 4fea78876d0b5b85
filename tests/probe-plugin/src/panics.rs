//! Panics in the method that the option `in` names, and says so if it is ever called again.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use rocscope_plugin::prelude::*;

use crate::support::PATIENCE;

pub(crate) struct Panics {
    host: Host,
    method: String,
    has_panicked: AtomicBool,
}

impl Panics {
    fn reach(&self, method: &str) {
        if self.has_panicked.load(SeqCst) {
            self.host.print(format_args!("called after its panic: {method}"));
        } else if method == self.method {
            self.has_panicked.store(true, SeqCst);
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
        Ok(Self { host: *host, method, has_panicked: AtomicBool::new(false) })
    }

    fn on_enter(&self, call: &mut Call) {
        self.reach("on_enter");
        // A batch then comes in mid-run, and never at the same time as a callback.
        call.host().flush(PATIENCE);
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
