//! What each thread keeps, traced or not.

use std::cell::Cell;

pub(crate) struct Local {
    /// How many ranges the thread has pushed and not popped.
    pub(crate) level: Cell<i32>,
    /// It is in the real function, by way of our export, which has traced the call already.
    is_passing_through: Cell<bool>,
}

rocscope_core::thread_word! { pub(crate) fn local() -> &Local = "rocscope_marker_thread" }

impl Local {
    #[inline]
    pub(crate) fn is_passing_through(&self) -> bool {
        self.is_passing_through.get()
    }

    #[inline]
    pub(crate) fn pass_through<R>(&self, real: impl FnOnce() -> R) -> R {
        /// Another tool's callback in the real function may throw, or be cancelled.
        struct Restore<'a>(&'a Cell<bool>, bool);

        impl Drop for Restore<'_> {
            #[inline(always)]
            fn drop(&mut self) {
                self.0.set(self.1);
            }
        }

        let _restore = Restore(&self.is_passing_through, self.is_passing_through.replace(true));
        real()
    }
}
