//! Signals, cancellation, forks, library loading, pauses and kills, mixed by a seed around kernels,
//! copies and markers. The program's own tally and the simulator's journal are held to the trace.
//!
//! `ROCSCOPE_STRESS_SECONDS` runs new seeds for that long. `ROCSCOPE_STRESS_SEED` runs one seed, and
//! with both set, that seed is run again and again. A seed fixes what is done but not the timing.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::time::{Duration, Instant};

use rocscope_gpu_sim_interface::journal::{Kind, Row};
use rocscope_plugin::{Dispatch, Domain, HsaOp, MemoryCopy, Reason, Record};
use rocscope_tests::{Outcome, Program, TOLERANCE_NS, Trace, program, rocscope};

use crate::quietly;

const QUICK_RUN: Duration = Duration::from_secs(15);

// These are as `stress.c` and `constructor.c` have them.
const CALLS_IN_A_STEP: u64 = 3;
const STEPS_FOR_A_COPY: u64 = 8;
const MARKS_OF_A_CHILD: u64 = 50;
const MARKS_OF_A_LOAD: u64 = 20;

#[test]
fn under_any_mix_of_disturbances_the_trace_agrees_with_the_program_and_the_hardware() {
    let variable = |name: &str| {
        let value = std::env::var(name).ok()?;
        Some(value.parse::<u32>().unwrap_or_else(|_| panic!("{name} is not a number: {value:?}")))
    };
    let seconds = variable("ROCSCOPE_STRESS_SECONDS");
    let only_seed = variable("ROCSCOPE_STRESS_SEED");
    let length = match (seconds, only_seed) {
        (Some(seconds), _) => Duration::from_secs(seconds.into()),
        (None, Some(_)) => Duration::ZERO,
        (None, None) => QUICK_RUN,
    };
    let first_seed = if seconds.is_some() { fastrand::u32(..1 << 30) } else { 1 };
    let began = Instant::now();
    let mut recorded_steps = 0;
    for (round, seed) in (1..).zip(first_seed..) {
        recorded_steps += run_seed(only_seed.unwrap_or(seed));
        if began.elapsed() >= length {
            println!("{round} runs from seed {first_seed}, with {recorded_steps} recorded steps");
            break;
        }
    }
    assert!(recorded_steps > 0 || only_seed.is_some());
}

/// Returns how many steps were checked to be recorded.
fn run_seed(seed: u32) -> usize {
    let mut kept = None;
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        let (run, has_plugin) = launch(seed);
        check(kept.insert(run), has_plugin)
    }));
    outcome.unwrap_or_else(|panic| {
        if let Some(run) = kept {
            eprintln!("{}\nits files are in {}", run.run, run.sandbox.keep().display());
        }
        eprintln!("seed {seed} failed; run it again with ROCSCOPE_STRESS_SEED={seed}");
        resume_unwind(panic)
    })
}

/// Returns the run, and whether it had a plugin.
fn launch(seed: u32) -> (Outcome, bool) {
    let mut random = fastrand::Rng::with_seed(seed.into());
    let library = Program::new("harmless/constructor.c").with_roctx().flag("-DLIBRARY");
    let stress = Program::new("harmless/stress.c").with_roctx().flag("-rdynamic");
    let mut command = std::process::Command::new(stress.build());
    command.arg(seed.to_string());
    command.args(["simulator/kernels.cl", "simulator/other_kernels.cl"].map(program));
    command.arg(library.shared_library().build()).arg(rocscope());

    let mut scenario = quietly(command).gpus(1).flag("--sys-trace");
    let mut one_in_three = || random.u8(..3) == 0;
    for flag in ["--args", "--kernel-rename"] {
        if one_in_three() {
            scenario = scenario.flag(flag);
        }
    }
    let has_plugin = one_in_three();
    if has_plugin {
        scenario = scenario.probe("blocking");
    }
    (scenario.finish(), has_plugin)
}

fn check(run: &Outcome, has_plugin: bool) -> usize {
    let has_died = run.stdout.contains("dies: ");
    let signal = match run.number(if has_died { "dies" } else { "lives" }) {
        0 => libc::SIGKILL,
        1 => libc::SIGABRT,
        3 => libc::SIGSEGV,
        _ => 0,
    };
    // The launcher ends as the program did, or as a shell reports that.
    let status = run.status;
    let ended_by = status.signal().or(status.code().map(|code| code % 128));
    assert_eq!(ended_by, Some(signal));

    let tally = Tally::read(run.sandbox.root());
    let (parents, children): (Vec<Trace>, Vec<Trace>) =
        run.traces().into_iter().partition(|trace| trace.ledger.account(Domain::Hsa).is_some());
    let [trace] = &parents[..] else { panic!("{} processes used HSA", parents.len()) };

    check_markers(trace, &tally);
    check_ticks(trace, &tally, has_plugin);
    check_gpu_work(trace, &tally, &trace.journal().rows);
    check_children(&children, &tally);
    if !has_died {
        // Only a cancelled step leaves anything open, which is its range.
        let cancelled = tally.steps().filter(|(_, verdict)| *verdict == Verdict::Open).count();
        let is_range = |open: Record<'_>| open.text().starts_with("range ");
        assert!(trace.unfinished.iter().all(|open| is_range(open.as_record())));
        let unfinished: u64 = trace.ledger.accounts.iter().map(|account| account.unfinished).sum();
        assert!(unfinished <= cancelled as u64, "{:?}", trace.ledger);
    }
    tally.steps().filter(|(_, verdict)| *verdict == Verdict::Recorded).count()
}

fn check_markers(trace: &Trace, tally: &Tally) {
    let mut of_steps = BTreeMap::new();
    let mut of_loads = 0;
    for (text, count) in trace.marker_counts() {
        match text.split_once(' ') {
            Some((kind @ ("range" | "started" | "mark"), step)) => {
                of_steps.insert((kind, step.trim().parse::<u64>().unwrap()), count);
            }
            Some(("in", "a constructor")) => of_loads = count,
            _ => assert!(["tick", ""].contains(&text), "an unknown marker {text:?}"),
        }
    }
    for (step, verdict) in tally.steps() {
        for kind in ["range", "started", "mark"] {
            let count = of_steps.remove(&(kind, step)).unwrap_or(0);
            assert!(verdict.allows(count), "{kind} {step} is {verdict:?}, and has {count} records");
        }
    }
    assert!(of_steps.is_empty(), "markers of no step: {of_steps:?}");
    tally.loads.assert_allows(of_loads, MARKS_OF_A_LOAD, "constructors' marks");
    let calls = trace.count(HsaOp::StatusString);
    tally.step_count().assert_allows(calls, CALLS_IN_A_STEP, "the steps' calls");
}

/// Each tick makes a mark and a call, and those are the only events that may be lost.
fn check_ticks(trace: &Trace, tally: &Tally, has_plugin: bool) {
    let marks = trace.marker_counts().get("tick").copied().unwrap_or(0);
    // A mark that a plugin misses is counted during a pause too.
    let left_out = if has_plugin { 0 } else { tally.ticks.left_out };
    let counted_marks = marks + trace.noted_in(Domain::Marker, Reason::REENTERED);
    Count { left_out, ..tally.ticks }.assert_allows(counted_marks, 1, "ticks' marks");
    let calls = trace.count(HsaOp::SystemGetInfo) + trace.noted_in(Domain::Hsa, Reason::REENTERED);
    tally.ticks.assert_allows(calls, 1, "ticks' calls");
    assert_eq!(
        trace.noted_in(Domain::KernelDispatch, Reason::REENTERED)
            + trace.noted_in(Domain::Memory, Reason::REENTERED),
        0
    );
}

/// A step's copy has height 0, and its kernels the heights from 1.
type WorkId = (u64, u32);

fn check_gpu_work(trace: &Trace, tally: &Tally, journal: &[Row]) {
    let mut traced = BTreeMap::<WorkId, Record<'_>>::new();
    for record in trace.records() {
        let id = match (record.payload::<Dispatch>(), record.payload::<MemoryCopy>()) {
            (Some(kernel), _) => (kernel.grid_work_items.x.into(), kernel.grid_work_items.y),
            (_, Some(copy)) => (copy.bytes, 0),
            (None, None) => continue,
        };
        assert!(traced.insert(id, record).is_none(), "{record:?} is there twice");
    }
    // The runtime uploads code by kernels of its own, whose copies are none of the steps'.
    let is_by_kernel = |copy: &Row| copy.hsa_queue.is_some();
    let mut executed = BTreeMap::<WorkId, &Row>::new();
    for row in journal.iter().filter(|row| row.end.is_some()) {
        match row.kind {
            Kind::Kernel => executed.insert((row.grid[0].into(), row.grid[1]), row),
            Kind::Copy if !is_by_kernel(row) => executed.insert((row.bytes, 0), row),
            _ => None,
        };
    }
    for (step, verdict) in tally.steps() {
        let first_height = u32::from(!step.is_multiple_of(STEPS_FOR_A_COPY));
        for id in (first_height..=1 + step as u32 % 4).map(|height| (step, height)) {
            let (record, row) = (traced.remove(&id), executed.get(&id));
            assert!(verdict.allows(record.is_some().into()), "{id:?} is {verdict:?}: {record:?}");
            assert!(row.is_some() || verdict == Verdict::Open, "{id:?} is not in the journal");
            if let Some((record, row)) = record.zip(row) {
                let is_exact = record.start_ns().abs_diff(row.start) <= TOLERANCE_NS
                    && record.end_ns().abs_diff(row.end.unwrap()) <= TOLERANCE_NS;
                let (kernel, copy) = (record.payload::<Dispatch>(), record.payload::<MemoryCopy>());
                assert!(is_exact, "{record:?}\n{kernel:?} {copy:?}\n{row:?}");
            }
        }
    }
    assert!(traced.is_empty(), "work of no step: {traced:?}");
}

fn check_children(children: &[Trace], tally: &Tally) {
    assert_eq!(children.len() as u64, tally.children);
    let whole = BTreeMap::from([("child", MARKS_OF_A_CHILD)]);
    let recorded: Vec<_> =
        children.iter().map(Trace::marker_counts).filter(|it| !it.is_empty()).collect();
    assert_eq!(recorded, vec![whole; tally.recorded_children as usize]);
}

/// Whether the trace is to have a step's events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verdict {
    /// The step was cancelled, or the process died in it.
    Open,
    Recorded,
    LeftOut,
    /// Recording was switched during the step.
    Either,
}

impl Verdict {
    fn allows(self, records: u64) -> bool {
        match self {
            Self::Recorded => records == 1,
            Self::LeftOut => records == 0,
            Self::Open | Self::Either => records <= 1,
        }
    }
}

/// How often something was begun, and how often it ended with recording on or off throughout.
#[derive(Clone, Copy, Debug)]
struct Count {
    begun: u64,
    recorded: u64,
    left_out: u64,
}

impl Count {
    #[track_caller]
    fn assert_allows(self, events: u64, events_of_each: u64, what: &str) {
        let bounds = self.recorded * events_of_each..=(self.begun - self.left_out) * events_of_each;
        assert!(bounds.contains(&events), "{what}: {events} are not within {bounds:?}");
    }
}

/// The program's own account.
struct Tally {
    ticks: Count,
    loads: Count,
    children: u64,
    recorded_children: u64,
    verdicts: Vec<Verdict>,
}

impl Tally {
    fn read(folder: &Path) -> Self {
        let bytes = std::fs::read(folder.join("tally")).unwrap();
        let mut words = bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        let mut next = || words.next().unwrap();
        let mut count = || Count { begun: next(), recorded: next(), left_out: next() };
        let (ticks, loads) = (count(), count());
        let (children, recorded_children, steps) = (next(), next(), next());
        let kinds = [Verdict::Open, Verdict::Recorded, Verdict::LeftOut, Verdict::Either];
        let verdicts = words.skip(1).take(steps as usize).map(|word| kinds[word as usize]);
        Self { ticks, loads, children, recorded_children, verdicts: verdicts.collect() }
    }

    fn steps(&self) -> impl Iterator<Item = (u64, Verdict)> {
        (1..).zip(self.verdicts.iter().copied())
    }

    fn step_count(&self) -> Count {
        let count = |kind| self.verdicts.iter().filter(|verdict| **verdict == kind).count() as u64;
        Count {
            begun: self.verdicts.len() as u64,
            recorded: count(Verdict::Recorded),
            left_out: count(Verdict::LeftOut),
        }
    }
}
