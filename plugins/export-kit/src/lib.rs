//! What the exporters share, so that every format names files, kernels and agents alike.
//!
//! Each exporter takes these options, which the command fills in from its flags:
//!
//! | Option | Meaning |
//! |---|---|
//! | `name=PATTERN` | How file names begin; `%hostname%/%pid%` unless given |
//! | `mangled`, `truncate` | Kernels' symbols, or their bare function names |
//! | `agent-index=HOW` | `absolute`, `relative` or `type-relative` |
//! | `group-by-queue` | GPU work by HSA queue, not by HIP stream |
//! | `stats` | Statistics too |
//! | `per-process` | A Perfetto file for each process, if the name tells them apart |
//! | `announce` | Each finished file's path is printed |
//! | `in-turn` | A process is over once another's records come |
//! | `run=ID` | The run's id |
//! | `part=LABEL` | Other exporters have the run's other processes |
//! | `name-is-shared` | One of those has the same `name` |
//! | `claims=FOLDER`, `claims-since=UNIX_NS` | Where exporters that run at once reserve names |
//! | `name-if-empty=NAME` | What `name` stands for if the run has no process, so that earlier files can be removed |

#![forbid(unsafe_code)]

mod agents;
mod background;
mod claims;
mod copy_batch;
pub mod describe;
mod earlier;
mod event;
mod exporter;
pub mod fields;
mod given_names;
mod gpu_work;
mod kernels;
mod kinds;
pub mod names;
mod naming;
mod partial;
pub mod pattern;
mod prefix;
pub mod stacks;
mod stamp;
mod statistics;
mod streams;
mod whole_file;

use std::sync::Arc;

use rocscope_plugin::{Host, Result};

pub use agents::{AgentIndex, AgentLabels};
pub use background::{Background, Sink};
pub use copy_batch::CopyBatch;
pub use event::{Event, Marker, PluginEvent, warn_of_unknown_records};
pub use exporter::{Exporter, Format};
pub use given_names::GivenNames;
pub use gpu_work::{GpuWork, agent_of_copy};
pub use kernels::{KernelNames, renamed};
pub use kinds::Kinds;
pub use naming::{DEFAULT_PATTERN, Naming, command_value, name_for};
pub use prefix::Prefix;
pub use statistics::{DomainStatistics, Durations, Statistics, scientific};
pub use streams::{CallStream, CallStreams, StreamIds, StreamUse};
pub use whole_file::{ScratchFolder, WholeFile, abandon_unfinished_files};

/// The options that every exporter takes.
#[non_exhaustive]
pub struct Options {
    /// How files are named.
    pub naming: Arc<Naming>,
    /// How kernels are named.
    pub kernel_names: KernelNames,
    /// How agents are numbered.
    pub agent_index: AgentIndex,
    /// Whether GPU work is shown by HSA queue, not by HIP stream.
    pub group_by_queue: bool,
    /// Whether statistics are wanted.
    pub stats: bool,
    /// Whether a process is over once another's records come, so that its files can be finished.
    pub in_turn: bool,
    /// Whether processes with different names get a file each, in a format that could join them.
    pub per_process: bool,
}

impl Options {
    /// Reads them all, so that the host warns of none that one format has no use for.
    fn read(host: &Host) -> Result<Self> {
        Ok(Self {
            naming: Arc::new(Naming::read(host)?),
            kernel_names: match (host.switch("truncate")?, host.switch("mangled")?) {
                (true, _) => KernelNames::Truncated,
                (false, true) => KernelNames::Mangled,
                (false, false) => KernelNames::Demangled,
            },
            agent_index: host.option("agent-index")?.unwrap_or_default(),
            group_by_queue: host.switch("group-by-queue")?,
            stats: host.switch("stats")?,
            in_turn: host.switch("in-turn")?,
            per_process: host.switch("per-process")?,
        })
    }
}
