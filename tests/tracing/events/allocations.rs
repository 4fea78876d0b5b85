//! Allocations, frees, and the scratch memory that the runtime gives to queues.

use rocscope_gpu_sim_interface::journal::Kind;
use rocscope_plugin::{Allocation, MemoryOp, QueueInfo, Record, Scratch, SystemOp};
use rocscope_tests::{Outcome, Scenario, TOLERANCE_NS, program};

use super::{HIP_COPIES, HSA_MEMORY, completed, count_in, header, in_order};

/// The address, the size and the agent.
fn facts(record: Record<'_>) -> [u64; 3] {
    let allocation = record.payload::<Allocation>().unwrap();
    [allocation.address.0, allocation.bytes, allocation.agent_id.into()]
}

fn all(outcome: &Outcome, operation: MemoryOp) -> Vec<[u64; 3]> {
    in_order(outcome, operation).into_iter().map(facts).collect()
}

#[test]
fn each_allocation_and_its_free_have_the_address_size_and_agent() {
    for operation in [MemoryOp::Allocate, MemoryOp::Free] {
        assert_eq!(all(&HSA_MEMORY, operation), HSA_MEMORY.printed("allocated"));
    }
}

#[test]
fn virtual_memory_is_freed_once_by_its_last_release() {
    for operation in [MemoryOp::VirtualAllocate, MemoryOp::VirtualFree] {
        assert_eq!(all(&HSA_MEMORY, operation), HSA_MEMORY.printed("virtual"));
    }
}

#[test]
fn hips_allocations_belong_to_the_calls_that_made_them() {
    let outcome = &*HIP_COPIES;
    let find = |operation: MemoryOp, wanted: [u64; 3]| {
        let record = outcome.trace().records_of(operation).find(|record| facts(*record) == wanted);
        record.unwrap_or_else(|| panic!("no {operation:?} of {wanted:?}"))
    };
    let call = |operation: MemoryOp, wanted: [u64; 3]| {
        let id = find(operation, wanted).correlation_id();
        outcome.trace().hip().iter().find(|call| call.correlation == id).unwrap().function.as_str()
    };
    let addresses = outcome.printed::<3>("buffers")[0];
    let buffers = [0, 1, 2].map(|node| [addresses[node], 4 << 20, node as u64]);
    assert_eq!(
        buffers.map(|buffer| call(MemoryOp::Allocate, buffer)),
        ["hipHostMalloc", "hipMalloc", "hipMalloc"]
    );
    let frees =
        Vec::from_iter(outcome.trace().hip().iter().filter(|call| call.function.ends_with("Free")));
    let names = Vec::from_iter(frees.iter().map(|call| &call.function));
    assert_eq!(names, ["hipHostFree", "hipFree", "hipFree"]);
    for (buffer, call) in buffers.into_iter().zip(frees) {
        // HIP frees a buffer when its last command lets go of it: in the call that asks for that, in
        // a later one, or on the runtime's own thread. The record bears the call that it was made in.
        let free = find(MemoryOp::Free, buffer);
        assert!(free.start_ns() >= call.start, "{free:?} {call:?}");
        let around = outcome.trace().hip().iter().find(|call| {
            call.thread == free.thread() && (call.start..=call.end).contains(&free.start_ns())
        });
        let bearer =
            outcome.trace().hip().iter().find(|call| call.correlation == free.correlation_id());
        assert_eq!(bearer.map(|call| call.correlation), around.map(|call| call.correlation));
    }
    assert_eq!(call(MemoryOp::Free, buffers[2]), "hipFree");
    let mapped = all(outcome, MemoryOp::VirtualAllocate);
    assert_eq!(Vec::from_iter(mapped.iter().map(|memory| &memory[1..])), [[4 << 20, 1]; 2]);
    assert_eq!(call(MemoryOp::VirtualAllocate, mapped[0]), "hipMemCreate");
}

#[test]
fn the_csv_has_rocprofv3s_columns_and_a_row_for_each_allocation_and_free() {
    let columns = "Kind Operation Agent_Id Allocation_Size Address Correlation_Id Start_Timestamp
        End_Timestamp";
    let rows = HSA_MEMORY.trace().records().filter_map(|record| {
        let name = match MemoryOp::try_from(record.operation()).ok()? {
            MemoryOp::Allocate => "ALLOCATE",
            MemoryOp::Free => "FREE",
            MemoryOp::VirtualAllocate => "VMEM_ALLOCATE",
            MemoryOp::VirtualFree => "VMEM_FREE",
            _ => return None,
        };
        let [address, bytes, agent] = facts(record);
        let whose = if name.ends_with("FREE") {
            r#""",0"#.into()
        } else {
            format!(r#""Agent {agent}",{bytes}"#)
        };
        Some(format!(
            r#""MEMORY_ALLOCATION","MEMORY_ALLOCATION_{name}",{whose},"0x{address:016x}",{},{},{}"#,
            record.correlation_id(),
            record.start_ns(),
            record.end_ns()
        ))
    });
    let expected = Vec::from_iter([header(columns)].into_iter().chain(rows));
    assert_eq!(HSA_MEMORY.trace().csv_lines("memory_allocation_trace"), expected);
    assert_eq!(count_in(&HSA_MEMORY.sandbox.report(), "memory-allocate"), 5);
}

#[test]
fn each_request_for_scratch_is_recorded_with_its_queue_and_size() {
    const FOR_ONE_USE: u64 = 1;
    let traced = Scenario::new(program("simulator/scenarios.c")).args(["scratch"]);
    let traced = traced.args([program("simulator/kernels.cl")]).flags("--scratch-memory-trace");
    let outcome = completed(traced);
    let scratch = |record: &Record<'_>| record.payload::<Scratch>().unwrap();
    let [queue] = outcome.trace().payloads::<QueueInfo>(SystemOp::QueueCreate)[..] else {
        panic!("the program makes one queue")
    };

    let (granted, journal) =
        (in_order(&outcome, MemoryOp::ScratchAllocate), &outcome.trace().journal().rows);
    let requests = Vec::from_iter(journal.iter().filter(|row| row.kind == Kind::ScratchRequest));
    let flags = Vec::from_iter(granted.iter().map(|record| scratch(record).flags));
    assert_eq!((flags, requests.len()), (vec![0, 0, FOR_ONE_USE, FOR_ONE_USE], 4));
    for (record, request) in granted.iter().zip(requests) {
        let Scratch { bytes, queue_id, agent_id, .. } = scratch(record);
        assert_eq!((queue_id, agent_id), (queue.id, 1));
        assert!(bytes > 0 && bytes.is_multiple_of(64 * request.bytes), "{bytes} for {request}");
        let kernel =
            outcome.trace().executed().into_iter().find(|row| row.index == request.index).unwrap();
        let stall = request.start - TOLERANCE_NS..=kernel.start + TOLERANCE_NS;
        assert!(stall.contains(&record.start_ns()), "{record:?}\n{request}");
    }
    let freed = in_order(&outcome, MemoryOp::ScratchFree);
    assert_eq!(freed.iter().filter(|record| scratch(record).flags == FOR_ONE_USE).count(), 2);

    let columns = "Kind Operation Agent_Id Queue_Id Thread_Id Alloc_Flags Start_Timestamp
        End_Timestamp Allocation_Size";
    let lines = outcome.trace().csv_lines("scratch_memory_trace");
    assert_eq!((&lines[0], lines.len()), (&header(columns), 1 + granted.len() + freed.len()));
    for (name, records) in [("ALLOC", granted), ("FREE", freed)] {
        for record in records {
            let Scratch { bytes, flags, .. } = scratch(&record);
            let row = format!(
                r#""SCRATCH_MEMORY","SCRATCH_MEMORY_{name}","Agent 1",{},{},{flags},{},{},{bytes}"#,
                queue.id,
                record.thread(),
                record.start_ns(),
                record.end_ns()
            );
            assert!(lines.contains(&row), "{row} is not in {lines:#?}");
        }
    }
}
