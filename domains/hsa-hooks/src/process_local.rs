//! A static that a forked child does not share with its parent.

use std::sync::OnceLock;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use rocscope_core::Tracer;

/// A value that each process makes at its first use, and never frees. A child that is forked after a
/// shut-down may start the runtime again. Its parent's value would then name a thread that does not
/// exist, and slots in the parent's files.
///
/// It is [`Tracer::local`] with a cache in front, for the launch path.
pub struct ProcessLocal<T>(AtomicPtr<Owned<T>>);

#[derive(Default)]
struct Owned<T> {
    owner: OnceLock<&'static Tracer>,
    value: T,
}

impl<T: Default + Send + Sync + 'static> ProcessLocal<T> {
    /// A static that has no value yet.
    #[expect(clippy::new_without_default, reason = "it is only of use in a static")]
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    /// The value of the process that has this tracer.
    #[inline(always)]
    pub fn of(&self, tracer: &'static Tracer) -> &'static T {
        // SAFETY: the pointer is null, or to a value that is never freed.
        let cached: Option<&'static Owned<T>> = unsafe { self.0.load(Acquire).as_ref() };
        let is_ours =
            |owned: &&Owned<T>| owned.owner.get().is_some_and(|owner| std::ptr::eq(*owner, tracer));
        &cached.filter(is_ours).unwrap_or_else(|| self.look_up(tracer)).value
    }

    #[cold]
    fn look_up(&self, tracer: &'static Tracer) -> &'static Owned<T> {
        let owned: &'static Owned<T> = tracer.local();
        owned.owner.get_or_init(|| tracer);
        self.0.store(std::ptr::from_ref(owned).cast_mut(), Release);
        owned
    }
}
