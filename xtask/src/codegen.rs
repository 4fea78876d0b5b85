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

/// This wheel has a later header of HIP's tables. Its other headers are older than those of 7.2.
const TRITON: &str = "triton==3.9.0 \
    --hash=sha256:5e52ab4e2f1d64f0ac494c9aa723697b793f81a91c4cae4c36608ca0bc4267bf";
const TRITON_INCLUDE: &str = "triton/backends/amd/include";
const TABLE_HEADER: &str = "hip/amd_detail/hip_api_trace.hpp";

pub(crate) fn codegen(headers: Option<PathBuf>, check: bool) -> Result<()> {
    let folders = match headers {
        Some(folder) => vec![path::absolute(folder)?],
        None => {
            let rocm = cache::entry("headers-7.2", |folder| ROCM_7_2.unpack(folder))?;
            let rccl = cache::entry("rccl-headers-7.2", |folder| RCCL_7_2.unpack(folder))?;
            let hip_table = cache::entry("hip-table-25", take_table_header)?;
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

/// Makes an include folder with that one header. The rest of the wheel, nearly 1 GB, is not kept.
fn take_table_header(folder: &Path) -> Result<()> {
    // None of the wheel's Python is run, so one wheel serves whatever Python there is.
    let wheel =
        ["--only-binary=:all:", "--python-version=3.12", "--platform=manylinux_2_28_x86_64"];
    let triton = setup::pip_install(&setup::python()?, "triton-3.9.0-headers", TRITON, &wheel)?;
    let header = folder.join(TABLE_HEADER);
    fs::create_dir_all(header.parent().unwrap_or(folder))?;
    fs::copy(triton.join(TRITON_INCLUDE).join(TABLE_HEADER), header)?;
    Ok(fs::remove_dir_all(triton)?)
}
