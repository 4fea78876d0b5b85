//! Runs bindgen on a runtime's headers. This is the only module that needs libclang.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use bindgen::callbacks::ParseCallbacks;

use crate::later;
use crate::runtime::Runtime;

/// What bindgen makes of the headers: the types and constants that the runtime's description
/// asks for, the declarations of its functions, and a layout assertion for each struct.
pub(crate) fn parse(runtime: &Runtime, include: &[PathBuf]) -> Result<syn::File> {
    let names: Vec<_> = include.iter().map(|folder| folder.display().to_string()).collect();
    let folders = names.join(" or ");
    let mut source = String::new();
    for header in runtime.headers {
        ensure!(
            include.iter().any(|folder| folder.join(header).is_file()),
            "{folders} has no {header}: give --headers the include folder of ROCm 10.2 or later"
        );
        source += &format!("#include <{header}>\n");
    }
    source += runtime.later;
    let additions = format!(".*{}", later::SUFFIX);

    let included = IncludedFiles::default();
    let bindings = bindgen::builder()
        .header_contents("rocscope.hpp", &source)
        .clang_args(["-x", "c++", "-std=c++17", "-D", runtime.define])
        .clang_args(names.iter().map(|folder| format!("-I{folder}")))
        .parse_callbacks(Box::new(included.clone()))
        .allowlist_type(runtime.types.join("|"))
        .allowlist_type(runtime.opaque.join("|"))
        .allowlist_var(runtime.constants.join("|"))
        .allowlist_item(additions)
        .allowlist_function(runtime.declarations)
        .opaque_type(runtime.opaque.join("|"))
        .ignore_methods()
        .generate_comments(false)
        .use_core()
        .derive_default(true)
        .prepend_enum_name(false)
        .formatter(bindgen::Formatter::None)
        .generate()
        .with_context(|| format!("bindgen could not read the {} headers", runtime.name))?;

    // A header that the folder lacks is found in the system's, which may be another ROCm's.
    for file in included.0.borrow().iter() {
        if is_rocm_header(file) && !include.iter().any(|folder| file.starts_with(folder)) {
            bail!(
                "{} is outside {folders}: give --headers a folder with all of one ROCm's headers",
                file.display()
            );
        }
    }
    syn::parse_file(&bindings.to_string()).context("bindgen's output is not Rust")
}

fn is_rocm_header(file: &Path) -> bool {
    file.parent().is_some_and(|folder| {
        ["hsa", "hip", "hip/amd_detail"].iter().any(|rocm| folder.ends_with(rocm))
    })
}

#[derive(Clone, Debug, Default)]
struct IncludedFiles(Rc<RefCell<Vec<PathBuf>>>);

impl ParseCallbacks for IncludedFiles {
    fn include_file(&self, file: &str) {
        self.0.borrow_mut().push(file.into());
    }
}
