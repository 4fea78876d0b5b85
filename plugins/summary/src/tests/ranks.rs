//! Several processes, merged from their digests.

use super::*;

/// The report of these programs as the processes of one run.
pub(super) fn merged(programs: impl IntoIterator<Item = Program>) -> Report {
    let keeper = Harness::<Summary>::start(&[]).unwrap();
    let folder = keeper.output_folder();
    std::fs::create_dir_all(&folder).unwrap();
    let mut files = Vec::new();
    for mut program in programs {
        let file = folder.join(files.len().to_string());
        program.sort();
        program.output(&[("digests", file.to_str().unwrap())]);
        files.push(file);
    }
    let list = folder.join("list");
    std::fs::write(&list, serde_json::to_string(&files).unwrap()).unwrap();
    let json = Program::new().output(&[("merge", list.to_str().unwrap()), ("json", "yes")]);
    serde_json::from_str(&json).unwrap()
}

/// A rank of 20 steps, each of a kernel, the host's own code and a collective.
fn rank(
    start: impl FnOnce(&mut Program),
    [compute_ms, host_ms, collective_ms]: [u64; 3],
) -> Program {
    let mut program = Program::new();
    start(&mut program);
    for _ in 0..20 {
        program.launch("gemm", compute_ms * MS);
        program.wait(HipOp::DeviceSynchronize, 0);
        program.compute(host_ms * MS);
        program.launch("ncclDevKernel", collective_ms * MS);
        program.wait(HipOp::DeviceSynchronize, 0);
    }
    program
}

fn slowest(steps: &[[u64; 3]]) -> Option<usize> {
    merged(steps.iter().map(|step| rank(|_| (), *step))).ranks.unwrap().slowest
}

#[test]
fn the_slowest_rank_is_the_one_that_the_others_wait_for() {
    let ranks =
        merged([[60, 0, 40], [62, 0, 38], [90, 0, 10]].map(|it| rank(|_| (), it))).ranks.unwrap();
    assert_eq!(ranks.slowest, Some(2));
    assert!(ranks.text.contains("90.0 ms a step in kernels"), "{}", ranks.text);
    let gemm = ranks.kernels.iter().find(|spread| spread.name == "gemm").unwrap();
    assert_eq!([gemm.min_ns, gemm.median_ns, gemm.max_ns], [60, 62, 90].map(|ms| 20 * ms * MS));
    assert_eq!((gemm.fastest, gemm.slowest), (0, Some(2)));
    // Its host is slow, so it is the last to reach each collective.
    assert_eq!(slowest(&[[60, 0, 40], [60, 35, 5], [60, 0, 40]]), Some(1));
}

#[test]
fn no_rank_is_the_slowest_by_a_tie_by_starting_first_or_by_its_start_up() {
    assert_eq!(slowest(&[[60, 0, 40]; 3]), None);
    assert_eq!(slowest(&[[60, 0, 40], [60, 0, 40], [90, 0, 10], [90, 0, 10]]), None);
    let early: fn(&mut Program) = |program| {
        program.launch("gemm", MS);
        program.compute(600 * MS);
    };
    let preparing: fn(&mut Program) = |program| program.launch("initialize", 900 * MS);
    for start in [early, preparing] {
        let late = rank(|program| program.compute(600 * MS), [5, 0, 1]);
        let ranks = merged([rank(start, [5, 0, 1]), late]).ranks.unwrap();
        assert_eq!(ranks.slowest, None, "{}", ranks.text);
    }
}

#[test]
fn no_rank_is_the_slowest_for_waking_up_later_from_each_short_step() {
    let waking = |host_ns: u64| {
        let mut program = Program::new();
        for _ in 0..40 {
            program.launch("gemm", MS);
            program.wait(HipOp::DeviceSynchronize, 0);
            program.compute(host_ns);
        }
        program
    };
    let slowest = |host_ns: u64| merged([waking(host_ns), waking(0)]).ranks.unwrap().slowest;
    assert_eq!([slowest(150_000), slowest(250_000)], [None, Some(0)]);
}

#[test]
fn an_outlier_is_told_of_the_rank_that_was_late_and_not_of_those_that_waited() {
    let report = merged((0..3).map(|rank| {
        let mut program = Program::new();
        for step in 0..20 {
            program.range(&format!("step {step}"), |program| {
                let late_ns = if step == 7 { 20 * MS } else { 0 };
                program.compute(if rank == 1 { late_ns } else { 0 });
                program.launch("gemm", 2 * MS);
                program.launch("ncclDevKernel", MS + if rank == 1 { 0 } else { late_ns });
                program.wait(HipOp::DeviceSynchronize, 0);
            });
        }
        program
    }));
    let outliers = report.steps.unwrap().outliers;
    assert_eq!(Vec::from_iter(outliers.iter().map(|it| (it.number, it.process))), [(7, 1)]);
    assert_eq!((report.kernels.len(), report.kernels[0].times.count), (2, 60));
}
