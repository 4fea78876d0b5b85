//! The state that each thread keeps, whether or not it is traced.

use std::cell::Cell;

pub(crate) struct ThreadState {
    /// How many ranges the thread has pushed and not popped.
    level: Cell<i32>,
    is_in_real_function: Cell<bool>,
    /// The index plus one of the old library's copy that the latest call went through, or else 0.
    old_copy: Cell<u8>,
}

// SAFETY: all fields are cells of plain values, for which zero is valid.
unsafe impl rocscope_core::os::tls::ThreadWord for ThreadState {}

rocscope_core::thread_word! { pub(crate) fn thread_state() -> &ThreadState = "rocscope_marker_thread" }

impl ThreadState {
    /// Counts a push, and returns the new range's level. The outermost level is 0.
    #[inline(always)]
    pub(crate) fn push_level(&self) -> i32 {
        self.level.replace(self.level.get().saturating_add(1))
    }

    /// Counts a pop, and returns the level of the range that it ends, or -1 if there is none.
    #[inline(always)]
    pub(crate) fn pop_level(&self) -> i32 {
        let level = self.level.get() - 1;
        self.level.set(level.max(0));
        level
    }

    pub(crate) fn old_copy(&self) -> Option<usize> {
        usize::from(self.old_copy.get()).checked_sub(1)
    }

    pub(crate) fn set_old_copy(&self, copy: Option<usize>) {
        self.old_copy.set(copy.map_or(0, |copy| copy as u8 + 1));
    }

    /// Whether one of our exports has called the real function. The export has traced that call, so
    /// the real library's table or callback must not trace it again.
    #[inline]
    pub(crate) fn is_in_real_function(&self) -> bool {
        self.is_in_real_function.get()
    }

    #[inline]
    pub(crate) fn call_real_function<R>(&self, real: impl FnOnce() -> R) -> R {
        /// Another tool's callback in the real function may throw, or its thread may be cancelled.
        struct Restore<'a> {
            flag: &'a Cell<bool>,
            previous: bool,
        }

        impl Drop for Restore<'_> {
            #[inline(always)]
            fn drop(&mut self) {
                self.flag.set(self.previous);
            }
        }

        let previous = self.is_in_real_function.replace(true);
        let _restore = Restore { flag: &self.is_in_real_function, previous };
        real()
    }
}
