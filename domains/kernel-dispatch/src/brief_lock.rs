//! The lock of a queue's launching side, which every launch takes twice.
//!
//! A mutex is released by an atomic operation, to learn whether anyone sleeps. This one is released
//! by a store, and the rare thread that has to wait looks again after a nap.

use std::time::Duration;

use spin::mutex::SpinMutex;
pub(crate) use spin::mutex::SpinMutexGuard as BriefGuard;

/// Several times as long as a launch holds it. After that its holder has lost its core, or is in the driver.
const SPINS: u32 = 200;
const FIRST_NAP: Duration = Duration::from_micros(10);
const LONGEST_NAP: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(crate) struct BriefLock<T>(SpinMutex<T>);

impl<T> BriefLock<T> {
    #[inline(always)]
    pub(crate) fn lock(&self) -> BriefGuard<'_, T> {
        self.0.try_lock().unwrap_or_else(|| self.wait())
    }

    #[cold]
    fn wait(&self) -> BriefGuard<'_, T> {
        let mut nap = FIRST_NAP;
        loop {
            for _ in 0..SPINS {
                if let Some(guard) = (!self.0.is_locked()).then(|| self.0.try_lock()).flatten() {
                    return guard;
                }
                std::hint::spin_loop();
            }
            // Not a yield, which would never let a holder of lower priority run.
            std::thread::sleep(nap);
            nap = (2 * nap).min(LONGEST_NAP);
        }
    }
}
