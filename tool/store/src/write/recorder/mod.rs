//! The flight recorder, which keeps a process's files within `--keep-last`.
//!
//! Events and the clock's sync points are logged in *generations*, and the [quota](super::quota)
//! deletes the oldest generation to make room. Definitions cannot be deleted by age, since today's
//! kernel may have been loaded last week. Their logs are *thinned* instead, which is a garbage
//! collection: they are rewritten without the dead definitions that no remaining event refers to.

mod references;
mod retention;
mod thinning;

pub(super) use self::references::References;
pub(super) use self::thinning::Thinner;
