//! Placeholders for libraries that a wheel links, and that its test does not need.
//!
//! The dynamic loader refuses a library unless it finds every library and symbol version that it
//! names. A placeholder has the name and the versions, and each of its functions returns -1, which
//! callers take for a failure. None stands in for a part of the driver or the runtimes.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::shell::{read, run};

#[derive(Debug, Hash)]
pub(super) struct Placeholder {
    pub(super) soname: &'static str,
    /// The library that links it, relative to Python's packages.
    pub(super) needed_by: &'static str,
    /// It defines the functions that `needed_by` imports and whose names start so.
    pub(super) prefix: Option<&'static str>,
    /// Its symbol versions. The functions have the first.
    pub(super) versions: &'static [&'static str],
}

impl Placeholder {
    /// Compiles it into the folder `lib`.
    pub(super) fn build(&self, site_packages: &Path, lib: &Path) -> Result<()> {
        let mut list_imports = Command::new("nm");
        list_imports.args(["--dynamic", "--undefined-only", "--format=posix"]);
        let imports = read(list_imports.arg(site_packages.join(self.needed_by)))?;

        let library = lib.join(self.soname);
        let source = library.with_added_extension("c");
        fs::write(&source, self.source(&imports))?;
        let mut compile = Command::new("cc");
        compile.args(["-shared", "-fPIC", "-o"]).arg(&library).arg(source);
        compile.arg(format!("-Wl,-soname,{}", self.soname));
        if !self.versions.is_empty() {
            let script = library.with_added_extension("map");
            fs::write(&script, self.version_script())?;
            compile.args(["-Xlinker", "--version-script", "-Xlinker"]).arg(script);
        }
        run(&mut compile)
    }

    /// `imports` has lines such as `name@VERSION U`.
    fn source(&self, imports: &str) -> String {
        let names = imports.lines().filter_map(|line| line.split(['@', ' ']).next());
        let own = names.filter(|name| self.prefix.is_some_and(|prefix| name.starts_with(prefix)));
        own.map(|name| format!("int {name}(void) {{ return -1; }}\n")).collect()
    }

    fn version_script(&self) -> String {
        let node = |(index, version)| {
            let symbols = if index == 0 { "global: *;" } else { "" };
            format!("{version} {{ {symbols} }};\n")
        };
        self.versions.iter().enumerate().map(node).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_defines_only_the_imports_with_its_prefix() {
        let imports = "hipMalloc@hip_4.2 U\nsmi_init@SMI_1 U\nsmi_stop U\n";
        let smi = Placeholder { soname: "", needed_by: "", prefix: Some("smi_"), versions: &[] };
        assert_eq!(
            smi.source(imports),
            "int smi_init(void) { return -1; }\nint smi_stop(void) { return -1; }\n"
        );
        assert_eq!(Placeholder { prefix: None, ..smi }.source(imports), "");
    }
}
