//! A sanitizer finds in a traced program what it finds in the untraced one, and no more.

use std::process::Command;

use rocscope_tests::{Program, Scenario};

use crate::quietly;

fn sanitized(flags: &[&str], fault: &str) -> Scenario {
    let program = Program::new("harmless/clean.c").with_roctx();
    let program = flags.iter().fold(program, |program, flag| program.flag(*flag));
    let mut command = Command::new(program.build());
    // It would sleep for a second at each exit.
    command.arg(fault).env("TSAN_OPTIONS", "atexit_sleep_ms=0");
    quietly(command)
}

#[track_caller]
fn check(flags: &[&str], probes: &[&str], fault: &str, report: &str) {
    let clean = probes.iter().copied().fold(sanitized(flags, ""), Scenario::probe).succeed();
    assert!(!clean.stderr.contains("Sanitizer"), "{clean}");
    let markers: u64 =
        clean.traces().iter().map(|it| it.marker_counts().values().sum::<u64>()).sum();
    assert_eq!(markers, 2 * (10_000 + 100) + 1);

    let faulty = sanitized(flags, fault).finish();
    assert!(faulty.stderr.contains(report) && !faulty.status.success(), "{faulty}");
}

#[test]
fn the_address_sanitizer_passes_a_clean_program_and_still_finds_a_leak() {
    for runtime in ["-O1", "-static-libasan"] {
        check(&["-fsanitize=address", runtime], &["blocking"], "leak", "detected memory leaks");
    }
}

#[test]
fn the_leak_sanitizer_passes_a_clean_program_and_still_finds_a_leak() {
    // GCC 12's static runtime of this one does not start on glibc 2.36, traced or not.
    check(&["-fsanitize=leak"], &["blocking"], "leak", "detected memory leaks");
}

#[test]
fn the_thread_sanitizer_passes_a_clean_program_and_still_finds_a_race() {
    check(&["-fsanitize=thread"], &["blocking"], "race", "data race");
    check(&["-fsanitize=thread", "-static-libtsan"], &[], "race", "data race");
}
