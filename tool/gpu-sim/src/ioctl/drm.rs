//! Requests on a render node: just enough for the real libdrm to set a device up, and to map
//! [virtual memory](crate::virtual_memory).

use bytemuck::{Pod, Zeroable};
use rocscope_gpu_sim_interface::Gfx;

use super::{Request, array};
use crate::driver::Driver;
use crate::errno::Errno;
use crate::virtual_memory::VirtualMemory;
use crate::{clock, gpu};

pub(super) const TYPE: u8 = b'd';

const VERSION: u8 = 0x00;
const GET_CLIENT: u8 = 0x05;
const CLOSE_BUFFER: u8 = 0x09;
const EXPORT_BUFFER: u8 = 0x2d;
const IMPORT_BUFFER: u8 = 0x2e;
const AMDGPU_MMAP_OFFSET: u8 = 0x41;
const AMDGPU_INFO: u8 = 0x45;
const AMDGPU_CHANGE_MAPPING: u8 = 0x48;
const CREATE_SYNC_OBJECT: u8 = 0xbf;
const DESTROY_SYNC_OBJECT: u8 = 0xc0;
const WAIT_FOR_TIMELINE: u8 = 0xca;

pub(super) fn serve(mut request: Request) -> Result<(), Errno> {
    let driver = request.driver;
    match request.number {
        VERSION => version(request.argument()?),
        GET_CLIENT => request.argument::<Client>()?.authenticated = 0,
        AMDGPU_INFO => info(request.argument()?, driver.settings.gfx),
        EXPORT_BUFFER => {
            let export: &mut ImportBuffer = request.argument()?;
            export.fd = driver.virtual_memory.lock().unwrap().export_again(export.handle)?;
        }
        IMPORT_BUFFER => {
            let import: &mut ImportBuffer = request.argument()?;
            import.handle = driver.virtual_memory.lock().unwrap().import(import.fd)?;
        }
        AMDGPU_MMAP_OFFSET => {
            let handle_then_offset: &mut u64 = request.argument()?;
            *handle_then_offset = VirtualMemory::mmap_offset(*handle_then_offset as u32);
        }
        AMDGPU_CHANGE_MAPPING => change_mapping(driver, request.argument()?)?,
        // A buffer lasts until it is freed through `/dev/kfd`.
        CLOSE_BUFFER => {}
        // ROCr waits on a sync object for a change of mapping, which here is done at once.
        CREATE_SYNC_OBJECT => *request.argument()? = 1_u32,
        DESTROY_SYNC_OBJECT | WAIT_FOR_TIMELINE => {}
        _ => return request.refuse("drm"),
    }
    Ok(())
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct ImportBuffer {
    handle: u32,
    flags: u32,
    fd: i32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct ChangeMapping {
    handle: u32,
    padding: u32,
    operation: u32,
    permissions: u32,
    address: u64,
    offset: u64,
    bytes: u64,
}

fn change_mapping(driver: &Driver, request: &ChangeMapping) -> Result<(), Errno> {
    const MAP: u32 = 1;
    const UNMAP: u32 = 2;

    let ChangeMapping { handle, address, offset, bytes, .. } = *request;
    let mut virtual_memory = driver.virtual_memory.lock().unwrap();
    let memory = &mut *driver.memory.write().unwrap();
    match request.operation {
        // SAFETY: the runtime maps only into ranges that it has reserved, and frees none in use.
        MAP => unsafe { virtual_memory.map(memory, handle, offset, address, bytes) },
        UNMAP => virtual_memory.unmap(memory, address),
        _ => Err(Errno::INVALID),
    }
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Client {
    index: u32,
    authenticated: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Version {
    major_minor_patch: [u32; 3],
    padding: u32,
    name_date_description: [Text; 3],
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Text {
    bytes: u64,
    address: u64,
}

/// libdrm asks twice: for the lengths, and then for the texts.
fn version(version: &mut Version) {
    version.major_minor_patch = [3, 57, 0];
    for (text, value) in version.name_date_description.iter_mut().zip(["amdgpu", "0", "simulated"])
    {
        // SAFETY: the request lends a buffer of that size, or none.
        write_prefix(unsafe { array(text.address, text.bytes) }, value.as_bytes());
        text.bytes = value.len() as u64;
    }
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Info {
    answer_address: u64,
    answer_bytes: u32,
    query: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct DeviceInfo {
    device_id: u32,
    revisions: [u32; 3],
    family: u32,
    shader_engines: u32,
    shader_arrays_per_engine: u32,
    counter_khz: u32,
    clocks: [u64; 2],
    compute_units: u32,
    masks_and_flags: [u32; 23],
    first_address: u64,
    last_address: u64,
    address_alignment: u32,
    fragment_bytes: u32,
}
const _: () = assert!(std::mem::offset_of!(DeviceInfo, first_address) == 144);

/// Zeroes answer every query but two.
fn info(info: &mut Info, gfx: Gfx) {
    const ACCELERATION_WORKS: u32 = 0x00;
    const DEVICE_INFO: u32 = 0x16;
    const GFX9_FAMILY: u32 = 141;

    // SAFETY: the request lends a buffer of that size.
    let answer = unsafe { array(info.answer_address, info.answer_bytes.into()) };
    answer.fill(0);
    match info.query {
        ACCELERATION_WORKS => write_prefix(answer, &1_u32.to_ne_bytes()),
        DEVICE_INFO => {
            let device = DeviceInfo {
                device_id: gpu::pci_device_id(gfx),
                family: GFX9_FAMILY,
                shader_engines: 1,
                shader_arrays_per_engine: 1,
                counter_khz: clock::COUNTER_KHZ,
                compute_units: gpu::COMPUTE_UNITS,
                first_address: 0x20_0000,
                last_address: 1 << 47,
                address_alignment: 4096,
                ..DeviceInfo::zeroed()
            };
            write_prefix(answer, bytemuck::bytes_of(&device));
        }
        _ => {}
    }
}

fn write_prefix(buffer: &mut [u8], value: &[u8]) {
    let bytes = buffer.len().min(value.len());
    buffer[..bytes].copy_from_slice(&value[..bytes]);
}
