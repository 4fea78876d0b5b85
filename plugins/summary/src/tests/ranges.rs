//! The tree of ranges.

use super::*;

/// Each node as its indented name, count, host time, GPU time and launches.
fn tree(report: &Report) -> Vec<(String, [u64; 4])> {
    let nodes = report.range_tree.iter().map(|node| {
        let name = " ".repeat(node.depth) + &node.name;
        (name, [node.count, node.host_ns / US, node.gpu_ns / US, node.launches])
    });
    nodes.collect()
}

fn named<const N: usize>(nodes: [(&str, [u64; 4]); N]) -> Vec<(String, [u64; 4])> {
    nodes.map(|(name, figures)| (name.to_owned(), figures)).to_vec()
}

#[test]
fn work_counts_for_the_ranges_around_its_launch_whether_it_ends_before_or_after_them() {
    let mut program = Program::new();
    for _ in 0..3 {
        program.range("step", |program| {
            program.range("forward", |program| {
                program.range("layer", |program| program.launch("gemm", 500 * US));
                program.launch("relu", 20 * US);
            });
            program.range("backward", |program| {
                program.range("layer", |program| {
                    program.launch("gemm", 480 * US);
                    program.wait(HipOp::DeviceSynchronize, 0);
                });
            });
        });
        program.launch("outside", 0);
    }
    let report = program.report();
    let expected = named([
        ("step", [3, 3012, 3000, 9]),
        (" backward", [3, 2988, 1440, 3]),
        ("  layer", [3, 2988, 1440, 3]),
        (" forward", [3, 24, 1560, 6]),
        ("  layer", [3, 12, 1500, 3]),
    ]);
    assert_eq!(tree(&report), expected);
    let layer = report.ranges.iter().find(|range| range.name == "layer").unwrap();
    assert_eq!((layer.times.count, layer.gpu_ns), (6, 2940 * US));
}

#[test]
fn a_started_range_has_the_work_that_its_thread_launched_meanwhile() {
    let mut program = Program::new();
    program.range("outer", |program| {
        program.launch("before", 7 * US);
        program.compute(US);
        let start = program.now;
        program.launch("inside", 100 * US);
        program.compute(6 * US);
        let started = program.record(MarkerCoreOp::RangeStartA, start, program.now);
        program.records.push(started.with_field(PARENT, program.range_id).with_text("request"));
        program.launch("after", 9 * US);
    });
    let expected = named([("outer", [1, 19, 116, 3]), (" request", [1, 10, 100, 1])]);
    assert_eq!(tree(&program.report()), expected);
}

#[test]
fn a_range_that_outlasts_many_retirements_keeps_its_children_and_numbered_names_fold() {
    const STEPS: u64 = 34_000;
    let mut program = Program::new();
    program.range("train", |program| {
        for step in 0..STEPS {
            program.range(&format!("step {step} of 3"), |program| {
                program.range("forward", |program| match step % 1000 {
                    0 => program.launch("gemm", 3 * MS),
                    _ => program.compute(Program::LAUNCH_NS),
                });
            });
        }
    });
    let report = program.report();
    let expected = named([
        ("train", [1, STEPS * 4, 34 * 3000, 34]),
        (" step # of #", [STEPS, STEPS * 4, 34 * 3000, 34]),
        ("  forward", [STEPS, STEPS * 4, 34 * 3000, 34]),
    ]);
    assert_eq!((tree(&report), report.ranges.len()), (expected, 3));
}

#[test]
fn a_few_numbered_names_stay_apart_and_endless_names_share_a_row() {
    let mut program = Program::new();
    (0..3)
        .for_each(|layer| program.range(&format!("layer {layer}"), |program| program.compute(MS)));
    for number in 0..12_000_u32 {
        let letters =
            number.to_string().bytes().map(|digit| char::from(digit + 49)).collect::<String>();
        program.range(&letters, |program| program.compute(US));
    }
    let report = program.report();
    let top = Vec::from_iter(report.ranges.iter().take(4).map(|row| (&*row.name, row.times.count)));
    assert_eq!(top, [("(further names)", 2003), ("layer 0", 1), ("layer 1", 1), ("layer 2", 1)]);
    assert!(report.notes[0].contains("(further names)"), "{:?}", report.notes);
}

#[test]
fn a_range_that_never_ended_is_in_the_tree_with_what_it_holds() {
    let harness = Harness::<Summary>::start(&[("json", "yes")]).unwrap();
    harness.range("never ends", || {
        harness.range("inner", || harness.kernel("work", 5 * US));
        let report: Report = serde_json::from_str(&harness.finish().unwrap()).unwrap();
        let nodes =
            report.range_tree.iter().map(|node| (&*node.name, node.depth, node.open, node.gpu_ns));
        assert_eq!(Vec::from_iter(nodes), [("never ends", 0, 1, 5 * US), ("inner", 1, 0, 5 * US)]);
    });
}
