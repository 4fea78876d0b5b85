//! rocprofv3's three ways to number an agent.

use std::str::FromStr;

use rocscope_plugin::{Agent, Process};
use rustc_hash::FxHashMap;

/// How agents are numbered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AgentIndex {
    /// By the driver's node.
    Absolute,
    /// Among the nodes that the process's container or cgroup allows.
    #[default]
    Relative,
    /// Likewise, but CPUs and GPUs each from 0.
    TypeRelative,
}

impl AgentIndex {
    /// The number of the agent with this id. One that the trace does not define keeps its id.
    pub fn of(self, process: Process, id: u64) -> u64 {
        let property = match self {
            Self::Absolute => return id,
            Self::Relative => "logical_node_id",
            Self::TypeRelative => "logical_node_type_id",
        };
        let read = |agent: Agent| {
            agent.properties().into_iter().find(|(name, _)| name == property)?.1.parse().ok()
        };
        process.agent(id).and_then(read).unwrap_or(id)
    }
}

impl FromStr for AgentIndex {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "absolute" => Ok(Self::Absolute),
            "relative" => Ok(Self::Relative),
            "type-relative" => Ok(Self::TypeRelative),
            _ => Err("give absolute, relative or type-relative"),
        }
    }
}

/// The numbers and labels of one process's agents, each worked out once.
pub struct AgentLabels {
    process: Process,
    numbering: AgentIndex,
    known: FxHashMap<u64, (u64, String)>,
}

impl AgentLabels {
    /// The labels under this numbering.
    pub fn new(process: Process, numbering: AgentIndex) -> Self {
        Self { process, numbering, known: FxHashMap::default() }
    }

    /// Such as `Agent 4`, or `GPU 0` under [`AgentIndex::TypeRelative`].
    pub fn label(&mut self, id: impl Into<u64>) -> &str {
        &self.entry(id.into()).1
    }

    /// The number in the label.
    pub fn index(&mut self, id: impl Into<u64>) -> u64 {
        self.entry(id.into()).0
    }

    fn entry(&mut self, id: u64) -> &(u64, String) {
        self.known.entry(id).or_insert_with(|| {
            let word = match (self.numbering, self.process.agent(id)) {
                (AgentIndex::TypeRelative, Some(agent)) if agent.is_gpu() => "GPU",
                (AgentIndex::TypeRelative, Some(_)) => "CPU",
                (AgentIndex::TypeRelative, None) => "UNK",
                _ => "Agent",
            };
            let index = self.numbering.of(self.process, id);
            (index, format!("{word} {index}"))
        })
    }
}
