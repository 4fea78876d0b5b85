//! `rocscope plugin new`: a crate that builds by itself, with this release's plugin API inside it.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use anyhow::{Context, Result};
use clap::Args;

use crate::error::Misuse;

const API_FOLDER: &str = "rocscope-plugin-api";
/// Each file of the plugin API's crate, and its text. The build script lists them.
const API_FILES: &[(&str, &str)] = &include!(concat!(env!("OUT_DIR"), "/plugin_api_files.rs"));

const TEMPLATE: [(&str, &str); 4] = [
    ("Cargo.toml", include_str!("template/Cargo.toml.in")),
    ("README.md", include_str!("template/README.md.in")),
    ("src/lib.rs", include_str!("template/lib.rs")),
    (".gitignore", "/target\n/rocscope-out\n"),
];

/// The versions that this release was tested with. The first build drops what a plugin does not need.
const LOCK_FILE: &str = include_str!("../../../../../Cargo.lock");

/// Libraries that a plugin is linked with, and whose names it therefore cannot have.
const TAKEN: [&str; 7] =
    ["alloc", "core", "proc_macro", "rocscope_plugin", "rocscope_plugin_api", "std", "test"];

/// Write a plugin's crate, ready to build, test and run
#[derive(Args)]
#[command(after_help = "Example:\n  rocscope plugin new my-plugin")]
pub(crate) struct New {
    /// The name of the plugin, its crate and its new folder
    name: String,
}

impl New {
    /// Returns the text to print.
    pub(super) fn run(self) -> Result<String> {
        let name = self.name.as_str();
        let library = library_name(name)?;
        match fs::create_dir(name) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                Err(Misuse(format!("{name:?} exists already; remove it, or choose another name")))?
            }
            made => made.with_context(|| format!("cannot make the folder {name:?} here"))?,
        }
        if let Err(error) = write_crate(name, &library) {
            // Half a crate would stand in the way of the next try.
            let _ = fs::remove_dir_all(name);
            return Err(error).with_context(|| format!("cannot write the crate {name:?}"));
        }
        Ok(format!(
            "\
Wrote the plugin {name}; its code is in {name}/src/lib.rs. Next:

  cd {name}
  cargo build --release
  cargo test --release
  rocscope run --plugin target/release/lib{library}.so -- PROGRAM

On a machine with no AMD GPU, add --simulate after `run`.
"
        ))
    }
}

fn library_name(name: &str) -> Result<String, Misuse> {
    let is_allowed =
        |character: char| character.is_ascii_alphanumeric() || "-_".contains(character);
    let library = name.replace('-', "_").to_ascii_lowercase();
    let advice = if name.contains('/') {
        "go to the folder that is to hold it, and give the name alone"
    } else if !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
        "begin with a letter from a to z"
    } else if !name.chars().all(is_allowed) {
        "use only letters from a to z, digits, `-` and `_`"
    } else if TAKEN.contains(&library.as_str()) {
        "a library that it needs has that name, so choose another"
    } else {
        return Ok(library);
    };
    Err(Misuse(format!("{name:?} cannot be a plugin's name; {advice}")))
}

fn write_crate(name: &str, library: &str) -> io::Result<()> {
    let folder = Path::new(name);
    for (file, text) in TEMPLATE {
        write(&folder.join(file), &text.replace("@name@", name).replace("@library@", library))?;
    }
    write(&folder.join("Cargo.lock"), LOCK_FILE)?;
    API_FILES.iter().try_for_each(|(file, text)| write(&folder.join(API_FOLDER).join(file), text))
}

fn write(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, text)
}
