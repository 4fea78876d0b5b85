//! Debian's packages: installed on the system from its own suite, or unpacked into a folder from
//! a later one.
//!
//! The later suites go through an apt state of our own, so the system's sources stay as they are
//! and no root is needed. apt checks their signatures against the system's Debian keyring.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::shell::{read, run, say, which};

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// Where unpacked packages keep their libraries.
pub(crate) const LIB: &str = "usr/lib/x86_64-linux-gnu";

/// Installs those of `packages` that the system lacks.
pub(crate) fn install(packages: &[&str]) -> Result<()> {
    let missing: Vec<_> = packages.iter().copied().filter(|name| !is_installed(name)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let names = missing.join(", ");
    ensure!(which("apt-get").is_some(), "there is no apt-get: install the equivalents of {names}");
    say(format_args!("installing the system packages {names}, with apt-get as root"));
    run(apt_get_as_root()?.arg("update"))?;
    run(apt_get_as_root()?.args(["install", "--yes", "--no-install-recommends"]).args(missing))
}

fn is_installed(package: &str) -> bool {
    let query = ["--show", "--showformat=${db:Status-Status}", package];
    Command::new("dpkg-query")
        .args(query)
        .output()
        .is_ok_and(|status| status.stdout == b"installed")
}

fn apt_get_as_root() -> Result<Command> {
    let is_root = read(Command::new("id").arg("-u"))?.trim() == "0";
    let mut command = Command::new(if is_root { "env" } else { "sudo" });
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", "-oDpkg::Use-Pty=0"]);
    Ok(command)
}

/// Packages of another Debian suite.
pub(crate) struct Foreign<'a> {
    /// The suite to take them from, then any that it builds on.
    pub(crate) suites: &'a [&'a str],
    /// Packages to take alone.
    pub(crate) alone: &'a [&'a str],
    /// Packages to take with all that they depend on, down to the C library.
    pub(crate) with_dependencies: &'a [&'a str],
}

impl Foreign<'_> {
    /// Downloads the packages and unpacks them under `folder`.
    pub(crate) fn unpack(&self, folder: &Path) -> Result<()> {
        let suite = self.suites[0];
        let names = [self.with_dependencies, self.alone].concat().join(", ");
        say(format_args!("unpacking Debian {suite}'s {names} into {}", folder.display()));

        let apt = PrivateApt::new(folder.join("apt"), self.suites)?;
        if !self.with_dependencies.is_empty() {
            let mut install = apt.command();
            install.args(["install", "--yes", "--download-only", "--no-install-recommends"]);
            run(install.args(["--target-release", suite]).args(self.with_dependencies))?;
        }
        run(apt.command().args(["download", "--target-release", suite]).args(self.alone))?;
        for file in fs::read_dir(apt.archives())? {
            let file = file?.path();
            if file.extension().is_some_and(|extension| extension == "deb") {
                run(Command::new("dpkg-deb").arg("--extract").arg(file).arg(folder))?;
            }
        }
        Ok(fs::remove_dir_all(apt.state)?)
    }
}

struct PrivateApt {
    state: PathBuf,
}

impl PrivateApt {
    fn new(state: PathBuf, suites: &[&str]) -> Result<Self> {
        let mirror = system_mirror()?;
        let apt = Self { state };
        fs::create_dir_all(apt.state.join("lists/partial"))?;
        fs::create_dir_all(apt.archives().join("partial"))?;
        let source = |suite| {
            format!("deb [arch=amd64 target=Packages signed-by={KEYRING}] {mirror} {suite} main\n")
        };
        fs::write(apt.state.join("sources.list"), suites.iter().map(source).collect::<String>())?;
        run(apt.command().args(["update", "--error-on=any"])).context(
            "cannot get a verified package index; if a key is missing, upgrade the package \
             debian-archive-keyring",
        )?;
        Ok(apt)
    }

    fn archives(&self) -> PathBuf {
        self.state.join("archives")
    }

    fn command(&self) -> Command {
        let state = self.state.display();
        let mut command = Command::new("apt-get");
        command.current_dir(self.archives()).arg("-qq");
        for option in [
            &format!("Dir::Etc::SourceList={state}/sources.list"),
            &format!("Dir::State={state}"),
            &format!("Dir::Cache={state}"),
            &format!("Dir::Cache::Archives={state}/archives"),
            "Dir::Etc::SourceParts=/dev/null",
            // With nothing counted as installed, every dependency is downloaded.
            "Dir::State::Status=/dev/null",
            "Debug::NoLocking=1",
            // Run by root, apt would download as a user who cannot reach root's cache.
            "APT::Sandbox::User=root",
        ] {
            command.args(["--option", option]);
        }
        command
    }
}

/// The Debian mirror that this machine is configured to use.
fn system_mirror() -> Result<String> {
    let advice = "this step needs a Debian system; elsewhere install ROCm 6.1 or later, with \
                  roctracer, and set ROCM_PATH";
    let query = ["indextargets", "--no-release-info", "--format", "$(REPO_URI)", "Component: main"];
    let sources = read(Command::new("apt-get").args(query)).context(advice)?;
    let mirror = sources.lines().find(|uri| uri.trim_end_matches('/').ends_with("/debian"));
    Ok(mirror.with_context(|| format!("apt's sources name no Debian mirror: {advice}"))?.to_owned())
}
