//! `rocscope env`: the variables that `run` would give a program, for one that something else starts.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::LazyLock;

use anyhow::{Result, bail};
use clap::{Arg, ArgMatches, Args, Command, ValueEnum};
use rocscope::bundled;
use rocscope_gpu_sim_interface as simulator;

use crate::commands::run::Pass;
use crate::error::Misuse;
use crate::flags::exports::Exports;
use crate::flags::run::Arguments;
use crate::terminal::{print_line, print_verbatim};

/// The flags of `run` that only a launcher can obey. The flags for exports need one too.
const FOR_LAUNCHER: [&str; 4] = ["output_config", "process_sync", "echo", "error_exitcode"];

#[derive(Args)]
#[command(mut_args(|flag| if needs_launcher(&flag) { flag.hide(true) } else { flag }))]
#[command(mut_arg("command", |program| program.hide(true)))]
#[command(mut_arg("folder", |folder| folder.help("The folder for the trace [default: rocscope-out]")))]
#[command(mut_arg("quiet", |quiet| quiet.help("Print nothing but the variables")))]
pub(crate) struct Env {
    /// Who is to read the variables
    #[arg(long = "for", value_name = "READER", default_value = "shell")]
    reader: Reader,
    #[command(flatten)]
    arguments: Arguments,
}

pub(crate) const EXAMPLES: &str = "\
Examples:
  eval \"$(rocscope env -d out)\" && ./program
  rocscope env --for docker -d /traces > trace.env
  rocscope env --for systemd --start-paused --keep-last 1G -d /var/tmp/traces > trace.env";

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Reader {
    /// sh, bash or zsh, through eval or source
    Shell,
    /// The --env-file of docker or podman
    Docker,
    /// A unit's EnvironmentFile
    Systemd,
}

impl Env {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let mut jobs = self.arguments.into_jobs(Self::augment_args)?;
        if jobs.len() > 1 {
            let advice = "the variables can stand for one job only; give an input file with one";
            bail!(Misuse(advice.to_owned()));
        }
        let mut job = jobs.remove(0);
        if let Some(program) = job.arguments.command.first() {
            let advice = format!("env runs nothing; leave {program:?} out, or use `rocscope run`");
            bail!(Misuse(advice));
        }
        for flag in launcher_flags(&job.flags, &job.matches) {
            job.notes.push(format!(
                "--{flag} has no effect without a launcher; use `rocscope export` afterwards"
            ));
        }
        job.arguments.plugins.drop_error_exitcode();
        let is_quiet = job.arguments.quiet;
        let is_simulated = job.arguments.simulation.simulate.is_some();

        let pass = Pass::plan(job, None)?;
        // This command is never run. It only collects the variables.
        let mut holder = std::process::Command::new("");
        let preloads = (self.reader == Reader::Shell).then(others_preloads).flatten();
        pass.inject(&mut holder, preloads)?;
        let member = pass.begin(&mut holder)?.0;
        if is_simulated {
            for name in
                simulator::VARIABLES.into_iter().filter(|name| *name != simulator::GPUS_VARIABLE)
            {
                holder.envs(std::env::var_os(name).map(|value| (name, value)));
            }
        }

        let lines = holder.get_envs().map(|(name, value)| self.reader.line(name, value));
        let lines: Result<Vec<Vec<u8>>, Misuse> = lines.collect();
        if lines.is_err()
            && let Some(member) = &member
        {
            // An empty run would hide the one before it from readers.
            member.withdraw();
        }
        let lines = lines?;
        if !is_quiet {
            print_line(
                "rocscope: the program has to run as this user, and to find these under the same paths:",
            );
            for path in pass.needed_paths()? {
                print_line(format_args!("  {}", path.display()));
            }
        }
        print_verbatim(&lines.concat())
    }
}

impl Reader {
    fn line(self, name: &OsStr, value: Option<&OsStr>) -> Result<Vec<u8>, Misuse> {
        let name = name.display();
        let value = value.unwrap_or_default();
        let refusal = || {
            Misuse(format!(
                "{name} would be {value:?}, and such a file holds only UTF-8 with no line break; change the path or flag that it comes from"
            ))
        };
        let is_unfit = |character: char| character.is_control() && character != '\t';
        let text = || value.to_str().filter(|text| !text.contains(is_unfit)).ok_or_else(refusal);
        Ok(match self {
            Self::Shell => {
                let word = shlex::bytes::try_quote(value.as_bytes()).map_err(|_| refusal())?;
                [format!("export {name}=").as_bytes(), &word, b"\n"].concat()
            }
            // Docker takes everything after `=` as the value, quotes included.
            Self::Docker => format!("{name}={}\n", text()?).into(),
            Self::Systemd => {
                let escape = |text: String, sign: char| text.replace(sign, &format!("\\{sign}"));
                let escaped = ['\\', '"', '`', '$'].into_iter().fold(text()?.to_owned(), escape);
                format!("{name}=\"{escaped}\"\n").into()
            }
        })
    }
}

fn needs_launcher(flag: &Arg) -> bool {
    static EXPORTS: LazyLock<Command> = LazyLock::new(|| Exports::augment_args(Command::new("")));
    FOR_LAUNCHER.contains(&flag.get_id().as_str())
        || EXPORTS.get_arguments().any(|export| export.get_id() == flag.get_id())
}

/// The long names of the given flags that need a launcher.
fn launcher_flags<'a>(flags: &'a Command, given: &'a ArgMatches) -> impl Iterator<Item = &'a str> {
    let is_chosen = |flag: &&Arg| given.contains_id(flag.get_id().as_str()) && needs_launcher(flag);
    flags.get_arguments().filter(is_chosen).filter_map(Arg::get_long)
}

/// What the calling shell preloads, but for what an earlier `env` has added.
fn others_preloads() -> Option<OsString> {
    let is_others = |path: &PathBuf| !bundled::is_unpacked(path);
    std::env::join_paths(std::env::split_paths(&std::env::var_os("LD_PRELOAD")?).filter(is_others))
        .ok()
}
