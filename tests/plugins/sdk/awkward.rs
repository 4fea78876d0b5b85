//! Whatever a client does, the program runs and its stored trace is whole.

use rocscope_tests::program;

use super::{assert_has_kernels, client, kernels_of, served, workload};

#[test]
fn an_exception_from_any_callback_is_caught_destroyed_and_named_once() {
    let (run, trace) = served(workload("mixed"), &["thrower", "stillborn", "tracy"]).pass();
    let [[thrown, destroyed]] = run.printed("thrower.exceptions")[..] else { panic!("{run}") };
    assert!(thrown > 2 * trace.hip().len() as u64 && thrown == destroyed, "{run}");
    run.line_with("the tool thrower has thrown an exception");
    run.line_with("the tool stillborn has thrown an exception");
    assert!(!run.stdout.contains("stillborn.finalized"), "{run}");
    assert_has_kernels(&run, "tracy", trace.executed());
    trace.assert_matches_journal();
}

#[test]
fn a_callback_may_call_hip_and_the_sdk_and_flush_during_an_unload() {
    let scenario = workload("unload").args([program("sdk/kernels.cl")]);
    let (run, trace) = served(scenario, &["reentrant"]).pass();
    assert_has_kernels(&run, "reentrant", trace.executed());
    let place = |text| run.stdout.find(text).unwrap_or_else(|| panic!("no {text}\n{run}"));
    assert!(place("kernel.alpha") < place("flushed"), "{run}");
    // HIP unloads on its own thread, and so perhaps later, if the launch still holds the module there.
    let call = trace.hip().iter().find(|call| call.function == "hipModuleUnload").unwrap();
    let is_in_call = run.printed::<1>("reentrant.flushed")[0] == [u64::from(call.thread)];
    assert!(!is_in_call || place("flushed") < place("unloaded"), "{run}");
    assert!(trace.hip().iter().all(|call| call.function != "hipGetDevice"));
}

#[test]
fn a_client_that_has_itself_finalized_gets_all_before_that_and_nothing_after() {
    let (run, trace) = served(workload("mixed"), &["quitter"]).pass();
    let mut before = trace.executed();
    let graphs_begin = before.iter().find(|row| row.symbol == "node").unwrap().start;
    before.retain(|row| row.start < graphs_begin);
    assert_has_kernels(&run, "quitter", before);
    assert_eq!(run.printed::<1>("quitter.finalized").len(), 1);
}

#[test]
fn bad_arguments_get_the_apis_errors_and_each_unserved_part_one_line() {
    let (run, trace) = served(workload("mixed"), &["careless"]).pass();
    run.printed::<1>("careless.finalized");
    for part in ["hardware counters", "PC sampling", "thread trace", "callbacks of ROCJPEG_API"] {
        run.line_with(part);
    }
    assert_eq!(run.messages().len(), 4, "{run}");
    trace.assert_matches_journal();
}

#[test]
fn a_forked_child_has_its_own_kernels_and_finalizes_only_if_it_has_used_the_gpu() {
    let outcome = served(workload("forks"), &["kineto", "caliper"]).succeed();
    let traces = outcome.traces();
    let users = Vec::from_iter(traces.iter().filter(|trace| !trace.executed().is_empty()));
    let mut pids = Vec::from_iter(users.iter().map(|trace| [trace.info().pid]));
    pids.sort();
    assert_eq!(pids.len(), 2);
    for client in ["kineto", "caliper"] {
        assert_has_kernels(&outcome, client, users.iter().flat_map(|it| it.executed()).collect());
        let mut finalized = outcome.printed(&format!("{client}.finalized"));
        finalized.sort();
        assert_eq!(finalized, pids, "{outcome}");
    }
}

#[test]
fn a_client_that_comes_late_has_the_later_kernels_by_name_whoever_came_first() {
    for earlier in [&[][..], &["tau"]] {
        let (run, trace) = served(workload("late").args([client("kineto")]), earlier).pass();
        let mut while_started = trace.executed();
        while_started.retain(|row| row.grid[0] == 2);
        assert_has_kernels(&run, "kineto", while_started);
        assert_eq!(kernels_of(&run, "tau").len(), earlier.len() * trace.executed().len());
    }
}
