//! Keeps a thread's cancellation from acting inside our code or a plugin's.
//!
//! A cancellation unwinds the thread from its next cancellation point, such as `write`. In our code
//! that would abandon locks, and abort the process at `catch_unwind`. Disabling cancellation around
//! our code takes two locked instructions, which cost more than a whole callback. So a thread starts
//! out *unshielded*, and disables nothing. The injected library interposes `pthread_cancel`, and the
//! cancelling thread first makes its target shield itself:
//!
//! 1. The canceller stores [`REQUESTED`] in the target's `cancel_mode`, and then loads the target's
//!    `activity`. The target stores its `activity`, and then loads `cancel_mode`. Each side needs a
//!    store-load fence. The canceller calls `membarrier`, so a compiler fence is enough in the target.
//! 2. If the target is outside, it will see `REQUESTED` at its next entry and disable cancellation.
//!    The canceller cancels it.
//! 3. If the target is inside, the canceller exchanges `REQUESTED` for [`DEFERRED`], and returns. The
//!    target cancels itself as it leaves. Neither thread ever waits for the other.
//!
//! If `pthread_cancel` does not come to us, as in a program that embeds the tracer, every thread is
//! always shielded.

use std::ffi::c_int;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr};

use super::{SharedState, is_protected, sanitizers, state};
use crate::os;
use crate::os::errno::Errno;

/// The thread is shielded, but may become unshielded.
const UNDECIDED: u8 = 0;
const UNSHIELDED: u8 = 1;
/// Another thread is about to cancel this one.
const REQUESTED: u8 = 2;
/// The thread has to cancel itself when it leaves the guard.
const DEFERRED: u8 = 3;
/// The thread has been cancelled, and is shielded for the rest of its life.
const SHIELDED: u8 = 4;

const PTHREAD_CANCEL_DISABLE: c_int = 1;

unsafe extern "C-unwind" {
    fn pthread_setcancelstate(state: c_int, previous: *mut c_int) -> c_int;
}

/// The type of `pthread_cancel`. It unwinds if a thread cancels itself asynchronously.
pub type CancelFunction = unsafe extern "C-unwind" fn(libc::pthread_t) -> c_int;

static MAY_BE_UNSHIELDED: AtomicBool = AtomicBool::new(false);
/// The C library's `pthread_cancel`. It is stored before any cancellation is deferred.
static REAL_CANCEL: AtomicPtr<()> = AtomicPtr::new(std::ptr::null_mut());

/// Declares that all of the program's calls to `pthread_cancel` come to [`cancel`].
pub fn expect_all_cancellations() {
    MAY_BE_UNSHIELDED.store(!sanitizers::is_any_present(), Relaxed);
}

#[inline(always)]
pub(super) fn is_unshielded() -> bool {
    state().shared.cancel_mode.load(Relaxed) == UNSHIELDED
}

/// While a shield is raised, cancellation is disabled and sanitizers ignore the thread.
pub(super) struct Shield {
    previous_state: c_int,
}

impl Shield {
    pub(super) fn raise() -> Self {
        let mut previous_state = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut previous_state) };
        sanitizers::begin_ignoring();
        Self { previous_state }
    }

    /// Raises a shield, unless the thread can become unshielded instead.
    #[cold]
    #[inline(never)]
    pub(super) fn raise_if_needed() -> Option<Self> {
        let mode = &state().shared.cancel_mode;
        let is_unshielded = MAY_BE_UNSHIELDED.load(Relaxed)
            && mode.compare_exchange(UNDECIDED, UNSHIELDED, SeqCst, SeqCst).is_ok();
        if is_unshielded { None } else { Some(Self::raise()) }
    }

    pub(super) fn lower(self) {
        sanitizers::end_ignoring();
        // SAFETY: the state is one that the C library gave, and the pointer is to a live integer.
        unsafe { pthread_setcancelstate(self.previous_state, &mut 0) };
    }
}

/// Lowers the shield of a thread that has left a guard, and carries out a deferred cancellation.
#[cold]
#[inline(never)]
pub(super) fn leave(shield: Option<Shield>, is_still_protected: bool) {
    if let Some(shield) = shield {
        shield.lower();
    }
    let mode = &state().shared.cancel_mode;
    if is_still_protected || !matches!(mode.load(Relaxed), REQUESTED | DEFERRED) {
        return;
    }
    if mode.swap(SHIELDED, SeqCst) == DEFERRED {
        // SAFETY: `cancel` stored a function of this type before it deferred the cancellation.
        unsafe {
            let real = std::mem::transmute::<*mut (), CancelFunction>(REAL_CANCEL.load(SeqCst));
            real(libc::pthread_self());
        }
    }
}

/// Cancels a thread by `real`, or has the thread cancel itself as soon as it leaves the tracer.
///
/// # Safety
/// The thread exists, as `pthread_cancel` requires, and `real` is that function.
pub unsafe fn cancel(thread: libc::pthread_t, real: CancelFunction) -> c_int {
    REAL_CANCEL.store(real as *mut (), SeqCst);
    // SAFETY: the caller guarantees that the thread exists. It cannot act on this cancellation,
    // and so end, before `try_defer` has made its last access.
    if try_defer(unsafe { shared_state_of(thread) }) {
        return 0;
    }
    // SAFETY: the caller meets the function's requirement.
    unsafe { real(thread) }
}

/// Makes the target shield itself from now on. Returns whether it is inside, and will cancel itself.
fn try_defer(target: &SharedState) -> bool {
    let request = |mode| match mode {
        UNDECIDED => Some(SHIELDED),
        UNSHIELDED => Some(REQUESTED),
        _ => None,
    };
    let (Ok(before) | Err(before)) = target.cancel_mode.fetch_update(SeqCst, SeqCst, request);
    if before != UNSHIELDED && before != REQUESTED {
        return before == DEFERRED;
    }
    let _errno = Errno::of_this_thread().save();
    os::prepare_fence();
    os::fence_all_threads();
    is_protected(target.activity.load(SeqCst))
        && target.cancel_mode.compare_exchange(REQUESTED, DEFERRED, SeqCst, SeqCst) != Err(SHIELDED)
}

/// # Safety
/// The thread exists for as long as the result is used.
unsafe fn shared_state_of<'a>(thread: libc::pthread_t) -> &'a SharedState {
    let own = std::ptr::from_ref(&state().shared).expose_provenance();
    // SAFETY: a `pthread_t` is the address of the thread's control block, and initial-exec storage
    // lies at the same offset from that block in every thread. `SharedState` holds only atomics.
    unsafe {
        let offset = own.wrapping_sub(libc::pthread_self() as usize);
        &*std::ptr::with_exposed_provenance((thread as usize).wrapping_add(offset))
    }
}
