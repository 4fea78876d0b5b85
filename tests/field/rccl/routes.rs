//! The routes by which a program reaches RCCL's functions.

use std::os::unix::fs::symlink;

use rocscope_plugin::RcclOp;
use rocscope_tests::rccl::assert_has_both_calls;
use rocscope_tests::{CommandExt, rocscope};

use crate::case::Case;

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/programs/ways_in/rccl_routes.c");
const LIBRARY: &str = "/usr/lib/x86_64-linux-gnu/librccl.so.1";

fn compiled(name: &str) -> Case {
    Case::new("rccl", name)
        .prepare(&format!("clang-22 {SOURCE} -o routes"))
        .prepare(&format!("clang-22 -DLINKED {SOURCE} -lrccl -o linked"))
}

#[test]
fn a_call_is_traced_whether_rccl_is_linked_opened_or_registered() {
    let case = compiled("routes");
    symlink(LIBRARY, case.path("libframework.so")).unwrap();
    for (stage, command_line) in [
        ("by-linking", "./linked"),
        ("by-opening", "./routes open librccl.so.1"),
        ("by-table", "./routes table ./libframework.so"),
    ] {
        let (run, traces) = case.run_once(stage, "--rccl-trace --args", command_line);
        assert_has_both_calls(&run, &traces[0]);
    }
}

#[test]
fn every_function_that_rccl_exports_is_an_operation_and_is_wrapped() {
    let case = compiled("exports");
    let symbols =
        case.enter("symbols").args(["nm", "--dynamic", "--defined-only", LIBRARY]).run().success();
    let functions = symbols.stdout.lines().filter_map(|line| Some(line.split_once(" T ")?.1));
    let names = Vec::from_iter(
        functions.filter(|name| name.starts_with("nccl") || name.starts_with("msccl")),
    );
    assert!(names.len() >= 45, "{names:?}");

    let mut command = case.enter("owners");
    command.arg(rocscope()).args(["run", "-q", "--", "./routes", "owners", LIBRARY]).args(&names);
    let run = command.run().success();
    assert_eq!(run.stdout.lines().count(), names.len());
    for (name, line) in names.into_iter().zip(run.stdout.lines()) {
        assert!(RcclOp::from_name(name).is_some(), "{name} has no bindings");
        assert!(line.contains("librocscope"), "{line}");
    }
}
