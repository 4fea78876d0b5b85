//! One workload down every path that a call can take. All paths have to tell the same story.

use std::collections::HashMap;
use std::process::Command;

use rocscope_gpu_sim_interface::KERNEL_TIMES_VARIABLE;
use rocscope_plugin::{Dispatch, Domain, HipOp, MarkerCoreOp, Record};
use rocscope_tests::{CommandExt, Finished, Sandbox, Trace, eventually, probe_flag, program};

const ALL_TRACED: &str = "--hip-runtime-trace --hsa-trace --marker-trace --kernel-trace";

/// What the workload's calls come to: each function, the function around it, and its error.
fn expected_calls() -> Vec<String> {
    let mut calls = vec!["hipGetDevice".to_owned(); 5000];
    let rest = [
        "hipSetDevice hipErrorInvalidDevice",
        "hsa_agent_get_info in hsa_iterate_agents",
        "hsa_agent_get_info HSA_STATUS_ERROR_INVALID_AGENT in hsa_iterate_agents",
        "hipSetDevice in hsa_iterate_agents",
        "hsa_iterate_agents",
        "hipLaunchKernel",
    ];
    calls.extend(rest.map(str::to_owned));
    calls
}

struct Call {
    id: u64,
    parent: u64,
    /// The function's name, and then its error if it has failed.
    outcome: String,
}

/// Describes the calls after `hipDriverGetVersion`, except those that HIP makes itself.
fn describe(calls: &[Call]) -> Vec<String> {
    let by_id: HashMap<u64, &Call> = calls.iter().map(|call| (call.id, call)).collect();
    assert_eq!(by_id.len(), calls.len(), "an id was used twice");
    let parent_of = |call: &Call| by_id.get(&call.parent).copied();
    let is_the_programs = |call: &&Call| {
        let mut ancestors = std::iter::successors(parent_of(call), |outer| parent_of(outer));
        !call.outcome.starts_with("__hip")
            && ancestors.all(|outer| outer.outcome.starts_with("hsa_"))
    };
    let first = calls.iter().position(|call| call.outcome == "hipDriverGetVersion").unwrap() + 1;
    let with_parent = |call: &Call| match parent_of(call) {
        Some(parent) => {
            format!("{} in {}", call.outcome, parent.outcome.split(' ').next().unwrap())
        }
        None => call.outcome.clone(),
    };
    calls[first..].iter().filter(is_the_programs).map(with_parent).collect()
}

/// The workload, killed where it hangs.
struct Run {
    finished: Finished,
    trace: Trace,
    /// What `status` says of the main thread, without the durations.
    thread_status: Vec<String>,
    status: String,
}

impl Run {
    fn new(flags: &str, probe: Option<&str>, argument: Option<&str>) -> Self {
        let sandbox = Sandbox::new();
        let mut workload = Command::new(program("tracing/call_paths.hip"));
        workload.args(argument);
        let mut launcher = sandbox.rocscope(&format!("run -q --simulate {flags}"));
        launcher.args(probe.map(probe_flag)).env(KERNEL_TIMES_VARIABLE, "endless=forever,*=2us");
        let mut running = launcher.launching(&workload).start();
        running.wait_for_output("ready");
        if probe.is_some_and(|probe| probe.contains("records")) {
            running.wait_for_message("hipLaunchKernel");
        }
        running.signal_group(libc::SIGKILL);
        let finished = running.wait();
        let status = eventually(|| {
            let status = sandbox.rocscope("status rocscope-out").run().stdout;
            if status.contains(": died") { Ok(status) } else { Err(status) }
        });
        let lines = status.lines().skip_while(|line| !line.contains("in range \"outer\""));
        let thread_status = lines
            .take_while(|line| line.starts_with("    "))
            .map(|line| line.trim().split(", ").next().unwrap().to_owned())
            .collect();
        Self { finished, trace: sandbox.trace(), thread_status, status }
    }

    fn stored_calls(&self) -> Vec<String> {
        let is_wanted = |record: &Record| {
            [Domain::Hip, Domain::Hsa].contains(&record.domain())
                && u64::from(record.thread()) == self.trace.info().pid
        };
        let to_call = |record: Record| {
            let error = record.error().map(|error| format!(" {error}")).unwrap_or_default();
            let outcome = format!("{}{error}", record.operation());
            Call { id: record.correlation_id(), parent: record.parent_id().unwrap_or(0), outcome }
        };
        describe(&Vec::from_iter(self.trace.records().filter(is_wanted).map(to_call)))
    }

    fn called_back(&self) -> Vec<String> {
        let to_call = |line: &str| {
            let [id, parent, outcome] = Vec::from_iter(line.splitn(3, ' ')).try_into().unwrap();
            let outcome = outcome.trim().to_owned();
            Call { id: id.parse().unwrap(), parent: parent.parse().unwrap(), outcome }
        };
        describe(&Vec::from_iter(self.finished.values("exit").into_iter().map(to_call)))
    }

    /// The unfinished kernel bears the id of its call and that of its range.
    fn assert_kernel_knows_its_origin(&self) {
        assert!(self.status.contains("from hipLaunchKernel (id "), "{}", self.status);
        let mut unfinished = self.trace.unfinished.iter().map(|open| open.as_record());
        let kernel = unfinished.find(|open| open.payload::<Dispatch>().is_some()).unwrap();
        for launch in self.trace.records_of(HipOp::LaunchKernel) {
            assert_eq!(launch.correlation_id(), kernel.correlation_id());
        }
    }
}

#[test]
fn the_fast_path_and_the_general_path_give_the_same_records_and_status() {
    let paths = [
        ("fast", Run::new(ALL_TRACED, None, None)),
        ("general", Run::new(ALL_TRACED, None, Some("general"))),
        ("with arguments", Run::new(&format!("{ALL_TRACED} --args"), None, None)),
        ("with callbacks", Run::new(ALL_TRACED, Some("exits"), None)),
    ];
    for (path, run) in &paths {
        assert!(
            run.stored_calls() == expected_calls(),
            "{path}: {:#?}",
            &run.stored_calls()[4999..]
        );
        let [short, long] =
            Vec::from_iter(run.trace.records_of(MarkerCoreOp::RangePushA)).try_into().unwrap();
        assert_eq!(short.text(), "short", "{path}");
        assert_eq!(long.text(), "a range whose text is too long for the fast path", "{path}");
        assert_eq!(short.parent_id(), Some(long.correlation_id()), "{path}");
        let status = [
            "in range \"outer\"",
            "in call hsa_iterate_agents",
            "in call hsa_iterate_agents",
            "last finished call hipLaunchKernel",
            "last finished range \"a range whose text is too long for the fast path\"",
        ];
        assert_eq!(run.thread_status, status, "{path}\n{}", run.status);
        assert_eq!(run.trace.unfinished_in(Domain::Marker), 1, "{path}");
        assert_eq!(run.trace.reasons(), [], "{path}");
        run.assert_kernel_knows_its_origin();
    }
}

#[test]
fn callbacks_and_records_see_the_calls_that_the_trace_holds_with_one_context_or_two() {
    for probe in ["exits", "exits,second_context", "exits,records", "exits,records,second_context"]
    {
        let calls = Run::new("--marker-trace", Some(probe), None).called_back();
        assert!(calls == expected_calls(), "{probe}: {:#?}", &calls[4999..]);
    }
}

#[test]
fn a_call_that_is_not_stored_gives_a_kernel_its_origin_on_every_path() {
    for probe in [None, Some("exits"), Some("exits,records")] {
        let run = Run::new("--kernel-trace", probe, None);
        assert_eq!(run.trace.count(HipOp::GetDevice), 0);
        run.assert_kernel_knows_its_origin();
    }
}
