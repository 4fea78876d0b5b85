//! Printing messages and results.
//!
//! They hold names from traces, folders and input files, which may have characters that a terminal
//! would obey. All that the command prints goes through here, and those are shown as escapes.

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};
use console::Term;
use rocscope_plugin::printable;

/// Prints a message on standard error.
pub(crate) fn print_line(message: impl Display) {
    rocscope_core::os::print_line(printable_lines(message));
}

/// Prints a command's result on standard output.
pub(crate) fn print_result(text: impl Display) -> Result<ExitCode> {
    print_verbatim(printable_lines(text).as_bytes())
}

/// Prints a result that a script needs byte for byte, and that comes from the user's own flags.
pub(crate) fn print_verbatim(bytes: &[u8]) -> Result<ExitCode> {
    match std::io::stdout().write_all(bytes) {
        // A reader such as `head` may have seen enough.
        Err(error) if error.kind() != ErrorKind::BrokenPipe => bail!("cannot print: {error}"),
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// The width that text should keep to: `COLUMNS`, or else that of the stream's terminal.
pub(crate) fn columns(stream: &Term) -> Option<u16> {
    let given = std::env::var("COLUMNS").ok().and_then(|columns| columns.trim().parse().ok());
    let of_terminal = || stream.size_checked().map(|(_, columns)| columns);
    given.or_else(of_terminal).filter(|columns| *columns > 0)
}

fn printable_lines(text: impl Display) -> String {
    Vec::from_iter(text.to_string().split('\n').map(printable)).join("\n")
}
