//! The flags for rocprofv3's summary tables.

use clap::Args;
use regex_lite::Regex;
use rocscope_plugin::description::Section;

use crate::flags::placeholders::Launch;
use crate::flags::switch::{Switch, is_on};

#[derive(Args)]
#[command(next_help_heading = "rocprofv3's summary tables, for each process")]
pub(crate) struct Tables {
    /// One table of all domains
    #[arg(short = 'S', long, switch())]
    summary: Option<bool>,
    /// A table for each domain
    #[arg(short = 'D', long, switch())]
    summary_per_domain: Option<bool>,
    /// A table for the domains that match each of these, such as 'KERNEL_DISPATCH|MEMORY_COPY'
    #[arg(long, value_name = "REGEX", num_args = 1.., value_parser = matching_domains)]
    summary_groups: Vec<String>,
    /// stdout, stderr, or a name for PREFIX_NAME.txt [default: stderr]
    #[arg(long, value_name = "NAME")]
    summary_output_file: Option<String>,
    /// The tables' unit of time [default: nsec]
    #[arg(short = 'u', long, value_name = "UNIT", value_parser = ["sec", "msec", "usec", "nsec"])]
    summary_units: Option<String>,
}

impl Tables {
    /// A unit or a file with no choice of tables asks for the one table.
    pub(crate) fn are_wanted(&self) -> bool {
        let is_described = self.summary_output_file.is_some() || self.summary_units.is_some();
        self.summary.unwrap_or(is_described)
            || is_on(self.summary_per_domain)
            || !self.summary_groups.is_empty()
    }

    pub(crate) fn go_to_file(&self) -> bool {
        let is_stream = |name: &String| matches!(&*name.to_lowercase(), "stdout" | "stderr");
        self.are_wanted() && self.summary_output_file.as_ref().is_some_and(|name| !is_stream(name))
    }

    /// The plugin's own options.
    pub(crate) fn options(&self, launch: &Launch) -> Vec<(&'static str, String)> {
        let mut options = vec![
            ("overall", is_on(self.summary).to_string()),
            ("per-domain", is_on(self.summary_per_domain).to_string()),
            ("groups", self.summary_groups.join(";")),
        ];
        options.extend(self.summary_output_file.as_ref().map(|name| ("to", launch.fill(name))));
        options.extend(self.summary_units.clone().map(|unit| ("units", unit)));
        options
    }
}

/// The domains whose whole names match, with `+` between them.
fn matching_domains(pattern: &str) -> Result<String, String> {
    // rocprofv3's help gives `*._API` as an example, meaning `.*_API`.
    let pattern = pattern.strip_prefix("*.").map_or(pattern.to_owned(), |rest| format!(".*{rest}"));
    let regex = Regex::new(&format!("^(?:{pattern})$")).map_err(|error| error.to_string())?;
    let names: Vec<&str> = Section::with_statistics().iter().map(|section| section.name).collect();
    let matching: Vec<&str> = names.iter().copied().filter(|name| regex.is_match(name)).collect();
    if matching.is_empty() {
        Err(format!("it matches no domain's whole name; they are {}", names.join(", ")))
    } else {
        Ok(matching.join("+"))
    }
}
