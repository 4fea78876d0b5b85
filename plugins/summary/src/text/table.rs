//! Aligned tables and wrapped prose.

use unicode_width::UnicodeWidthStr;

use super::units::safe;

/// The width that text keeps to.
pub(crate) const COLUMNS: usize = 120;
/// Names get this much even if the table is then too wide.
const LEAST_NAME_COLUMNS: usize = 32;

/// A name on the left, figures that are aligned right, and perhaps a remark after them.
pub(crate) struct Table {
    /// The header first.
    lines: Vec<Line>,
}

struct Line {
    indent: usize,
    name: String,
    cells: Vec<String>,
    remark: String,
}

impl Table {
    pub(crate) fn new(title: &str, headers: &[&str]) -> Self {
        let cells = headers.iter().map(|&header| header.to_owned()).collect();
        Self {
            lines: vec![Line { indent: 0, name: title.to_owned(), cells, remark: String::new() }],
        }
    }

    pub(crate) fn row(&mut self, name: &str, cells: impl IntoIterator<Item = String>) -> &mut Self {
        let (name, cells) = (name.to_owned(), cells.into_iter().collect());
        self.lines.push(Line { indent: 2, name, cells, remark: String::new() });
        self
    }

    /// Moves the last row to the right by some levels.
    pub(crate) fn indented(&mut self, levels: usize) -> &mut Self {
        self.lines.last_mut().into_iter().for_each(|line| line.indent += 2 * levels.min(12));
        self
    }

    /// Puts a remark after the last row, or after the header.
    pub(crate) fn remark(&mut self, remark: String) -> &mut Self {
        if let Some(line) = self.lines.last_mut() {
            line.remark = remark;
        }
        self
    }

    /// Adds the row that stands for those left out, if any are.
    pub(crate) fn more(&mut self, count: usize, cells: impl IntoIterator<Item = String>) {
        if count > 0 {
            self.row(&format!("({count} more)"), cells);
        }
    }

    /// Nothing, if it has no rows.
    pub(crate) fn render(&self) -> String {
        if self.lines.len() == 1 {
            return String::new();
        }
        let width = |column: usize| {
            let cells = self.lines.iter().filter_map(|line| line.cells.get(column));
            cells.map(|cell| cell.width()).max().unwrap_or(0)
        };
        let widths = Vec::from_iter((0..self.lines[0].cells.len()).map(width));
        let remarks = self.lines.iter().map(|line| line.remark.width()).filter(|width| *width > 0);
        let taken: usize = widths.iter().copied().chain(remarks.max()).map(|width| width + 2).sum();
        let room = COLUMNS.saturating_sub(taken).max(LEAST_NAME_COLUMNS);
        let name = |line: &Line| " ".repeat(line.indent) + &safe(&line.name, room - line.indent);
        let names = Vec::from_iter(self.lines.iter().map(name));
        let name_width = names.iter().map(|name| name.width()).max().unwrap_or(0);

        let mut text = String::new();
        for (line, mut shown) in self.lines.iter().zip(names) {
            shown += &" ".repeat(name_width - shown.width());
            for (column, width) in widths.iter().enumerate() {
                let cell = line.cells.get(column).map_or("", String::as_str);
                shown.extend([&" ".repeat(2 + width - cell.width()), cell]);
            }
            shown.extend(["  ", &line.remark]);
            text.extend([shown.trim_end(), "\n"]);
        }
        text
    }
}

/// How many of so many rows to show. One more row takes no more room than saying that there is one.
pub(crate) fn shown(rows: usize, top: usize) -> usize {
    if rows > top.saturating_add(1) { top } else { rows }
}

/// Prose after a lead, with its further lines indented as far.
pub(crate) fn wrapped(lead: &str, prose: &str) -> String {
    let (mut text, mut column) = (lead.to_owned(), lead.width());
    for word in safe(prose, usize::MAX).split(' ') {
        if column > lead.width() {
            let fits = column + 1 + word.width() <= COLUMNS;
            text += &if fits { " ".to_owned() } else { format!("\n{:1$}", "", lead.width()) };
            column = if fits { column + 1 } else { lead.width() };
        }
        text += word;
        column += word.width();
    }
    text + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_characters_line_up() {
        let mut table = Table::new("T", &["n"]);
        table.row("名前", ["1".to_owned()]).row("a", ["22".to_owned()]);
        assert_eq!(table.render(), "T        n\n  名前   1\n  a     22\n");
    }
}
