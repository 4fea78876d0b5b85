//! The hardware: one thread that serves every queue of every GPU, and never blocks on one.
//!
//! Doorbells are plain memory here, so the thread polls them. How promptly it does so decides
//! when a program learns that work has finished, but not the times that the work is given.

mod aql;
mod blit;
mod collective;
mod crash;
mod descriptor;
mod kernels;
mod packet;
mod pass;
mod queue;
mod scratch;
mod sdma;
mod sdma_packet;
mod signal;
mod stamps;
mod thread;
mod transfer;

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicU64;
use std::sync::{Mutex, OnceLock};

use rocscope_gpu_sim_interface::journal::{Kind, RING_IN_DEVICE_MEMORY, RING_IN_HOST_MEMORY, Row};

use self::kernels::Kernels;
pub(crate) use self::pass::{DriverParts, Ring};
use self::pass::{Fatal, Pass, Progress, QueueName};
pub(crate) use self::queue::Engine;
use self::queue::Queue;
use self::thread::Worker;
use crate::clock;
use crate::errno::Errno;
use crate::events::MemoryFault;
use crate::gpu::{Gpu, WINDOW_BYTES};

const DOORBELL_BYTES: u64 = 8;
const MAX_QUEUES: u32 = (WINDOW_BYTES / DOORBELL_BYTES) as u32;

pub(crate) struct Hardware {
    /// The words of `/dev/kfd`, which the runtime maps too.
    doorbells: &'static [AtomicU64],
    state: Mutex<State>,
    /// This is set, and the worker is started, with the first queue.
    driver: OnceLock<DriverParts>,
    worker: Worker,
}

#[derive(Default)]
struct State {
    /// By the driver's id, which picks the doorbell and is reused.
    queues: BTreeMap<u32, Queue>,
    queues_created: u64,
    kernels: Kernels,
}

impl Hardware {
    pub(crate) fn new(kfd: &File, kfd_bytes: u64) -> io::Result<Self> {
        let (bytes, access) = (kfd_bytes as usize, libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: a new mapping, at an address of the kernel's choice.
        let words = unsafe {
            libc::mmap(std::ptr::null_mut(), bytes, access, libc::MAP_SHARED, kfd.as_raw_fd(), 0)
        };
        if words == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the mapping is page-aligned, backed by the file in full, and never unmapped.
        let doorbells = unsafe { std::slice::from_raw_parts(words.cast(), bytes / 8) };
        Ok(Self {
            doorbells,
            state: Mutex::default(),
            driver: OnceLock::new(),
            worker: Worker::default(),
        })
    }

    /// Returns the queue's id, and its doorbell's offset in `/dev/kfd`.
    pub(crate) fn create_queue(
        &'static self,
        driver: DriverParts,
        gpu: Gpu,
        engine: Engine,
        ring: Ring,
    ) -> Result<(u32, u64), Errno> {
        let mut state = self.state.lock().unwrap();
        self.driver.get_or_init(|| driver);
        self.worker.ensure_running(self)?;
        let id = (0..MAX_QUEUES).find(|id| !state.queues.contains_key(id));
        let id = id.ok_or(Errno(libc::ENOMEM))?;
        let offset = gpu.doorbell_window() + u64::from(id) * DOORBELL_BYTES;
        let doorbell = &self.doorbells[(offset / DOORBELL_BYTES) as usize];

        state.queues_created += 1;
        let name = QueueName { gpu, number: state.queues_created };
        state.queues.insert(id, Queue::new(name, engine, ring, doorbell, driver.settings));
        let ring_is_in_vram = driver.memory.read().unwrap().is_vram(ring.address);
        let place = if ring_is_in_vram { RING_IN_DEVICE_MEMORY } else { RING_IN_HOST_MEMORY };
        let kind = match engine {
            Engine::Aql => Kind::AqlQueueCreated,
            Engine::Sdma => Kind::SdmaQueueCreated,
        };
        driver.journal.add(|| Row { symbol: place.to_owned(), ..name.row(kind, clock::now()) });
        driver.journal.flush();
        Ok((id, offset))
    }

    pub(crate) fn destroy_queue(&self, driver: DriverParts, id: u32) -> Result<(), Errno> {
        let queue = self.state.lock().unwrap().queues.remove(&id).ok_or(Errno::INVALID)?;
        queue.destroy(driver.journal);
        driver.journal.flush();
        Ok(())
    }

    /// Takes a queue off the hardware, and puts it back unless it is to pause.
    pub(crate) fn remap_queue(&self, id: u32, pause: bool) -> Result<(), Errno> {
        self.state.lock().unwrap().queues.get_mut(&id).ok_or(Errno::INVALID)?.remap(pause);
        Ok(())
    }

    pub(crate) fn wake(&self) {
        self.worker.wake();
    }

    fn serve_queues(&self) -> Progress {
        let driver = *self.driver.wait();
        let State { queues, kernels, .. } = &mut *self.state.lock().unwrap();
        let memory = &*driver.memory.read().unwrap();
        let progress = Progress { worked: false, next_end: u64::MAX };
        let mut pass = Pass { driver, memory, kernels, progress };
        // After a memory fault the driver takes all of a process's queues off the hardware.
        for queue in queues.values_mut().take_while(|_| !driver.events.has_fault()) {
            let Err(fatal) = queue.serve(&mut pass) else { continue };
            driver.journal.flush();
            crate::complain(format_args!("{}: {fatal}", queue.name));
            match fatal {
                // The runtime tells its handlers, and then aborts unless one of them objects.
                Fatal::Page(fault) => driver
                    .events
                    .raise(MemoryFault { address: fault.address, kfd_id: queue.name.gpu.kfd_id() }),
                Fatal::SdmaPacket(_) => std::process::abort(),
            }
        }
        driver.journal.flush();
        pass.progress
    }
}
