//! Kernels' rows, their occupancy, and the memory that copies use.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rocscope_tests::{Outcome, Program};
use serde_json::Value;

use crate::planted::{number, planted, row, rows};

/// Those of `resources.cl` that every architecture has.
const KERNELS: [&str; 14] = [
    "v7_256",
    "v63_256",
    "v64_256",
    "v95_256",
    "v96_256",
    "v130_256",
    "v200_256",
    "v255_256",
    "lds4_64",
    "lds12_256",
    "lds20_128",
    "lds40_256",
    "lds64_1024",
    "plain_768",
];

fn build(flags: &str) -> PathBuf {
    flags.split(' ').fold(Program::new("report/resources.cl"), Program::flag).build()
}

/// Launches kernels of these code objects, each with so many workgroups.
fn launch<'a>(gfx: &str, launches: impl IntoIterator<Item = (&'a Path, &'a str, u32)>) -> Outcome {
    let words = launches.into_iter().map(|(file, name, groups)| {
        format!("{},{name},{groups},{}", file.display(), name.rsplit('_').next().unwrap())
    });
    planted("kernels").args(words).env("ROCSCOPE_SIM_GFX", gfx).flags("-q").succeed()
}

fn occupancy<'a>(report: &'a Value, kernel: &str) -> &'a Value {
    &row(&report["kernels"], "name", kernel)["occupancy"]
}

/// Compilers before clang 17 leave out some limits, so this has the figures that clang 19 prints.
#[test]
fn occupancy_is_the_figure_that_the_compiler_prints() {
    for (gfx, mode, expected) in [
        ("gfx90a", "-O2", [8, 8, 7, 5, 4, 3, 2, 2, 4, 5, 2, 1, 4, 6]),
        ("gfx1100", "-O2", [16, 16, 16, 16, 12, 10, 7, 5, 16, 16, 6, 6, 16, 12]),
        ("gfx1100", "-mcumode", [16, 16, 16, 16, 12, 10, 7, 5, 16, 16, 6, 4, 16, 12]),
        ("gfx1100", "-mwavefrontsize64", [16, 10, 10, 8, 7, 5, 3, 2, 8, 10, 3, 3, 8, 15]),
    ] {
        let file = build(&format!("-DVARIANT=1 -mcpu={gfx} {mode}"));
        let report = launch(gfx, KERNELS.map(|name| (&*file, name, 512))).sandbox.report_json();
        let found = KERNELS.map(|name| number(&occupancy(&report, name)["waves_per_simd"]));
        assert_eq!(found, expected, "{gfx} {mode}");
    }
}

#[test]
fn what_limits_occupancy_is_named_and_registers_limit_it_as_this_compiler_says() {
    let limits = [
        ("v7_256", Value::Null),
        ("v130_256", "vgprs".into()),
        ("accumulating_256", "vgprs".into()),
        ("scalar_256", "sgprs".into()),
        ("lds40_256", "lds".into()),
        ("plain_768", "workgroup_size".into()),
    ];
    let file = build("-DVARIANT=1");
    let report =
        launch("gfx90a", limits.iter().map(|(name, _)| (&*file, *name, 512))).sandbox.report_json();
    let assembly = std::fs::read_to_string(build("-DVARIANT=1 -S")).unwrap();
    for (name, limit) in &limits {
        assert_eq!(&occupancy(&report, name)["limited_by"], limit, "{name}");
    }
    for (name, _) in &limits[..4] {
        let (_, code) = assembly.split_once(&format!("\n{name}:")).unwrap();
        let printed = code.lines().find_map(|line| line.strip_prefix("; Occupancy: ")).unwrap();
        assert_eq!(occupancy(&report, name)["waves_per_simd"].to_string(), printed, "{name}");
    }
}

#[test]
fn kernels_with_one_symbol_are_one_row_only_if_they_have_one_code() {
    let [one, other] = ["-DVARIANT=1", "-DVARIANT=2"].map(build);
    let launches = [(&one, 512), (&other, 512), (&one, 4), (&one, 4)];
    let run = launch("gfx90a", launches.map(|(file, groups)| (&**file, "variant_64", groups)));
    let report = run.sandbox.report_json();
    let first = row(&report["kernels"], "label", "variant_64 #1");
    let second = row(&report["kernels"], "label", "variant_64 #2");
    assert_eq!(
        [&first["count"], &first["small_grids"], &second["count"], &second["small_grids"]],
        [3, 2, 1, 0]
    );
    let shapes =
        rows(&first["shapes"]).iter().map(|it| [&it["workgroups"], &it["count"]].map(number));
    assert_eq!(BTreeSet::from_iter(shapes), BTreeSet::from([[4, 2], [512, 1]]));
    let text = run.sandbox.report();
    assert!(text.contains("!4x64+") && text.contains("The grid is too small"), "{text}");
}

#[test]
fn copies_of_pageable_memory_are_told_from_those_of_pinned_memory() {
    for (memory, pageable_bytes) in [("pinned", 0), ("pageable", 12 << 24)] {
        let report =
            planted(&format!("copying {memory}")).flags("-q").succeed().sandbox.report_json();
        let steady = row(&report["phases"], "name", "steady");
        assert_eq!(number(&steady["pageable_ns"]) > 0, pageable_bytes > 0, "{steady:#}");
        for direction in ["host to device", "device to host"] {
            let copies = row(&report["copies"], "name", direction);
            let found = ["pageable_bytes", "maybe_pageable_bytes"].map(|key| number(&copies[key]));
            assert_eq!(found, [pageable_bytes, 0], "{memory}, {direction}");
        }
    }
}

#[test]
fn copies_that_may_be_of_registered_memory_are_said_to_be_in_doubt() {
    let sandbox = planted("copying registered").flags("-q").succeed().sandbox;
    let report = sandbox.report_json();
    let uploads = row(&report["copies"], "name", "host to device");
    let found = ["pageable_bytes", "maybe_pageable_bytes"].map(|key| number(&uploads[key]));
    assert_eq!(found, [0, 12 << 24]);
    let text = sandbox.report();
    assert!(text.contains("0.0% to 100.0% pageable"), "{text}");
}
