//! What one thread keeps for its captures: its caches, and the frames of its last walk.

use crate::PythonReads;
use crate::hash::{Hash, slot};
use crate::memory::{Memory, OwnStack};
use crate::native::{self, NativeFrame, Registers, RuleCache};
use crate::python::{Interpreter, PythonFrame};
use crate::rule::Rule;

/// A thread remembers the ids of `1 << ID_BITS` stacks, in 8 KiB.
const ID_BITS: u32 = 9;

/// Whose stack is walked.
#[derive(Clone, Copy)]
pub(crate) enum Subject {
    CallingThread {
        skip_below: u64,
    },
    /// By its `pthread_t`.
    OtherThread(u64),
}

/// One thread's state for capturing stacks. It takes about 48 KiB.
pub struct Walker {
    /// The version of the [`Stacks`](crate::Stacks) that the caches are valid for.
    pub(crate) version: [u64; 2],
    pub(crate) interpreter: Option<Interpreter>,
    pub(crate) native: Vec<NativeFrame>,
    pub(crate) python: Vec<PythonFrame>,
    /// The last walk crossed a signal handler's frame, so the interpreter may be in any state.
    pub(crate) is_in_handler: bool,
    memory: Memory,
    own_stack: OwnStack,
    rules: RuleCache,
    ids: Vec<(u64, u32)>,
}

impl Default for Walker {
    fn default() -> Self {
        Self {
            version: [0; 2],
            interpreter: None,
            native: Vec::with_capacity(64),
            python: Vec::new(),
            is_in_handler: false,
            memory: Memory::new(),
            own_stack: OwnStack::default(),
            rules: RuleCache::new(),
            ids: vec![(0, 0); 1 << ID_BITS],
        }
    }
}

impl Walker {
    /// Makes it fit for another thread. It keeps its caches.
    pub fn reset(&mut self) {
        self.own_stack = OwnStack::default();
    }

    pub(crate) fn clear_caches(&mut self) {
        self.rules.clear();
        self.ids.fill((0, 0));
    }

    /// Gives `None` if `find_rule` lacked a rule.
    #[inline]
    pub(crate) fn walk_native(
        &mut self,
        registers: Registers,
        subject: Subject,
        find_rule: &mut dyn FnMut(u64) -> Option<Rule>,
    ) -> Option<()> {
        match subject {
            Subject::CallingThread { .. } => {
                let own_stack = self.own_stack.reaching(registers.stack);
                // SAFETY: `Stacks::capture` requires that the walker is the calling thread's, whose
                // stack stays mapped while it runs.
                unsafe { self.memory.begin_trusting(own_stack) };
            }
            Subject::OtherThread(_) => self.memory.begin_checked(),
        }
        let Self { memory, rules, native, .. } = self;
        self.is_in_handler = native::walk(registers, memory, rules, find_rule, native)?;
        if let Subject::CallingThread { skip_below: skip_below @ 1.. } = subject {
            let skipped = self.native.iter().take_while(|frame| frame.top <= skip_below).count();
            self.native.drain(..skipped);
        }
        Some(())
    }

    #[inline]
    pub(crate) fn walk_python(&mut self, subject: Subject, reads: PythonReads) {
        self.python.clear();
        let Some(interpreter) = &self.interpreter else { return };
        let Self { memory, python, .. } = self;
        match subject {
            Subject::CallingThread { .. } => {
                interpreter.walk_calling_thread(reads, self.is_in_handler, memory, python);
            }
            Subject::OtherThread(thread) => interpreter.walk_other_thread(thread, memory, python),
        }
    }

    /// The hash of the last walk's frames.
    #[inline]
    pub(crate) fn key(&self) -> u64 {
        let native = self.native.iter().map(|frame| frame.address);
        let python = self.python.iter().map(|frame| frame.key);
        native.chain(python).fold(Hash::EMPTY, Hash::word).0
    }

    #[inline]
    pub(crate) fn cached_id(&self, key: u64) -> Option<u32> {
        let (cached_key, id) = self.ids[slot(key, ID_BITS)];
        (cached_key == key && id != 0).then_some(id)
    }

    pub(crate) fn cache_id(&mut self, key: u64, id: u32) {
        self.ids[slot(key, ID_BITS)] = (key, id);
    }
}
