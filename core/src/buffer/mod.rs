//! The layouts of the memory that a traced process shares with its readers.
//!
//! Each thread writes [records](record) into the [ring](ring) of its own [lane](lane). What belongs to
//! no one thread is on the process's [board](board). The [ledger](ledger) is computed from copies of both.

pub mod board;
pub mod lane;
pub mod ledger;
pub(crate) mod record;
pub mod ring;
