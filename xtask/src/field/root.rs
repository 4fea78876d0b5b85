//! Installs the root of a recipe.
//!
//! The programs share some very large packages. So each package and wheel is unpacked once, into
//! an entry of the cache, and a root is made of hard links to their files. No package's scripts are
//! run, and nothing needs privileges.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::recipes::{BASE_PACKAGES, PYTHON_VERSION, Recipe, SUITES, Wheel};
use crate::debian::{self, Package, PrivateApt};
use crate::shell::{run, say};
use crate::{cache, setup};

/// Returns each recipe's root, and installs those that the cache lacks.
pub(super) fn provide(recipes: &[&Recipe]) -> Result<Vec<PathBuf>> {
    // The lock makes apt's folder ours, with any downloads that an interrupted task left there.
    let _lock = cache::lock("field/apt")?;
    let apt_folder = cache::folder()?.join("field/apt");
    remove_if_present(&apt_folder)?;

    let mut installer = Installer { apt_folder, apt: None };
    let roots = recipes.iter().map(|recipe| installer.provide(recipe)).collect();
    remove_if_present(&installer.apt_folder)?;
    roots
}

fn remove_if_present(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    Ok(())
}

/// Fetches Debian's indexes at most once, for all the roots that it installs.
struct Installer {
    apt_folder: PathBuf,
    apt: Option<PrivateApt>,
}

impl Installer {
    /// A root's name has a hash of its recipe, so a changed recipe gives a new root.
    fn provide(&mut self, recipe: &Recipe) -> Result<PathBuf> {
        let mut hasher = DefaultHasher::new();
        (recipe, BASE_PACKAGES).hash(&mut hasher);
        let name = format!("field/roots/{}-{:016x}", recipe.name, hasher.finish());
        cache::entry(&name, |root| self.install(recipe, root))
    }

    fn install(&mut self, recipe: &Recipe, root: &Path) -> Result<()> {
        say(format_args!("installing {} into {}", recipe.name, root.display()));
        for files in self.unpacked_packages(recipe)? {
            link_tree(&files, root)?;
        }
        for wheel in recipe.wheels {
            link_tree(&unpacked_wheel(wheel)?, &site_packages(root))?;
        }
        for placeholder in recipe.placeholders {
            placeholder.build(&site_packages(root), &root.join(debian::LIB))?;
        }
        configure(root)
    }

    /// The folders that hold the files of the recipe's packages and of all that they depend on.
    fn unpacked_packages(&mut self, recipe: &Recipe) -> Result<Vec<PathBuf>> {
        let apt = match &mut self.apt {
            Some(apt) => apt,
            unset => unset.insert(PrivateApt::new(self.apt_folder.clone(), SUITES)?),
        };
        let packages = apt.resolve(recipe.suite, &[BASE_PACKAGES, recipe.packages].concat())?;
        let entry_name = |package: &Package| format!("field/packages/{}", package.file_stem());

        let mut missing = Vec::new();
        for package in &packages {
            if !cache::has(&entry_name(package))? {
                missing.push(package);
            }
        }
        if !missing.is_empty() {
            say(format_args!("downloading and unpacking {} of Debian's packages", missing.len()));
            apt.download(&missing)?;
        }

        // The files are in a subfolder, so that the entry's stamp is not linked into a root.
        let files_of = |package| {
            let entry = cache::entry(&entry_name(package), |entry| {
                fs::create_dir(entry)?;
                apt.unpack(package, &entry.join("files"))
            })?;
            Ok(entry.join("files"))
        };
        packages.iter().map(files_of).collect()
    }
}

/// The system's pip unpacks the wheel that the root's Python needs, and checks its hash.
fn unpacked_wheel(wheel: &Wheel) -> Result<PathBuf> {
    let Wheel { name, version, sha256 } = wheel;
    let flags = [
        "--only-binary=:all:",
        "--ignore-requires-python",
        &format!("--python-version={PYTHON_VERSION}"),
        "--platform=manylinux2014_x86_64",
        "--platform=manylinux_2_27_x86_64",
    ];
    let entry = format!("field/wheels/{name}-{version}-python{PYTHON_VERSION}");
    let requirement = format!("{name}=={version} --hash=sha256:{sha256}");
    setup::pip_install(&setup::python()?, &entry, &requirement, &flags)
}

/// Where Debian's Python looks for packages that are not Debian's.
fn site_packages(root: &Path) -> PathBuf {
    root.join(format!("usr/local/lib/python{PYTHON_VERSION}/dist-packages"))
}

/// Merges hard links to the files of `from` into the folder `to`.
fn link_tree(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    let mut copy = Command::new("cp");
    copy.args(["--archive", "--link", "--force", "--no-target-directory"]);
    run(copy.arg(from).arg(to))
}

/// Does the little that the programs need of what the packages' scripts would have done.
fn configure(root: &Path) -> Result<()> {
    fs::write(root.join("etc/passwd"), "root:x:0:0::/root:/bin/sh\n")?;
    fs::write(root.join("etc/hosts"), "127.0.0.1 localhost\n")?;

    // BLAS and LAPACK reach the library path through `update-alternatives`.
    let lib = root.join(debian::LIB);
    for name in ["blas", "lapack"] {
        let library = format!("lib{name}.so.3");
        let chosen = Path::new(name).join(&library);
        if lib.join(&chosen).exists() {
            std::os::unix::fs::symlink(chosen, lib.join(library))?;
        }
    }
    Ok(())
}
