//! What the calling thread is doing with RCCL: whether it is inside a function, and inside a group.

use std::cell::Cell;

thread_local! {
    /// The thread is in one of the functions that we hook. RCCL builds some of them out of others.
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
    static GROUP_DEPTH: Cell<u32> = const { Cell::new(0) };
    /// The correlation id of the outermost `ncclGroupStart`.
    static GROUP_ID: Cell<u64> = const { Cell::new(0) };
}

/// Tells a thread from all other live ones.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ThreadKey(usize);

impl ThreadKey {
    pub(crate) fn current() -> Self {
        IS_INSIDE.with(|variable| Self(std::ptr::from_ref(variable).addr()))
    }
}

/// Whether the calling thread is in a hooked function, so that a call is RCCL's own.
pub(crate) fn is_inside() -> bool {
    IS_INSIDE.get()
}

/// Calls one of RCCL's functions.
pub(crate) fn inside<R>(function: impl FnOnce() -> R) -> R {
    /// RCCL is C++, and may throw.
    struct Restore(bool);

    impl Drop for Restore {
        fn drop(&mut self) {
            IS_INSIDE.set(self.0);
        }
    }

    let _restore = Restore(IS_INSIDE.replace(true));
    function()
}

/// The id of the calling thread's outermost group, if it is in one.
pub(crate) fn group_id() -> Option<u64> {
    (GROUP_DEPTH.get() > 0).then(|| GROUP_ID.get())
}

/// Enters a group that the call with this id has started.
pub(crate) fn enter_group(call_id: u64) {
    if GROUP_DEPTH.get() == 0 {
        GROUP_ID.set(call_id);
    }
    GROUP_DEPTH.set(GROUP_DEPTH.get() + 1);
}

/// Leaves a group, and returns whether that was the outermost.
pub(crate) fn leave_group() -> bool {
    let depth = GROUP_DEPTH.get();
    GROUP_DEPTH.set(depth.saturating_sub(1));
    depth == 1
}
