//! A plugin loads in every later host, and one that cannot be understood is refused.

mod names;
mod releases;

use std::process::Command;

use rocscope_tests::{CommandExt, Finished};

use self::releases::{grown_host, plugin};
use crate::probe::{markers, misuse, with_probes, workload};

#[test]
fn the_frozen_plugin_and_an_older_one_work_in_the_real_host() {
    let names = ["older-plugin", "frozen-plugin"];
    let mut tour = with_probes(workload("tour"), &[]);
    for name in names {
        tour = tour.flag("--plugin").flag(plugin(name));
    }
    let run = tour.succeed();
    let [older, frozen] = names.map(|name| run.values(name));
    // The older one has neither hipGetDevice in its list, nor most of a dispatch's fields.
    for line in ["11 hipGetDevice", "6 kernel node with id 7 and data 9", "1 range 20 with data 8"]
    {
        assert!(frozen.contains(&line), "no {line:?} in {frozen:#?}\n{run}");
    }
    assert_eq!(older, frozen);
}

#[test]
fn the_frozen_plugin_of_0_2_gets_all_that_its_release_added() {
    let flag = format!("--plugin={}:fail=3", plugin("frozen-plugin-0-2").display());
    let copes = with_probes(misuse("copes"), &[]).flag(flag).flag("--error-exitcode=3");
    let run = copes.finish().run.exit_code(3);
    let expected = [
        r#"3 allocation of Some(4096) in Some("misuse.hip")"#,
        "1 enqueue after a tick",
        r#"1 kernel with data 5 from Some("misuse.hip")"#,
        "1 notice of threads",
        "1 scale with pointer true and factor Some([2, 0, 0, 0])",
    ];
    assert_eq!(run.values("counted"), expected, "{run}");
    assert_eq!(run.values("frozen-plugin-0-2"), ["hipMalloc was made to fail"], "{run}");
}

#[test]
fn older_plugins_work_in_a_host_that_has_grown_in_any_order_beside_current_ones() {
    let [frozen, older, grown] = ["frozen-plugin", "older-plugin", "grown-plugin"];
    let orders = [
        [frozen, older, grown],
        [frozen, grown, older],
        [older, frozen, grown],
        [older, grown, frozen],
        [grown, frozen, older],
        [grown, older, frozen],
    ];
    for order in orders {
        let run = Command::new(grown_host()).args(order.map(plugin)).run().success();
        for name in order {
            let additions = match name == grown {
                true => "field Some(41), method 42",
                false => "field None, method 0",
            };
            let expected = [
                additions,
                "1 added-operation",
                "2 kernel first with id 7 and data 9",
                "1 range outer with data 8",
            ];
            assert_eq!(run.values(name), expected, "{run}");
        }
    }
}

/// Launches with a plugin that stops the launch, and returns the one line that says why.
#[track_caller]
fn refusal(name: &str) -> String {
    let run = markers("few").flag("--plugin").flag(plugin(name)).finish().run;
    let Finished { stdout, stderr, .. } = run.exit_code(2);
    assert_eq!((&*stdout, stderr.lines().count()), ("", 1), "{stderr}");
    assert!(stderr.contains(plugin(name).file_name().unwrap().to_str().unwrap()), "{stderr}");
    stderr
}

#[test]
fn a_plugin_from_a_later_release_is_too_new() {
    let line = refusal("grown-plugin");
    assert!(line.contains("needs plugin ABI") && line.contains("upgrade rocscope"), "{line}");
}

#[test]
fn a_real_mismatch_is_refused_and_spoils_no_other_plugin() {
    let line = refusal("altered-plugin");
    assert!(line.contains("layout differs"), "{line}");

    let plugins = ["altered-plugin", "frozen-plugin", "altered-plugin"].map(plugin);
    let run = Command::new(grown_host()).args(plugins).run().success();
    let refusals = run.values("refused");
    assert!(refusals.len() == 2 && refusals[1].contains("layout differs"), "{run}");
    assert_eq!(run.values("frozen-plugin").len(), 4, "{run}");
}
