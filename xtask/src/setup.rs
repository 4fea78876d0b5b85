//! What the tests need besides ROCm: compilers for their programs, `rocminfo` and AMD's ROCTx.
//!
//! The paths go into `test-setup.txt` in the target folder, where `rocscope-tests` reads them.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::cache;
use crate::debian::{self, Foreign};
use crate::rocm::Rocm;
use crate::shell::{say, target_folder, which};

/// A program that the tests run.
struct Tool {
    name: &'static str,
    /// Where AMD's installations have it.
    in_rocm: &'static str,
    /// Its names on the search path, best first.
    on_path: &'static [&'static str],
    debian_package: &'static str,
}

const TOOLS: [Tool; 4] = [
    Tool { name: "c++", in_rocm: "bin/c++", on_path: &["c++"], debian_package: "g++" },
    Tool { name: "hipcc", in_rocm: "bin/hipcc", on_path: &["hipcc"], debian_package: "hipcc" },
    // Debian's hipcc brings a versioned clang, with the linker that code objects need.
    Tool {
        name: "clang",
        in_rocm: "llvm/bin/clang",
        on_path: &["clang-15", "clang-17", "clang-19", "clang"],
        debian_package: "hipcc",
    },
    Tool {
        name: "rocminfo",
        in_rocm: "bin/rocminfo",
        on_path: &["rocminfo"],
        debian_package: "rocminfo",
    },
];

impl Tool {
    fn find(&self, rocm: &Rocm) -> Option<PathBuf> {
        let in_rocm = Some(rocm.prefix.join(self.in_rocm)).filter(|path| path.is_file());
        in_rocm.or_else(|| self.on_path.iter().copied().find_map(which))
    }
}

/// Installs what is missing, and records where everything is.
pub(crate) fn for_tests(rocm: &Rocm) -> Result<()> {
    let missing = TOOLS.iter().filter(|tool| tool.find(rocm).is_none());
    let mut packages: Vec<_> = missing.map(|tool| tool.debian_package).collect();
    packages.dedup();
    debian::install(&packages)?;

    let mut paths = vec![
        ("rocm-prefix", rocm.prefix.clone()),
        ("rocm-lib", rocm.lib.clone()),
        ("rocm-include", rocm.prefix.join("include")),
        ("libroctx64", libroctx64(rocm)?),
    ];
    paths.extend(rocm.loader.clone().map(|loader| ("rocm-loader", loader)));
    for tool in &TOOLS {
        let path = tool.find(rocm).with_context(|| {
            format!("the tests need {}: put {} on the path", tool.name, tool.on_path.join(" or "))
        })?;
        paths.push((tool.name, path));
    }

    let lines = paths.iter().map(|(name, path)| format!("{name}={}\n", path.display()));
    let file = target_folder()?.join("test-setup.txt");
    // Renamed into place, as tests may be reading it.
    let partial = file.with_extension(std::process::id().to_string());
    fs::write(&partial, lines.collect::<String>())?;
    fs::rename(partial, &file)?;
    say(format_args!("the tests' runtimes and tools are listed in {}", file.display()));
    Ok(())
}

/// AMD's ROCTx library: this ROCm's own, or else Debian 13's, as conda-forge's HIP and Debian 12
/// come without one. It needs only the C library, so it goes with any ROCm.
pub(crate) fn libroctx64(rocm: &Rocm) -> Result<PathBuf> {
    const NAME: &str = "libroctx64.so.4";
    if rocm.lib.join(NAME).exists() {
        return Ok(rocm.lib.join(NAME));
    }
    let package = Foreign { suites: &["trixie"], alone: &["libroctx64-4"], with_dependencies: &[] };
    let root = cache::entry("roctx-trixie", |folder| package.unpack(folder))?;
    Ok(root.join(debian::LIB).join(NAME))
}
