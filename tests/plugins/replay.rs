//! The same library over a stored trace.

use std::collections::BTreeSet;
use std::process::Command;

use rocscope_tests::{CommandExt, Finished, Sandbox, probe_flag};

use crate::probe::{TOUR, markers, probed, replayer, stored};

#[track_caller]
pub(crate) fn assert_same_lines(mut live: Vec<&str>, mut replayed: Vec<&str>) {
    live.sort_unstable();
    replayed.sort_unstable();
    let first_difference = live.iter().zip(&replayed).find(|(live, replayed)| live != replayed);
    assert_eq!(first_difference, None);
    assert_eq!(live.len(), replayed.len());
}

/// The launcher of a scenario of `markers.c`, with a probe that prints each record.
fn dumping(sandbox: &Sandbox, scenario: &str) -> Command {
    let mut launcher = sandbox.rocscope("run --quiet");
    launcher.arg(probe_flag("dump")).launching(&markers(scenario).command);
    launcher
}

fn start_ns(record: &str) -> u64 {
    let (_, rest) = record.split_once(" from ").unwrap();
    rest.split(' ').next().unwrap().parse().unwrap()
}

#[test]
fn a_replay_gives_the_records_that_were_given_live_times_included() {
    let live = TOUR.values("record");
    for kind in ["agent", "kernel-register", "hipMemcpy", "kernel-complete", "roctx", "plugin-"] {
        assert!(live.iter().any(|record| record.starts_with(kind)), "no {kind} in {live:#?}");
    }
    // HIP's own destructors run after the plugins have finished, and the trace outlasts those too.
    let (kept, finish_ns) = (stored(&TOUR), TOUR.number("dump finished at"));
    let (replayed, teardown): (Vec<&str>, Vec<&str>) =
        kept.iter().map(String::as_str).partition(|record| start_ns(record) < finish_ns);
    let ends = ["kernel-unregister", "code-object-unload", "queue-destroy"];
    for record in teardown {
        assert!(ends.iter().any(|end| record.starts_with(end)), "{record}");
    }
    assert_same_lines(live, replayed);
}

#[test]
fn following_a_growing_trace_gives_each_record_once() {
    const BATCHES: usize = 4;
    const MARKS: usize = 20_000;
    let sandbox = Sandbox::new();
    let mut program = dumping(&sandbox, "on_request").start();
    program.send("\n");
    program.wait_for_output("batch 0 done");
    let mut follower = replayer(&sandbox, &["dump"]).arg("--follow").start();
    for batch in 0..BATCHES - 1 {
        follower.wait_for_output(&format!("\"{batch}.{}\"", MARKS - 1));
        program.send("\n");
    }
    let (live, followed) = (program.wait().success(), follower.wait().success());

    let followed = followed.values("record");
    let marks = followed.iter().filter_map(|record| record.strip_prefix("roctxMarkA "));
    let texts: BTreeSet<&str> = marks.filter_map(|mark| mark.split(' ').next()).collect();
    assert_eq!(texts.len(), BATCHES * MARKS);
    // A follower may read a record before the clock's next sync point is there, and then estimates its time.
    let [live, followed] = [live.values("record"), followed].map(|records| {
        let untimed = |record: &&str| record.replace(&format!(" from {} ", start_ns(record)), " ");
        records.iter().map(untimed).collect::<Vec<String>>()
    });
    assert_same_lines(
        live.iter().map(|line| &**line).collect(),
        followed.iter().map(|line| &**line).collect(),
    );
}

#[test]
fn a_follower_that_comes_first_waits_for_the_run() {
    let sandbox = Sandbox::new();
    let mut follower = replayer(&sandbox, &["dump"]).arg("--follow").start();
    follower.wait_for_message("waiting for a run");
    let live = dumping(&sandbox, "few").run().success();
    let followed = follower.wait().success();
    let marks =
        |run: &Finished| run.values("record").iter().filter(|r| r.starts_with("roctx")).count();
    assert!(marks(&live) > 0, "{live}");
    assert_eq!(marks(&followed), marks(&live), "{followed}");
}

#[test]
fn a_replay_says_once_that_it_has_no_callbacks_and_only_to_a_plugin_that_wants_them() {
    let run = probed(markers("few"), &["dump,callbacks"]);
    assert_eq!((run.values("callback").len(), run.values("rocscope").len()), (5, 0));

    let replay = replayer(&run.sandbox, &["dump,callbacks"]).run().success();
    let notices = replay.values("rocscope: plugin probe");
    assert!(matches!(notices[..], [notice] if notice.starts_with("wants callbacks")), "{replay}");
    assert_eq!(replay.values("callback"), [""; 0]);
    assert_same_lines(run.values("record"), replay.values("record"));
    assert_eq!(replayer(&run.sandbox, &["dump"]).run().success().stderr, "");
}
