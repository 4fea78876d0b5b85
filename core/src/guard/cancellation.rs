//! Keeps a thread's cancellation from acting in our code or in a plugin's.
//!
//! A cancellation unwinds the thread from its next cancellation point, such as `write`. In our code
//! that would abandon locks, and abort where it met `catch_unwind`. Disabling cancellation around
//! that code takes two locked instructions, which cost more than a whole callback does. So a thread
//! starts out *carefree*, and disables nothing. The injected library stands in front of
//! `pthread_cancel`, and the cancelling thread makes its target careful first:
//!
//! 1. The canceller stores [`ASKED`] in the target's `care`, and then loads the target's `activity`.
//!    The target stores its `activity`, and then loads `care`. Each side needs a store-load fence.
//!    The canceller calls `membarrier`, so a compiler fence is enough in the target.
//! 2. If the target is outside, it will see `ASKED` when it next comes in, and disable cancellation.
//!    The canceller cancels it.
//! 3. If the target is inside, the canceller exchanges `ASKED` for [`HANDED_OVER`], and returns. The
//!    target cancels itself as it leaves. Neither thread ever waits for the other.
//!
//! Where `pthread_cancel` does not come to us, as in a program that embeds the tracer, no thread is
//! ever carefree.

use std::ffi::c_int;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr};

use super::{Presence, is_protected, sanitizers, state};
use crate::os;

/// The thread takes care, but may become carefree.
const UNDECIDED: u8 = 0;
const CAREFREE: u8 = 1;
/// Another thread is about to cancel it.
const ASKED: u8 = 2;
/// It is to cancel itself when it leaves the guard.
const HANDED_OVER: u8 = 3;
/// It has been cancelled, and takes care for the rest of its life.
const CAREFUL: u8 = 4;

const PTHREAD_CANCEL_DISABLE: c_int = 1;

unsafe extern "C-unwind" {
    fn pthread_setcancelstate(state: c_int, previous: *mut c_int) -> c_int;
}

/// The type of `pthread_cancel`. It unwinds if a thread cancels itself asynchronously.
pub type CancelFunction = unsafe extern "C-unwind" fn(libc::pthread_t) -> c_int;

static MAY_BE_CAREFREE: AtomicBool = AtomicBool::new(false);
/// The C library's `pthread_cancel`. It is stored before any cancellation is handed over.
static REAL_CANCEL: AtomicPtr<()> = AtomicPtr::new(std::ptr::null_mut());

/// Says that the program's calls of `pthread_cancel` all come to [`cancel`].
pub fn expect_all_cancellations() {
    MAY_BE_CAREFREE.store(!sanitizers::is_any_present(), Relaxed);
}

#[inline(always)]
pub(super) fn is_carefree() -> bool {
    state().presence.care.load(Relaxed) == CAREFREE
}

/// A stretch in which cancellation is disabled, and sanitizers look away.
pub(super) struct Care {
    previous_state: c_int,
}

impl Care {
    pub(super) fn begin() -> Self {
        let mut previous_state = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut previous_state) };
        sanitizers::begin_ignoring();
        Self { previous_state }
    }

    /// Begins one, unless the thread can become carefree instead.
    #[cold]
    #[inline(never)]
    pub(super) fn if_needed() -> Option<Self> {
        let care = &state().presence.care;
        let is_carefree = MAY_BE_CAREFREE.load(Relaxed)
            && care.compare_exchange(UNDECIDED, CAREFREE, SeqCst, SeqCst).is_ok();
        (!is_carefree).then(Self::begin)
    }

    pub(super) fn end(self) {
        sanitizers::end_ignoring();
        // SAFETY: the state is one that the C library gave, and the pointer is to a live integer.
        unsafe { pthread_setcancelstate(self.previous_state, &mut 0) };
    }
}

/// The thread has left a guard, and is not carefree.
#[cold]
#[inline(never)]
pub(super) fn leave(care: Option<Care>, is_still_protected: bool) {
    if let Some(care) = care {
        care.end();
    }
    let care = &state().presence.care;
    if is_still_protected || ![ASKED, HANDED_OVER].contains(&care.load(Relaxed)) {
        return;
    }
    if care.swap(CAREFUL, SeqCst) == HANDED_OVER {
        // SAFETY: `cancel` stored a function of this type before it handed the cancellation over.
        unsafe {
            let real = std::mem::transmute::<*mut (), CancelFunction>(REAL_CANCEL.load(SeqCst));
            real(libc::pthread_self());
        }
    }
}

/// Cancels a thread by `real`, or has the thread do so itself as soon as it leaves the tracer.
///
/// # Safety
/// The thread exists, as `pthread_cancel` requires, and `real` is that function.
pub unsafe fn cancel(thread: libc::pthread_t, real: CancelFunction) -> c_int {
    REAL_CANCEL.store(real as *mut (), SeqCst);
    // SAFETY: the caller guarantees that the thread exists. It cannot act on this cancellation,
    // and so end, before `hand_over` has made its last access.
    if hand_over(unsafe { presence_of(thread) }) {
        return 0;
    }
    // SAFETY: the caller meets the function's requirement.
    unsafe { real(thread) }
}

/// Makes a thread careful. Returns whether it is inside, and will cancel itself.
fn hand_over(target: &Presence) -> bool {
    let ask = |care| match care {
        UNDECIDED => Some(CAREFUL),
        CAREFREE => Some(ASKED),
        _ => None,
    };
    let (Ok(before) | Err(before)) = target.care.fetch_update(SeqCst, SeqCst, ask);
    if before != CAREFREE && before != ASKED {
        return before == HANDED_OVER;
    }
    let _errno = os::SavedErrno::new();
    os::prepare_fence();
    os::fence_all_threads();
    is_protected(target.activity.load(SeqCst))
        && target.care.compare_exchange(ASKED, HANDED_OVER, SeqCst, SeqCst) != Err(CAREFUL)
}

/// # Safety
/// The thread exists for as long as the result is used.
unsafe fn presence_of<'a>(thread: libc::pthread_t) -> &'a Presence {
    let own = std::ptr::from_ref(&state().presence).expose_provenance();
    // SAFETY: a `pthread_t` is the address of the thread's control block, and initial-exec storage
    // lies at the same offset from that block in every thread. `Presence` holds only atomics.
    unsafe {
        let offset = own.wrapping_sub(libc::pthread_self() as usize);
        &*std::ptr::with_exposed_provenance((thread as usize).wrapping_add(offset))
    }
}
