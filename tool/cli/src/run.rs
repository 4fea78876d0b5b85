//! `rocscope run`. All that can be checked is checked before the program starts; once it has run,
//! nothing changes how the launcher ends.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use clap::Args;
use rocscope::carried::{SIMULATOR, TRACER};
use rocscope_core::os::print_line;
use rocscope_core::settings::Settings;
use rocscope_gpu_sim_interface::{self as simulator, GPUS_VARIABLE, MAX_GPUS};
use rocscope_store::Run;

use crate::outputs::Exports;
use crate::plugin_search::PluginFlags;
use crate::recording::Recording;
use crate::replay::{Replay, Results};
use crate::selection::Selection;
use crate::{Misuse, launch};

const SUMMARY_ROWS: usize = 5;

/// Trace a program, and print where its time went
#[derive(Args)]
#[command(after_help = "\
Examples:
  rocscope run -- ./program --its-flag
  rocscope run --kernel-trace -f csv -d out -- python train.py
  rocscope run --simulate=2 --plugin ./libmine.so:top=5 -- ./program")]
pub(crate) struct Arguments {
    /// The folder for the trace and the exports
    #[arg(
        short = 'd',
        long = "output-directory",
        value_name = "DIR",
        default_value = "rocscope-out"
    )]
    folder: PathBuf,
    /// Run on simulated GPUs, one unless given: kernels take time but do not execute
    #[arg(long, value_name = "GPUS", num_args = 0..=1, require_equals = true, default_missing_value = "1")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=MAX_GPUS as i64))]
    simulate: Option<u32>,
    /// Store no trace: only run the plugins
    #[arg(long, conflicts_with = "formats")]
    no_record: bool,
    /// Print no summary
    #[arg(short, long)]
    quiet: bool,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    recording: Recording,
    #[command(flatten)]
    exports: Exports,
    #[command(flatten)]
    plugins: PluginFlags,
}

pub(crate) fn run(arguments: Arguments) -> Result<ExitCode> {
    let program = match launch::find(&arguments.command[0]) {
        Ok(program) => program,
        Err((cause, status)) => {
            print_line(format_args!("rocscope: cannot run the program: {cause}"));
            return Ok(ExitCode::from(status));
        }
    };
    let recording = arguments.recording.settings()?;
    let plugins = arguments.plugins.resolve()?;
    if arguments.no_record && plugins.is_empty() {
        return Err(Misuse(
            "--no-record runs only plugins, and there are none; add --plugin FILE".to_owned(),
        )
        .into());
    }
    let mut command = Command::new(&program);
    command.arg0(&arguments.command[0]).args(&arguments.command[1..]);
    // The user's libraries stay first, as a sanitizer's has to be.
    let mut preloads: Vec<OsString> =
        std::env::var_os("LD_PRELOAD").into_iter().filter(|list| !list.is_empty()).collect();
    preloads.push(TRACER.unpack()?.into());
    if let Some(gpus) = arguments.simulate {
        simulator::Settings::from_env().map_err(|error| Misuse(error.to_string()))?;
        preloads.push(SIMULATOR.unpack()?.into());
        command.env(GPUS_VARIABLE, gpus.to_string());
    }

    let unwritable =
        |error| Misuse(format!("cannot write the trace to {error}; choose another folder with -d"));
    let run = (!arguments.no_record)
        .then(|| Run::create(&arguments.folder, &new_run_id()))
        .transpose()
        .map_err(unwritable)?;
    let settings = Settings {
        run_folder: run.as_ref().map(|run| run.folder().to_owned()),
        output_folder: std::path::absolute(&arguments.folder)?,
        stored: arguments.selection.operations(),
        plugins,
        ..recording
    };
    command.envs(settings.to_variables()).env("LD_PRELOAD", preloads.join(":".as_ref()));

    let status = launch::run_to_end(&mut command)
        .with_context(|| format!("cannot run {}", program.display()))?;
    let concluded =
        run.map_or(Ok(true), |run| conclude(&arguments, &run, &settings.output_folder, &program));
    let is_whole = concluded
        .inspect_err(|error| print_line(format_args!("rocscope: {error:#}")))
        .unwrap_or(false);
    // A script that goes on to read an export has to learn that there is none.
    let has_lost_export = !is_whole && status.success() && !arguments.exports.formats.is_empty();
    Ok(if has_lost_export { ExitCode::FAILURE } else { launch::end_as(status) })
}

/// Tidies the trace, and writes the summary and the exports. Returns whether all of that worked.
fn conclude(arguments: &Arguments, run: &Run, folder: &Path, program: &Path) -> Result<bool> {
    let processes = run.processes()?;
    if processes.is_empty() {
        let cause = match launch::why_not_injectable(program) {
            Some(cause) => {
                format!("no library can be injected into {}: {cause}", program.display())
            }
            None => "neither the program nor its children called HSA, HIP or ROCTx".to_owned(),
        };
        print_line(format_args!("rocscope: nothing was traced, because {cause}."));
        return Ok(true);
    }
    for process in &processes {
        // It only saves space, and the trace reads the same if it fails.
        let _ = rocscope_store::settle(process);
    }
    let mut plugins = arguments.exports.plugins();
    plugins.extend((!arguments.quiet).then(|| crate::report::summary(SUMMARY_ROWS)));
    let is_whole =
        Replay { run, output_folder: folder, results: Results::StandardError, follow: false }
            .run(plugins)?;
    if !arguments.quiet {
        print_line(format_args!(
            "\nThe trace is in {}; `rocscope report` on that folder shows more.",
            arguments.folder.display()
        ));
    }
    Ok(is_whole)
}

fn new_run_id() -> String {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    format!("{}.{:09}-{}", now.as_secs(), now.subsec_nanos(), std::process::id())
}
