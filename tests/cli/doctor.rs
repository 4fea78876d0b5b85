//! `rocscope doctor`, on a sound machine and on ones with faults.

use std::fs;
use std::process::Command;

use rocscope_tests::{
    CommandExt, Finished, Program, Sandbox, as_under_wsl, current_rocr, libroctx64, rocm, rocscope,
    workspace_library,
};

fn doctor(sandbox: &Sandbox, flags: &str) -> Command {
    let mut command = rocm().command(rocscope());
    command.arg("doctor").args(flags.split_whitespace()).env("TMPDIR", sandbox.path(""));
    command
}

/// The first finding with this grade and topic, with its further lines.
#[track_caller]
fn finding(run: &Finished, grade: &str, topic: &str) -> String {
    let start = format!("{grade}  {topic:9} ");
    let mut lines = run.stdout.lines().skip_while(|line| !line.starts_with(&start));
    let first = lines.next().unwrap_or_else(|| panic!("no {grade} for {topic}\n{run}"));
    lines.take_while(|line| line.starts_with(' ')).fold(first.to_owned(), |text, line| text + line)
}

#[test]
fn the_self_test_passes_on_a_sound_gpu_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    let run = doctor(&sandbox, "--self-test --simulate").run().success();
    assert!(run.stdout.ends_with("Nothing failed.\n") && run.stderr.is_empty(), "{run}");
    for (topic, file) in [("HSA", "libhsa-runtime64.so.1"), ("HIP", "libamdhip64.so.")] {
        let path = rocm().lib.canonicalize().unwrap().join(file);
        assert!(finding(&run, "pass", topic).contains(path.to_str().unwrap()), "{run}");
    }
    for topic in ["tables", "graph", "duration", "order", "copies", "ledger"] {
        finding(&run, "pass", topic);
    }
    assert!(finding(&run, "pass", "kernels").contains("20000 of 20000"), "{run}");
    assert!(finding(&run, "pass", "threads").contains("8000 of 8000"), "{run}");
    assert!(run.stdout.contains("gfx90a") && run.stdout.contains("fw_version"), "{run}");
    assert_eq!(sandbox.path("").read_dir().unwrap().count(), 0);
}

#[test]
fn the_self_test_tells_of_each_thing_that_the_gpu_does_wrong_and_keeps_the_trace() {
    let sandbox = Sandbox::new();
    let mut command = doctor(&sandbox, "--self-test --simulate");
    command.env("ROCSCOPE_SIM_FAULTS", "remap,reversed,offset");
    let run = command.run().exit_code(1);
    assert!(finding(&run, "FAIL", "clock").contains("Next: "), "{run}");
    finding(&run, "FAIL", "copies");
    assert!(finding(&run, "WARN", "order").contains("4000 kernels end before"), "{run}");
    finding(&run, "pass", "kernels");
    let kept = finding(&run, "note", "trace");
    sandbox.rocscope("report").arg(kept.split_once("kept in ").unwrap().1).run().success();
}

#[test]
fn the_self_test_outlives_a_compiler_that_ends_the_process() {
    let sandbox = Sandbox::new();
    let mut command = doctor(&sandbox, "--self-test --simulate");
    // LLVM exits on an option that it does not know.
    let run =
        command.env("HIPRTC_COMPILE_OPTIONS_APPEND", "-mllvm -no-such-option").run().success();
    let workload = finding(&run, "note", "workload");
    assert!(
        workload.contains("stands in") && workload.contains("Unknown command line argument"),
        "{run}"
    );
    assert!(finding(&run, "pass", "kernels").contains("20000 of 20000"), "{run}");
    assert_eq!(sandbox.path("").read_dir().unwrap().count(), 0);
}

#[test]
fn it_finds_the_rocm_of_its_python_environment() {
    let sandbox = Sandbox::new();
    // A library that cannot be loaded is named, which shows where the search ended.
    let in_wheel = "lib/python3.12/site-packages/_rocm_sdk_core/lib/libamdhip64.so.7";
    let in_torch = "lib/python3.9/site-packages/torch/lib/libamdhip64.so";
    let [own, active, conda] =
        [("own", in_wheel), ("active", in_torch), ("conda", "lib/libamdhip64.so.6")]
            .map(|(prefix, library)| sandbox.write(&format!("{prefix}/{library}"), ""));
    fs::create_dir(sandbox.path("own/bin")).unwrap();
    let installed = sandbox.path("own/bin/rocscope");
    // A file that this process had open for writing might still be so in a child of another test.
    Command::new("cp").arg(rocscope()).arg(&installed).run().success();
    for (command, variable, expected) in [
        (&*installed, ("CONDA_PREFIX", "conda"), own),
        (&*installed, ("VIRTUAL_ENV", "active"), active),
        (&rocscope(), ("CONDA_PREFIX", "conda"), conda),
    ] {
        let mut doctor = sandbox.command(command, "doctor --simulate");
        for name in ["LD_LIBRARY_PATH", "ROCM_PATH", "VIRTUAL_ENV"] {
            doctor.env_remove(name);
        }
        let run = doctor.env(variable.0, sandbox.path(variable.1)).run().exit_code(1);
        assert!(finding(&run, "FAIL", "HIP").contains(expected.to_str().unwrap()), "{run}");
    }
}

#[test]
fn with_no_gpu_it_points_to_the_simulator_and_still_examines_the_rest() {
    let sandbox = Sandbox::new();
    fs::create_dir_all(sandbox.path("rocm/lib")).unwrap();
    fs::copy(libroctx64(), sandbox.path("rocm/lib/libroctx64.so.4")).unwrap();
    fs::create_dir(sandbox.path("plugins")).unwrap();
    fs::copy(workspace_library("api-log"), sandbox.path("plugins/good.so")).unwrap();
    fs::write(sandbox.path("plugins/bad.so"), "text").unwrap();
    let mut inner = doctor(&sandbox, "--self-test --plugin-dir plugins");
    inner.env("ROCM_PATH", sandbox.path("rocm"));
    // An empty /dev hides the GPU of a machine that has one.
    let hide = "touch null && mount --bind /dev/null null && mount -t tmpfs none /dev && \
                touch /dev/null && mount --bind null /dev/null && shift && exec \"$@\"";
    let run = sandbox.command("unshare", "-rm sh -c").args([hide, "sh"]).launching(&inner).run();
    let run = run.exit_code(1);
    assert!(finding(&run, "FAIL", "GPU").contains("add --simulate"), "{run}");
    assert!(finding(&run, "FAIL", "self-test").contains("--simulate"), "{run}");
    assert!(finding(&run, "FAIL", "plugins").contains("bad.so"), "{run}");
    assert!(finding(&run, "pass", "plugins").contains("good.so"), "{run}");
    for topic in ["HSA", "HIP", "ROCTx"] {
        finding(&run, "pass", topic);
    }
    assert!(run.stdout.contains("  clock     calls are stamped with "), "{run}");
    assert_eq!(run.stdout.matches("FAIL").count(), run.stdout.matches("Next: ").count(), "{run}");
}

#[test]
fn under_wsl_it_passes() {
    let sandbox = Sandbox::new();
    let run = as_under_wsl(&doctor(&sandbox, ""), 0);
    let run = sandbox.command("env", "").on_simulator(1).launching(&run).run().success();
    assert!(finding(&run, "pass", "GPU").contains("/dev/dxg"), "{run}");
    assert!(run.stdout.ends_with("Nothing failed.\n"), "{run}");
}

#[test]
fn a_wheels_rocr_has_its_version_and_its_way_in_named() {
    let sandbox = Sandbox::new();
    let mut command = doctor(&sandbox, "--simulate");
    command.env("LD_PRELOAD", current_rocr().join("libhsa-runtime64.so.1"));
    let hsa = finding(&command.run(), "pass", "HSA");
    let version = regex_lite::Regex::new(r"HSA +1\.[0-9]+ in ").unwrap();
    assert!(version.is_match(&hsa) && hsa.contains("rocprofiler-register"), "{hsa}");
}

#[test]
fn a_library_that_will_not_do_is_a_finding_with_a_next_step() {
    let other = Program::new("tracing/plain.c").shared_library().build();
    for (contents, cause) in
        [(fs::read(other).unwrap(), "hipGetDeviceCount"), (vec![], "cannot load")]
    {
        let sandbox = Sandbox::new();
        fs::write(sandbox.path("libamdhip64.so.7"), contents).unwrap();
        let run =
            sandbox.rocscope("doctor --simulate").env("LD_LIBRARY_PATH", sandbox.path("")).run();
        let hip = finding(&run.exit_code(1), "FAIL", "HIP");
        assert!(hip.contains(cause) && hip.contains("Next: "), "{hip}");
    }
}
