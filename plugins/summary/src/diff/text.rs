//! A comparison as text.

use super::Diff;
use super::words::Section;
use crate::text::table::{COLUMNS, MIN_COLUMNS, Table, wrapped};
use crate::text::units::safe;

impl Diff {
    /// What changed, with this many rows in each table. With no limit, also what did not change.
    pub fn text(&self, top: Option<usize>, columns: Option<usize>) -> String {
        let columns = columns.unwrap_or(COLUMNS).max(MIN_COLUMNS);
        // These are not wrapped, so that the first line has both the cause and the next step.
        let warnings = self.untraced.iter().chain(&self.defects);
        let mut heading = String::from_iter(warnings.map(|line| safe(line, usize::MAX) + "\n"));
        heading.extend(self.answer().map(|answer| wrapped("", &answer, columns)));
        for (side, command) in self.commands.iter().enumerate() {
            let label = self.side_label(side);
            heading += &format!("{label}: {}\n", safe(command, columns - label.len() - 2));
        }
        heading.extend(self.notes.iter().map(|note| wrapped("", note, columns)));

        let mut ending = self.tally() + "\n";
        ending.extend(self.outcome().map(|outcome| outcome + "\n"));
        let tables = self.sections(top).into_iter().map(|section| table(section, columns));
        Vec::from_iter([heading].into_iter().chain(tables).chain([ending])).join("\n")
    }
}

fn table(section: Section, columns: usize) -> String {
    let mut table = Table::new(&section.title, section.headers);
    table.optional(&["noise", "count A", "count B"]);
    for line in section.lines {
        let name = match line.name {
            Some(name) if line.lead.is_empty() => name,
            Some(name) => format!("{}: {name}", line.lead),
            None => line.lead,
        };
        table.row(&name, line.cells).remark(line.remark);
    }
    table.more(section.more.0, section.more.1);
    table.render_in(columns)
}
