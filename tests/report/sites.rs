//! The lines that the report names, in a program whose lines are known.

use std::sync::LazyLock;

use rocscope_tests::scenarios::{SITES_SOURCE, sites};
use rocscope_tests::{CommandExt, Outcome, site_line};
use serde_json::Value;

use crate::planted::{MS, number, row, rows};

pub(crate) static WITH_ALL_STACKS: LazyLock<Outcome> =
    LazyLock::new(|| sites().flags("--stacks").succeed());

fn line(name: &str) -> u64 {
    site_line(SITES_SOURCE, name).into()
}

fn lines(row: &Value) -> Vec<(u64, u64)> {
    rows(&row["sites"]).iter().map(|site| (number(&site["line"]), number(&site["count"]))).collect()
}

fn leak(report: &Value) -> &Value {
    let mut groups = rows(&report["memory"]).iter().flat_map(|memory| rows(&memory["never_freed"]));
    let is_leak =
        |group: &&Value| group["call"] == "hipMalloc" && number(&group["bytes"]) >= 3 << 20;
    groups.find(is_leak).unwrap()
}

#[test]
fn kernels_copies_calls_leaks_and_gaps_have_their_sites() {
    let report = WITH_ALL_STACKS.sandbox.report_json();
    let scale = row(&report["kernels"], "name", "scale");
    assert_eq!(lines(scale), [(line("layer"), 3), (line("direct"), 1), (line("after the gap"), 1)]);
    assert_eq!(scale["sites"][0]["function"], "net::layer");
    assert!(scale["sites"][0]["file"].as_str().unwrap().ends_with(SITES_SOURCE));
    let trunk = row(&report["kernels"], "name", "trunk");
    assert_eq!(lines(trunk), [(line("first trunk"), 2), (line("last trunk"), 2)]);
    assert_eq!(lines(&report["copies"][0])[0].0, line("copy"));
    assert_eq!(lines(row(&report["calls"], "name", "hipMemcpy")), [(line("copy"), 1)]);
    assert_eq!(lines(leak(&report))[0].0, line("leak"));

    let own_code = &row(&report["idle"], "cause", "own_code")["parts"][0];
    let mut gaps = rows(&own_code["between"]).iter();
    let sleep = gaps.find(|gap| gap["before"]["line"] == line("wait")).unwrap();
    assert_eq!(sleep["after"]["line"], line("after the gap"));
    assert!(number(&sleep["total_ns"]) >= 100 * MS, "{sleep}");

    let text = WITH_ALL_STACKS.sandbox.rocscope("report rocscope-out --top 20").run().success();
    for site in [
        format!("scale: 3 at net::layer (sites.hip:{})", line("layer")),
        format!("never freed: main (sites.hip:{})", line("leak")),
    ] {
        assert!(text.stdout.contains(&site), "{text}");
    }
}

#[test]
fn with_no_flag_a_kernel_has_the_site_of_its_first_launch_and_a_leak_its_own() {
    let report = sites().succeed().sandbox.report_json();
    assert_eq!(lines(row(&report["kernels"], "name", "scale")), [(line("layer"), 1)]);
    assert_eq!(lines(leak(&report))[0].0, line("leak"));
}
