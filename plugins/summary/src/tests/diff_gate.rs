//! What the gate catches, what it refuses to judge, and how it explains a change.

use serde_json::{Value, json};

use super::*;

const LIMIT: Option<f64> = Some(0.1);
const GPU_KINDS: [Kind; 2] = [Kind::Kernel, Kind::RangeGpu];

fn json_of(diff: &Diff) -> Value {
    serde_json::from_str(&diff.json().unwrap()).unwrap()
}

/// The kind and the name of each row that is over the limit.
fn failures(a: &Saved, b: &Saved, kinds: &[Kind]) -> Vec<String> {
    let json = json_of(&compare(a, b, kinds, LIMIT));
    let rows = json["rows"].as_array().unwrap().iter().filter(|row| row["over_limit"] == true);
    rows.map(|row| ["kind", "name"].map(|key| row[key].as_str().unwrap()).join(" ")).collect()
}

/// So many numbered steps, each of which ends with a wait.
fn steps(count: u64, body: impl Fn(&mut Program, u64)) -> Program {
    let mut program = Program::new();
    for step in 0..count {
        program.range(&format!("step {step}"), |program| {
            body(program, step);
            program.wait(HipOp::DeviceSynchronize, 0);
        });
    }
    program
}

fn plain(count: u64) -> Program {
    steps(count, |program, _| program.launch("gemm", 2 * MS))
}

#[test]
fn more_launches_and_a_slower_replacement_fail_by_the_gpus_times_alone() {
    let train = |symbol: &str, ns: u64, launches: u64| {
        let mut program = Program::new();
        program.range("train", |program| (0..launches).for_each(|_| program.launch(symbol, ns)));
        program.saved()
    };
    let a = train("old", 200 * US, 200);
    assert_eq!(
        failures(&a, &train("old", 200 * US, 1000), &GPU_KINDS),
        ["total all kernels", "kernel old", "range-gpu train"]
    );
    let replaced = train("new", 600 * US, 200);
    assert!(failures(&a, &replaced, &[Kind::RangeGpu]).contains(&"range-gpu train".to_owned()));
    assert!(failures(&a, &replaced, &[Kind::Kernel]).contains(&"total all kernels".to_owned()));
}

#[test]
fn work_that_moves_from_one_kernel_to_another_or_into_fewer_launches_passes() {
    let launching = |launches: [(&'static str, u64, u64); 2]| {
        let body = |program: &mut Program, _| {
            for (symbol, count, ns) in launches {
                (0..count).for_each(|_| program.launch(symbol, ns));
            }
        };
        steps(20, body).saved()
    };
    let a = launching([("one", 8, MS), ("other", 2, MS)]);
    assert_eq!(failures(&a, &launching([("one", 2, MS), ("other", 8, MS)]), &[]), [""; 0]);
    assert_eq!(failures(&a, &launching([("one", 2, 3 * MS), ("other", 2, MS)]), &[]), [""; 0]);
}

#[test]
fn one_layer_that_triples_among_48_is_named() {
    let model = |gpu_ns: u64, host_ns: u64| {
        let layers = |program: &mut Program, _| {
            for layer in 0..48 {
                program.range(&format!("layer {layer}"), |program| {
                    program.compute(if layer == 17 { host_ns } else { 200 * US });
                    program.launch("gemm", if layer == 17 { gpu_ns } else { 200 * US });
                    program.wait(HipOp::DeviceSynchronize, 0);
                });
            }
        };
        steps(12, layers).saved()
    };
    let a = model(200 * US, 200 * US);
    assert_eq!(failures(&a, &model(600 * US, 200 * US), &GPU_KINDS), ["range-gpu layer 17"]);
    assert_eq!(failures(&a, &model(200 * US, MS), &[]), ["range layer 17"]);
}

#[test]
fn a_slower_host_excuses_as_much_of_the_programs_own_code_as_it_explains() {
    let run = |own_us: u64, call_ns: u64| {
        let body = |program: &mut Program, _| {
            program.range("load", |program| program.compute(own_us * US));
            program.call(HipOp::LaunchKernel, call_ns);
            program.done = program.now + 100 * US;
            program.kernel_at("gemm", program.now, program.done);
        };
        steps(100, body).saved()
    };
    let a = run(2000, 1000);
    let excused = compare(&a, &run(3400, 1700), &[], LIMIT);
    let text = excused.text(Some(10), None);
    assert!(!excused.has_failed() && text.contains("The host was slower in B"), "{text}");
    for (own_us, call_ns) in [(3400, 1000), (3400, 600), (6000, 1700)] {
        assert!(failures(&a, &run(own_us, call_ns), &[]).contains(&"range load".to_owned()));
    }
}

#[test]
fn late_wake_ups_fail_nothing_and_hide_no_slower_range() {
    let run = |own_us: u64, late_us: fn(u64) -> u64| {
        let mut program = Program::new();
        for step in 0..40 {
            program.range(&format!("step {step}"), |program| {
                program.range("load", |program| program.compute(own_us * US));
                program.launch("gemm", 500 * US);
                program.wait(HipOp::DeviceSynchronize, late_us(step) * US);
            });
        }
        program.saved()
    };
    let a = run(500, |step| step * 7 % 40 * 100);
    let later = |step| 400 + step * 11 % 40 * 100;
    assert_eq!(failures(&a, &run(500, later), &[]), [""; 0]);
    assert_eq!(failures(&a, &run(750, later), &[]), ["range load"]);
    // The range has only taken the place of a wait.
    assert_eq!(failures(&run(500, |_| 1000), &run(750, |_| 750), &[]), [""; 0]);
}

#[test]
fn one_outlier_in_40_fails_nothing_with_steps_or_without() {
    for has_steps in [true, false] {
        let loading = |stall_ns: u64| {
            let mut program = Program::new();
            for round in 0..40 {
                program.range("blas load", |program| {
                    program.call(HipOp::MemcpyAsync, US);
                    let ns = if round == 20 { stall_ns } else { 100 * US };
                    program.copy_at(1 << 20, program.now, program.now + ns);
                    program.compute(ns);
                });
                program.launch(&format!("kernel_{}", if has_steps { 0 } else { round }), MS);
                program.wait(HipOp::DeviceSynchronize, 0);
            }
            program.saved()
        };
        for kinds in [&[][..], &GPU_KINDS] {
            assert_eq!(failures(&loading(100 * US), &loading(13 * MS), kinds), [""; 0]);
        }
    }
}

#[test]
fn only_steady_steps_count_however_many_there_are() {
    let tuning = steps(60, |program, step| {
        if step == 0 {
            program.compute(5000 * MS);
            (0..50).for_each(|_| program.launch("gemm", 3 * MS));
        }
        program.launch("gemm", 2 * MS);
    });
    let tuning = tuning.saved();
    for a in [plain(20), plain(60)] {
        assert_eq!(failures(&a.saved(), &tuning, &[]), [""; 0]);
    }
    assert_eq!(failures(&plain(60).saved(), &tuning, &[Kind::Total]), ["total the whole run"]);
    let slower = steps(60, |program, _| program.launch("gemm", 2300 * US)).saved();
    assert!(failures(&plain(20).saved(), &slower, &[]).contains(&"total a step".to_owned()));
}

#[test]
fn the_parts_of_a_change_add_up_to_it() {
    let run = |launches: u64, bytes: u64, load_ns: u64| {
        let body = |program: &mut Program, _| {
            program.range("load", |program| program.compute(load_ns));
            program.call(HipOp::MemcpyAsync, US);
            program.copy_at(bytes, program.now, program.now + bytes / 10);
            program.done = program.now + bytes / 10;
            (0..launches).for_each(|_| program.launch("gemm", MS));
        };
        steps(20, body).saved()
    };
    let diff = compare(&run(2, 1_000_000, MS), &run(5, 6_000_000, 3 * MS), &[], LIMIT);
    let why = &json_of(&diff)["why"];
    let parts = why["parts"].as_array().unwrap();
    let found =
        parts.iter().map(|it| json!([it["name"], it["change_ns"], it["counts"], it["bytes"]]));
    let expected = json!([
        ["gemm", 3 * MS, [2.0, 5.0], [0, 0]],
        ["load", 2 * MS, [1.0, 1.0], [0, 0]],
        ["host to device", 500 * US, [1.0, 1.0], [1_000_000, 6_000_000]],
    ]);
    assert_eq!((Value::from_iter(found), &why["change_ns"]), (expected, &json!(5500 * US)));
    let text = diff.text(Some(10), None);
    assert!(
        text.starts_with("A step is 177.") && text.contains("Why, +5.50 ms for a step"),
        "{text}"
    );
}

#[test]
fn several_runs_show_a_smaller_change_and_keep_wide_spread_from_failing() {
    let side = |host_us: [u64; 4]| {
        host_us.map(|us| {
            let body = |program: &mut Program, _| {
                program.compute(us * US);
                program.launch("gemm", 100 * US);
            };
            steps(20, body).saved()
        })
    };
    let fails = |a: &[Saved], b: &[Saved]| Diff::new(a, b, &[], Some(0.05)).has_failed();
    let (calm, slower) = (side([1000, 1005, 995, 1000]), side([1080, 1085, 1075, 1080]));
    assert!(!fails(&calm[..1], &slower[..1]) && fails(&calm, &slower));
    let (one, other) = (side([1000, 1400, 800, 1200]), side([1300, 900, 1500, 1100]));
    assert!(fails(&one[..1], &other[..1]) && !fails(&one, &other));
}

#[test]
fn a_run_that_failed_or_did_no_work_is_not_judged() {
    let ended = |mut program: Program, ending: &str| {
        program.sort();
        Saved::parse(program.output(&[("json", "yes"), ("ending", ending)]).as_bytes()).unwrap()
    };
    let well = r#"{"exited": 1}"#;
    let mut no_kernels = Program::new();
    no_kernels.call(HipOp::GetDevice, US);
    let good = ended(plain(20), well);
    for (bad, cause) in [
        (ended(plain(4), r#"{"signal": 6, "died": 1}"#), "was ended by signal 6"),
        (ended(plain(20), r#"{"signal": 15, "died": 1}"#), "was ended by signal 15"),
        (ended(plain(4), r#"{"status": 1, "exited": 1}"#), "exited with status 1"),
        (ended(plain(4), r#"{"died": 1}"#), "1 process ended by a signal"),
        (ended(plain(4), r#"{"running": 1}"#), "1 process running"),
        (ended(no_kernels, well), "has no kernels"),
        (ended(Program::new(), "{}"), "nothing was traced"),
    ] {
        for (diff, label) in
            [(compare(&good, &bad, &[], LIMIT), "B "), (compare(&bad, &good, &[], LIMIT), "A ")]
        {
            let refusal = diff.refusal().concat();
            assert!(refusal.starts_with(label) && refusal.contains(cause), "{refusal}");
            assert!(diff.has_failed() && !diff.text(None, None).contains("Passed"));
        }
        let ungated = compare(&good, &bad, &[], None);
        assert!(ungated.refusal().is_empty() && ungated.text(None, None).starts_with("B "));
    }
    let stopped = ended(plain(20), r#"{"signal": 2, "died": 1}"#);
    assert!(!compare(&stopped, &stopped, &[], LIMIT).has_failed());
}

#[test]
fn a_programs_text_stays_text_in_markdown() {
    let name = "a|b ``@all <img> #1\n## x";
    let run =
        |ns: u64| steps(20, |program, _| program.range(name, |it| it.launch("gemm", ns))).saved();
    let markdown = compare(&run(MS), &run(2 * MS), &[], LIMIT).markdown(Some(10));
    assert!(markdown.starts_with("### Failed: "), "{markdown}");
    let expected = r"| ``` a\|b ``@all <img> #1\n## x ``` | 20 | 20 | 1.00 ms | 2.00 ms | +100.0% | ±2.0% | **slower, over the limit** |";
    assert!(markdown.lines().any(|line| line == expected), "{markdown}");
}
