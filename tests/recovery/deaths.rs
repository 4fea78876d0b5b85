//! A busy program with many threads dies, and its trace has all that it had seen finish.

use std::os::unix::process::ExitStatusExt;

use rocscope_plugin::{Dispatch, Domain, HsaOp, KernelDispatchOp, MarkerCoreOp};
use rocscope_tests::{CommandExt, Finished, Sandbox, Trace, eventually};

use crate::{on_queues, with_markers};

/// Returns the run, and whether any ring had gone round.
fn die(flags: &str, steps: u64, ending: &str) -> (Finished, bool) {
    let sandbox = Sandbox::new();
    let run = sandbox
        .launch(
            &format!("--simulate --sys-trace -f none {flags}"),
            &on_queues("dies", &format!("reports {steps} {ending}")),
        )
        .run();
    // With its launcher dead, nobody has waited for it.
    let process = &sandbox.processes()[0];
    eventually(|| match rocscope_store::liveness(process).unwrap() {
        rocscope_store::Liveness::Died => Ok(()),
        liveness => Err(format!("{liveness:?}")),
    });
    let trace = Trace::read(process);
    for account in &trace.ledger.accounts {
        assert_eq!(account.reasons, [], "{account:?}\n{run}");
    }

    let reports = std::fs::read(sandbox.path("reports")).unwrap();
    let reports =
        Vec::from_iter(reports.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)));
    let (mut all_steps, mut has_gone_round) = (0, false);
    for &[thread, calls, steps, waited_for] in reports.as_chunks().0 {
        let own = |record: &rocscope_plugin::Record<'_>| u64::from(record.thread()) == thread;
        // A thread may have died between an event's end and its own count of that.
        let recorded = trace.records_of(HsaOp::StatusString).filter(own).count() as u64;
        assert!((calls..=calls + 1).contains(&recorded), "{recorded} of {calls} calls\n{run}");

        let ranges = Vec::from_iter(trace.records_of(MarkerCoreOp::RangePushA).filter(own));
        assert!((steps..=steps + 1).contains(&(ranges.len() as u64)), "{steps} steps\n{run}");
        let open = trace.unfinished.iter().map(|open| open.as_record()).filter(own);
        let open = open.filter(|open| open.domain() == Domain::Marker);
        for (step, range) in (1_usize..).zip(ranges.iter().copied().chain(open)) {
            let padding =
                " ".repeat((step * 613 % 4000).saturating_sub(step.ilog10() as usize + 1));
            assert!(range.text() == format!("{padding}{step}"), "step {step}: {range:?}\n{run}");
        }

        let kernels = trace.records_of(KernelDispatchOp::Complete).filter(own);
        let width = |kernel: rocscope_plugin::Record<'_>| {
            kernel.payload::<Dispatch>().unwrap().grid_work_items.x
        };
        let widths = Vec::from_iter(kernels.map(width).map(u64::from));
        assert!(widths.is_sorted_by(|one, next| one < next), "{widths:?}\n{run}");
        assert!(
            widths.iter().copied().take(waited_for as usize).eq(1..=waited_for),
            "{widths:?}\n{run}"
        );

        all_steps += steps;
        has_gone_round |=
            ranges.iter().map(|range| range.text_bytes().len()).sum::<usize>() > 1 << 20;
    }
    assert!(all_steps >= steps, "{run}");
    (run, has_gone_round)
}

fn kill_at_seeded_moments(seed: u64, ending: &str) {
    let (mut random, mut rounds) = (fastrand::Rng::with_seed(seed), 0);
    for _ in 0..100 {
        // Most moments are early, where threads start and make their files.
        let latest = [30, 300, 1000, 5000][random.usize(..4)];
        let steps = random.u64(..latest);
        let (run, has_gone_round) = die("-q", steps, ending);
        assert_eq!(run.status.signal(), Some(libc::SIGKILL), "{run}");
        rounds += u32::from(has_gone_round);
    }
    assert!(rounds > 0, "no ring was used twice");
}

#[test]
fn a_hundred_kills_of_the_program_lose_tear_and_double_nothing() {
    kill_at_seeded_moments(1, "kill");
}

#[test]
fn nor_do_a_hundred_that_take_the_launcher_too() {
    kill_at_seeded_moments(2, "kill-launcher-too");
}

#[test]
fn every_other_death_is_as_harmless_and_the_launcher_shows_where_the_threads_stood() {
    let endings = [
        ("segv", Err(libc::SIGSEGV)),
        ("abort", Err(libc::SIGABRT)),
        ("gpu-fault", Err(libc::SIGABRT)),
        ("_exit", Ok(7)),
        ("exec", Ok(8)),
    ];
    for (ending, expected) in endings {
        let (run, _) = die("", 1000, ending);
        assert_eq!(
            run.status.code().ok_or_else(|| run.status.signal().unwrap()),
            expected,
            "{run}"
        );
        for part in ["(on_queues) on ", ": died", "last finished call hsa_"] {
            assert!(run.stderr.contains(part), "{ending}: {part}\n{run}");
        }
    }
}

#[test]
fn gpu_work_reaches_the_trace_though_the_program_never_waits_for_it() {
    let sandbox = Sandbox::new();
    let mut running = sandbox.launch("--simulate", &on_queues("never_waits", "")).start();
    running.wait_for_output("launched");
    let kernels = || sandbox.trace().records_of(KernelDispatchOp::Complete).count();
    eventually(|| (kernels() == 50).then_some(()).ok_or_else(|| kernels().to_string()));
    running.signal_group(libc::SIGKILL);
    running.wait();
    assert_eq!(kernels(), 50);
}

#[test]
fn five_million_events_outlast_sigterm_and_then_sigkill() {
    let sandbox = Sandbox::new();
    let mut running = sandbox.launch("", &with_markers("slow_to_stop")).start();
    running.wait_for_output("ready");
    running.signal(libc::SIGTERM);
    running.wait_for_output("signal 15");
    running.signal_group(libc::SIGKILL);
    running.wait();

    let (mut reader, mut marks) = (rocscope_store::Reader::new(&sandbox.processes()[0]), 0);
    let count = |batch: rocscope_store::Batch<'_>| {
        if let rocscope_store::Batch::Events(words) = batch {
            marks += rocscope_plugin::RecordIter::new(words).count();
        }
    };
    reader.read(count).unwrap();
    assert_eq!((marks, reader.damage()), (5_000_000, vec![]));
}
