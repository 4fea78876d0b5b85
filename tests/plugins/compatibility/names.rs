//! A plugin's source goes on compiling: what the frozen copy lists is still there, unchanged.
//!
//! The names of functions' parameters and of constants come from ROCm's headers, so newer headers
//! could rename them with nobody having meant to.

use std::collections::BTreeSet;
use std::fs;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const LISTS: [&str; 6] =
    ["generated/hip.rs", "generated/hsa.rs", "roctx.rs", "events.rs", "ledger.rs", "payload.rs"];

/// Each numbered entry, each constant of a C enum, and each field with its place in its struct.
fn entries(source: &str) -> BTreeSet<String> {
    let (mut found, mut block, mut fields) = (BTreeSet::new(), String::new(), 0);
    for line in source.lines().map(str::trim) {
        // What is quoted is C's spelling or a phrase, which no Rust code names.
        let code: String = line.split('"').step_by(2).collect();
        if code.ends_with('{') {
            (block, fields) = (code, 0);
        } else if code.starts_with(|first: char| first.is_ascii_digit() || first == '(') {
            found.insert(format!("{block} {code}"));
        } else if let Some((constant, _)) = code.split_once("  = ") {
            found.insert(format!("{block} {constant}"));
        } else if block.starts_with("pub struct") && code.starts_with("pub ") && code.ends_with(',')
        {
            fields += 1;
            found.insert(format!("{block} field {fields}: {code}"));
        }
    }
    found
}

#[test]
fn every_released_operation_parameter_constant_and_field_is_as_it_was() {
    assert_kept("tests/compatibility/plugin-api", &LISTS);
    assert_kept("tests/compatibility-0.2/plugin-api", &LISTS);
    assert_kept("tests/compatibility-0.2/plugin-api", &["generated/rccl.rs", "dependency.rs"]);
}

#[track_caller]
fn assert_kept(frozen: &str, lists: &[&str]) {
    for list in lists {
        let [released, today] = [frozen, "plugin-api"]
            .map(|copy| entries(&fs::read_to_string(format!("{ROOT}/{copy}/src/{list}")).unwrap()));
        assert!(released.len() > 10, "{list}: {released:#?}");
        let changed = Vec::from_iter(released.difference(&today));
        assert!(changed.is_empty(), "plugins may use these of {list}: {changed:#?}");
    }
}

#[test]
fn a_rename_or_a_move_is_noticed_and_an_addition_is_not() {
    let released = r#"enum HipOp {
            1 Free "hipFree" HipRuntime (ptr: Address = "void*") -> Status = "hipError_t";
        Status "hipError_t" {
            SUCCESS "hipSuccess" = 0,
        pub struct Dispatch {
            pub id: u64,
            pub kernel_id: u64,"#;
    let is_kept = |old, new| entries(released).is_subset(&entries(&released.replace(old, new)));
    assert!(!is_kept("ptr:", "pointer:") && !is_kept("1 Free", "2 Free"));
    assert!(!is_kept("SUCCESS", "OK") && !is_kept("pub id: u64,", "pub id: u64,\npub new: u64,"));
    assert!(is_kept("kernel_id: u64,", "kernel_id: u64,\npub new: u64,"));
    assert!(is_kept("void*", "const void*"));
}
