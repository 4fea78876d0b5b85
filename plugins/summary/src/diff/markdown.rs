//! A comparison as GitHub's and GitLab's Markdown, for a pull request.
//!
//! The program's texts stand in code spans. There they cannot be markup, mention a user or link to
//! an issue.

use super::Diff;
use super::words::Section;
use crate::text::distinct::shortened_apart;
use crate::text::units::safe;

const NAME_COLUMNS: usize = 60;
const COMMAND_COLUMNS: usize = 200;

impl Diff {
    /// What [`text`](Self::text) says, with the gate's result first.
    pub fn markdown(&self, top: Option<usize>) -> String {
        let mut blocks = Vec::from_iter(self.outcome().map(|outcome| format!("### {outcome}")));
        blocks.extend(self.untraced.iter().map(|line| code(&safe(line, usize::MAX))));
        if self.limit.is_none() {
            blocks.extend(self.defects.iter().map(|defect| format!("**{defect}**")));
        }
        blocks.extend(self.answer());
        let commands = self.commands.iter().enumerate().map(|(side, command)| {
            format!("- {}: {}", self.side_label(side), code(&safe(command, COMMAND_COLUMNS)))
        });
        let notes = self.notes.iter().map(|note| format!("- {note}"));
        blocks.push(Vec::from_iter(commands.chain(notes)).join("\n"));
        blocks.extend(self.sections(top).iter().map(table));
        blocks.push(self.tally());
        blocks.join("\n\n") + "\n"
    }
}

/// A code span. Its fence is longer than any run of backticks in the text, which is one line.
fn code(text: &str) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest + 1);
    let padding = if longest > 0 { " " } else { "" };
    format!("{fence}{padding}{text}{padding}{fence}")
}

fn table(section: &Section) -> String {
    let row = |name: &str, cells: &[String], remark: &str| {
        let cells =
            (0..section.headers.len()).map(|column| cells.get(column).map_or("", String::as_str));
        // A table is cut into cells before its code spans are read.
        format!(
            "| {} | {} | {remark} |",
            name.replace('|', "\\|"),
            Vec::from_iter(cells).join(" | ")
        )
    };
    let headers = Vec::from_iter(section.headers.iter().map(|header| (*header).to_owned()));
    let alignment = format!("|---|{}---|", "--:|".repeat(headers.len()));
    let mut lines = vec![row(&section.title, &headers, ""), alignment];

    let names =
        section.lines.iter().map(|line| (line.name.as_deref().unwrap_or_default(), NAME_COLUMNS));
    for (line, name) in section.lines.iter().zip(shortened_apart(&Vec::from_iter(names))) {
        let name = line.name.as_ref().map(|_| code(&name)).unwrap_or_default();
        let remark =
            if line.is_over_limit { format!("**{}**", line.remark) } else { line.remark.clone() };
        lines.push(row(format!("{} {name}", line.lead).trim(), &line.cells, &remark));
    }
    if let (count @ 1.., cells) = &section.more {
        lines.push(row(&format!("({count} more)"), cells, ""));
    }
    lines.join("\n")
}
