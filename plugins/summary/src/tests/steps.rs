//! Finding steps, and what they show.

use super::*;
use crate::report::{PartKind, PhaseName, Scope, StepSource, Steps};

/// A step of two kernels of 1 ms each, with a wait for them.
fn train(program: &mut Program) {
    program.launch("forward", MS);
    program.launch("backward", MS);
    program.wait(HipOp::StreamSynchronize, 6 * US);
}

/// What [`train`] takes.
const STEP_NS: u64 = 2 * MS + 10 * US;

fn numbered(count: u64, step: impl Fn(&mut Program, u64)) -> Program {
    let mut program = Program::new();
    (0..count).for_each(|number| program.range(&format!("step {number}"), |it| step(it, number)));
    program
}

fn steps_of(program: Program) -> Steps {
    program.report().steps.expect("there are steps")
}

fn outlier_numbers(steps: &Steps) -> Vec<u64> {
    steps.outliers.iter().map(|outlier| outlier.number).collect()
}

#[test]
fn the_warm_up_and_a_stall_are_told_from_the_typical_step() {
    let build = || {
        numbered(50, |program, number| {
            match number {
                0 => program.call(HipOp::ModuleLoad, 6000 * MS),
                13 => program.range("load", |program| program.compute(50 * MS)),
                _ => {}
            }
            program.call(HipOp::MemcpyAsync, US);
            program.copy_at(4096, program.now, program.now + US);
            train(program);
        })
    };
    let report = build().report();
    let steps = report.steps.as_ref().unwrap();
    assert_eq!((steps.source, steps.name.as_deref()), (StepSource::Ranges, Some("step #")));
    assert_eq!((steps.count, steps.warm_up, steps.median_ns), (50, 1, STEP_NS + US));
    let typical = &steps.typical;
    let holds =
        [typical.kernels, typical.kernel_ns, typical.copies, typical.bytes, typical.synchronizes];
    assert_eq!(holds, [2, 2 * MS, 1, 4096, 1]);
    assert_eq!(
        (outlier_numbers(steps), steps.outliers[0].duration_ns),
        (vec![13], 50 * MS + steps.median_ns)
    );
    let text = "Step 13 took 52.0 ms, against a median of 2.01 ms: 50.0 ms more idle in the program's own code (`load`).";
    assert_eq!(steps.outliers[0].text, text);

    let found =
        Vec::from_iter(report.findings.iter().map(|finding| (finding.scope, finding.cause)));
    assert_eq!(found, [(Scope::Outliers, Cause::OwnCode), (Scope::WarmUp, Cause::CodeLoading)]);
    let text = build().output(&[]);
    assert!(text.lines().nth(1).unwrap().starts_with("A step takes 2.01 ms"), "{text}");
}

#[test]
fn a_stall_at_either_end_of_a_step_is_that_steps_and_one_between_two_is_the_later_ones() {
    let mut program = Program::new();
    for number in 0..30 {
        program.compute(if number == 20 { 10 * MS } else { 0 });
        program.range("iteration", |program| {
            program.compute(if number == 5 { 30 * MS } else { 0 });
            train(program);
            program.compute(if number == 10 || number == 29 { (40 - number) / 2 * MS } else { 0 });
        });
    }
    let steps = steps_of(program);
    assert_eq!(outlier_numbers(&steps), [5, 10, 20, 29]);
    for outlier in &steps.outliers {
        let difference = &outlier.differences[0];
        assert_eq!(difference.part.cause, Some(Cause::OwnCode), "{outlier:?}");
        assert!(difference.extra_ns.abs_diff(outlier.excess_ns) < 20 * US, "{outlier:?}");
    }
}

#[test]
fn where_the_host_runs_ahead_a_step_takes_as_long_as_its_work() {
    let steps = steps_of(numbered(40, |program, number| {
        program.launch("forward", if number == 17 { 9 * MS } else { 3 * MS });
    }));
    assert_eq!((steps.count, steps.median_ns, outlier_numbers(&steps)), (40, 3 * MS, vec![17]));
    assert!(steps.outliers[0].text.ends_with("6.00 ms more in `forward`."), "{:?}", steps.outliers);
}

#[test]
fn the_steps_are_neither_the_epochs_around_them_nor_the_layers_in_them() {
    for (outer, step) in [("epoch", "train"), ("phase", "step")] {
        let mut program = Program::new();
        for epoch in 0..6 {
            program.range(&format!("{outer} {epoch}"), |program| {
                for _ in 0..7 {
                    program.range(step, |program| {
                        (0..48).for_each(|it| {
                            program.range(&format!("layer {it}"), |it| it.launch("gemm", MS))
                        });
                    });
                }
            });
        }
        let report = program.report();
        let steps = report.steps.unwrap();
        assert_eq!(
            (steps.name.as_deref(), steps.count, steps.median_ns),
            (Some(step), 42, 48 * MS)
        );
        // Each layer keeps its own name, in the steps and in the table.
        let layer =
            steps.parts.iter().find(|it| it.part.name.as_deref() == Some("layer 47")).unwrap();
        assert_eq!((layer.part.kind, &layer.gpu_ns[..]), (PartKind::Range, &[MS; 42][..]));
        assert_eq!(
            report.ranges.iter().filter(|range| range.name.starts_with("layer")).count(),
            48
        );
    }
}

#[test]
fn steps_that_a_program_counts_from_1_are_named_by_both_numbers() {
    let mut program = Program::new();
    for number in 1..=20 {
        program.range(&format!("batch {number}"), |program| {
            program.compute(if number == 8 { 9 * MS } else { 0 });
            train(program);
        });
    }
    let text = steps_of(program).outliers.remove(0).text;
    assert!(text.starts_with("Step 7 (`batch 8`) took"), "{text}");
}

/// Tokens of 30 layers and a head, with no ranges. From the third on they may be launched as a graph.
fn tokens(count: u64, with_graph: bool) -> Program {
    let mut program = Program::new();
    program.launch("initialize", MS);
    for token in 0..count {
        program.compute(if token == 9 { 20 * MS } else { 0 });
        let symbols = ["norm", "attend"].repeat(30).into_iter().chain(["head"]);
        for (node, symbol) in (1..).zip(symbols) {
            program.graph = GraphNode::default();
            if with_graph && token >= 2 {
                program.graph = GraphNode { graph_id: 1, node, launch: token - 1 };
            }
            program.launch(symbol, 100 * US);
        }
        program.wait(HipOp::StreamSynchronize, 96 * US);
    }
    program
}

#[test]
fn with_no_ranges_a_step_is_a_launch_of_a_graph_or_a_round_of_kernels() {
    for (with_graph, source) in [(false, StepSource::Kernels), (true, StepSource::Graphs)] {
        let report = tokens(20, with_graph).report();
        let steps = report.steps.unwrap();
        assert_eq!((steps.source, steps.count, steps.median_ns), (source, 20, 6200 * US));
        assert_eq!((steps.typical.kernels, outlier_numbers(&steps)), (61, vec![9]));
        let graphs = report.graphs.iter().map(|it| (it.times.count, it.nodes, it.times.max_ns));
        assert_eq!(
            Vec::from_iter(graphs),
            Vec::from_iter(with_graph.then_some((18, 61, 6100 * US)))
        );
    }
}

#[test]
fn a_first_round_that_lacks_its_host_code_is_not_a_steady_step() {
    let mut program = Program::new();
    for _ in 0..20 {
        program.compute(2 * MS);
        train(&mut program);
    }
    let steps = steps_of(program);
    assert_eq!((steps.source, steps.count, steps.warm_up), (StepSource::Kernels, 20, 1));
    assert!(steps.min_ns > 2 * MS + STEP_NS - 100 * US, "{}", steps.min_ns);
}

#[test]
fn a_graph_of_one_kernel_many_times_over_is_one_step() {
    let mut program = Program::new();
    for launch in 1..=12 {
        for node in 1..=10 {
            program.graph = GraphNode { graph_id: 1, node, launch };
            program.launch("relax", MS);
        }
    }
    let steps = steps_of(program);
    assert_eq!((steps.source, steps.count, steps.median_ns), (StepSource::Graphs, 12, 10 * MS));
}

#[test]
fn a_program_that_repeats_nothing_has_no_steps() {
    let mut program = Program::new();
    for phase in ["read", "solve", "write"] {
        program.range(phase, |program| (0..20).for_each(|_| program.launch(phase, MS)));
    }
    assert_eq!(program.report().steps, None);
}

#[test]
fn drift_is_sized_and_blamed_and_noise_is_neither_drift_nor_outlier() {
    let report = numbered(90, |program, number| {
        program.launch("attend", MS + number * 20 * US);
        train(program);
    })
    .report();
    let drift = report.steps.unwrap().drift.unwrap();
    assert_eq!(drift.last_ns - drift.first_ns, 60 * 20 * US);
    assert!(drift.text.ends_with("Late ones have 1.20 ms more in `attend`."), "{}", drift.text);
    assert_eq!(
        (report.findings[0].scope, report.findings[0].cause),
        (Scope::Drift, Cause::Kernels)
    );

    for seed in 0..10 {
        let random = std::cell::RefCell::new(Rng::with_seed(seed));
        let steps = steps_of(numbered(60, |program, _| {
            program.launch("attend", 5 * MS + random.borrow_mut().u64(..2 * MS));
            train(program);
        }));
        assert_eq!((steps.warm_up, steps.drift, steps.outliers), (0, None, Vec::new()), "{seed}");
    }
}

#[test]
fn findings_come_from_the_steady_state_and_the_start_up_has_its_own() {
    let mut program = Program::new();
    (0..22).for_each(|_| program.call(HipOp::ModuleLoad, 1000 * MS));
    for number in 0..200 {
        program.range("step", |program| {
            program.call(HipOp::Malloc, if number < 2 { 100 * MS } else { 0 });
            program.range("decode", |program| program.compute(2 * MS));
            train(program);
        });
    }
    let report = program.report();
    let [steady, start_up] = &report.findings[..] else { panic!("{:#?}", report.findings) };
    assert_eq!(
        (steady.scope, steady.name.as_deref(), steady.cost_ns / MS),
        (Scope::Steady, Some("decode"), 396)
    );
    assert_eq!(
        (start_up.scope, start_up.cause, start_up.cost_ns / MS / 1000),
        (Scope::StartUp, Cause::CodeLoading, 22)
    );
    assert!(
        start_up.text.starts_with("Start-up took 22.0 s of the run's 23.0 s"),
        "{}",
        start_up.text
    );
}

#[test]
fn a_run_that_is_many_times_the_journal_keeps_exact_counts_and_finds_a_late_outlier() {
    const STEPS: u64 = 60_000;
    for has_ranges in [true, false] {
        let mut program = Program::new();
        for number in 0..STEPS {
            let step = |program: &mut Program| {
                program.compute(if number == 54_321 { 7 * MS } else { 0 });
                train(program);
            };
            if has_ranges { program.range("step", step) } else { step(&mut program) }
        }
        let report = program.report();
        let steps = report.steps.as_ref().unwrap();
        assert_eq!((steps.count, outlier_numbers(steps)), (STEPS, vec![54_321]));
        assert!(steps.median_ns.abs_diff(STEP_NS) < STEP_NS / 100 && steps.sample.len() <= 400);
        assert!(steps.sample.len() > 100 && steps.parts[0].counts == vec![1; steps.sample.len()]);
        let steady = report.phase(PhaseName::Steady).unwrap();
        let idle_ns: u64 = steady.idle.iter().map(|idle| idle.total_ns).sum();
        // Ranges begin before their first kernel, and end after their last.
        let edges_ns = if has_ranges { 10 * US } else { 0 };
        assert_eq!((steady.kernels, idle_ns), (2 * STEPS, report.gpus[0].idle_ns + edges_ns));
    }
}

#[test]
fn a_stall_right_after_a_long_warm_up_is_no_part_of_it() {
    let steps = steps_of(numbered(30, |program, step| {
        program.compute(match step {
            0..7 => 10 * MS,
            7 => 400 * MS,
            _ => 0,
        });
        program.launch("gemm", 2 * MS);
        program.wait(HipOp::DeviceSynchronize, 0);
    }));
    assert_eq!((steps.warm_up, outlier_numbers(&steps)), (7, vec![7]));
}
