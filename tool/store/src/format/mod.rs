//! The layout of each of a process's files.
//!
//! A file may be damaged, half written or made to do harm. So no length in a file is trusted beyond
//! a fixed limit, and a reader notes what is wrong and goes on with the rest.

pub(crate) mod block;
pub(crate) mod block_stats;
pub(crate) mod board_file;
pub mod codec;
pub(crate) mod damage;
pub(crate) mod files;
pub(crate) mod lane_file;
pub(crate) mod local_folder;
pub(crate) mod log;
#[allow(unsafe_code)]
pub(crate) mod mapped_file;
