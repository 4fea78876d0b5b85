//! Checks the Python files. `ruff.toml` and `mypy.ini` say which of them, and by what rules.

use std::process::Command;

use anyhow::Result;

use crate::shell::{run, target_folder, workspace_folder};
use crate::{cache, conda};

const RUFF_VERSION: &str = "0.16.9";
const MYPY_VERSION: &str = "2.3.0";

pub(crate) fn lint() -> Result<()> {
    let prefix = cache::entry(&format!("ruff-{RUFF_VERSION}-mypy-{MYPY_VERSION}"), |prefix| {
        conda::create(prefix, &[&format!("ruff={RUFF_VERSION}"), &format!("mypy={MYPY_VERSION}")])
    })?;
    let mypy_cache = target_folder()?.join("mypy-cache");
    let tool = |name: &str| {
        let mut command = Command::new(prefix.join("bin").join(name));
        command.current_dir(workspace_folder());
        command
    };
    run(tool("ruff").args(["check", "--no-cache"]))?;
    run(tool("ruff").args(["format", "--no-cache", "--diff"]))?;
    run(tool("mypy").arg("--cache-dir").arg(mypy_cache))
}
