//! `-d` and `-o` with their placeholders, as far as the command can fill them in.
//!
//! The exporters fill in the placeholders that describe a process. All processes share one trace,
//! so it cannot go into a folder whose name has such a placeholder. It goes into the last folder
//! above that one.

use std::ffi::CString;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use rocscope_export_kit::pattern::{self, LaunchKey, Placeholder, ProcessKey};
use rocscope_export_kit::{DEFAULT_PATTERN, command_value};
use rocscope_plugin::secrets::{self, MASK};
use rocscope_store::JobRank;

use crate::error::Misuse;
use crate::flags::variables;

pub(crate) const DEFAULT_FOLDER: &str = "rocscope-out";

/// Where exports go.
pub(crate) struct Destination {
    pub(crate) folder: PathBuf,
    /// How their names begin, relative to the folder, with only processes' placeholders left.
    pub(crate) pattern: Option<String>,
}

impl Destination {
    /// The option that gives the exporters a name even if no process was traced, so that they can
    /// remove an earlier run's files. There is none where the name needs a process's id.
    pub(crate) fn name_if_empty(
        &self,
        command: &[String],
        place: Option<JobRank>,
    ) -> Option<(&'static str, String)> {
        let rank = place.map(|place| place.rank);
        let filled = pattern::fill(self.pattern.as_ref()?, |placeholder| match placeholder {
            Placeholder::Process(ProcessKey::HostName) => Some(host_name()),
            Placeholder::Process(ProcessKey::Rank) => Some(rank.unwrap_or(0).to_string()),
            Placeholder::Process(ProcessKey::RankOrPid) => Some(rank?.to_string()),
            Placeholder::Process(ProcessKey::Size) => {
                Some(place.and_then(|place| place.size).unwrap_or(1).to_string())
            }
            Placeholder::Process(key) if !command.is_empty() => command_value(key, command),
            _ => None,
        });
        Some(("name-if-empty", pattern::plain_text(&filled)?))
    }
}

/// What placeholders can tell of a launch.
#[derive(Clone)]
pub(crate) struct Launch {
    date: String,
    time: String,
    /// Whether the traced processes have this process's rank, if they have any.
    is_rank: bool,
}

impl Launch {
    pub(crate) fn new(began: SystemTime, is_rank: bool) -> Result<Self, Misuse> {
        let date = local_time(began, "ROCPROF_DATE_FORMAT", "%F")?;
        let time = local_time(began, "ROCPROF_TIME_FORMAT", "%F_%H.%M")?;
        Ok(Self { date, time, is_rank })
    }

    /// Fills in the placeholders that are the same for every process.
    pub(crate) fn fill(&self, pattern: &str) -> String {
        // If the job's launcher comes after ours, only the traced processes have the rank's and the
        // size's variables. Those placeholders are left to the exporters.
        let for_processes = |piece: pattern::Piece<'_>| match piece.placeholder {
            Some(Placeholder::Variable(name))
                if !self.is_rank && JobRank::is_rank_variable(name) =>
            {
                "%rank%".to_owned()
            }
            Some(Placeholder::Variable(name))
                if JobRank::is_size_variable(name) && std::env::var_os(name).is_none() =>
            {
                "%size%".to_owned()
            }
            _ => piece.to_pattern(),
        };
        let pattern: String = pattern::pieces(pattern).map(for_processes).collect();
        pattern::fill(&pattern, |placeholder| match placeholder {
            Placeholder::Process(_) => None,
            Placeholder::Launch(key) => Some(self.value(key)),
            Placeholder::Variable(name) => Some(variable(name)),
        })
    }

    pub(crate) fn destination(&self, folder: &Path, name: Option<&str>) -> Destination {
        let name = name.map(|name| self.fill(name));
        let Some(folder) = folder.to_str().map(|folder| self.fill(folder)) else {
            return Destination { folder: folder.to_owned(), pattern: name };
        };
        let (plain, rest) = split(&folder);
        let pattern = match name {
            Some(name) if name.starts_with('/') => Some(name),
            name if rest.is_empty() => name,
            name => Some(format!("{rest}/{}", name.as_deref().unwrap_or(DEFAULT_PATTERN))),
        };
        Destination { folder: if plain.is_empty() { ".".into() } else { plain.into() }, pattern }
    }

    /// The folder for the trace. `is_shared` says that other launchers have to arrive at the same.
    pub(crate) fn trace_folder(
        &self,
        folder: &Path,
        command: &[String],
        is_shared: bool,
    ) -> PathBuf {
        let Some(text) = folder.to_str() else { return folder.to_owned() };
        let in_any_rank = Self { is_rank: false, ..self.clone() }.fill(text);
        let filled = pattern::fill(&in_any_rank, |placeholder| match placeholder {
            Placeholder::Process(ProcessKey::HostName) if !is_shared => Some(host_name()),
            Placeholder::Process(key) => command_value(key, command),
            _ => None,
        });
        match split(&filled) {
            (plain, rest) if plain.is_empty() || plain == "/" && !rest.is_empty() => {
                DEFAULT_FOLDER.into()
            }
            (plain, _) => plain.into(),
        }
    }

    fn value(&self, key: LaunchKey) -> String {
        match key {
            LaunchKey::Group => rustix::process::getpgrp().as_raw_pid().to_string(),
            // SAFETY: it takes no pointer. A session outside our namespace is 0.
            LaunchKey::Session => unsafe { libc::getsid(0) }.to_string(),
            LaunchKey::Siblings => {
                let parent = std::os::unix::process::parent_id();
                let list =
                    std::fs::read_to_string(format!("/proc/{parent}/task/{parent}/children"));
                list.unwrap_or_default().split_whitespace().count().to_string()
            }
            LaunchKey::Job => std::env::var("SLURM_JOB_ID").unwrap_or("0".to_owned()),
            LaunchKey::WorkingFolder => {
                std::env::current_dir().unwrap_or_else(|_| ".".into()).display().to_string()
            }
            LaunchKey::Date => self.date.clone(),
            LaunchKey::Time => self.time.clone(),
        }
    }
}

pub(crate) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// The leading folders that have no placeholder, as plain text, and the rest of the pattern.
fn split(pattern: &str) -> (String, &str) {
    let ends = pattern.match_indices('/').map(|(at, _)| at + 1).chain([pattern.len()]);
    let plain = |end: usize| Some((pattern::plain_text(&pattern[..end])?, &pattern[end..]));
    ends.map_while(plain).last().unwrap_or((String::new(), pattern))
}

/// A variable's value as one component of a path, with any secret masked.
fn variable(name: &str) -> String {
    const SEPARATORS: [char; 3] = [' ', '\t', '/'];
    let value = std::env::var_os(name).unwrap_or_default();
    if secrets::is_secret_name(name) && !value.is_empty() {
        return MASK.to_owned();
    }
    secrets::mask(&value.to_string_lossy()).trim_start_matches(SEPARATORS).replace(SEPARATORS, "_")
}

/// Formats a time as a variable says. Users give it in the terms of C's `strftime`.
fn local_time(time: SystemTime, variable: &str, default: &str) -> Result<String, Misuse> {
    let format = variables::text(variable)?.unwrap_or(default.to_owned());
    let format = CString::new(format).expect("a variable's value has no NUL");
    let seconds = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs().cast_signed();
    let mut text = [0_u8; 256];
    // SAFETY: all zeros is a valid `tm`, every pointer is live, and the length is that of `text`.
    let length = unsafe {
        let mut parts = std::mem::zeroed();
        libc::localtime_r(&seconds, &mut parts);
        libc::strftime(text.as_mut_ptr().cast(), text.len(), format.as_ptr(), &parts)
    };
    if length == 0 {
        return Err(Misuse(format!(
            "{variable} gives more than 255 bytes; give a format such as {default}"
        )));
    }
    Ok(String::from_utf8_lossy(&text[..length]).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_trace_goes_above_the_folders_that_differ_between_processes() {
        let launch = Launch::new(UNIX_EPOCH, true).unwrap();
        let command = ["./bin/train", "big"].map(str::to_owned);
        for (given, trace, folder, pattern) in [
            ("a/b", "a/b", "a/b", "x"),
            ("/a/%rank%/c", "/a/", "/a", "%rank%/c/x"),
            ("a/%h/%p", "a/", "a", "%hostname%/%pid%/x"),
            ("%argt%-out", "trainbig-out", ".", "%argt%-out/x"),
            ("rank%r", DEFAULT_FOLDER, ".", "rank%rank%/x"),
            ("100%%", "100%", "100%", "x"),
        ] {
            assert_eq!(launch.trace_folder(given.as_ref(), &command, true), Path::new(trace));
            let destination = launch.destination(given.as_ref(), Some("x"));
            assert_eq!(destination.folder, Path::new(folder));
            assert_eq!(destination.pattern.unwrap(), pattern);
        }
    }
}
