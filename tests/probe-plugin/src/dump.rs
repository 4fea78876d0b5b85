//! Prints every record that a default trace holds, in full. With `callbacks` it asks for those too.
//! With `dependencies` it asks for that domain alone.

use std::fmt::Write;

use rocscope_plugin::prelude::*;
use rocscope_plugin::{AgentInfo, Counter, ProcessInfo, QueueInfo};

pub(crate) struct Dump;

impl Plugin for Dump {
    fn start(host: &Host) -> Result<Self> {
        if host.option("dependencies")?.unwrap_or(false) {
            host.context().records(Domain::Dependency).start()?;
            return Ok(Self);
        }
        let domains = [Domain::System, Domain::CodeObject, Domain::Marker, Domain::Plugin];
        let context = host.context().records(domains).records(Table::HipRuntime);
        context.records(KernelDispatchOp::Complete).start()?;
        if host.option("callbacks")?.unwrap_or(false) {
            host.context().callbacks(Domain::Marker).start()?;
            host.context().callbacks(Domain::Hip).start()?;
        }
        Ok(Self)
    }

    fn on_enter(&self, call: &mut Call) {
        call.host().print(format_args!("callback: {}", call.operation()));
    }

    fn on_records(&self, records: &Records) {
        let lines: Vec<String> =
            records.iter().map(|record| describe(records.process(), record)).collect();
        records.host().print(lines.join("\n"));
    }

    fn finish(&self, host: &Host) {
        host.print(format_args!("dump finished at: {}", host.now_ns()));
    }
}

fn describe(process: Process, record: Record) -> String {
    let mut line = format!(
        "record: {} {:?} takes {} from {} on {}/{} id {} in {:?} error {:?}",
        record.operation(),
        record.text(),
        record.duration_ns(),
        record.start_ns(),
        process.pid(),
        record.thread(),
        record.correlation_id(),
        record.parent_id(),
        record.error(),
    );
    macro_rules! payloads {
        ($($type:ty),*) => {$(
            if let Some(payload) = record.payload::<$type>() {
                write!(line, " {payload:?}").expect("a string takes anything");
            }
        )*};
    }
    payloads!(ProcessInfo, AgentInfo, QueueInfo, CodeObjectInfo, KernelInfo, Dispatch, Counter);
    if let Some(dispatch) = record.payload::<Dispatch>() {
        line += &format!(" {}", crate::support::kernel_name(process, &dispatch));
    }
    line
}
