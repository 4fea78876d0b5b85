//! Finding and opening ROCm's libraries, and calling their functions.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use libloading::os::unix::Library;

use crate::flags::variables;

/// Distributions ship the plain name only with the headers, and Python's wheels only the plain name.
const ENDINGS: [&str; 6] = [".7", ".6", ".5", ".4", ".1", ""];

/// The libraries' folders in AMD's wheels, and in a PyTorch that brings its own copy.
const IN_WHEELS: [&str; 2] = ["_rocm_sdk_core/lib", "torch/lib"];

/// Calls a function that returns 0 for success. Each argument is followed by its C type.
macro_rules! call {
    ($library:expr, $function:ident($($argument:expr => $type:ty),*)) => {
        $library
            .get::<unsafe extern "C" fn($($type),*) -> std::ffi::c_int>(stringify!($function))
            .map_err(anyhow::Error::from)
            .and_then(|function| match function($($argument),*) {
                0 => Ok(()),
                status => Err(anyhow::anyhow!("{} failed with {status}", stringify!($function))),
            })
    };
}

/// Opens a library for good. It is sought beside another, where the user's variables say, in Python's
/// environment, where AMD installs it, and at last wherever the dynamic linker looks.
pub(super) fn open(stem: &str, beside: Option<&Path>) -> Result<&'static Library> {
    let listed = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let folders = (beside.and_then(Path::parent).map(Path::to_owned).into_iter())
        .chain(std::env::split_paths(&listed))
        .chain(std::env::var_os("ROCM_PATH").map(|root| Path::new(&root).join("lib")))
        .chain(environments().flat_map(|prefix| library_folders(&prefix)))
        .chain(["/opt/rocm/lib".into()]);
    let names = ENDINGS.map(|ending| format!("{stem}{ending}"));
    let mut paths = folders.flat_map(|folder| names.clone().map(|name| folder.join(name)));
    // SAFETY: loading runs ROCm's initialisers, which ask nothing of the program.
    let load = |path: &Path| unsafe { Library::new(path) };
    let library = match loaded_path(stem).or_else(|| paths.find(|path| path.is_file())) {
        Some(path) => load(&path).with_context(|| format!("cannot load {}", path.display()))?,
        None => (names.iter().find_map(|name| load(name.as_ref()).ok()))
            .ok_or_else(|| anyhow!("found no {stem} that can be loaded"))?,
    };
    Ok(Box::leak(Box::new(library)))
}

/// The active virtual environment, the one whose `bin` holds this command, and conda's active one.
fn environments() -> impl Iterator<Item = PathBuf> {
    // `current_exe` would be the dynamic loader, if the command was started through one.
    let command = std::env::args_os().next().and_then(|path| std::path::absolute(path).ok());
    let own = command.and_then(|path| Some(path.parent()?.parent()?.to_owned()));
    [variables::path("VIRTUAL_ENV"), own, variables::path("CONDA_PREFIX")].into_iter().flatten()
}

/// Where an environment may have ROCm: in a wheel, or else as conda installs it.
fn library_folders(prefix: &Path) -> Vec<PathBuf> {
    let lib = prefix.join("lib");
    let entries = lib.read_dir().into_iter().flatten().flatten();
    let pythons = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("python"));
    let mut folders = Vec::new();
    for python in pythons {
        for packages in ["site-packages", "dist-packages"].map(|name| python.path().join(name)) {
            folders.extend(IN_WHEELS.map(|folder| packages.join(folder)));
        }
    }
    folders.push(lib);
    folders
}

/// The file of a library that is in memory, with no link in its path.
pub(super) fn loaded_path(stem: &str) -> Option<PathBuf> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let mut paths = maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
    let is_library =
        |path: &&str| path.rsplit('/').next().is_some_and(|name| name.starts_with(stem));
    paths.find(is_library).map(PathBuf::from)
}
