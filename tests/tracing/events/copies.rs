//! Copies by every path, against the program's own view and the hardware's journal.

use rocscope_gpu_sim_interface::journal::{Kind, Row};
use rocscope_plugin::{CopyPath, Direction, Domain, MemoryCopy, MemoryOp, Reason, Record, Timing};
use rocscope_tests::{Outcome, Scenario, TOLERANCE_NS, program};

use super::{HIP_COPIES, HSA_MEMORY, completed, count_in, header, scenario};

/// Node 0 is the simulator's CPU.
fn direction(from: u64, to: u64) -> Direction {
    match (from, to) {
        (0, 0) => Direction::HOST_TO_HOST,
        (0, _) => Direction::HOST_TO_DEVICE,
        (_, 0) => Direction::DEVICE_TO_HOST,
        _ => Direction::DEVICE_TO_DEVICE,
    }
}

fn agents(copy: &MemoryCopy) -> [u64; 2] {
    [copy.source_agent_id, copy.destination_agent_id].map(u64::from)
}

fn has_times(record: Record<'_>, start: u64, end: u64) -> bool {
    record.start_ns().abs_diff(start) <= TOLERANCE_NS
        && record.end_ns().abs_diff(end) <= TOLERANCE_NS
}

fn copies_of<'a>(outcome: &'a Outcome, step: &str) -> Vec<(Record<'a>, MemoryCopy)> {
    let mut copies = outcome.trace().copies();
    copies.retain(|(_, copy)| outcome.trace().range(copy.range_id) == step);
    copies
}

/// Asserts that each traced copy is one of the journal's, and that the journal has no other but the
/// runtime's own uploads of code. Returns how many have no times.
#[track_caller]
fn assert_copies_match_journal(outcome: &Outcome) -> usize {
    let journal = &outcome.trace().journal().rows;
    // A copy by a kernel takes the times of that kernel.
    let doer = |copy: &Row| {
        let is_its_kernel = |row: &&Row| {
            matches!(row.kind, Kind::Kernel | Kind::RocrBlit)
                && (row.queue, row.index) == (copy.queue, copy.index)
        };
        journal.iter().find(is_its_kernel).unwrap_or(copy).clone()
    };
    let real = journal.iter().filter(|row| row.kind == Kind::Copy);
    let mut real = Vec::from_iter(real.map(|row| (row.bytes, doer(row))));
    let mut untimed = 0;
    for (record, copy) in outcome.trace().copies() {
        // The runtime moves these with `memcpy`.
        if (copy.direction, copy.path) == (Direction::HOST_TO_HOST, CopyPath::ASYNC) {
            continue;
        }
        let is_untimed = copy.timing == Timing::UNKNOWN;
        let found = real.iter().position(|(bytes, row)| {
            *bytes == copy.bytes
                && (row.kind == Kind::Kernel) == (copy.path == CopyPath::BLIT_KERNEL)
                && (is_untimed || has_times(record, row.start, row.end.unwrap()))
        });
        real.remove(found.unwrap_or_else(|| panic!("{record:?}\n{copy:?}\nis not in {real:#?}")));
        untimed += usize::from(is_untimed);
    }
    real.retain(|(_, row)| row.kind != Kind::RocrBlit);
    assert!(real.is_empty(), "not traced: {real:#?}");
    assert_eq!(outcome.trace().noted(Reason::SHARED_SIGNAL), untimed as u64);
    assert_eq!(outcome.trace().noted(Reason::UNKNOWN_BLIT), 0);
    untimed
}

#[test]
fn hsa_copies_have_their_path_ends_size_and_the_times_that_the_program_reads() {
    let (copies, printed) = (HSA_MEMORY.trace().copies(), HSA_MEMORY.lines());
    assert_eq!((copies.len(), printed.len()), (12, 12));
    for ((record, copy), (path, numbers)) in copies.into_iter().zip(printed) {
        let [source, from, destination, to, bytes, rows, start, end] = numbers;
        let (path, function) = match path {
            "async" => (CopyPath::ASYNC, "hsa_amd_memory_async_copy"),
            "engine" => (CopyPath::ON_ENGINE, "hsa_amd_memory_async_copy_on_engine"),
            _ => (CopyPath::RECTANGLE, "hsa_amd_memory_async_copy_rect"),
        };
        assert_eq!((copy.path, copy.bytes, copy.rows), (path, bytes, rows));
        assert_eq!([copy.source.0, copy.destination.0], [source, destination], "{copy:?}");
        assert_eq!((agents(&copy), copy.direction), ([from, to], direction(from, to)), "{copy:?}");
        assert!(has_times(record, start, end) && copy.timing.is_empty(), "{copy:?}\n{numbers:?}");
        let mut calls = HSA_MEMORY.trace().hsa().iter();
        let call = calls.find(|call| call.correlation == record.correlation_id()).unwrap();
        assert_eq!((call.function.as_str(), call.thread), (function, record.thread()));
    }
}

#[test]
fn hsa_copies_are_the_journals_within_a_microsecond() {
    assert_eq!(assert_copies_match_journal(&HSA_MEMORY), 0);
}

#[test]
fn imported_virtual_memory_has_its_owner() {
    let (_, trace) =
        Scenario::new(program("events/hsa_memory.c")).args(["imported"]).gpus(2).pass();
    let copies = trace.payloads::<MemoryCopy>(MemoryOp::Copy);
    assert_eq!(
        Vec::from_iter(copies.iter().map(|copy| (copy.bytes, agents(copy)))),
        [(333, [2, 1])]
    );
}

#[test]
fn a_stuck_copy_is_named_and_holds_no_later_one_back_even_with_profiling_switched_off() {
    let (run, trace) = Scenario::new(program("events/hsa_memory.c")).args(["stuck"]).gpus(2).pass();
    let finished = trace.payloads::<MemoryCopy>(MemoryOp::Copy);
    assert!(
        finished.iter().map(|copy| (copy.bytes, copy.timing)).eq([(222, Timing::empty())]),
        "{finished:?}"
    );
    let open = trace.unfinished.iter().filter_map(|open| open.as_record().payload::<MemoryCopy>());
    assert_eq!(Vec::from_iter(open.map(|copy| copy.bytes)), [111]);
    assert_eq!(trace.unfinished_in(Domain::Memory), 1);
    assert!(run.stderr.contains("Still open\n  the oldest copy"), "{run}");
}

/// Asserts that each step that the program printed has copies with its bytes, direction, agents,
/// stream and call.
#[track_caller]
fn assert_steps_are_traced(outcome: &Outcome) {
    let mut wrong = Vec::new();
    for (step, [bytes, from, to, stream]) in outcome.lines() {
        // HIP may make one copy in several parts.
        let parts = copies_of(outcome, step);
        let is_right = |(record, copy): &(Record<'_>, MemoryCopy)| {
            let mut calls = outcome.trace().hip().iter();
            let call = calls.find(|call| call.correlation == record.correlation_id());
            (agents(copy), copy.direction) == ([from, to], direction(from, to))
                && outcome.trace().stream_address(copy.stream_id) == stream
                && call.is_some_and(|call| call.function.starts_with("hipMemcpy"))
        };
        let traced_bytes: u64 = parts.iter().map(|(_, copy)| copy.bytes).sum();
        if traced_bytes != bytes || !parts.iter().all(is_right) {
            wrong.push(format!("{step}: {parts:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}\n{}", wrong.join("\n"), outcome.run);
}

#[test]
fn each_way_to_copy_in_hip_has_its_bytes_direction_agents_stream_and_call() {
    assert_eq!(HIP_COPIES.lines::<4>().len(), 22);
    assert_steps_are_traced(&HIP_COPIES);
}

#[test]
fn copies_of_symbols_boxes_and_batches_are_traced_and_are_the_journals() {
    let outcome = completed(scenario("rarer_copies"));
    assert!(outcome.lines::<4>().len() >= 8, "{}", outcome.run);
    assert_steps_are_traced(&outcome);
    assert_copies_match_journal(&outcome);
}

#[test]
fn copies_to_from_and_between_arrays_are_traced() {
    let outcome = completed(scenario("arrays"));
    assert_eq!((outcome.lines::<4>().len(), outcome.trace().copies().len()), (13, 13));
    assert_steps_are_traced(&outcome);
    outcome.trace().assert_matches_journal();
    assert_eq!(outcome.trace().noted(Reason::UNKNOWN_BLIT), 0);

    let [host, device] = outcome.printed("buffers")[0];
    let copy = |step| copies_of(&outcome, step)[0].1;
    let (up, out) = (copy("plane-up"), copy("plane-out"));
    assert_eq!((up.source.0, up.rows), (host + 64, 5));
    assert_eq!((out.destination.0, out.rows), (device + 32, 8));
    assert_eq!(up.destination, out.source, "both are the same array");
}

#[test]
fn each_way_to_fill_is_kernels_on_its_stream_that_fill_its_bytes() {
    let outcome = completed(scenario("fills"));
    let (kernels, dispatches) =
        (outcome.trace().assert_matches_journal(), outcome.trace().dispatches());
    let fills = outcome.trace().journal().of(Kind::Fill);
    assert_eq!(outcome.lines::<2>().len(), 8);
    for (step, [bytes, stream]) in outcome.lines() {
        let mut filled = 0;
        for (traced, executed) in &kernels {
            let dispatch = dispatches[&traced.dispatch];
            if outcome.trace().range(dispatch.range_id) == step {
                assert_eq!(outcome.trace().stream_address(dispatch.stream_id), stream, "{step}");
                let is_its =
                    |fill: &&&Row| (fill.queue, fill.index) == (executed.queue, executed.index);
                filled += fills.iter().find(is_its).unwrap().bytes;
            }
        }
        assert_eq!(filled, bytes, "{step}");
    }
}

/// No HIP that the tests can have makes such a batch, so a program launches a kernel of that name.
#[test]
fn each_copy_of_a_batch_kernel_has_a_record_with_the_kernels_times() {
    let batch =
        Scenario::new(program("events/batch_blit.c")).args([program("events/batch_blit.cl")]);
    let outcome = completed(batch);
    let kernel = &outcome.trace().kernels()[0];
    let mut traced = Vec::new();
    for (record, copy) in outcome.trace().copies() {
        assert_eq!([record.start_ns(), record.end_ns()], [kernel.start, kernel.end]);
        assert_eq!((copy.dispatch_id, copy.timing), (kernel.dispatch, Timing::SHARED));
        let [from, to] = agents(&copy);
        traced.push([copy.source.0, from, copy.destination.0, to, copy.bytes]);
    }
    assert_eq!(traced, outcome.printed::<5>("copy"));
    assert_eq!(outcome.trace().noted(Reason::SHARED_TIMES), 3);
}

#[test]
fn hip_copies_are_the_journals_and_only_rows_that_share_a_signal_lack_times() {
    let untimed = assert_copies_match_journal(&HIP_COPIES);
    let rows = copies_of(&HIP_COPIES, "pitched-by-rows");
    assert_eq!(rows.iter().filter(|(_, copy)| copy.timing == Timing::UNKNOWN).count(), untimed);
}

#[test]
fn a_copy_by_a_blit_kernel_is_marked_and_stays_a_kernel_too() {
    let outcome = &*HIP_COPIES;
    outcome.trace().assert_matches_journal();
    let steps = [("blit", 0), ("pitched-blit", 8), ("pitched-blit-unaligned", 8)];
    for (step, rows) in steps {
        let [(record, copy)] = copies_of(outcome, step)[..] else { panic!("{step} is one copy") };
        assert_eq!((copy.path, copy.rows), (CopyPath::BLIT_KERNEL, rows), "{step}");
        assert_eq!(copy.source.0, outcome.printed::<3>("buffers")[0][1], "{step}");
        let kernel = outcome.trace().kernels().iter().find(|row| row.dispatch == copy.dispatch_id);
        let kernel = kernel.unwrap();
        assert!(kernel.name.starts_with("__amd_rocclr_copyBuffer"), "{kernel:?}");
        assert_eq!(
            [kernel.correlation, kernel.start, kernel.end],
            [record.correlation_id(), record.start_ns(), record.end_ns()]
        );
    }
}

#[test]
fn the_programs_events_still_time_its_copy() {
    let [elapsed_ns] = HIP_COPIES.printed("elapsed")[0];
    let [(record, _)] = copies_of(&HIP_COPIES, "timed")[..] else { panic!("it is one copy") };
    let range =
        HIP_COPIES.trace().markers().iter().find(|range| range.function == "outer").unwrap();
    let possible = record.duration_ns() - TOLERANCE_NS..range.end - range.start;
    assert!(possible.contains(&elapsed_ns), "{elapsed_ns} is not in {possible:?}");
}

#[test]
fn the_copy_flag_alone_gives_the_same_copies_and_nothing_else() {
    let alone = completed(scenario("copies").gpus(2).flags("--memory-copy-trace"));
    assert_copies_match_journal(&alone);
    let facts = |outcome: &Outcome| {
        Vec::from_iter(outcome.trace().copies().iter().map(|(_, copy)| {
            let is_blit = copy.path == CopyPath::BLIT_KERNEL;
            (copy.bytes, agents(copy), is_blit, copy.stream_id)
        }))
    };
    assert_eq!(facts(&alone), facts(&HIP_COPIES));
    let others =
        [alone.trace().kernels().len(), alone.trace().hip().len(), alone.trace().markers().len()];
    assert_eq!((others, alone.trace().csv("memory_allocation_trace").len()), ([0; 3], 0));
}

#[test]
fn the_csv_has_rocprofv3s_columns_and_a_row_for_each_copy() {
    let columns = "Kind Direction Stream_Id Source_Agent_Id Destination_Agent_Id Correlation_Id
        Start_Timestamp End_Timestamp";
    for outcome in [&*HIP_COPIES, &*HSA_MEMORY] {
        let row = |(record, copy): (Record<'_>, MemoryCopy)| {
            let [from, to] = agents(&copy);
            let [source, destination] =
                [from, to].map(|node| if node == 0 { "HOST" } else { "DEVICE" });
            format!(
                r#""MEMORY_COPY","MEMORY_COPY_{source}_TO_{destination}",{},"Agent {from}","Agent {to}",{},{},{}"#,
                copy.stream_id,
                record.correlation_id(),
                record.start_ns(),
                record.end_ns()
            )
        };
        let mut expected = Vec::from_iter(outcome.trace().copies().into_iter().map(row));
        let mut lines = outcome.trace().csv_lines("memory_copy_trace");
        assert_eq!(lines.remove(0), header(columns));
        expected.sort();
        lines.sort();
        assert_eq!(lines, expected);
    }
}

#[test]
fn the_report_counts_copies_by_direction() {
    let report = HSA_MEMORY.sandbox.report();
    let directions = ["host to device", "device to host", "device to device", "host to host"];
    assert_eq!(directions.map(|name| count_in(&report, name)), [5, 3, 3, 1]);
}
