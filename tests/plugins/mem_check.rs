//! The plugin `mem-check`, which the command carries.

use std::sync::LazyLock;

use rocscope_tests::{CommandExt, Outcome, site_line};

use crate::probe::misuse;

static EVERYTHING: LazyLock<Outcome> = LazyLock::new(|| {
    let flags = "-q --plugin mem-check --error-exitcode 5 --args --kernel-args --stacks";
    misuse("everything").flags(flags).finish()
});

/// The findings in some output, each with the lines under it.
fn findings(output: &str) -> Vec<&str> {
    let (_, all) = output.split_once("mem-check: ").unwrap_or_default();
    let mut findings = Vec::from_iter(all.split("mem-check: "));
    // The runtime may print after the count of findings, which is the last.
    if let Some(count) = findings.last_mut() {
        *count = count.lines().next().unwrap_or_default();
    }
    findings
}

#[test]
fn each_misuse_is_found_once_and_fails_the_run() {
    assert_eq!(EVERYTHING.status.code(), Some(5), "{}", *EVERYTHING);
    let found = findings(&EVERYTHING.stderr);
    let expected = [
        "past the end: hipMemcpy writes 1025 bytes from offset 0 of the block of 1024 bytes",
        "past the end: hipMemsetAsync writes 1024 bytes from offset 512 of the block of 1024 bytes",
        "double free: hipFree of the block of 4096 bytes",
        "use after free: kernel scale is given",
        "use after free: kernel clear is given",
        "use after free: kernel scale, node 2 of graph 1, is given",
        "leak: 3000 bytes in 3 blocks, never freed",
        "7 findings, and 4 repeats of them",
    ];
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    for (finding, start) in found.iter().zip(expected) {
        assert!(finding.starts_with(start), "{finding}");
    }
    assert!(found[4].contains(&format!("{} at byte 8 of argument 1", EVERYTHING.value("stale"))));
}

#[test]
fn each_finding_has_the_lines_of_the_use_the_allocation_and_the_free() {
    let expected: [&[&str]; 7] = [
        &["copy", "small"],
        &["fill", "small"],
        &["second free", "stale", "first free"],
        &["pointer", "stale", "first free"],
        &["struct", "stale", "first free"],
        &["capture", "graph's block", "graph's free"],
        &["leak"],
    ];
    let found = findings(&EVERYTHING.stderr);
    for (index, sites) in expected.iter().enumerate() {
        let places = Vec::from_iter(found[index].lines().skip(1));
        assert_eq!(places.len(), sites.len(), "{}", found[index]);
        for (place, site) in places.iter().zip(*sites) {
            let line = site_line("plugins/misuse.hip", site);
            assert!(place.contains(&format!("/misuse.hip:{line} ")), "{site}: {}", found[index]);
        }
    }
}

#[test]
fn a_replay_finds_the_same() {
    let mut replay = EVERYTHING.sandbox.rocscope("replay rocscope-out --plugin mem-check");
    let replay = replay.run().success();
    assert_eq!(findings(&replay.stdout), findings(&EVERYTHING.stderr));
}

#[test]
fn a_freed_pointer_that_no_kernel_follows_is_no_finding_unless_strict() {
    let run = misuse("innocent").flags("-q --plugin mem-check --error-exitcode 5").succeed();
    run.line_with("kernels were given 2 freed pointers that their code never follows");
    run.line_with("mem-check: 0 findings");

    let strict = misuse("innocent").flags("-q --no-record --plugin mem-check:strict").succeed();
    strict.line_with("mem-check: 2 findings");
}
