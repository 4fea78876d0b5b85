//! Showing a program's text on a terminal.
//!
//! Names come from the traced program, and a trace may come from anywhere. A terminal obeys control
//! characters, and Unicode's directional controls reorder the rest of a line.

use std::borrow::Cow;

/// Whether a terminal would act on this character, rather than show it.
pub fn is_terminal_control(character: char) -> bool {
    let is_directional = matches!(
        character,
        '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
    );
    let is_line_separator = matches!(character, '\u{2028}' | '\u{2029}');
    character.is_control() || is_directional || is_line_separator
}

/// The text on one line, with an escape such as `\n` or `\u{1b}` for each character that a terminal
/// would act on. Print names and texts from a trace through this.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_terminal_control) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::new();
    for character in text.chars() {
        if is_terminal_control(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    Cow::Owned(shown)
}

#[cfg(test)]
mod tests {
    use super::printable;

    #[test]
    fn controls_are_escaped_and_other_scripts_are_kept() {
        assert_eq!(printable("a\x1b[2J\u{9b}\n\u{202e}b"), r"a\u{1b}[2J\u{9b}\n\u{202e}b");
        assert_eq!(printable("العربية 日本語 🚀 \\"), "العربية 日本語 🚀 \\");
    }
}
