//! Packages from conda-forge, by the user's conda client or else by our own small one.
//!
//! Every client checks each package against the SHA-256 in the channel's index.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::cache;
use crate::shell::{cargo, run, say, target_folder, which};

/// Creates an environment at `prefix` that holds `packages` and what they depend on.
pub(crate) fn create(prefix: &Path, packages: &[&str]) -> Result<()> {
    let wanted = format!("conda-forge's {} into {}", packages.join(", "), prefix.display());
    let mut command = match ["micromamba", "mamba", "conda"].into_iter().find_map(which) {
        Some(client) => {
            say(format_args!("installing {wanted}, with {}", client.display()));
            let mut command = Command::new(client);
            command.args(["create", "--yes", "--quiet", "--override-channels"]);
            command.args(["--channel", "conda-forge", "--prefix"]).arg(prefix);
            command
        }
        None => {
            say("found no micromamba, mamba or conda, any of which would make this step quicker");
            say("building an installer from rattler's crates, which takes a few minutes");
            say(format_args!("it will install {wanted}"));
            let mut command = cargo("run");
            command.args(["--manifest-path", "xtask/conda-install/Cargo.toml", "--target-dir"]);
            command.arg(target_folder()?.join("conda-install"));
            command.arg("--").arg(cache::folder()?.join("conda-downloads")).arg(prefix);
            command
        }
    };
    run(command.args(packages))
}
