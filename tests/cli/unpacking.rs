//! The first run on a machine, which unpacks the bundled libraries. Wherever that is, the program
//! is traced, or it does not start and the user is told what to do.

use std::fs;
use std::process::Command;

use rocscope_tests::scenarios::script;
use rocscope_tests::{CommandExt, Finished, Sandbox, rocscope};

/// A run by a user whose home and temporary folders are new, after a shell has run `set_up` as root
/// of a mount namespace.
fn first_run(sandbox: &Sandbox, set_up: &str) -> Command {
    ["home", "tmp"].iter().for_each(|name| fs::create_dir_all(sandbox.path(name)).unwrap());
    let mut command = sandbox.command("unshare", "-rm sh -c");
    command.arg(format!("{set_up} && exec \"$ROCSCOPE\" run \"$@\"")).arg("sh");
    command
        .env("ROCSCOPE", rocscope())
        .env("HOME", sandbox.path("home"))
        .env("TMPDIR", sandbox.path("tmp"));
    command.env_remove("XDG_CACHE_HOME").env_remove("ROCSCOPE_CACHE");
    command.launching(&script("mark=first-run say=started"));
    command
}

#[track_caller]
fn assert_traced(run: Finished) {
    let run = run.success();
    assert!(run.stdout == "started\n" && run.stderr.contains("first-run"), "{run}");
}

#[test]
fn a_cache_that_will_not_do_gives_way_to_the_temporary_folder() {
    for set_up in [
        "mkdir 'my home' && cp \"$ROCSCOPE\" 'my home/a b' && cd 'my home' && ROCSCOPE=$PWD/'a b' HOME=$PWD",
        "mount -t tmpfs -o ro,mode=700 none home",
        "mount -t tmpfs -o noexec,mode=700 none home",
        "mount -t tmpfs -o size=64k,mode=700 none home",
        "unset HOME",
        "HOME=",
    ] {
        let sandbox = Sandbox::new();
        assert_traced(first_run(&sandbox, set_up).run());
        assert!(sandbox.files("tmp")[0].ends_with("/librocscope_preload.so"), "{set_up}");
    }
}

#[test]
fn libraries_that_are_there_already_serve_from_a_read_only_cache() {
    let sandbox = Sandbox::new();
    assert_traced(first_run(&sandbox, "true").run());
    assert_traced(
        first_run(&sandbox, "mount --bind home home && mount -o remount,bind,ro home").run(),
    );
    assert!(sandbox.files("tmp").is_empty());
}

#[test]
fn with_no_folder_that_will_do_nothing_starts_and_the_remedy_works() {
    for (set_up, cause) in [
        ("unset HOME && mount -t tmpfs -o noexec none tmp", "mounted noexec"),
        ("unset HOME && mount -t tmpfs -o ro none tmp", "Read-only file system"),
        ("export ROCSCOPE_CACHE=$PWD/'my cache'", "a path with a space"),
    ] {
        let sandbox = Sandbox::new();
        let refused = first_run(&sandbox, set_up).run().exit_code(1);
        assert!(refused.stdout.is_empty() && !sandbox.path("rocscope-out").exists(), "{refused}");
        for part in [cause, "set ROCSCOPE_CACHE to a folder"] {
            assert!(refused.stderr.contains(part), "{refused}");
        }
        assert_traced(
            first_run(&sandbox, &format!("{set_up} && export ROCSCOPE_CACHE=$PWD/ok")).run(),
        );
    }
}

#[test]
fn a_library_that_was_damaged_in_place_is_unpacked_again() {
    let sandbox = Sandbox::new();
    assert_traced(first_run(&sandbox, "true").run());
    let damage = "printf junk | dd conv=notrunc status=none of=$(echo home/.cache/*/*/*preload.so)";
    assert_traced(first_run(&sandbox, damage).run());
}

#[test]
fn sixty_four_first_runs_at_once_are_all_traced() {
    let sandbox = Sandbox::new();
    let start = |_| {
        let mut waiting = first_run(&sandbox, "echo ready >&2 && read go").start();
        waiting.wait_for_message("ready");
        waiting
    };
    let mut runs = Vec::from_iter((0..64).map(start));
    runs.iter_mut().for_each(|run| run.send("\n"));
    runs.into_iter().for_each(|run| assert_traced(run.wait()));
    assert_eq!(sandbox.runs("rocscope-out"), [1; 64]);
    assert_eq!(sandbox.files("home").len(), 1, "{:?}", sandbox.files("home"));
}
