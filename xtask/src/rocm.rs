//! Finds a ROCm to run on, or installs one.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;
use std::{env, fs};

use anyhow::{Context, Result, bail};

use crate::debian::{self, Foreign};
use crate::shell::{run, say};
use crate::{cache, conda, setup};

/// HIP's major and minor version.
type Version = (u32, u32);

/// Earlier HIP runtimes have no dispatch table to trace.
const OLDEST: Version = (6, 1);

/// A ROCm release that the tasks can install.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Release {
    V6_1,
    #[default]
    V6_3,
    V7_2,
    /// AMD's current ROCr under HIP 7.2, as no registry has a current HIP.
    Current,
}

impl FromStr for Release {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "6.1" => Ok(Self::V6_1),
            "6.3" => Ok(Self::V6_3),
            "7.2" => Ok(Self::V7_2),
            "current" => Ok(Self::Current),
            _ => bail!("--rocm takes 6.1, 6.3, 7.2 or current"),
        }
    }
}

/// A ROCm installation with HIP and ROCr.
#[derive(Debug)]
pub(crate) struct Rocm {
    pub(crate) prefix: PathBuf,
    pub(crate) lib: PathBuf,
    /// The dynamic loader of a ROCm that brings its own, newer C library.
    pub(crate) loader: Option<PathBuf>,
    /// Its ROCr is AMD's current one, and is newer than its HIP and its headers.
    pub(crate) has_current_rocr: bool,
    version: Version,
}

impl Rocm {
    /// The release asked for; else an installed ROCm that is new enough; else the default release.
    pub(crate) fn provide(release: Option<Release>) -> Result<Self> {
        let installed = if release.is_none() { Self::installed() } else { None };
        let rocm = installed.map_or_else(|| Self::install(release.unwrap_or_default()), Ok)?;
        let (major, minor) = rocm.version;
        let rocr = if rocm.has_current_rocr { " over the current ROCr" } else { "" };
        say(format_args!("using ROCm {major}.{minor}{rocr} in {}", rocm.prefix.display()));
        Ok(rocm)
    }

    /// A command that runs `program` with this ROCm's libraries ahead of any others.
    pub(crate) fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(self.loader.as_deref().unwrap_or(program));
        match self.loader {
            Some(_) => command.arg("--library-path").arg(&self.lib).arg(program),
            None => command.env("LD_LIBRARY_PATH", &self.lib),
        };
        command
    }

    fn installed() -> Option<Self> {
        let named = env::var_os("ROCM_PATH").filter(|path| !path.is_empty()).map(PathBuf::from);
        if let Some(prefix) = named.as_deref().filter(|prefix| Self::at(prefix).is_none()) {
            say(format_args!("passing over ROCM_PATH: {} has no HIP runtime", prefix.display()));
        }
        let prefixes = named.into_iter().chain(["/opt/rocm".into(), "/usr".into()]);
        prefixes.filter_map(|prefix| Self::at(&prefix)).find(|rocm| {
            let ((major, minor), prefix) = (rocm.version, rocm.prefix.display());
            if rocm.version < OLDEST {
                say(format_args!("passing over ROCm {major}.{minor} in {prefix}: it is too old"));
            }
            rocm.version >= OLDEST
        })
    }

    fn install(release: Release) -> Result<Self> {
        let from_conda = |version| {
            let prefix = cache::entry(&format!("rocm-{version}"), |prefix| {
                conda::create(prefix, &[&format!("hip-runtime-amd={version}")])
            })?;
            Self::at(&prefix).with_context(|| damaged(&prefix))
        };
        match release {
            Release::V6_1 => from_conda("6.1.0"),
            Release::V6_3 => from_conda("6.3.3"),
            Release::V7_2 => Self::in_debian_root(&debian_7_2()?),
            Release::Current => {
                let rocm = Self::in_debian_root(&debian_7_2_over_current_rocr()?)?;
                Ok(Self { has_current_rocr: true, ..rocm })
            }
        }
    }

    fn in_debian_root(root: &Path) -> Result<Self> {
        let rocm = Self::at(&root.join("usr")).with_context(|| damaged(root))?;
        let loader = root.join(debian::LIB).join("ld-linux-x86-64.so.2");
        Ok(Self { loader: Some(loader), ..rocm })
    }

    /// The newest HIP runtime under `prefix`, in AMD's, Fedora's or Debian's layout.
    fn at(prefix: &Path) -> Option<Self> {
        let prefix = prefix.canonicalize().ok()?;
        let runtimes = ["lib", "lib64", "lib/x86_64-linux-gnu"].into_iter().filter_map(|folder| {
            let lib = prefix.join(folder);
            let files = fs::read_dir(&lib).ok()?.flatten();
            let version = files.filter_map(|file| hip_version(file.file_name().to_str()?)).max()?;
            Some((version, lib))
        });
        let (version, lib) = runtimes.max()?;
        Some(Self { prefix, lib, loader: None, has_current_rocr: false, version })
    }
}

const DEBIAN_7_2: Foreign = Foreign {
    suites: &["experimental", "sid"],
    with_dependencies: &["libamdhip64-7", "libhiprtc7", "libhiprtc-builtins7", "libroctx64-4"],
    alone: &["libamdhip64-dev", "libhsa-runtime-dev", "rocminfo"],
};

fn debian_7_2() -> Result<PathBuf> {
    cache::entry("rocm-7.2", |folder| {
        DEBIAN_7_2.unpack(folder)?;
        // LLVM seeks its dependencies in `../lib` and ignores the program's search path.
        Ok(symlink("x86_64-linux-gnu", folder.join("usr/lib/lib"))?)
    })
}

/// A copy of 7.2, made of hard links, in which the current ROCr takes the place of Debian's.
fn debian_7_2_over_current_rocr() -> Result<PathBuf> {
    const ROCR: &str = "libhsa-runtime64.so";
    let debian = debian_7_2()?;
    let current = setup::current_rocr()?;
    let link_tree = |from: &Path, to: &Path| {
        run(Command::new("cp").args(["--archive", "--link", "-T"]).arg(from).arg(to))
    };
    cache::entry(&format!("rocm-7.2-over-{}", setup::CURRENT_ROCR), |folder| {
        fs::create_dir(folder)?;
        link_tree(&debian.join("usr"), &folder.join("usr"))?;
        let lib = folder.join(debian::LIB);
        for file in fs::read_dir(&lib)? {
            let file = file?;
            if file.file_name().to_string_lossy().starts_with(ROCR) {
                fs::remove_file(file.path())?;
            }
        }
        link_tree(&current, &lib)?;
        Ok(symlink(format!("{ROCR}.1"), lib.join(ROCR))?)
    })
}

fn damaged(entry: &Path) -> String {
    format!("{} has no HIP runtime: delete it and try again", entry.display())
}

/// Reads the version from a name such as `libamdhip64.so.6.3.42134`.
fn hip_version(file_name: &str) -> Option<Version> {
    let mut numbers = file_name.strip_prefix("libamdhip64.so.")?.split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_newest_runtime_under_a_prefix() -> Result<()> {
        let prefix = tempfile::tempdir()?;
        assert!(Rocm::at(prefix.path()).is_none());

        let lib = prefix.path().canonicalize()?.join("lib/x86_64-linux-gnu");
        fs::create_dir_all(&lib)?;
        for suffix in ["", ".7", ".5.2.21153", ".6.10.1-9a63ab0", ".6.3.42134"] {
            fs::write(lib.join(format!("libamdhip64.so{suffix}")), "")?;
        }
        let rocm = Rocm::at(prefix.path()).context("no runtime was found")?;
        assert_eq!((rocm.version, rocm.lib), ((6, 10), lib));
        Ok(())
    }
}
