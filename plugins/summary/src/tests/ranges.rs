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

#[test]
fn a_range_that_calls_itself_counts_once_and_has_its_median_and_maximum() {
    fn descend(program: &mut Program, depth: u64) {
        program.range("solve", |program| {
            program.launch("relax", MS);
            program.wait(HipOp::DeviceSynchronize, 0);
            if depth > 0 {
                descend(program, depth - 1);
            }
        });
    }
    let mut program = Program::new();
    [4, 0, 0].into_iter().for_each(|depth| descend(&mut program, depth));
    let report = program.report();
    let (solve, top, level_ns) =
        (&report.ranges[0], &report.range_tree[0], MS + Program::LAUNCH_NS);
    assert_eq!([solve.times.count, solve.times.total_ns, solve.gpu_ns], [7, 7 * level_ns, 7 * MS]);
    assert!(
        top.median_ns.abs_diff(level_ns) < level_ns / 100 && top.max_ns == 5 * level_ns,
        "{top:?}"
    );
}

#[test]
fn rocblass_ranges_are_grouped_by_shape_and_the_one_with_most_work_comes_first() {
    let mut program = Program::new();
    for (call, rows) in (0..).zip((1..=40).chain([18; 40])) {
        let text = format!(
            "rocblas_sgemm,N,N,512,{},256,{:#x},512",
            64 * rows,
            0x7f00_0000_0000_u64 + call
        );
        program.range(&text, |program| {
            program.compute(if call == 0 { 700 * MS } else { 10 * US });
            program.launch("gemm", 20 * MS);
        });
        program.range(&format!("rocblas_set_stream,{call:#x}"), |program| program.compute(5 * US));
    }
    let report = program.report();
    let common = report.range_tree.iter().find(|node| node.count > 1).unwrap();
    assert_eq!((&*common.name, common.count), ("rocblas_sgemm,N,N,512,1152,256,512", 41));
    assert_eq!((report.ranges.len(), &report.range_tree[0]), (41, common));
}

#[test]
fn a_range_keeps_its_work_however_many_ranges_end_before_that_does() {
    for has_calls in [true, false] {
        let mut program = Program::new();
        program.range("outer", |program| {
            program.range("launching", |program| {
                program.launch("quick", 10 * US);
                program.launch("slow", 9000 * MS);
            });
            program.compute(US);
            let start = program.now;
            program.launch("slow", MS);
            program.compute(US);
            let started = program.record(MarkerCoreOp::RangeStartA, start, program.now);
            program.records.push(started.with_field(PARENT, program.range_id).with_text("started"));
        });
        (0..70_000).for_each(|_| program.range("poll", |program| program.compute(US)));
        if !has_calls {
            program.records.retain(|record| record.as_record().domain() != Domain::Hip);
        }
        let report = program.report();
        let launches =
            |name: &str| report.range_tree.iter().find(|it| it.name == name).unwrap().launches;
        assert_eq!(["outer", "launching", "started"].map(launches), [3, 2, 1], "{has_calls}");
    }
}

#[test]
fn short_lived_threads_change_neither_the_causes_of_idle_time_nor_the_tree() {
    let of_main_thread = |helpers: u32| {
        let mut program = Program::new();
        program.launch("work", MS);
        for _ in 0..5 {
            program.range("decode", |program| program.compute(40 * MS));
            program.range("log", |program| program.compute(40 * MS));
            program.range("launching", |program| program.launch("work", 20 * MS));
            program.wait(HipOp::DeviceSynchronize, 0);
        }
        let (end, each_ns) = (program.now, program.now / u64::from(helpers + 1));
        program.now = MS;
        for thread in 0..helpers {
            program.thread = 2 + thread;
            program.range("helper", |program| program.compute(each_ns.min(end - program.now)));
        }
        let report = program.report();
        let idle =
            Vec::from_iter(charged(&report).into_iter().map(|(_, name, ns)| (name.to_owned(), ns)));
        (idle, report.range_tree.iter().map(|node| node.launches).sum::<u64>())
    };
    assert_eq!(of_main_thread(30_000), of_main_thread(0));
}

#[test]
fn ranges_keep_their_work_among_700_live_threads() {
    let mut program = Program::new();
    for turn in 0..700 * 20 {
        program.thread = 1 + turn % 700;
        // The kernels fall ever further behind their ranges.
        program.range("work", |program| program.launch("gemm", 50 * US));
    }
    let report = program.report();
    let tree = report.range_tree.iter().map(|node| (node.count, node.launches, node.gpu_ns));
    assert_eq!(Vec::from_iter(tree), [(14_000, 14_000, 14_000 * 50 * US)]);
    assert_eq!(report.critical_path.unwrap().parts[0].total_ns, 14_000 * 50 * US);
}
