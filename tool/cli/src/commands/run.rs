//! `rocscope run`. All that can be checked is checked before the program starts; once it has run,
//! the launcher ends as it did, unless an export is lost or `--error-exitcode` applies.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use rocscope::bundled::TRACER;
use rocscope_core::plugins::{LoadedPlugin, PluginSpec};
use rocscope_core::settings::Settings;

use crate::commands::{export, report};
use crate::error::Misuse;
use crate::flags::config::output::ConfigFiles;
use crate::flags::placeholders::{DEFAULT_FOLDER, Destination, Launch};
use crate::flags::run::{Arguments, Job};
use crate::flags::switch::is_on;
use crate::flags::{exports, variables};
use crate::launch;
use crate::launch::cluster::{self, Member};
use crate::launch::verdict::Verdict;
use crate::replay::{Replay, Results, filter, helpers};
use crate::signals;
use crate::terminal::{print_line, print_result};

const SUMMARY_ROWS: usize = 5;

/// What sanitizers need to accept a preloaded library that has threads.
const SANITIZER_OPTIONS: [(&str, &str); 2] =
    [("ASAN_OPTIONS", "verify_asan_link_order=0"), ("TSAN_OPTIONS", "die_after_fork=0")];

pub(crate) const EXAMPLES: &str = "\
Examples:
  rocscope run -- ./program --its-flag
  rocscope run --kernel-trace --stats -f csv -d out -- python train.py
  mpirun -n 8 rocscope run -f pftrace -o rank%rank% -- ./solver
  rocscope run --simulate=2 --plugin ./libmine.so:top=5 -- ./program";

/// One run of the program, with all that was worked out beforehand.
pub(crate) struct Pass {
    job: Job,
    launch: Launch,
    trace_folder: PathBuf,
    destination: Destination,
    recording: Settings,
    plugins: Vec<PluginSpec>,
}

/// Runs the program once for each of the input file's jobs, or just once.
pub(crate) fn run(arguments: Arguments) -> Result<ExitCode> {
    let has_program = !arguments.command.is_empty();
    let jobs = arguments.into_jobs(Arguments::augment_args)?;
    if !has_program {
        let advice =
            "there is no PROGRAM to run; name it after --, as in `rocscope run -- ./program`";
        bail!(Misuse(advice.to_owned()));
    }
    let is_one_of_several = jobs.len() > 1;
    let numbered =
        (1..).zip(jobs).map(|(number, job)| Pass::plan(job, is_one_of_several.then_some(number)));
    let passes: Vec<Pass> = numbered.collect::<Result<_>>()?;
    for pass in passes {
        let program = match launch::find(&pass.job.arguments.command[0]) {
            Ok(program) => program,
            Err(status) => return Ok(status),
        };
        let end = pass.run(&program)?;
        if end != ExitCode::SUCCESS {
            return Ok(end);
        }
    }
    Ok(ExitCode::SUCCESS)
}

impl Pass {
    pub(crate) fn plan(mut job: Job, number: Option<usize>) -> Result<Self> {
        let arguments = &mut job.arguments;
        let recording = arguments.recording.settings()?;
        let plugins = arguments.plugins.resolve()?;
        arguments.cluster.check()?;
        let launch = Launch::new(SystemTime::now(), arguments.cluster.place().is_some())?;
        arguments.exports.check()?;
        let follows_rocprofv3 = arguments.follows_rocprofv3();
        let given = arguments.folder.clone().or_else(|| variables::path("ROCPROF_OUTPUT_PATH"));
        let folder_or = |default: &str| {
            let mut folder = given.clone().unwrap_or(default.into());
            folder.extend(number.map(|number| format!("pass_{number}")));
            folder
        };
        let folder = folder_or(DEFAULT_FOLDER);
        let export_folder = folder_or(if follows_rocprofv3 { "." } else { DEFAULT_FOLDER });
        let command = arguments.masked_command();
        let trace_folder = launch.trace_folder(&folder, &command, arguments.cluster.is_shared());
        let destination = arguments.exports.destination(&launch, &export_folder)?;
        let has_config = is_on(arguments.output_config);
        arguments.exports.imply_formats(&destination, has_config, follows_rocprofv3);
        if arguments.no_record && (arguments.exports.names_an_output() || has_config) {
            let advice = "--no-record stores no trace to export or sum up; leave it out, or the flags that name or shape exports";
            bail!(Misuse(advice.to_owned()));
        }
        if arguments.no_record && plugins.is_empty() && !arguments.sdk.serve_sdk {
            let advice = "--no-record runs only plugins, and there are none; add --plugin FILE";
            bail!(Misuse(advice.to_owned()));
        }
        job.notes.extend(arguments.exports.note().map(str::to_owned));
        Ok(Self { job, launch, trace_folder, destination, recording, plugins })
    }

    fn run(&self, program: &Path) -> Result<ExitCode> {
        let arguments = &self.job.arguments;
        let mut command = Command::new(program);
        command.arg0(&arguments.command[0]).args(&arguments.command[1..]);
        self.inject(&mut command, std::env::var_os("LD_PRELOAD"))?;
        allow_sanitizers(&mut command);
        if is_on(arguments.echo) {
            self.job.log(&command);
            return print_result(format!("command: {:?}\n", arguments.masked_command()));
        }
        let (member, verdict) = self.begin(&mut command)?;

        let status = launch::run_to_end(&mut command)
            .with_context(|| format!("cannot run {}", program.display()))?;
        let conclude = || verdict.and_then(|verdict| verdict.conclude(status));
        let Some(member) = member else {
            return Ok(conclude().unwrap_or_else(|| signals::end_as(status)));
        };
        super::ending::note_failure(&member.run, status);
        let exporters = self.exporters(&member);
        let has_exports = !exporters.is_empty();
        let processed = self.process_trace(&member, exporters, program, status);
        let is_whole = processed.unwrap_or_else(|error| {
            print_line(format_args!("rocscope: {error:#}"));
            false
        });
        let error_exit = conclude();
        if is_on(arguments.cluster.process_sync) {
            member.wait_for_others();
        }
        if let Some(exit_code) = error_exit {
            return Ok(exit_code);
        }
        // A script that goes on to read an export has to learn that there is none.
        let has_lost_export = !is_whole && status.success() && has_exports;
        Ok(if has_lost_export { ExitCode::FAILURE } else { signals::end_as(status) })
    }

    /// Has a command preload our libraries. The user's libraries stay first, because a sanitizer's
    /// must be. Only our `librocprofiler-sdk` comes before them, as they may name AMD's.
    pub(crate) fn inject(&self, command: &mut Command, inherited: Option<OsString>) -> Result<()> {
        let arguments = &self.job.arguments;
        let mut preloads = Vec::from_iter(arguments.sdk.prepare(command)?);
        preloads.extend(arguments.own_preloads()?);
        preloads.extend(inherited);
        if !arguments.cluster.is_left_out() {
            preloads.push(TRACER.unpack()?.into());
        }
        arguments.simulation.preload(command, preloads)
    }

    /// Begins or joins the run, if a trace is to be stored, and gives a command its settings.
    pub(crate) fn begin(&self, command: &mut Command) -> Result<(Option<Member>, Option<Verdict>)> {
        let arguments = &self.job.arguments;
        let unwritable = |error| {
            Misuse(format!("cannot write the trace to {error}; choose another folder with -d"))
        };
        let member = if arguments.no_record {
            None
        } else if arguments.cluster.is_left_out() {
            cluster::hold_place(&arguments.cluster, &self.trace_folder);
            None
        } else {
            let joined = Member::join(&arguments.cluster, &self.trace_folder, &self.destination);
            Some(joined.map_err(unwritable)?)
        };
        let run_folder = member.as_ref().map(|member| member.run.folder());
        let exit_code = arguments.plugins.error_exitcode();
        let verdict = exit_code.map(|exit_code| Verdict::new(run_folder, exit_code)).transpose();
        let verdict = verdict.context("cannot make a temporary file for --error-exitcode")?;
        let settings = Settings {
            run_folder: run_folder.map(Path::to_owned),
            verdict_file: verdict.as_ref().map(|verdict| verdict.path().to_owned()),
            output_folder: std::path::absolute(&self.trace_folder)?,
            stored: arguments.selection.operations().with(self.recording.stored.clone()),
            plugins: self.plugins.clone(),
            ..self.recording.clone()
        };
        command.envs(settings.to_variables());
        command.envs(cluster::variables(&arguments.cluster, member.as_ref()));
        if let Some(member) = &member {
            member
                .pass_on_to_other_machines(command)
                .context("cannot write to the trace's folder")?;
        }
        self.job.log(command);
        Ok((member, verdict))
    }

    /// The paths that the tracer reads and writes inside a traced program.
    pub(crate) fn needed_paths(&self) -> Result<Vec<PathBuf>> {
        let mut libraries = TRACER.unpack()?;
        libraries.pop();
        let plugins = self.plugins.iter().map(|plugin| plugin.path.clone());
        let mut paths = vec![libraries, std::path::absolute(&self.trace_folder)?];
        paths.extend(plugins);
        Ok(paths)
    }

    fn exporters(&self, member: &Member) -> Vec<LoadedPlugin> {
        let arguments = &self.job.arguments;
        let mut options = arguments.exports.options(&self.destination, member.export_options());
        let command = arguments.masked_command();
        let place = arguments.cluster.place();
        options.extend(self.destination.name_if_empty(&command, place));
        if arguments.follows_rocprofv3() {
            options.push(("per-process", "yes".to_owned()));
            options.push(("announce", (!arguments.quiet).to_string()));
        }
        let mut plugins = arguments.exports.plugins(&self.launch, &options);
        if is_on(arguments.output_config) {
            options.push(("job", self.job.resolved().to_string()));
            plugins.push(exports::linked::<ConfigFiles>("config", &options));
        }
        plugins
    }

    /// Compacts the trace, and writes the exports and the summary. Returns whether all of that
    /// worked.
    fn process_trace(
        &self,
        member: &Member,
        mut exporters: Vec<LoadedPlugin>,
        program: &Path,
        status: ExitStatus,
    ) -> Result<bool> {
        let arguments = &self.job.arguments;
        let run = &member.run;
        let folder = run.folder();
        ensure!(
            folder.exists(),
            "{} was deleted while the program ran, so there is no trace",
            folder.display()
        );
        let processes = run.processes()?;
        let output_folder = &self.destination.folder;
        let replay = Replay { run, output_folder, results: Results::StandardError, follow: false };
        if processes.is_empty() {
            explain_empty_run(program, member.rank);
            return Ok(export::write(&replay, exporters, Vec::new())?.is_whole);
        }
        for process in &processes {
            // Compacting only saves space, and the trace reads the same if it fails.
            let _ = rocscope_store::compact(process);
        }
        rocscope_store::recover_buffers(&[]);
        let prints_summary = !arguments.quiet && member.claim_summary();
        let mut summary = Vec::from_iter(prints_summary.then(|| report::summary(SUMMARY_ROWS)));
        let mut is_whole = true;
        if !exporters.is_empty() {
            let mut sources = helpers::leave_out(filter::sources(&replay)?)?;
            if let Some(ranks) = &arguments.cluster.profile_mpi_ranks {
                sources.retain(|source| source.rank().is_none_or(|rank| ranks.contains(rank)));
            }
            let sources = arguments.exports.large_enough(sources)?;
            if !prints_summary {
                exporters.push(exports::untraced_warning());
            }
            // The summary covers every process, so it can share the exporters' pass only if that
            // does too.
            if sources.len() == processes.len() {
                exporters.append(&mut summary);
            }
            is_whole = export::write(&replay, exporters, sources)?.is_whole;
        }
        if !summary.is_empty() {
            is_whole &= !replay.run(summary)?.has_failures;
        }
        if !arguments.quiet {
            crate::commands::status::print_final_state(run, !status.success())?;
        }
        if prints_summary {
            let (whose, more) = match member.rank {
                Some(rank) => (format!("That is rank {rank} alone. "), "the whole job"),
                None => (String::new(), "more"),
            };
            print_line(format_args!(
                "\n{whose}The trace is in {}; `rocscope report` on that folder shows {more}.",
                self.trace_folder.display()
            ));
        }
        Ok(is_whole)
    }
}

/// Sets [`SANITIZER_OPTIONS`]. The injected library has them as defaults too, but a program's own
/// defaults would replace those. The user's options come after ours, and so win.
fn allow_sanitizers(command: &mut Command) {
    for (name, ours) in SANITIZER_OPTIONS {
        let mut options = vec![OsString::from(ours)];
        options.extend(std::env::var_os(name));
        command.env(name, options.join(":".as_ref()));
    }
}

fn explain_empty_run(program: &Path, rank: Option<u32>) {
    let cause = match launch::why_not_injectable(program) {
        Some(cause) => format!("no library can be injected into {}: {cause}", program.display()),
        None => "no process that could write to the folder called HSA, HIP or ROCTx. If one did, \
                 its environment may have been emptied, or it ran as another user, as under env -i, \
                 sudo, ssh or a container. Put `rocscope run` after that step"
            .to_owned(),
    };
    let place = rank.map(|rank| format!(" in rank {rank}")).unwrap_or_default();
    print_line(format_args!("rocscope: nothing was traced{place}, because {cause}."));
}
