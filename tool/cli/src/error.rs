//! The error that the command exits with 2 for.

/// An error in how the command was called, as opposed to one that it met.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Misuse(pub(crate) String);
