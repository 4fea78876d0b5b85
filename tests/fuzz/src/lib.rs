//! Gives damaged input to the trace's reader, and to each parser that another crate can reach. The
//! tests do so with seeded changes, and `fuzz_target.rs` does so under a fuzzer.
//!
//! A parser that is private to its crate has its check there, in a module named `fuzz`.

#![forbid(unsafe_code)]

mod edit;
mod host;
mod metadata;
mod names;
mod report;
mod sample;
mod secrets;
mod stacks;

pub use edit::Edit;
pub use sample::{STORED_TRACE, Sample, Saved};

/// A parser, with what has to hold for any input to it.
#[derive(Clone, Copy)]
pub struct Target {
    /// What the fuzzer knows it by.
    pub name: &'static str,
    /// Gives inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Panics if the parser goes wrong on this input.
    pub check: fn(&[u8]),
}

/// Lists the targets, each with the number of inputs that its test tries.
macro_rules! targets {
    ($($name:ident: $seeds:path, $check:path, $cases:literal;)*) => {
        /// All that need no private function.
        pub const TARGETS: &[Target] =
            &[$(Target { name: stringify!($name), seeds: $seeds, check: $check }),*];

        #[cfg(test)]
        mod holds_for_seeded_changes {
            $(#[test]
            fn $name() {
                use crate::*;
                try_changes(&$seeds(), $check, $cases);
            })*
        }
    };
}

targets! {
    symbols_file: stacks::files, stacks::check_file, 2000;
    stacks: stacks::definitions, stacks::check_look_up, 2000;
    metadata: metadata::notes, metadata::check, 1000;
    secrets: secrets::commands, secrets::check, 3000;
    long_secrets: secrets::pieces, secrets::check_repeated, 4;
    demangling: names::symbols, names::check_symbol, 2000;
    range_names: names::range_texts, names::check_range, 100;
    baselines: report::edits, report::check_baseline, 50;
    digests: report::edits, report::check_digests, 100;
    view_queries: report::queries, report::check_query, 500;
}

/// Checks each seed, and then so many changed copies of them.
#[cfg(test)]
fn try_changes(seeds: &[Vec<u8>], check: fn(&[u8]), cases: usize) {
    let mut random = fastrand::Rng::with_seed(1);
    let changed = (0..cases).map(|_| {
        let mut input = seeds[random.usize(..seeds.len())].clone();
        for _ in 0..random.usize(1..4) {
            let other = &seeds[random.usize(..seeds.len())];
            let (at, from) = (random.usize(..=input.len()), random.usize(..=other.len()));
            let length = random.usize(..12);
            match random.u8(..4) {
                0 => drop(input.drain(at..input.len().min(at + length))),
                1 => drop(input.splice(at..at, other[from..].iter().copied().take(length))),
                _ => input[at..].iter_mut().take(1).for_each(|byte| *byte = random.u8(..)),
            }
        }
        input
    });
    for input in seeds.iter().cloned().chain(changed) {
        let outcome = std::panic::catch_unwind(|| check(&input));
        assert!(outcome.is_ok(), "the input was b\"{}\"", input.escape_ascii());
    }
}

fn as_seeds(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().map(|text| text.as_bytes().to_vec()).collect()
}
