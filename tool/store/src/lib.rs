//! The trace on disk: its writer and its reader.
//!
//! ```text
//! DIR/RUN.rocscope/run                    when the run began
//! DIR/RUN.rocscope/control                the last request to pause or resume
//! DIR/RUN.rocscope/HOST-PID/              one process:
//!     board, lane-N                       shared mappings, which hold an event as soon as it ends
//!     events-N, definitions-N, clock-N    logs of checksummed blocks
//! ```
//!
//! A traced thread writes its records into a *lane*, a ring buffer in a mapped file. The [`Writer`]
//! *seals* each full segment of a ring: it encodes the segment as a block, appends the block to a
//! log, and frees the segment. A [`Reader`] takes the blocks, and then whatever the lanes hold
//! beyond them. So a trace reads the same whether its process is alive, has exited or was killed.
//!
//! Each module imports only from the rows above its own:
//!
//! | Module | Holds |
//! |---|---|
//! | `format` | The layout of each file, and how to read it without trusting it |
//! | `run` | A run's folder, its processes' folders, and requests to pause |
//! | `write`, `read` | The two sides. Neither knows the other |
//! | `compact`, `snapshot` | Rewriting a process's files from outside that process |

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
pub use read::merge::Events;
pub use read::status::{ProcessStatus, ThreadStatus};
pub use read::{Batch, EventFilter, Reader, Step};
pub use run::control::Request;
pub use run::job::{JobLauncher, JobRank, RANK_VARIABLES};
pub use run::leftovers::recover_buffers;
pub use run::members::FolderWarning;
pub use run::{LAUNCHER_VARIABLE, RankClaim, Run};
pub use snapshot::snapshot;
pub use write::Writer;

/// The version of the format that this release writes. It rises with any change that an earlier
/// reader would misread. Every version stays readable.
pub const FORMAT_VERSION: u64 = 2;

/// Why a trace cannot be written or read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An operation on a file or a folder failed.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// The system's error.
        cause: io::Error,
    },
    /// A later release wrote the file.
    #[error("{} is in trace format {found}, and this rocscope reads up to {FORMAT_VERSION}; upgrade rocscope", path.display())]
    TooNew {
        /// The file.
        path: PathBuf,
        /// The file's format version.
        found: u64,
    },
    /// The folder holds no run.
    #[error("there is no trace in {}; give the folder that was given to `rocscope run -d`", .0.display())]
    NoTrace(PathBuf),
}

/// Adds the path to an I/O error.
fn with_path(path: &Path) -> impl FnOnce(io::Error) -> Error + '_ {
    move |cause| Error::Io { path: path.to_owned(), cause }
}
