//! What the report and `status` say of ranks that wait for each other.

use rocscope_tests::{CommandExt, rocscope};

use super::STEPS;
use crate::case::Case;
use crate::report::{MILLISECOND_NS, Report};

/// The driver's planted delay, less what the host may have been ahead of its peer.
const LEAST_LATE_NS: u64 = 15 * MILLISECOND_NS;

pub(super) fn assert_rank_1_was_late_in_step_7(report: &Report) {
    let rows = report.json["collectives"].as_array().unwrap();
    assert_eq!(rows.len(), 2, "{report}");
    for row in rows {
        assert_eq!((&row["name"], &row["count"]), (&"all-reduce".into(), &STEPS.into()), "{row}");
        assert!(row["bus_bytes_per_second"].as_f64().unwrap() > 0.0, "{row}");
    }
    let small = rows.iter().find(|row| row["bytes"] == 4 << 10).unwrap();
    assert!(small["wait_ns"].as_u64().unwrap() >= LEAST_LATE_NS, "{small}");

    let finding = &report.json["findings"][0];
    assert_eq!(finding["cause"], "late_rank", "{report}");
    let text = finding["text"].as_str().unwrap();
    assert!(text.starts_with("Rank 1 "), "{text}");
    assert!(text.contains(" ms late for the all-reduce of 4.0 KiB in step 7"), "{text}");
    // A busy machine may add a stall of its own to that step, which the finding then names too.
    assert!(text.contains(" host code in the range `step 7` "), "{text}");
    let loading = report.finding("start_up", "code_loading");
    assert_eq!(loading.map(|it| &it["name"]), Some(&"ncclCommInitRank".into()), "{report}");
    let parts = report.json["critical_path"]["parts"].as_array().unwrap();
    let delay = parts.iter().find(|part| part["name"] == "step 7").unwrap();
    assert!(delay["total_ns"].as_u64().unwrap() >= 20 * MILLISECOND_NS, "{delay}");
}

#[test]
fn status_says_which_rank_has_not_entered_and_which_disagrees() {
    let case =
        Case::new("rccl", "hung").gpus(2).env("NCCL_SOCKET_IFNAME", "lo").prepare(super::COMPILE);
    case.run_once("hung", "", "programs/ranks.sh 2 ./all_reduce failing-rank");
    let mut status = case.enter("status");
    let status = status.arg(rocscope()).args(["status", "hung/trace"]).run().success();
    let line_with = |start: &str| {
        let line = status.stdout.lines().find(|line| line.starts_with(start));
        line.unwrap_or_else(|| panic!("no line begins with {start:?}\n{status}"))
    };
    let disagreement = line_with("The ranks disagree on collective 7 of communicator ");
    let terms = "rank 0 has all-reduce of 4096 bytes; rank 1 has all-reduce of 2048 bytes";
    assert!(disagreement.ends_with(terms), "{status}");
    let absence = line_with("Waiting in collective 15 of communicator ");
    assert!(absence.ends_with("rank 0 has entered it; rank 1 has not"), "{status}");
}
