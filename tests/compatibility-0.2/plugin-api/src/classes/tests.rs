//! Classes and outputs, as a plugin sees them.

use std::cell::Cell;

use crate::prelude::*;
use crate::testing::Harness;
use crate::{Dim3, Extent, Function, MemoryKind, Region};

/// Prints each call's arguments at its exit, and keeps its action for the test's thread.
struct Observer;

thread_local! {
    static ACTION: Cell<Option<Action>> = const { Cell::new(None) };
}

impl Plugin for Observer {
    fn start(host: &Host) -> Result<Self> {
        host.context().callbacks([Domain::Hip, Domain::Hsa]).start()?;
        Ok(Self)
    }

    fn on_exit(&self, call: &mut Call) {
        ACTION.set(call.action());
        call.host().print(Vec::from_iter(call.arguments().map(|it| it.to_string())).join(", "));
    }
}

fn action_of<F: Function<Result: Default>>(
    arguments: impl FnOnce(&Harness<Observer>) -> F,
) -> Action {
    let harness = Harness::start(&[]).unwrap();
    harness.call(arguments(&harness), Default::default());
    ACTION.take().unwrap()
}

fn region(address: u64, span_bytes: u64) -> Region {
    Region { address: Address(address), span_bytes }
}

#[test]
fn functions_that_only_sound_like_a_class_have_none() {
    for name in ["hipGraphAddMemcpyNode", "hipMemGetAllocationGranularity", "hsa_executable_freeze"]
    {
        assert_eq!(Operation::from_name(name).unwrap().class(), None, "{name}");
    }
    let copies = OperationSet::from(CallClass::Copy);
    let is_copy = |it: &Operation| it.name().starts_with("hipMemcpy");
    assert!(Domain::Hip.operations().filter(is_copy).all(|copy| copies.contains(copy)));
}

#[test]
fn a_pitched_allocation_has_the_size_that_the_runtime_chose() {
    let action = action_of(|harness| hip::MallocPitch {
        ptr: harness.address_of(&0x7000_u64),
        pitch: harness.address_of(&512_u64),
        width: 400,
        height: 3,
    });
    let (address, memory) = (Some(Address(0x7000)), MemoryKind::Device);
    assert_eq!(action, Action::Allocate { address, bytes: Some(1536), memory, stream: None });
}

#[test]
fn a_copy_of_rows_spans_their_gaps_but_not_the_last() {
    let action = action_of(|_| hip::Memcpy2DAsync {
        dst: Address(0x1000),
        dpitch: 256,
        src: Address(0x9000),
        spitch: 100,
        width: 100,
        height: 3,
        kind: hip::MemcpyKind::HOST_TO_DEVICE,
        stream: Address(8),
    });
    let expected = Action::Copy {
        destination: Some(region(0x1000, 612)),
        source: Some(region(0x9000, 300)),
        bytes: Some(300),
        direction: Some(Direction::HOST_TO_DEVICE),
        stream: Some(Address(8)),
    };
    assert_eq!(action, expected);
}

#[test]
fn a_copy_that_is_described_by_a_struct_is_read_from_it() {
    let source = [0, 4, 1, 1, 0x1000, 64, 64, 10];
    let destination = [0, 0, 0, 0, 0x9000, 32, 32, 2];
    let words: [u64; 20] = [&source[..], &destination, &[32, 2, 2, 3]].concat().try_into().unwrap();
    let action = action_of(|harness| hip::Memcpy3D { p: harness.address_of(&words) });
    let expected = Action::Copy {
        destination: Some(region(0x9000, 128)),
        source: Some(region(0x1000 + 640 + 64 + 4, 640 + 64 + 32)),
        bytes: Some(128),
        direction: Some(Direction::DEVICE_TO_DEVICE),
        stream: None,
    };
    assert_eq!(action, expected);
}

#[test]
fn a_fill_counts_bytes_whatever_its_function_counts_and_never_overflows() {
    let fill =
        |address, bytes| Action::Fill { destination: region(address, bytes), bytes, stream: None };
    assert_eq!(action_of(|_| hip::MemsetD32 { dest: Address(8), value: 0, count: 5 }), fill(8, 20));
    let huge = hsa::AmdMemoryFill { ptr: Address(8), value: 0, count: usize::MAX };
    assert_eq!(action_of(|_| huge), fill(8, u64::MAX));
    let empty =
        hip::Memset3D { extent: Extent { width: 9, height: 0, depth: 1 }, ..Default::default() };
    assert_eq!(action_of(|_| empty), fill(0, 0));
}

#[test]
fn every_launch_has_its_grid_in_work_items() {
    let grid = |action| match action {
        Action::Launch { grid_work_items: Some(Dim3 { x, y, z }), .. } => [x, y, z],
        other => panic!("{other:?}"),
    };
    let (num_blocks, dim_blocks) = (Dim3 { x: 3, y: 2, z: 1 }, Dim3 { x: 64, y: 1, z: 1 });
    let by_dim3 = hip::LaunchKernel { num_blocks, dim_blocks, ..Default::default() };
    assert_eq!(grid(action_of(|_| by_dim3)), [192, 2, 1]);
    let by_work_items = hip::ExtModuleLaunchKernel {
        global_work_size_x: 192,
        global_work_size_y: 2,
        global_work_size_z: 1,
        ..Default::default()
    };
    assert_eq!(grid(action_of(|_| by_work_items)), [192, 2, 1]);
    let by_struct = |harness: &Harness<Observer>| hip::LaunchKernelExC {
        config: harness.address_of(&[3_u32, 2, 1, 64, 1, 1, 0, 0, 0, 0]),
        ..Default::default()
    };
    assert_eq!(grid(action_of(by_struct)), [192, 2, 1]);
}

#[test]
fn only_a_call_that_succeeded_shows_what_it_wrote() {
    let harness = Harness::<Observer>::start(&[]).unwrap();
    let ptr = harness.address_of(&0x7000_u64);
    harness.call(hip::Malloc { ptr, size: 8 }, hip::Status::SUCCESS);
    harness.call(hip::Malloc { ptr, size: 8 }, hip::Status::ERROR_OUT_OF_MEMORY);
    harness.call(hip::Malloc { ptr: Address(1), size: 8 }, hip::Status::SUCCESS);
    let name = harness.address_of(b"MI210\0x");
    harness.call(hip::DeviceGetName { name, len: 7, device: 0 }, hip::Status::SUCCESS);
    let expected = [
        "ptr=0x100000000 -> 0x7000, size=8",
        "ptr=0x100000000, size=8",
        "ptr=0x1, size=8",
        "name=0x200000000 -> \"MI210\", len=7, device=0",
    ];
    assert_eq!(Vec::from_iter(harness.finish().unwrap().lines()), expected);
}
