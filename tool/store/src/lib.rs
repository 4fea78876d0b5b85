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

mod block;
mod board_file;
mod capture;
#[doc(hidden)]
pub mod codec;
mod control;
mod cursor;
mod damage;
mod files;
mod job;
mod lane_file;
mod local;
mod log;
#[allow(unsafe_code)]
mod mapping;
mod members;
mod merge;
mod reader;
mod recorder;
mod run;
mod sealer;
mod settle;
mod snapshot;
mod standing;
mod summary;
mod watcher;
#[allow(unsafe_code)]
mod writer;

use std::io;
use std::path::{Path, PathBuf};

pub use board_file::{Life, life};
pub use control::Request;
pub use damage::Damage;
pub use files::FORMAT_VERSION;
pub use job::{JobLauncher, Place, RANK_VARIABLES};
pub use members::Oddity;
pub use merge::Events;
pub use reader::{Batch, Cut, Reader, Step};
pub use run::{LAUNCHER_VARIABLE, Rank, Run};
pub use settle::settle;
pub use snapshot::snapshot;
pub use standing::{Standing, ThreadStanding};
pub use writer::Writer;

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
