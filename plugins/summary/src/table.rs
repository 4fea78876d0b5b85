//! Aligned tables, readable units, and names that are safe on a terminal.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

const MAX_NAME_COLUMNS: usize = 60;

/// Lines of cells, the first of each aligned left and the rest right.
pub(crate) fn align(rows: &[Vec<String>]) -> String {
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.width()).max()
    };
    let widths: Vec<usize> = (0..columns).map(|column| width(column).unwrap_or(0)).collect();
    let mut text = String::new();
    for row in rows {
        let mut line = String::new();
        for (column, (cell, width)) in row.iter().zip(&widths).enumerate() {
            let padding = " ".repeat(width - cell.width());
            line.extend(if column == 0 { ["", cell, &padding] } else { ["  ", &padding, cell] });
        }
        text.extend([line.trim_end(), "\n"]);
    }
    text
}

/// A duration in three significant digits.
pub(crate) fn duration(ns: u64) -> String {
    let units = [("s", 1e9), ("ms", 1e6), ("µs", 1e3)];
    match units.into_iter().find(|(_, size)| ns as f64 >= size * 0.9995) {
        Some((unit, size)) => {
            let value = ns as f64 / size;
            let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
            format!("{value:.decimals$} {unit}")
        }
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

/// A program's text on one line of bounded width, with nothing in it that a terminal would obey.
pub(crate) fn name(text: &str) -> String {
    let (mut shown, mut columns) = (String::new(), 0);
    for character in text.chars() {
        let before = shown.len();
        match character.width().filter(|_| !character.is_control()) {
            Some(_) => shown.push(character),
            None => shown.extend(character.escape_default()),
        }
        columns += shown[before..].width();
        if columns > MAX_NAME_COLUMNS {
            shown.replace_range(before.., "…");
            break;
        }
    }
    if shown.is_empty() { "(no name)".to_owned() } else { shown }
}

/// A count and a noun that takes an `s`, or `es` after one.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    let ending = if count == 1 {
        ""
    } else if noun.ends_with('s') {
        "es"
    } else {
        "s"
    };
    format!("{count} {noun}{ending}")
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
    fn wide_characters_line_up() {
        let rows = [["名前", "1"], ["a", "22"]].map(|row| row.map(str::to_owned).to_vec());
        assert_eq!(align(&rows), "名前   1\na     22\n");
    }
}
