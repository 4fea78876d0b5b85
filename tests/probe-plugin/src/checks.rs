//! Small scenarios for what a checker builds on: loads, actions, faults, findings and nesting.

use rocscope_plugin::Fault;
use rocscope_plugin::prelude::*;

/// Prints what can be looked up in the callback for a code object's load, or in a replay.
pub(crate) struct Loads;

impl Plugin for Loads {
    fn start(host: &Host) -> Result<Self> {
        if host.is_live() {
            host.context().callbacks(CodeObjectOp::Load).start()?;
        } else {
            host.context().records(CodeObjectOp::Load).start()?;
        }
        Ok(Self)
    }

    fn on_event(&self, event: &mut Event) {
        print_load(event.host().process(), event.record());
    }

    fn on_records(&self, records: &Records) {
        records.iter().for_each(|load| print_load(records.process(), load));
    }
}

fn print_load(process: Process, load: Record) {
    let info = load.payload::<CodeObjectInfo>().expect("only loads are subscribed to");
    let code_object = process.code_object(info.id).expect("it is known");
    let kernels = code_object.kernels();
    assert_eq!(kernels.len(), info.kernel_count as usize);
    if let Some(scale) = kernels.iter().find(|kernel| kernel.name() == "scale") {
        assert!(code_object.bytes().expect("they can be read").starts_with(b"\x7fELF"));
        let parameters = scale.parameters().expect("they are known");
        let own = parameters.iter().filter(|parameter| !parameter.is_hidden());
        let own = Vec::from_iter(own.map(|it| format!("{} {}+{}", it.kind, it.offset, it.bytes)));
        process.host().print(format_args!("parameters: {}", own.join(", ")));
        process.host().print(format_args!("uri: {}", code_object.uri()));
    }
}

/// Prints the action of each allocation and copy, and reads the program's memory in all three ways.
pub(crate) struct Actions;

impl Plugin for Actions {
    fn start(host: &Host) -> Result<Self> {
        let calls = CallClass::Allocate.in_domain(Domain::Hip);
        let calls = calls.with(CallClass::Copy.in_domain(Domain::Hip));
        if host.is_live() {
            host.context().callbacks(calls).start()?;
        } else {
            host.context().records(calls).start()?;
        }
        Ok(Self)
    }

    fn on_exit(&self, call: &mut Call) {
        let host = call.host();
        print_action(host, call.action());
        if let Some(malloc) = call.args::<hip::Malloc>() {
            let written = host.read::<Address>(malloc.ptr).expect("it is readable");
            assert_eq!(host.read_slice::<Address>(malloc.ptr, 1), Some(vec![written]));
            assert_eq!(host.read_slice::<Address>(malloc.ptr, 1 << 40), None);
            let own = Address(c"a string".as_ptr() as u64);
            assert_eq!(host.read_string(own, 100).as_deref(), Some("a string"));
            assert_eq!(host.read_string(Address(4096), 100), None);
        }
    }

    fn on_records(&self, records: &Records) {
        records.iter().for_each(|call| print_action(records.host(), call.action()));
    }
}

fn print_action(host: Host, action: Option<Action>) {
    match action {
        Some(Action::Allocate { address: Some(address), bytes: Some(bytes), .. }) => {
            host.print(format_args!("action: allocate {bytes} at {address}"));
        }
        Some(Action::Copy { destination: Some(to), bytes: Some(bytes), .. }) => {
            host.print(format_args!("action: copy {bytes} to {}", to.address));
        }
        other => panic!("{other:?} lacks a field"),
    }
}

/// Prints each fault as it comes by a callback, and by a record.
pub(crate) struct Faults;

impl Plugin for Faults {
    fn start(host: &Host) -> Result<Self> {
        if host.is_live() {
            host.context().callbacks(SystemOp::Fault).start()?;
        }
        host.context().records(SystemOp::Fault).start()?;
        Ok(Self)
    }

    fn on_event(&self, event: &mut Event) {
        print_fault("fault called back", event.host().process(), event.record());
    }

    fn on_records(&self, records: &Records) {
        records.iter().for_each(|fault| print_fault("fault recorded", records.process(), fault));
    }
}

fn print_fault(key: &str, process: Process, record: Record) {
    let fault = record.payload::<Fault>().expect("only faults are subscribed to");
    let kernels = fault.kernels().iter().map(|kernel| process.kernel(kernel.kernel_id));
    let names = Vec::from_iter(kernels.map(|kernel| kernel.expect("it is known").short_name()));
    process.host().print(format_args!("{key}: {} at {} in {names:?}", fault.kind, fault.address));
}

/// Reports each mark whose text begins with `wrong`, and fails at one that says `fail`.
pub(crate) struct Findings;

impl Plugin for Findings {
    fn start(host: &Host) -> Result<Self> {
        if host.is_live() {
            host.context().callbacks(MarkerCoreOp::MarkA).start()?;
        } else {
            host.context().records(MarkerCoreOp::MarkA).start()?;
        }
        Ok(Self)
    }

    fn on_enter(&self, call: &mut Call) {
        judge(call.host(), &String::from_utf8_lossy(call.text_bytes().unwrap_or_default()));
    }

    fn on_records(&self, records: &Records) {
        records.iter().for_each(|mark| judge(records.host(), &mark.text()));
    }
}

fn judge(host: Host, text: &str) {
    if text.starts_with("wrong") {
        host.report(format_args!("the mark says {text}"));
    } else if text == "fail" {
        host.fail("it was told to");
    }
}

/// Prints its `tag` at each mark's enter and exit.
pub(crate) struct Nests(String);

impl Plugin for Nests {
    fn start(host: &Host) -> Result<Self> {
        host.context().callbacks(MarkerCoreOp::MarkA).start()?;
        Ok(Self(host.option("tag")?.unwrap_or_default()))
    }

    fn on_enter(&self, call: &mut Call) {
        call.host().print(format_args!("step: enter {}", self.0));
    }

    fn on_exit(&self, call: &mut Call) {
        call.host().print(format_args!("step: exit {}", self.0));
    }
}

/// Subscribes to what can never come.
pub(crate) struct Unreachable;

impl Plugin for Unreachable {
    fn start(host: &Host) -> Result<Self> {
        host.context().records(KernelDispatchOp::Enqueue).start()?;
        host.context().records(KernelArgumentsOp::Capture).start()?;
        Ok(Self)
    }
}
