//! Triton, which compiles one function into several kernels of the same name.

use crate::case::Case;
use crate::report::number;

#[test]
fn three_kernels_named_add_each_have_their_own_registers() {
    let outcome =
        Case::new("triton", "add").env("CC", "clang-22").trace("python3.14 programs/triton_add.py");
    assert_eq!(outcome.report.count("kernels", "add"), 60, "{}", outcome.report);

    // The driver prints how many vector registers the compiler gave each kernel.
    let compiled: Vec<u32> = outcome.run.stdout.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(compiled, [5, 10, 258]);
    for (launches, registers) in outcome.kernels_named("add").chunks(20).zip(compiled) {
        for launch in launches {
            // The hardware allots them in eights.
            let allotted = launch.info.vgprs + launch.info.accum_vgprs;
            assert_eq!(allotted, registers.next_multiple_of(8), "{launch:?}");
        }
    }

    let report = &outcome.report;
    let rows = ["add #1", "add #2", "add #3"].map(|label| {
        let row = report.table("kernels").iter().find(|row| row["label"] == label).unwrap();
        [&row["count"], &row["occupancy"]["waves_per_simd"], &row["small_grids"]].map(number)
    });
    assert_eq!(rows, [[20, 8, 0], [20, 8, 0], [20, 1, 20]], "{report}");
}
