//! A sanitizer finds in a traced program what it finds in the untraced one, and no more.

use std::process::Command;

use rocscope_tests::Program;

use crate::run::{Run, probe};

fn sanitized(flags: &[&str], fault: &str) -> Command {
    let program = Program::new("harmless/clean.c").with_roctx();
    let program = flags.iter().fold(program, |program, flag| program.flag(*flag));
    let mut command = Command::new(program.build());
    // It would sleep for a second at each exit.
    command.arg(fault).env("TSAN_OPTIONS", "atexit_sleep_ms=0");
    command
}

#[track_caller]
fn check(flags: &[&str], plugins: &[&str], fault: &str, report: &str) {
    let clean = Run::passing(plugins, &sanitized(flags, ""));
    assert!(!clean.finished.stderr.contains("Sanitizer"), "{}", clean.finished);
    let markers: u64 = clean.traces().iter().map(|it| it.markers().values().sum::<u64>()).sum();
    assert_eq!(markers, 2 * (10_000 + 100) + 1);

    let faulty = Run::to_its_end(&[], &sanitized(flags, fault)).finished;
    assert!(faulty.stderr.contains(report) && !faulty.status.success(), "{faulty}");
}

#[test]
fn the_address_sanitizer_passes_a_clean_program_and_still_finds_a_leak() {
    for runtime in ["-O1", "-static-libasan"] {
        check(
            &["-fsanitize=address", runtime],
            &[&probe("blocking")],
            "leak",
            "detected memory leaks",
        );
    }
}

#[test]
fn the_leak_sanitizer_passes_a_clean_program_and_still_finds_a_leak() {
    // GCC 12's static runtime of this one does not start on glibc 2.36, traced or not.
    check(&["-fsanitize=leak"], &[&probe("blocking")], "leak", "detected memory leaks");
}

#[test]
fn the_thread_sanitizer_passes_a_clean_program_and_still_finds_a_race() {
    check(&["-fsanitize=thread"], &[&probe("blocking")], "race", "data race");
    check(&["-fsanitize=thread", "-static-libtsan"], &[], "race", "data race");
}
