//! How file names begin, such that no two processes get the same.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use rocscope_plugin::{Host, Process, Result, is_terminal_control};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::claims::Claims;
use crate::earlier::{Listing, Replacement};
use crate::pattern::{self, Piece, Placeholder, ProcessKey};
use crate::prefix::Prefix;

/// The pattern when none is given.
pub const DEFAULT_PATTERN: &str = "%hostname%/%pid%";

/// Stands for a placeholder in which the processes of one file differ.
const ALL: &str = "all";

/// A file's name may have 255 bytes, and a command line has any number.
const MAX_VALUE_BYTES: usize = 128;

/// Gives out prefixes. Asked again, it gives the same one.
pub struct Naming {
    host: Host,
    folder: PathBuf,
    pattern: Option<String>,
    run: String,
    part: Option<String>,
    /// Whether another exporter of the run has the same pattern.
    is_shared: bool,
    name_if_empty: Option<String>,
    announces_files: bool,
    began: SystemTime,
    claims: Option<Claims>,
    given: Mutex<Given>,
}

#[derive(Default)]
struct Given {
    /// The name that the pattern gives each owner, and the prefix that it got.
    by_owner: FxHashMap<String, (String, Prefix)>,
    names: FxHashSet<String>,
    /// How many of the first `counted` processes the pattern gives each name to.
    wanted: FxHashMap<String, usize>,
    counted: usize,
}

impl Naming {
    pub(crate) fn read(host: &Host) -> Result<Self> {
        let pattern = host.option::<String>("name")?.filter(|pattern| !pattern.is_empty());
        let is_for_command = |piece: &Piece<'_>| {
            matches!(piece.placeholder, Some(Placeholder::Launch(_) | Placeholder::Variable(_)))
        };
        if let Some(piece) =
            pattern.iter().flat_map(|name| pattern::pieces(name)).find(is_for_command)
        {
            return Err(
                format!("only `rocscope -o` can fill {} in; write it out", piece.text).into()
            );
        }
        Ok(Self {
            host: *host,
            folder: host.output_folder()?,
            pattern,
            run: host.option("run")?.unwrap_or_else(|| ALL.to_owned()),
            part: host.option("part")?,
            is_shared: host.switch("name-is-shared")?,
            name_if_empty: host.option("name-if-empty")?,
            announces_files: host.switch("announce")?,
            began: SystemTime::now(),
            claims: Claims::read(host)?,
            given: Mutex::default(),
        })
    }

    /// The run's id.
    pub fn run_id(&self) -> &str {
        &self.run
    }

    /// What tells this exporter from the others, if others have the run's other processes.
    pub fn part(&self) -> Option<&str> {
        self.part.as_deref()
    }

    /// Whether no other exporter has any of the run's processes. Inside a program that is not known.
    pub fn is_whole_run(&self) -> bool {
        self.part.is_none() && !self.host.is_live()
    }

    /// The prefix of one process's files. Where the pattern gives several processes the same one,
    /// each gets its rank or process id added; and where even that is shared, a number.
    pub fn process_prefix(&self, process: Process) -> Prefix {
        let mut given = self.given();
        for other in self.host.processes().skip(given.counted) {
            *given.wanted.entry(self.expand(|key| value(key, other))).or_default() += 1;
            given.counted += 1;
        }
        let name = self.expand(|key| value(key, process));
        let is_shared = given.wanted.get(&name).is_some_and(|count| *count > 1)
            || self.is_shared && !self.tells_parts_apart();
        let label = process.rank().unwrap_or(process.pid()).to_string();
        self.reserve(&mut given, identity(process), &name, &label, is_shared)
    }

    /// Whether the pattern gives some of this exporter's processes different names.
    pub fn tells_processes_apart(&self) -> bool {
        let mut names = self.host.processes().map(|process| name_for(self.pattern(), process));
        names.next().is_some_and(|first| names.any(|name| name != first))
    }

    /// The prefix of one file for all of this exporter's processes. A placeholder in which they
    /// differ becomes `all`, so with one process it is that process's prefix.
    pub fn run_prefix(&self) -> Prefix {
        if self.host.processes().count() == 1 {
            return self.process_prefix(self.host.process());
        }
        let name = self.expand(|key| self.common_value(key));
        let label = self.part.clone().unwrap_or_else(|| self.run.clone());
        let owner = format!("part {label}");
        self.reserve(&mut self.given(), owner, &name, &label, self.is_shared)
    }

    /// The prefix of a folder that all of the run's exporters fill together. With no pattern given it
    /// is the run's id.
    pub fn dataset_prefix(&self) -> Prefix {
        use ProcessKey::{HostName, ParentPid, Pid, Rank, RankOrPid};
        let name = match self.pattern {
            None => self.run.clone(),
            Some(_) => self.expand(|key| match key {
                HostName | Pid | ParentPid | Rank | RankOrPid => Some(ALL.to_owned()),
                _ => self.common_value(key),
            }),
        };
        // It is claimed apart from the processes' prefixes, which it may well equal.
        let is_free = |claims: &Claims| claims.take(&self.folder.join(&name).join(ALL), "dataset");
        if self.claims.as_ref().is_none_or(is_free) {
            self.prefix(&name)
        } else {
            self.prefix(&format!("{name}_{}", self.run))
        }
    }

    /// Removes what earlier exports left under this one's names, of the files with these endings.
    pub(crate) fn replace_earlier_files(&self, endings: &[String]) -> Result<()> {
        let since = self.claims.as_ref().and_then(|claims| claims.since).unwrap_or(self.began);
        let mut replacement = Replacement {
            host: self.host,
            run: &self.run,
            is_whole_run: self.is_whole_run(),
            since,
            endings,
            own_files: Default::default(),
        };
        let prefix_of = |name: &String| self.prefix(name);
        let mut names = Vec::new();
        for (name, prefix) in self.given().by_owner.values() {
            replacement.settle(&prefix_of(name), prefix)?;
            names.push(prefix_of(name));
        }
        for path in replacement.own_files.iter().filter(|_| self.announces_files) {
            // These are rocprofv3's words, which scripts look for.
            self.host.print(format_args!("Opened result file: {}", path.display()));
        }
        let is_empty = self.host.processes().next().is_none();
        names.extend(self.name_if_empty.iter().filter(|_| is_empty).map(prefix_of));
        // Thousands of ranks with one name would each list the folder, and find the same.
        let is_later_rank = self.part().and_then(|part| part.parse::<u32>().ok()) > Some(0);
        if endings.is_empty() || is_later_rank && !is_empty {
            return Ok(());
        }
        names.extend(self.names_beyond_the_job().iter().map(prefix_of));
        replacement.remove_under_other_prefixes(&names)
    }

    /// The names of the ranks that an earlier, larger job had and this one has not.
    fn names_beyond_the_job(&self) -> Vec<String> {
        let Some(process) = self.host.processes().next() else { return Vec::new() };
        let Some(size) = process.job_size() else { return Vec::new() };
        let name_of = |rank: u32| {
            self.expand(|key| match key {
                ProcessKey::Rank | ProcessKey::RankOrPid => Some(rank.to_string()),
                _ => value(key, process),
            })
        };
        if name_of(0) == name_of(1) {
            return Vec::new();
        }
        let mut listing = Listing::default();
        let has_files = |name: &String| listing.has_files(&self.prefix(name));
        (size..u32::MAX).map(name_of).take_while(has_files).collect()
    }

    fn given(&self) -> MutexGuard<'_, Given> {
        self.given.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn prefix(&self, name: &str) -> Prefix {
        Prefix::new(self.folder.join(name))
    }

    fn pattern(&self) -> &str {
        self.pattern.as_deref().unwrap_or(DEFAULT_PATTERN)
    }

    fn tells_parts_apart(&self) -> bool {
        use ProcessKey::{Pid, Rank, RankOrPid};
        pattern::pieces(self.pattern()).any(|piece| {
            matches!(piece.placeholder, Some(Placeholder::Process(Pid | Rank | RankOrPid)))
        })
    }

    fn common_value(&self, key: ProcessKey) -> Option<String> {
        let first = value(key, self.host.process());
        let is_common = self.host.processes().all(|process| value(key, process) == first);
        if is_common { first } else { Some(ALL.to_owned()) }
    }

    fn reserve(
        &self,
        given: &mut Given,
        owner: String,
        name: &str,
        label: &str,
        is_shared: bool,
    ) -> Prefix {
        if let Some((_, prefix)) = given.by_owner.get(&owner) {
            return prefix.clone();
        }
        let mut attempt = u64::from(is_shared);
        loop {
            let candidate = match attempt {
                0 => name.to_owned(),
                1 => format!("{name}_{label}"),
                _ => format!("{name}_{label}_{attempt}"),
            };
            let path = self.folder.join(&candidate);
            if given.names.insert(candidate)
                && self.claims.as_ref().is_none_or(|claims| claims.take(&path, &owner))
            {
                let prefix = Prefix::new(path);
                given.by_owner.insert(owner, (name.to_owned(), prefix.clone()));
                return prefix;
            }
            attempt += 1;
        }
    }

    fn expand(&self, value: impl Fn(ProcessKey) -> Option<String>) -> String {
        expand(self.pattern(), value)
    }
}

/// What a pattern stands for in one process.
pub fn name_for(pattern: &str, process: Process) -> String {
    expand(pattern, |key| value(key, process))
}

/// A placeholder with no value vanishes, and takes the separators after it along.
fn expand(pattern: &str, value: impl Fn(ProcessKey) -> Option<String>) -> String {
    let (mut name, mut has_vanished) = (String::new(), false);
    for piece in pattern::pieces(pattern) {
        let text = match piece.placeholder {
            Some(Placeholder::Process(key)) => value(key),
            _ if has_vanished && matches!(piece.text, "-" | "/" | "_") => None,
            _ => Some(piece.text.to_owned()),
        };
        has_vanished = text.is_none();
        name.extend(text);
    }
    // An empty value at the front must not make the path absolute.
    if pattern.starts_with('/') { name } else { name.trim_start_matches('/').to_owned() }
}

/// What no other process of any run has, whichever exporter is asked.
fn identity(process: Process) -> String {
    let info = process.info();
    let rank = info.rank_plus_one;
    format!("{} {} {rank} {}", harmless(&process.host_name()), info.pid, info.unix_time_ns)
}

fn value(key: ProcessKey, process: Process) -> Option<String> {
    let number = match key {
        ProcessKey::HostName => {
            let name = harmless(&process.host_name());
            return Some(if name.is_empty() { "unknown".to_owned() } else { name });
        }
        ProcessKey::Pid => process.pid(),
        ProcessKey::ParentPid => process.info().parent_pid,
        ProcessKey::Rank => process.rank().unwrap_or(0),
        ProcessKey::Size => process.job_size().unwrap_or(1),
        ProcessKey::RankOrPid => process.rank().unwrap_or(process.pid()),
        _ => return command_value(key, &process.command()),
    };
    Some(number.to_string())
}

/// What a placeholder stands for, if it is one for a command or a word that this command has.
pub fn command_value(key: ProcessKey, command: &[String]) -> Option<String> {
    let words: Vec<String> = command.iter().map(|word| harmless(word)).collect();
    let arguments = words.get(1..).unwrap_or_default();
    let tag =
        harmless(command.first().and_then(|path| path.rsplit('/').next()).unwrap_or_default());
    let mut value = match key {
        ProcessKey::Tag => tag,
        ProcessKey::Command => words.join("_"),
        ProcessKey::Arguments => arguments.join("_"),
        // rocprofv3 puts nothing between the two, and scripts look for its names.
        ProcessKey::TagAndArguments => tag + &arguments.join("_"),
        ProcessKey::Word(index) => words.get(index)?.clone(),
        _ => return None,
    };
    value.truncate(value.floor_char_boundary(MAX_VALUE_BYTES));
    Some(value)
}

/// The text comes from a trace, which must not be able to steer files out of the folder.
fn harmless(text: &str) -> String {
    let flat = text
        .trim()
        .replace(|character: char| character == '/' || is_terminal_control(character), "_");
    flat.trim_start_matches(['.', '_']).to_owned()
}
