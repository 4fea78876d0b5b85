//! Locks and counters that need no atomic instruction while only one thread launches GPU work.
//!
//! A launch takes two or three locks and adds to two counters. As locked instructions those cost more
//! than all the rest of tracing it. But most programs launch from one thread, or from one at a time for
//! long stretches. So each thread has a *permit*, which says how it may update these words:
//!
//! | Permit | The thread updates a word | Meanwhile the other threads have |
//! |---|---|---|
//! | exclusive | by a plain instruction | no permit |
//! | shared | by a locked instruction | a shared permit, or none |
//! | none | after it has asked the [`Bias`] for one | |
//!
//! The first thread to ask gets the exclusive permit. When a second asks, both get shared ones. A thread
//! that has launched many kernels in a row claims the exclusive permit again. Taking a permit away costs a
//! `membarrier` call, so the run that this needs grows each time.

use std::arch::asm;
use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use crate::os::atomic::AtomicWord;
use crate::os::lock;

const NONE: u32 = 0;
const SHARED: u32 = 1;
const EXCLUSIVE: u32 = 2;

/// The run of launches after which a thread first claims the exclusive permit.
const SHORTEST_RUN: u64 = 256;
/// The run doubles with each claim, up to this. Two `membarrier` calls are nothing beside so many launches.
const LONGEST_RUN: u64 = 1 << 16;

/// A thread that finds a lock taken spins this often, which is longer than a launch holds it. After that
/// the holder has lost its processor, or is in the driver.
const SPINS: u32 = 200;
const FIRST_NAP: Duration = Duration::from_micros(10);
const LONGEST_NAP: Duration = Duration::from_millis(1);

/// One thread's permit, and the handshake by which another thread takes it away.
///
/// The thread stores `is_updating`, and then loads `permit`. `revoke_all` stores `permit`, and then loads
/// `is_updating`. Each side needs a store-load fence. The revoker's fence acts on all threads, so a
/// compiler fence is enough for an update.
#[derive(Default)]
struct Handshake<Word> {
    permit: Word,
    is_updating: Word,
}

impl<Word: AtomicWord> Handshake<Word> {
    /// Runs one of the two updates, as the permit says, or neither. An update never waits.
    #[inline(always)]
    fn try_update<R>(&self, plain: impl FnOnce() -> R, locked: impl FnOnce() -> R) -> Option<R> {
        // A signal handler may interrupt an update with one of its own.
        let was_updating = self.is_updating.load(Relaxed);
        self.is_updating.store(1, Relaxed);
        Word::light_fence();
        let permit = self.permit.load(Acquire);
        let result = if permit == EXCLUSIVE {
            Some(plain())
        } else {
            std::hint::cold_path();
            (permit == SHARED).then(locked)
        };
        self.is_updating.store(was_updating, Release);
        result
    }

    fn grant(&self, permit: u32) {
        self.permit.store(permit, Release);
    }

    /// Returns once none of these threads is updating a word, or can begin to.
    fn revoke_all<'a>(threads: impl Iterator<Item = &'a Self> + Clone)
    where
        Word: 'a,
    {
        for thread in threads.clone() {
            thread.permit.store(NONE, Relaxed);
        }
        Word::heavy_fence();
        for thread in threads {
            while !Word::wait_until(Duration::from_secs(1), || {
                thread.is_updating.load(Acquire) == 0
            }) {}
        }
    }
}

/// What the bias keeps for one thread. It is never freed, and passes on with the thread's other state.
pub(crate) struct Participant {
    bias: &'static Bias,
    handshake: Handshake<AtomicU32>,
    /// The last number that the thread took by [`BiasedCounter::next_and_claim`] with a shared permit.
    last_number: AtomicU64,
    /// How many numbers in a row it has taken up to that one.
    run: AtomicU64,
}

impl Participant {
    pub(crate) fn new(bias: &'static Bias) -> Self {
        Self {
            bias,
            handshake: Handshake::default(),
            last_number: AtomicU64::new(0),
            run: AtomicU64::new(0),
        }
    }

    /// # Safety
    /// No other thread uses this participant while the calling thread has the result.
    #[inline(always)]
    pub(crate) unsafe fn permit(&'static self) -> Permit {
        Permit { participant: self, _not_send: PhantomData }
    }
}

/// Decides which threads of a process have which permits.
#[derive(Default)]
pub struct Bias {
    holders: Mutex<Holders>,
    /// How many times a thread has claimed the exclusive permit.
    claims: AtomicU32,
    visitor: OnceLock<Participant>,
}

#[derive(Default)]
struct Holders {
    /// If there is one, `shared` is empty.
    exclusive: Option<&'static Participant>,
    shared: Vec<&'static Participant>,
}

impl Bias {
    /// A permit for rare work that is not a launch. Each update by it costs a `membarrier` call, and leaves
    /// the launching thread its exclusive permit.
    pub fn visitor(&'static self) -> Permit {
        let participant = self.visitor.get_or_init(|| Participant::new(self));
        // Many threads can use this participant, because it is never granted anything.
        Permit { participant, _not_send: PhantomData }
    }

    /// Updates a word for a thread that has found no permit, and grants it one unless it is a visitor.
    #[cold]
    fn update_without_permit<R>(
        &self,
        asker: &'static Participant,
        locked: impl FnOnce() -> R,
    ) -> R {
        let mut holders = lock(&self.holders);
        // A visitor may have given the permit back since the thread looked.
        if asker.handshake.permit.load(Relaxed) != NONE {
            return locked();
        }
        let owner = holders.exclusive;
        if let Some(owner) = owner {
            Handshake::revoke_all(std::iter::once(&owner.handshake));
        }
        let result = locked();
        if self.visitor.get().is_some_and(|visitor| std::ptr::eq(visitor, asker)) {
            if let Some(owner) = owner {
                owner.handshake.grant(EXCLUSIVE);
            }
        } else if owner.is_none() && holders.shared.is_empty() {
            holders.exclusive = Some(asker);
            asker.handshake.grant(EXCLUSIVE);
        } else {
            holders.exclusive = None;
            for participant in owner.into_iter().chain([asker]) {
                holders.shared.push(participant);
                participant.handshake.grant(SHARED);
            }
        }
        result
    }

    /// Counts a number that a thread has taken with a shared permit, and gives it the exclusive permit
    /// after a long enough run.
    #[inline(never)]
    fn count_run(&self, thread: &'static Participant, number: u64) {
        let is_in_a_row = thread.last_number.load(Relaxed) + 1 == number;
        let run = if is_in_a_row { thread.run.load(Relaxed) + 1 } else { 1 };
        thread.last_number.store(number, Relaxed);
        thread.run.store(run, Relaxed);
        let doublings = self.claims.load(Relaxed).min((LONGEST_RUN / SHORTEST_RUN).ilog2());
        if run >= SHORTEST_RUN << doublings {
            thread.run.store(0, Relaxed);
            self.claim(thread);
        }
    }

    #[cold]
    fn claim(&self, thread: &'static Participant) {
        let mut holders = lock(&self.holders);
        if thread.handshake.permit.load(Relaxed) != SHARED {
            return;
        }
        self.claims.fetch_add(1, Relaxed);
        let others = holders.shared.iter().filter(|other| !std::ptr::eq(**other, thread));
        Handshake::revoke_all(others.map(|other| &other.handshake));
        holders.shared.clear();
        holders.exclusive = Some(thread);
        thread.handshake.grant(EXCLUSIVE);
    }
}

/// The calling thread's right to update biased words. All the permits of a process come from one
/// [`Bias`], which is its tracer's.
#[derive(Clone, Copy)]
pub struct Permit {
    participant: &'static Participant,
    _not_send: PhantomData<*const ()>,
}

impl Permit {
    #[inline(always)]
    fn update<R>(self, plain: impl FnOnce() -> R, locked: impl FnOnce() -> R + Copy) -> R {
        let updated = self.participant.handshake.try_update(plain, locked);
        updated.unwrap_or_else(|| {
            self.participant.bias.update_without_permit(self.participant, locked)
        })
    }
}

/// A counter that launches take numbers from.
#[derive(Default)]
pub struct BiasedCounter(AtomicU64);

impl BiasedCounter {
    /// Adds one, and returns the new count.
    #[inline(always)]
    pub fn next(&self, permit: Permit) -> u64 {
        permit.update(|| self.add_plainly(), || self.0.fetch_add(1, Relaxed)) + 1
    }

    /// The same for the one counter that every launch takes a number from. A thread whose numbers have
    /// long been consecutive is the only one that launches, and claims the exclusive permit.
    #[inline(always)]
    pub fn next_and_claim(&self, permit: Permit) -> u64 {
        let plain = || (self.add_plainly() + 1, false);
        let (number, is_shared) = permit.update(plain, || (self.0.fetch_add(1, Relaxed) + 1, true));
        if is_shared {
            permit.participant.bias.count_run(permit.participant, number);
        }
        number
    }

    /// Starts again from 0. No thread may be counting.
    pub fn reset(&self) {
        self.0.store(0, Relaxed);
    }

    /// Returns the count before. It is one instruction, so a signal handler cannot come in between.
    #[inline(always)]
    fn add_plainly(&self) -> u64 {
        let mut before: u64 = 1;
        // SAFETY: the pointer is to a live atomic word, which the instruction reads and writes whole.
        unsafe {
            asm!("xadd [{}], {}", in(reg) self.0.as_ptr(), inout(reg) before, options(nostack))
        };
        before
    }
}

/// A lock that is held for a moment. It is released by a store, so a thread that has to wait polls it.
#[derive(Default)]
pub struct BiasedLock<T> {
    is_taken: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: only the one guard reaches the value, and the lock's word orders one guard after the last.
unsafe impl<T: Send> Sync for BiasedLock<T> {}

impl<T> BiasedLock<T> {
    /// Creates a lock that nobody holds.
    pub fn new(value: T) -> Self {
        Self { is_taken: AtomicU32::new(0), value: UnsafeCell::new(value) }
    }

    /// Waits for the lock, and takes it.
    #[inline(always)]
    pub fn lock(&self, permit: Permit) -> BiasedGuard<'_, T> {
        if !self.try_take(permit) {
            self.wait_and_take(permit);
        }
        BiasedGuard { lock: self, _value: PhantomData }
    }

    #[inline(always)]
    fn try_take(&self, permit: Permit) -> bool {
        // A signal handler that comes between the load and the store has released the lock again.
        let plain = || {
            let is_free = self.is_taken.load(Acquire) == 0;
            if is_free {
                self.is_taken.store(1, Relaxed);
            }
            is_free
        };
        permit.update(plain, || self.is_taken.compare_exchange(0, 1, Acquire, Relaxed).is_ok())
    }

    #[cold]
    fn wait_and_take(&self, permit: Permit) {
        let mut nap = FIRST_NAP;
        loop {
            for _ in 0..SPINS {
                if self.is_taken.load(Relaxed) == 0 && self.try_take(permit) {
                    return;
                }
                std::hint::spin_loop();
            }
            // A yield would never let a holder of lower priority run.
            std::thread::sleep(nap);
            nap = (2 * nap).min(LONGEST_NAP);
        }
    }
}

/// A [`BiasedLock`] that is held.
pub struct BiasedGuard<'a, T> {
    lock: &'a BiasedLock<T>,
    _value: PhantomData<&'a mut T>,
}

impl<T> Deref for BiasedGuard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: this guard holds the lock.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for BiasedGuard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this guard holds the lock, and is borrowed uniquely.
        unsafe { &mut *self.lock.value.get() }
    }
}

impl<T> Drop for BiasedGuard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.lock.is_taken.store(0, Release);
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use loom::sync::Arc;

    use super::*;

    fn permit_of(bias: &'static Bias) -> Permit {
        // SAFETY: the participant is new, and a permit cannot leave its thread.
        unsafe { Box::leak(Box::new(Participant::new(bias))).permit() }
    }

    /// A permit from a bias of its own.
    pub(crate) fn permit() -> Permit {
        permit_of(Box::leak(Box::default()))
    }

    #[test]
    fn loom_no_update_overlaps_one_that_follows_a_revocation() {
        /// Loom fails the model if two accesses to the cell are not ordered.
        #[derive(Default)]
        struct Model {
            owner: Handshake<loom::sync::atomic::AtomicU32>,
            count: loom::cell::UnsafeCell<u32>,
        }
        // SAFETY: the handshake orders the accesses to the cell, which is what the model checks.
        unsafe impl Sync for Model {}

        loom::model(|| {
            let model = Arc::new(Model::default());
            // SAFETY: as for `Sync`.
            let add = |model: &Model| model.count.with_mut(|count| unsafe { *count += 1 });
            model.owner.grant(EXCLUSIVE);
            let for_owner = model.clone();
            let owner = loom::thread::spawn(move || {
                let try_add = || for_owner.owner.try_update(|| add(&for_owner), || unreachable!());
                u32::from(try_add().is_some()) + u32::from(try_add().is_some())
            });
            Handshake::revoke_all(std::iter::once(&model.owner));
            add(&model);
            model.owner.grant(EXCLUSIVE);
            let added = owner.join().unwrap();
            // SAFETY: the other thread has ended.
            assert_eq!(model.count.with(|count| unsafe { *count }), added + 1);
        });
    }

    #[test]
    fn a_second_thread_ends_the_exclusive_permit_and_a_long_run_wins_it_back() {
        let bias = Box::leak(Box::default());
        let permits = [permit_of(bias), permit_of(bias)];
        let held = || permits.map(|permit| permit.participant.handshake.permit.load(Relaxed));
        let counter = BiasedCounter::default();
        let count = |permit, times| (0..times).map(|_| counter.next_and_claim(permit)).last();

        count(permits[0], 1);
        count(bias.visitor(), 1);
        assert_eq!(held(), [EXCLUSIVE, NONE]);
        count(permits[1], SHORTEST_RUN - 1);
        assert_eq!(held(), [SHARED, SHARED]);
        count(permits[1], 1);
        assert_eq!(held(), [NONE, EXCLUSIVE]);
        count(permits[0], SHORTEST_RUN);
        assert_eq!(held(), [SHARED, SHARED]);
        assert_eq!(count(permits[0], SHORTEST_RUN), Some(2 + 3 * SHORTEST_RUN));
        assert_eq!(held(), [EXCLUSIVE, NONE]);
    }

    #[test]
    fn threads_and_visitors_lose_no_update_while_the_permit_changes_hands() {
        const ROUNDS: u64 = 40;
        const BURST: u64 = 3000;
        crate::os::prepare_fence();
        let bias: &'static Bias = Box::leak(Box::default());
        let counter = BiasedCounter::default();
        let total = BiasedLock::<u64>::default();
        let add = |permit| {
            counter.next_and_claim(permit);
            *total.lock(permit) += 1;
        };
        let work = || {
            let permit = permit_of(bias);
            for _ in 0..ROUNDS {
                (0..BURST).for_each(|_| add(permit));
                add(bias.visitor());
                std::thread::yield_now();
            }
        };
        std::thread::scope(|scope| [(); 3].map(|()| scope.spawn(work)).len());
        let expected = 3 * ROUNDS * (BURST + 1);
        assert_eq!(*total.lock(bias.visitor()), expected);
        assert_eq!(counter.next(bias.visitor()), expected + 1);
        assert!(bias.claims.load(Relaxed) > 0);
    }
}
