//! Which of our crates may know which, as the architecture's code map has it.

use std::path::Path;

use rocscope_tests::CommandExt;
use serde_json::Value;

use crate::{cargo, checkout};

const DOMAINS_NEED: &str = "plugin-api core hsa-sys domains/hsa-hooks";

/// By folder, all that a crate may depend on. The first entry that fits counts, and one that ends in
/// `/` stands for every crate below it.
const ALLOWED: &[(&str, &[&str])] = &[
    ("hsa-sys", &[]),
    ("hip-sys", &[]),
    ("roctx-sys", &[]),
    ("plugin-api", &[]),
    ("core", &["plugin-api"]),
    ("domains/hip-api", &["plugin-api core hip-sys"]),
    ("domains/marker", &["plugin-api core roctx-sys"]),
    ("domains/kernel-dispatch", &[DOMAINS_NEED, "domains/code-object"]),
    ("domains/", &[DOMAINS_NEED]),
    ("plugins/", &["plugin-api plugins/export-kit"]),
    ("tool/symbols", &["plugin-api"]),
    ("tool/unwind", &[]),
    ("tool/store", &["plugin-api core"]),
    ("tool/preload", &["plugin-api core tool/store domains/"]),
    ("tool/gpu-sim/interface", &[]),
    ("tool/gpu-sim", &["tool/gpu-sim/interface"]),
    // It reads code objects' files for plugins, and calls HIP in the self-test.
    (
        "tool/cli",
        &["plugin-api core tool/store plugins/ tool/gpu-sim/interface domains/code-object hip-sys"],
    ),
];

fn fits(folder: &str, entry: &str) -> bool {
    folder == entry || entry.ends_with('/') && folder.starts_with(entry)
}

fn folder_of(path: &Path) -> &str {
    path.strip_prefix(checkout()).unwrap().to_str().unwrap()
}

#[test]
fn no_crate_of_the_product_knows_one_that_it_must_not() {
    let metadata = cargo("metadata --locked --no-deps --format-version 1").run().success();
    let metadata: Value = serde_json::from_str(&metadata.stdout).unwrap();
    let mut checked = 0;
    for package in metadata["packages"].as_array().unwrap() {
        let own =
            folder_of(Path::new(package["manifest_path"].as_str().unwrap()).parent().unwrap());
        if own.starts_with("tests") || own.starts_with("xtask") {
            continue;
        }
        let rule = ALLOWED.iter().find(|(entry, _)| fits(own, entry));
        let (_, allowed) = rule.unwrap_or_else(|| panic!("{own} has no place among the layers"));
        let dependencies = package["dependencies"].as_array().unwrap().iter();
        for path in
            dependencies.filter(|it| it["kind"] != "dev").filter_map(|it| it["path"].as_str())
        {
            let other = folder_of(Path::new(path));
            let mut entries = allowed.iter().flat_map(|list| list.split(' '));
            assert!(entries.any(|entry| fits(other, entry)), "{own} must not depend on {other}");
            checked += 1;
        }
    }
    assert!(checked > 50, "only {checked} dependencies were found");
}
