//! Findings beyond idle time, remedies that fit, and figures that agree with each other.

use rocscope_plugin::Timing;
use rocscope_plugin::abi::STATUS;

use super::*;

fn causes(report: &Report) -> Vec<Cause> {
    report.findings.iter().map(|finding| finding.cause).collect()
}

/// Steps of a copy and then a kernel, which the host queues at once.
fn copying(copy_ns: u64, kernel_ns: u64, overlaps: bool) -> Program {
    let mut program = Program::new();
    program.done = 2 * MS;
    for _ in 0..20 {
        program.call(HipOp::MemcpyAsync, US);
        program.copy_at(1 << 20, program.done, program.done + copy_ns);
        program.done += if overlaps { 0 } else { copy_ns };
        program.launch("work", kernel_ns);
    }
    program
}

#[test]
fn copies_are_a_finding_if_they_bind_the_program_or_could_be_hidden() {
    let bound = copying(9 * MS, 200 * US, false).report();
    assert_eq!(causes(&bound), [Cause::Copies]);
    assert!(bound.findings[0].share > 0.95, "{:?}", bound.findings);
    let serial = copying(MS, 4 * MS, false).report();
    assert_eq!((causes(&serial), serial.findings[0].cost_ns), (vec![Cause::NoOverlap], 19 * MS));
    assert_eq!(causes(&copying(MS, 4 * MS, true).report()), []);
}

#[test]
fn a_copy_through_the_runtimes_own_buffer_is_of_pageable_memory() {
    for (allocator, is_pageable) in [(HipOp::StreamCreate, true), (HipOp::HostMalloc, false)] {
        let mut program = copying(2 * MS, MS, false);
        program.now = 100 * US;
        program.call(allocator, 10 * US);
        let mut buffer = Allocation::default();
        buffer.bytes = 1 << 20;
        program.add(MemoryOp::Allocate, program.now - 2 * US, program.now - US, &buffer);
        let report = program.report();
        assert_eq!(causes(&report).contains(&Cause::PageableMemory), is_pageable);
        assert_eq!(report.copies[0].pageable_bytes, u64::from(is_pageable) * (20 << 20));
    }
}

#[test]
fn a_remedy_names_nothing_that_the_program_lacks_or_does_already() {
    let remedy = |step: &dyn Fn(&mut Program, u64)| {
        let mut program = Program::new();
        (1..=2000).for_each(|number| step(&mut program, number));
        program.report().findings.remove(0).remedy
    };
    assert!(remedy(&|program, _| program.launch("tiny", US)).contains("graph"));
    let in_graph = remedy(&|program, launch| {
        program.graph = GraphNode { graph_id: 1, node: 1, launch };
        program.launch("tiny", US);
    });
    assert!(in_graph.starts_with("Fuse") && !in_graph.contains("graph"), "{in_graph}");

    let after = |call: Operation, symbol: &'static str| {
        remedy(&move |program, _| {
            program.call(call, 300 * US);
            program.kernel_at(symbol, program.now, program.now + 60 * US);
        })
    };
    assert!(after(HipOp::Malloc.into(), "work").contains("hipMallocAsync"));
    for (call, symbol, wanted, unwanted) in [
        (HsaOp::AmdMemoryPoolAllocate.into(), "__omp_offloading_f", "target data", "hip"),
        (HsaOp::AmdMemoryPoolAllocate.into(), "work", "reuse", "hip"),
        (HipOp::MallocAsync.into(), "work", "threshold", "hipMallocAsync"),
        (HipOp::HostMalloc.into(), "work", "pin", "hipMallocAsync"),
        (HipOp::MemcpyAsync.into(), "work", "less often", "hipMemcpyAsync"),
    ] {
        let remedy = after(call, symbol);
        assert!(remedy.contains(wanted) && !remedy.contains(unwanted), "{call}: {remedy}");
    }
    let waiting = remedy(&|program, _| {
        program.call(HipOp::StreamWaitEvent, 2 * MS);
        program.launch("work", 100 * US);
    });
    assert!(waiting.contains("one stream") && !waiting.contains("once"), "{waiting}");
}

#[test]
fn a_copy_with_no_times_is_not_idle_time_but_what_follows_the_wait_for_it_is() {
    let mut program = Program::new();
    program.launch("work", MS);
    program.wait(HipOp::DeviceSynchronize, 0);
    program.call(HipOp::MemcpyAsync, 0);
    let mut copy = MemoryCopy::default();
    copy.direction = Direction::HOST_TO_DEVICE;
    copy.destination_agent_id = program.gpu;
    copy.enqueue_ns = program.now;
    copy.timing = Timing::UNKNOWN;
    program.add(MemoryOp::Copy, program.now, program.now, &copy);
    program.call(HipOp::StreamSynchronize, 80 * MS);
    program.compute(5 * MS);
    program.launch("work", MS);
    let report = program.report();
    let gpu = &report.gpus[0];
    assert_eq!([gpu.copying_ns, gpu.untimed_ns], [80 * MS; 2]);
    assert_eq!(charged(&report), [(Cause::OwnCode, "", 5 * MS + Program::LAUNCH_NS)]);
    assert!(report.notes[0].contains("have no times"), "{:?}", report.notes);
}

#[test]
fn no_cause_has_more_than_it_took_or_more_gaps_than_the_run_and_the_largest_gap_is_the_largest() {
    for seed in 0..20 {
        let (mut program, mut random) = (Program::new(), Rng::with_seed(seed));
        let mut longest_decode_ns = 0;
        program.launch("work", MS);
        for gap in 0..40 {
            program.wait(HipOp::DeviceSynchronize, random.u64(US..50 * US));
            for call in [HipOp::Malloc, HipOp::Free, HipOp::StreamCreate] {
                program.call(call, random.u64(US..400 * US));
            }
            for part in 0..3 {
                program.range(&format!("item {}", 3 * gap + part), |it| it.compute(60 * US));
            }
            let ns = random.u64(100 * US..MS);
            longest_decode_ns = longest_decode_ns.max(ns);
            program.range("decode", |program| program.compute(ns));
            program.launch(&format!("work {gap}"), MS);
        }
        let report = program.report();
        for idle in &report.idle {
            for part in &idle.parts {
                let largest_ns = part.largest.end_ns - part.largest.start_ns;
                assert!(part.gaps <= idle.gaps && idle.gaps <= 40, "{idle:?}");
                assert!(
                    largest_ns <= part.total_ns && largest_ns * part.gaps * 3 >= part.total_ns,
                    "{part:?}"
                );
                assert!(part.name.as_deref() != Some("decode") || largest_ns == longest_decode_ns);
            }
        }
        let took =
            |name: &str| report.calls.iter().find(|it| it.name == name).unwrap().times.total_ns;
        let allocating = report.idle.iter().find(|idle| idle.cause == Cause::Allocation).unwrap();
        assert_eq!(
            allocating.total_ns - allocating.restart_ns,
            took("hipMalloc") + took("hipFree")
        );
        assert!(report.findings.iter().all(
            |finding| finding.text.contains(", 40 gaps)") || finding.cause == Cause::OtherCalls
        ));
    }
}

#[test]
fn a_finding_says_how_much_of_it_is_the_cost_of_starting_again() {
    let mut program = Program::new();
    for _ in 0..101 {
        program.launch("work", 100 * US);
        program.wait(HipOp::DeviceSynchronize, 2 * US);
        program.compute(30 * US);
    }
    let text = program.report().findings.remove(0).text;
    assert!(text.contains("that is 3.60 ms in 100 gaps, including 3.40 ms to launch"), "{text}");
}

#[test]
fn not_ready_is_no_failure_and_real_failures_have_their_names() {
    let mut program = Program::new();
    for (call, status) in
        [(HipOp::EventQuery, 600), (HipOp::Malloc, 2), (HipOp::Malloc, 2), (HipOp::Malloc, 1)]
    {
        program.call(call, US);
        let record = program.records.pop().unwrap();
        program.records.push(record.with_field(STATUS, status));
    }
    assert!(program.output(&[]).contains("3 failed: hipErrorOutOfMemory, hipErrorInvalidValue"));
    let failed = program.report().calls.into_iter().map(|call| (call.failed, call.errors.len()));
    assert_eq!(Vec::from_iter(failed), [(3, 2), (0, 0)]);
}

#[test]
fn gpus_that_take_turns_are_told_so_and_gpus_that_work_at_once_are_not() {
    for take_turns in [true, false] {
        let mut program = Program::new();
        for _ in 0..20 {
            for gpu in [1, 2] {
                program.gpu = gpu;
                program.done = 0;
                program.launch("layers", 5 * MS);
                if take_turns || gpu == 2 {
                    program.wait(HipOp::DeviceSynchronize, 0);
                }
            }
        }
        assert_eq!(causes(&program.report()).contains(&Cause::TakingTurns), take_turns);
    }
}
