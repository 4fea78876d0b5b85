//! Prints the arguments of the program's own kernels, parameter by parameter.

use rocscope_plugin::prelude::*;

pub(crate) struct GivenBytes;

impl Plugin for GivenBytes {
    fn start(host: &Host) -> Result<Self> {
        if host.is_live() {
            host.context().callbacks(KernelArgumentsOp::Capture).start()?;
        } else {
            host.context().records(KernelArgumentsOp::Capture).start()?;
        }
        Ok(Self)
    }

    fn on_event(&self, event: &mut Event) {
        print(event.host().process(), event.record());
    }

    fn on_records(&self, records: &Records) {
        records.iter().for_each(|record| print(records.process(), record));
    }
}

fn print(process: Process, record: Record) {
    let whose = record.payload::<KernelArguments>().expect("only those are subscribed to");
    let kernel = process.kernel(whose.kernel_id).expect("it is known");
    let bytes = record.argument_bytes().expect("it has them");
    assert_eq!(bytes.len(), kernel.kernarg_bytes as usize);
    if kernel.symbol().starts_with("__amd_rocclr_") {
        return;
    }
    let mut line = kernel.short_name();
    if whose.graph.graph_id != 0 {
        line += &format!(" node {} of launch {}", whose.graph.node, whose.graph.launch);
    }
    for parameter in kernel.parameters().expect("they are known") {
        let argument = parameter.bytes_in(bytes).expect("it lies among the bytes");
        match parameter.value_in(bytes) {
            _ if parameter.is_hidden() => {}
            Some(Value::Address(address)) => line += &format!(" {address}"),
            _ => line += &format!(" {argument:?}"),
        }
    }
    process.host().print(format_args!("given: {line}"));
}
