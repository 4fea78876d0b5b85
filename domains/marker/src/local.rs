//! What each thread keeps, traced or not. It is one value, as each look-up of one costs a call.

use std::cell::Cell;

pub(crate) struct Local {
    /// How many ranges the thread has pushed and not popped.
    pub(crate) level: Cell<i32>,
    /// It is in the real function, by way of our export, which has traced the call already.
    is_passing_through: Cell<bool>,
}

thread_local! {
    static LOCAL: Local = const { Local { level: Cell::new(0), is_passing_through: Cell::new(false) } };
}

impl Local {
    #[inline(always)]
    pub(crate) fn with<R>(body: impl FnOnce(&Self) -> R) -> R {
        let local = LOCAL.with(std::ptr::from_ref);
        // SAFETY: the value has no destructor, so it lasts as long as the thread.
        body(unsafe { &*local })
    }

    #[inline]
    pub(crate) fn is_passing_through(&self) -> bool {
        self.is_passing_through.get()
    }

    #[inline]
    pub(crate) fn pass_through<R>(&self, real: impl FnOnce() -> R) -> R {
        let before = self.is_passing_through.replace(true);
        let result = real();
        self.is_passing_through.set(before);
        result
    }
}
