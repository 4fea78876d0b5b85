//! Fetches the headers that the committed bindings come from, and runs the generator on them.

use std::fs;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result};

use crate::debian::{self, Foreign};
use crate::shell::{cargo, run, say};
use crate::{cache, setup};

/// The newest whole set of headers that a package has.
const ROCM_7_2: Foreign = Foreign {
    suites: &["experimental"],
    alone: &["libamdhip64-dev", "libhsa-runtime-dev"],
    with_dependencies: &[],
};

const RCCL_7_2: Foreign =
    Foreign { suites: &["experimental"], alone: &["librccl-dev"], with_dependencies: &[] };

/// Triton's wheel has a later header of HIP's tables, and the SDK's names for HIP's arguments. Its other
/// headers are older than those of 7.2.
const TRITON_HEADERS: [&str; 2] =
    ["hip/amd_detail/hip_api_trace.hpp", "rocprofiler-sdk/hip/api_args.h"];
const TRITON_INCLUDE: &str = "triton/backends/amd/include";

pub(crate) fn codegen(headers: Option<PathBuf>, check: bool) -> Result<()> {
    let folders = match headers {
        Some(folder) => vec![path::absolute(folder)?],
        None => {
            let rocm = cache::entry("headers-7.2", |folder| ROCM_7_2.unpack(folder))?;
            let rccl = cache::entry("rccl-headers-7.2", |folder| RCCL_7_2.unpack(folder))?;
            let hip_table = cache::entry("hip-table-25-sdk", take_tritons_headers)?;
            vec![hip_table, rocm.join("usr/include"), rccl.join("usr/include")]
        }
    };
    if std::env::var_os("LIBCLANG_PATH").is_none() {
        debian::install(&["libclang-dev"]).context("set LIBCLANG_PATH to use another libclang")?;
    }
    let mut generate = cargo("run");
    generate.args(["--package=rocscope-codegen", "--"]);
    for folder in folders {
        say(format_args!("reading the headers in {}", folder.display()));
        generate.arg("--headers").arg(folder);
    }
    run(generate.args(check.then_some("--check")))
}

/// Makes an include folder with only those headers.
fn take_tritons_headers(folder: &Path) -> Result<()> {
    let include = setup::triton()?.join(TRITON_INCLUDE);
    for name in TRITON_HEADERS {
        let header = folder.join(name);
        fs::create_dir_all(header.parent().unwrap_or(folder))?;
        fs::copy(include.join(name), header)?;
    }
    Ok(())
}
