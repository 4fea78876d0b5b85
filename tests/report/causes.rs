//! Each cause of idle time is planted, and has to be named and sized.
//!
//! No size is assumed, since a loaded machine stretches them all. The program says when it did what
//! was planted, and the simulator's journal when the GPU had nothing to do.

use std::ops::Range;

use rocscope_gpu_sim_interface::journal::Kind;
use rocscope_plugin::MemoryOp;
use rocscope_tests::{Outcome, Scenario, program};
use serde_json::Value;

use crate::planted::{MS, number, planted, row, rows, unwrapped};

/// The runtime's translation of a GPU's times can differ from the journal's by this much.
const TOLERANCE_NS: u64 = 100;

struct Case {
    traced: Outcome,
    report: Value,
    /// From the program's first kernel on.
    gaps: Vec<Range<u64>>,
}

fn length(time: &Range<u64>) -> u64 {
    time.end.saturating_sub(time.start)
}

impl Case {
    fn of(scenario: &str) -> Self {
        Self::run(planted(scenario))
    }

    fn run(scenario: Scenario) -> Self {
        let traced = scenario.succeed();
        let mut work = traced.trace().journal().rows.clone();
        // A copy with an index is part of a kernel, which may be one of ROCr's that no tool sees.
        work.retain(|row| {
            row.kind == Kind::Kernel || row.kind == Kind::Copy && row.index.is_none()
        });
        work.sort_by_key(|row| row.start);
        let is_start_up = |kind, symbol: &str| kind != Kind::Kernel || symbol.starts_with("__amd_");
        let (mut gaps, mut end) = (Vec::new(), None::<u64>);
        for row in work.iter().skip_while(|row| is_start_up(row.kind, &row.symbol)) {
            gaps.extend(end.filter(|end| *end < row.start).map(|end| end..row.start));
            end = end.max(row.end);
        }
        let case = Self { report: traced.sandbox.report_json(), traced, gaps };
        let reported_ns = number(&case.report["gpus"][0]["idle_ns"]) - case.charged(&["start_up"]);
        let tolerance = TOLERANCE_NS * work.len() as u64;
        assert!(reported_ns.abs_diff(case.idle_ns()) <= tolerance, "{}", case.explained());
        case
    }

    /// When the program did what was planted.
    fn stretches(&self) -> Vec<Range<u64>> {
        self.traced.numbers().into_iter().map(|[start, end]| start..end).collect()
    }

    fn idle_ns(&self) -> u64 {
        self.gaps.iter().map(length).sum()
    }

    fn charged(&self, causes: &[&str]) -> u64 {
        let idle = rows(&self.report["idle"]).iter();
        idle.filter(|idle| causes.iter().any(|cause| idle["cause"] == *cause))
            .map(|idle| number(&idle["total_ns"]))
            .sum()
    }

    /// How much of some stretches the GPU was idle.
    fn idle_in(&self, stretches: &[Range<u64>]) -> u64 {
        let in_stretch = |stretch: &Range<u64>| {
            let later = &self.gaps[self.gaps.partition_point(|gap| gap.end <= stretch.start)..];
            let gaps = later.iter().take_while(|gap| gap.start < stretch.end);
            gaps.map(|gap| length(&(gap.start.max(stretch.start)..gap.end.min(stretch.end))))
                .sum::<u64>()
        };
        stretches.iter().map(in_stretch).sum()
    }

    fn explained(&self) -> String {
        let (idle_ns, planted_ns) = (self.idle_ns(), self.idle_in(&self.stretches()));
        format!(
            "{idle_ns} ns idle, {planted_ns} planted, but {:#}\n{}",
            self.report["idle"], self.traced.run
        )
    }

    /// The findings on the steady state. A loaded machine adds others, on stalls and a slow start.
    fn findings(&self) -> Value {
        rows(&self.report["findings"])
            .iter()
            .filter(|it| it["scope"] == "steady")
            .cloned()
            .collect()
    }

    /// The finding of this cause, which the text must have too. Returns its cost, with what the cause
    /// has of any warm-up.
    #[track_caller]
    fn finding(&self, cause: &str, names: &[&str]) -> u64 {
        let findings = self.findings();
        let finding = row(&findings, "cause", cause);
        assert!(names.is_empty() || names.iter().any(|name| finding["name"] == *name), "{finding}");
        let text = unwrapped(&self.traced.sandbox.report());
        for part in ["text", "remedy"] {
            assert!(text.contains(finding[part].as_str().unwrap()), "{finding}\n{text}");
        }
        let is_around_steps =
            |phase: &&Value| phase["name"] == "warm_up" || phase["name"] == "after";
        let phases = rows(&self.report["phases"]).iter().filter(is_around_steps);
        let idle = phases.flat_map(|phase| rows(&phase["idle"])).filter(|it| it["cause"] == cause);
        number(&finding["cost_ns"]) + idle.map(|it| number(&it["total_ns"])).sum::<u64>()
    }

    /// For a fault that takes long: the cost is what was planted, and at most the restarts besides.
    #[track_caller]
    fn assert_planted_size(&self, cost_ns: u64) {
        let planted_ns = self.idle_in(&self.stretches());
        assert!(planted_ns >= 150 * MS, "{}", self.explained());
        // A loaded machine also holds the program up between its calls, which is its own code's time.
        let least_ns = (planted_ns / 10 * 9).saturating_sub(self.charged(&["own_code"]));
        let size =
            least_ns.max(planted_ns / 2)..=self.idle_ns() + TOLERANCE_NS * self.gaps.len() as u64;
        assert!(size.contains(&cost_ns), "{cost_ns}: {}", self.explained());
    }

    /// For a fault in every step of a tight loop: the cost is all the idle time, but for where the
    /// program saw itself held up between two steps, or the simulator was very late.
    #[track_caller]
    fn assert_nearly_all(&self, cost_ns: u64) {
        let stretches = self.stretches();
        let mut held_up = Vec::from_iter(stretches.windows(2).map(|two| two[0].end..two[1].start));
        held_up.retain(|between| length(between) >= 50_000);
        let touches = |gap: &Range<u64>| {
            let first = held_up.partition_point(|each| each.end <= gap.start);
            held_up.get(first).is_some_and(|each| each.start < gap.end)
        };
        let is_excused = |gap: &&Range<u64>| {
            length(gap) >= 10 * MS || gap.start < stretches[0].start || touches(gap)
        };
        let excused_ns: u64 = self.gaps.iter().filter(is_excused).map(length).sum();
        let tolerance = TOLERANCE_NS * self.gaps.len() as u64;
        let size = (self.idle_ns() - excused_ns) / 100 * 95..=self.idle_ns() + tolerance;
        assert!(size.contains(&cost_ns), "{cost_ns} is not in {size:?}: {}", self.explained());
    }
}

#[test]
fn a_clean_program_gets_no_finding() {
    for flags in ["", "--kernel-trace", "--sys-trace"] {
        let case = Case::run(planted("clean").flags(flags));
        assert_eq!(rows(&case.findings()).len(), 0, "{}", case.explained());
        let has_none = rows(&case.report["findings"]).is_empty();
        assert_eq!(case.traced.stderr.contains("No findings"), has_none, "{}", case.traced.run);
        let busy_ns = number(&case.report["gpus"][0]["busy_ns"]);
        assert!(busy_ns.abs_diff(580 * MS) < MS, "{busy_ns}");
    }
}

#[test]
fn a_synchronize_after_every_kernel() {
    for flags in ["", "--sys-trace"] {
        let case = Case::run(planted("synchronize").flags(flags));
        case.assert_nearly_all(case.finding("synchronize", &["hipStreamSynchronize"]));
    }
}

#[test]
fn a_blocking_copy_after_every_kernel() {
    let case = Case::of("blocking_copy");
    case.assert_nearly_all(case.finding("blocking_copy", &["hipMemcpy"]));
}

#[test]
fn kernels_too_short_to_keep_up() {
    let case = Case::of("short_kernels");
    case.assert_nearly_all(case.finding("short_kernels", &["tiny"]));
}

#[test]
fn allocating_in_the_loop() {
    let case = Case::of("allocation");
    case.assert_planted_size(case.finding("allocation", &["hipMalloc", "hipFree"]));
}

#[test]
fn loading_code_in_the_loop() {
    let case = Case::run(planted("code_loading").args([program("simulator/kernels.cl")]));
    case.assert_planted_size(case.finding("code_loading", &["hipModuleLoad", "hipModuleUnload"]));
}

#[test]
fn making_streams_in_the_loop() {
    let case = Case::of("other_calls");
    case.assert_planted_size(case.finding("other_calls", &["hipStreamCreate", "hipStreamDestroy"]));
}

#[test]
fn own_code_in_a_named_range() {
    let case = Case::of("own_code");
    let cost_ns = case.finding("own_code", &["prepare batch"]);
    case.assert_planted_size(cost_ns);
    assert!(cost_ns >= case.idle_in(&case.stretches()) / 10 * 9, "{}", case.explained());
    let step = row(&case.report["range_tree"], "name", "step");
    assert_eq!((number(&step["count"]), number(&step["launches"])), (4, 4));
    assert!(number(&step["gpu_ns"]).abs_diff(8 * MS) <= 4 * TOLERANCE_NS, "{step}");
}

#[test]
fn with_kernels_alone_the_finding_has_the_size_and_says_what_to_add() {
    let case = Case::run(planted("own_code").flags("--kernel-trace"));
    case.assert_planted_size(case.finding("untraced", &[]));
    assert!(case.traced.stderr.contains("add --hip-runtime-trace"), "{}", case.traced.run);
}

#[test]
fn work_that_waits_in_its_stream() {
    let case = Case::of("queued");
    case.assert_planted_size(case.finding("host_function", &[]));
}

#[test]
fn scratch_memory_for_every_launch() {
    let case = Case::of("scratch");
    let granting = row(&case.report["memory_operations"], "name", "scratch-allocate");
    assert_eq!(number(&granting["count"]), 20);
    // A grant's record may end after its kernel has begun, and only idle time is charged.
    let grants = case.traced.trace().records_of(MemoryOp::ScratchAllocate);
    let idle_ns =
        case.idle_in(&Vec::from_iter(grants.map(|grant| grant.start_ns()..grant.end_ns())));
    let difference = case.charged(&["scratch"]).abs_diff(idle_ns);
    assert!(idle_ns > 0 && difference <= 20 * TOLERANCE_NS, "{idle_ns}: {}", case.explained());
}

#[test]
fn a_pause_is_sized_and_is_no_finding() {
    let case = Case::of("paused");
    case.assert_planted_size(case.charged(&["paused"]));
    assert_eq!(rows(&case.findings()).len(), 0, "{}", case.explained());
}
