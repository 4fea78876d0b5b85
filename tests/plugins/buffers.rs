//! Buffers, their policies, and the threads that deliver from them.

use std::sync::LazyLock;

use rocscope_tests::Outcome;

use crate::probe::{markers, probed, stored};

const MARKS: u64 = 4 * 5000;

static FLOOD: LazyLock<Outcome> = LazyLock::new(|| probed(markers("flood"), &["buffers"]));

#[test]
fn a_slow_lossless_context_loses_nothing() {
    assert_eq!((FLOOD.number("lossless delivered"), FLOOD.number("lossless dropped")), (MARKS, 0));
}

#[test]
fn a_dropping_context_counts_exactly_what_it_drops_and_the_user_is_told() {
    let (kept, dropped) = (FLOOD.number("dropping delivered"), FLOOD.number("dropping dropped"));
    assert_eq!(kept + dropped, MARKS);
    assert!((1..MARKS / 10).contains(&kept), "{kept} cannot have fitted the buffers");
    assert_eq!(
        FLOOD.value("rocscope: plugin probe"),
        format!("{dropped} records were dropped because its buffers were full")
    );
    let marks = stored(&FLOOD).iter().filter(|record| record.starts_with("roctxMarkA")).count();
    assert_eq!(marks as u64, MARKS, "the stored trace has buffers of its own");
}

#[test]
fn a_buffer_that_is_too_small_is_refused() {
    assert_eq!(FLOOD.value("refusal"), "a buffer of 100 bytes is not between 4 KiB and 1 GiB");
}

#[test]
fn each_context_has_a_named_thread_that_takes_no_signals() {
    let threads = FLOOD.values("thread");
    assert!(threads.len() == 2 && threads[0] != threads[1], "{threads:?}");
    for (name, mask) in threads.iter().map(|thread| thread.split_once(' ').unwrap()) {
        assert!(name.starts_with("rocscope-"), "{name}");
        let mask = u64::from_str_radix(mask, 16).unwrap();
        let open: Vec<i32> = (1..32).filter(|signal| mask >> (signal - 1) & 1 == 0).collect();
        assert_eq!(open, [libc::SIGKILL, libc::SIGSTOP]);
    }
}
