//! The flags that choose what to record. They are rocprofv3's, with its optional values.
//!
//! All but the two presets come from the plugin API's table of domains. Of the flags that cover an
//! operation, the narrowest that is given decides.

use std::collections::BTreeMap;

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};
use rocscope_plugin::description::{Flag, Preset};
use rocscope_plugin::{Domain, OperationSet};

use crate::flags::switch::{self, Switch};

const HEADING: &str = "What to record (each also takes =yes or =no)";
const RUNTIME: &str = "runtime-trace";
const SYSTEM: &str = "sys-trace";
const OPENMP: &str = "ompt-trace";

/// The flags that were given, by name, with their values.
pub(crate) struct Selection(BTreeMap<&'static str, bool>);

impl Selection {
    /// The operations to store.
    pub(crate) fn operations(&self) -> OperationSet {
        let chosen = narrow_flags().filter(|(domain, flag)| self.is_on(*domain, flag));
        let operations: OperationSet =
            chosen.map(|(domain, flag)| flag.members.of(domain)).collect();
        operations.with(Domain::Plugin)
    }

    /// Each of the narrowest flags, and whether it is on.
    pub(crate) fn choices(&self) -> impl Iterator<Item = (&'static str, bool)> {
        narrow_flags().map(|(domain, flag)| (flag.name, self.is_on(domain, flag)))
    }

    /// Whether any of the flags is given and on.
    pub(crate) fn asks_for_something(&self) -> bool {
        self.0.values().any(|is_on| *is_on)
    }

    fn is_on(&self, domain: Domain, flag: &Flag) -> bool {
        let given = |name: &str| self.0.get(name).copied();
        let everything = given(SYSTEM).unwrap_or(false);
        let by_preset = match flag.preset {
            Preset::Runtime => given(RUNTIME).unwrap_or(everything || !self.asks_for_something()),
            // rocprofv3's `-r` has OpenMP. Our default does not, as a tool changes how that runtime runs.
            Preset::System if flag.name == OPENMP => given(RUNTIME).unwrap_or(everything),
            Preset::System => everything,
            Preset::None => false,
        };
        let by_wide_flag = domain.description().wide_flag.and_then(|(name, _)| given(name));
        given(flag.name).or(by_wide_flag).unwrap_or(by_preset)
    }
}

fn narrow_flags() -> impl Iterator<Item = (Domain, &'static Flag)> {
    let flags_of = |domain: &Domain| std::iter::repeat(*domain).zip(domain.description().flags);
    Domain::ALL.iter().flat_map(flags_of)
}

/// The name and the help of every flag, once each. Those of the default preset come first.
fn all_flags() -> Vec<(&'static str, &'static str)> {
    let mut rows = Vec::from_iter(Domain::ALL.iter().map(|domain| domain.description()));
    rows.sort_by_key(|row| row.flags.iter().map(|flag| flag.preset).min());
    let mut flags = vec![
        (
            RUNTIME,
            "HIP's runtime calls, RCCL, kernels, memory and markers, as by default; and OpenMP",
        ),
        (SYSTEM, "Everything"),
    ];
    for row in rows {
        let narrow = row.flags.iter().map(|flag| (flag.name, flag.help));
        for (name, help) in row.wide_flag.into_iter().chain(narrow) {
            if flags.iter().all(|(known, _)| *known != name) {
                flags.push((name, help));
            }
        }
    }
    flags
}

/// rocprofv3's `--ompt-trace` takes categories of events, as well as yes or no.
fn read_openmp_category(word: &str) -> Result<bool, &'static str> {
    let advice = "rocscope records only OpenMP's offload operations: give target, all, yes or no; \
                  if this is the program, put -- before it";
    let is_offload = ["target", "all"].contains(&word.trim().to_lowercase().as_str());
    if is_offload { Ok(true) } else { switch::read(word).ok_or(advice) }
}

impl Args for Selection {
    fn augment_args(command: Command) -> Command {
        let flags = all_flags().into_iter().map(|(name, help)| {
            let short = match name {
                RUNTIME => Some('r'),
                SYSTEM => Some('s'),
                _ => None,
            };
            let flag = Arg::new(name).long(name).short(short).help(help).switch();
            if name == OPENMP {
                flag.num_args(0..).value_parser(read_openmp_category)
            } else {
                flag
            }
        });
        command.next_help_heading(HEADING).args(flags)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Selection {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |(name, _)| Some((name, *matches.get_one::<bool>(name)?));
        Ok(Self(all_flags().into_iter().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.extend(Self::from_arg_matches(matches)?.0);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use rocscope_plugin::{HipOp, HsaOp, KernelDispatchOp, MarkerCoreOp, Operation};

    use super::*;

    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        selection: Selection,
    }

    #[test]
    fn the_narrowest_flag_decides() {
        let samples: [(&str, Operation); 6] = [
            ("kernel", KernelDispatchOp::Complete.into()),
            ("marker", MarkerCoreOp::MarkA.into()),
            ("hip", HipOp::Malloc.into()),
            ("compiler", HipOp::RegisterFunction.into()),
            ("hsa", HsaOp::SignalCreate.into()),
            ("amd", HsaOp::AmdMemoryFill.into()),
        ];
        let cases = [
            ("", "kernel marker hip"),
            ("--kernel-trace", "kernel"),
            ("--hip-trace", "hip compiler"),
            ("--marker-trace=no", "kernel hip"),
            ("-s", "kernel marker hip compiler hsa amd"),
            ("--sys-trace --hsa-trace=no", "kernel marker hip compiler"),
            ("-s --hsa-trace off --hsa-amd-trace y", "kernel marker hip compiler amd"),
        ];
        for (flags, expected) in cases {
            let set = Flags::parse_from(std::iter::once("run").chain(flags.split_whitespace()))
                .selection
                .operations();
            let chosen: Vec<&str> = samples
                .iter()
                .filter(|(_, sample)| set.contains(*sample))
                .map(|(name, _)| *name)
                .collect();
            assert_eq!(chosen.join(" "), expected, "{flags}");
        }
    }
}
