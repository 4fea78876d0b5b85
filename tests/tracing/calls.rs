//! HIP and HSA calls: their ids, parents and results, and whose trace they go to.

use std::collections::HashMap;

use rocscope_plugin::{Domain, HipOp, HsaOp, Record};
use rocscope_tests::scenarios::{hip, hsa};
use rocscope_tests::{Scenario, Trace, program};

use crate::kernels::WORKLOAD;

fn errors<'a>(calls: impl Iterator<Item = Record<'a>>) -> Vec<String> {
    calls.filter_map(|call| Some(format!("{} {}", call.operation(), call.error()?))).collect()
}

#[test]
fn an_hsa_calls_parent_is_the_innermost_call_around_it_on_its_thread() {
    let trace = &WORKLOAD.1;
    let is_call = |record: &Record<'_>| [Domain::Hip, Domain::Hsa].contains(&record.domain());
    let mut calls = Vec::from_iter(trace.records().filter(is_call));
    calls.sort_by_key(|call| (call.thread(), call.start_ns(), !call.end_ns()));

    let (mut open, mut children) = (Vec::<Record<'_>>::new(), HashMap::<_, usize>::new());
    for call in calls {
        open.retain(|outer| outer.thread() == call.thread() && outer.end_ns() > call.start_ns());
        let around = open.last().copied();
        assert_eq!(call.parent_id(), around.map(Record::correlation_id), "{call:?} in {around:?}");
        *children.entry((around.map(Record::operation), call.operation())).or_default() += 1;
        open.push(call);
    }
    let count = |outer: HipOp, inner: HsaOp| children[&(Some(outer.into()), inner.into())];
    assert!(count(HipOp::Malloc, HsaOp::AmdMemoryPoolAllocate) >= 2);
    assert!(count(HipOp::LaunchKernel, HsaOp::QueueAddWriteIndexScrelease) >= 300);
}

#[test]
fn only_the_calls_that_failed_have_a_status() {
    let (run, trace) = &*WORKLOAD;
    assert_eq!(
        errors(trace.records().filter(|record| record.domain() == Domain::Hip)),
        ["hipSetDevice hipErrorInvalidDevice", "hipGetLastError hipErrorInvalidDevice"],
        "{run}"
    );
}

#[test]
fn hip_calls_keep_errno() {
    let (_, trace) = hip("keeps_errno").pass();
    assert_eq!(trace.records_of(HipOp::GetDevice).count(), 40_000);
}

#[test]
fn hsa_calls_and_marks_keep_errno_and_a_failure_has_its_own() {
    let (_, trace) = hsa("keeps_errno").flags("--sys-trace").pass();
    assert_eq!(trace.records_of(HsaOp::StatusString).count(), 20_000);
    assert_eq!(trace.markers().len(), 20_000);
    assert_eq!(
        errors(trace.records()),
        ["hsa_code_object_reader_create_from_file HSA_STATUS_ERROR_INVALID_FILE"]
    );
}

/// What `open_hip.c` is to leave.
#[track_caller]
pub(crate) fn assert_opened_hip_is_traced(trace: &Trace) {
    let calls = Vec::from_iter(trace.hip().iter().map(|call| &call.function));
    assert_eq!(calls, ["hipGetDeviceCount", "hipMalloc", "hipMemset", "hipDeviceSynchronize"]);
    for (kernel, _) in trace.assert_matches_journal() {
        assert_eq!(kernel.correlation, trace.hip()[2].correlation);
    }
}

#[test]
fn hip_that_is_opened_at_run_time_is_traced_from_its_first_call() {
    assert_opened_hip_is_traced(&Scenario::new(program("tracing/open_hip.c")).pass().1);
}

#[test]
fn children_that_use_rocm_have_traces_of_their_own_and_the_others_have_none() {
    let ended = hsa("family").flags("--sys-trace").succeed();
    let (pids, traces) = (ended.numbers::<3>()[0], ended.traces());
    assert_eq!(traces.len(), 3, "{:?}", ended.sandbox.processes());
    let [parent, forked, executed] =
        pids.map(|pid| traces.iter().find(|trace| trace.info().pid == pid).unwrap());

    assert_eq!(parent.marker_texts(), ["before the children", "after the children"]);
    assert_eq!(parent.records_of(HsaOp::StatusString).count(), 0);
    assert_eq!(parent.assert_matches_journal().len(), 2);

    assert_eq!(forked.marker_texts(), ["in the forked child"]);
    assert_eq!(
        Vec::from_iter(forked.hsa().iter().map(|call| &call.function)),
        ["hsa_status_string"]
    );
    assert_eq!(u64::from(forked.hsa()[0].thread), forked.info().pid);
    assert!(forked.kernels().is_empty() && forked.unfinished.is_empty());

    assert!(executed.markers().is_empty());
    assert_eq!(executed.assert_matches_journal().len(), 1);
    for child in [forked, executed] {
        assert_eq!(u64::from(child.info().parent_pid), parent.info().pid);
    }
}

#[test]
fn once_warm_no_call_range_or_dispatch_allocates() {
    let counting = Scenario::new(program("tracing/counts_mallocs.hip"));
    // A call that is preempted for 1 ms gets a stack, and a stack allocates when it is first seen.
    let (run, trace) = counting.flags("--runtime-trace --hsa-amd-trace --stacks=no").pass();
    let [[warming_up], [warm]] = run.numbers()[..] else { panic!("{run}") };
    assert!(warming_up > 0 && trace.kernels().len() >= 2 * 600 * 16, "{run}");
    assert_eq!(warm, 0);
}
