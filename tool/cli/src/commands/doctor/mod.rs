//! `rocscope doctor`: whether this machine can trace, and what to do where it cannot.
//!
//! ROCm is loaded only in a child, the [`workload`], so that a crash or a hang is one more finding.

mod checks;
mod libraries;
mod machine;
mod self_test;
mod trial;
pub(crate) mod workload;

use std::fmt::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use rocscope_summary::counted;

use self::trial::Trial;
use crate::flags::plugins::PluginFolders;
use crate::flags::recording::QueueMethod;
use crate::flags::simulation::Simulation;
use crate::terminal::print_result;

/// Check that this machine can trace, and say what to do where it cannot
#[derive(Args)]
#[command(after_help = "\
Examples:
  rocscope doctor
  rocscope doctor --self-test > self-test.txt
  rocscope doctor --self-test --simulate")]
#[command(mut_arg("given", |folder| folder.help("Also search this folder for plugins")))]
pub(crate) struct Doctor {
    /// Also trace a built-in workload on each GPU, and check all that rocscope assumes of them
    #[arg(long)]
    self_test: bool,
    /// How the self-test reaches a queue's packets
    #[arg(long, value_name = "METHOD", default_value = "in-place", requires = "self_test")]
    queue_method: QueueMethod,
    #[command(flatten)]
    simulation: Simulation,
    #[command(flatten)]
    plugins: PluginFolders,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Grade {
    Pass,
    /// A fact, or something that was not checked.
    Note,
    /// Traces are whole, but less exact than they might be.
    Warn,
    Fail,
}

/// One line of the output.
#[derive(Debug)]
struct Finding {
    grade: Grade,
    topic: &'static str,
    text: String,
    next_step: Option<String>,
}

impl Finding {
    fn pass(topic: &'static str, text: impl Into<String>) -> Self {
        Self { grade: Grade::Pass, topic, text: text.into(), next_step: None }
    }

    fn note(topic: &'static str, text: impl Into<String>) -> Self {
        Self { grade: Grade::Note, ..Self::pass(topic, text) }
    }

    fn warn(topic: &'static str, text: impl Into<String>, next_step: &str) -> Self {
        Self { grade: Grade::Warn, next_step: Some(next_step.into()), ..Self::pass(topic, text) }
    }

    fn fail(topic: &'static str, text: impl Into<String>, next_step: &str) -> Self {
        Self { grade: Grade::Fail, ..Self::warn(topic, text, next_step) }
    }
}

/// Prints findings as they come, and counts the failures.
#[derive(Default)]
struct Output {
    failures: u64,
}

impl Output {
    fn show(&mut self, findings: impl IntoIterator<Item = Finding>) -> Result<()> {
        const INDENT: &str = "\n                ";
        let mut lines = String::new();
        for Finding { grade, topic, text, next_step } in findings {
            let word = match grade {
                Grade::Pass => "pass",
                Grade::Note => "note",
                Grade::Warn => "WARN",
                Grade::Fail => "FAIL",
            };
            let next_step = next_step.map(|step| format!("\nNext: {step}")).unwrap_or_default();
            writeln!(lines, "{word}  {topic:9} {}", (text + &next_step).replace('\n', INDENT))?;
            self.failures += u64::from(grade == Grade::Fail);
        }
        print_result(lines)?;
        Ok(())
    }
}

impl Doctor {
    pub(crate) fn run(self) -> Result<ExitCode> {
        self.simulation.check()?;
        let plugins = machine::plugins(&self.plugins)?;
        let mut output = Output::default();
        print_result(format!("{}\n\n", machine::versions()))?;

        let access = match self.simulation.simulate {
            Some(gpus) => vec![Finding::note("GPU", counted(gpus.into(), "simulated GPU"))],
            None => machine::gpus(Path::new("/")),
        };
        let has_gpu = access.iter().any(|finding| finding.grade != Grade::Fail);
        output.show(access)?;
        output.show(machine::clock())?;
        output.show(plugins)?;
        let cache = machine::cache();
        let has_tracer = cache.grade != Grade::Fail;
        output.show([cache])?;

        let mut gpus = 0;
        if has_tracer {
            // HSA starts only if it finds a driver, and the ways in are the same on either.
            let simulate = self.simulation.simulate.or((!has_gpu).then_some(1));
            let trial = Trial { simulation: Simulation { simulate }, method: self.queue_method };
            let (findings, found_gpus) = libraries::examine(&trial)?;
            gpus = found_gpus;
            output.show(findings)?;
            for gpu in (0..gpus).filter(|_| self.self_test && has_gpu) {
                print_result(format!("\nSelf-test of GPU {gpu}, with {}\n", trial.describe()))?;
                output.show(self_test::run(&trial, gpu)?)?;
            }
        }
        if self.self_test && (gpus == 0 || !has_gpu) {
            let next_step = "fix what has failed above, or add --simulate";
            output.show([Finding::fail("self-test", "it was not run", next_step)])?;
        }

        print_result(match output.failures {
            0 => "\nNothing failed.\n".to_owned(),
            count => format!("\n{} failed.\n", counted(count, "check")),
        })?;
        Ok(super::exit_code(output.failures == 0))
    }
}
