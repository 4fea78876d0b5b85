//! What the report makes of each of the ledger's reasons.

use super::*;

const UNTRACED: [Reason; 10] = [
    Reason::UNKNOWN_PACKET,
    Reason::QUEUE_UNTRACED,
    Reason::QUEUE_TAKEN_BY_SDK,
    Reason::QUEUE_IN_DEVICE_MEMORY,
    Reason::TOO_MANY_QUEUES,
    Reason::NO_TABLE,
    Reason::UNKNOWN_QUEUE,
    Reason::COPY_ENGINE_QUEUE,
    Reason::UNKNOWN_COPY,
    Reason::UNTRACED_COPY_OF_RUNTIME,
];

/// A program that leaves its GPU idle between two copies, and has no kernel.
fn idle_program(reason: Option<Reason>) -> Program {
    let mut program = Program::new();
    program.reasons.extend(reason);
    for _ in 0..2 {
        program.call(HipOp::MemcpyAsync, US);
        program.copy_at(1000, program.now, program.now + US);
        program.compute(10 * MS);
    }
    program
}

fn saved(reason: Option<Reason>) -> Saved {
    Saved::parse(idle_program(reason).json().as_bytes()).unwrap()
}

#[test]
fn untraced_work_comes_first_and_leaves_no_finding_and_no_pass() {
    for reason in UNTRACED {
        let report = idle_program(Some(reason)).report();
        let first = &report.untraced[0];
        assert!(first.text.starts_with("Not traced: 2 ") && !first.remedy.is_empty(), "{first:?}");
        assert!(report.findings.is_empty() && report.gpus[0].has_untraced_work);
        assert_eq!(charged(&report), [(Cause::UntracedWork, "", 10 * MS)]);
        assert!(
            idle_program(Some(reason)).json().starts_with(r#"{"untraced":[{"text":"Not traced"#)
        );

        let text = idle_program(Some(reason)).output(&[]);
        assert_eq!(text.lines().next(), Some(format!("{} {}", first.text, first.remedy).as_str()));
        assert!(!text.contains("indings\n") && !text.contains("No findings"), "{text}");
        assert!(!text.contains("--kernel-trace"), "{text}");

        for (a, b) in [(Some(reason), None), (None, Some(reason))] {
            let diff = compare(&saved(a), &saved(b), &[], Some(10.0));
            assert!(diff.has_failed() && !diff.text(None, None).contains("Passed"));
            assert!(diff.text(None, None).lines().next().unwrap().contains(&first.text));
            assert!(!compare(&saved(a), &saved(b), &[], None).has_failed());
        }
    }
}

#[test]
fn every_other_reason_leaves_the_findings_and_the_pass() {
    for reason in (0..64).map(Reason::from_id).filter(|reason| !UNTRACED.contains(reason)) {
        let report = idle_program(Some(reason)).report();
        assert!(report.untraced.is_empty() && report.findings.len() == 1, "{reason}");
        assert!(!compare(&saved(None), &saved(Some(reason)), &[], Some(0.1)).has_failed());
    }
}

/// The phrases are those that release 0.1.0 saves.
#[test]
fn an_older_baseline_with_untraced_work_does_not_pass() {
    for phrase in [
        "packets of an unknown type, passed on untraced",
        "queues left untraced because the program drives them through raw memory",
        "queues left untraced because their ring is in device memory",
        "queues left untraced because too many were open",
        "runtimes whose calls are not traced because they have no table that we know",
        "queues left untraced because they were made by a function that we do not know",
    ] {
        let ledger = [serde_json::json!({"reasons": [[phrase, 1]]})];
        let old = serde_json::json!({"format": "rocscope-report", "version": 1, "ledger": ledger});
        let old = Saved::parse(old.to_string().as_bytes()).unwrap();
        assert!(compare(&old, &saved(None), &[], Some(0.1)).has_failed(), "{phrase}");
    }
}
