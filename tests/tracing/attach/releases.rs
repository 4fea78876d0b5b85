//! The tables of other releases, made from the real ones: shorter, longer, reordered or absent.

use std::fs;
use std::path::Path;

use object::{Object, ObjectSection, ObjectSymbol};
use rocscope_plugin::{Domain, Reason};
use rocscope_tests::queue_method::{Method, WARNING};
use rocscope_tests::scenarios::hsa;
use rocscope_tests::{Finished, Scenario, Trace, program, rocm};

use crate::calls::assert_opened_hip_is_traced;
use crate::register::{opening_hip, registering};

const HIP: &str = "libamdhip64.so";

fn on_hsa(release: &str, scenario: &str, flags: &str) -> (Finished, Trace) {
    let traced = hsa(scenario).env("HSA_TOOLS_LIB", registering("ways_in/other_hsa.c"));
    // The table has to be changed before the tracer sees it.
    let traced = traced.env("HSA_TOOLS_DISABLE_REGISTER", "1");
    traced.env("RELEASE", release).flags(flags).pass()
}

#[test]
fn a_shorter_hsa_table_is_traced_as_far_as_it_goes() {
    let (_, trace) = on_hsa("shorter", "one_kernel", "--sys-trace");
    trace.assert_matches_journal();
    assert!(trace.hsa().iter().any(|call| call.function == "hsa_queue_create"));
    assert_eq!(trace.noted(Reason::UNKNOWN_FUNCTION), 0);
}

#[test]
fn new_hsa_functions_and_the_queues_that_they_make_are_named() {
    let (run, trace) = on_hsa("longer", "one_kernel", "--sys-trace");
    trace.assert_matches_journal();
    assert!(run.stderr.contains(&format!("{}: 3", Reason::UNKNOWN_FUNCTION)), "{run}");
    assert!(run.stderr.contains(&format!("{}: 1", Reason::UNKNOWN_QUEUE)), "{run}");
}

/// One of them may be a new way to copy.
#[test]
fn new_hsa_functions_are_named_when_only_copies_are_traced() {
    let (run, trace) = on_hsa("longer", "one_kernel", "--memory-copy-trace");
    assert_eq!(trace.noted(Reason::UNKNOWN_FUNCTION), 3, "{run}");
}

#[test]
fn an_hsa_table_of_another_major_version_is_left_alone_and_named_once() {
    let (run, trace) = on_hsa("major", "one_kernel", "--sys-trace");
    assert_eq!((trace.executed().len(), trace.kernels().len(), trace.hsa().len()), (1, 0, 0));
    assert!(run.stderr.contains(&format!("{}: 1", Reason::NO_TABLE)), "{run}");
}

#[test]
fn a_runtime_with_a_later_step_is_traced_and_named() {
    let (run, trace) = on_hsa("later", "one_kernel", "");
    trace.assert_matches_journal();
    assert!(run.stderr.contains(&format!("{}: 1", Reason::NEWER_RUNTIME)), "{run}");
}

#[test]
fn a_runtime_that_has_precise_timestamps_is_asked_for_them() {
    let (run, trace) = on_hsa("10.2", "one_kernel", "");
    assert_eq!(run.stdout, "precise timestamps\n");
    assert_eq!(trace.noted(Reason::NEWER_RUNTIME), 0);
}

#[test]
fn the_intercept_method_warns_once_on_the_table_of_7_2() {
    let (run, _) = on_hsa("7.2", "restart", Method::Intercept.flag());
    assert_eq!(run.stderr.matches(WARNING).count(), 1, "{run}");
}

fn on_hip_table(slots: u32) -> Trace {
    let traced = opening_hip().env("SLOTS", slots.to_string());
    traced.preload(&registering("ways_in/other_hip.c")).pass().1
}

#[test]
fn a_shorter_hip_table_is_traced_as_far_as_it_goes() {
    // Its first slots are in alphabetical order, and this ends before the `hipM`s.
    let trace = on_hip_table(200);
    assert_eq!(calls(&trace), ["hipGetDeviceCount", "hipDeviceSynchronize"]);
    trace.assert_matches_journal();
}

#[test]
fn new_hip_functions_are_counted() {
    let trace = on_hip_table(1000);
    assert_opened_hip_is_traced(&trace);
    assert_eq!(trace.noted(Reason::UNKNOWN_FUNCTION), 3);
}

fn calls(trace: &Trace) -> Vec<&str> {
    trace.hip().iter().map(|call| call.function.as_str()).collect()
}

fn on_hip(library: &Path) -> (Finished, Trace) {
    Scenario::from(rocm().command(program("ways_in/hip_by_name.c"))).args([library]).pass()
}

#[test]
fn the_real_hip_is_in_no_doubt_and_is_traced_across_a_reset_and_by_hip_get_proc_address() {
    let (run, trace) = on_hip(&rocm().lib.join(HIP));
    let fill = ["hipMalloc", "hipMemset", "hipDeviceSynchronize"];
    let between = ["hipDeviceReset", "hipRuntimeGetVersion", "hipDriverGetVersion"];
    let find = if run.stdout.is_empty() { &[][..] } else { &["hipGetProcAddress"] };
    assert_eq!(calls(&trace), [&fill, &between, find, &fill].concat());

    trace.assert_matches_journal();
    let fills = trace.hip().iter().filter(|call| call.function == "hipMemset");
    for fill in fills {
        assert!(trace.kernels().iter().any(|kernel| kernel.correlation == fill.correlation));
    }
    assert_eq!(trace.unfinished_in(Domain::KernelDispatch), 0);
    assert_eq!(trace.noted(Reason::DOUBTFUL_FUNCTION) + trace.noted(Reason::NO_TABLE), 0);
}

/// Runs on a copy of the real HIP, in which each first export leads to the code of the second.
fn on_redirected_hip(redirections: &[(&str, &str)]) -> (Finished, Trace) {
    const SYMBOL_BYTES: usize = 24;
    const ADDRESS_OFFSET: usize = 8;
    let real = fs::read(rocm().lib.join(HIP)).unwrap();
    let library = object::File::parse(&*real).unwrap();
    let (table, _) = library.section_by_name(".dynsym").unwrap().file_range().unwrap();
    let symbol = |name| library.dynamic_symbols().find(|each| each.name() == Ok(name)).unwrap();

    let mut copy = real.clone();
    for &(export, code) in redirections {
        let at = table as usize + symbol(export).index().0 * SYMBOL_BYTES + ADDRESS_OFFSET;
        copy[at..at + 8].copy_from_slice(&symbol(code).address().to_le_bytes());
    }
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(HIP), copy).unwrap();
    on_hip(&folder.path().join(HIP))
}

#[test]
fn hip_functions_that_have_changed_places_are_left_alone_and_named() {
    let (one, other) = ("hipRuntimeGetVersion", "hipDriverGetVersion");
    let (run, trace) = on_redirected_hip(&[(one, other), (other, one)]);
    assert!(run.stderr.contains(&format!("{}: 2", Reason::DOUBTFUL_FUNCTION)), "{run}");
    let calls = calls(&trace);
    assert!(calls.contains(&"hipDeviceReset") && !calls.contains(&one) && !calls.contains(&other));
    trace.assert_matches_journal();
}

/// As before 6.1, `hipApiName` here does its work without going through a table.
#[test]
fn with_no_hip_table_all_the_rest_is_traced_and_the_summary_says_so() {
    let (run, trace) = on_redirected_hip(&[("hipApiName", "hipGetCmdName")]);
    assert!(run.stderr.contains(&format!("{}: 1", Reason::NO_TABLE)), "{run}");
    // In 7.2, `hipGetProcAddress` opens the installed HIP as a second copy, whose fill is traced.
    assert!(matches!(calls(&trace)[..], [] | ["hipMemset"]), "{:?}", trace.hip());
    assert!(trace.assert_matches_journal().len() >= 2);
}
