//! Adds events of its own to the trace, from a callback and from a thread of its own.

use rocscope_plugin::prelude::*;

use crate::support::is_cue;

pub(crate) struct OwnEvents;

impl Plugin for OwnEvents {
    fn start(host: &Host) -> Result<Self> {
        host.context().callbacks(MarkerCoreOp::MarkA).start()?;
        Ok(Self)
    }

    fn on_enter(&self, call: &mut Call) {
        if is_cue(call, "window opens") {
            let (host, now) = (call.host(), call.host().now_ns());
            host.instant("an instant");
            host.range("a range", now - 1234, now);
            std::thread::spawn(move || host.counter("a counter", 2.5)).join().expect("it works");
        }
    }
}
