//! AMD's tracers, where `--peer` names a ROCm that has them.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use rocscope_bench::ROCTRACER_VARIABLE;

use crate::worker::{Cores, Worker};

pub(crate) const ROCTRACER: &str = "roctracer";

/// Adds a worker for each that there is. Returns each one's index among the workers, and its name.
pub(crate) fn start(cores: Cores, workers: &mut Vec<Worker>) -> Result<Vec<(usize, &'static str)>> {
    let mut peers = Vec::new();
    let Some(rocm) = std::env::var_os("ROCSCOPE_BENCH_PEER").map(PathBuf::from) else {
        return Ok(peers);
    };
    let libraries =
        ["lib/libroctracer64.so", "lib/libroctracer64.so.4"].map(|name| rocm.join(name));
    if let Some(library) = libraries.iter().find(|library| library.exists()) {
        peers.push((workers.len(), ROCTRACER));
        workers.push(Worker::on_simulator(cores, |command, _| {
            command.env(ROCTRACER_VARIABLE, library);
        })?);
    }
    let rocprofv3 = rocm.join("bin/rocprofv3");
    if rocprofv3.exists() {
        peers.push((workers.len(), "rocprofv3"));
        workers.push(Worker::on_simulator(cores, |command, folder| {
            command.arg(&rocprofv3).args(["--hip-runtime-trace", "--kernel-trace"]);
            command.args(["--output-format", "csv", "-d"]).arg(folder).arg("--");
        })?);
    }
    ensure!(
        !peers.is_empty(),
        "{} has neither lib/libroctracer64.so nor bin/rocprofv3; give the root of a ROCm",
        rocm.display()
    );
    Ok(peers)
}
