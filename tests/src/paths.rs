//! Where the runtimes and the workspace's own products are.
//!
//! `cargo xtask setup` leaves what it found or installed in `test-setup.txt` in the target folder,
//! as `name=path` lines. The workspace's products are beside the running test.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use crate::compile::hip_10_queues;

/// The ROCm that the tests run on.
#[derive(Debug)]
pub struct Rocm {
    /// The installation's root.
    pub prefix: &'static Path,
    /// The folder of `libhsa-runtime64.so` and `libamdhip64.so`.
    pub lib: &'static Path,
    /// The folder that holds `hsa/hsa.h`.
    pub include: &'static Path,
    /// The dynamic loader of a ROCm that brings its own, newer C library.
    pub loader: Option<&'static Path>,
}

impl Rocm {
    /// Whether its ROCr is [the current one](current_rocr), under an older HIP and older headers.
    pub fn has_current_rocr(&self) -> bool {
        self.lib == current_rocr()
    }

    /// Whether every C program is linked to the current ROCr. `cargo xtask test` asks for that in its
    /// second pass.
    pub fn links_current_rocr(&self) -> bool {
        self.has_current_rocr() || env::var_os("ROCSCOPE_TEST_ON_CURRENT_ROCR").is_some()
    }

    /// A command that runs a program built elsewhere on this ROCm. Those from [`crate::Program`]
    /// find it by themselves.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(self.loader.map_or(program.as_ref(), Path::as_os_str));
        if self.has_current_rocr() {
            command.arg("--preload").arg(hip_10_queues());
        }
        match self.loader {
            Some(_) => command.arg("--library-path").arg(self.lib).arg(program),
            None => command.env("LD_LIBRARY_PATH", self.lib),
        };
        command
    }
}

/// The ROCm that the set-up chose.
pub fn rocm() -> Rocm {
    Rocm {
        prefix: set_up("rocm-prefix"),
        lib: set_up("rocm-lib"),
        include: set_up("rocm-include"),
        loader: SETUP.get("rocm-loader").map(PathBuf::as_path),
    }
}

/// The folder of AMD's own current ROCr and rocprofiler-register, whichever ROCm was chosen.
pub fn current_rocr() -> &'static Path {
    set_up("current-rocr")
}

/// AMD's own `libroctx64.so`.
pub fn libroctx64() -> &'static Path {
    set_up("libroctx64")
}

/// A command that runs `rocminfo` on the chosen ROCm.
pub fn rocminfo() -> Command {
    rocm().command(set_up("rocminfo"))
}

/// The `rocscope` binary.
pub fn rocscope() -> PathBuf {
    workspace_binary("rocscope")
}

/// The simulated driver, for `LD_PRELOAD`.
pub fn simulator() -> PathBuf {
    workspace_library("rocscope-gpu-sim")
}

/// A binary of the workspace, by its name.
pub fn workspace_binary(name: &str) -> PathBuf {
    let path = profile_folder().join(name);
    assert!(path.exists(), "{} is not built: run `cargo xtask test`", path.display());
    path
}

/// A `cdylib` of the workspace, by its package's or library's name.
pub fn workspace_library(name: &str) -> PathBuf {
    workspace_binary(&format!("lib{}.so", name.replace('-', "_")))
}

/// The flag that loads `tests/probe-plugin` with `SCENARIO[,KEY=VALUE...]`.
pub fn probe_flag(scenario: &str) -> OsString {
    let mut flag = OsString::from("--plugin=");
    flag.push(workspace_library("rocscope-probe"));
    flag.push(format!(":scenario={scenario}"));
    flag
}

/// Makes a folder that tests share, and locks it until the result is dropped. The lock holds
/// against other threads and against other processes, which is how nextest runs tests.
#[must_use]
pub fn lock(folder: &Path) -> File {
    fs::create_dir_all(folder).expect("the target folder is writable");
    let file = File::create(folder.join("lock")).expect("the target folder is writable");
    file.lock().expect("the target folder supports file locks");
    file
}

/// One path that the set-up recorded.
pub fn set_up(name: &str) -> &'static Path {
    match SETUP.get(name) {
        Some(path) if path.exists() => path,
        Some(path) => panic!("{name} is gone from {}: run `cargo xtask test`", path.display()),
        None => panic!("the set-up has no {name}: run `cargo xtask test`"),
    }
}

/// Cargo's build folder for plugins that are made outside the workspace, in an unoptimised release
/// profile. They share it, so that the plugin API's dependencies are compiled once.
pub fn plugin_build_folder() -> PathBuf {
    target_folder().join("tmp/plugin-builds")
}

pub(crate) fn target_folder() -> PathBuf {
    profile_folder().parent().expect("a profile's folder is in the target folder").to_owned()
}

/// Tests run as `TARGET/PROFILE/deps/NAME`.
fn profile_folder() -> PathBuf {
    let test = env::current_exe().expect("the test's own path is known");
    test.ancestors().nth(2).expect("the test runs from cargo's target folder").to_owned()
}

static SETUP: LazyLock<HashMap<String, PathBuf>> = LazyLock::new(|| {
    let file = target_folder().join("test-setup.txt");
    let text = fs::read_to_string(&file).unwrap_or_else(|error| {
        panic!("cannot read {} ({error}): run `cargo xtask test`", file.display())
    });
    let entries = text.lines().filter_map(|line| line.split_once('='));
    entries.map(|(name, path)| (name.to_owned(), path.into())).collect()
});
