//! `-f otf2`, as OTF2's own `otf2-print` reads it.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;

use regex_lite::Regex;
use rocscope_plugin::prelude::*;
use rocscope_tests::{CommandExt, Sandbox, set_up};
use serde_json::json;

use crate::readers::{Rows, difference};
use crate::runs::*;

/// An enter and its leave.
pub(crate) struct Slice {
    location: String,
    name: String,
    pub(crate) start: u64,
    end: u64,
    attributes: HashMap<String, String>,
}

impl Slice {
    fn number(&self, attribute: &str) -> u64 {
        self.attributes[attribute].parse().unwrap()
    }
}

fn print(flags: &[&str], anchor: &Path) -> String {
    let mut command = Command::new(set_up("otf2-print"));
    let run = command.arg("--warnings-as-errors").args(flags).arg(anchor).run().success();
    assert_eq!(run.stderr, "");
    run.stdout
}

/// Reads an archive, and asserts that each location's events nest and are as many as it says.
pub(crate) fn slices(anchor: &Path) -> Vec<Slice> {
    let location =
        Regex::new(r#"^LOCATION +(\d+)  Name: "(.*)" <\d+>, .* # Events: (\d+)"#).unwrap();
    let definitions = print(&["--show-global-defs"], anchor);
    let locations = definitions.lines().filter(|line| line.starts_with("LOCATION "));
    let mut locations: HashMap<&str, (&str, usize, Vec<Slice>)> = locations
        .map(|line| location.captures(line).unwrap().extract().1)
        .map(|[id, name, events]| (id, (name, events.parse().unwrap(), Vec::new())))
        .collect();

    let attribute = Regex::new(r#"\("(\w+)" <\d+>; \w+; "?([^")]*)"#).unwrap();
    let events = print(&[], anchor).replace("\nENTER ", "\0ENTER ").replace("\nLEAVE ", "\0LEAVE ");
    let mut slices = Vec::new();
    for event in events.split('\0').skip(1) {
        let (head, rest) = event.split_once("Region: \"").unwrap();
        let (rest, attributes) = rest.split_once("ADDITIONAL ATTRIBUTES").unwrap_or((rest, ""));
        let (name, _) = rest.rsplit_once("\" <").unwrap();
        let [kind, id, time] = Vec::from_iter(head.split_whitespace())[..] else {
            panic!("{head}")
        };
        let (location, events_left, open) = locations.get_mut(id).unwrap();
        let time = time.parse().unwrap();
        *events_left -= 1;
        if kind == "ENTER" {
            let pairs = attribute.captures_iter(attributes).map(|it| (it[1].into(), it[2].into()));
            let (location, name) = (location.to_owned(), name.to_owned());
            open.push(Slice { location, name, start: time, end: 0, attributes: pairs.collect() });
        } else {
            let entered = open.pop().unwrap();
            assert_eq!(entered.name, name);
            slices.push(Slice { end: time, ..entered });
        }
    }
    assert!(locations.values().all(|(_, events_left, open)| *events_left == 0 && open.is_empty()));
    slices
}

#[track_caller]
fn assert_rows(
    slices: &[Slice],
    categories: &[&str],
    row: impl Fn(&Slice) -> serde_json::Value,
    expected: Rows,
) {
    let is_wanted = |slice: &&Slice| {
        categories.contains(&&*slice.attributes["category"])
            && !slice.attributes.contains_key("unfinished")
    };
    let found = Vec::from_iter(slices.iter().filter(is_wanted).map(row));
    difference(&found, &expected).inspect(|difference| panic!("{difference}"));
}

#[test]
fn every_event_has_its_name_times_and_location() {
    let slices = slices(&TOUR.export("otf2", "-f otf2 -o all -M").join("all_results.otf2"));
    let whole = |it: &Slice| json!([it.location, it.name, it.number("corr_id"), it.start, it.end]);
    let expect = |record: Record<'_>, place: &str, name: &str| {
        let location = format!("Thread {}{place}", record.thread());
        json!([location, name, record.correlation_id(), record.start_ns(), record.end_ns()])
    };
    let calls = TOUR.rows(|_, it| is_call(it).then(|| expect(it, "", it.operation().name())));
    assert_rows(&slices, &["hip_api", "hsa_api"], whole, calls);

    let kernels = TOUR.kernels().into_iter().map(|it| json!([it[0], it[2], it[4], it[5], it[6]]));
    let kernel = |it: &Slice| {
        let (_, queue) = it.location.split_once(", Compute on GPU Agent-1, Queue ").unwrap();
        let queue: u64 = queue.split(' ').next().unwrap().parse().unwrap();
        json!([it.name, queue, it.number("corr_id"), it.start, it.end])
    };
    assert_rows(&slices, &["kernel_dispatch"], kernel, kernels.collect());

    let copies = TOUR.copies().into_iter().map(|it| json!([it[0], it[1], it[2], it[3]]));
    let copy = |it: &Slice| json!([it.number("bytes"), it.number("corr_id"), it.start, it.end]);
    assert_rows(&slices, &["memory_copy"], copy, copies.collect());

    let unfinished = slices.iter().filter(|it| it.attributes.contains_key("unfinished"));
    let mut unfinished = Vec::from_iter(unfinished.map(|it| &*it.name));
    unfinished.sort_unstable();
    assert_eq!(unfinished, ["endless.kd", "hsa_iterate_agents", "never popped"]);
    let counter = slices.iter().find(|it| it.name == "a counter").unwrap();
    assert_eq!(counter.attributes["value"].parse(), Ok(2.5));

    let markers = Vec::from_iter(slices.into_iter().filter(|it| !it.name.starts_with("roctx")));
    let marker = |it: &Slice| json!([it.name, it.number("corr_id"), it.start, it.end]);
    assert_rows(&markers, &["marker_api"], marker, TOUR.markers());
}

#[test]
fn a_long_run_keeps_every_range() {
    let anchor = LONG.export("otf2", "-f otf2 -o all").join("all_results.otf2");
    let events = print(&[], &anchor);
    let lines = events.lines().filter(|line| line.starts_with("LEAVE"));
    let names = lines.filter_map(|line| line.split_once("Region: \"idle ")?.1.split_once('"'));
    let names = std::collections::HashSet::<&str>::from_iter(names.map(|(name, _)| name));
    assert_eq!(names.len(), IDLE_RANGES);
}

#[test]
fn an_archive_replaces_an_earlier_one_and_never_a_users_folder() {
    let sandbox = Sandbox::new();
    let flags = "-q -f otf2 -d out -o x";
    sandbox.run_script(&format!("--simulate {flags}"), "mark=a gpu=$KERNELS launch=quick sync");
    sandbox.run_script(flags, "mark=b");
    let files = ["x_results.def", "x_results.otf2", "x_results/0.def", "x_results/0.evt"];
    assert_eq!(sandbox.files("out"), files);
    assert_eq!(slices(&sandbox.path("out/x_results.otf2"))[0].name, "b");
    sandbox.run_script(flags, "say=nothing");
    assert!(sandbox.files("out").is_empty() && !sandbox.path("out/x_results").exists());

    sandbox.write("out/x_results/notes.txt", "mine");
    let refused = sandbox.launch_script("", flags, "mark=c").run().exit_code(1);
    assert!(refused.stderr.contains("has files that are not an archive's"), "{refused}");
    assert_eq!(sandbox.files("out"), ["x_results/notes.txt"]);
}

#[test]
fn without_the_library_the_package_is_named_and_the_program_does_not_run() {
    let sandbox = Sandbox::new();
    // The dynamic linker stops at the first file of a name.
    for stem in ["libotf2", "libopen-trace-format2"] {
        sandbox.write(&format!("none/{stem}.so"), "");
        sandbox.write(&format!("none/{stem}.so.10"), "");
    }
    let launch = |flags| sandbox.launch_script("LD_LIBRARY_PATH=none", flags, "say=ran").run();
    let run = launch("-f csv otf2").exit_code(2);
    assert!(run.stderr.contains("libopen-trace-format2-10") && run.stdout.is_empty(), "{run}");
    launch("-f csv").success();
}
