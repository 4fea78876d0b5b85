//! The flags that choose when to record, which kernels to keep, and what to call them.

use rocscope_plugin::{CopyPath, MarkerCoreOp, SystemOp};
use rocscope_tests::scenarios::hsa;
use rocscope_tests::{Scenario, program};

use super::{completed, count_in, scenario};

#[test]
fn selected_regions_keep_only_what_begins_between_a_resume_and_a_pause() {
    let outcome = completed(scenario("regions").flags("--selected-regions"));
    assert_eq!(outcome.trace().widths(), [2, 12, 4, 14]);
    outcome.trace().assert_matches_journal_where(|width| width % 2 == 0);
    let bytes = Vec::from_iter(outcome.trace().copies().iter().map(|(_, copy)| copy.bytes));
    assert_eq!(bytes, [1_000_002, 1_000_004]);
    let marks = outcome.trace().records_of(MarkerCoreOp::MarkA).map(|mark| mark.text());
    assert_eq!(Vec::from_iter(marks), ["2", "4"]);
    let calls = Vec::from_iter(outcome.trace().hip().iter().map(|call| &call.function));
    assert_eq!(calls, ["hipLaunchKernel", "hipLaunchKernel", "hipMemcpy"].repeat(2));
}

#[test]
fn selected_regions_need_no_marker_trace() {
    let outcome = completed(scenario("regions").flags("--selected-regions --kernel-trace"));
    assert_eq!(
        (outcome.trace().widths(), outcome.trace().markers().len()),
        (vec![2, 12, 4, 14], 0)
    );
}

/// An unbroken series of recorded marks.
#[derive(Debug)]
struct Window {
    /// Since tracing began.
    opened_ms: u64,
    has_last_mark: bool,
}

fn windows(periods: &str, lasting_ms: u32) -> Vec<Window> {
    let traced = Scenario::new(program("events/ticking.c")).args([lasting_ms.to_string()]);
    let outcome = completed(traced.flags(&format!("-P {periods} --collection-period-unit msec")));
    let [count] = outcome.printed("marks")[0];
    let began = outcome.trace().records_of(SystemOp::Process).next().unwrap().start_ns();
    let marks = outcome.trace().markers().iter();
    let marks: Vec<(u64, u64)> =
        marks.map(|row| (row.function.parse().unwrap(), row.start)).collect();
    let window = |marks: &[(u64, u64)]| Window {
        opened_ms: marks[0].1.saturating_sub(began) / 1_000_000,
        has_last_mark: marks[marks.len() - 1].0 == count - 1,
    };
    marks.chunk_by(|one, next| one.0 + 1 == next.0).map(window).collect()
}

/// A busy machine makes a period late and never early, so there are lower bounds only.
#[test]
fn collection_periods_wait_record_repeat_and_end() {
    let windows = windows("500:500:2", 3000);
    let [first, second] = &windows[..] else { panic!("{windows:?}") };
    assert!(first.opened_ms >= 400 && second.opened_ms >= 1400, "{windows:?}");
    assert!(!second.has_last_mark, "{windows:?}");
}

#[test]
fn collection_periods_run_in_turn_and_no_repeats_means_for_ever() {
    let windows = windows("0:300:1 200:200:0", 3000);
    assert!(windows.len() >= 4 && windows[1].opened_ms >= 400, "{windows:?}");
}

#[test]
fn kernels_are_kept_only_inside_a_period() {
    for (period, kept) in [("0:1:1", 1), ("1:1:1", 0)] {
        let flags = format!("-P {period} --collection-period-unit hour");
        let (_, trace) = hsa("one_kernel").flags(&flags).pass();
        assert_eq!((trace.executed().len(), trace.kernels().len()), (1, kept), "{period}");
    }
}

#[test]
fn a_renamed_kernel_takes_the_innermost_pushed_range_and_never_a_mark() {
    let outcome = completed(scenario("streams").flags("--kernel-trace --kernel-rename"));
    let names = Vec::from_iter(outcome.trace().kernels().iter().take(5).map(|row| row.symbol()));
    assert_eq!(names, ["numbered", "outer", "inner", "outer", "numbered"]);
    let report = outcome.sandbox.report();
    assert_eq!(["outer", "inner"].map(|name| count_in(&report, name)), [2, 1]);
}

#[test]
fn patterns_choose_kernels_by_name_or_symbol_and_leave_copies_alone() {
    let cases: [(&str, &[u32]); 3] = [
        ("--kernel-include-regex scale<int>|^numbered$", &[1, 3]),
        ("--kernel-exclude-regex ^_Z5scaleIi|rocclr", &[1, 2]),
        ("--kernel-include-regex scale --kernel-exclude-regex float", &[3]),
    ];
    for (flags, kept) in cases {
        let outcome = completed(scenario("three_kernels").flags(flags));
        assert_eq!(
            (&outcome.trace().widths()[..], outcome.trace().executed().len()),
            (kept, 4),
            "{flags}"
        );
        outcome.trace().assert_matches_journal_where(|width| kept.contains(&width));
        let copies = Vec::from_iter(
            outcome.trace().copies().iter().map(|(_, copy)| (copy.path, copy.bytes)),
        );
        assert_eq!(copies, [(CopyPath::BLIT_KERNEL, 70_001)], "{flags}");
    }
}
