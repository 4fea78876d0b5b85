//! Which of our crates and modules may know which, as the architecture's code map has it.

use std::path::{Path, PathBuf};

use rocscope_tests::CommandExt;
use serde_json::Value;

use crate::imports::Imports;
use crate::{cargo, checkout};

const DOMAINS_NEED: &str = "plugin-api core hsa-sys domains/hsa-hooks";

/// By folder, all that a crate may depend on. The first entry that fits counts, and one that ends in
/// `/` stands for every crate below it.
const ALLOWED: &[(&str, &[&str])] = &[
    ("hsa-sys", &[]),
    ("hip-sys", &[]),
    ("roctx-sys", &[]),
    ("plugin-api", &[]),
    ("core", &["plugin-api tool/unwind"]),
    ("domains/hip-api", &["plugin-api core hip-sys"]),
    ("domains/marker", &["plugin-api core roctx-sys"]),
    ("domains/rccl", &["plugin-api core domains/hip-api"]),
    ("domains/kernel-dispatch", &[DOMAINS_NEED, "domains/code-object"]),
    ("domains/", &[DOMAINS_NEED]),
    ("plugins/", &["plugin-api plugins/export-kit"]),
    ("tool/symbols", &["plugin-api"]),
    ("tool/sdk", &["plugin-api"]),
    ("tool/unwind", &[]),
    ("tool/store", &["plugin-api core"]),
    ("tool/preload", &["plugin-api core tool/store tool/symbols domains/"]),
    ("tool/gpu-sim/interface", &[]),
    ("tool/gpu-sim", &["tool/gpu-sim/interface"]),
    // It reads code objects' files for plugins, and calls HIP in the self-test.
    (
        "tool/cli",
        &[
            "plugin-api core tool/store plugins/ tool/gpu-sim/interface domains/code-object hip-sys",
            "tool/symbols",
        ],
    ),
];

fn fits(folder: &str, entry: &str) -> bool {
    folder == entry || entry.ends_with('/') && folder.starts_with(entry)
}

fn folder_of(path: &Path) -> &str {
    path.strip_prefix(checkout()).unwrap().to_str().unwrap()
}

/// Core's modules, lowest layer first. No module may import one of a later layer.
const CORE_LAYERS: [&str; 7] = [
    "os",
    "bias",
    "clock domain graph guard settings",
    "buffer catalog",
    "tracer plugins",
    "events",
    "hooks",
];

/// By crate, the modules that may import each other.
const ALLOWED_CIRCLES: &[(&str, &str)] = &[
    // Plugins call back into the tracer that calls them.
    ("core", "plugins tracer"),
];

/// The folder and the manifest of each crate that is part of the product.
fn product_crates() -> Vec<(String, Value)> {
    let metadata = cargo("metadata --locked --no-deps --format-version 1").run().success();
    let metadata: Value = serde_json::from_str(&metadata.stdout).unwrap();
    let with_folder = |package: &Value| {
        let manifest = PathBuf::from(package["manifest_path"].as_str().unwrap());
        (folder_of(manifest.parent().unwrap()).to_owned(), package.clone())
    };
    let crates = metadata["packages"].as_array().unwrap().iter().map(with_folder);
    crates
        .filter(|(folder, _)| !folder.starts_with("tests") && !folder.starts_with("xtask"))
        .collect()
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let mut circles = Vec::new();
    // The plugin API is one flat namespace of public handles, whose methods return each other.
    for (folder, _) in product_crates().iter().filter(|(folder, _)| folder != "plugin-api") {
        let allowed = ALLOWED_CIRCLES
            .iter()
            .find(|(own, _)| own == folder)
            .map_or("", |(_, modules)| modules);
        let is_allowed = |module: &str| allowed.split(' ').any(|allowed| allowed == module);
        let mut imports = Imports::read(&checkout().join(folder).join("src")).circular();
        imports.retain(|import| !import.split(" -> ").all(is_allowed));
        circles.extend(imports.iter().map(|import| format!("{folder}: {import}")));
    }
    assert!(circles.is_empty(), "these imports are part of a circle: {circles:#?}");
}

#[test]
fn no_module_of_core_imports_one_of_a_later_layer() {
    let layer_of = |module: &str| {
        let layer = CORE_LAYERS.iter().position(|layer| layer.split(' ').any(|own| own == module));
        layer.unwrap_or_else(|| panic!("core's module {module} has no layer"))
    };
    let imports = Imports::read(&checkout().join("core/src"));
    let between_layers = Vec::from_iter(imports.edges().filter(|(from, _)| !from.contains("::")));
    assert!(between_layers.len() > 20, "only {between_layers:?} were found");
    for (from, to) in between_layers {
        assert!(layer_of(to) <= layer_of(from), "core's module {from} must not import {to}");
    }
}

#[test]
fn no_crate_of_the_product_knows_one_that_it_must_not() {
    let mut checked = 0;
    for (own, package) in &product_crates() {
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
