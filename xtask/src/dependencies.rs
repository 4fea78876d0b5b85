//! Checking the dependencies against `deny.toml`, with cargo-deny.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell::{run, say, workspace_folder};
use crate::{cache, conda};

const VERSION: &str = "0.19.0";

pub(crate) fn licences() -> Result<()> {
    run(check()?.args(["--deny=warnings", "licenses"]))
}

/// Checks for known vulnerabilities. Not every machine can reach RustSec's database, so it is only
/// downloaded on request. Otherwise the copy from the last download is used, if there is one.
pub(crate) fn advisories(may_fetch: bool) -> Result<()> {
    if may_fetch {
        return run(check()?.arg("advisories"));
    }
    if !has_database()? {
        say("advisories were not checked, as their database is not on this machine: add --fetch");
        return Ok(());
    }
    run(check()?.args(["--disable-fetch", "advisories"]))
}

/// Whether cargo-deny's default folder has a database. A download that fails leaves only a lock file.
fn has_database() -> Result<bool> {
    let default = || Some(env::home_dir()?.join(".cargo"));
    let cargo_home = env::var_os("CARGO_HOME").map(PathBuf::from).or_else(default);
    let databases =
        cargo_home.context("there is no home folder: set CARGO_HOME")?.join("advisory-dbs");
    let mut entries = databases.read_dir().into_iter().flatten().flatten();
    Ok(entries.any(|entry| entry.path().join("crates").is_dir()))
}

fn check() -> Result<Command> {
    let prefix = cache::entry(&format!("cargo-deny-{VERSION}"), |prefix| {
        conda::create(prefix, &[&format!("cargo-deny={VERSION}")])
    })?;
    let mut deny = Command::new(prefix.join("bin/cargo-deny"));
    deny.current_dir(workspace_folder());
    deny.args(["--locked", "--workspace", "check"]);
    Ok(deny)
}
