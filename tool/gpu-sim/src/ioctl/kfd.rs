//! Requests on `/dev/kfd`, as Linux's `kfd_ioctl.h` lays them out.

use std::time::Duration;

use bytemuck::{Pod, Zeroable};

use super::{Request, array, sharing};
use crate::clock;
use crate::driver::Driver;
use crate::errno::Errno;
use crate::events::{self, Awaited, Events};
use crate::gpu::Gpu;
use crate::hardware::{Engine, Ring};
use crate::memory::Allocation;

pub(super) const TYPE: u8 = b'K';

/// The first version on which ROCr lets a program make a queue on a copy engine.
const INTERFACE_VERSION: [u32; 2] = [1, 17];

const GET_VERSION: u8 = 0x01;
const CREATE_QUEUE: u8 = 0x02;
const DESTROY_QUEUE: u8 = 0x03;
const SET_MEMORY_POLICY: u8 = 0x04;
const GET_CLOCK_COUNTERS: u8 = 0x05;
const UPDATE_QUEUE: u8 = 0x07;
const CREATE_EVENT: u8 = 0x08;
const DESTROY_EVENT: u8 = 0x09;
const SET_EVENT: u8 = 0x0a;
const RESET_EVENT: u8 = 0x0b;
const WAIT_EVENTS: u8 = 0x0c;
const SET_SCRATCH_BACKING_VA: u8 = 0x11;
const GET_TILE_CONFIG: u8 = 0x12;
const SET_TRAP_HANDLER: u8 = 0x13;
const GET_PROCESS_APERTURES: u8 = 0x14;
const ACQUIRE_VM: u8 = 0x15;
const ALLOCATE_MEMORY: u8 = 0x16;
const FREE_MEMORY: u8 = 0x17;
const MAP_MEMORY: u8 = 0x18;
const UNMAP_MEMORY: u8 = 0x19;
const SET_CU_MASK: u8 = 0x1a;
const DESCRIBE_BUFFER: u8 = 0x1c;
const IMPORT_BUFFER: u8 = 0x1d;
const ALLOCATE_QUEUE_GWS: u8 = 0x1e;
const SET_XNACK_MODE: u8 = 0x21;
const AVAILABLE_MEMORY: u8 = 0x23;
const EXPORT_BUFFER: u8 = 0x24;
const RUNTIME_ENABLE: u8 = 0x25;
// These two are in AMD's own build of the driver, and not in Linux.
const IMPORT_IPC_HANDLE: u8 = 0x80;
const EXPORT_IPC_HANDLE: u8 = 0x81;

pub(super) fn serve(mut request: Request) -> Result<(), Errno> {
    let driver = request.driver;
    match request.number {
        GET_VERSION => request.argument().map(|version| *version = INTERFACE_VERSION),
        GET_CLOCK_COUNTERS => request.argument().map(|clocks| read_clocks(driver, clocks)),
        GET_PROCESS_APERTURES => request.argument().map(|list| list_apertures(driver, list)),
        SET_XNACK_MODE => set_xnack_mode(request.argument()?),

        ALLOCATE_MEMORY => allocate_memory(driver, request.argument()?),
        FREE_MEMORY => free_memory(driver, *request.argument()?),
        MAP_MEMORY | UNMAP_MEMORY => request.argument().map(map_everywhere),
        AVAILABLE_MEMORY => available_memory(driver, request.argument()?),

        EXPORT_BUFFER => sharing::export_buffer(driver, request.argument()?),
        DESCRIBE_BUFFER => sharing::describe_buffer(request.argument()?),
        IMPORT_BUFFER => sharing::import_buffer(driver, request.argument()?),
        EXPORT_IPC_HANDLE => sharing::export_ipc_handle(driver, request.argument()?),
        IMPORT_IPC_HANDLE => sharing::import_ipc_handle(driver, request.argument()?),

        CREATE_EVENT => create_event(driver, request.argument()?),
        DESTROY_EVENT => driver.events.destroy(*request.argument()?),
        SET_EVENT => driver.events.set(*request.argument()?),
        RESET_EVENT => driver.events.reset(*request.argument()?),
        WAIT_EVENTS => wait_events(driver, request.argument()?),

        CREATE_QUEUE => create_queue(driver, request.argument()?),
        UPDATE_QUEUE => update_queue(driver, request.argument()?),
        DESTROY_QUEUE => driver.hardware.destroy_queue(driver.parts(), *request.argument()?),

        // These shape how kernels execute, and none does.
        ACQUIRE_VM
        | SET_MEMORY_POLICY
        | SET_SCRATCH_BACKING_VA
        | SET_TRAP_HANDLER
        | SET_CU_MASK
        | ALLOCATE_QUEUE_GWS
        | GET_TILE_CONFIG => Ok(()),
        // This tells an attached GPU debugger about the runtime, and there is none.
        RUNTIME_ENABLE => Ok(()),
        _ => request.refuse("kfd"),
    }
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Clocks {
    gpu: u64,
    cpu: u64,
    system: u64,
    system_hertz: u64,
}

fn read_clocks(driver: &Driver, clocks: &mut Clocks) {
    let now = clock::now();
    *clocks = Clocks {
        gpu: clock::counter(now, driver.settings.faults),
        cpu: clock::read(libc::CLOCK_MONOTONIC_RAW),
        system: now.saturating_add_signed(-driver.namespace_offset),
        system_hertz: 1_000_000_000,
    };
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct ApertureList {
    address: u64,
    count: u32,
    padding: u32,
}

/// Each range is its first and last address.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Apertures {
    local: [u64; 2],
    scratch: [u64; 2],
    global: [u64; 2],
    gpu_id: u32,
    padding: u32,
}

fn list_apertures(driver: &Driver, list: &mut ApertureList) {
    let four_gibibytes_at = |first: u64| [first, first + u64::from(u32::MAX)];
    // SAFETY: the request lends that many records.
    let records = unsafe { array(list.address, list.count.into()) };
    for (record, gpu) in records.iter_mut().zip(Gpu::all(driver.settings.gpus)) {
        *record = Apertures {
            local: four_gibibytes_at(1 << 48),
            scratch: four_gibibytes_at(2 << 48),
            // As this spans the CPU's address space, the runtime takes addresses from `mmap`.
            global: [0x1_0000, (1 << 47) - 1],
            gpu_id: gpu.kfd_id(),
            padding: 0,
        };
    }
    list.count = driver.settings.gpus;
}

/// A negative mode is a question. Retrying after a page fault is off, and cannot be turned on.
fn set_xnack_mode(mode: &mut i32) -> Result<(), Errno> {
    if *mode > 0 {
        return Err(Errno(libc::EPERM));
    }
    *mode = 0;
    Ok(())
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct AllocateMemory {
    address: u64,
    bytes: u64,
    handle: u64,
    /// In: the CPU's address of user memory. Out: where in the device node to map.
    mmap_offset: u64,
    gpu_id: u32,
    flags: u32,
}

fn allocate_memory(driver: &Driver, request: &mut AllocateMemory) -> Result<(), Errno> {
    const VRAM: u32 = 1 << 0;
    const USER_MEMORY: u32 = 1 << 2;
    const REGISTERS: u32 = 1 << 4;

    let AllocateMemory { address, bytes, flags, .. } = *request;
    let gpu = driver.gpu(request.gpu_id)?;
    let is_user_memory = flags & USER_MEMORY != 0;
    let allocation = Allocation {
        address,
        bytes,
        host_address: if is_user_memory { request.mmap_offset } else { address },
        vram_of: (flags & VRAM != 0).then_some(gpu),
        is_user_memory,
    };
    let mut memory = driver.memory.write().unwrap();
    // SAFETY: the runtime has mapped or reserved the range, and keeps it until it has freed it.
    request.handle = unsafe { memory.allocate(allocation) }?;
    request.mmap_offset = if flags & REGISTERS != 0 { gpu.register_window() } else { 0 };

    // The runtime reserves a range without access, and need never map it for the CPU.
    if !is_user_memory && address != 0 {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the range was reserved for this allocation, and only gains access.
        if unsafe { libc::mprotect(address as *mut _, bytes as usize, access) } != 0 {
            let errno = Errno::last();
            return memory.free(request.handle).and(Err(errno));
        }
    }
    Ok(())
}

fn free_memory(driver: &Driver, handle: u64) -> Result<(), Errno> {
    driver.shared_memory.lock().unwrap().release_allocation(handle);
    driver.memory.write().unwrap().free(handle)
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct MapMemory {
    handle: u64,
    gpu_ids_address: u64,
    gpus: u32,
    gpus_done: u32,
}

/// Every GPU sees every allocation, for as long as it exists.
fn map_everywhere(request: &mut MapMemory) {
    request.gpus_done = request.gpus;
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct AvailableMemory {
    bytes: u64,
    gpu_id: u32,
    padding: u32,
}

fn available_memory(driver: &Driver, request: &mut AvailableMemory) -> Result<(), Errno> {
    request.bytes = driver.memory.read().unwrap().vram_left(driver.gpu(request.gpu_id)?);
    Ok(())
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct CreateEvent {
    page_offset: u64,
    trigger_data: u32,
    kind: u32,
    auto_reset: u32,
    node: u32,
    id: u32,
    slot: u32,
}

fn create_event(driver: &Driver, request: &mut CreateEvent) -> Result<(), Errno> {
    const SIGNAL: u32 = 0;
    const DEBUG: u32 = 5;
    const MEMORY: u32 = 8;

    let kind = match request.kind {
        SIGNAL | DEBUG => events::Kind::Signal,
        MEMORY => events::Kind::MemoryFault,
        _ => events::Kind::Other,
    };
    let id = driver.events.create(kind, request.auto_reset != 0)?;
    (request.id, request.slot, request.trigger_data) = (id, id, id);
    // The runtime allocates the mailbox page itself, and only tests this for 0.
    request.page_offset = (kind == events::Kind::Signal).into();
    Ok(())
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct WaitEvents {
    records_address: u64,
    count: u32,
    for_all: u32,
    timeout_ms: u32,
    timed_out: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct EventRecord {
    /// For signal events only. Others have the details of an exception here.
    age: u64,
    details: [u64; 4],
    id: u32,
    padding: u32,
}

fn wait_events(driver: &Driver, request: &mut WaitEvents) -> Result<(), Errno> {
    // A thread that goes to sleep has often just rung a doorbell.
    driver.hardware.wake();

    // SAFETY: the request lends that many records.
    let records: &mut [EventRecord] =
        unsafe { array(request.records_address, request.count.into()) };
    let mut awaited: Vec<Awaited> = records
        .iter()
        .map(|&EventRecord { id, age, .. }| Awaited {
            id,
            age: if Events::is_signal(id) { age } else { 0 },
        })
        .collect();
    let timeout = Duration::from_millis(request.timeout_ms.into());
    request.timed_out = (!driver.events.wait(&mut awaited, request.for_all != 0, timeout)?).into();
    for (record, awaited) in records.iter_mut().zip(awaited).filter(|(_, one)| one.age != 0) {
        record.age = awaited.age;
    }
    for record in records {
        if let Some(fault) = driver.events.fault_of(record.id) {
            // The first of four flags says that the page is not present. The address and the GPU follow.
            record.age = 1;
            record.details = [0, fault.address, fault.kfd_id.into(), 0];
        }
    }
    Ok(())
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct CreateQueue {
    ring_address: u64,
    write_index_address: u64,
    read_index_address: u64,
    doorbell_offset: u64,
    ring_bytes: u32,
    gpu_id: u32,
    kind: u32,
    percentage: u32,
    priority: u32,
    id: u32,
    end_of_pipe_buffer: [u64; 2],
    save_area_address: u64,
}

fn create_queue(driver: &'static Driver, request: &mut CreateQueue) -> Result<(), Errno> {
    const PM4: u32 = 0;
    const AQL: u32 = 2;

    let engine = match request.kind {
        PM4 => return Err(Errno::INVALID),
        AQL => Engine::Aql,
        _ => Engine::Sdma,
    };
    if request.ring_bytes < 64 {
        return Err(Errno::INVALID);
    }
    let ring = Ring {
        address: request.ring_address,
        bytes: request.ring_bytes.into(),
        read_index: request.read_index_address,
        write_index: request.write_index_address,
        save_area: request.save_area_address,
    };
    (request.id, request.doorbell_offset) =
        driver.hardware.create_queue(driver.parts(), driver.gpu(request.gpu_id)?, engine, ring)?;
    Ok(())
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct UpdateQueue {
    ring_address: u64,
    id: u32,
    ring_bytes: u32,
    /// The low byte is the queue's share of the GPU.
    percentage: u32,
    priority: u32,
}

fn update_queue(driver: &Driver, request: &mut UpdateQueue) -> Result<(), Errno> {
    driver.hardware.remap_queue(request.id, request.percentage & 0xff == 0)
}
