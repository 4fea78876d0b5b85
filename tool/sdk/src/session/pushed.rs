//! The external ids that a tool has pushed. It may push for any thread, so the tracer's stacks will not do.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::lock;

pub(crate) struct Pushed {
    /// By thread. None is empty.
    stacks: Mutex<BTreeMap<u64, Vec<u64>>>,
    has_any: AtomicBool,
    main_thread: u64,
}

impl Pushed {
    pub(super) fn new() -> Self {
        let main_thread = std::process::id().into();
        Self { stacks: Mutex::default(), has_any: AtomicBool::new(false), main_thread }
    }

    pub(crate) fn push(&self, thread: u64, id: u64) {
        let mut stacks = lock(&self.stacks);
        stacks.entry(thread).or_default().push(id);
        self.has_any.store(true, Relaxed);
    }

    pub(crate) fn pop(&self, thread: u64) -> Option<u64> {
        let mut stacks = lock(&self.stacks);
        let stack = stacks.get_mut(&thread)?;
        let id = stack.pop();
        if stack.is_empty() {
            stacks.remove(&thread);
            self.has_any.store(!stacks.is_empty(), Relaxed);
        }
        id
    }

    /// The thread's latest id, or else the main thread's, or else 0.
    #[inline]
    pub(crate) fn latest(&self, thread: u32) -> u64 {
        if self.has_any.load(Relaxed) { self.look_up(thread.into()).unwrap_or(0) } else { 0 }
    }

    fn look_up(&self, thread: u64) -> Option<u64> {
        let stacks = lock(&self.stacks);
        stacks.get(&thread).or_else(|| stacks.get(&self.main_thread))?.last().copied()
    }
}
