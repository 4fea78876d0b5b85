//! Finds the headers that the bindings are generated from, and runs the generator.

use std::path::{self, PathBuf};

use anyhow::{Context, Result};

use crate::cache;
use crate::debian::{self, Foreign};
use crate::shell::{cargo, run, say};

pub(crate) fn codegen(headers: Option<PathBuf>, check: bool) -> Result<()> {
    const HEADERS: Foreign = Foreign {
        suites: &["experimental"],
        alone: &["libamdhip64-dev", "libhsa-runtime-dev"],
        with_dependencies: &[],
    };
    let headers = match headers {
        Some(folder) => path::absolute(folder)?,
        None => cache::entry("headers-7.2", |folder| HEADERS.unpack(folder))?.join("usr/include"),
    };
    if std::env::var_os("LIBCLANG_PATH").is_none() {
        debian::install(&["libclang-dev"]).context("set LIBCLANG_PATH to use another libclang")?;
    }
    say(format_args!("reading the headers in {}", headers.display()));
    let mut generate = cargo("run");
    generate.args(["--package=rocscope-codegen", "--", "--headers"]).arg(headers);
    run(generate.args(check.then_some("--check")))
}
