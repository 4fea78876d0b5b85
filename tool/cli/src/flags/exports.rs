//! The plugins that are linked into the command, and the flags that set them up. They get nothing
//! that a plugin in a library of its own does not.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use clap::{Args, ValueEnum};
use rocscope_core::plugins::LoadedPlugin;
use rocscope_plugin::Plugin;
use rocscope_plugin::abi::module_of;

use crate::error::Misuse;
use crate::flags::placeholders::{Destination, Launch};
use crate::flags::switch::{Switch, is_on};
use crate::flags::tables::Tables;
use crate::flags::variables;
use crate::replay::filter::Source;

/// A plugin's options, by their keys.
pub(crate) type Options = Vec<(&'static str, String)>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(crate) enum Format {
    /// rocprofv3's CSV files, a set for each process
    Csv,
    /// GPU time by call stack, for flame graphs; one file for all processes
    Folded,
    /// rocprofv3's JSON, a file for each process
    Json,
    /// An OTF2 archive for each process, for Vampir; it needs the system's libotf2
    Otf2,
    /// A folder of Parquet tables, partitioned by rank
    Parquet,
    /// A Perfetto trace
    Pftrace,
    /// rocprofv3's SQLite database, one for each process
    Rocpd,
    /// No export, where one would be the default
    None,
}

impl Format {
    fn plugin(self, options: &[(&str, String)]) -> Option<LoadedPlugin> {
        Some(match self {
            Self::Csv => linked::<rocscope_csv::Csv>("csv", options),
            Self::Folded => linked::<rocscope_folded::Folded>("folded", options),
            Self::Json => linked::<rocscope_json::Json>("json", options),
            Self::Otf2 => linked::<rocscope_otf2::Otf2>("otf2", options),
            Self::Parquet => linked::<rocscope_parquet::Parquet>("parquet", options),
            Self::Pftrace => linked::<rocscope_perfetto::Perfetto>("perfetto", options),
            Self::Rocpd => linked::<rocscope_rocpd::Rocpd>("rocpd", options),
            Self::None => return None,
        })
    }
}

#[derive(Args)]
#[command(next_help_heading = "Exports")]
pub(crate) struct Exports {
    /// The formats to write; `run` with a --*-trace flag writes rocpd unless this is given
    #[arg(short = 'f', long = "output-format", value_name = "FORMAT", num_args = 1.., value_delimiter = ',')]
    #[arg(ignore_case = true)]
    formats: Vec<Format>,
    /// How file names begin, with rocprofv3's placeholders such as %rank% [default: %hostname%/%pid%]
    #[arg(short = 'o', long = "output-file", value_name = "NAME")]
    name: Option<String>,
    /// Write each domain's statistics, as CSV files
    #[arg(long, switch())]
    stats: Option<bool>,
    /// Write kernels' symbols in place of their demangled names
    #[arg(short = 'M', long, switch())]
    mangled_kernels: Option<bool>,
    /// Write kernels' bare function names
    #[arg(short = 'T', long, switch())]
    truncate_kernels: Option<bool>,
    /// How to number agents [default: relative]
    #[arg(short = 'A', long, value_name = "HOW", value_parser = ["absolute", "relative", "type-relative"])]
    agent_index: Option<String>,
    /// In pftrace, give GPU work a track for each HSA queue, not for each HIP stream
    #[arg(long, switch())]
    group_by_queue: Option<bool>,
    /// Write nothing for a process that has fewer KiB of records
    #[arg(long, value_name = "KB")]
    minimum_output_data: Option<u64>,
    #[arg(long, hide = true, value_parser = read_backend)]
    perfetto_backend: Option<String>,
    #[command(flatten)]
    tables: Tables,
}

impl Exports {
    /// Whether a flag says outright what to write.
    pub(crate) fn names_an_output(&self) -> bool {
        self.formats.iter().any(|format| *format != Format::None)
            || is_on(self.stats)
            || self.tables.are_wanted()
    }

    /// Chooses the formats of a run that names none. That is rocpd, as in rocprofv3, if the run
    /// follows that tool's defaults or some flag shapes an export.
    pub(crate) fn imply_formats(
        &mut self,
        destination: &Destination,
        has_other_files: bool,
        follows_rocprofv3: bool,
    ) {
        if !self.formats.is_empty() {
            return;
        }
        let shapes_kernels = is_on(self.mangled_kernels) || is_on(self.truncate_kernels);
        let shapes_an_export = self.agent_index.is_some()
            || destination.pattern.is_some() && !self.tables.go_to_file() && !has_other_files
            || (shapes_kernels || self.minimum_output_data.is_some()) && !self.tables.are_wanted();
        if is_on(self.stats) {
            self.formats = vec![Format::Csv, Format::Rocpd];
        } else if follows_rocprofv3 || shapes_an_export {
            self.formats = vec![Format::Rocpd];
        }
    }

    /// Refuses a format whose library is missing.
    pub(crate) fn check(&self) -> Result<(), Misuse> {
        if self.formats.contains(&Format::Otf2) {
            rocscope_otf2::find_library().map_err(|cause| Misuse(cause.to_string()))?;
        }
        Ok(())
    }

    /// What to say of a flag that has no effect on these outputs.
    pub(crate) fn note(&self) -> Option<&'static str> {
        let is_needless = is_on(self.group_by_queue) && !self.formats.contains(&Format::Pftrace);
        is_needless.then_some("--group-by-queue changes only -f pftrace")
    }

    pub(crate) fn destination(&self, launch: &Launch, folder: &Path) -> Result<Destination> {
        let name = match &self.name {
            Some(name) => Some(name.clone()),
            None => variables::text("ROCPROF_OUTPUT_FILE_NAME")?,
        };
        Ok(launch.destination(folder, name.as_deref().filter(|name| !name.is_empty())))
    }

    /// The sources that `--minimum-output-data` lets pass.
    pub(crate) fn large_enough(&self, sources: Vec<Source>) -> Result<Vec<Source>> {
        let Some(kilobytes) = self.minimum_output_data else { return Ok(sources) };
        let mut kept = Vec::new();
        for source in sources {
            if source.has_data(kilobytes.saturating_mul(1024))? {
                kept.push(source);
            }
        }
        Ok(kept)
    }

    /// Adds the options that every exporter gets to those that the caller has for the run.
    pub(crate) fn options(&self, destination: &Destination, mut options: Options) -> Options {
        let switches = [
            ("in-turn", Some(true)),
            ("stats", self.stats),
            ("mangled", self.mangled_kernels),
            ("truncate", self.truncate_kernels),
            ("group-by-queue", self.group_by_queue),
        ];
        options.extend(switches.map(|(key, switch)| (key, is_on(switch).to_string())));
        options.extend(destination.pattern.clone().map(|pattern| ("name", pattern)));
        options.extend(self.agent_index.clone().map(|how| ("agent-index", how)));
        options
    }

    pub(crate) fn plugins(&self, launch: &Launch, options: &Options) -> Vec<LoadedPlugin> {
        let with = |own: Options| [options.clone(), own].concat();
        let formats: BTreeSet<Format> = self.formats.iter().copied().collect();
        let mut plugins: Vec<_> =
            formats.iter().filter_map(|format| format.plugin(options)).collect();
        if is_on(self.stats) && !formats.contains(&Format::Csv) {
            let stats_only = ("stats-only", (!formats.is_empty()).to_string());
            plugins.extend(Format::Csv.plugin(&with(vec![stats_only])));
        }
        if self.tables.are_wanted() {
            let options = with(self.tables.options(launch));
            plugins.push(linked::<rocscope_stats::Stats>("stats", &options));
        }
        plugins
    }
}

fn read_backend(name: &str) -> Result<String, &'static str> {
    (name == "inprocess").then(|| name.to_owned()).ok_or(
        "rocscope sends nothing to Perfetto's system daemon; use -f pftrace, which writes a file",
    )
}

/// The plugin behind every report.
pub(crate) fn summary_plugin(mut options: Options) -> LoadedPlugin {
    options.push(("in-turn", "yes".to_owned()));
    linked::<rocscope_summary::Summary>("summary", &options)
}

/// The plugin that says what went untraced, for exports that no summary follows.
pub(crate) fn untraced_warning() -> LoadedPlugin {
    linked::<rocscope_summary::UntracedWarning>("summary", &[])
}

pub(crate) fn linked<P: Plugin>(name: &'static str, options: &[(&str, String)]) -> LoadedPlugin {
    LoadedPlugin {
        module: module_of::<P>(name, env!("CARGO_PKG_VERSION")),
        options: options.iter().cloned().collect(),
    }
}
