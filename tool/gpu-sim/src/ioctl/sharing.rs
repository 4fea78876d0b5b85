//! The requests on `/dev/kfd` that export and import memory.
//!
//! ROCr has two ways to make an IPC handle, chosen by `HSA_ENABLE_IPC_MODE_LEGACY`. The older asks
//! the driver for a handle. The newer exports a descriptor, and passes that over a socket.

use bytemuck::{Pod, Zeroable};

use crate::buffer::{Buffer, IpcHandle};
use crate::driver::Driver;
use crate::errno::Errno;
use crate::shared_memory::SharedMemory;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct ExportBuffer {
    handle: u64,
    flags: u32,
    fd: i32,
}

pub(super) fn export_buffer(driver: &Driver, request: &mut ExportBuffer) -> Result<(), Errno> {
    let mut shared = driver.shared_memory.lock().unwrap();
    let buffer = shared.export(&mut driver.memory.write().unwrap(), request.handle)?;
    request.fd = buffer.file.new_descriptor()?;
    Ok(())
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct DescribeBuffer {
    bytes: u64,
    metadata_address: u64,
    metadata_bytes: u32,
    gpu_id: u32,
    flags: u32,
    fd: i32,
}

pub(super) fn describe_buffer(request: &mut DescribeBuffer) -> Result<(), Errno> {
    const HOST_VISIBLE_VRAM: u32 = 1 << 0 | 1 << 29;
    const HOST_MEMORY: u32 = 1 << 1;

    let label = Buffer::behind(request.fd)?.label()?;
    request.bytes = label.bytes;
    request.gpu_id = label.gpu_id;
    request.flags = if label.is_vram() { HOST_VISIBLE_VRAM } else { HOST_MEMORY };
    // Only graphics interop reads metadata by this request.
    request.metadata_bytes = 0;
    Ok(())
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct ImportBuffer {
    address: u64,
    handle: u64,
    gpu_id: u32,
    fd: i32,
}

pub(super) fn import_buffer(driver: &Driver, request: &mut ImportBuffer) -> Result<(), Errno> {
    (request.handle, _) = import(driver, Buffer::behind(request.fd)?, request.address)?;
    Ok(())
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct ExportIpcHandle {
    handle: u64,
    ipc_handle: IpcHandle,
    gpu_id: u32,
    flags: u32,
}

pub(super) fn export_ipc_handle(
    driver: &Driver,
    request: &mut ExportIpcHandle,
) -> Result<(), Errno> {
    let mut shared = driver.shared_memory.lock().unwrap();
    let buffer = shared.export(&mut driver.memory.write().unwrap(), request.handle)?;
    request.ipc_handle = buffer.ipc_handle();
    buffer.change_label(|label| label.runtime_flags = request.flags)
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct ImportIpcHandle {
    handle: u64,
    address: u64,
    mmap_offset: u64,
    ipc_handle: IpcHandle,
    gpu_id: u32,
    flags: u32,
}

pub(super) fn import_ipc_handle(
    driver: &Driver,
    request: &mut ImportIpcHandle,
) -> Result<(), Errno> {
    let buffer = Buffer::named_by(request.ipc_handle)?;
    request.flags = buffer.label()?.runtime_flags;
    let (allocation, buffer_handle) = import(driver, buffer, request.address)?;
    request.handle = allocation;
    request.mmap_offset = SharedMemory::mmap_offset(buffer_handle);
    Ok(())
}

fn import(driver: &Driver, buffer: Buffer, address: u64) -> Result<(u64, u32), Errno> {
    let mut shared = driver.shared_memory.lock().unwrap();
    // SAFETY: the runtime has reserved a range of the buffer's size there, and keeps it until it
    // has freed the allocation.
    unsafe { shared.import(&mut driver.memory.write().unwrap(), buffer, address) }
}
