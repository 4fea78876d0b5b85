//! How each process's file names begin.

use std::collections::BTreeSet;
use std::path::PathBuf;

use rocscope_plugin::Process;

const DEFAULT_PATTERN: &str = "%hostname%/%pid%";

pub(crate) struct Naming {
    folder: PathBuf,
    pattern: String,
    given: BTreeSet<String>,
}

impl Naming {
    pub(crate) fn new(folder: PathBuf, pattern: Option<String>) -> Self {
        Self {
            folder,
            pattern: pattern.unwrap_or_else(|| DEFAULT_PATTERN.to_owned()),
            given: BTreeSet::new(),
        }
    }

    /// A prefix that no other process has. Where the pattern gives several the same one, each gets
    /// its rank or process id added; and where even that is shared, a number.
    pub(crate) fn prefix(&mut self, process: Process) -> PathBuf {
        let mut prefix = self.expand(process);
        let mut others = process.host().processes().filter(|other| *other != process);
        if others.any(|other| self.expand(other) == prefix) {
            prefix = format!("{prefix}_{}", process.rank().unwrap_or(process.pid()));
        }
        let mut unique = prefix.clone();
        for number in 2.. {
            if self.given.insert(unique.clone()) {
                break;
            }
            unique = format!("{prefix}_{number}");
        }
        self.folder.join(unique)
    }

    fn expand(&self, process: Process) -> String {
        // The name comes from a trace, which must not be able to steer files out of the folder.
        let host_name = process.host_name().replace('/', "_").replace("..", "_");
        let values = [
            ("hostname", if host_name.is_empty() { "unknown".to_owned() } else { host_name }),
            ("pid", process.pid().to_string()),
            ("rank", process.rank().unwrap_or(0).to_string()),
        ];
        values.iter().fold(self.pattern.clone(), |name, (key, value)| {
            name.replace(&format!("%{key}%"), value).replace(&format!("{{{key}}}"), value)
        })
    }
}
