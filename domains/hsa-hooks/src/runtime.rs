//! One life of the runtime, from the first `hsa_init` to the last `hsa_shut_down`.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use std::sync::{Mutex, PoisonError, RwLock};

use rocscope_core::Tracer;
use rocscope_core::os::dl::LoadedLibrary;
use rocscope_hsa_sys::{AmdExtTable, CoreApiTable, HSA_STATUS_SUCCESS, hsa_status_t};

use crate::driver::Driver;
use crate::tables::Tables;

/// The runtime. It is never freed, because another thread may still be looking at it when it ends.
pub struct Runtime {
    /// The core functions as they were before we wrapped any.
    pub core: CoreApiTable,
    /// AMD's functions as they were. Those that this runtime lacks are `None`.
    pub amd: AmdExtTable,
    /// The tracer of the process that started it.
    pub tracer: &'static Tracer,
    pub(crate) driver: Driver,
    /// The slot of `hsa_shut_down` in the live table, which ROCr resets when it shuts down.
    pub(crate) shut_down_slot: &'static AtomicPtr<()>,
    /// How many references besides the first it is known to have.
    pub(crate) further_references: AtomicU32,
    /// Whether ROCr has taken us for a tool, and so will call our `OnUnload`.
    pub(crate) will_call_on_unload: AtomicBool,
    /// The thread that detaches the domains holds this.
    pub(crate) detaching: Mutex<()>,
    availability: RwLock<Availability>,
}

#[derive(Default)]
pub(crate) struct Availability {
    /// How many threads are inside a `hsa_shut_down` that may be the last.
    pub(crate) shut_downs: u32,
    /// Whether the runtime has freed its signals and queues, or is about to.
    pub(crate) is_gone: bool,
}

static RUNTIME: AtomicPtr<Runtime> = AtomicPtr::new(std::ptr::null_mut());

/// The runtime, if it is up. A forked child does not see its parent's: the GPU's memory is not mapped
/// there, and our locks may be held for good.
#[inline(always)]
pub fn runtime() -> Option<&'static Runtime> {
    // SAFETY: the pointer is null, or to a value that is never freed.
    unsafe { RUNTIME.load(Acquire).as_ref() }.filter(|runtime| runtime.tracer.is_current())
}

impl Runtime {
    /// Makes the value that [`runtime`] gives from now on.
    pub(crate) fn begin(tables: &Tables, tracer: &'static Tracer) -> &'static Self {
        // SAFETY: the slot is the second of the live core table, which is a static of ROCr's. Only a
        // call that has come through that slot looks at it, so ROCr is still loaded then.
        let shut_down_slot =
            unsafe { AtomicPtr::from_ptr((&raw mut (*tables.core.table).hsa_shut_down_fn).cast()) };
        let runtime = Box::leak(Box::new(Self {
            core: tables.core.copy(),
            amd: tables.amd.copy(),
            tracer,
            driver: Driver::detect(),
            shut_down_slot,
            further_references: AtomicU32::new(0),
            will_call_on_unload: AtomicBool::new(false),
            detaching: Mutex::new(()),
            availability: RwLock::default(),
        }));
        RUNTIME.store(runtime, Release);
        runtime
    }

    pub(crate) fn end(&self) {
        self.change_availability(|availability| availability.is_gone = true);
        RUNTIME.store(std::ptr::null_mut(), Release);
    }

    /// Runs code that calls the runtime or reads its memory, and keeps the runtime from shutting down
    /// meanwhile. It gives `None` if that is too late.
    ///
    /// A hook needs this only for work that the program did not ask for, such as collecting. The code
    /// must neither run a plugin nor call this again.
    #[inline]
    pub fn while_up<R>(&self, body: impl FnOnce() -> R) -> Option<R> {
        let availability = self.availability.read().unwrap_or_else(PoisonError::into_inner);
        (availability.shut_downs == 0 && !availability.is_gone).then(body)
    }

    /// Waits for all threads to leave [`while_up`](Self::while_up), and then runs `change`.
    pub(crate) fn change_availability<R>(&self, change: impl FnOnce(&mut Availability) -> R) -> R {
        change(&mut self.availability.write().unwrap_or_else(PoisonError::into_inner))
    }

    /// Whether the address is in the copy of ROCr that this runtime is.
    pub fn is_in_library_of(&self, address: usize) -> bool {
        LoadedLibrary::containing(self.shut_down_slot.as_ptr().addr()).is_some_and(|rocr| {
            rocr.code().iter().chain(rocr.data()).any(|segment| segment.contains(&address))
        })
    }

    /// What has to be added to a time from the runtime to put it on the trace's clock.
    #[inline]
    pub fn clock_offset_ns(&self) -> i64 {
        self.driver.clock_offset_ns()
    }

    /// From ROCm 10.2, the runtime can take several readings whenever it compares the GPU's clock with
    /// the host's, and keep the closest.
    pub(crate) fn ask_for_precise_timestamps(&self) {
        if let Some(enable) = self.amd.hsa_amd_enable_high_precision_timestamps_fn {
            // SAFETY: the function has no preconditions.
            unsafe { enable() };
        }
    }
}

/// `Some` if the status is success.
#[inline]
pub fn check(status: hsa_status_t) -> Option<()> {
    (status == HSA_STATUS_SUCCESS).then_some(())
}

/// Asks for one attribute through a `*_get_info` function, which is given where to put it.
pub fn attribute<T: Default>(
    get: impl FnOnce(*mut std::ffi::c_void) -> Option<hsa_status_t>,
) -> Option<T> {
    let mut value = T::default();
    check(get(std::ptr::from_mut(&mut value).cast())?)?;
    Some(value)
}
