//! The simulator beside allocators and sanitizers, and in a process whose `main` has left.

use std::fs;

use object::{Object, ObjectSection};
use rocscope_tests::{Program, simulator};

use crate::scenario::{hsa, hsa_built};

#[test]
fn an_allocator_may_stand_before_it_or_behind_it() {
    let allocator = Program::new("simulator/allocator.c").shared_library().build();
    let (allocator, simulator) = (allocator.display(), simulator());
    let simulator = simulator.display();
    for preload in [format!("{allocator}:{simulator}"), format!("{simulator}:{allocator}")] {
        for name in ["tour", "virtual_memory"] {
            hsa(name).env("LD_PRELOAD", &preload).pass_untraced();
        }
    }
}

/// ROCr has leaks of its own, and the thread sanitizer cannot see its atomics. The suppressions
/// match the direct caller alone, so they do not cover the simulator when ROCr calls it.
fn check_under(sanitizer: &str, scenarios: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    let suppressing = |name: &str, rules: &str| {
        let path = folder.path().join(name);
        fs::write(&path, rules).unwrap();
        format!("suppressions={}", path.display())
    };
    let leaks = suppressing("leaks", "leak:libhsa\nleak:libstdc++\nleak:libdrm\n");
    let races = suppressing("races", "called_from_lib:libhsa-runtime64\n");
    for name in scenarios {
        let sanitized = |program: Program| program.flag(format!("-fsanitize={sanitizer}"));
        // Any report makes the exit status other than 0.
        hsa_built(name, sanitized)
            .env("LSAN_OPTIONS", format!("{leaks}:malloc_context_size=2"))
            .env("TSAN_OPTIONS", format!("{races}:report_thread_leaks=0"))
            .pass_untraced();
    }
}

#[test]
fn a_clean_program_passes_the_address_sanitizer() {
    check_under("address", &["tour", "forked"]);
}

#[test]
fn a_clean_program_passes_the_leak_sanitizer() {
    check_under("leak", &["tour", "forked"]);
}

#[test]
fn a_clean_program_passes_the_thread_sanitizer() {
    check_under("thread", &["tour"]);
}

#[test]
fn the_process_ends_with_the_programs_last_thread() {
    let (run, journal) = hsa_built("main_thread_exits", Program::on_current_rocr).pass_untraced();
    assert_eq!((run.stdout.as_str(), journal.kernel_names()), ("exit handlers ran", vec!["quick"]));
}

#[test]
fn it_needs_nothing_but_the_c_library() {
    const NEEDED: u64 = 1;
    const GLIBC: [&str; 5] = ["libc.so", "ld-linux", "libdl.so", "libpthread.so", "librt.so"];

    let bytes = fs::read(simulator()).unwrap();
    let library = object::File::parse(&*bytes).unwrap();
    let section = |name| library.section_by_name(name).unwrap().data().unwrap();
    let (words, _) = section(".dynamic").as_chunks::<8>();
    let name_at = |offset: [u8; 8]| {
        let text = &section(".dynstr")[usize::from_le_bytes(offset)..];
        std::ffi::CStr::from_bytes_until_nul(text).unwrap().to_str().unwrap()
    };
    let entries = words.chunks(2).filter(|entry| u64::from_le_bytes(entry[0]) == NEEDED);
    let needed: Vec<&str> = entries.map(|entry| name_at(entry[1])).collect();
    assert!(needed.contains(&"libc.so.6"), "{needed:?}");
    assert!(
        needed.iter().all(|name| GLIBC.iter().any(|part| name.starts_with(part))),
        "{needed:?}"
    );
}
