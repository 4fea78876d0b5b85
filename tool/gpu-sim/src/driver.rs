//! The driver's state for this process, made when a device node is first opened.
//!
//! As with the real driver, a forked child inherits none of it. The child forgets the parent's,
//! whose locks may be held and whose hardware thread is gone, and gets its own if it asks.

use std::ffi::c_int;
use std::io;
use std::os::fd::RawFd;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, Once, OnceLock, RwLock};

use rocscope_gpu_sim_interface::{JOURNAL_VARIABLE, Settings};

use crate::errno::Errno;
use crate::events::Events;
use crate::gpu::{self, Gpu};
use crate::hardware::{DriverParts, Hardware};
use crate::journal::Journal;
use crate::memory::Memory;
use crate::memory_file::{Identity, MemoryFile};
use crate::model::Model;
use crate::shared_memory::SharedMemory;

type DriverCell = OnceLock<Result<Driver, Errno>>;

/// Null, or a leaked cell.
static CURRENT: AtomicPtr<DriverCell> = AtomicPtr::new(ptr::null_mut());

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Device {
    /// `/dev/kfd`, the compute driver.
    Kfd,
    /// `/dev/dri/renderD*`, through which memory is mapped.
    Render(Gpu),
}

impl Device {
    fn all(settings: &Settings) -> impl Iterator<Item = Self> {
        std::iter::once(Self::Kfd).chain(Gpu::all(settings.gpus).map(Self::Render))
    }
}

pub(crate) struct Driver {
    pub(crate) settings: &'static Settings,
    pub(crate) model: Model,
    pub(crate) memory: RwLock<Memory>,
    /// Locked before `memory`.
    pub(crate) shared_memory: Mutex<SharedMemory>,
    pub(crate) events: Events,
    pub(crate) hardware: Hardware,
    pub(crate) journal: Journal,
    pub(crate) namespace_offset: i64,
    nodes: Vec<(Device, MemoryFile)>,
}

impl Driver {
    /// Opens a device node.
    pub(crate) fn open(device: Device, settings: &'static Settings) -> Result<RawFd, Errno> {
        let driver = current_cell().get_or_init(|| Self::new(settings)).as_ref().map_err(|&e| e)?;
        let (_, node) = driver.nodes.iter().find(|node| node.0 == device).ok_or(Errno::INVALID)?;
        Ok(node.new_descriptor()?)
    }

    /// The driver and device that a descriptor stands for, if it is one of ours.
    pub(crate) fn behind(fd: c_int) -> Option<(&'static Self, Device)> {
        // SAFETY: `CURRENT` is null or a leaked cell.
        let driver = unsafe { CURRENT.load(Ordering::Acquire).as_ref() }?.get()?.as_ref().ok()?;
        let identity = Identity::of(fd)?;
        let (device, _) = driver.nodes.iter().find(|(_, node)| node.identity == identity)?;
        Some((driver, *device))
    }

    pub(crate) fn parts(&'static self) -> DriverParts {
        let Self { settings, model, memory, events, journal, .. } = self;
        DriverParts { settings, model, memory, events, journal }
    }

    pub(crate) fn gpu(&self, kfd_id: u32) -> Result<Gpu, Errno> {
        Gpu::all(self.settings.gpus).find(|gpu| gpu.kfd_id() == kfd_id).ok_or(Errno::INVALID)
    }

    fn new(settings: &'static Settings) -> Result<Self, Errno> {
        let journal = match &settings.journal {
            None => Journal::default(),
            Some(folder) => Journal::create(folder).inspect_err(|error| {
                crate::complain(format_args!(
                    "cannot write a journal in {}: {error}; set {JOURNAL_VARIABLE} to a folder \
                     that you can write",
                    folder.display()
                ));
            })?,
        };
        let kfd_bytes = gpu::kfd_file_bytes(settings.gpus);
        let node = |device| Ok((device, MemoryFile::new(c"rocscope-simulated-device", kfd_bytes)?));
        let nodes = Device::all(settings).map(node).collect::<io::Result<Vec<_>>>()?;
        let hardware = Hardware::new(&nodes[0].1.file, kfd_bytes)?;
        Ok(Self {
            settings,
            model: Model::of(settings),
            memory: RwLock::default(),
            shared_memory: Mutex::default(),
            events: Events::new(),
            hardware,
            journal,
            namespace_offset: crate::clock::namespace_offset(),
            nodes,
        })
    }
}

fn current_cell() -> &'static DriverCell {
    extern "C" fn forget_in_child() {
        CURRENT.store(ptr::null_mut(), Ordering::Release);
    }
    static FORK_HANDLER: Once = Once::new();
    FORK_HANDLER.call_once(|| {
        // SAFETY: the handler is one atomic store, which is safe in the child of any fork.
        unsafe { libc::pthread_atfork(None, None, Some(forget_in_child)) };
    });

    if CURRENT.load(Ordering::Acquire).is_null() {
        // The loser of a race leaks one empty cell.
        let cell = Box::into_raw(Box::default());
        let _ =
            CURRENT.compare_exchange(ptr::null_mut(), cell, Ordering::AcqRel, Ordering::Acquire);
    }
    // SAFETY: `CURRENT` now holds a leaked cell. Only a fork by this very thread would clear it.
    unsafe { &*CURRENT.load(Ordering::Acquire) }
}
