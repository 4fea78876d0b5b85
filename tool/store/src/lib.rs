//! The trace on disk.
//!
//! ```text
//! DIR/RUN.rocscope/run                    when the run began
//! DIR/RUN.rocscope/control                the last request to pause or resume
//! DIR/RUN.rocscope/HOST-PID/              one process:
//!     board, lane-N                       shared mappings, which hold an event from the moment it ends
//!     events-N, definitions-N, clock-N    logs of checksummed blocks, into which full buffers are sealed
//! ```
//!
//! A [`Writer`] is core's sink. A [`Reader`] takes the blocks and then whatever the lanes hold
//! beyond them, so a trace reads the same whether its process is alive, has exited or was killed.

#![deny(unsafe_code)]

mod compact;
mod format;
mod read;
mod run;
mod snapshot;
#[allow(unsafe_code)]
mod write;

use std::io;
use std::path::{Path, PathBuf};

pub use compact::compact;
pub use format::board_file::{Liveness, liveness};
#[doc(hidden)]
pub use format::codec;
pub use format::damage::Damage;
pub use format::files::FORMAT_VERSION;
pub use read::merge::Events;
pub use read::status::{ProcessStatus, ThreadStatus};
pub use read::{Batch, EventFilter, Reader, Step};
pub use run::control::Request;
pub use run::job::{JobLauncher, JobRank, RANK_VARIABLES};
pub use run::members::FolderWarning;
pub use run::{LAUNCHER_VARIABLE, RankClaim, Run};
pub use snapshot::snapshot;
pub use write::Writer;

/// Why a trace cannot be written or read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system refused.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A later release wrote it.
    #[error("{} is in trace format {found}, and this rocscope reads up to {FORMAT_VERSION}; upgrade rocscope", path.display())]
    TooNew {
        /// The file.
        path: PathBuf,
        /// Its version.
        found: u64,
    },
    /// There is nothing to read.
    #[error("there is no trace in {}; give the folder that was given to `rocscope run -d`", .0.display())]
    NoTrace(PathBuf),
}

/// Adds the path to an I/O error.
fn at(path: &Path) -> impl FnOnce(io::Error) -> Error + '_ {
    move |cause| Error::Io { path: path.to_owned(), cause }
}
