//! The flags of `rocscope run` and `rocscope env`, from the command line, an input file and variables.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use clap::{ArgAction, ArgMatches, Args, Command, FromArgMatches};
use rocscope_plugin::secrets;
use serde_json::Value;

use crate::error::Misuse;
use crate::flags::cluster::JobFlags;
use crate::flags::exports::Exports;
use crate::flags::plugins::PluginFlags;
use crate::flags::recording::Recording;
use crate::flags::sdk::ServeSdk;
use crate::flags::simulation::Simulation;
use crate::flags::switch::Switch;
use crate::flags::tracing::Selection;
use crate::flags::unsupported::UnsupportedFlags;
use crate::flags::{config, joined, variables};
use crate::terminal::print_line;

const LOG_LEVELS: [&str; 7] = ["fatal", "error", "warning", "info", "trace", "env", "config"];

#[derive(Args)]
#[command(version, disable_version_flag = true, args_override_self = true)]
pub(crate) struct Arguments {
    /// The folder for the trace and the exports; it may hold placeholders [default: rocscope-out,
    /// but with a --*-trace flag the exports go to the working directory, as rocprofv3's do]
    #[arg(short = 'd', long = "output-directory", value_name = "DIR")]
    pub(crate) folder: Option<PathBuf>,
    /// Take more flags from this JSON or YAML file of rocprofv3's
    #[arg(short, long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// Write the settings to PREFIX_config.json, which -i can read
    #[arg(long, switch())]
    pub(crate) output_config: Option<bool>,
    #[command(flatten)]
    pub(crate) simulation: Simulation,
    #[command(flatten)]
    pub(crate) sdk: ServeSdk,
    /// Store no trace: only run the plugins
    #[arg(long)]
    pub(crate) no_record: bool,
    /// Load these libraries into the program before all others
    #[arg(long, value_name = "LIBRARY", num_args = 0..)]
    preload: Vec<OsString>,
    /// Print no summary
    #[arg(short, long)]
    pub(crate) quiet: bool,
    /// config prints the settings, env the program's variables, info both, and error no notes
    #[arg(long, value_name = "LEVEL", value_parser = LOG_LEVELS, ignore_case = true, hide_possible_values = true)]
    log_level: Option<String>,
    /// Check the flags and print the program's command, but do not run it
    #[arg(long, switch())]
    pub(crate) echo: Option<bool>,
    /// Print version
    #[arg(short = 'v', long, action = ArgAction::Version)]
    version: (),
    /// The program and its arguments
    // It is checked later, since a flag that is refused says more than a missing program.
    #[arg(value_name = "PROGRAM", trailing_var_arg = true)]
    pub(crate) command: Vec<OsString>,
    #[command(flatten)]
    pub(crate) selection: Selection,
    #[command(flatten)]
    pub(crate) recording: Recording,
    #[command(flatten)]
    pub(crate) exports: Exports,
    #[command(flatten)]
    pub(crate) cluster: JobFlags,
    #[command(flatten)]
    pub(crate) plugins: PluginFlags,
    #[command(flatten)]
    unsupported: UnsupportedFlags,
}

/// The flags for one run of the program, none of which is refused.
pub(crate) struct Job {
    pub(crate) arguments: Arguments,
    /// What to tell the user about the flags.
    pub(crate) notes: Vec<String>,
    /// The definitions of all flags. They take 100 KiB, so an input file's jobs share them.
    pub(crate) flags: Rc<Command>,
    /// The flags that were given.
    pub(crate) matches: ArgMatches,
}

impl Arguments {
    /// Returns a job for each job of the input file, or a single job if there is no file.
    /// `add_flags` declares the subcommand's flags.
    pub(crate) fn into_jobs(self, add_flags: fn(Command) -> Command) -> Result<Vec<Job>, Misuse> {
        let mut flags = add_flags(Command::new("rocscope").no_binary_name(true));
        flags.build();
        let flags = Rc::new(flags);
        let typed = Job::parse(&flags, Vec::new())?;
        let mut defaults = Vec::new();
        for (variable, job) in variables::flags()? {
            let in_variable = |cause| Misuse(format!("in the variable {variable}: {cause}"));
            let (words, _) = config::words(&job, &flags, &typed.matches).map_err(in_variable)?;
            Job::parse(&flags, words.clone()).map_err(|Misuse(cause)| in_variable(cause))?;
            defaults.extend(words);
        }
        let Some(path) = &self.input else {
            let job = if defaults.is_empty() { typed } else { Job::parse(&flags, defaults)? };
            return Ok(vec![job]);
        };
        let merge = |(number, job): (usize, &config::Job)| {
            let in_file = |cause| Misuse(format!("in job {number} of {path:?}: {cause}"));
            let (words, notes) = config::words(job, &flags, &typed.matches).map_err(in_file)?;
            let words = [defaults.clone(), words].concat();
            let mut job = Job::parse(&flags, words).map_err(|Misuse(cause)| in_file(cause))?;
            job.notes.extend(notes);
            Ok(job)
        };
        (1..).zip(&config::read(path)?).map(merge).collect()
    }

    /// Whether a flag says what to trace. rocprofv3 writes nothing without one, so only then can a
    /// script rely on its defaults for exports.
    pub(crate) fn follows_rocprofv3(&self) -> bool {
        !self.no_record && (self.selection.asks_for_something() || self.recording.traces_kokkos())
    }

    /// The program and its arguments as a trace has them, with their secrets masked.
    pub(crate) fn masked_command(&self) -> Vec<String> {
        let words = secrets::mask_command(self.command.iter().map(|word| word.as_bytes()));
        words.iter().map(|word| String::from_utf8_lossy(word).into_owned()).collect()
    }

    /// The libraries that `--preload` names, or else rocprofv3's variable.
    pub(crate) fn own_preloads(&self) -> Result<Vec<OsString>, Misuse> {
        let mut lists = self.preload.clone();
        if lists.is_empty() {
            lists.extend(std::env::var_os("ROCPROF_PRELOAD"));
        }
        let cannot_load = |path: &PathBuf| {
            let bytes = path.as_os_str().as_bytes();
            bytes.contains(&b' ')
                || bytes.contains(&b'/') && !bytes.contains(&b'$') && !Path::is_file(path)
        };
        match lists.iter().flat_map(std::env::split_paths).find(cannot_load) {
            Some(path) => Err(Misuse(format!(
                "cannot preload {path:?}; give an existing library, with no blank in its path"
            ))),
            None => Ok(lists),
        }
    }
}

impl Job {
    /// Parses `words`, followed by the words that the user typed after the subcommand's name.
    fn parse(flags: &Rc<Command>, words: Vec<OsString>) -> Result<Self, Misuse> {
        let explain = |error: clap::Error| {
            let message = error.to_string();
            let cause = message.split("\n\n").next().unwrap_or_default();
            Misuse(cause.trim_start_matches("error: ").to_owned())
        };
        let words = words.into_iter().chain(joined::split(flags, std::env::args_os().skip(2)));
        let matches = Command::clone(flags).try_get_matches_from(words).map_err(explain)?;
        let arguments = Arguments::from_arg_matches(&matches).map_err(explain)?;
        Ok(Self { notes: arguments.unsupported.notes()?, arguments, flags: flags.clone(), matches })
    }

    /// The settings as a job of an input file, with each kind of event said to be on or off.
    pub(crate) fn resolved(&self) -> Value {
        let mut job = config::job_of(&self.flags, &self.matches);
        let choices = self.arguments.selection.choices();
        job.extend(choices.map(|(flag, is_on)| (flag.replace('-', "_"), is_on.into())));
        job.into()
    }

    /// Prints what `--log-level` asks for. Of a job's ranks only the first prints the notes.
    pub(crate) fn log(&self, command: &std::process::Command) {
        let level = self.arguments.log_level.as_deref().unwrap_or("warning").to_lowercase();
        let is_first = self.arguments.cluster.place().is_none_or(|place| place.rank == 0);
        if is_first && !matches!(&*level, "fatal" | "error") {
            for note in &self.notes {
                print_line(format_args!("rocscope: {note}"));
            }
        }
        if matches!(&*level, "info" | "trace" | "config") {
            print_line(format_args!("rocscope: the settings are {:#}", self.resolved()));
        }
        if matches!(&*level, "info" | "trace" | "env") {
            for (name, value) in command.get_envs() {
                let name = name.display();
                let value = value.unwrap_or_default();
                let value = secrets::mask(&value.to_string_lossy());
                print_line(format_args!("rocscope: the program gets {name}={value:?}"));
            }
        }
    }
}
