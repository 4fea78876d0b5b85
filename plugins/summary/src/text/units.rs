//! Readable units, and names that are safe on a terminal.

use rocscope_plugin::is_terminal_control;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// A number in three significant digits, or more if it has more before its point.
fn three_digits(value: f64) -> String {
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$}")
}

/// A duration in three significant digits.
pub fn duration(ns: u64) -> String {
    let units = [("s", 1e9), ("ms", 1e6), ("µs", 1e3)];
    match units.into_iter().find(|(_, size)| ns as f64 >= size * 0.9995) {
        Some((unit, size)) => format!("{} {unit}", three_digits(ns as f64 / size)),
        None => format!("{ns} ns"),
    }
}

/// A number of bytes, in powers of 1024.
pub(crate) fn size(bytes: u64) -> String {
    let units = [("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)];
    let unit = units.into_iter().find(|(_, shift)| bytes >> shift > 0);
    unit.map_or_else(
        || format!("{bytes} B"),
        |(unit, shift)| format!("{:.1} {unit}", bytes as f64 / (1_u64 << shift) as f64),
    )
}

/// In powers of 1000, as links are sold.
pub(crate) fn bandwidth(bytes_per_second: f64) -> String {
    let units = [("TB/s", 1e12), ("GB/s", 1e9), ("MB/s", 1e6)];
    let unit = units.into_iter().find(|(_, size)| bytes_per_second >= size * 0.9995);
    let (unit, size) = unit.unwrap_or(("kB/s", 1e3));
    format!("{} {unit}", three_digits(bytes_per_second / size))
}

pub(crate) fn percent(fraction: f64) -> String {
    format!("{:.1}%", 100.0 * fraction)
}

pub(crate) fn share(part: u64, whole: u64) -> String {
    percent(part as f64 / whole.max(1) as f64)
}

/// A count and a noun that takes an `s`, or `es` after one or `ch`. A `copy` becomes `copies`.
pub fn counted(count: u64, noun: &str) -> String {
    let ending = match count {
        1 => "",
        _ if noun == "copy" => return format!("{count} copies"),
        _ if noun.ends_with('s') || noun.ends_with("ch") => "es",
        _ => "s",
    };
    format!("{count} {noun}{ending}")
}

/// What follows times that are sums over a process's GPUs, and so may exceed the time that passed.
pub(crate) fn over_gpus(gpus: usize) -> String {
    if gpus > 1 { format!(", summed over {gpus} GPUs") } else { String::new() }
}

pub(crate) fn shortened(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// A name in a sentence.
pub(crate) fn quoted(name: &str) -> String {
    format!("`{}`", shortened(name, 60))
}

/// A program's text on one line of bounded width, with nothing in it that a terminal would obey.
pub fn name(text: &str) -> String {
    safe(text, 60)
}

/// The same, in a width of the caller's.
pub(crate) fn safe(text: &str, max_columns: usize) -> String {
    let (mut shown, mut columns, mut fitting) = (String::new(), 0, 0);
    for character in text.chars() {
        let before = shown.len();
        match character.width().filter(|_| !is_terminal_control(character)) {
            Some(_) => shown.push(character),
            None => shown.extend(character.escape_default()),
        }
        columns += shown[before..].width();
        if columns > max_columns {
            shown.replace_range(fitting.., "…");
            break;
        }
        fitting = if columns < max_columns { shown.len() } else { fitting };
    }
    if shown.is_empty() { "(no name)".to_owned() } else { shown }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_keep_three_digits_across_units() {
        let shown =
            [0, 999, 1000, 9_996, 99_960, 999_600, 61_000_000_000, 4_000_000_000_000].map(duration);
        assert_eq!(
            shown,
            ["0 ns", "999 ns", "1.00 µs", "10.0 µs", "100 µs", "1.00 ms", "61.0 s", "4000 s"]
        );
    }

    #[test]
    fn a_name_is_cut_only_if_it_does_not_fit() {
        assert_eq!(["abcd", "abcde", "名前名"].map(|text| safe(text, 4)), ["abcd", "abc…", "名…"]);
    }
}
