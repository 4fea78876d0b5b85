//! The layouts of the memory that a traced process shares with its readers.
//!
//! Each thread writes records into the [`ring`] of its own [`lane`]. Whatever belongs to no one thread
//! is on the process's [`board`]. The [`ledger`] is computed from copies of both. Nothing here knows
//! the tracer or its threads.

pub(crate) mod arguments;
pub mod board;
pub mod lane;
pub mod ledger;
pub(crate) mod record;
pub mod ring;
