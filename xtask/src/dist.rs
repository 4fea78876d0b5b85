//! The archive and the wheel for those who would rather not build: the command, the example plugins and the manual.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::shell::{cargo, read, run, say, target_folder, workspace_folder};
use crate::{cache, conda, setup};

const NAME: &str = concat!("rocscope-", env!("CARGO_PKG_VERSION"), "-x86_64-linux");
const EXAMPLES: [&str; 3] = ["api-log", "code-dump", "sync-lint"];
/// That of Red Hat 8, the oldest Linux that ROCm supports.
const GLIBC: &str = "2.28";

/// Prints the archive's path. `built` is a folder that already has the binary and the plugins.
pub(crate) fn dist(built: Option<PathBuf>) -> Result<()> {
    let folder = target_folder()?.join("dist");
    let built = built.map_or_else(|| build(&folder), Ok)?;
    let root = lay_out(&folder, &built)?;

    let archive = folder.join(format!("{NAME}.tar.gz"));
    let mut tar = Command::new("tar");
    // The command refuses a plugin that another user could change.
    tar.args(["--owner=0", "--group=0", "--mode=go-w", "--sort=name", "-czf"]).arg(&archive);
    run(tar.arg("-C").arg(&folder).arg(NAME))?;
    let glibc = newest_glibc(&root)?;
    say(format_args!("the archive needs glibc 2.{glibc} or later"));
    say(format_args!("the wheel is {}", pack_wheel(&root, &folder, glibc)?));
    println!("{}", archive.display());
    Ok(())
}

/// Prints the folder of the archive's files, built with this machine's own compiler and C library.
pub(crate) fn files(built: Option<PathBuf>) -> Result<()> {
    let folder = target_folder()?.join("dist-local");
    let built = match built {
        Some(built) => built,
        None => run(&mut release_build(&folder)).map(|()| folder.join("release"))?,
    };
    println!("{}", lay_out(&folder, &built)?.display());
    Ok(())
}

fn lay_out(folder: &Path, built: &Path) -> Result<PathBuf> {
    let root = folder.join(NAME);
    if root.exists() {
        fs::remove_dir_all(&root).context("cannot remove the last archive's files")?;
    }
    fill(&root, built)?;
    Ok(root)
}

/// Returns the wheel's path. Its tag names the C library that these files need, which is newer than
/// [`GLIBC`] if they were built elsewhere.
fn pack_wheel(root: &Path, folder: &Path, needed_minor: u32) -> Result<String> {
    for entry in folder.read_dir()? {
        let path = entry?.path();
        if path.extension().is_some_and(|ending| ending == "whl") {
            fs::remove_file(path).context("cannot remove the last wheel")?;
        }
    }
    let minor = needed_minor.max(GLIBC.trim_start_matches("2.").parse()?);
    let mut python = Command::new(setup::python()?);
    python.arg(workspace_folder().join("xtask/wheel/rocscope_wheel.py")).arg(root).arg(folder);
    Ok(read(python.arg(format!("manylinux_2_{minor}_x86_64")))?.trim_end().to_owned())
}

fn release_build(folder: &Path) -> Command {
    let mut build = cargo("build");
    build.args(["--release", "--package=rocscope", "--target-dir"]).arg(folder);
    build.args(EXAMPLES.map(|example| format!("--package=rocscope-{example}")));
    build
}

/// A program needs the C library that it was linked against, or a newer one.
fn build(folder: &Path) -> Result<PathBuf> {
    let prefix = cache::entry(&format!("gcc-for-glibc-{GLIBC}"), |prefix| {
        conda::create(prefix, &["gcc_impl_linux-64", &format!("sysroot_linux-64={GLIBC}")])?;
        // This file has the compiler write its own folder into each program, as a place for libraries.
        run(Command::new("find").arg(prefix.join("lib/gcc")).args(["-name", "specs", "-delete"]))
    })?;
    let [compiler, readelf] =
        ["gcc", "readelf"].map(|tool| prefix.join(format!("bin/x86_64-conda-linux-gnu-{tool}")));
    say(format_args!("building rocscope and the example plugins for glibc {GLIBC}"));
    let mut build = release_build(folder);
    run(build.env("CC", &compiler).env("CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER", &compiler))?;
    let built = folder.join("release");
    let linking = read(Command::new(readelf).arg("--dynamic").arg(built.join("rocscope")))?;
    ensure!(
        !linking.contains("PATH)"),
        "the binary seeks libraries in a folder of this machine; delete {} and {}, and try again",
        prefix.display(),
        folder.display()
    );
    Ok(built)
}

/// Lays the files out as `/usr/local` is.
fn fill(root: &Path, built: &Path) -> Result<()> {
    let copy = |from: PathBuf, into: &str| {
        fs::create_dir_all(root.join(into))?;
        run(Command::new("cp").arg("-R").arg(from).arg(root.join(into)))
    };
    copy(built.join("rocscope"), "bin")?;
    for example in EXAMPLES {
        copy(built.join(format!("lib{}.so", example.replace('-', "_"))), "lib/rocscope/examples")?;
    }
    for name in ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "LICENSE", "docs"] {
        copy(workspace_folder().join(name), "share/doc/rocscope")?;
    }
    fs::write(root.join("share/doc/rocscope/THIRD-PARTY"), third_party()?)?;
    // In `lib` itself it would take the place of AMD's library for every program.
    read(Command::new(root.join("bin/rocscope")).arg("sdk").arg(root.join("lib/rocscope/sdk")))?;
    run(Command::new(root.join("bin/rocscope")).arg("manuals").arg(root.join("share")))
}

/// A line for each crate of others' that is linked in, with its licence and its source.
fn third_party() -> Result<String> {
    let mut tree = cargo("tree");
    tree.args(["--edges=normal,no-proc-macro", "--prefix=none", "--format={p}: {l}; {r}"]);
    tree.args(["--no-dedupe", "--package=rocscope"]);
    let ours = ["preload", "gpu-sim", "sdk"].into_iter().chain(EXAMPLES);
    let listing = read(tree.args(ours.map(|name| format!("--package=rocscope-{name}"))))?;
    let is_others = |line: &&str| !line.is_empty() && !line.starts_with("rocscope");
    let mut lines: Vec<&str> = listing.lines().filter(is_others).collect();
    lines.sort_unstable();
    lines.dedup();
    Ok(lines.join("\n") + "\n")
}

/// A search of the bytes also covers the libraries that are bundled into the command.
fn newest_glibc(root: &Path) -> Result<u32> {
    let mut grep = Command::new("grep");
    grep.args(["-raoh", r"GLIBC_2\.[0-9]*", "bin", "lib"]).current_dir(root).env("LC_ALL", "C");
    let versions = read(&mut grep)?;
    let minors = versions.lines().filter_map(|line| line.strip_prefix("GLIBC_2.")?.parse().ok());
    minors.max().context("the binary names no version of glibc")
}
