//! The workspace's tasks, behind `cargo xtask`. Each installs what it lacks and says what it does.

#![forbid(unsafe_code)]

mod cache;
mod codegen;
mod conda;
mod debian;
mod dependencies;
mod dist;
mod field;
mod python;
mod rocm;
mod scripts;
mod setup;
mod shell;
mod tasks;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use pico_args::Arguments;

use crate::rocm::{Release, Rocm};

const USAGE: &str = "\
Usage: cargo xtask TASK

  demo                  trace a small HIP program and show where its time went
  setup                 install what the tests need
  test                  set up, build, and run the tests
  integration [FILTER]  set up, build, and run the end-to-end tests alone
  bench [FILTER]        measure what tracing costs
      --peer DIR        and what the roctracer and rocprofv3 in this ROCm cost

  field [FILTER]        install real programs, such as llama.cpp and JAX, and trace them
  dist                  build an archive and a wheel with the command, the example plugins and the manual
  files                 build those files for this machine alone, as `pip install` of the source does
      --built DIR       take the binary and the plugins in this folder, and build none
  licences              check the dependencies' licences
  advisories            check them for known vulnerabilities, if this machine has RustSec's database
      --fetch           download or update that database first
  lint-python           check the Python files with ruff and mypy
  lint-scripts          check the page's scripts with tsc and ESLint
  codegen               regenerate the bindings
      --check           fail if the committed ones differ instead
      --headers DIR     use this include folder rather than fetch ROCm 7.2's

The first five take `--rocm 6.1|6.3|7.2|current`, to run on that release instead of an
installed one.
";

fn main() -> ExitCode {
    match run(Arguments::from_env()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(mut arguments: Arguments) -> Result<()> {
    let task = arguments.subcommand()?;
    if arguments.contains(["-h", "--help"]) {
        print!("{USAGE}");
        return Ok(());
    }
    let Some(task) = task else { bail!("name a task\n\n{USAGE}") };
    match task.as_str() {
        "advisories" => {
            let may_fetch = arguments.contains("--fetch");
            refuse(arguments.finish().first())?;
            dependencies::advisories(may_fetch)
        }
        "codegen" => {
            let check = arguments.contains("--check");
            let headers: Option<PathBuf> = arguments.opt_value_from_str("--headers")?;
            refuse(arguments.finish().first())?;
            codegen::codegen(headers, check)
        }
        "dist" | "files" => {
            let built: Option<PathBuf> = arguments.opt_value_from_str("--built")?;
            refuse(arguments.finish().first())?;
            if task == "dist" { dist::dist(built) } else { dist::files(built) }
        }
        "field" => {
            let filter: Option<String> = arguments.opt_free_from_str()?;
            refuse(arguments.finish().first())?;
            field::field(filter.as_deref())
        }
        "lint-python" => refuse(arguments.finish().first()).and_then(|()| python::lint()),
        "lint-scripts" => refuse(arguments.finish().first()).and_then(|()| scripts::lint()),
        "licences" => refuse(arguments.finish().first()).and_then(|()| dependencies::licences()),
        _ => run_on_rocm(&task, arguments),
    }
}

fn run_on_rocm(task: &str, mut arguments: Arguments) -> Result<()> {
    let release: Option<Release> = arguments.opt_value_from_str("--rocm")?;
    let peer: Option<PathBuf> =
        if task == "bench" { arguments.opt_value_from_str("--peer")? } else { None };
    let filter: Option<String> = match task {
        "integration" | "bench" => arguments.opt_free_from_str()?,
        _ => None,
    };
    refuse(arguments.finish().first())?;
    match task {
        "demo" | "bench" if matches!(release, Some(Release::V6_1)) => {
            bail!(
                "the {task} needs hiprtc, which does not work in conda-forge's 6.1: use 6.3 or 7.2"
            )
        }
        "demo" => tasks::demo(&Rocm::provide(release)?),
        "setup" => setup::for_tests(&Rocm::provide(release)?),
        "test" => tasks::test(&Rocm::provide(release)?),
        "integration" => tasks::integration(&Rocm::provide(release)?, filter),
        "bench" => tasks::bench(&Rocm::provide(release)?, filter, peer),
        _ => bail!("there is no task `{task}`\n\n{USAGE}"),
    }
}

fn refuse(leftover: Option<&OsString>) -> Result<()> {
    match leftover {
        Some(argument) => bail!("unexpected argument `{}`\n\n{USAGE}", argument.display()),
        None => Ok(()),
    }
}
