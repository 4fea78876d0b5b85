//! The lines that work and idle time are put down to.

use rocscope_plugin::HipOp;

use super::{MS, Program, US};
use crate::report::{Cause, IdlePart, Report, Scope, Site};

fn lines(sites: &[Site]) -> Vec<(u32, u64)> {
    sites.iter().map(|site| (site.line.unwrap(), site.count)).collect()
}

fn part(report: &Report, cause: Cause) -> &IdlePart {
    &report.idle.iter().find(|idle| idle.cause == cause).unwrap().parts[0]
}

/// Each step launches from lines 10 and 11, waits on line 12, and computes. Line 11 launches twice.
fn steps(has_all_stacks: bool) -> Program {
    let mut program = Program::new();
    for step in 0..20 {
        for line in [10, 11, 11] {
            let is_first = step == 0 && line == 10;
            program.line = if has_all_stacks || is_first { line } else { 0 };
            program.launch("gemm", MS);
        }
        program.line = 12;
        program.wait(HipOp::DeviceSynchronize, 100 * US);
        program.compute(5 * MS);
    }
    program
}

#[test]
fn rows_have_their_most_frequent_site_first_and_a_gap_has_those_on_both_sides() {
    let report = steps(true).report();
    assert_eq!(lines(&report.kernels[0].sites), [(11, 40), (10, 20)]);
    assert_eq!(lines(&report.calls[0].sites), [(12, 20)]);
    assert_eq!(lines(&part(&report, Cause::Synchronize).sites), [(12, 19)]);

    let own_code = part(&report, Cause::OwnCode);
    let [gaps] = &own_code.between[..] else { panic!("{own_code:?}") };
    let sides = [&gaps.before, &gaps.after].map(|site| site.as_ref().unwrap().line);
    assert_eq!((sides, gaps.count, gaps.total_ns), ([Some(12), Some(10)], 19, own_code.total_ns));
    let sentence = "That is mostly between train (train.hip:12) and train (train.hip:10).";
    assert!(report.findings[0].text.ends_with(sentence), "{:?}", report.findings);
}

#[test]
fn a_launch_without_a_stack_is_not_given_anothers_site() {
    let report = steps(false).report();
    assert_eq!(lines(&report.kernels[0].sites), [(10, 1)]);
    assert!(report.findings[0].text.ends_with("That is mostly after train (train.hip:12)."));
}

#[test]
fn a_gap_in_a_range_has_its_sites_under_that_ranges_name() {
    let mut program = Program::new();
    for _ in 0..3 {
        program.line = 1;
        program.launch("gemm", MS);
        program.line = 2;
        program.wait(HipOp::DeviceSynchronize, US);
        program.line = 0;
        program.range("load", |program| program.compute(5 * MS));
    }
    let report = program.report();
    let own_code = part(&report, Cause::OwnCode);
    assert_eq!(own_code.name.as_deref(), Some("load"));
    assert_eq!(lines(&own_code.sites), [(1, 2), (2, 2)]);
}

#[test]
fn the_site_of_a_long_warm_up_is_not_given_to_the_steady_steps() {
    let mut program = Program::new();
    for step in 0..20 {
        program.range("step", |program| {
            program.line = if step == 0 { 1 } else { 0 };
            program.launch("gemm", MS);
            program.wait(HipOp::DeviceSynchronize, US);
            program.line = 0;
            program.compute(if step == 0 { 1000 * MS } else { 5 * MS });
            program.launch("gemm", MS);
            program.wait(HipOp::DeviceSynchronize, US);
        });
    }
    let report = program.report();
    let located = report.findings.iter().map(|it| (it.scope, it.text.contains("train.hip:1")));
    assert_eq!(Vec::from_iter(located), [(Scope::Steady, false), (Scope::WarmUp, true)]);
}
