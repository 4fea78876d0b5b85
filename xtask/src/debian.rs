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

/// One version of a package.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Package {
    name: String,
    version: String,
}

impl Package {
    /// The name that apt gives its file, without `.deb` and the architecture.
    pub(crate) fn file_stem(&self) -> String {
        format!("{}_{}", self.name, self.version.replace(':', "%3a"))
    }

    /// Reads a line of a simulated installation, such as `Inst zlib1g (1:1.3-1 Debian [amd64])`.
    fn from_plan(line: &str) -> Option<Self> {
        let (name, rest) = line.strip_prefix("Inst ")?.split_once(" (")?;
        let (version, _) = rest.split_once(' ')?;
        Some(Self { name: name.to_owned(), version: version.to_owned() })
    }
}

/// An apt that knows the given suites alone, and counts nothing as installed.
pub(crate) struct PrivateApt {
    state: PathBuf,
}

impl PrivateApt {
    /// Fetches the suites' indexes into the folder `state`, and checks their signatures.
    pub(crate) fn new(state: PathBuf, suites: &[&str]) -> Result<Self> {
        Self::on_mirror(&system_mirror()?, state, suites)
    }

    fn on_mirror(mirror: &str, state: PathBuf, suites: &[&str]) -> Result<Self> {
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

    /// The packages `names` and all that they depend on, from `suite` where it has them.
    pub(crate) fn resolve(&self, suite: &str, names: &[&str]) -> Result<Vec<Package>> {
        let mut install = self.command();
        install.args(["install", "--simulate", "--no-install-recommends"]);
        let plan = read(install.args(["--target-release", suite]).args(names))?;
        Ok(plan.lines().filter_map(Package::from_plan).collect())
    }

    /// Downloads the packages, which apt checks against the hashes in the signed indexes.
    pub(crate) fn download(&self, packages: &[&Package]) -> Result<()> {
        let pins = packages.iter().map(|package| format!("{}={}", package.name, package.version));
        run(self.command().arg("download").args(pins))
    }

    /// Unpacks a downloaded package under `folder`, and deletes the download.
    pub(crate) fn unpack(&self, package: &Package, folder: &Path) -> Result<()> {
        let stem = package.file_stem();
        let files = ["amd64", "all"].map(|arch| self.archives().join(format!("{stem}_{arch}.deb")));
        let file = files.iter().find(|file| file.exists());
        let file = file.with_context(|| format!("apt did not download {stem}"))?;
        run(Command::new("dpkg-deb").arg("--extract").arg(file).arg(folder))?;
        Ok(fs::remove_file(file)?)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suite_without_debians_signature_is_refused() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let suite = folder.path().join("mirror/dists/sid");
        fs::create_dir_all(suite.join("main/binary-amd64"))?;
        fs::write(suite.join("main/binary-amd64/Packages"), "")?;

        let mirror = format!("file:{}/mirror", folder.path().display());
        let state = folder.path().join("apt");
        let error = PrivateApt::on_mirror(&mirror, state.clone(), &["sid"]).err();
        assert!(error.is_some_and(|error| error.to_string().contains("verified package index")));

        // Nothing else is wrong with the mirror.
        run(PrivateApt { state }.command().args(["update", "--allow-insecure-repositories"]))
    }

    #[test]
    fn a_plan_names_each_package_once_and_as_its_file_is_named() {
        let plan = "Inst libllvm22 (1:22.1.8-3 Debian:unstable [amd64]) []\n\
                    Conf libllvm22 (1:22.1.8-3 Debian:unstable [amd64])\n\
                    Inst libstdc++6 (16.2.0-4+b1 Debian:unstable [amd64])\n";
        let packages = plan.lines().filter_map(Package::from_plan);
        let stems: Vec<_> = packages.map(|package| package.file_stem()).collect();
        assert_eq!(stems, ["libllvm22_1%3a22.1.8-3", "libstdc++6_16.2.0-4+b1"]);
    }
}
