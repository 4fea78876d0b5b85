//! Short flags that are joined into one word, such as `-rS`.
//!
//! A switch may be followed by yes or no, so clap would take the rest of such a word for its value.

use std::ffi::OsString;

use clap::Command;
use clap::error::ErrorKind;

use crate::flags::switch::{self, Switch};

/// The id of the words that name the program and its arguments.
const PROGRAM: &str = "command";

/// Gives each joined switch a word of its own. The program's arguments stay as they are.
pub(crate) fn split(command: &Command, words: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let mut done: Vec<OsString> = Vec::new();
    let mut words = words.into_iter();
    for word in words.by_ref() {
        let subcommand = done.get(1).and_then(|name| command.find_subcommand(name));
        let parts = word.to_str().and_then(|word| parts(subcommand.unwrap_or(command), word));
        let is_last = word == "--" || parts.is_some() && !takes_a_flag_next(command, &done);
        match parts {
            Some(parts) if !is_last => done.extend(parts.into_iter().map(OsString::from)),
            _ => done.push(word),
        }
        if is_last {
            break;
        }
    }
    done.extend(words);
    done
}

/// The words that this one stands for, if it has a flag after a switch.
fn parts(flags: &Command, word: &str) -> Option<Vec<String>> {
    let flag_named = |letter| flags.get_arguments().find(|flag| flag.get_short() == Some(letter));
    let mut rest = word.strip_prefix('-')?;
    let mut parts = Vec::new();
    while let Some(letter) = rest.chars().next()
        && let Some(flag) = flag_named(letter)
        && (flag.is_switch() || !flag.get_action().takes_values())
    {
        let after = &rest[letter.len_utf8()..];
        // `-roff` turns `-r` off, and `-rf csv` names a format.
        let is_value = after.len() > 1 && switch::read(after).is_some();
        if is_value || after.chars().next().and_then(flag_named).is_none() {
            break;
        }
        parts.push(format!("-{letter}"));
        rest = after;
    }
    (!parts.is_empty()).then(|| [parts, vec![format!("-{rest}")]].concat())
}

/// Whether a flag may follow these words: none lacks its value, and the program has not begun.
fn takes_a_flag_next(command: &Command, words: &[OsString]) -> bool {
    match command.clone().try_get_matches_from(words) {
        Ok(matches) => {
            let matches = matches.subcommand().map_or(&matches, |(_, inner)| inner);
            !matches.ids().any(|id| id == PROGRAM)
        }
        Err(error) => error.kind() == ErrorKind::MissingRequiredArgument,
    }
}

#[cfg(test)]
mod tests {
    use clap::Args;

    use super::*;
    use crate::flags::run::Arguments;

    #[test]
    fn switches_are_parted_and_values_and_the_programs_words_are_not() {
        let command = Arguments::augment_args(Command::new("run").no_binary_name(true));
        for (typed, expected) in [
            ("-rS -- ls -rS", "-r -S -- ls -rS"),
            ("-qrSTox -sD", "-q -r -S -T -ox -s -D"),
            ("-rf csv -Sd out", "-r -f csv -S -d out"),
            ("-roff -S=no -Dn -sSon -orS", "-roff -S=no -Dn -s -Son -orS"),
            ("-q ls -rS", "-q ls -rS"),
            ("-rz --run-id=-rS -", "-rz --run-id=-rS -"),
        ] {
            let words = split(&command, typed.split(' ').map(OsString::from));
            assert_eq!(words.join(" ".as_ref()), expected);
        }
    }
}
