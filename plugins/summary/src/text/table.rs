//! Aligned tables and wrapped prose.

use unicode_width::UnicodeWidthStr;

use super::distinct::shortened_apart;
use super::units::safe;

/// The width that text keeps to, unless the terminal's is known.
pub(crate) const COLUMNS: usize = 120;
/// No table can be read in fewer.
pub(crate) const MIN_COLUMNS: usize = 60;
/// Optional columns are left out until names have this much, or a third of the width.
const WANTED_NAME_COLUMNS: usize = 32;
/// Names get this much even if the table is then too wide.
const LEAST_NAME_COLUMNS: usize = 18;
/// A remark is cut rather than that, but keeps this much.
const LEAST_REMARK_COLUMNS: usize = 12;

/// A name on the left, figures that are aligned right, and perhaps a remark after them.
pub(crate) struct Table {
    /// The header first.
    lines: Vec<Line>,
    /// The columns that may be left out, the first to go first.
    optional: Vec<usize>,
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
            optional: Vec::new(),
        }
    }

    /// Lets the columns with these headers be left out, in this order, where there is no room.
    pub(crate) fn optional(&mut self, headers: &[&str]) {
        let column = |header: &&str| self.lines[0].cells.iter().position(|cell| cell == header);
        self.optional = headers.iter().filter_map(column).collect();
    }

    pub(crate) fn row(&mut self, name: &str, cells: impl IntoIterator<Item = String>) -> &mut Self {
        let (name, cells) = (name.to_owned(), cells.into_iter().collect());
        self.lines.push(Line { indent: 2, name, cells, remark: String::new() });
        self
    }

    /// Moves the last row to the right by some levels.
    pub(crate) fn indented(&mut self, levels: usize) -> &mut Self {
        if let Some(line) = self.lines.last_mut() {
            line.indent += 2 * levels.min(12);
        }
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
    pub(crate) fn render_in(&self, columns: usize) -> String {
        if self.lines.len() == 1 {
            return String::new();
        }
        let widest =
            |width: &dyn Fn(&Line) -> usize| self.lines.iter().map(width).max().unwrap_or(0);
        let cell_width =
            |column| widest(&|line| line.cells.get(column).map_or(0, |cell: &String| cell.width()));
        let mut widths =
            Vec::from_iter((0..self.lines[0].cells.len()).map(|it| (it, cell_width(it))));
        let longest_name = widest(&|line| line.indent + line.name.width());
        let wanted = longest_name.min(WANTED_NAME_COLUMNS.max(columns / 4).min(columns / 3));
        let remark_width =
            widest(&|line| if line.remark.is_empty() { 0 } else { line.remark.width() + 2 });
        let left = |widths: &[(usize, usize)]| {
            columns.saturating_sub(widths.iter().map(|(_, it)| it + 2).sum())
        };
        for dropped in &self.optional {
            if left(&widths) < wanted + remark_width.min(columns / 2) {
                widths.retain(|(column, _)| column != dropped);
            }
        }
        let left = left(&widths);
        let beside_remarks =
            wanted.min(left.saturating_sub(remark_width.min(LEAST_REMARK_COLUMNS)));
        let room = left.saturating_sub(remark_width).max(beside_remarks).max(LEAST_NAME_COLUMNS);
        let indent = |line: &Line| line.indent.min(room / 2);
        let names = self.lines.iter().map(|line| (line.name.as_str(), room - indent(line)));
        let names = shortened_apart(&Vec::from_iter(names));
        let names = Vec::from_iter(
            self.lines.iter().zip(names).map(|(line, name)| " ".repeat(indent(line)) + &name),
        );
        let name_width = names.iter().map(|name| name.width()).max().unwrap_or(0);
        let remark_room = left.saturating_sub(name_width + 2).max(LEAST_REMARK_COLUMNS - 2);

        let mut text = String::new();
        for (line, mut shown) in self.lines.iter().zip(names) {
            shown += &" ".repeat(name_width - shown.width());
            for &(column, width) in &widths {
                let cell = line.cells.get(column).map_or("", String::as_str);
                shown.extend([&" ".repeat(2 + width - cell.width()), cell]);
            }
            if !line.remark.is_empty() {
                shown.extend(["  ", &safe(&line.remark, remark_room)]);
            }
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
pub(crate) fn wrapped(lead: &str, prose: &str, columns: usize) -> String {
    let (mut text, mut column) = (lead.to_owned(), lead.width());
    for word in safe(prose, usize::MAX).split(' ') {
        if column > lead.width() {
            let fits = column + 1 + word.width() <= columns;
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
        assert_eq!(table.render_in(COLUMNS), "T        n\n  名前   1\n  a     22\n");
    }
}
