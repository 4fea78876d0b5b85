//! The fuzzer's way in. `ROCSCOPE_FUZZ` names the target, whose seeds are written to its corpus.

#![no_main]

// The plugin is built only as a shared library, so it cannot be a dependency.
#[path = "../../../plugins/mem-check/src/code/mod.rs"]
mod code;

use std::path::Path;
use std::sync::{LazyLock, Mutex};
use std::{env, fs};

use rocscope_fuzz::{Edit, STORED_TRACE, Sample, TARGETS, Target};

/// Any bytes are a fair input to these.
const WITHOUT_SEEDS: [(&str, fn(&[u8])); 6] = [
    ("reader", read_damaged_trace),
    ("instructions", code::fuzz::check),
    ("line_tables", rocscope_unwind::fuzz::check_line_table),
    ("maps", rocscope_unwind::fuzz::check_maps),
    ("elf_headers", rocscope_unwind::fuzz::check_elf_headers),
    ("openmp_places", rocscope_ompt::fuzz::check),
];

static CHOSEN: LazyLock<Target> = LazyLock::new(|| {
    let others = WITHOUT_SEEDS.map(|(name, check)| Target { name, seeds: Vec::new, check });
    let all = [&others[..], TARGETS].concat();
    let name = env::var("ROCSCOPE_FUZZ").unwrap_or_default();
    all.iter().copied().find(|target| target.name == name).unwrap_or_else(|| {
        let names = Vec::from_iter(all.iter().map(|target| target.name));
        eprintln!("set ROCSCOPE_FUZZ to one of: {}", names.join(", "));
        std::process::exit(2)
    })
});

fn write_seeds() {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(CHOSEN.name);
    fs::create_dir_all(&corpus).unwrap();
    for (index, seed) in (CHOSEN.seeds)().iter().enumerate() {
        fs::write(corpus.join(format!("seed-{index}")), seed).unwrap();
    }
}

/// The input is a list of edits to the stored trace, or to the archive that `ROCSCOPE_FUZZ_TRACE` names.
fn read_damaged_trace(bytes: &[u8]) {
    static SAMPLE: LazyLock<Mutex<Sample>> = LazyLock::new(|| {
        let archive = env::var_os("ROCSCOPE_FUZZ_TRACE").unwrap_or(STORED_TRACE.into());
        Mutex::new(Sample::unpack_from(&fs::canonicalize(archive).unwrap()))
    });
    let mut sample = SAMPLE.lock().unwrap();
    sample.damage(Edit::all_in(bytes));
    sample.read();
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |bytes: &[u8]| (CHOSEN.check)(bytes));
