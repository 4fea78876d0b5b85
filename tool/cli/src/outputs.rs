//! The plugins that are linked into the command, and the flags that set them up. They get nothing
//! that a plugin in a library of its own does not.

use clap::{Args, ValueEnum};
use rocscope_core::plugins::LoadedPlugin;
use rocscope_plugin::Plugin;
use rocscope_plugin::abi::module_of;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(crate) enum Format {
    /// rocprofv3's CSV files, a set for each process
    Csv,
    /// rocprofv3's JSON, a file for each process
    Json,
    /// A folder of Parquet tables, partitioned by rank
    Parquet,
    /// One Perfetto trace for all processes
    Pftrace,
    /// rocprofv3's SQLite database, one for each process
    Rocpd,
}

impl Format {
    fn plugin(self, options: &[(&str, String)]) -> LoadedPlugin {
        match self {
            Self::Csv => linked::<rocscope_csv::Csv>("csv", options),
            Self::Json => linked::<rocscope_json::Json>("json", options),
            Self::Parquet => linked::<rocscope_parquet::Parquet>("parquet", options),
            Self::Pftrace => linked::<rocscope_perfetto::Perfetto>("perfetto", options),
            Self::Rocpd => linked::<rocscope_rocpd::Rocpd>("rocpd", options),
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Exports")]
pub(crate) struct Exports {
    /// The formats to write
    #[arg(short = 'f', long = "output-format", value_name = "FORMAT", num_args = 1.., value_delimiter = ',', ignore_case = true)]
    pub(crate) formats: Vec<Format>,
    /// How file names begin; may hold %hostname%, %pid% and %rank% [default: %hostname%/%pid%]
    #[arg(short = 'o', long = "output-file", value_name = "NAME")]
    name: Option<String>,
    /// Write kernels' symbols in place of their demangled names
    #[arg(short = 'M', long)]
    mangled_kernels: bool,
}

impl Exports {
    pub(crate) fn plugins(&self) -> Vec<LoadedPlugin> {
        let mut options =
            vec![("mangled", self.mangled_kernels.to_string()), ("in-turn", "yes".to_owned())];
        options.extend(self.name.clone().map(|name| ("name", name)));
        let formats: std::collections::BTreeSet<Format> = self.formats.iter().copied().collect();
        formats.into_iter().map(|format| format.plugin(&options)).collect()
    }
}

pub(crate) fn linked<P: Plugin>(name: &'static str, options: &[(&str, String)]) -> LoadedPlugin {
    LoadedPlugin {
        module: module_of::<P>(name, env!("CARGO_PKG_VERSION")),
        options: options.iter().cloned().collect(),
    }
}
