//! The critical path, the causes of waiting work, and who was late, on runs whose answers are known.

use rocscope_plugin::{AwaitedKind, Barrier, Collective, CollectiveOp, DependencyOp, StreamInfo};

use super::ranks::merged;
use super::windows::report_on;
use super::*;
use crate::report::{CriticalPath, PathKind};

const LAUNCH: u64 = Program::LAUNCH_NS;

/// A stream, which has the queue of the same number.
#[derive(Clone, Copy)]
struct Stream {
    id: u32,
    gpu: u32,
    /// When its work will be done.
    done: u64,
}

impl Stream {
    fn new(id: u32, gpu: u32) -> Self {
        Self { id, gpu, done: 0 }
    }
}

impl Program {
    /// Launches a kernel that ends when `end_of` its start says.
    fn launch_until(&mut self, stream: &mut Stream, symbol: &str, end_of: impl FnOnce(u64) -> u64) {
        self.call(HipOp::LaunchKernel, LAUNCH);
        let start = stream.done.max(self.now);
        stream.done = end_of(start);
        self.gpu = stream.gpu;
        self.kernel_at(symbol, start, stream.done);
        let record = self.records.pop().unwrap();
        let mut dispatch: Dispatch = record.as_record().payload().unwrap();
        dispatch.queue_id = stream.id;
        dispatch.stream_id = stream.id.into();
        self.add(KernelDispatchOp::Complete, start, stream.done, &dispatch);
    }

    fn launch_on(&mut self, stream: &mut Stream, symbol: &str, ns: u64) {
        self.launch_until(stream, symbol, |start| start + ns);
    }

    /// A barrier that ends no sooner than `released`.
    fn barrier(
        &mut self,
        operation: DependencyOp,
        stream: &mut Stream,
        mut barrier: Barrier,
        released: u64,
    ) {
        self.call(HipOp::EventRecord, LAUNCH);
        barrier.queue_id = stream.id;
        barrier.stream_id = stream.id.into();
        barrier.agent_id = stream.gpu;
        barrier.enqueue_ns = self.now;
        let start = stream.done.max(self.now);
        stream.done = start.max(released);
        self.add(operation, start, stream.done, &barrier);
    }

    fn order(&mut self, first: &mut Stream, waiter: &mut Stream) {
        self.barrier(DependencyOp::EventRecord, first, Barrier::default(), 0);
        let mut wait = Barrier::default();
        wait.awaited.kind = AwaitedKind::BARRIER;
        wait.awaited.queue_id = first.id;
        wait.awaited.agent_id = first.gpu;
        wait.awaited.enqueue_ns = self.now;
        self.barrier(DependencyOp::StreamWait, waiter, wait, first.done);
    }

    fn synchronize(&mut self, stream: &Stream) {
        self.call(HipOp::StreamSynchronize, stream.done.saturating_sub(self.now));
    }
}

fn on_path(path: &CriticalPath, kind: PathKind, name: &str) -> u64 {
    let mut parts = path.parts.iter();
    let part = parts.find(|part| part.kind == kind && part.name.as_deref().unwrap_or("") == name);
    part.map_or(0, |part| part.total_ns)
}

fn path_of(report: &Report) -> &CriticalPath {
    let path = report.critical_path.as_ref().unwrap();
    assert_eq!(path.duration_ns, report.duration_ns, "{:?}", path.parts);
    path
}

/// In each step the host prepares for 1 ms, `consume` waits for `produce`, and `beside` runs meanwhile.
fn pipeline(steps: u64, consuming_gpu: u32) -> Program {
    let mut program = Program::new();
    let [mut producer, mut other] = [1, 2].map(|id| Stream::new(id, 1));
    let mut consumer = Stream::new(3, consuming_gpu);
    program.launch_on(&mut consumer, "consume", 2 * MS);
    program.synchronize(&consumer);
    for _ in 0..steps {
        program.range("prepare", |program| program.compute(MS));
        program.launch_on(&mut producer, "produce", 5 * MS);
        program.launch_on(&mut other, "beside", 3 * MS);
        program.order(&mut producer, &mut consumer);
        program.launch_on(&mut consumer, "consume", 2 * MS);
        program.synchronize(&consumer);
    }
    program
}

#[test]
fn the_path_goes_through_an_event_and_leaves_out_what_ran_beside_however_long_the_run() {
    // The longer run is swept many times.
    for (steps, gpu) in [(3, 1), (3, 2), (5000, 1)] {
        let report = pipeline(steps, gpu).report();
        let path = path_of(&report);
        assert_eq!(on_path(path, PathKind::Kernel, "produce"), steps * 5 * MS);
        assert_eq!(on_path(path, PathKind::Kernel, "consume"), (steps + 1) * 2 * MS);
        assert_eq!(on_path(path, PathKind::Host, "prepare"), steps * MS);
        assert_eq!(Vec::from_iter(path.off_path.iter().map(|it| &*it.name)), ["beside"]);
        assert!(path.text.ends_with("`beside` is off that path, so speeding it up gains nothing."));
        assert_eq!(path.is_summarised, steps == 5000);
    }
}

#[test]
fn a_window_has_a_path_of_its_own_which_is_as_long_as_it_is() {
    let [start, end] = [2, 4].map(|steps| pipeline(steps, 1).now);
    let span = start..end;
    let report = report_on(pipeline(6, 1), &[span]);
    let path = path_of(&report);
    assert_eq!(on_path(path, PathKind::Kernel, "produce"), 2 * 5 * MS);
    assert_eq!(on_path(path, PathKind::Host, "prepare"), 2 * MS);
    assert!(path.text.starts_with("The critical path of 16.0 ms: 62.5% the kernel `produce`, "));
}

#[test]
fn work_that_follows_its_own_streams_kernel_waits_for_no_other_stream() {
    let mut program = Program::new();
    let mut stream = Stream::new(1, 1);
    program.launch_on(&mut stream, "work", MS);
    let recorded = stream.done + 20 * US;
    program.barrier(DependencyOp::EventRecord, &mut stream, Barrier::default(), recorded);
    program.launch_on(&mut stream, "work", MS);
    assert_eq!(charged(&program.report()), [(Cause::Queued, "", 20 * US)]);
}

#[test]
fn without_barriers_no_kernel_is_said_to_be_off_the_path() {
    let mut program = pipeline(3, 1);
    program.records.retain(|record| record.as_record().domain() != Domain::Dependency);
    let path = program.report().critical_path.unwrap();
    assert!(!path.is_certain && path.off_path.is_empty(), "{path:?}");
}

#[test]
fn waiting_work_is_charged_to_the_gpu_or_the_host_function_that_held_it_back() {
    let report = pipeline(3, 2).report();
    let held = 3 * (5 * MS - 4 * LAUNCH);
    assert!(charged(&report).contains(&(Cause::OtherGpu, "GPU 0", held)), "{:?}", charged(&report));
    assert!(report.idle.iter().all(|idle| idle.cause != Cause::Queued));

    let mut program = Program::new();
    let mut stream = Stream::new(1, 1);
    program.launch_on(&mut stream, "work", MS);
    let mut function = Barrier::default();
    function.awaited.kind = AwaitedKind::HOST;
    let returned = stream.done + 7 * MS;
    program.barrier(DependencyOp::HostFunction, &mut stream, function, returned);
    program.launch_on(&mut stream, "work", MS);
    let report = program.report();
    assert_eq!(charged(&report), [(Cause::HostFunction, "", 7 * MS)]);
    assert_eq!(on_path(path_of(&report), PathKind::HostFunction, ""), 7 * MS);
}

#[test]
fn gpus_that_take_turns_wait_for_each_other_and_not_for_synchronizing() {
    let mut program = Program::new();
    let mut streams = [Stream::new(1, 1), Stream::new(2, 2)];
    for turn in 0..20 {
        program.launch_on(&mut streams[turn % 2], "layer", 3 * MS);
        program.synchronize(&streams[turn % 2]);
    }
    let report = program.report();
    assert_eq!(on_path(path_of(&report), PathKind::Kernel, "layer"), 60 * MS);
    assert_eq!(Vec::from_iter(report.idle.iter().map(|idle| idle.cause)), [Cause::OtherGpu]);
}

/// The ranks of a job of 12 steps, in each of which they compute for 2 ms and reduce for 1 ms.
/// `delay` gives what a rank's host does first in a step.
fn job(ranks: u32, delay: impl Fn(u32, u64) -> u64) -> Vec<Program> {
    job_that_decodes(ranks, delay, 0)
}

/// Such a job, whose hosts spend `percent` of each delay in the range `decode`.
fn job_that_decodes(ranks: u32, delay: impl Fn(u32, u64) -> u64, percent: u64) -> Vec<Program> {
    let mut programs = Vec::from_iter((0..ranks).map(|_| (Program::new(), Stream::new(1, 1))));
    for step in 0..12 {
        let longest = (0..ranks).map(|rank| delay(rank, step)).max().unwrap();
        let end = programs[0].0.now + longest + LAUNCH + 2 * MS + MS;
        for (rank, (program, stream)) in (0..).zip(&mut programs) {
            program.range(&format!("step {step}"), |program| {
                let decoding = delay(rank, step) * percent / 100;
                program.range("load", |program| program.compute(delay(rank, step) - decoding));
                if decoding > 0 {
                    program.range("decode", |program| program.compute(decoding));
                }
                program.launch_on(stream, "gemm", 2 * MS);
                program.launch_until(stream, "ncclDevKernel_Generic", |_| end);
                let mut collective = Collective::default();
                collective.communicator = 0xc0;
                collective.sequence = step + 1;
                collective.bytes = 3_000_000;
                collective.rank = rank;
                collective.ranks = ranks;
                collective.launch_id = program.last_id;
                collective.kernels = 1;
                program.add(
                    CollectiveOp::AllReduce,
                    program.now - LAUNCH,
                    program.now,
                    &collective,
                );
                program.synchronize(stream);
            });
        }
    }
    programs.into_iter().map(|(program, _)| program).collect()
}

#[test]
fn the_late_rank_is_named_with_its_step_and_what_it_did_and_the_path_goes_through_it() {
    let delay = |rank, step| match (rank, step) {
        (1, 7) => 20 * MS,
        (2, 4) => 3 * MS,
        _ => 0,
    };
    let report = merged(job(3, delay));
    let [row] = &report.collectives[..] else { panic!("{:?}", report.collectives) };
    assert_eq!((&*row.name, row.bytes, row.count, row.ranks), ("all-reduce", 3_000_000, 12, 3));
    assert_eq!((row.wait_ns, row.latest_rank, row.wait_error_ns), (2 * 23 * MS, Some(1), 0));
    // Two thirds of the bytes cross the bus twice, in the millisecond after the last arrival.
    assert!((row.bus_bytes_per_second.unwrap() - 4e9).abs() < 1.0, "{row:?}");

    let text = &report.findings[0].text;
    assert!(
        text.starts_with("Rank 1 was 20.0 ms late for the all-reduce of 2.9 MiB in step 7,"),
        "{text}"
    );
    assert!(text.ends_with("It was in host code in the range `load` instead."), "{text}");
    let path = path_of(&report);
    assert_eq!(on_path(path, PathKind::Host, "load"), 23 * MS);
    assert_eq!(on_path(path, PathKind::Collective, "all-reduce of 2.9 MiB"), 12 * MS);
    assert_eq!(on_path(path, PathKind::Kernel, "gemm"), 24 * MS);
    let longest = path.legs.iter().max_by_key(|leg| leg.end_ns - leg.start_ns).unwrap();
    assert_eq!((longest.process, longest.thread), (1, Some(1)));
}

#[test]
fn a_wait_is_shared_out_among_all_that_made_the_rank_late() {
    let once: fn(u32, u64) -> u64 = |rank, step| if (rank, step) == (1, 7) { 20 * MS } else { 0 };
    let often = |rank, step| if rank == 1 && step % 3 == 2 { 20 * MS } else { 0 };
    for (delay, stalls) in [(once, 1), (often, 4)] {
        let report = merged(job_that_decodes(3, delay, 40));
        let late = &report.late_ranks[0];
        // Two ranks wait in each stall.
        for (doing, waits) in [(&late.worst.doing, 2), (&late.doing, 2 * stalls)] {
            let parts = Vec::from_iter(doing.iter().map(|it| (it.name.as_deref(), it.total_ns)));
            assert_eq!(parts, [(Some("load"), waits * 12 * MS), (Some("decode"), waits * 8 * MS)]);
        }
        let finding = report.findings.iter().find(|it| it.cause == Cause::LateRank).unwrap();
        let both =
            "in host code in the range `load` (60.0%) and host code in the range `decode` (40.0%)";
        assert!(finding.text.contains(both), "{}", finding.text);
    }
}

#[test]
fn a_rank_that_only_starts_late_is_not_blamed() {
    let report = merged(job(2, |rank, step| if (rank, step) == (1, 0) { 500 * MS } else { 0 }));
    assert_eq!(report.collectives[0].wait_ns, 500 * MS);
    assert_eq!(report.late_ranks, []);
}

#[test]
fn a_rank_that_is_late_only_while_it_warms_up_is_not_blamed() {
    let report = merged(job(2, |rank, step| if rank == 1 && step < 3 { 500 * MS } else { 0 }));
    assert_eq!(report.collectives[0].wait_ns, 1500 * MS);
    assert_eq!(report.late_ranks, []);
}

#[test]
fn a_collectives_row_blames_the_rank_that_the_finding_does() {
    let report = merged(job(2, |rank, step| match (rank, step) {
        (0, 0) => 500 * MS,
        (1, 7) => 20 * MS,
        _ => 0,
    }));
    let row = &report.collectives[0];
    assert_eq!((row.latest_rank, row.latest_rank_wait_ns), (Some(1), 20 * MS));
    assert_eq!((row.wait_ns, report.late_ranks[0].rank), (520 * MS, 1));
}

#[test]
fn among_ranks_that_take_turns_to_be_last_only_a_habit_or_a_stall_is_blamed() {
    let finding = |extra: &dyn Fn(u32, u64) -> u64| {
        let in_turn = |rank, step| if u64::from(rank) == step % 3 { MS } else { 0 };
        let report = merged(job(3, |rank, step| in_turn(rank, step) + extra(rank, step)));
        report.findings.into_iter().find(|finding| finding.cause == Cause::LateRank).unwrap()
    };
    let even = finding(&|_, _| 0);
    assert!(even.name.is_none() && even.text.ends_with("No rank stands out."), "{even:?}");
    assert_eq!(even.cost_ns, 11 * 2 * MS);

    let habit = finding(&|rank, _| if rank == 2 { 2 * MS } else { 0 });
    assert!(habit.text.starts_with("Rank 2 came last to 11 collectives"), "{habit:?}");
    let stall = finding(&|rank, step| if (rank, step) == (1, 7) { 4 * MS } else { 0 });
    assert!(stall.text.starts_with("Rank 1 was 5.00 ms late for"), "{stall:?}");
}

#[test]
fn the_path_goes_back_to_the_thread_that_handed_the_work_over() {
    let mut program = Program::new();
    let mut stream = Stream::new(1, 1);
    for (thread, symbol) in [(1, "forward"), (2, "backward")].repeat(4) {
        program.thread = thread;
        program.launch_on(&mut stream, symbol, 3 * MS);
        program.synchronize(&stream);
    }
    let report = program.report();
    for symbol in ["forward", "backward"] {
        assert_eq!(on_path(path_of(&report), PathKind::Kernel, symbol), 12 * MS);
    }
}

#[test]
fn work_that_waits_for_a_copy_or_another_stream_is_charged_to_that() {
    let mut program = Program::new();
    let [mut first, mut second] = [1, 2].map(|id| Stream::new(id, 1));
    program.launch_on(&mut first, "work", MS);
    program.order(&mut first, &mut second);
    second.done += 30 * US;
    program.launch_on(&mut second, "work", MS);

    let copied = second.done + 2 * MS;
    program.call(HipOp::MemcpyAsync, LAUNCH);
    program.copy_at(1 << 20, second.done, copied);
    let mut wait = Barrier::default();
    wait.awaited.kind = AwaitedKind::COPY;
    wait.awaited.agent_id = 1;
    wait.awaited.enqueue_ns = program.now;
    program.barrier(DependencyOp::Barrier, &mut second, wait, copied + 20 * US);
    program.launch_on(&mut second, "work", MS);
    let report = program.report();
    assert_eq!(
        charged(&report),
        [
            (Cause::OtherStream, "stream 1", 30 * US),
            (Cause::AwaitedCopy, "host to device", 20 * US)
        ]
    );
    assert_eq!(on_path(path_of(&report), PathKind::Copy, "host to device"), 2 * MS);
}

#[test]
fn a_threads_own_stream_is_another_one_on_each_gpu() {
    let mut program = Program::new();
    let mut own = StreamInfo::default();
    own.id = 1;
    own.address = Address(2);
    program.add(SystemOp::Stream, program.now, program.now, &own);
    let [mut first, mut second] = [1, 2].map(|gpu| Stream::new(1, gpu));
    program.launch_on(&mut first, "beside", 2 * MS);
    // The second GPU is slow to begin, for no reason that the trace has.
    second.done = first.done + 10 * US;
    program.launch_on(&mut second, "last", 5 * MS);
    program.synchronize(&second);
    let report = program.report();
    assert_eq!(on_path(path_of(&report), PathKind::Kernel, "last"), 5 * MS);
    assert_eq!(on_path(path_of(&report), PathKind::Kernel, "beside"), 0);
}
