//! The kinds of event that the timeline tells apart.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::pass) enum Kind {
    Kernel,
    Copy,
    Barrier,
    Graph,
    Idle,
    Range,
    Mark,
    Collective,
    Call,
    Memory,
}

pub(super) const KINDS: usize = Kind::Memory as usize + 1;
