//! `rocscope view`: the report's page, served on loopback, with the trace behind it.
//!
//! The page starts from the same overview that `report --html` has (`analysis`). For the time on its
//! screen it then asks for an excerpt, which is read from the trace's own blocks (`excerpts`). Their
//! headers have their times, so no index has to be built. `server` decides who is answered.

mod analysis;
mod excerpts;
mod server;

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::sync::Arc;

use anyhow::{Result, bail};
use clap::Args;
use tempfile::NamedTempFile;

use self::analysis::Analyses;
use self::server::Server;
use super::{exit_code, report};
use crate::error::Misuse;
use crate::flags::window::read_moment;
use crate::replay::open::newest_run;
use crate::replay::stacks;
use crate::terminal::{print_line, print_result};

/// Work in a trace's timeline in a browser, down to each event
#[derive(Args)]
#[command(after_help = "\
Examples:
  rocscope view rocscope-out
  rocscope view rocscope-out --from 10s --to 10.5s
  rocscope view rocscope-out --no-open --port 8321")]
pub(crate) struct View {
    /// The trace's folder
    #[arg(value_name = "DIR")]
    trace: PathBuf,
    /// The port on 127.0.0.1, such as one that SSH forwards [default: any free one]
    #[arg(long, value_name = "PORT")]
    port: Option<u16>,
    /// Only print the address, and open no browser
    #[arg(long)]
    no_open: bool,
    /// Open the timeline from this time since the run began, such as 1.5s or 200ms
    #[arg(long, value_name = "TIME", value_parser = read_moment)]
    from: Option<u64>,
    /// Open it up to this time
    #[arg(long, value_name = "TIME", value_parser = read_moment)]
    to: Option<u64>,
    /// Print one analysis of this share of the run, for the command that serves it
    #[arg(long, hide = true, value_name = "SHARE")]
    analyse: Option<f64>,
}

impl View {
    pub(crate) fn run(self) -> Result<ExitCode> {
        if self.from.zip(self.to).is_some_and(|(from, to)| from > to) {
            bail!(Misuse("--from is later than --to; swap them".to_owned()));
        }
        if let Some(share) = self.analyse {
            let run = rocscope_store::Run::find(&self.trace)?.remove(0);
            return report::print_for_view(&run, share).map(exit_code);
        }
        let run = newest_run(&self.trace)?;
        stacks::load_names(&run);
        let analyses = Arc::new(Analyses::default());
        let server = Server::bind(self.port.unwrap_or(0), analyses.clone())?;
        let address = server.address() + &self.fragment();
        print_result(format!("{address}\n"))?;
        print_line("rocscope: serving the trace at that address, until Ctrl-C");
        if !self.no_open {
            match open_browser(&address) {
                Ok(file) => server.keep_until_visited(file),
                Err(cause) => print_line(format_args!(
                    "rocscope: cannot start xdg-open ({cause}); open the address yourself"
                )),
            }
        }
        std::thread::spawn(move || server.serve());
        analyses.follow(&run)?;
        loop {
            std::thread::park();
        }
    }

    /// The part of the address that has the page's window.
    fn fragment(&self) -> String {
        let ends = [("from", self.from), ("to", self.to)].into_iter();
        let given = Vec::from_iter(ends.filter_map(|(key, ns)| Some(format!("{key}={}", ns?))));
        if given.is_empty() { String::new() } else { format!("#{}", given.join("&")) }
    }
}

/// Every user of a machine can read a command's arguments. So the browser is given a file that only
/// this user can read, which sends it on to the address.
fn open_browser(address: &str) -> Result<NamedTempFile> {
    let mut file = tempfile::Builder::new().prefix("rocscope-").suffix(".html").tempfile()?;
    writeln!(file, r#"<!doctype html><meta http-equiv="refresh" content="0;url={address}">"#)?;
    let mut command = Command::new("xdg-open");
    command.arg(file.path()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut opener = command.spawn()?;
    std::thread::spawn(move || {
        if !opener.wait().is_ok_and(|status| status.success()) {
            print_line("rocscope: xdg-open found no browser; open the address yourself");
        }
    });
    Ok(file)
}
