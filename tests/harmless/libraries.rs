//! The dynamic linker: what our library brings into a process, and events under the linker's lock.

use std::process::Command;

use rocscope_tests::{CommandExt, Program, Scenario};

use crate::quietly;

#[test]
fn the_injected_library_loads_nothing_but_the_c_library() {
    let list = || {
        let mut command = Command::new("cat");
        command.arg("/proc/self/maps");
        command
    };
    let untraced = list().run().success().stdout;
    let traced = quietly(list()).succeed().run.stdout;
    let paths = traced.lines().filter_map(|line| line.split_whitespace().nth(5));
    let mut added: Vec<&str> = paths.filter(|path| !untraced.contains(path)).collect();
    added.dedup();
    // An older C library is in several files.
    added.retain(|path| !["/libpthread", "/libdl", "/librt"].iter().any(|it| path.contains(it)));
    assert!(matches!(added[..], [only] if only.contains("librocscope_preload")), "{added:?}");
}

fn opens_a_library(when: &str) -> Scenario {
    let source = || Program::new("harmless/constructor.c").with_roctx();
    let mut command = Command::new(source().flag("-rdynamic").build());
    command.arg(source().flag("-DLIBRARY").shared_library().build()).arg(when);
    quietly(command)
}

#[test]
fn a_constructors_events_are_recorded_while_another_thread_starts_the_tracer() {
    for when in ["early", "joined"] {
        let (_, trace) = opens_a_library(when).pass();
        assert_eq!(trace.marker_counts(), [("first", 1), ("in a constructor", 20)].into());
    }
}

#[test]
fn a_constructors_events_reach_a_plugin_that_another_thread_could_not_load() {
    let run = opens_a_library("early").probe("blocking").succeed();
    assert_eq!(run.trace().marker_counts(), [("first", 1), ("in a constructor", 20)].into());
    assert_eq!(run.number("entered"), 21);
}

#[test]
fn a_constructors_events_are_recorded_while_a_plugins_start_waits_for_the_linker() {
    let run = opens_a_library("late").probe("blocking,with-thread").succeed();
    assert_eq!(run.trace().marker_counts(), [("first", 1), ("in a constructor", 20)].into());
    // On a busy machine the constructor may miss the moment. The plugin then misses nothing.
    let has_warned = run.stderr.contains("is still starting");
    assert!(has_warned || run.number("entered") == 21, "{run}");
}
