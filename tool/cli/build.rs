//! Prepares what is bundled into the crate: the injected library, the simulated driver, mem-check,
//! our librocprofiler-sdk, and the plugin API's source for `rocscope plugin new`.

use std::error::Error;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use toml_edit::DocumentMut;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The workspace's profile for the bundled libraries. It also names their target folder.
const PROFILE: &str = "carried";

const BUNDLED: [(&str, &str); 4] = [
    ("rocscope-preload", "librocscope_preload"),
    ("rocscope-gpu-sim", "librocscope_gpu_sim"),
    ("rocscope-mem-check", "librocscope_mem_check"),
    ("rocscope-sdk", "librocscope_sdk"),
];

fn main() -> Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    list_plugin_api(&workspace, &out)?;
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
    if env::var_os("CLIPPY_ARGS").is_some() {
        return write_empty_libraries(&out);
    }
    build_libraries(&workspace, &out)
}

/// Clippy links nothing, so it need not wait for an optimized build of the libraries.
fn write_empty_libraries(out: &Path) -> Result<()> {
    for (_, library) in BUNDLED {
        fs::write(out.join(format!("{library}.so")), [])?;
    }
    println!("cargo::rustc-env=ROCSCOPE_BUNDLED_HASH=none");
    Ok(())
}

/// Stable Cargo cannot depend on a `cdylib`, so this runs Cargo again. That needs a target folder of
/// its own, or it would wait for the outer build's lock; every profile shares the one.
fn build_libraries(workspace: &Path, out: &Path) -> Result<()> {
    // OUT_DIR is TARGET/PROFILE/build/PACKAGE/out.
    let target = out.ancestors().nth(4).unwrap_or(out).join(PROFILE);
    let triple = env::var("TARGET")?;
    let users_flags = env::var("CARGO_ENCODED_RUSTFLAGS")?;
    let users_flags = users_flags.split('\x1f').filter(|flag| !flag.is_empty());
    let flags: Vec<&str> =
        users_flags.chain(["-Cllvm-args=-x86-branches-within-32B-boundaries"]).collect();
    let status = Command::new(env::var_os("CARGO").ok_or("CARGO is not set")?)
        .current_dir(workspace)
        .args(["build", "--locked", "--profile", PROFILE, "--target", &triple, "--target-dir"])
        .arg(&target)
        .args(BUNDLED.iter().flat_map(|(package, _)| ["--package", package]))
        .env("CARGO_BUILD_BUILD_DIR", &target)
        // The added flag keeps jumps off 32-byte boundaries, where Skylake decodes them anew each
        // time.
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        // An editor's wrapper would turn the inner build into a check, or make it start over.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()?;
    if !status.success() {
        return Err("the bundled libraries did not build".into());
    }

    let built = target.join(triple).join(PROFILE);
    let mut contents = DefaultHasher::new();
    for (_, library) in BUNDLED {
        let bytes = fs::read(built.join(format!("{library}.so")))?;
        contents.write(&bytes);
        fs::write(out.join(format!("{library}.so")), bytes)?;
        // Cargo lists the sources as a make rule: the library, a colon, and the paths with spaces
        // escaped.
        let rule = fs::read_to_string(built.join(format!("{library}.d")))?.replace("\\ ", "\0");
        for source in rule.split_whitespace().skip(1) {
            println!("cargo::rerun-if-changed={}", source.replace('\0', " "));
        }
    }
    for manifest in ["Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", workspace.join(manifest).display());
    }
    println!("cargo::rustc-env=ROCSCOPE_BUNDLED_HASH={:016x}", contents.finish());
    Ok(())
}

/// Writes an array with the path and the text of each file of a plugin API that builds by itself.
fn list_plugin_api(workspace: &Path, out: &Path) -> Result<()> {
    let api = workspace.join("plugin-api");
    let manifest = standalone_manifest(
        &fs::read_to_string(api.join("Cargo.toml"))?,
        &fs::read_to_string(workspace.join("Cargo.toml"))?,
    )?;
    let license = fs::read_to_string(workspace.join("LICENSE"))?;
    let mut files = vec![("Cargo.toml".into(), manifest), ("LICENSE".into(), license)];
    let mut unread = vec![api.join("src")];
    while let Some(path) = unread.pop() {
        if path.is_dir() {
            for entry in path.read_dir()? {
                unread.push(entry?.path());
            }
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push((path.strip_prefix(&api)?.to_owned(), fs::read_to_string(&path)?));
        }
    }
    files.sort();
    fs::write(out.join("plugin_api_files.rs"), format!("{files:?}"))?;
    for input in [api, workspace.join("LICENSE")] {
        println!("cargo::rerun-if-changed={}", input.display());
    }
    Ok(())
}

/// A member's manifest for use outside the workspace. Each inherited value is spelt out, and the
/// lints and the tests' dependencies are left out.
fn standalone_manifest(member: &str, root: &str) -> Result<String> {
    let mut member: DocumentMut = member.parse()?;
    let root: DocumentMut = root.parse()?;
    member.remove("lints");
    member.remove("dev-dependencies");
    for name in ["package", "dependencies"] {
        let table = member[name].as_table_mut().ok_or("plugin-api's manifest lacks a table")?;
        for (key, value) in table.iter_mut() {
            let Some(own) = value.as_table_like().filter(|own| own.contains_key("workspace"))
            else {
                continue;
            };
            if own.len() > 1 {
                return Err(format!(
                    "plugin-api adds to the workspace's `{key}`; spell it out instead"
                )
                .into());
            }
            *value = root["workspace"][name][key.get()].clone();
        }
        table.fmt();
    }
    Ok(member.to_string())
}
