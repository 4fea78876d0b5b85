//! Generates all that rocscope derives from ROCm's headers. The results are committed, so an
//! ordinary build needs neither ROCm nor libclang.
//!
//! ```text
//! ROCm's headers, later/*.hpp -> bindings -> later -> tidy
//!
//! tidy -+-> the bindings' crate: src/generated/types.rs
//!       +-> headers -> functions -+-> sys    -> lists.rs, slots.rs
//!                          |      +-> plugin, classes -> plugin-api/src/generated
//!                          |      +-> sdk    -> tool/sdk/src/generated
//!       operations/*.txt <-> pinned
//! ```

#![forbid(unsafe_code)]

mod bindings;
mod classes;
mod ctype;
mod functions;
mod headers;
mod later;
mod names;
mod output;
mod pinned;
mod plugin;
mod runtime;
mod sdk;
mod sys;
mod tidy;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Parser;

use crate::headers::Headers;
use crate::output::File;
use crate::pinned::PinnedList;
use crate::runtime::{RUNTIMES, Runtime};

/// Generates rocscope's bindings and operation lists from ROCm's headers.
#[derive(Parser)]
struct Options {
    /// ROCm's include folder, which holds hsa/, hip/ and the like. Of several, the first to have a header gives it
    #[arg(long, value_name = "INCLUDE_DIR", required = true)]
    headers: Vec<PathBuf>,
    /// Write nothing, and fail if a committed file differs
    #[arg(long)]
    check: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let mut include = Vec::new();
    for folder in &options.headers {
        let problem = || format!("cannot open --headers {}", folder.display());
        include.push(folder.canonicalize().with_context(problem)?);
    }

    // Nothing is written until everything is made, so that a refusal leaves the tree as it was.
    let mut files = Vec::new();
    for runtime in RUNTIMES {
        files.extend(generate(runtime, &include, &workspace)?);
    }
    if options.check {
        output::check(&workspace, &files)
    } else {
        output::write(&workspace, &files)
    }
}

fn generate(runtime: &Runtime, include: &[PathBuf], workspace: &Path) -> Result<Vec<File>> {
    let name = runtime.name;
    let list_path = format!("xtask/codegen/operations/{name}.txt");
    let mut pinned = fs::read_to_string(workspace.join(&list_path))
        .map_err(anyhow::Error::from)
        .and_then(|text| PinnedList::parse(&text))
        .with_context(|| format!("cannot read {list_path}: restore it from version control"))?;

    let mut bindings = bindings::parse(runtime, include)?;
    later::fold_in(&mut bindings)?;
    tidy::name_types(&mut bindings, runtime)?;
    let headers = Headers::index(&bindings)?;
    let functions = functions::find(runtime, &headers, &mut pinned)?;

    let sys = format!("{}/src/generated", runtime.bindings_crate);
    Ok(vec![
        File { path: list_path, text: pinned.render() },
        File::rust(format!("{sys}/types.rs"), &format!("\n{}", tidy::render(bindings)?)),
        File::rust(format!("{sys}/lists.rs"), &sys::lists(runtime, &functions)),
        File::rust(format!("{sys}/slots.rs"), &sys::slots(runtime, &functions)),
        File::rust(
            format!("plugin-api/src/generated/{name}.rs"),
            &plugin::list(runtime, &headers, &functions)?,
        ),
        File::rust(
            format!("plugin-api/src/generated/{name}_classes.rs"),
            &classes::list(runtime, &headers, &functions)?,
        ),
        File::rust(
            format!("tool/sdk/src/generated/{name}.rs"),
            &sdk::lists(runtime, include, &headers, &functions)?,
        ),
    ])
}
