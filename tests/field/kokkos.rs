//! `--kokkos-trace` on Debian's current Kokkos. It has no GPU back end, so the common checks of kernels
//! do not apply. `tests/tracing/kokkos.rs` ties GPU work to the ranges.

use rocscope_tests::CommandExt;
use rocscope_tests::kokkos::assert_has_annotations;

use crate::case::Case;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/programs/tracing");

#[test]
fn a_users_tool_sees_what_it_sees_untraced_and_no_more_fences() {
    let tool = format!("gcc -O1 -shared -fPIC {SOURCES}/kokkos_tool.c");
    let case = Case::new("kokkos", "tools")
        .env("OMP_PROC_BIND", "false")
        .env("OMP_NUM_THREADS", "2")
        .prepare(&format!(
            "g++ -std=c++20 -fopenmp -I/usr/include/kokkos {SOURCES}/kokkos_steps.cpp -lkokkoscore -o steps"
        ))
        .prepare(&format!("{tool} -o all.so"))
        .prepare(&format!("{tool} -DONLY_FENCES -o fences.so"));

    let commands = [
        ("none", "./steps", "sum 28"),
        ("variable", "env KOKKOS_TOOLS_LIBS=./all.so ./steps", "tool: begin sum"),
        ("old-variable", "env KOKKOS_PROFILE_LIBRARY=./all.so ./steps", "tool: begin sum"),
        ("flag", "./steps --kokkos-tools-libs=./all.so", "tool: begin sum"),
        (
            "both",
            "env KOKKOS_TOOLS_LIBS=./fences.so ./steps --kokkos-tools-libs=./all.so",
            "tool: begin sum",
        ),
        ("fences", "env KOKKOS_TOOLS_LIBS=./fences.so ./steps", "tool: fence"),
    ];
    for (name, command, expected) in commands {
        let untraced = case.enter(name).args(command.split(' ')).run().success();
        assert!(untraced.stdout.contains(expected), "{untraced}");

        let (traced, traces) = case.run_once(name, "--kokkos-trace", command);
        assert_eq!(traced.stdout, untraced.stdout, "{name}");
        assert_eq!(
            traced.stderr.contains("deprecated"),
            untraced.stderr.contains("deprecated"),
            "{traced}"
        );
        assert_has_annotations(&traces[0]);
    }
}
