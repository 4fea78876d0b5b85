//! What all of a process's tracks share: their parent, their names, and the ids that Perfetto is told.

use rocscope_export_kit::{AgentLabels, GivenNames, Kinds};
use rocscope_plugin::Process;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::packets::Track;
use crate::stacks::Stacks;

/// Linux gives out no id this high.
const FIRST_MADE_UP_ID: u32 = 1 << 22;

/// What a process's tracks hang from, and are named with.
pub(crate) struct Group {
    pub(crate) process: Process,
    pub(crate) track: Track,
    /// The process id that Perfetto is told.
    pub(crate) pid: u32,
    pub(crate) names: GivenNames,
    pub(crate) agents: AgentLabels,
    pub(crate) agent_notes: FxHashMap<u32, String>,
    pub(crate) kinds: Kinds,
    pub(crate) stacks: Stacks,
}

impl Group {
    /// Such as `Agent 2 (left)`.
    pub(crate) fn agent_name(&mut self, id: u64) -> String {
        with_given(self.agents.label(id), self.names.agents.get(&id))
    }

    /// An agent as rocprofv3's annotations have it, such as `Agent-2`.
    pub(crate) fn agent_note(&mut self, id: u32) -> &str {
        self.agent_notes.entry(id).or_insert_with(|| self.agents.label(id).replace(' ', "-"))
    }
}

pub(crate) fn with_given(label: &str, given: Option<&String>) -> String {
    given.map_or_else(|| label.to_owned(), |given| format!("{label} ({given})"))
}

/// Perfetto knows one machine, and takes a second process or thread with some id for the first one's
/// successor. So an id that another host, container or program has used is replaced.
#[derive(Default)]
pub(crate) struct SystemIds {
    taken: FxHashSet<u32>,
    made_up: u32,
}

impl SystemIds {
    pub(crate) fn take(&mut self, id: u32) -> u32 {
        if (1..FIRST_MADE_UP_ID).contains(&id) && self.taken.insert(id) {
            return id;
        }
        self.made_up += 1;
        FIRST_MADE_UP_ID + self.made_up
    }
}
