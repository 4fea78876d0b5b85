//! The run's processes, how it ended, and what its trace lacks.

use serde::{Deserialize, Serialize};

parts! {
    /// Queues, runtimes or packets that went untraced for one reason.
    Untraced {
        text: String,
        remedy: String,
        cause: String,
        count: u64,
        processes: Vec<usize>,
    }

    ProcessRow {
        pid: u32,
        host: String,
        rank: Option<u32>,
        start_ns: u64,
        end_ns: u64,
    }

    GivenName {
        process: usize,
        what: String,
        name: String,
    }

    StillOpen {
        process: usize,
        thread: u32,
        /// `call`, `range`, `kernel` or `copy`.
        kind: String,
        name: String,
        queue: Option<u32>,
    }

    Account {
        domain: String,
        seen: u64,
        recorded: u64,
        dropped: u64,
        unfinished: u64,
        reasons: Vec<(String, u64)>,
    }
}

/// How a run ended. The command finds that out, and gives it to the plugin as an option.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ending {
    /// The exit status of a launched program, if that was not 0.
    pub status: Option<i32>,
    /// The signal that ended a launched program.
    pub signal: Option<i32>,
    /// How many traced processes called `exit` or returned from `main`.
    pub exited: u64,
    /// How many ended otherwise: by a signal, `_exit` or `exec`.
    pub died: u64,
    /// How many were still running.
    pub running: u64,
}

impl Ending {
    /// What follows "the program", if that did not end with the status 0.
    pub(crate) fn failure(&self) -> Option<String> {
        let by_signal = self.signal.map(|signal| format!("was ended by signal {signal}"));
        by_signal.or_else(|| self.status.map(|status| format!("exited with status {status}")))
    }
}

impl ProcessRow {
    /// Its rank if it has one, and else its process id.
    pub(crate) fn label(&self) -> String {
        self.rank.map_or_else(|| format!("process {}", self.pid), |rank| format!("rank {rank}"))
    }
}
