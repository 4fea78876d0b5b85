//! A command that has ended, and ways to read what it printed.

use std::fmt;
use std::process::ExitStatus;

use serde_json::Value;

const SHOWN_LINES: usize = 100;

/// A command that has ended. Displayed, it is a failure message: `assert!(..., "{run}")`.
#[derive(Debug)]
pub struct Finished {
    pub(crate) command: String,
    /// How it ended.
    pub status: ExitStatus,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Finished {
    /// The lines of standard error, but for a warning that Debian's ROCr 7.2 gives untraced too.
    pub fn messages(&self) -> Vec<&str> {
        let leak_warning = "Warning: Resource leak detected by SharedSignalPool";
        self.stderr.lines().filter(|line| !line.starts_with(leak_warning)).collect()
    }

    /// The one line of standard error that holds `text`.
    #[track_caller]
    pub fn line_with(&self, text: &str) -> &str {
        let lines: Vec<&str> = self.stderr.lines().filter(|line| line.contains(text)).collect();
        assert!(lines.len() == 1, "expected one line with {text:?}\n{self}");
        lines[0]
    }

    /// Standard output as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        self.stdout.parse().unwrap_or_else(|error| panic!("{error}\n{self}"))
    }

    /// The values of the lines `KEY: VALUE` in standard output, and then in standard error.
    pub fn values(&self, key: &str) -> Vec<&str> {
        let lines = self.stdout.lines().chain(self.stderr.lines());
        lines.filter_map(|line| line.strip_prefix(key)?.strip_prefix(": ")).collect()
    }

    /// The value of the one such line.
    #[track_caller]
    pub fn value(&self, key: &str) -> &str {
        let values = self.values(key);
        assert_eq!(values.len(), 1, "{key}: {values:?}\n{self}");
        values[0]
    }

    /// That value as a number.
    #[track_caller]
    pub fn number(&self, key: &str) -> u64 {
        self.value(key).parse().unwrap()
    }

    /// The lines of standard output, each of which must be `N` numbers.
    #[track_caller]
    pub fn numbers<const N: usize>(&self) -> Vec<[u64; N]> {
        let parse = |line| parse_numbers(line).unwrap_or_else(|| panic!("bad line {line:?}"));
        self.stdout.lines().map(parse).collect()
    }

    /// Those lines of standard output that are a name and `N` numbers.
    pub fn lines<const N: usize>(&self) -> Vec<(&str, [u64; N])> {
        let lines = self.stdout.lines().filter_map(|line| line.split_once(' '));
        lines.filter_map(|(name, rest)| Some((name, parse_numbers(rest)?))).collect()
    }

    /// The numbers of those lines that have this name. There must be at least one.
    #[track_caller]
    pub fn printed<const N: usize>(&self, name: &str) -> Vec<[u64; N]> {
        let lines = self.lines().into_iter().filter(|(each, _)| *each == name);
        let numbers = Vec::from_iter(lines.map(|(_, numbers)| numbers));
        assert!(!numbers.is_empty(), "no {name:?}\n{self}");
        numbers
    }

    /// Asserts that the command exited with 0.
    #[track_caller]
    pub fn success(self) -> Self {
        self.exit_code(0)
    }

    /// Asserts that the command exited with `code`.
    #[track_caller]
    pub fn exit_code(self, code: i32) -> Self {
        assert!(self.status.code() == Some(code), "expected exit status {code}\n{self}");
        self
    }
}

impl fmt::Display for Finished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "command: {}\nended with {}", self.command, self.status)?;
        for (name, text) in [("output", &self.stdout), ("error", &self.stderr)] {
            let skipped = text.lines().count().saturating_sub(SHOWN_LINES);
            writeln!(f, "--- standard {name}")?;
            if skipped > 0 {
                writeln!(f, "({skipped} earlier lines)")?;
            }
            text.lines().skip(skipped).try_for_each(|line| writeln!(f, "{line}"))?;
        }
        Ok(())
    }
}

fn parse_numbers<const N: usize>(text: &str) -> Option<[u64; N]> {
    let numbers: Option<Vec<u64>> = text.split(' ').map(|word| word.parse().ok()).collect();
    numbers?.try_into().ok()
}
