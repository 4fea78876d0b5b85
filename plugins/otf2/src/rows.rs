//! Where each event goes, and what that place is called. rocprofv3 has the first four kinds of row.

use rocscope_export_kit::{AgentLabels, Event, Marker};
use rocscope_plugin::Process;

/// One of a thread's rows. It is one location, or several if its slices overlap.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Row {
    Calls,
    Copies {
        agent: u32,
    },
    Memory {
        agent: u32,
    },
    Kernels {
        agent: u32,
        queue: u32,
    },
    Waits {
        agent: u32,
        queue: u32,
    },
    Graphs {
        agent: u32,
        queue: u32,
    },
    /// What need not nest with the thread's calls, by the row's name.
    Beside(&'static str),
}

impl Row {
    /// An event's row, unless it is a definition.
    pub(crate) fn of(event: &Event) -> Option<Self> {
        Some(match event {
            Event::Call | Event::Marker(Marker::Mark | Marker::PushedRange | Marker::OtherCall) => {
                Self::Calls
            }
            Event::Marker(Marker::StartedRange) => Self::Beside("Started ranges"),
            Event::Kernel(it) => Self::Kernels { agent: it.agent_id, queue: it.queue_id },
            Event::Copy(it) => Self::Copies { agent: it.destination_agent_id },
            Event::Allocation(it) => Self::Memory { agent: it.agent_id },
            Event::Scratch(it) => Self::Memory { agent: it.agent_id },
            Event::Barrier(it) => Self::Waits { agent: it.agent_id, queue: it.queue_id },
            Event::GraphLaunch(it) => Self::Graphs { agent: it.agent_id, queue: it.queue_id },
            Event::Collective(_) => Self::Beside("Collectives"),
            Event::KernelArguments(_) => Self::Beside("Kernel arguments"),
            Event::Plugin(_) => Self::Beside("Plugin events"),
            Event::Fault | Event::Recording => Self::Beside("rocscope"),
            Event::Definition => return None,
        })
    }

    /// The agent whose row it is, if it is not the host's.
    pub(crate) fn agent(self) -> Option<u32> {
        match self {
            Self::Calls | Self::Beside(_) => None,
            Self::Copies { agent }
            | Self::Memory { agent }
            | Self::Kernels { agent, .. }
            | Self::Waits { agent, .. }
            | Self::Graphs { agent, .. } => Some(agent),
        }
    }

    /// Such as `Thread 7, Compute on GPU Agent-1, Queue 2`.
    pub(crate) fn name(self, thread: u32, process: Process, agents: &mut AgentLabels) -> String {
        let mut on = |id: u32| {
            let is_gpu = process.agent(u64::from(id)).map(|agent| agent.is_gpu());
            let kind = is_gpu.map_or("UNK", |is_gpu| if is_gpu { "GPU" } else { "CPU" });
            format!("{kind} {}", agents.label(id).replace(' ', "-"))
        };
        let what = match self {
            Self::Calls => return format!("Thread {thread}"),
            Self::Copies { agent } => format!("Copy to {}", on(agent)),
            Self::Memory { agent } => format!("Memory Operation at {}", on(agent)),
            Self::Kernels { agent, queue } => format!("Compute on {}, Queue {queue}", on(agent)),
            Self::Waits { agent, queue } => format!("Waits on {}, Queue {queue}", on(agent)),
            Self::Graphs { agent, queue } => format!("Graphs on {}, Queue {queue}", on(agent)),
            Self::Beside(name) => name.to_owned(),
        };
        format!("Thread {thread}, {what}")
    }
}
