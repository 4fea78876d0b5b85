//! Builds the libraries that the command carries: the injected one and the simulated driver.
//!
//! Stable Cargo cannot depend on a `cdylib`, so this runs Cargo again. That needs a target folder of
//! its own, or it would wait for the outer build's lock; every profile shares the one.

use std::env;
use std::error::Error;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

const CARRIED: [(&str, &str); 2] =
    [("rocscope-preload", "librocscope_preload"), ("rocscope-gpu-sim", "librocscope_gpu_sim")];

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    // OUT_DIR is TARGET/PROFILE/build/PACKAGE/out.
    let target = out.ancestors().nth(4).unwrap_or(&out).join("carried");
    let triple = env::var("TARGET")?;
    let status = Command::new(env::var_os("CARGO").ok_or("CARGO is not set")?)
        .current_dir(&workspace)
        .args(["build", "--locked", "--profile", "carried", "--target", &triple, "--target-dir"])
        .arg(&target)
        .args(CARRIED.iter().flat_map(|(package, _)| ["--package", package]))
        .env("CARGO_BUILD_BUILD_DIR", &target)
        // Under clippy these would turn the inner build into a check, or make it start over.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CLIPPY_ARGS")
        .status()?;
    if !status.success() {
        return Err("the libraries that the command carries did not build".into());
    }

    let built = target.join(triple).join("carried");
    let mut contents = DefaultHasher::new();
    for (_, library) in CARRIED {
        let bytes = std::fs::read(built.join(format!("{library}.so")))?;
        contents.write(&bytes);
        std::fs::write(out.join(format!("{library}.so")), bytes)?;
        // A rule as make has them: the library, a colon, and its sources, with spaces escaped.
        let rule =
            std::fs::read_to_string(built.join(format!("{library}.d")))?.replace("\\ ", "\0");
        for source in rule.split_whitespace().skip(1) {
            println!("cargo::rerun-if-changed={}", source.replace('\0', " "));
        }
    }
    for manifest in ["Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", workspace.join(manifest).display());
    }
    println!("cargo::rustc-env=ROCSCOPE_CARRIED_HASH={:016x}", contents.finish());
    Ok(())
}
