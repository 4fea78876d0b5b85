//! The tasks that are a few commands each.

use std::fs::{self, File};
use std::path::{self, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use crate::rocm::Rocm;
use crate::setup;
use crate::shell::{cargo, describe, run, say, target_folder, workspace_folder};

/// Roughly what the demo's kernels would take on a data-centre GPU, by parts of their symbols.
const DEMO_KERNEL_TIMES: &str = "gemmILb0ELb0E=145us,gemmILb1ELb0E=170us,gemmILb0ELb1E=62us,\
    softmax=24us,column_sums=38us,add_bias=8us,relu_backward=11us,sgd_update=5us,*=3us";

/// The modules of the suites `tracing` and `recovery` whose C programs use HSA and no HIP.
const TESTS_OF_PLAIN_HSA: [&str; 7] = [
    "code_objects::",
    "hardware::",
    "lives::",
    "queues::",
    "deaths::",
    "attach::faults::",
    "attach::other_tools::",
];

pub(crate) fn demo(rocm: &Rocm) -> Result<()> {
    say("building rocscope and the demo");
    run(cargo("build").args(["--release", "--package=rocscope", "--package=rocscope-demo"]))?;
    let built = target_folder()?.join("release");
    let trace = target_folder()?.join("demo");
    if trace.exists() {
        fs::remove_dir_all(&trace).context("cannot remove the last demo's trace")?;
    }

    let mut traced = Command::new(built.join("rocscope"));
    traced.arg("run");
    if has_amd_gpu() {
        say("running on this machine's AMD GPU");
    } else {
        say("found no usable AMD GPU: the real HIP and ROCr will run on the simulated driver");
        traced.arg("--simulate").env("ROCSCOPE_SIM_KERNEL_TIMES", DEMO_KERNEL_TIMES);
    }
    let program = rocm.command(&built.join("rocscope-demo"));
    traced.envs(program.get_envs().filter_map(|(name, value)| Some((name, value?))));
    traced.arg("-d").arg(&trace).arg("--").arg(program.get_program()).args(program.get_args());
    say(describe(&traced));
    run(traced.stdin(Stdio::null()))?;

    let mut report = Command::new(built.join("rocscope"));
    report.arg("report").arg(&trace);
    say(describe(&report));
    run(&mut report)
}

/// Whether this user may open the driver, and it has a node with compute units.
fn has_amd_gpu() -> bool {
    let is_gpu = |node: fs::DirEntry| {
        let properties = fs::read_to_string(node.path().join("properties")).unwrap_or_default();
        properties.lines().any(|line| line.starts_with("simd_count ") && line != "simd_count 0")
    };
    let nodes = fs::read_dir("/sys/class/kfd/kfd/topology/nodes");
    nodes.is_ok_and(|nodes| nodes.flatten().any(is_gpu))
        && File::options().read(true).write(true).open("/dev/kfd").is_ok()
}

pub(crate) fn test(rocm: &Rocm) -> Result<()> {
    prepare_tests(rocm)?;
    say("running the unit, end-to-end and documentation tests");
    run(cargo("test").args(["--workspace", "--no-fail-fast"]))?;
    if rocm.has_current_rocr {
        return Ok(());
    }
    say("running the tests of plain HSA on AMD's current ROCr");
    let mut test = cargo("test");
    test.args(["--workspace", "--no-fail-fast", "--test=tracing", "--test=recovery", "--"]);
    test.args(TESTS_OF_PLAIN_HSA);
    run(test.env("ROCSCOPE_TEST_ON_CURRENT_ROCR", "1"))
}

pub(crate) fn integration(rocm: &Rocm, filter: Option<String>) -> Result<()> {
    prepare_tests(rocm)?;
    say("running the end-to-end tests");
    // Naming the package instead would change its dependencies' features, and build them again.
    let mut test = cargo("test");
    test.args(["--workspace", "--no-fail-fast"]);
    for entry in fs::read_dir(workspace_folder().join("tests"))? {
        let entry = entry?;
        // Each test target is a folder with its name, and a `main.rs`. The field tests have their
        // own task.
        if entry.path().join("main.rs").exists() && entry.file_name() != "field" {
            test.arg("--test").arg(entry.file_name());
        }
    }
    run(test.arg("--").args(filter))
}

/// `cargo test` alone builds neither the plugins nor the simulator as shared libraries. With
/// `--tests`, features resolve here as they do there, so nothing is compiled twice.
fn prepare_tests(rocm: &Rocm) -> Result<()> {
    setup::for_tests(rocm)?;
    say("building the workspace");
    run(cargo("build").args(["--workspace", "--lib", "--bins", "--tests", "--examples"]))
}

pub(crate) fn bench(rocm: &Rocm, filter: Option<String>, peer: Option<PathBuf>) -> Result<()> {
    // It traces one of the tests' programs, and opens pages and exports with their readers.
    setup::for_tests(rocm)?;
    let libroctx64 = setup::libroctx64(rocm)?;
    say("building rocscope and the benchmark");
    // The untraced workers preload the simulator themselves.
    run(cargo("build").args(["--release", "--package=rocscope", "--package=rocscope-gpu-sim"]))?;
    run(cargo("build").args(["--release", "--package=rocscope-bench", "--examples"]))?;

    let mut bench = cargo("bench");
    bench
        .arg("--package=rocscope-bench")
        .args(["--bench=overhead", "--bench=parts", "--bench=report", "--bench=export", "--"])
        .args(filter);
    bench.env("ROCSCOPE_BENCH_ROCM_LIB", &rocm.lib).env("ROCSCOPE_BENCH_ROCTX", libroctx64);
    bench.envs(peer.map(path::absolute).transpose()?.map(|peer| ("ROCSCOPE_BENCH_PEER", peer)));
    bench.envs(rocm.loader.as_ref().map(|loader| ("ROCSCOPE_BENCH_LOADER", loader)));
    run(&mut bench)
}
