//! ROCTx, in programs that never start a GPU runtime. The program checks the functions' results.

use std::collections::BTreeSet;

use rocscope_plugin::{Domain, MarkerCoreOp, Reason, SystemOp};
use rocscope_tests::scenarios::{hip, markers};
use rocscope_tests::{Program, Scenario, Trace};

/// A scenario's traces: with no ROCTx library, and linked to AMD's `libroctx64`.
fn both_ways(scenario: &str) -> [Trace; 2] {
    let linked = Program::new("tracing/markers.c").flag("-DLINKED").with_roctx().build();
    [markers(scenario), Scenario::new(linked).args([scenario])].map(|traced| traced.pass().1)
}

fn sorted(mut texts: Vec<&str>) -> Vec<&str> {
    texts.sort_unstable();
    texts
}

/// What the scenario `every_function` is to leave, whichever way its calls came.
#[track_caller]
pub(crate) fn assert_every_function_is_recorded(trace: &Trace) {
    let of_table = |table: &str| {
        let rows = trace.markers().iter().filter(|row| row.table == table);
        sorted(rows.map(|row| row.function.as_str()).collect())
    };
    let texts = ["outer", "inner", "mark", "first", "second", "other thread", "", "", ""];
    let core = [&texts[..], &["after the unknown ids", "roctxGetThreadId"]].concat();
    assert_eq!(of_table("MARKER_CORE_RANGE_API"), sorted(core));
    assert_eq!(of_table("MARKER_CONTROL_API"), ["roctxProfilerPause", "roctxProfilerResume"]);
    assert_eq!(of_table("MARKER_NAME_API").len(), 4);
    let names = trace.records().filter(|record| record.operation().name().starts_with("roctxName"));
    assert_eq!(
        Vec::from_iter(names.map(|record| format!("{} {}", record.operation(), record.text()))),
        [
            "roctxNameOsThread a thread",
            "roctxNameHsaAgent an agent",
            "roctxNameHipDevice a device",
            "roctxNameHipStream a stream"
        ]
    );
    assert_eq!(trace.unfinished_in(Domain::Marker), 0);

    let row = |text: &str| trace.markers().iter().find(|row| row.function == text).unwrap();
    let [outer, inner, mark, first, second] =
        ["outer", "inner", "mark", "first", "second"].map(row);
    assert!(outer.encloses(inner) && inner.encloses(mark) && mark.start == mark.end);
    assert!(inner.end <= first.start, "the pop closed the wrong range");
    assert!(first.encloses(row("other thread")) && outer.encloses(first), "{first:?}");
    assert!(second.encloses(row("after the unknown ids")), "{second:?}");
    let threads = BTreeSet::from([outer, first, second].map(|row| u64::from(row.thread)));
    assert_eq!(threads, [trace.info().pid].into(), "a range is its starter's");
    assert_ne!(row("other thread").thread, outer.thread);

    let parent = |text: &str| trace.records().find(|each| each.text() == text).unwrap().parent_id();
    let parents = ["outer", "inner", "mark", "other thread"].map(parent);
    assert_eq!(parents, [None, Some(outer.correlation), Some(inner.correlation), None]);
}

#[test]
fn all_twelve_functions_give_their_results_and_records_with_no_gpu_runtime() {
    for trace in both_ways("every_function") {
        assert_every_function_is_recorded(&trace);
        assert_eq!(trace.records_of(SystemOp::Agent).count(), 0);
    }
}

#[test]
fn pausing_the_process_hides_every_thread() {
    for trace in both_ways("process_paused") {
        let expected = ["before", "roctxProfilerPause", "roctxProfilerResume", "after"];
        assert_eq!(trace.marker_texts(), expected);
    }
}

#[test]
fn pausing_one_thread_hides_only_that_thread() {
    for trace in both_ways("thread_paused") {
        let marks = Vec::from_iter(trace.records_of(MarkerCoreOp::MarkA).map(|mark| mark.text()));
        let marks = sorted(marks.iter().map(|text| &**text).collect());
        assert_eq!(marks, ["after", "before", "other thread"]);
    }
}

#[test]
fn a_pause_hides_the_calls_and_kernels_that_begin_in_it() {
    let (_, trace) = hip("paused").pass();
    assert_eq!((trace.executed().len(), trace.widths()), (3, vec![1, 3]));
    trace.assert_matches_journal_where(|width| width != 2);
    let calls = Vec::from_iter(trace.hip().iter().map(|call| &call.function));
    assert_eq!(calls, ["hipLaunchKernel", "hipLaunchKernel", "hipStreamSynchronize"]);
}

#[test]
fn a_range_pushed_in_a_pause_does_not_cut_its_parent_short() {
    for trace in both_ways("push_while_paused") {
        let expected = ["roctxProfilerPause", "roctxProfilerResume", "still inside", "parent"];
        assert_eq!(trace.marker_texts(), expected);
        assert!(trace.markers()[3].encloses(&trace.markers()[2]), "{:?}", trace.markers());
    }
}

#[test]
fn ranges_that_are_never_closed_show_as_open() {
    let (run, trace) = markers("left_open").pass();
    assert_eq!(trace.marker_texts(), ["closed"]);
    assert_eq!(trace.unfinished_in(Domain::Marker), 3);
    assert_eq!(trace.unfinished.len(), 3);
    let (_, open) = run.stderr.split_once("Still open").unwrap_or_else(|| panic!("{run}"));
    for text in ["never popped", "never stopped", "left by a thread"] {
        assert!(open.contains(&format!("range {text}")), "{run}");
    }
}

#[test]
fn awkward_texts_survive_in_the_records_and_in_the_csv() {
    let long = "0123456789abcde\"".repeat(4096);
    let texts: [&[u8]; 7] = [
        b"say \"hello\"",
        b"one, two,",
        b"first line\nsecond line\r\n",
        b"not \xff\xfe UTF-8 \xc3",
        "schön 日本語".as_bytes(),
        b"%s %n \\",
        long.as_bytes(),
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, texts.join(&0)).unwrap();
    let (_, trace) = markers("texts").env("TEXTS", file.path()).pass();

    let expected = Vec::from_iter(texts.iter().flat_map(|text| [*text; 3]));
    let records = trace.records().filter(|record| record.domain() == Domain::Marker);
    assert!(records.map(|record| record.text_bytes()).eq(expected.iter().copied()));
    assert_eq!(trace.markers().len(), expected.len());
    for (row, text) in trace.markers().iter().zip(expected) {
        assert_eq!(row.function, String::from_utf8_lossy(text));
    }
    assert_eq!(trace.noted(Reason::TEXT_CUT), 0);
}
