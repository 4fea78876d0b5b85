//! The plugin behind `-S`, `-D` and `--summary-groups`: rocprofv3's summary tables, a set for each
//! process. It takes the options of [`rocscope_export_kit`], and these:
//!
//! | Option | Meaning |
//! |---|---|
//! | `per-domain` | A table for each domain |
//! | `groups=A+B;C` | A table for each of these sets of domains |
//! | `overall` | One table of all domains, which is also what there is without the two above |
//! | `units=UNIT` | `sec`, `msec`, `usec` or `nsec` |
//! | `to=WHERE` | `stderr`, `stdout`, or a name for `PREFIX_NAME.txt` |

#![forbid(unsafe_code)]

mod table;

use std::io::{self, Write};

use rocscope_export_kit::{
    DomainStatistics, Event, Exporter, Format, Options, Statistics, WholeFile, pattern,
};
use rocscope_plugin::description::Section;
use rocscope_plugin::prelude::*;

use crate::table::{Table, Unit};

/// Sets the tables off from what the program has printed.
const TERMINAL_INDENT: &str = "    ";

/// The plugin.
pub type Stats = Exporter<Tables>;

/// The format.
pub struct Tables {
    options: Options,
    /// The sets of domains that get a table which is named after them.
    groups: Vec<Vec<Section>>,
    is_overall: bool,
    unit: Unit,
    destination: String,
}

impl Format for Tables {
    type Part = Statistics;

    fn new(options: Options) -> Self {
        let destination = "stderr".to_owned();
        Self { options, groups: Vec::new(), is_overall: true, unit: Unit::default(), destination }
    }

    fn configure(&mut self, host: &Host) -> Result<()> {
        if host.switch("per-domain")? {
            self.groups.extend(Section::with_statistics().into_iter().map(|domain| vec![domain]));
        }
        for group in host.option::<String>("groups")?.unwrap_or_default().split_terminator(';') {
            self.groups.push(group.split('+').map(read_domain).collect::<Result<_>>()?);
        }
        self.is_overall = host.switch("overall")? || self.groups.is_empty();
        self.unit = host.option("units")?.unwrap_or(self.unit);
        self.destination = host.option("to")?.unwrap_or(self.destination.clone());
        Ok(())
    }

    fn endings(&self) -> Vec<String> {
        let is_stream = matches!(self.destination.to_lowercase().as_str(), "stderr" | "stdout");
        let name = pattern::plain_text(&self.destination).filter(|_| !is_stream);
        Vec::from_iter(name.as_deref().map(ending_for))
    }

    fn begin(&mut self, process: Process) -> Result<Statistics> {
        Ok(Statistics::new(process, self.options.kernel_names))
    }

    fn write(
        &mut self,
        statistics: &mut Statistics,
        record: Record<'_>,
        event: &Event,
    ) -> Result<()> {
        statistics.add(record, event);
        Ok(())
    }

    fn end(&mut self, statistics: Statistics) -> Result<()> {
        let (process, mut domains) = (statistics.process(), statistics.into_domains());
        domains.sort_by_key(|statistics| statistics.domain);
        // In one piece, since other ranks print to the same place.
        let print = |stream: &mut dyn Write| {
            let text = self.heading(process) + &self.tables(&domains, TERMINAL_INDENT);
            match stream.write_all(text.as_bytes()) {
                Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                    Err(format!("cannot print: {error}").into())
                }
                _ => Ok(()),
            }
        };
        match self.destination.to_lowercase().as_str() {
            "stderr" => print(&mut io::stderr()),
            "stdout" => print(&mut io::stdout()),
            _ => {
                let name = rocscope_export_kit::name_for(&self.destination, process);
                let path = self.options.naming.process_prefix(process).file(&ending_for(&name));
                WholeFile::write(path, self.tables(&domains, "").as_bytes())
            }
        }
    }
}

impl Tables {
    /// Says whose tables follow, if there are others'.
    fn heading(&self, process: Process) -> String {
        let whose = match process.rank() {
            Some(rank) => format!("Rank {rank}, process"),
            None if process.host().processes().nth(1).is_some() => "Process".to_owned(),
            None => return String::new(),
        };
        let host_name = process.host_name();
        format!("\n{TERMINAL_INDENT}{whose} {} on {}\n", process.pid(), host_name.escape_debug())
    }

    fn tables(&self, domains: &[DomainStatistics], indent: &str) -> String {
        let table = |wanted: &[Section], is_named: bool| {
            let is_wanted = |statistics: &&DomainStatistics| wanted.contains(&statistics.domain);
            let domains = domains.iter().filter(is_wanted).collect();
            Table { domains, is_named, unit: self.unit, indent }.to_string()
        };
        let overall = self.is_overall.then(|| table(&Section::with_statistics(), false));
        self.groups.iter().map(|wanted| table(wanted, true)).chain(overall).collect()
    }
}

fn ending_for(name: &str) -> String {
    format!("{}.txt", name.strip_suffix(".txt").unwrap_or(name))
}

fn read_domain(name: &str) -> Result<Section> {
    let sections = Section::with_statistics();
    let names = || Vec::from_iter(sections.iter().map(|section| section.name)).join(", ");
    let found = sections.iter().copied().find(|section| section.name == name);
    Ok(found.ok_or_else(|| format!("{name:?} is no domain; they are {}", names()))?)
}
