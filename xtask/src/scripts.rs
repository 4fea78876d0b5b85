//! Checks the page's scripts. `tsconfig.json` beside them and `eslint.config.cjs` say which of them,
//! and by what rules. `xtask/scripts` pins the tools, which the user's own build never needs.

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::Result;

use crate::shell::{run, say, workspace_folder};
use crate::{cache, conda};

const NODE_VERSION: &str = "24.16.0";
const PACKAGE_FILES: [(&str, &str); 2] = [
    ("package.json", include_str!("../scripts/package.json")),
    ("package-lock.json", include_str!("../scripts/package-lock.json")),
];

pub(crate) fn lint() -> Result<()> {
    let node = cache::entry(&format!("nodejs-{NODE_VERSION}"), |prefix| {
        conda::create(prefix, &[&format!("nodejs={NODE_VERSION}")])
    })?;
    let search_path = search_path_with(&node.join("bin"))?;
    let mut hasher = DefaultHasher::new();
    PACKAGE_FILES.hash(&mut hasher);
    let tools = cache::entry(&format!("script-checks-{:016x}", hasher.finish()), |folder| {
        say(format_args!("installing TypeScript and ESLint into {}", folder.display()));
        fs::create_dir_all(folder)?;
        for (name, contents) in PACKAGE_FILES {
            fs::write(folder.join(name), contents)?;
        }
        let mut npm = Command::new(node.join("bin/npm"));
        npm.args(["ci", "--ignore-scripts", "--no-audit", "--no-fund"]);
        run(npm.current_dir(folder).env("PATH", &search_path))
    })?;

    let modules = tools.join("node_modules");
    let tool = |name: &str| {
        let mut command = Command::new(modules.join(".bin").join(name));
        command.current_dir(workspace_folder());
        command.env("PATH", &search_path).env("NODE_PATH", &modules);
        command
    };
    run(tool("tsc").args(["--project", "plugins/summary/src/html"]))?;
    run(tool("eslint").args(["--max-warnings", "0", "plugins/summary/src/html"]))
}

fn search_path_with(first: &Path) -> Result<OsString> {
    let others = env::var_os("PATH").unwrap_or_default();
    Ok(env::join_paths([first.to_owned()].into_iter().chain(env::split_paths(&others)))?)
}
