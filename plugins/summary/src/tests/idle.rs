//! Busy and idle time, and its causes.

use rocscope_plugin::{CopyPath, Scratch};

use super::*;

const LAUNCH: u64 = Program::LAUNCH_NS;

/// Eleven kernels of 1 ms, with this between each two.
fn looping(between: impl Fn(&mut Program)) -> Program {
    let mut program = Program::new();
    program.launch("work", MS);
    for _ in 0..10 {
        between(&mut program);
        program.launch("work", MS);
    }
    program
}

#[test]
fn overlapping_kernels_and_copies_count_once() {
    let mut program = Program::new();
    program.kernel_at("a", 10 * MS, 14 * MS);
    program.kernel_at("b", 12 * MS, 16 * MS);
    program.copy_at(1 << 20, 15 * MS, 18 * MS);
    program.copy_at(1 << 20, 17 * MS, 19 * MS);
    program.kernel_at("a", 24 * MS, 25 * MS);
    program.gpu = 2;
    program.kernel_at("a", 11 * MS, 13 * MS);
    let times = program.report().gpus.into_iter().map(|gpu| {
        let times = [gpu.busy_ns, gpu.copying_ns, gpu.idle_ns, gpu.overlapped_ns, gpu.start_ns];
        (gpu.name, times.map(|ns| ns / MS))
    });
    let expected = [("GPU 0".to_owned(), [7, 3, 5, 1, 10]), ("GPU 1".to_owned(), [2, 0, 0, 0, 11])];
    assert_eq!(Vec::from_iter(times), expected);
}

#[test]
fn a_copy_by_kernel_is_one_copy_and_no_busy_time() {
    let mut program = Program::new();
    program.range("copying", |program| {
        program.kernel_at("__amd_rocclr_copyBuffer.kd", 2 * MS, 5 * MS);
        let record = program.records.pop().unwrap();
        let (mut dispatch, mut copy) =
            (record.as_record().payload::<Dispatch>().unwrap(), MemoryCopy::default());
        (dispatch.id, copy.dispatch_id, copy.path) = (7, 7, CopyPath::BLIT_KERNEL);
        (copy.direction, copy.source_agent_id) = (Direction::DEVICE_TO_DEVICE, 1);
        copy.range_id = program.range_id;
        program.records.push(record.with_payload(&dispatch));
        program.add(MemoryOp::Copy, 2 * MS, 5 * MS, &copy);
    });
    let report = program.report();
    assert_eq!((report.gpus[0].busy_ns, report.gpus[0].copying_ns), (0, 3 * MS));
    assert_eq!((report.range_tree[0].gpu_ns, report.range_tree[0].launches), (3 * MS, 1));
}

#[test]
fn a_host_that_keeps_ahead_gets_no_finding() {
    let mut program = looping(|program| program.compute(500 * US));
    program.wait(HipOp::DeviceSynchronize, 10 * US);
    let report = program.report();
    assert_eq!((report.gpus[0].idle_ns, report.findings.len()), (0, 0));
}

#[test]
fn a_blocking_call_takes_its_own_time_and_the_restart_after_it() {
    let cases = [
        (HipOp::StreamSynchronize, Cause::Synchronize),
        (HipOp::Memcpy, Cause::BlockingCopy),
        (HipOp::MemcpyAsync, Cause::BlockingCopy),
        (HipOp::Free, Cause::Allocation),
        (HipOp::ModuleLoad, Cause::CodeLoading),
        (HipOp::StreamCreate, Cause::OtherCalls),
    ];
    for (call, cause) in cases {
        let report = looping(|program| {
            program.wait(call, 200 * US);
            program.compute(6 * US);
        })
        .report();
        let cost_ns = 10 * (206 * US + LAUNCH);
        assert_eq!(charged(&report), [(cause, call.name(), cost_ns)]);
        let [finding] = &report.findings[..] else { panic!("{:?}", report.findings) };
        assert_eq!((finding.cause, finding.cost_ns), (cause, cost_ns));
        assert!(
            ["191 µs of an average step (16.0%)", "2.10 ms in 10 gaps"]
                .iter()
                .all(|it| finding.text.contains(it)),
            "{}",
            finding.text
        );
        assert!(finding.text.contains(call.name()), "{}", finding.text);
    }
}

#[test]
fn a_gap_is_divided_among_calls_and_innermost_ranges() {
    let mut program = Program::new();
    program.range("step", |program| {
        program.launch("work", MS);
        program.wait(HipOp::DeviceSynchronize, 10 * US);
        program.range("load", |program| {
            program.compute(2 * MS);
            program.range("decode", |program| program.compute(7 * MS));
            program.call(HipOp::Malloc, 3 * MS);
        });
        program.compute(MS);
    });
    program.compute(500 * US);
    program.range("next", |program| {
        program.compute(4 * MS);
        program.launch("work", MS);
    });
    let report = program.report();
    let own = |name, ns| (Cause::OwnCode, name, ns);
    let expected = [
        own("decode", 7 * MS),
        own("next", 4 * MS),
        own("load", 2 * MS),
        own("step", MS),
        own("", 500 * US),
        (Cause::Allocation, "hipMalloc", 3 * MS + LAUNCH),
        (Cause::Synchronize, "hipDeviceSynchronize", 10 * US),
    ];
    assert_eq!(charged(&report), expected);
    let named =
        Vec::from_iter(report.findings.iter().map(|finding| finding.name.as_deref().unwrap()));
    assert_eq!(named, ["decode", "next", "hipMalloc", "load", "step"]);
}

#[test]
fn the_thread_that_ends_a_gap_is_the_one_that_is_charged() {
    let mut program = Program::new();
    program.launch("work", MS);
    let began = program.now;
    program.call(HipOp::Malloc, 50 * MS);
    (program.thread, program.now) = (2, began);
    program.range("other thread", |program| program.compute(9 * MS));
    program.launch("work", MS);
    let report = program.report();
    assert_eq!(charged(&report), [(Cause::OwnCode, "other thread", 8 * MS + LAUNCH)]);
    assert_eq!(report.findings[0].largest.thread, 2);
}

#[test]
fn kernels_that_end_before_the_next_launch_are_too_short() {
    let mut program = Program::new();
    for _ in 0..1001 {
        program.launch("tiny", US);
        program.compute(2 * US);
    }
    assert_eq!(charged(&program.report()), [(Cause::ShortKernels, "tiny", 1000 * (LAUNCH + US))]);
}

#[test]
fn a_long_wait_of_launched_work_is_not_put_down_to_one_short_kernel() {
    let mut program = Program::new();
    program.kernel_at("tiny", 2 * MS, 2 * MS + US);
    program.kernel_at("work", 3 * MS, 4 * MS);
    assert_eq!(charged(&program.report()), [(Cause::Queued, "", MS - US)]);
}

#[test]
fn a_launch_that_loads_code_is_charged_as_loading_even_among_hsa_calls() {
    let report = looping(|program| {
        program.compute(MS);
        let start = program.now;
        let load = program.record(CodeObjectOp::Load, start + MS, start + MS);
        program.records.push(load.with_payload(&CodeObjectInfo::default()));
        program.call(HsaOp::ExecutableFreeze, 2 * MS);
        program.call(HsaOp::SignalWaitRelaxed, MS);
        let nested = program.records.split_off(program.records.len() - 2).into_iter();
        program.records.extend(nested.map(|call| call.with_field(PARENT, program.last_id + 1)));
        program.now = start;
        program.call(HipOp::LaunchKernel, 5 * MS);
    })
    .report();
    assert_eq!(charged(&report), [(Cause::CodeLoading, "hipLaunchKernel", 10 * (5 * MS + LAUNCH))]);
}

#[test]
fn code_that_a_library_loads_before_the_runtime_loads_its_own_is_not_the_runtimes_start() {
    let mut program = Program::new();
    for time in [3000 * MS, 3100 * MS] {
        let load = program.record(CodeObjectOp::Load, time, time);
        program.records.push(load.with_payload(&CodeObjectInfo::default()));
    }
    let kernel = program.record(CodeObjectOp::KernelRegister, 3100 * MS, 3100 * MS);
    let kernel = kernel.with_payload(&rocscope_plugin::KernelInfo::default());
    program.records.push(kernel.with_text("__amd_rocclr_copyBuffer"));
    program.call(rocscope_plugin::RcclOp::CommInitRank, 3200 * MS);
    program.launch("work", MS);
    let finding = &program.report().findings[0];
    assert_eq!(
        (finding.cause, finding.name.as_deref()),
        (Cause::CodeLoading, Some("ncclCommInitRank"))
    );
    assert!((2999 * MS..3000 * MS).contains(&finding.cost_ns), "{finding:?}");
}

#[test]
fn work_that_waits_for_another_gpu_or_for_scratch_is_not_the_hosts_fault() {
    let mut program = Program::new();
    program.launch("work", MS);
    program.kernel_at("work", 7 * MS, 8 * MS);
    program.kernel_at("work", 11 * MS, 12 * MS);
    let mut scratch = Scratch::default();
    scratch.agent_id = 1;
    program.add(MemoryOp::ScratchAllocate, 8 * MS, 11 * MS, &scratch);
    program.gpu = 2;
    program.kernel_at("work", 2 * MS, 7 * MS);
    let expected = [(Cause::Queued, "", 5 * MS - LAUNCH), (Cause::Scratch, "", 3 * MS)];
    assert_eq!(charged(&program.report()), expected);
}

#[test]
fn start_up_and_pauses_are_idle_time_but_no_findings() {
    let mut program = Program::new();
    program.copy_at(64, MS, 2 * MS);
    program.call(HipOp::ModuleLoad, 100 * MS);
    program.launch("work", MS);
    program.compute(MS);
    program.call(SystemOp::Pause, 0);
    program.compute(50 * MS);
    program.call(SystemOp::Resume, 0);
    program.launch("work", MS);
    let report = program.report();
    let expected = [(Cause::StartUp, "", 99 * MS + LAUNCH), (Cause::Paused, "", 50 * MS + LAUNCH)];
    assert_eq!((charged(&report), report.findings.len()), (expected.to_vec(), 0));
}

#[test]
fn with_no_calls_in_the_trace_the_finding_says_what_to_add() {
    let mut program = looping(|program| program.wait(HipOp::DeviceSynchronize, 300 * US));
    program.records.retain(|record| record.as_record().domain() != Domain::Hip);
    let report = program.report();
    assert_eq!(charged(&report), [(Cause::Untraced, "", 10 * (300 * US + LAUNCH))]);
    assert!(report.findings[0].remedy.contains("--hip-runtime-trace"));
}

#[test]
fn a_long_kernel_takes_back_the_gaps_that_it_covers() {
    let mut program = looping(|program| program.wait(HipOp::DeviceSynchronize, MS - LAUNCH));
    // It is launched with the first, and starts half way through the third gap.
    let start = MS + LAUNCH + 5 * MS + 500 * US;
    program.now = MS;
    program.kernel_at("long", start, 40 * MS);
    let report = program.report();
    let expected =
        [(Cause::Synchronize, "hipDeviceSynchronize", 2 * MS), (Cause::Queued, "", 500 * US)];
    assert_eq!((charged(&report), report.gpus[0].uncertain_ns), (expected.to_vec(), 0));
}

#[test]
fn a_gap_with_more_calls_than_are_kept_is_still_sized_exactly() {
    let mut program = Program::new();
    program.compute(MS);
    program.launch("work", MS);
    program.compute(MS);
    program.call(HipOp::ModuleLoad, 30 * MS);
    for _ in 0..20_000 {
        program.call(HipOp::Malloc, 2 * US);
        program.call(HipOp::GetDevice, US);
    }
    program.launch("work", MS);
    let expected = [
        (Cause::Allocation, "hipMalloc", 40 * MS + LAUNCH),
        (Cause::CodeLoading, "hipModuleLoad", 30 * MS),
        (Cause::OtherCalls, "hipGetDevice", 20 * MS),
    ];
    assert_eq!(charged(&program.report()), expected);
}

#[test]
fn time_in_a_range_that_outlasts_the_kept_gaps_is_named_from_its_start_on() {
    const STEPS: u64 = 17_000;
    let mut program = Program::new();
    program.launch("work", 100 * US);
    program.range("outer", |program| {
        program.compute(100 * US + 9 * MS);
        program.range("train", |program| {
            program.compute(60 * US);
            for _ in 0..STEPS {
                program.launch("work", 100 * US);
                program.wait(HipOp::DeviceSynchronize, US);
                program.compute(60 * US);
            }
        });
    });
    let report = program.report();
    let [train, outer, synchronize] = charged(&report)[..] else { panic!("{:?}", report.idle) };
    assert_eq!((synchronize.1, synchronize.2), ("hipDeviceSynchronize", (STEPS - 1) * US));
    assert_eq!((train.1, outer.1), ("train", "outer"));
    assert_eq!(train.2 + outer.2, STEPS * (60 * US + LAUNCH) + 9 * MS);
    assert!(outer.2.abs_diff(9 * MS) <= LAUNCH, "{outer:?}");
}

#[test]
fn records_out_of_order_give_the_same_times_and_a_note() {
    let build = || looping(|program| program.wait(HipOp::DeviceSynchronize, 300 * US));
    let mut program = build();
    let (kernels, calls): (Vec<_>, Vec<_>) =
        program.records.into_iter().partition(|record| record.as_record().domain() != Domain::Hip);
    let odd_then_even = kernels.iter().skip(1).step_by(2).chain(kernels.iter().step_by(2));
    program.records = odd_then_even.cloned().chain(calls).collect();
    let shuffled: Report = serde_json::from_str(&program.output(&[("json", "yes")])).unwrap();
    let ordered = build().report();
    assert_eq!((&shuffled.gpus, charged(&shuffled)), (&ordered.gpus, charged(&ordered)));
    assert!(shuffled.notes[0].contains("approximate") && ordered.notes.is_empty());
}

#[test]
fn any_times_in_any_order_give_a_report_and_a_page() {
    let mut random = Rng::with_seed(11);
    let folder = Harness::<Summary>::start(&[]).unwrap();
    std::fs::create_dir_all(folder.output_folder()).unwrap();
    let page = folder.output_folder().join("page.html");
    for round in 0..60 {
        let mut program = Program::new();
        for _ in 0..60 {
            let [start, end] =
                [(); 2].map(|()| match random.u64(..if round % 2 == 0 { 1 } else { 8 }) {
                    7 => u64::MAX - random.u64(..3),
                    _ => random.u64(..20 * MS),
                });
            (program.now, program.last_id) = (random.u64(..20 * MS), random.u64(..20));
            (program.range_id, program.thread) = (random.u64(..20), 1 + random.u64(..2) as u32);
            let operations: [Operation; 5] = [
                HipOp::Memcpy.into(),
                HipOp::GetDevice.into(),
                MarkerCoreOp::RangePushA.into(),
                MarkerCoreOp::RangeStartA.into(),
                MemoryOp::Allocate.into(),
            ];
            match operations.get(random.u64(..8) as usize) {
                Some(operation) => {
                    let record = program.record(*operation, start, end);
                    program.records.push(record.with_field(PARENT, program.range_id));
                }
                None if start % 2 == 0 => program.copy_at(start, start, end),
                None => program.kernel_at("any", start, start.saturating_add(end / 50)),
            }
        }
        let json = program.output(&[("json", "yes"), ("html", page.to_str().unwrap())]);
        let report: Report = serde_json::from_str(&json).unwrap();
        assert_eq!(report.events, 60);
        assert!(
            report
                .gpus
                .iter()
                .all(|gpu| gpu.busy_ns + gpu.copying_ns + gpu.idle_ns >= gpu.elapsed_ns())
        );
        assert!(program.output(&[]).contains("Ledger"));
    }
}
