//! How the report renames ranges, and which ranges a name that it printed stands for.

use crate::text::units::safe;

/// rocBLAS and hipBLASLt push a range for each call, whose text has all of its arguments.
const LIBRARY_PREFIXES: [&[u8]; 2] = [b"rocblas_", b"hipblaslt_"];

/// The report keeps no more of a text than this.
pub(crate) const MAX_NAME_BYTES: usize = 1024;

/// Writes the text with `#` for each number.
pub(crate) fn pattern_into(text: &[u8], pattern: &mut Vec<u8>) {
    pattern.clear();
    let mut in_number = false;
    for &byte in text {
        if !byte.is_ascii_digit() {
            pattern.push(byte);
        } else if !in_number {
            pattern.push(b'#');
        }
        in_number = byte.is_ascii_digit();
    }
}

/// If the text is a BLAS library's list of arguments, those that are not pointers.
pub(crate) fn without_pointers(text: &[u8]) -> Option<Vec<u8>> {
    if !LIBRARY_PREFIXES.iter().any(|prefix| text.starts_with(prefix)) || !text.contains(&b',') {
        return None;
    }
    let arguments = text.split(|byte| *byte == b',').filter(|field| !field.starts_with(b"0x"));
    Some(Vec::from_iter(arguments).join(&b','))
}

/// Whether a range with this text goes by `name`. That is the text itself, or any form in which the
/// report prints it: with `#` for its numbers, without pointers, escaped, or shortened with `…`.
pub fn range_has_name(text: &[u8], name: &str) -> bool {
    if text == name.as_bytes() {
        return true;
    }
    if text.len() > MAX_NAME_BYTES && range_has_name(&text[..MAX_NAME_BYTES], name) {
        return true;
    }
    let is_printed_as_name = |text: &[u8]| {
        let text = String::from_utf8_lossy(text);
        let may_be_escaped = name.contains('\\') || text.is_empty();
        fits(&text, name) || may_be_escaped && fits(&safe(&text, usize::MAX), name)
    };
    if is_printed_as_name(without_pointers(text).as_deref().unwrap_or(text)) {
        return true;
    }
    if !name.contains('#') {
        return false;
    }
    let mut pattern = Vec::new();
    pattern_into(text, &mut pattern);
    is_printed_as_name(&pattern)
}

/// Whether the text is the name, in which each `…` stands for anything.
fn fits(text: &str, name: &str) -> bool {
    let Some((head, tail)) = name.split_once('…') else { return text == name };
    let (middle, tail) = tail.rsplit_once('…').unwrap_or(("", tail));
    let inner = text.strip_prefix(head).and_then(|rest| rest.strip_suffix(tail));
    let mut pieces = middle.split('…');
    inner
        .and_then(|inner| pieces.try_fold(inner, |rest, piece| Some(rest.split_once(piece)?.1)))
        .is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_goes_by_every_name_that_the_report_prints_for_it() {
        let gemm = "rocblas_sgemm,N,N,512,64,256,1,0x7fb0f6a00000,512";
        for (text, name, expected) in [
            ("step 7", "step 7", true),
            ("step 7", "step #", true),
            ("step 7", "step", false),
            ("step 17", "step 1", false),
            ("step 7 of 9", "step #", false),
            (gemm, gemm, true),
            (gemm, "rocblas_sgemm,N,N,512,64,256,1,512", true),
            (gemm, "rocblas_sg…,64,…512", true),
            (gemm, "rocblas_sg…,128,…", false),
            ("two\nlines", r"two\nlines", true),
            ("", "(no name)", true),
        ] {
            assert_eq!(range_has_name(text.as_bytes(), name), expected, "{text} as {name}");
        }
    }
}
