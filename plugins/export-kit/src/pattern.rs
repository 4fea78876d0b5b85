//! File names with rocprofv3's placeholders.
//!
//! They are filled in two steps. The command fills those that describe the launch, since a trace
//! holds no environment; an exporter fills those that describe a process. A value is never read as a
//! pattern again: in between, `%%`, `%{` and `%$` stand for the second character alone.

/// What can stand in a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placeholder<'a> {
    /// Something about one traced process.
    Process(ProcessKey),
    /// Something about the launch.
    Launch(LaunchKey),
    /// An environment variable of the launch.
    Variable(&'a str),
}

/// Something about one traced process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcessKey {
    /// Its machine's name.
    HostName,
    /// Its id.
    Pid,
    /// Its parent's.
    ParentPid,
    /// Its rank, or 0.
    Rank,
    /// Its job's size, or 1.
    Size,
    /// Its rank, or else its id.
    RankOrPid,
    /// Its program's base name.
    Tag,
    /// Its whole command.
    Command,
    /// Its arguments.
    Arguments,
    /// Its tag and its arguments.
    TagAndArguments,
    /// One word of its command.
    Word(usize),
}

/// Something about the launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaunchKey {
    /// The process group.
    Group,
    /// The session.
    Session,
    /// How many children the launcher's parent has.
    Siblings,
    /// Slurm's job id, or 0.
    Job,
    /// The working directory.
    WorkingFolder,
    /// The day.
    Date,
    /// The day and the minute.
    Time,
}

/// Each is written `%name%` or `{name}`, and some `%letter` too.
const KEYS: [(&str, Option<char>, Placeholder<'static>); 17] = {
    use Placeholder::{Launch, Process};
    [
        ("hostname", Some('h'), Process(ProcessKey::HostName)),
        ("pid", Some('p'), Process(ProcessKey::Pid)),
        ("ppid", None, Process(ProcessKey::ParentPid)),
        ("rank", Some('r'), Process(ProcessKey::Rank)),
        ("size", Some('s'), Process(ProcessKey::Size)),
        ("nid", None, Process(ProcessKey::RankOrPid)),
        ("tag", None, Process(ProcessKey::Tag)),
        ("argv", None, Process(ProcessKey::Command)),
        ("args", None, Process(ProcessKey::Arguments)),
        ("argt", None, Process(ProcessKey::TagAndArguments)),
        ("pgid", None, Launch(LaunchKey::Group)),
        ("psid", None, Launch(LaunchKey::Session)),
        ("psize", None, Launch(LaunchKey::Siblings)),
        ("job", Some('j'), Launch(LaunchKey::Job)),
        ("cwd", None, Launch(LaunchKey::WorkingFolder)),
        ("launch_date", None, Launch(LaunchKey::Date)),
        ("launch_time", None, Launch(LaunchKey::Time)),
    ]
};

/// What comes before and after a variable's name.
const VARIABLE_FORMS: [(&str, &str); 5] =
    [("%env{", "}%"), ("%ENV{", "}%"), ("$env{", "}"), ("$ENV{", "}"), ("%q{", "}")];

const SPECIAL: [char; 3] = ['%', '{', '$'];

/// A part of a pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece<'a> {
    /// How it is written; for plain text, what it stands for.
    pub text: &'a str,
    /// What it is, unless it is plain text.
    pub placeholder: Option<Placeholder<'a>>,
}

impl Piece<'_> {
    /// The pattern that stands for it, whatever follows.
    pub fn to_pattern(self) -> String {
        let long_form = KEYS.iter().find(|(.., key)| Some(*key) == self.placeholder);
        match (self.placeholder, long_form) {
            (None, _) => escape(self.text),
            // What follows a short form could make another placeholder of it.
            (_, Some((name, ..))) => format!("%{name}%"),
            _ => self.text.to_owned(),
        }
    }
}

/// A pattern's parts. What only looks like a placeholder is plain text.
pub fn pieces(mut pattern: &str) -> impl Iterator<Item = Piece<'_>> {
    std::iter::from_fn(move || {
        let first = pattern.chars().next()?;
        let (start, end, placeholder) = match leading_placeholder(pattern) {
            Some((placeholder, rest)) => (0, pattern.len() - rest.len(), Some(placeholder)),
            None if first == '%' && pattern[1..].starts_with(SPECIAL) => (1, 2, None),
            None => (0, first.len_utf8(), None),
        };
        let text = &pattern[start..end];
        pattern = &pattern[end..];
        Some(Piece { text, placeholder })
    })
}

/// The pattern that stands for exactly this text.
fn escape(text: &str) -> String {
    let escaped = |character| SPECIAL.contains(&character).then_some('%').into_iter();
    text.chars().flat_map(|character| escaped(character).chain([character])).collect()
}

/// The pattern with those placeholders filled in for which there is a value.
pub fn fill(pattern: &str, mut value: impl FnMut(Placeholder<'_>) -> Option<String>) -> String {
    let fill = |piece: Piece<'_>| match piece.placeholder.and_then(&mut value) {
        Some(value) => escape(&value),
        None => piece.to_pattern(),
    };
    pieces(pattern).map(fill).collect()
}

/// The text that a pattern stands for, if it has no placeholder.
pub fn plain_text(pattern: &str) -> Option<String> {
    pieces(pattern).map(|piece| piece.placeholder.is_none().then_some(piece.text)).collect()
}

fn leading_placeholder(text: &str) -> Option<(Placeholder<'_>, &str)> {
    let enclosed = |(open, close): (&str, &str)| {
        let inside = text.strip_prefix(open)?;
        let is_in_name = |character: char| character.is_ascii_alphanumeric() || character == '_';
        let rest = inside.trim_start_matches(is_in_name);
        Some((&inside[..inside.len() - rest.len()], rest.strip_prefix(close)?))
    };
    let long = [("%", "%"), ("{", "}")].into_iter().find_map(|form| {
        let (name, rest) = enclosed(form)?;
        let known = KEYS.iter().find(|(known, ..)| *known == name).map(|(.., key)| *key);
        let word = || name.strip_prefix("arg")?.parse().ok().map(ProcessKey::Word);
        Some((known.or_else(|| word().map(Placeholder::Process))?, rest))
    });
    let variable = || {
        let (name, rest) = VARIABLE_FORMS.into_iter().find_map(enclosed)?;
        (!name.is_empty()).then_some((Placeholder::Variable(name), rest))
    };
    let short = || {
        let rest = text.strip_prefix('%')?;
        KEYS.iter().find_map(|(_, letter, key)| Some((*key, rest.strip_prefix((*letter)?)?)))
    };
    long.or_else(variable).or_else(short)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(pattern: &str) -> String {
        let show = |piece: Piece<'_>| match piece.placeholder {
            Some(Placeholder::Process(key)) => format!("<{key:?}>"),
            Some(Placeholder::Launch(key)) => format!("<{key:?}>"),
            Some(Placeholder::Variable(name)) => format!("<${name}>"),
            None => piece.text.to_owned(),
        };
        pieces(pattern).map(show).collect()
    }

    #[test]
    fn every_spelling_is_known() {
        for (pattern, expected) in [
            ("%hostname%/{pid}_%r%s", "<HostName>/<Pid>_<Rank><Size>"),
            ("%psize%%ppid%%p", "<Siblings><ParentPid><Pid>"),
            ("%arg12%-{arg0}", "<Word(12)>-<Word(0)>"),
            ("%env{A}%%ENV{B}%$env{C}$ENV{D_1}%q{E}x", "<$A><$B><$C><$D_1><$E>x"),
            ("100%_{other}_$5_é%", "100%_{other}_$5_é%"),
            ("%%pid%%", "%pid%"),
        ] {
            assert_eq!(shown(pattern), expected);
        }
    }

    #[test]
    fn a_value_is_never_a_pattern() {
        let value = |placeholder: Placeholder<'_>| {
            matches!(placeholder, Placeholder::Variable(_)).then(|| "id%{pid}$env{X}%h".to_owned())
        };
        assert_eq!(shown(&fill("%p%q{X}", value)), "<Pid>id%{pid}$env{X}%h");
    }
}
