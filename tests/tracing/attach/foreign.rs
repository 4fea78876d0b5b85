//! Python, and programs that others wrote.

use std::os::unix::fs::symlink;
use std::path::Path;

use rocscope_plugin::Domain;
use rocscope_tests::{CommandExt, Scenario, libroctx64, rocm, rocminfo, set_up};

fn script(name: &str) -> Scenario {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("programs/ways_in");
    Scenario::from(rocm().command(set_up("python"))).args([folder.join(name)])
}

#[test]
fn hip_and_the_old_roctx_are_traced_when_ctypes_opens_them() {
    let libraries = [&rocm().lib.join("libamdhip64.so"), libroctx64()];
    let (_, trace) = script("with_ctypes.py").args(libraries).pass();
    let calls = Vec::from_iter(trace.hip().iter().map(|call| &call.function));
    assert_eq!(calls, ["hipMalloc", "hipMemset", "hipDeviceSynchronize"]);

    assert_eq!((trace.markers().len(), trace.unfinished_in(Domain::Marker)), (3, 0));
    let row = |text: &str| trace.markers().iter().find(|row| row.function == text).unwrap();
    let [started, pushed, mark] = ["started", "pushed", "mark"].map(row);
    assert!(started.encloses(pushed) && pushed.encloses(mark));
    assert!(trace.hip().iter().all(|call| pushed.encloses(call)));
    let dispatches = trace.dispatches();
    for (kernel, _) in trace.assert_matches_journal() {
        assert_eq!(kernel.correlation, trace.hip()[1].correlation);
        assert_eq!(dispatches[&kernel.dispatch].range_id, pushed.correlation);
    }
}

#[test]
fn rocminfo_prints_what_it_does_untraced() {
    let untraced = rocminfo().on_simulator(2).run().success();
    let (run, trace) = Scenario::from(rocminfo()).gpus(2).flags("--sys-trace").pass();
    assert!(run.stdout.contains("gfx90a") && run.stdout == untraced.stdout, "{run}\n{untraced}");
    assert!(trace.hsa().iter().any(|call| call.function == "hsa_iterate_agents"), "{run}");
    assert_eq!((trace.kernels().len(), trace.executed().len()), (0, 0));
}

#[test]
fn tinygrads_kernels_are_those_of_the_journal_and_of_its_own_count() {
    // It looks for HIP and the compiler in $ROCM_PATH/lib.
    let prefix = tempfile::tempdir().unwrap();
    symlink(rocm().lib, prefix.path().join("lib")).unwrap();
    let (run, trace) = script("with_tinygrad.py")
        .args([set_up("hipcc")])
        .env("ROCM_PATH", prefix.path())
        .env("PYTHONPATH", set_up("tinygrad"))
        .env("HIP", "1")
        .env("CACHELEVEL", "0")
        .pass();
    trace.assert_matches_journal();

    let launches = trace.hip().iter().filter(|call| call.function == "hipModuleLaunchKernel");
    let launches = Vec::from_iter(launches.map(|call| call.correlation));
    assert_eq!(run.numbers(), [[launches.len() as u64]]);
    assert!(launches.len() > 10, "{run}");
    let its_own = trace.kernels().iter().filter(|kernel| !kernel.name.contains("rocclr"));
    assert_eq!(Vec::from_iter(its_own.map(|kernel| kernel.correlation)), launches);
}
