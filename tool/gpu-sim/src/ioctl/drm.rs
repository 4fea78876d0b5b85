//! Requests on a render node: just enough for the real libdrm to set a device up, and to map
//! [shared memory](crate::shared_memory).

use bytemuck::{Pod, Zeroable};

use super::{Request, array};
use crate::buffer::{Buffer, Metadata};
use crate::clock;
use crate::driver::Driver;
use crate::errno::Errno;
use crate::gpu::Gpu;
use crate::model::{Attachment, Model};
use crate::shared_memory::SharedMemory;

pub(super) const TYPE: u8 = b'd';

const VERSION: u8 = 0x00;
const GET_CLIENT: u8 = 0x05;
const CLOSE_BUFFER: u8 = 0x09;
const EXPORT_BUFFER: u8 = 0x2d;
const IMPORT_BUFFER: u8 = 0x2e;
const AMDGPU_MMAP_OFFSET: u8 = 0x41;
const AMDGPU_INFO: u8 = 0x45;
const AMDGPU_METADATA: u8 = 0x46;
const AMDGPU_CHANGE_MAPPING: u8 = 0x48;
const AMDGPU_BUFFER_OPERATION: u8 = 0x50;
const CREATE_SYNC_OBJECT: u8 = 0xbf;
const DESTROY_SYNC_OBJECT: u8 = 0xc0;
const WAIT_FOR_TIMELINE: u8 = 0xca;

pub(super) fn serve(mut request: Request, gpu: Gpu) -> Result<(), Errno> {
    let driver = request.driver;
    match request.number {
        VERSION => version(request.argument()?),
        GET_CLIENT => request.argument::<Client>()?.authenticated = 0,
        AMDGPU_INFO => info(request.argument()?, &driver.model),
        EXPORT_BUFFER => {
            let export: &mut HandleAndDescriptor = request.argument()?;
            let shared = driver.shared_memory.lock().unwrap();
            export.fd = shared.buffer(export.handle)?.file.new_descriptor()?;
        }
        IMPORT_BUFFER => {
            let import: &mut HandleAndDescriptor = request.argument()?;
            let buffer = Buffer::behind(import.fd)?;
            import.handle = driver.shared_memory.lock().unwrap().open_handle(buffer, gpu);
        }
        CLOSE_BUFFER => {
            driver.shared_memory.lock().unwrap().close_handle(*request.argument()?, gpu)
        }
        AMDGPU_METADATA => access_metadata(driver, request.argument()?)?,
        AMDGPU_BUFFER_OPERATION => describe_creation(driver, request.argument()?)?,
        AMDGPU_MMAP_OFFSET => {
            let handle_then_offset: &mut u64 = request.argument()?;
            *handle_then_offset = SharedMemory::mmap_offset(*handle_then_offset as u32);
        }
        AMDGPU_CHANGE_MAPPING => change_mapping(driver, request.argument()?)?,
        // ROCr waits on a sync object for a change of mapping, which here is done at once.
        CREATE_SYNC_OBJECT => *request.argument()? = 1_u32,
        DESTROY_SYNC_OBJECT | WAIT_FOR_TIMELINE => {}
        _ => return request.refuse("drm"),
    }
    Ok(())
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct HandleAndDescriptor {
    handle: u32,
    flags: u32,
    fd: i32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct AccessMetadata {
    handle: u32,
    operation: u32,
    flags_and_tiling: [u64; 2],
    metadata: Metadata,
    padding: u32,
}

/// ROCr leaves a token there when it makes an IPC handle, and the importing process checks it.
fn access_metadata(driver: &Driver, request: &mut AccessMetadata) -> Result<(), Errno> {
    const SET: u32 = 1;
    const GET: u32 = 2;

    let shared = driver.shared_memory.lock().unwrap();
    let buffer = shared.buffer(request.handle)?;
    match request.operation {
        SET => buffer.change_label(|label| label.metadata = request.metadata),
        GET => buffer.label().map(|label| request.metadata = label.metadata),
        _ => Err(Errno::INVALID),
    }
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct BufferOperation {
    handle: u32,
    operation: u32,
    answer_address: u64,
}

/// The only operation in use asks for a buffer's size, alignment, domain and flags.
fn describe_creation(driver: &Driver, request: &BufferOperation) -> Result<(), Errno> {
    const DESCRIBE_CREATION: u32 = 0;
    const HOST_DOMAIN: u64 = 2;
    const VRAM_DOMAIN: u64 = 4;

    if request.operation != DESCRIBE_CREATION {
        return Err(Errno::INVALID);
    }
    let label = driver.shared_memory.lock().unwrap().buffer(request.handle)?.label()?;
    let domain = if label.is_vram() { VRAM_DOMAIN } else { HOST_DOMAIN };
    let description = [label.bytes, 4096, domain, 0];
    // SAFETY: this operation lends room for those four words.
    let answer = unsafe { array(request.answer_address, size_of_val(&description) as u64) };
    write_prefix(answer, bytemuck::bytes_of(&description));
    Ok(())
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
    let mut shared = driver.shared_memory.lock().unwrap();
    let memory = &mut *driver.memory.write().unwrap();
    match request.operation {
        // SAFETY: the runtime maps only into ranges that it has reserved, and frees none in use.
        MAP => unsafe { shared.map(memory, handle, offset, address, bytes) },
        UNMAP => shared.unmap(memory, address),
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
    masks: [u32; 21],
    flags: u64,
    first_address: u64,
    last_address: u64,
    address_alignment: u32,
    fragment_bytes: u32,
}
const _: () = assert!(std::mem::offset_of!(DeviceInfo, first_address) == 144);

/// Zeroes answer every query but two.
fn info(info: &mut Info, model: &Model) {
    const ACCELERATION_WORKS: u32 = 0x00;
    const DEVICE_INFO: u32 = 0x16;
    const IS_APU: u64 = 1;

    // SAFETY: the request lends a buffer of that size.
    let answer = unsafe { array(info.answer_address, info.answer_bytes.into()) };
    answer.fill(0);
    match info.query {
        ACCELERATION_WORKS => write_prefix(answer, &1_u32.to_ne_bytes()),
        DEVICE_INFO => {
            let device = DeviceInfo {
                device_id: model.pci_device,
                family: model.family,
                shader_engines: model.engines_per_xcc,
                shader_arrays_per_engine: model.arrays_per_engine,
                counter_khz: clock::COUNTER_KHZ,
                compute_units: model.compute_units,
                flags: if model.attachment == Attachment::Integrated { IS_APU } else { 0 },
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
