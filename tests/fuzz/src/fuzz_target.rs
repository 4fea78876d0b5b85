//! The fuzzer's way in. Its input is a list of edits to the stored trace.

#![no_main]

use std::sync::{LazyLock, Mutex};

use rocscope_fuzz::{Edit, Sample};

static SAMPLE: LazyLock<Mutex<Sample>> = LazyLock::new(|| Mutex::new(Sample::unpack()));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut sample = SAMPLE.lock().unwrap();
    sample.damage(Edit::all_in(bytes));
    sample.read();
});
