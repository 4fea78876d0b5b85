//! What has to hold for any text of a construct's place. `tests/fuzz` runs this under a fuzzer.

use std::ffi::CString;

use crate::source::file_and_line;

/// Any text gives no more than it holds. As a file's name, it reads back.
pub fn check(bytes: &[u8]) {
    assert!(file_and_line(bytes).is_none_or(|place| place.count_bytes() < bytes.len()));
    let place = file_and_line(&[b";", bytes, b";main;15;1;;"].concat());
    assert_eq!(place, CString::new([bytes, b":15"].concat()).ok());
}

#[test]
fn the_check_holds_for_every_short_text() {
    for number in 0..1 << 16 {
        check(&std::array::from_fn::<_, 8, _>(|place| b";0a\0"[number >> (2 * place) & 3]));
    }
}
