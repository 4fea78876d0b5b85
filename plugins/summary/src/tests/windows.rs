//! Reports on a part of a run.

use std::ops::Range;

use super::*;
use crate::Window;

pub(super) fn report_on(mut program: Program, spans: &[Range<u64>]) -> Report {
    let keeper = Harness::<Summary>::start(&[]).unwrap();
    std::fs::create_dir_all(keeper.output_folder()).unwrap();
    let file = keeper.output_folder().join("windows");
    let window =
        Window { times: spans.to_vec(), launches: Some(spans.to_vec()), ..Window::default() };
    std::fs::write(&file, serde_json::to_string(&[window]).unwrap()).unwrap();
    program.sort();
    serde_json::from_str(&program.output(&[("windows", file.to_str().unwrap()), ("json", "yes")]))
        .unwrap()
}

#[test]
fn a_windows_idle_time_runs_from_its_start_to_its_end_and_not_between_its_parts() {
    let (mut program, mut spans) = (Program::new(), Vec::new());
    for _ in 0..3 {
        let start = program.now;
        program.range("load", |program| program.compute(40 * MS));
        program.launch("work", 2 * MS);
        program.wait(HipOp::DeviceSynchronize, 0);
        program.range("log", |program| program.compute(7 * MS));
        spans.push(start..program.now);
        program.range("elsewhere", |program| program.compute(500 * MS));
    }
    let report = report_on(program, &spans);
    let load_ns = 3 * (40 * MS + Program::LAUNCH_NS);
    assert_eq!(
        charged(&report),
        [(Cause::OwnCode, "load", load_ns), (Cause::OwnCode, "log", 21 * MS)]
    );
    assert_eq!([report.gpus[0].busy_ns, report.gpus[0].idle_ns], [6 * MS, load_ns + 21 * MS]);
    assert_eq!(report.findings[0].name.as_deref(), Some("load"));
}

#[test]
fn earlier_work_keeps_the_gpu_busy_in_a_window_but_is_not_in_its_tables() {
    let mut program = Program::new();
    program.launch("earlier", 30 * MS);
    program.compute(10 * MS);
    let start = program.now;
    program.launch("work", 2 * MS);
    program.wait(HipOp::DeviceSynchronize, 0);
    let span = start..program.now;
    let report = report_on(program, &[span]);
    assert_eq!([report.gpus[0].busy_ns, report.gpus[0].idle_ns], [22 * MS, 0]);
    assert_eq!(Vec::from_iter(report.kernels.iter().map(|kernel| &kernel.name)), ["work"]);
}
