//! The same library over a stored trace.

use std::collections::BTreeSet;

use rocscope_tests::CommandExt;

use crate::probe::{Probed, TOUR, launcher, markers, probes, replayer, values};

#[track_caller]
fn assert_same_lines(mut live: Vec<&str>, mut replayed: Vec<&str>) {
    live.sort_unstable();
    replayed.sort_unstable();
    let first_difference = live.iter().zip(&replayed).find(|(live, replayed)| live != replayed);
    assert_eq!(first_difference, None);
    assert_eq!(live.len(), replayed.len());
}

fn start_ns(record: &str) -> u64 {
    let (_, rest) = record.split_once(" from ").unwrap();
    rest.split(' ').next().unwrap().parse().unwrap()
}

#[test]
fn a_replay_gives_the_records_that_were_given_live_times_included() {
    let live = TOUR.all("record");
    for kind in ["agent", "kernel-register", "hipMemcpy", "kernel-complete", "roctx", "plugin-"] {
        assert!(live.iter().any(|record| record.starts_with(kind)), "no {kind} in {live:#?}");
    }
    // HIP's own destructors run after the plugins have finished, and the trace outlasts those too.
    let (stored, finish_ns) = (TOUR.stored(), TOUR.number("dump finished at"));
    let (replayed, teardown): (Vec<&str>, Vec<&str>) =
        stored.iter().map(String::as_str).partition(|record| start_ns(record) < finish_ns);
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
    let trace = tempfile::tempdir().unwrap();
    let mut run = launcher(trace.path());
    let mut program = run.args(probes(&["dump"])).launching(&markers("on_request")).start();
    program.send("\n");
    program.wait_for_output("batch 0 done");
    let mut follower = replayer(trace.path(), &["dump"]).arg("--follow").start();
    for batch in 0..BATCHES - 1 {
        follower.wait_for_output(&format!("\"{batch}.{}\"", MARKS - 1));
        program.send("\n");
    }
    let (live, followed) = (program.wait().success(), follower.wait().success());

    let followed = values(&followed.stdout, "record");
    let marks = followed.iter().filter_map(|record| record.strip_prefix("roctxMarkA "));
    let texts: BTreeSet<&str> = marks.filter_map(|mark| mark.split(' ').next()).collect();
    assert_eq!(texts.len(), BATCHES * MARKS);
    // A follower may read a record before the clock's next knot is there, and then estimates its time.
    let [live, followed] = [values(&live.stderr, "record"), followed].map(|records| {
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
    let folder = tempfile::tempdir().unwrap();
    let trace = folder.path().join("not made yet");
    let mut follower = replayer(&trace, &["dump"]).arg("--follow").start();
    follower.wait_for_message("waiting for a run");
    let live = launcher(&trace).args(probes(&["dump"])).launching(&markers("few")).run().success();
    let followed = follower.wait().success();
    let marks = |output| values(output, "record").iter().filter(|r| r.starts_with("roctx")).count();
    assert!(marks(&live.stderr) > 0, "{live}");
    assert_eq!(marks(&followed.stdout), marks(&live.stderr), "{followed}");
}

#[test]
fn a_replay_says_once_that_it_has_no_callbacks_and_only_to_a_plugin_that_wants_them() {
    let run = Probed::run(&markers("few"), &["dump,callbacks"]);
    assert_eq!((run.all("callback").len(), run.all("rocscope").len()), (5, 0));

    let replay = replayer(run.trace.path(), &["dump,callbacks"]).run().success();
    let notices = values(&replay.stderr, "rocscope: plugin probe");
    assert!(matches!(notices[..], [notice] if notice.starts_with("wants callbacks")), "{replay}");
    assert_eq!(values(&replay.stdout, "callback"), [""; 0]);
    assert_same_lines(run.all("record"), values(&replay.stdout, "record"));
    assert_eq!(replayer(run.trace.path(), &["dump"]).run().success().stderr, "");
}
