//! Several copies of one runtime in a process, such as a wheel's beside the system's.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use rocscope_plugin::{Domain, Reason};
use rocscope_tests::{Finished, Scenario, Trace, libroctx64, program, rocm};

use crate::register::registering;

/// Runs the program on a library and on further copies of it, which are named as in a wheel.
fn on_copies(runtime: &str, library: &Path, count: usize) -> (Finished, Trace) {
    let folder = tempfile::tempdir().unwrap();
    let name = library.file_name().unwrap().to_str().unwrap();
    let mut paths = vec![library.to_owned()];
    for copy in 1..count {
        paths.push(folder.path().join(name.replacen(".so", &format!("-{copy}.so"), 1)));
        fs::copy(library, &paths[copy]).unwrap();
    }
    let command = rocm().command(program("ways_in/several_copies.c"));
    Scenario::from(command).args([runtime]).args(paths).pass()
}

fn on_hip(count: usize) -> Trace {
    on_copies("hip", &rocm().lib.join("libamdhip64.so"), count).1
}

const FILL: [&str; 4] = ["hipMalloc", "hipStreamCreate", "hipMemsetAsync", "hipStreamSynchronize"];

#[test]
fn each_copy_of_hip_has_its_calls_streams_and_kernels_also_once_opened_again() {
    for count in [2, 4] {
        let trace = on_hip(count);
        let errors = ["hipSetDevice", "hipPeekAtLastError", "hipPeekAtLastError"];
        let names = vec!["hipGetErrorName"; count];
        let expected = [&names[..], &FILL, &FILL, &errors, &["hipDeviceSynchronize"]].concat();
        assert_eq!(Vec::from_iter(trace.hip().iter().map(|call| &call.function)), expected);

        trace.assert_matches_journal();
        let dispatches = trace.dispatches();
        let fills = trace.hip().iter().filter(|call| call.function == "hipMemsetAsync");
        let expected = BTreeSet::from_iter(fills.map(|call| call.correlation).zip([1, 2]));
        let kernels = trace.kernels().iter();
        let origins = kernels.map(|row| (row.correlation, dispatches[&row.dispatch].stream_id));
        assert_eq!(BTreeSet::from_iter(origins), expected);
        assert_eq!(
            trace.noted(Reason::UNTRACED_COPY_OF_RUNTIME) + trace.noted(Reason::NO_TABLE),
            0
        );
    }
}

#[test]
fn a_fifth_copy_of_hip_is_in_the_ledger_and_its_kernels_are_still_traced() {
    let trace = on_hip(5);
    assert_eq!(trace.noted(Reason::UNTRACED_COPY_OF_RUNTIME), 1);
    assert_eq!(trace.hip().iter().filter(|call| call.function == "hipMalloc").count(), 1);
    assert_eq!(trace.assert_matches_journal().len(), 2);
}

#[test]
fn each_copy_of_either_roctx_has_its_own_ranges_also_once_opened_again() {
    for library in [libroctx64(), &registering("tracing/rocprofiler-sdk-roctx.c")] {
        let (_, trace) = on_copies("roctx", library, 3);
        assert_eq!((trace.markers().len(), trace.unfinished_in(Domain::Marker)), (4, 0));
        let row = |text: &str| trace.markers().iter().find(|row| row.function == text).unwrap();
        assert!(
            row("a").encloses(row("b")) && row("b").encloses(row("c")),
            "{:?}",
            trace.markers()
        );
        assert!(row("opened again").start >= row("a").end);
    }
}

#[test]
fn a_second_running_rocr_is_in_the_ledger() {
    let (run, trace) = on_copies("hsa", &rocm().lib.join("libhsa-runtime64.so.1"), 2);
    // Copies of 6.1 share the library that talks to the driver, so the second cannot start.
    let (started, untraced) =
        if rocm().lib.join("libhsakmt.so.1").exists() { ("1\n0\n", 0) } else { ("1\n1\n", 1) };
    assert_eq!(run.stdout, started);
    assert_eq!(trace.noted(Reason::UNTRACED_COPY_OF_RUNTIME), untraced);
}
