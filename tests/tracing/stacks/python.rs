//! Python's frames in each version, judged by Python's own tracebacks.

use rocscope_plugin::{Frame, Reason};
use rocscope_tests::{CommandExt, Sandbox, Scenario, eventually, program, rocm, set_up, site_line};

use super::{allocations_of, assert_passes_through, library};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/programs/stacks/frames.py");

fn as_python_prints(frames: &[Frame]) -> String {
    let python = frames.iter().filter(|frame| frame.is_python);
    let print =
        |frame: &Frame| format!("{} {}", frame.function.as_ref().unwrap(), frame.location());
    Vec::from_iter(python.map(print)).join("|")
}

fn check(version: &str, flags: &str) {
    let mut python = rocm().command(set_up(&format!("python-{version}")));
    let sandbox = Sandbox::new();
    // As a package's library it is no site, so the sites are Python's.
    let installed = sandbox.install(&library().build(), "site-packages/liballocate.so");
    python.arg(SCRIPT).arg(installed).arg("hang").env("PYTHONUTF8", "1");
    let mut running = sandbox.launch(&format!("--simulate --sys-trace {flags}"), &python).start();
    running.wait_for_output("waiting");

    // This stack is read by another thread.
    let stuck = format!("main ({SCRIPT}:{})", site_line("stacks/frames.py", "stuck"));
    eventually(|| {
        let status = sandbox.rocscope("status rocscope-out").run();
        status.stdout.contains(&stuck).then_some(()).ok_or_else(|| status.to_string())
    });
    running.signal(libc::SIGTERM);
    let (run, trace) = (running.wait(), sandbox.trace());

    for pages in (101..=107).chain(110..120) {
        let found = allocations_of(&trace, pages);
        let found = Vec::from_iter(found.iter().map(|frames| as_python_prints(frames)));
        assert_eq!(found, run.values(&pages.to_string()), "{pages} pages");
    }
    let order =
        ["inner", "allocate", "allocate", "called_back", "call_back", "calls_native", "main"];
    assert_passes_through(&allocations_of(&trace, 105)[0], &order);
    assert_eq!(trace.noted(Reason::UNKNOWN_PYTHON), 0);
}

#[test]
fn python_3_10() {
    check("3.10", "");
}

#[test]
fn python_3_11() {
    check("3.11", "--stacks");
}

#[test]
fn python_3_12() {
    check("3.12", "");
}

#[test]
fn python_3_13() {
    check("3.13", "--stacks");
}

#[test]
fn python_3_14() {
    check("3.14", "");
}

#[test]
fn an_unknown_version_gives_native_frames_and_says_so() {
    let future = library().flag("-DFUTURE_PYTHON").build();
    let scenario = Scenario::new(program("stacks/native.c")).words("libraries");
    let (run, trace) = scenario.args([future]).pass();
    assert_passes_through(&allocations_of(&trace, 101)[0], &["inner", "allocate", "main"]);
    assert_eq!(trace.noted(Reason::UNKNOWN_PYTHON), 1);
    run.line_with("is not CPython 3.10 to 3.14 with a GIL, so its call stacks have only native");
}
