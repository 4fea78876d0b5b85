//! Noise and change.

use serde_json::Value;

use super::*;

/// A run of 200 steps, in each of which these kernels take their time, give or take a fifth.
fn run(seed: u64, kernels: &[(&str, u64)], host: impl Fn(&mut Program, u64)) -> Saved {
    let (mut program, mut random) = (Program::new(), Rng::with_seed(seed));
    for step in 0..200 {
        for (symbol, ns) in kernels {
            program.launch(symbol, ns * 4 / 5 + random.u64(..ns * 2 / 5));
        }
        program.range("host", |program| host(program, step));
    }
    Saved::parse(program.json().as_bytes()).unwrap()
}

fn verdicts(diff: &Diff) -> Vec<String> {
    let json: Value = serde_json::from_str(&diff.json().unwrap()).unwrap();
    let rows = json["rows"].as_array().unwrap().iter().filter(|row| row["verdict"] != "same");
    let text =
        |row: &Value| ["kind", "name", "verdict"].map(|key| row[key].as_str().unwrap()).join(" ");
    rows.map(text).collect()
}

#[test]
fn runs_that_differ_by_chance_alone_are_the_same() {
    let of_seed =
        |seed| run(seed, &[("a", 100 * US), ("b", 3 * US)], |program, _| program.compute(MS));
    let first = of_seed(0);
    for seed in 1..6 {
        let diff = compare(&first, &of_seed(seed), &[], Some(0.0));
        assert_eq!((verdicts(&diff), diff.has_failed()), (Vec::new(), false));
    }
}

#[test]
fn change_is_told_from_noise_and_fails_only_over_the_limit() {
    let host = |program: &mut Program, _| program.compute(MS);
    let a = run(1, &[("slower", 100 * US), ("faster", 100 * US), ("gone", 9 * US)], host);
    let b = run(2, &[("slower", 115 * US), ("faster", 85 * US), ("new", 9 * US)], host);
    let diff = compare(&a, &b, &[], Some(0.1));
    let expected = ["slower", "faster", "new", "gone"].map(|name| format!("kernel {name} {name}"));
    assert_eq!((verdicts(&diff), diff.has_failed()), (expected.to_vec(), true));
    assert!(diff.text(Some(10), None).contains("slower, over the limit"));
    assert!(!compare(&a, &b, &[], Some(0.2)).has_failed());
    assert!(!compare(&a, &b, &[], None).has_failed());
    assert!(!compare(&a, &b, &[Kind::Range], Some(0.1)).has_failed());
}

#[test]
fn a_kernel_that_runs_on_problems_of_several_sizes_shows_its_change_all_the_same() {
    let at_speed = |percent: u64| {
        let mut program = Program::new();
        (0..12).for_each(|step| program.launch("gemm", [100, 900, 8000][step % 3] * 10 * percent));
        Saved::parse(program.json().as_bytes()).unwrap()
    };
    let against = |percent| verdicts(&compare(&at_speed(100), &at_speed(percent), &[], None));
    assert!(
        against(115)
            .ends_with(&["total all kernels slower", "kernel gemm slower"].map(String::from))
    );
    assert!(against(101).is_empty());
}

#[test]
fn a_new_kernel_fails_by_the_total() {
    let a = run(1, &[("a", 100 * US)], |_, _| ());
    let b = run(1, &[("a", 100 * US), ("extra", 50 * US)], |_, _| ());
    let diff = compare(&a, &b, &[], Some(0.1));
    assert!(diff.has_failed() && verdicts(&diff).contains(&"total all kernels slower".to_owned()));
}

#[test]
fn the_host_is_slower_only_if_most_of_its_events_are_and_short_ones_must_double() {
    let of = |range_ns: fn(u64) -> u64, call_ns| {
        run(1, &[], move |program, step| {
            program.compute(range_ns(step));
            (0..10).for_each(|_| program.call(HipOp::GetDevice, call_ns));
        })
    };
    let a = of(|_| MS, 3 * US);
    let kinds = [Kind::Range, Kind::Call];
    let against = |b| verdicts(&compare(&a, &b, &kinds, None));
    assert_eq!(against(of(|_| 1300 * US, 3 * US)), ["range host slower"]);
    assert_eq!(against(of(|_| MS, 5 * US)), ["call hipGetDevice unsure"]);
    assert_eq!(
        against(of(|step| if step % 5 == 0 { 5 * MS } else { MS }, 3 * US)),
        ["range host unsure"]
    );
    assert_eq!(against(of(|_| MS, 7 * US)), ["call hipGetDevice slower"]);
}

#[test]
fn a_single_event_on_the_host_has_to_change_by_a_second() {
    let once = |ns| {
        let mut program = Program::new();
        program.range("set up", |program| program.compute(ns));
        Saved::parse(program.json().as_bytes()).unwrap()
    };
    let against =
        |ns| verdicts(&compare(&once(300 * MS), &once(ns), &[Kind::Range], None)).concat();
    assert_eq!(
        [330, 600, 1400].map(|ms| against(ms * MS)),
        ["", "range set up unsure", "range set up slower"]
    );
}

#[test]
fn a_saved_report_reads_the_same_however_it_was_saved_and_other_files_are_refused() {
    let mut program = Program::new();
    program.launch("größe", MS);
    let json = program.json().replace('\n', " \r\n");
    let utf16 = |unit: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{json}").encode_utf16().flat_map(unit).collect()
    };
    let plain = Saved::parse(json.as_bytes()).unwrap();
    for bytes in
        [format!("\u{feff}{json}").into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
    {
        let diff = compare(&plain, &Saved::parse(&bytes).unwrap(), &[], None);
        assert!(verdicts(&diff).is_empty() && diff.text(None, None).contains("größe"));
    }
    let refusal = |text: &str| Saved::parse(text.as_bytes()).err().unwrap().to_string();
    assert!(refusal("{}").contains("report --json") && refusal("a,b").contains("line 1"));
    assert!(refusal(&json.replace("\"version\":1", "\"version\":2")).contains("upgrade"));
}

#[test]
fn a_kernel_is_the_same_one_under_another_builds_suffix() {
    let a = run(1, &[("_ZL4filli.intern.1a.kd", 100 * US)], |_, _| ());
    let b = run(2, &[("_ZL4filli.intern.2b.kd", 130 * US)], |_, _| ());
    assert_eq!(
        verdicts(&compare(&a, &b, &[Kind::Kernel], None)).last().unwrap(),
        "kernel fill slower"
    );
}

#[test]
fn an_older_reports_secrets_and_controls_are_not_printed() {
    let old = r#"{"format": "rocscope-report", "version": 1, "command": "serve --api-key hunter2 \u009b\u202e"}"#;
    let old = Saved::parse(old.as_bytes()).unwrap();
    let diff = compare(&old, &old, &[], None);
    for printed in [diff.text(None, None), diff.json().unwrap()] {
        assert!(printed.contains("--api-key REDACTED") && printed.is_ascii(), "{printed}");
    }
}
