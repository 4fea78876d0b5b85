//! Compiles the programs in `tests/programs` on first use.
//!
//! A result is kept in a folder named by a hash of all that went into it, so an edit or another
//! ROCm gives a new one. A file lock lets one test compile while the others wait, and the result
//! gets its name only when it is whole.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::paths::{current_rocr, libroctx64, lock, rocm, set_up, target_folder};
use crate::process::CommandExt;

/// The simulated GPUs' architecture.
const ARCHITECTURE: &str = "gfx90a";
const COMPILE_LIMIT: Duration = Duration::from_secs(300);
const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/programs");

/// Compiles a file of `tests/programs` with no options, and returns the result's path.
pub fn program(file: &str) -> PathBuf {
    Program::new(file).build()
}

/// A library that has an older HIP make its queues as HIP 10 does. On the current ROCr, every
/// program is linked to it.
pub fn hip_10_queues() -> PathBuf {
    Program::new("current/hip_10_queues.c").shared_library().build()
}

/// A file of `tests/programs`, and how to compile it.
///
/// | Extension | Compiler | Result |
/// |---|---|---|
/// | `.hip` | `hipcc` | a program or library that may call HIP and HSA |
/// | `.c` | `cc` | a program or library that may call HSA |
/// | `.cpp` | `c++` | a program that may call HIP, and has no kernel |
/// | `.cl` | `clang` | a code object |
///
/// Only the libraries that the code calls are linked, so a program can leave ROCm alone.
#[derive(Debug)]
#[must_use]
pub struct Program {
    source: PathBuf,
    roctx: bool,
    shared: bool,
    is_static: bool,
    is_on_current_rocr: bool,
    flags: Vec<String>,
}

impl Program {
    /// Starts from a path relative to `tests/programs`.
    pub fn new(file: &str) -> Self {
        let source = Path::new(SOURCES).join(file);
        Self {
            source,
            roctx: false,
            shared: false,
            is_static: false,
            is_on_current_rocr: rocm().has_current_rocr()
                || file.ends_with(".c") && rocm().links_current_rocr(),
            flags: Vec::new(),
        }
    }

    /// Links a `.c` file to [the current ROCr](current_rocr), whichever ROCm was chosen. The headers
    /// stay the chosen ROCm's, so the program declares any newer function that it calls.
    pub fn on_current_rocr(self) -> Self {
        Self { is_on_current_rocr: true, ..self }
    }

    /// Links AMD's own rocprofiler-register.
    pub fn with_register(self) -> Self {
        let folder = current_rocr().to_str().expect("the cache's path is text");
        self.flag("-Wl,--no-as-needed")
            .flag(format!("{folder}/librocprofiler-register.so.0"))
            .flag("-Wl,--as-needed")
            .flag(format!("-Wl,-rpath,{folder}"))
    }

    /// Links AMD's `libroctx64`. The program declares the functions that it calls.
    pub fn with_roctx(self) -> Self {
        Self { roctx: true, ..self }
    }

    /// Makes a shared library instead of a program.
    pub fn shared_library(self) -> Self {
        Self { shared: true, ..self }
    }

    /// Makes a statically linked program, which cannot call ROCm.
    pub fn statically_linked(self) -> Self {
        Self { is_static: true, ..self }
    }

    /// Adds a compiler flag, such as `-DTHREADS=16`.
    pub fn flag(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// Compiles unless that is done already, and returns the result's path.
    pub fn build(self) -> PathBuf {
        let steps = self.steps();
        let name = self.result_name();
        let folder = target_folder().join("test-programs").join(self.fingerprint(&steps));
        let _lock = lock(&folder);

        let result = folder.join(name);
        if !result.exists() {
            for mut step in steps {
                step.current_dir(&folder).run_within(COMPILE_LIMIT).success();
            }
            fs::rename(folder.join("partial"), &result).expect("the compiler wrote its output");
        }
        result
    }

    fn language(&self) -> &str {
        self.source.extension().and_then(|extension| extension.to_str()).unwrap_or_default()
    }

    fn result_name(&self) -> String {
        let stem = self.source.file_stem().expect("a source has a name").display();
        match self.language() {
            "cl" => format!("{stem}.hsaco"),
            _ if self.shared => format!("lib{stem}.so"),
            _ => stem.to_string(),
        }
    }

    /// The commands that leave the result in the file `partial`.
    fn steps(&self) -> Vec<Command> {
        match self.language() {
            "hip" => {
                // hipcc would link its own runtime, which may be older than the one under test.
                let mut compile = Command::new(set_up("hipcc"));
                compile.env_remove("ROCM_PATH").env_remove("HIP_PATH");
                compile.arg(format!("--offload-arch={ARCHITECTURE}"));
                compile.args(["-std=c++17", "-O1", "-fPIC", "-c", "-o", "object.o"]);
                compile.args(&self.flags).arg(&self.source);
                let mut link = Command::new("c++");
                link.arg("object.o");
                self.add_linking(&mut link);
                link.arg("-lamdhip64");
                vec![compile, link]
            }
            "c" => {
                let mut compile = Command::new("cc");
                compile.args(["-O1", "-g", "-Wall", "-fPIC", "-I"]).arg(rocm().include);
                // `raw_queue.h` defines this for ROCr 6.1, which sees it only if it is exported.
                compile.arg("-Wl,--export-dynamic-symbol=_ZdlPv");
                compile.args(&self.flags).arg(&self.source);
                self.add_linking(&mut compile);
                vec![compile]
            }
            "cpp" => {
                // The flags come after the source, so they may name libraries.
                let mut compile = Command::new(set_up("c++"));
                compile.arg("-std=c++17").arg(&self.source).args(&self.flags);
                self.add_linking(&mut compile);
                compile.arg("-lamdhip64");
                vec![compile]
            }
            "cl" => {
                let mut compile = Command::new(set_up("clang"));
                compile.args(["-target", "amdgcn-amd-amdhsa", "-nogpulib", "-O2", "-o", "partial"]);
                compile.arg(format!("-mcpu={ARCHITECTURE}")).args(&self.flags).arg(&self.source);
                vec![compile]
            }
            _ => panic!("{} is not a .hip, .c, .cpp or .cl file", self.source.display()),
        }
    }

    fn add_linking(&self, command: &mut Command) {
        if self.is_static {
            command.args(["-o", "partial", "-static"]);
            return;
        }
        let rocm = rocm();
        // The old kind of search path outranks LD_LIBRARY_PATH and also serves `dlopen`. The
        // runtimes' own needs are met when they load, by libraries that may be newer than ours.
        command.args(["-o", "partial", "-pthread", "-Wl,--as-needed,--disable-new-dtags"]);
        command.arg("-Wl,--allow-shlib-undefined");
        if self.is_on_current_rocr {
            command.args(["-Xlinker", "-rpath", "-Xlinker"]).arg(current_rocr());
        }
        if rocm.has_current_rocr() && !self.shared {
            command.arg("-Wl,--no-as-needed").arg(hip_10_queues()).arg("-Wl,--as-needed");
        }
        command.arg("-L").arg(rocm.lib).args(["-Xlinker", "-rpath", "-Xlinker"]).arg(rocm.lib);
        if self.shared {
            command.arg("-shared");
        } else if let Some(loader) = rocm.loader {
            command.args(["-Xlinker", "--dynamic-linker", "-Xlinker"]).arg(loader);
        }
        if self.roctx {
            let folder = libroctx64().parent().expect("a library is in a folder");
            command.arg(libroctx64()).args(["-Xlinker", "-rpath", "-Xlinker"]).arg(folder);
        }
        if self.is_on_current_rocr {
            command.arg(current_rocr().join("libhsa-runtime64.so.1"));
        } else {
            command.arg("-lhsa-runtime64");
        }
        command.args(["-ldl", "-lm"]);
    }

    /// A hash of the commands, the source and every header that it may include.
    fn fingerprint(&self, steps: &[Command]) -> String {
        let mut inputs = vec![self.source.clone()];
        collect_headers(Path::new(SOURCES), &mut inputs);
        inputs.sort();

        let mut hasher = DefaultHasher::new();
        format!("{steps:?}").hash(&mut hasher);
        for input in inputs {
            let content = fs::read(&input);
            content
                .unwrap_or_else(|error| panic!("{}: {error}", input.display()))
                .hash(&mut hasher);
        }
        format!("{:016x}", hasher.finish())
    }
}

fn collect_headers(folder: &Path, headers: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(folder).expect("tests/programs is readable") {
        let path = entry.expect("tests/programs is readable").path();
        if path.is_dir() {
            collect_headers(&path, headers);
        } else if path.extension().is_some_and(|extension| extension == "h" || extension == "hpp") {
            headers.push(path);
        }
    }
}
