//! LLVM's OpenMP offload, which calls HSA and no HIP.

mod ompt;

use std::panic::catch_unwind;

use rocscope_gpu_sim_interface::journal::{Kind, Row};

use crate::case::{Case, Outcome};

const STEPS: usize = 30;
const REGIONS: usize = 2 * STEPS;
const ARRAY_BYTES: u64 = 8 << 20;

fn jacobi(name: &str, mode: &str) -> Outcome {
    let outcome = Case::new("openmp", name)
        .env("OMP_TARGET_OFFLOAD", "mandatory")
        .prepare(
            "clang-21 -O1 -Wall -Werror -fopenmp --offload-arch=gfx90a -nogpulib \
             -Xoffload-linker -lompdevice programs/jacobi.c -o jacobi",
        )
        .trace(&format!("./jacobi {mode}"));
    assert_eq!(outcome.kernels_named("__omp_offloading_").len(), REGIONS, "{}", outcome.report);
    outcome.report.steps("kernels", STEPS);
    assert!(!outcome.report.advises("hip"), "{}", outcome.report);
    outcome
}

#[test]
fn arrays_that_each_region_maps_are_copied_both_ways_each_time() {
    let outcome = jacobi("remapped", "remapped");
    assert_eq!(outcome.copies_of(ARRAY_BYTES), 4 * REGIONS);
    let report = &outcome.report;
    assert!(
        report.finding("steady", "copies").is_some() && report.advises("target data"),
        "{report}"
    );
}

#[test]
fn arrays_that_stay_on_the_gpu_are_copied_both_ways_once() {
    let outcome = jacobi("fixed", "fixed");
    assert_eq!(outcome.copies_of(ARRAY_BYTES), 4);
    let copied_bytes = outcome.report.json["steps"]["typical"]["bytes"].as_u64().unwrap();
    assert!(copied_bytes < ARRAY_BYTES, "{}", outcome.report);
}

/// The suite's own checks are tested here, because this is its quickest program with copies.
#[test]
fn the_common_checks_refuse_a_journal_that_differs_in_one_row() {
    let outcome = jacobi("checks", "fixed");
    let process = &outcome.processes[0];
    let journal = &outcome.journals[&process.pid];
    let is_kernel = |row: &Row| row.kind == Kind::Kernel;
    let is_by_engine = |row: &Row| row.kind == Kind::Copy && row.index.is_none();
    let is_array = |row: &Row| row.kind == Kind::Copy && row.bytes == ARRAY_BYTES;
    let assert_refused = |is_chosen: fn(&Row) -> bool, edit: fn(&mut Vec<Row>, usize)| {
        let index = journal.iter().position(is_chosen).unwrap();
        let mut edited = journal.clone();
        edit(&mut edited, index);
        let checks = catch_unwind(|| {
            process.assert_kernels_match(&edited);
            process.assert_copies_match(&edited);
        });
        assert!(checks.is_err(), "an edit of {:?} went unnoticed", journal[index]);
    };

    for is_chosen in [is_kernel, is_by_engine, is_array] {
        assert_refused(is_chosen, |rows, index| drop(rows.remove(index)));
        assert_refused(is_chosen, |rows, index| rows.push(rows[index].clone()));
    }
    for is_chosen in [is_kernel, is_by_engine] {
        assert_refused(is_chosen, |rows, index| rows[index].start -= 5000);
    }
}
