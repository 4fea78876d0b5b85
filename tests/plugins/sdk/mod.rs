//! Our `librocprofiler-sdk`, under Triton's real Proton and under clients that make other profilers' calls.

mod awkward;
mod layouts;
mod profilers;
mod proton;
mod ways_in;

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use rocscope_gpu_sim_interface::journal::Row;
use rocscope_tests::{
    Finished, Program, Sandbox, Scenario, TOLERANCE_NS, program, set_up, workspace_library,
};

const PROFILERS: [&str; 7] = ["kineto", "tau", "hpctoolkit", "caliper", "tracy", "rpd", "graphs"];

/// The flags that compile against the headers in Triton's wheel.
fn header_flags() -> [String; 2] {
    let include = set_up("triton").join("triton/backends/amd/include");
    [format!("-isystem{}", include.display()), "-D__HIP_PLATFORM_AMD__".to_owned()]
}

/// The flag that links our library, under AMD's name for it.
fn link_flag() -> String {
    workspace_library("rocscope-sdk").display().to_string()
}

/// A copy of the clients' library that acts as the client of this name.
fn client(name: &str) -> PathBuf {
    static COPIES: LazyLock<Sandbox> = LazyLock::new(Sandbox::new);
    let source = if PROFILERS.contains(&name) { "sdk/profilers.cpp" } else { "sdk/awkward.cpp" };
    let library = Program::new(source).shared_library().flag("-fPIC").flag("-Wno-nonnull");
    let library = header_flags().into_iter().fold(library, Program::flag).flag(link_flag()).build();
    // Tests that run at once each get a folder, so none writes a file that another has loaded.
    let copy = tempfile::tempdir_in(&*COPIES).unwrap().keep().join(format!("lib{name}.so"));
    fs::copy(library, &copy).unwrap();
    copy
}

/// A scenario of `sdk/workload.hip`.
fn workload(scenario: &str) -> Scenario {
    Scenario::new(program("sdk/workload.hip")).words(scenario).kernel_times("*=20us")
}

/// The scenario under `--serve-sdk`, with these clients loaded.
fn served(scenario: Scenario, clients: &[&str]) -> Scenario {
    clients.iter().fold(scenario.flags("--serve-sdk -q"), |all, name| all.preload(&client(name)))
}

/// A kernel as a client has printed it.
#[derive(Debug)]
struct Kernel<'a> {
    symbol: &'a str,
    width: u64,
    workgroup_width: u64,
    times_ns: [u64; 2],
    gpu: u64,
    correlation_id: u64,
    external_id: u64,
}

/// The kernels that a client has printed, in the order of their starts.
fn kernels_of<'a>(run: &'a Finished, client: &str) -> Vec<Kernel<'a>> {
    let prefix = format!("{client}.kernel.");
    let kernel = |(name, numbers): (&'a str, [u64; 7])| {
        let symbol = name.strip_prefix(&prefix)?.strip_suffix(".kd").unwrap();
        let [width, workgroup_width, start, end, gpu, correlation_id, external_id] = numbers;
        let times_ns = [start, end];
        Some(Kernel { symbol, width, workgroup_width, times_ns, gpu, correlation_id, external_id })
    };
    let mut kernels = Vec::from_iter(run.lines().into_iter().filter_map(kernel));
    kernels.sort_by_key(|kernel| kernel.times_ns);
    kernels
}

/// Asserts that a client has printed these kernels, once each, with their sizes, GPUs and times.
#[track_caller]
fn assert_has_kernels(run: &Finished, client: &str, mut executed: Vec<&Row>) {
    let mut printed = kernels_of(run, client);
    assert!(!executed.is_empty(), "the journal has no kernel");
    assert_eq!(printed.len(), executed.len(), "{client}'s kernels, and the journal's\n{run}");
    printed.sort_by_key(|kernel| (kernel.symbol, kernel.width, kernel.times_ns));
    executed.sort_by_key(|row| (&row.symbol, row.grid, row.start));
    for (kernel, row) in printed.iter().zip(executed) {
        let [start, end] = kernel.times_ns;
        assert!(
            kernel.symbol == row.symbol
                && [kernel.width, kernel.workgroup_width, kernel.gpu]
                    == [row.grid[0], row.workgroup[0], row.gpu].map(u64::from)
                && start.abs_diff(row.start) <= TOLERANCE_NS
                && end.abs_diff(row.end.unwrap()) <= TOLERANCE_NS,
            "{client}: {kernel:?}\n{row:?}"
        );
    }
}
