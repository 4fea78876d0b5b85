//! A program that embeds the tracer builds none of what only the command needs.

use std::collections::BTreeSet;
use std::fs;

use rocscope_tests::CommandExt;

use crate::{cargo, checkout};

/// The packages that building `rocscope` takes, with these flags for `cargo tree`.
fn packages(flags: &str) -> BTreeSet<String> {
    let tree = "tree --locked --package rocscope --edges normal,build --prefix none";
    let listing = cargo(&format!("{tree} {flags}")).run().success().stdout;
    listing.lines().filter_map(|line| line.split(' ').next()).map(str::to_owned).collect()
}

#[test]
fn without_the_feature_cli_no_sqlite_parquet_or_clap_is_built() {
    let with = packages("");
    let without = packages("--no-default-features");
    for package in ["libsqlite3-sys", "parquet", "clap", "serde_json", "rocscope-summary"] {
        assert!(with.contains(package) && !without.contains(package), "{package}: {without:?}");
    }
}

/// Every other build has the feature on, so none would notice such a use.
#[test]
fn the_library_uses_no_crate_that_only_the_feature_brings() {
    let optional = &packages("--depth 1") - &packages("--depth 1 --no-default-features");
    assert!(optional.contains("anyhow"), "{optional:?}");
    let read = |module: &str| {
        fs::read_to_string(checkout().join(format!("tool/cli/src/{module}.rs"))).unwrap()
    };
    let root = read("lib");
    let modules = root.lines().filter_map(|line| line.split_once("mod ")?.1.strip_suffix(';'));
    for module in modules.chain(["lib"]) {
        let source = read(module);
        for package in &optional {
            let path = format!("{}::", package.replace('-', "_"));
            assert!(!source.contains(&path), "{module}.rs uses {package}");
        }
    }
}
