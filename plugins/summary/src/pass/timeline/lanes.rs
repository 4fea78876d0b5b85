//! The timeline's lanes, each of which holds one kind of event of one GPU or thread.

use rocscope_plugin::{Domain, Process};
use serde::Serialize;

use super::kind::Kind;
use super::slices::Slice;
use crate::pass::names::agent_name;
use crate::text::units::shortened;

const MAX_NAME_CHARACTERS: usize = 100;

/// What a lane holds. Neighbours on one lane do not nest, so they can be merged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Track {
    /// Kernels, barriers or launches of graphs. Copies and gaps have no queue, and gaps no stream.
    Gpu {
        kind: Kind,
        agent: u32,
        stream: u64,
        queue: Option<u32>,
    },
    /// Pushed ranges, by how many levels of ranges they have inside them.
    Ranges {
        thread: u32,
        height: u8,
    },
    Calls {
        thread: u32,
        domain: Domain,
    },
    /// Started ranges, marks, collectives or operations on memory.
    Thread {
        kind: Kind,
        thread: u32,
    },
}

pub(in crate::pass) struct Lane {
    pub(in crate::pass) process: usize,
    pub(in crate::pass) heading: Heading,
    /// What had begun on it and not ended.
    pub(in crate::pass) unfinished: Vec<Slice>,
}

/// What the page needs to name a lane, and to find its place among the others.
#[derive(Clone, Serialize)]
pub(in crate::pass) struct Heading {
    kind: Kind,
    /// The name of its GPU or thread.
    holder: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(in crate::pass) agent: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thread: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    queue: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    height: Option<u8>,
    /// The library of its calls, or the name that the program gave its stream.
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
}

impl Heading {
    /// It has no names yet, since a program may give those late.
    pub(super) fn of(track: Track) -> Self {
        let of_thread = |kind, thread| Self {
            kind,
            holder: String::new(),
            agent: None,
            thread,
            stream: None,
            queue: None,
            height: None,
            name: None,
        };
        match track {
            Track::Gpu { kind, agent, stream, queue } => {
                Self { agent: Some(agent), stream: Some(stream), queue, ..of_thread(kind, None) }
            }
            Track::Ranges { thread, height } => {
                Self { height: Some(height), ..of_thread(Kind::Range, Some(thread)) }
            }
            Track::Calls { thread, domain } => {
                let library = domain.library().map_or(domain.name(), |library| library.label);
                Self { name: Some(library.to_owned()), ..of_thread(Kind::Call, Some(thread)) }
            }
            Track::Thread { kind, thread } => of_thread(kind, Some(thread)),
        }
    }

    pub(super) fn take_names_from(&mut self, process: Process) {
        let cut = |name: String| shortened(&name, MAX_NAME_CHARACTERS);
        if let Some(agent) = self.agent {
            self.holder = agent_name(process, agent.into());
            self.name = self.stream.and_then(|id| process.stream(id)?.given_name()).map(cut);
        } else if let Some(id) = self.thread {
            let given = process.thread_name(id).map(|name| format!("{} ({id})", cut(name)));
            self.holder = given.unwrap_or_else(|| format!("thread {id}"));
        }
    }
}

/// Finds the heights of a thread's pushed ranges, which come in the order of their ends.
#[derive(Default)]
pub(super) struct Heights {
    /// The start and the height of the ranges that have no parent yet. One that is no higher than a
    /// later one cannot decide any parent's height, and is left out. So the heights fall.
    orphans: Vec<(u64, u8)>,
}

impl Heights {
    #[inline]
    pub(super) fn of_next(&mut self, start: u64) -> u8 {
        let mut height = 0;
        while let Some((_, child)) = self.orphans.pop_if(|(other, _)| *other >= start) {
            height = child.saturating_add(1);
        }
        while self.orphans.pop_if(|(_, other)| *other <= height).is_some() {}
        self.orphans.push((start, height));
        height
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_one_higher_than_its_highest_child() {
        let mut heights = Heights::default();
        // The range at 0 holds those at 1, 4 and 5, and that at 1 holds those at 2 and 3.
        let found = [2, 3, 1, 4, 5, 0, 6].map(|start| heights.of_next(start));
        assert_eq!(found, [0, 0, 1, 0, 0, 2, 0]);
        assert_eq!(heights.orphans.len(), 2);
    }
}
