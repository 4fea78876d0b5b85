//! What the report reads back: a saved baseline, another task's digests, and the queries of `view`.

use std::fs;
use std::sync::LazyLock;

use rocscope_plugin::prelude::*;
use rocscope_plugin::testing::Harness;
use rocscope_plugin::{Reason, hip};
use rocscope_summary::{Diff, Excerpt, Legend, Query, Saved, Summary};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::host;

/// Steps with a call, kernels, a copy, an allocation and a stack.
fn program<P: Plugin>(harness: &Harness<P>) {
    let gpu = harness.gpu("gfx942");
    for step in 0..12 {
        harness.range(&format!("step {step}"), || {
            harness.with_stack(&[("train", "/src/train.hip", 7)], || {
                harness.copy(Direction::HOST_TO_DEVICE, 4096, 1);
                harness.range("forward", || harness.kernel("_Z5scalePff", 500 + step));
                harness.kernel("fill", 300);
                harness.free(harness.allocate(gpu, 1 << 20));
                harness.call(hip::DeviceSynchronize {}, hip::Status::SUCCESS);
            });
        });
    }
    harness.note(Domain::KernelDispatch, Reason::MISSING, 2);
}

fn summary(options: &[(&str, &str)]) -> String {
    let harness = Harness::<Summary>::start(options).unwrap();
    program(&harness);
    harness.finish().unwrap()
}

/// Each edit is a place in two bytes, a kind and an amount.
fn edits_in(bytes: &[u8]) -> impl Iterator<Item = (usize, u8, u8)> {
    let edit = |&[low, high, kind, amount]: &[u8; 4]| {
        (usize::from(u16::from_le_bytes([low, high])), kind, amount)
    };
    bytes.as_chunks().0.iter().map(edit)
}

pub(crate) fn edits() -> Vec<Vec<u8>> {
    vec![Vec::new(), (0..8).collect(), (100..124).collect()]
}

/// Adds the JSON pointer of everything inside a value.
fn list_places(value: &Value, pointer: &str, places: &mut Vec<String>) {
    let fields = value.as_object().into_iter().flatten().map(|(key, it)| (key.clone(), it));
    let items = value.as_array().into_iter().flatten().zip(0_usize..);
    for (key, inner) in fields.chain(items.map(|(it, index)| (index.to_string(), it))) {
        let pointer = format!("{pointer}/{key}");
        list_places(inner, &pointer, places);
        places.push(pointer);
    }
}

fn change(value: &mut Value, kind: u8, amount: u8) {
    match (&mut *value, kind % 4) {
        (_, 0) => *value = Value::Null,
        (Value::Array(items), 1) => items.truncate(amount.into()),
        (Value::Array(items), 2) => items.reverse(),
        (Value::Array(items), _) => items.extend_from_within(..items.len().min(4)),
        (Value::String(text), 1) => text.clear(),
        (Value::String(text), _) => text.push(amount.into()),
        (Value::Bool(is_set), _) => *is_set ^= true,
        (_, 1) => *value = json!(amount),
        (_, 2) => *value = json!(u64::MAX >> (amount % 64)),
        _ => *value = json!(-f64::from(amount).powi(99)),
    }
}

/// The input is a list of edits to the values in a report's JSON. What is accepted can be compared
/// and shown in every form, is the same in UTF-16, and is no slower than itself.
pub(crate) fn check_baseline(bytes: &[u8]) {
    static WHOLE: LazyLock<(String, Value, Vec<String>)> = LazyLock::new(|| {
        let text = summary(&[("json", "yes")]);
        let (report, mut places) = (serde_json::from_str(&text).unwrap(), Vec::new());
        list_places(&report, "", &mut places);
        (text, report, places)
    });
    let (whole, report, places) = &*WHOLE;
    let mut report = report.clone();
    for (place, kind, amount) in edits_in(bytes) {
        if let Some(value) = report.pointer_mut(&places[place % places.len()]) {
            change(value, kind, amount);
        }
    }
    let text = report.to_string();
    let Ok(edited) = Saved::parse(text.as_bytes()) else { return assert!(!bytes.is_empty()) };
    let in_utf16 = [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(u16::to_le_bytes);
    let in_utf16 = Saved::parse(&Vec::from_iter(in_utf16)).unwrap();
    let runs = [Saved::parse(whole.as_bytes()).unwrap(), edited, in_utf16];

    for (a, b) in [(0..1, 1..2), (1..3, 0..2)] {
        let diff = Diff::new(&runs[a.clone()], &runs[b.clone()], &[], Some(0.1));
        let shown = diff.text(None, None) + &diff.markdown(None);
        assert!(!shown.contains(|it: char| it.is_control() && it != '\n'), "{shown:?}");
        diff.html([&runs[a.start], &runs[b.start]]).unwrap();
    }
    let with_itself = Diff::new(&runs[1..2], &runs[2..], &[], Some(0.1)).json().unwrap();
    let with_itself: Value = serde_json::from_str(&with_itself).unwrap();
    for row in with_itself["rows"].as_array().unwrap() {
        assert!(row["verdict"] != "slower" && row["verdict"] != "faster", "{row}");
    }
}

/// The input is a list of edits to the bytes of a task's digests. The file is refused, or gives the
/// report that the whole one does.
pub(crate) fn check_digests(bytes: &[u8]) {
    static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());
    static WHOLE: LazyLock<(Vec<u8>, String)> = LazyLock::new(|| {
        let path = FOLDER.path().join("whole");
        summary(&[("digests", path.to_str().unwrap())]);
        let digests = fs::read(path).unwrap();
        let report = merge(&digests).unwrap();
        (digests, report)
    });
    fn merge(digests: &[u8]) -> Result<String> {
        let [file, list] = ["digests", "list"].map(|name| FOLDER.path().join(name));
        fs::write(&file, digests).unwrap();
        fs::write(&list, json!([file]).to_string()).unwrap();
        Harness::<Summary>::start(&[("merge", list.to_str().unwrap()), ("json", "yes")])?.finish()
    }

    let mut digests = WHOLE.0.clone();
    for (place, kind, amount) in edits_in(bytes) {
        let at = place % WHOLE.0.len();
        match digests.get_mut(at) {
            Some(byte) if kind < 240 => *byte = amount,
            _ => digests.truncate(at),
        }
    }
    assert!(merge(&digests).ok().is_none_or(|report| report == WHOLE.1), "the report is wrong");
}

pub(crate) fn queries() -> Vec<Vec<u8>> {
    crate::as_seeds(&[
        r#"{"processes":[0],"from":0,"to":18446744073709551615}"#,
        r#"{"processes":[0],"from":9223372036854775807,"to":20000}"#,
        r#"{"processes":[0],"from":9000,"to":50000,"filter":{"kinds":["kernel"],"part":"sc"}}"#,
        r#"{"processes":[0],"from":0,"to":90000,"filter":{"ids":[3,40],"name":"st…p #"}}"#,
        r#"{"processes":[0],"from":0,"to":90000,"filter":{"collective":["00ff",1]}}"#,
    ])
}

/// The input is the body of a request for an excerpt. The answer has no more events than the one
/// for the whole run.
pub(crate) fn check_query(bytes: &[u8]) {
    static RUN: LazyLock<(Legend, (Process, Vec<u64>))> = LazyLock::new(|| {
        let served = summary(&[("serve", "yes")]);
        (serde_json::from_str(served.lines().next().unwrap()).unwrap(), host::record(program))
    });
    static ALL_EVENTS: LazyLock<u64> = LazyLock::new(|| events_for(&queries()[0]).unwrap());
    fn events_for(query: &[u8]) -> Option<u64> {
        let query: Query = serde_json::from_slice(query).ok()?;
        let (legend, (process, words)) = &*RUN;
        let mut excerpt = Excerpt::new(legend, &query);
        if query.processes.contains(&0) {
            excerpt.begin(0, *process);
            excerpt.add(words);
        }
        let answer: Value = serde_json::from_slice(&excerpt.finish().unwrap()).unwrap();
        let labels = answer["labels"].as_array().unwrap().iter();
        // The window's edges cut gaps in two.
        Some(labels.filter(|it| it[0] != "idle").map(|it| it[3][0].as_u64().unwrap()).sum())
    }

    assert!(*ALL_EVENTS > 50);
    assert!(events_for(bytes).is_none_or(|events| events <= *ALL_EVENTS));
}
