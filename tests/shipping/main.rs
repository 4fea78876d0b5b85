//! The workspace as others get it: installed, unpacked, packaged or read.

mod embedding;
mod imports;
mod installing;
mod layers;
mod links;

use std::path::Path;
use std::process::Command;

fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn cargo(words: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(checkout()).args(words.split_whitespace());
    // They describe the tests' own package, and would make build scripts that watch them run again.
    for (name, _) in std::env::vars() {
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    cargo
}
