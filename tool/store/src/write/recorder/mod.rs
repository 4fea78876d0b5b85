//! The flight recorder, which keeps a process's files within `--keep-last`.
//!
//! Events and the clock's knots are logged in *generations*, and the oldest generation is deleted to
//! make room. Definitions cannot go by age, since today's kernel may have been loaded last week. Their
//! logs are *thinned* instead: rewritten without those that are dead and that no event which is still
//! there refers to.

mod references;
mod retention;
mod thinning;

pub(crate) use self::references::References;
pub(crate) use self::thinning::{Moment, Thinner};
pub(crate) use super::quota::{Allowance, FILE_OVERHEAD};
