//! The names that a program gave through ROCTx, by id.

use rocscope_plugin::{Named, Process};
use rustc_hash::FxHashMap;

/// Each thing's last name. A replay knows them all before a process's first event.
#[derive(Default)]
#[non_exhaustive]
pub struct GivenNames {
    /// By Linux thread id.
    pub threads: FxHashMap<u64, String>,
    /// Those given to agents and to HIP devices.
    pub agents: FxHashMap<u64, String>,
    /// The default stream's id is 0.
    pub streams: FxHashMap<u64, String>,
}

impl GivenNames {
    /// Those given so far.
    pub fn of(process: Process) -> Self {
        let mut all = Self::default();
        for (thing, name) in process.given_names() {
            match thing {
                Named::Thread(id) => all.threads.insert(id.into(), name),
                Named::Agent(id) => all.agents.insert(id.into(), name),
                Named::Stream(id) => all.streams.insert(id, name),
                _ => None,
            };
        }
        all
    }

    /// Takes in the names that a live process has given since.
    pub fn refresh(&mut self, process: Process) {
        if process.host().is_live() {
            *self = Self::of(process);
        }
    }
}
