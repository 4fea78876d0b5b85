//! The harness's own behaviour, and the parts of the API that need a host.

use std::time::Duration;

use super::Harness;
use crate::prelude::*;
use crate::{KernelMetadata, KernelParameter};

/// Prints all that it is told. It fails each `hipFree`, and tries to fail what cannot be.
struct Narrator;

impl Plugin for Narrator {
    fn start(host: &Host) -> Result<Self> {
        let calls = host.context().callbacks(Domain::Hip).callbacks(KernelArgumentsOp::Capture);
        calls.records(KernelDispatchOp::Complete).start()?;
        host.context().tick(Duration::from_millis(host.option("ms")?.unwrap_or(4))).start()?;
        Ok(Self)
    }

    fn on_enter(&self, call: &mut Call) {
        if call.operation() == HipOp::Free {
            assert!(call.fail(hip::Status::SUCCESS).is_err());
            assert!(call.fail(hsa::Status::ERROR).is_err());
            call.fail(hip::Status::ERROR_INVALID_VALUE).unwrap();
        } else if call.operation() == HipOp::GetErrorName {
            call.host().print(call.fail(hip::Status::ERROR_INVALID_VALUE).unwrap_err());
        }
    }

    fn on_exit(&self, call: &mut Call) {
        assert!(call.fail(hip::Status::ERROR_INVALID_VALUE).is_err());
        let (id, injected) = (call.correlation_id(), call.is_injected_failure());
        call.host().print(format_args!("call {id} in {:?} {injected}", call.parent_id()));
    }

    fn on_event(&self, event: &mut Event) {
        let whose: KernelArguments = event.record().payload().unwrap();
        let bytes = event.record().argument_bytes().unwrap();
        let kernel = event.host().process().kernel(whose.kernel_id).unwrap();
        for parameter in kernel.parameters().unwrap() {
            event.host().print(format_args!(
                "{:?} {}",
                parameter.name,
                parameter.value_in(bytes).unwrap()
            ));
        }
    }

    fn on_records(&self, records: &Records) {
        for kernel in records {
            records.host().report(format_args!("kernel of {}", kernel.correlation_id()));
        }
    }

    fn on_tick(&self, tick: &Tick) {
        tick.host().print(tick.time_ns() / 1_000_000);
    }
}

fn narrator() -> Harness<Narrator> {
    Harness::start(&[]).unwrap()
}

#[test]
fn a_kernel_inside_a_call_bears_its_id() {
    let harness = narrator();
    harness.call_around(hip::LaunchKernel::default(), hip::Status::SUCCESS, || {
        harness.call(hip::DeviceSynchronize {}, hip::Status::SUCCESS);
        harness.kernel("inside", 5);
    });
    harness.kernel("outside", 5);
    assert_eq!(harness.findings(), ["kernel of 1", "kernel of 4"]);
    let expected = "call 2 in Some(1) false\nkernel of 1\ncall 1 in None false\nkernel of 4\n";
    assert_eq!(harness.finish().unwrap(), expected);
}

#[test]
fn a_call_that_is_failed_is_not_made() {
    let harness = narrator();
    let status = harness.call_around(hip::Free::default(), hip::Status::SUCCESS, || panic!("made"));
    assert_eq!(status, hip::Status::ERROR_INVALID_VALUE);
    harness.call(hip::GetErrorName::default(), "name".into());
    let expected = "call 1 in None true\nhipGetErrorName cannot fail with hipErrorInvalidValue\n\
        call 2 in None false\n";
    assert_eq!(harness.finish().unwrap(), expected);
}

#[test]
fn arguments_are_divided_by_the_parameters() {
    let harness = narrator();
    let mut named = KernelParameter::by_value(8, 2);
    named.name = Some("n\t1".to_owned());
    harness.describe_kernel("k", KernelMetadata::default(), &[KernelParameter::pointer(0), named]);
    harness.kernel_with_arguments("k", 5, &[0, 0x70, 0, 0, 0, 0, 0, 0, 1, 2]);
    assert!(harness.finish().unwrap().starts_with("None 0x7000\nSome(\"n 1\") {0102}\n"));
}

#[test]
fn ticks_come_as_time_passes() {
    let harness = narrator();
    harness.wait(Duration::from_millis(9));
    harness.wait(Duration::from_millis(3));
    assert_eq!(harness.finish().unwrap(), "4\n8\n12\n");
    let error = Harness::<Narrator>::start(&[("ms", "0")]).unwrap_err();
    assert!(error.to_string().contains("give 1 ms or more"), "{error}");
}

#[test]
fn slices_and_strings_are_read_only_as_far_as_they_go() {
    struct Reading;
    impl Plugin for Reading {
        fn start(host: &Host) -> Result<Self> {
            host.context().callbacks(HipOp::Free).start()?;
            Ok(Self)
        }

        fn on_enter(&self, call: &mut Call) {
            let (host, at) = (call.host(), call.args::<hip::Free>().unwrap().ptr);
            assert_eq!(host.read_slice::<u8>(at, 3).unwrap(), b"abc");
            assert_eq!(host.read_slice::<u64>(at, usize::MAX), None);
            assert_eq!(host.read_slice::<u64>(at, 1 << 40), None);
            assert_eq!(host.read_string(at, usize::MAX).unwrap(), "abc");
            assert_eq!(host.read_string(at, 2).unwrap(), "ab");
            assert_eq!(host.read_string(Address(0), 9), None);
            host.print("read");
        }
    }
    let harness = Harness::<Reading>::start(&[]).unwrap();
    harness.call(hip::Free { ptr: harness.address_of(b"abc\0d") }, hip::Status::SUCCESS);
    assert_eq!(harness.finish().unwrap(), "read\n");
}
