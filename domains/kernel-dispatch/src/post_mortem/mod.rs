//! What a queue shows on the board, so that `rocscope status` can name its kernels after any death.
//!
//! The harvesting side knows which kernel is the oldest that has not finished, but only as of its last
//! look. The launching side covers the time since then.

mod latest;
mod oldest;

pub(crate) use self::latest::LatestLaunches;
pub(crate) use self::oldest::Oldest;
