//! What all threads share under one lock, and the work of turning a new walk into a stored stack.

use rustc_hash::FxHashMap;

use crate::address_space::{AddressSpace, Code};
use crate::module::ModuleFile;
use crate::native::NativeFrame;
use crate::python::{Python, PythonFrame};
use crate::rule::Rule;
use crate::table::Table;
use crate::walker::{Subject, Walker};
use crate::{Frame, Host};

/// With this many rules the cache starts over.
const MAX_RULES: usize = 1 << 17;
/// The frames of any further module are stored as those of generated code.
const MAX_MODULES: usize = u16::MAX as usize;

pub(crate) struct Shared {
    pub(crate) table: Table,
    pub(crate) python: Python,
    /// Something that the walkers cache has changed, and they have not been told.
    pub(crate) has_changed: bool,
    space: AddressSpace,
    rules: FxHashMap<u64, Rule>,
    module_ids: FxHashMap<ModuleFile, u32>,
    own_code: u64,
    /// How many unloads have been accounted for.
    unloads: u64,
}

impl Shared {
    pub(crate) fn new(own_code: u64, table: Table) -> Self {
        Self {
            table,
            python: Python::default(),
            has_changed: false,
            space: AddressSpace::default(),
            rules: FxHashMap::default(),
            module_ids: FxHashMap::default(),
            own_code,
            unloads: 0,
        }
    }

    pub(crate) fn known_rule(&self, address: u64) -> Option<Rule> {
        self.rules.get(&address).copied()
    }

    /// Gives `None` if the process may not look at itself.
    pub(crate) fn rule(&mut self, address: u64, host: &dyn Host) -> Option<Rule> {
        if let Some(rule) = self.known_rule(address) {
            return Some(rule);
        }
        let rule = match self.space.find(address)? {
            Code::Module(module) => {
                let rule = module.unwind_index.and_then(|index| Rule::from_table(index, address));
                let is_hidden = module.code.contains(&self.own_code);
                Rule { is_hidden, ..rule.unwrap_or(Rule::GUESS) }
            }
            Code::Generated => Rule::GUESS,
            Code::Missing => Rule::NO_CODE,
        };
        for start in std::mem::take(&mut self.space.added) {
            if let Some(module) = self.space.known(start) {
                self.has_changed |= self.python.consider(module, host);
            }
        }
        if self.rules.len() >= MAX_RULES {
            self.rules.clear();
        }
        self.rules.insert(address, rule);
        Some(rule)
    }

    /// Accounts for the libraries that the program has closed.
    pub(crate) fn catch_up(&mut self, unloads: u64) {
        if std::mem::replace(&mut self.unloads, unloads) != unloads {
            self.drop_unloaded();
        }
    }

    /// Whether the frames' modules are all still there. One may have gone without our being told.
    pub(crate) fn confirm_modules(&mut self, frames: &[NativeFrame]) -> bool {
        let mut modules =
            Vec::from_iter(frames.iter().filter_map(|it| self.space.known(it.address)));
        modules.sort_unstable_by_key(|module| module.code.start);
        modules.dedup_by_key(|module| module.code.start);
        let are_all_there = modules.iter().all(|module| module.is_in_memory());
        if !are_all_there {
            self.drop_unloaded();
        }
        are_all_there
    }

    fn drop_unloaded(&mut self) {
        if self.space.drop_unloaded() {
            self.rules.clear();
            self.table.forget_keys();
            self.python.drop_if_unloaded(&self.space);
            self.has_changed = true;
        }
    }

    /// The id of the walker's last walk.
    pub(crate) fn intern(
        &mut self,
        walker: &Walker,
        subject: Subject,
        host: &dyn Host,
    ) -> Option<u32> {
        let key = walker.key();
        if let Some(id) = self.table.find(key) {
            return Some(id);
        }
        if matches!(subject, Subject::CallingThread { .. }) && !walker.is_in_handler {
            self.has_changed |= self.python.verify(&walker.python, host);
        }
        let frames = self.merge(&walker.native, &walker.python, host);
        if frames.is_empty() {
            return None;
        }
        self.has_changed |= self.table.make_room(host);
        self.table.add(key, &frames, host)
    }

    /// Puts each Python frame just inside the native frame that evaluates it. Those whose native
    /// frame the walk did not reach come last.
    fn merge(
        &mut self,
        native: &[NativeFrame],
        python: &[PythonFrame],
        host: &dyn Host,
    ) -> Vec<Frame> {
        let mut frames = Vec::with_capacity(native.len() + python.len());
        let mut unplaced = python;
        for frame in native {
            let is_inside = |it: &PythonFrame| (frame.bottom..frame.top).contains(&it.evaluator);
            let count = unplaced.iter().rposition(is_inside).map_or(0, |last| last + 1);
            let (inside, rest) = unplaced.split_at(count);
            frames.extend(inside.iter().filter_map(|it| self.python.describe(it, host)));
            frames.push(self.describe(frame.address, host));
            unplaced = rest;
        }
        frames.extend(unplaced.iter().filter_map(|it| self.python.describe(it, host)));
        frames
    }

    fn describe(&mut self, address: u64, host: &dyn Host) -> Frame {
        let in_no_file = Frame::Native { module: 0, address };
        let Some(module) = self.space.known(address) else { return in_no_file };
        let id = match self.module_ids.get(&module.file) {
            Some(id) => *id,
            None if self.module_ids.len() >= MAX_MODULES => return in_no_file,
            None => {
                let id = self.module_ids.len() as u32 + 1;
                host.define_module(id, &module.file);
                self.module_ids.insert(module.file.clone(), id);
                id
            }
        };
        Frame::Native { module: id, address: address.wrapping_sub(module.bias) }
    }
}
