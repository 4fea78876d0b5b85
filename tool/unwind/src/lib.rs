//! Captures the call stacks of the process that it runs in, and gives each distinct one an id.
//!
//! A capture runs on the program's thread, in any state that the program can be in. So it never
//! calls the dynamic linker, `malloc` or the process's own unwinder, whose locks the program may
//! hold, and it does not take Python's GIL. It works in two tiers:
//!
//! | Tier | When | Does | Takes |
//! |---|---|---|---|
//! | Known | The stack has been seen before | Follows cached [rules](rule), and looks the addresses' hash up | A few nanoseconds for each frame |
//! | New | Otherwise | Reads modules, unwind tables and Python's code objects, and tells the [`Host`] | Tens of microseconds |
//!
//! The second tier reads all memory through the kernel, so a damaged stack or table ends the walk
//! and cannot fault. `framehop` does not fit here for that reason: it reads the tables in place, and
//! it does not step through signal frames. `gimli`, on which it is built, evaluates the tables.

mod address_space;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod hash;
mod maps;
mod memory;
mod module;
mod native;
mod python;
mod rule;
mod shared;
mod table;
#[cfg(test)]
mod tests;
mod walker;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use crate::module::ModuleFile;
pub use crate::native::Registers;
use crate::shared::Shared;
use crate::table::Table;
use crate::walker::Subject;
pub use crate::walker::Walker;

/// How often the program has closed a library.
static UNLOADS: AtomicU64 = AtomicU64::new(0);

/// To be called after each `dlclose`, since another library may then take the same addresses.
pub fn note_unload() {
    UNLOADS.fetch_add(1, Release);
}

/// One frame of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame {
    /// Machine code.
    Native {
        /// The id of its module, or 0 for code that is in no file.
        module: u32,
        /// An address within the call instruction: as in the module's file, or else as in memory.
        address: u64,
    },
    /// Python code.
    Python {
        /// The id of its function, or 0 if there were too many.
        function: u32,
        /// The line that is running, or 0.
        line: u32,
    },
}

/// Why a stack is missing, or lacks frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Problem {
    /// The process may not read its own memory map or memory. It is reported for each capture.
    Unreadable,
    /// The process runs a Python whose frames are not known. It is reported once.
    UnknownPython,
}

/// How threads other than Python's main one read their Python frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PythonReads {
    /// Through the kernel, at some microseconds for each frame.
    Safe,
    /// In place. A daemon thread may fault if the interpreter shuts down in the middle of its walk.
    Fast,
}

/// The user of [`Stacks`]. Its methods are called under the lock of that, so they do not capture.
pub trait Host {
    /// Runs `body` on a stack with at least 128 KiB to spare. It is called without the lock.
    fn with_deep_stack(&self, body: &mut dyn FnMut());
    /// A module is about to appear in a stack for the first time.
    fn define_module(&self, id: u32, file: &ModuleFile);
    /// The same for a Python function.
    fn define_function(&self, id: u32, name: &str, file: &str);
    /// A new stack, innermost frame first.
    fn define_stack(&self, id: u32, frames: &[Frame]);
    /// No capture will give this id again.
    fn forget_stack(&self, id: u32);
    /// Something fell short.
    fn report(&self, problem: Problem);
}

/// The stacks of one process. A forked child needs its own.
pub struct Stacks {
    shared: Mutex<Shared>,
    /// It rises, under the lock, whenever what the [`Walker`]s have cached may be out of date.
    generation: AtomicU64,
    python_reads: PythonReads,
}

impl Stacks {
    /// The frames of the module that contains `own_code` are left out of every stack.
    /// The table starts over whenever its stacks have more than `max_frames` in all.
    pub fn new(own_code: u64, max_frames: usize, python_reads: PythonReads) -> Self {
        let shared = Shared::new(own_code, Table::new(max_frames));
        Self { shared: Mutex::new(shared), generation: AtomicU64::new(1), python_reads }
    }

    /// The id of the calling thread's stack, from `registers` outwards. The innermost frames that
    /// lie wholly below the address `skip_below` are left out.
    ///
    /// # Safety
    /// `registers` were taken on the calling thread, in a function that has not returned. `walker`
    /// has been used on no other thread since it was made or [reset](Walker::reset).
    #[inline]
    pub unsafe fn capture(
        &self,
        walker: &mut Walker,
        registers: Registers,
        skip_below: u64,
        host: &dyn Host,
    ) -> Option<u32> {
        let subject = Subject::CallingThread { skip_below };
        if walker.version == self.version()
            && let Some(id) = self.capture_known(walker, registers, subject)
        {
            return Some(id);
        }
        let mut id = None;
        host.with_deep_stack(&mut || {
            id = self.capture_new(&mut self.lock(), walker, registers, subject, &|| true, host);
        });
        id
    }

    /// The id of the stack of another thread, which is inside the function that took `registers`.
    /// `thread` is its `pthread_t`. `is_still_there` is asked after the walk, and says whether the
    /// thread has stayed in that function. The caller has a deep stack. It gets `None` while another
    /// thread has the lock, and may try again later.
    pub fn capture_other(
        &self,
        walker: &mut Walker,
        registers: Registers,
        thread: u64,
        is_still_there: &dyn Fn() -> bool,
        host: &dyn Host,
    ) -> Option<u32> {
        let shared = &mut self.shared.try_lock().ok()?;
        let subject = Subject::OtherThread(thread);
        self.capture_new(shared, walker, registers, subject, is_still_there, host)
    }

    /// Has a stack outlast the others when the table starts over.
    pub fn keep(&self, id: u32) {
        self.lock().table.keep(id);
    }

    /// What a [`Walker`]'s caches are valid for.
    #[inline]
    fn version(&self) -> [u64; 2] {
        [self.generation.load(Acquire), UNLOADS.load(Acquire)]
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn capture_known(
        &self,
        walker: &mut Walker,
        registers: Registers,
        subject: Subject,
    ) -> Option<u32> {
        walker.walk_native(registers, subject, &mut |address| self.lock().known_rule(address))?;
        walker.walk_python(subject, self.python_reads);
        let key = walker.key();
        if let Some(id) = walker.cached_id(key) {
            return Some(id);
        }
        let id = self.lock().table.find(key)?;
        walker.cache_id(key, id);
        Some(id)
    }

    #[cold]
    fn capture_new(
        &self,
        shared: &mut Shared,
        walker: &mut Walker,
        registers: Registers,
        subject: Subject,
        is_still_there: &dyn Fn() -> bool,
        host: &dyn Host,
    ) -> Option<u32> {
        let unloads = UNLOADS.load(Acquire);
        shared.catch_up(unloads);
        // A second walk follows if the first has used the rules of a module that has gone.
        for _ in 0..2 {
            self.refresh(walker, shared, unloads);
            let walked =
                walker.walk_native(registers, subject, &mut |address| shared.rule(address, host));
            if walked.is_none() {
                host.report(Problem::Unreadable);
                return None;
            }
            if shared.confirm_modules(&walker.native) {
                break;
            }
        }
        self.refresh(walker, shared, unloads);
        walker.walk_python(subject, self.python_reads);
        if !is_still_there() {
            return None;
        }
        let id = shared.intern(walker, subject, host);
        self.refresh(walker, shared, unloads);
        id
    }

    /// Publishes the changes to `shared`, and empties the walker's caches if they are older.
    fn refresh(&self, walker: &mut Walker, shared: &mut Shared, unloads: u64) {
        if std::mem::take(&mut shared.has_changed) {
            self.generation.fetch_add(1, Release);
        }
        let generation = self.generation.load(Acquire);
        if walker.version[0] != generation {
            walker.clear_caches();
        }
        walker.version = [generation, unloads];
        walker.interpreter = shared.python.interpreter();
    }
}
