//! Prints each HIP and HSA call of the main thread as it ends, or with `records` from its record. With
//! `second_context`, an idle context runs too, so that the first is not the only one.

use rocscope_plugin::prelude::*;
use rocscope_plugin::{IdRequest, Operation, Value};

pub(crate) struct Exits;

impl Plugin for Exits {
    fn start(host: &Host) -> Result<Self> {
        let calls = [Domain::Hip, Domain::Hsa];
        if host.option("records")?.unwrap_or(false) {
            host.context().records(calls).ask_external_ids().start()?;
        } else {
            host.context().callbacks(calls).start()?;
        }
        if host.option("second_context")?.unwrap_or(false) {
            host.context().callbacks(HipOp::DeviceReset).start()?;
        }
        Ok(Self)
    }

    fn on_enter(&self, call: &mut Call) {
        call.set_data(!call.correlation_id());
    }

    fn on_exit(&self, call: &mut Call) {
        let id = call.correlation_id();
        assert_eq!(call.data(), !id);
        print(call.host(), call.thread(), id, call.parent_id(), call.operation(), call.error());
    }

    fn external_id(&self, request: &IdRequest) -> Option<u64> {
        Some(!request.correlation_id())
    }

    fn on_records(&self, records: &Records) {
        for call in records {
            let id = call.correlation_id();
            assert_eq!(call.external_id(), !id);
            assert!(0 < call.start_ns() && call.start_ns() <= call.end_ns());
            print(
                records.host(),
                call.thread(),
                id,
                call.parent_id(),
                call.operation(),
                call.error(),
            );
        }
    }
}

fn print(
    host: Host,
    thread: u32,
    id: u64,
    parent: Option<u64>,
    function: Operation,
    error: Option<Value>,
) {
    if thread == std::process::id() {
        let parent = parent.unwrap_or(0);
        let error = error.map(|error| error.to_string()).unwrap_or_default();
        host.print(format_args!("exit: {id} {parent} {function} {error}"));
    }
}
