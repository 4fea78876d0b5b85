//! The names of the timeline's events.
//!
//! Unlike the report's tables, the timeline keeps `step 17` apart from `step 18`. Only when it has no
//! more room does it fold a new text into a pattern, such as `step #`.

use std::hash::BuildHasher;

use rocscope_plugin::Operation;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Serialize;

use super::filter::Filter;
use super::kind::{KINDS, Kind};
use crate::pass::calls::{Activity, queues_work};
use crate::pass::kernels::Identity;
use crate::range_names::{pattern_into, without_pointers};

/// The program's own texts take at most about this much of a page, and their patterns a quarter more.
const MAX_TEXT_BYTES: usize = 2_000_000;
/// What a label takes of that beside its text.
const BYTES_FOR_LABEL: usize = 45;
const MAX_NAME_BYTES: usize = 1024;

pub(in crate::pass) type LabelId = u32;

/// What more the page has to know of a name.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::pass) enum Role {
    Plain,
    /// A call that gives the GPU work.
    Launch,
    /// A call that waits for the GPU.
    Wait,
    /// It stands for texts that there was no room for.
    Folded,
}

pub(in crate::pass) struct Label {
    pub(in crate::pass) kind: Kind,
    pub(in crate::pass) text: String,
    pub(in crate::pass) role: Role,
    /// For a kernel, its [`kernel_key`].
    pub(in crate::pass) kernel: Option<u64>,
    pub(in crate::pass) tally: Tally,
}

/// The events of one name.
#[derive(Clone, Copy, Default)]
pub(in crate::pass) struct Tally {
    pub(in crate::pass) count: u64,
    pub(in crate::pass) total_ns: u64,
    pub(in crate::pass) longest_ns: u64,
    pub(in crate::pass) longest_start: u64,
    pub(in crate::pass) longest_lane: u32,
}

impl Tally {
    #[inline(always)]
    pub(super) fn add(&mut self, lane: u32, start: u64, ns: u64) {
        if ns > self.longest_ns || self.count == 0 {
            self.longest_ns = ns;
            self.longest_start = start;
            self.longest_lane = lane;
        }
        self.count += 1;
        self.total_ns = self.total_ns.saturating_add(ns);
    }
}

/// A number that one kernel has in every process and in every pass over a trace.
pub(in crate::pass) fn kernel_key(identity: &Identity) -> u64 {
    FxBuildHasher.hash_one(identity)
}

#[derive(Default)]
pub(in crate::pass) struct Labels {
    pub(in crate::pass) all: Vec<Label>,
    by_text: [FxHashMap<Box<[u8]>, LabelId>; KINDS],
    by_kernel: FxHashMap<u64, LabelId>,
    text_bytes: usize,
    pattern: Vec<u8>,
}

impl Labels {
    /// The label of one of our own words. As with the others, there is none if it is not wanted.
    pub(super) fn of_word(&mut self, kind: Kind, word: &str, filter: &Filter) -> Option<LabelId> {
        self.find(kind, word.as_bytes()).or_else(|| {
            let is_wanted = filter.wants_name(kind, word.as_bytes());
            is_wanted.then(|| self.add_text(kind, word.as_bytes(), Role::Plain))
        })
    }

    pub(super) fn of_operation(
        &mut self,
        kind: Kind,
        operation: Operation,
        filter: &Filter,
    ) -> Option<LabelId> {
        let label = self.of_word(kind, &operation.to_string(), filter)?;
        let activity = Activity::of(operation);
        if kind == Kind::Call && activity.waits() {
            self.all[label as usize].role = Role::Wait;
        } else if kind == Kind::Call && (activity == Activity::Launch || queues_work(operation)) {
            self.all[label as usize].role = Role::Launch;
        }
        Some(label)
    }

    pub(super) fn of_kernel(&mut self, key: u64, name: String, filter: &Filter) -> Option<LabelId> {
        if let Some(label) = self.by_kernel.get(&key) {
            return Some(*label);
        }
        filter.wants_name(Kind::Kernel, name.as_bytes()).then(|| {
            let label = self.add(Kind::Kernel, name, Role::Plain);
            self.all[label as usize].kernel = Some(key);
            self.by_kernel.insert(key, label);
            label
        })
    }

    /// The label of a text of the program's.
    #[inline]
    pub(super) fn of_text(&mut self, kind: Kind, text: &[u8], filter: &Filter) -> Option<LabelId> {
        let text = &text[..text.len().min(MAX_NAME_BYTES)];
        self.find(kind, text)
            .or_else(|| filter.wants_name(kind, text).then(|| self.learn(kind, text)))
    }

    #[inline]
    fn find(&self, kind: Kind, text: &[u8]) -> Option<LabelId> {
        self.by_text[kind as usize].get(text).copied()
    }

    fn learn(&mut self, kind: Kind, text: &[u8]) -> LabelId {
        if self.text_bytes < MAX_TEXT_BYTES {
            return self.add_text(kind, text, Role::Plain);
        }
        let mut pattern = std::mem::take(&mut self.pattern);
        match without_pointers(text) {
            Some(shape) => pattern = shape,
            None => pattern_into(text, &mut pattern),
        }
        let has_room = self.text_bytes < MAX_TEXT_BYTES + MAX_TEXT_BYTES / 4;
        let label = match self.find(kind, &pattern) {
            Some(label) => label,
            None if has_room && pattern == text => self.add_text(kind, text, Role::Plain),
            None if has_room => self.add_text(kind, &pattern, Role::Folded),
            None => {
                let further = b"(further names)";
                let known = self.find(kind, further);
                known.unwrap_or_else(|| self.add_text(kind, further, Role::Folded))
            }
        };
        self.pattern = pattern;
        label
    }

    fn add_text(&mut self, kind: Kind, text: &[u8], role: Role) -> LabelId {
        self.text_bytes += text.len() + BYTES_FOR_LABEL;
        let label = self.add(kind, String::from_utf8_lossy(text).into_owned(), role);
        self.by_text[kind as usize].insert(text.into(), label);
        label
    }

    fn add(&mut self, kind: Kind, text: String, role: Role) -> LabelId {
        self.all.push(Label { kind, text, role, kernel: None, tally: Tally::default() });
        self.all.len() as LabelId - 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_keep_their_numbers_until_there_is_no_room() {
        let mut labels = Labels::default();
        let mut name_of = |number: u32| {
            let text = format!("step {number}");
            let label = labels.of_text(Kind::Range, text.as_bytes(), &Filter::default()).unwrap();
            labels.all[label as usize].text.clone()
        };
        let names = Vec::from_iter((0..50_000).map(&mut name_of));
        assert_eq!(
            [&names[17], &names[30_000], &names[49_999]],
            ["step 17", "step 30000", "step #"]
        );
        assert_eq!(name_of(17), "step 17");
        assert!(labels.all.len() < 40_000);
    }
}
