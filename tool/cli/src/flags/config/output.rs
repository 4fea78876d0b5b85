//! `--output-config`: a run's settings beside each process's exports, as a file that `-i` takes.

use std::path::PathBuf;

use rocscope_export_kit::{Event, Exporter, Format, Options, WholeFile};
use rocscope_plugin::prelude::*;
use serde_json::{Value, json};

const ENDING: &str = "config.json";

pub(crate) type ConfigFiles = Exporter<Config>;

/// Its option `job` has the settings, as JSON.
pub(crate) struct Config {
    options: Options,
    job: Value,
}

impl Format for Config {
    type Part = (Process, PathBuf);

    fn new(options: Options) -> Self {
        Self { options, job: Value::Null }
    }

    fn configure(&mut self, host: &Host) -> Result<()> {
        self.job = host.option("job")?.unwrap_or_default();
        Ok(())
    }

    fn endings(&self) -> Vec<String> {
        vec![ENDING.to_owned()]
    }

    fn begin(&mut self, process: Process) -> Result<Self::Part> {
        Ok((process, self.options.naming.process_prefix(process).file(ENDING)))
    }

    fn write(&mut self, _part: &mut Self::Part, _record: Record<'_>, _event: &Event) -> Result<()> {
        Ok(())
    }

    fn end(&mut self, (process, path): Self::Part) -> Result<()> {
        let config = json!({
            "rocscope": env!("CARGO_PKG_VERSION"),
            "pid": process.pid(),
            "command": process.command(),
            "jobs": [self.job],
        });
        WholeFile::write(path, format!("{config:#}\n").as_bytes())
    }
}
