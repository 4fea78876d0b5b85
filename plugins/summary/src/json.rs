//! JSON that is safe to print on a terminal.

use rocscope_plugin::{Result, is_terminal_control};
use serde::Serialize;

/// The value on one line. JSON itself escapes only ASCII's controls, so the others that a terminal
/// obeys are escaped here. They can only be inside strings, which a parser reads back unchanged.
pub(crate) fn to_line(value: &impl Serialize) -> Result<String> {
    let mut line = String::new();
    for character in serde_json::to_string(value)?.chars() {
        if is_terminal_control(character) {
            line += &format!("\\u{:04x}", u32::from(character));
        } else {
            line.push(character);
        }
    }
    Ok(line)
}
