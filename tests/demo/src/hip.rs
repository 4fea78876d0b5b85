//! HIP's first device: memory, streams, events and kernels, each released when dropped.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::marker::PhantomData;
use std::ptr;

use anyhow::{Context, Result, ensure};

use crate::hiprtc;

type Handle = *mut c_void;

const HOST_TO_DEVICE: c_int = 1;
const DEVICE_TO_HOST: c_int = 2;
const STREAM_NON_BLOCKING: c_uint = 1;
const CAPTURE_GLOBAL: c_int = 0;
const EVENT_DISABLE_TIMING: c_uint = 2;

/// `hipDeviceProp_tR0600`, whose layout is fixed for as long as it has that name.
#[repr(C, align(8))]
struct DeviceProperties {
    before: [u8; 1160],
    architecture: [u8; 256],
    after: [u8; 56],
}

c_functions! {
    struct Api {
        fn hipGetErrorName(c_int) -> *const c_char;
        fn hipGetDevice(*mut c_int) -> c_int;
        fn hipSetDevice(c_int) -> c_int;
        fn hipGetDevicePropertiesR0600(*mut DeviceProperties, c_int) -> c_int;
        fn hipMalloc(*mut Handle, usize) -> c_int;
        fn hipFree(Handle) -> c_int;
        fn hipHostMalloc(*mut Handle, usize, c_uint) -> c_int;
        fn hipHostFree(Handle) -> c_int;
        fn hipMemcpy(Handle, *const c_void, usize, c_int) -> c_int;
        fn hipMemcpyAsync(Handle, *const c_void, usize, c_int, Handle) -> c_int;
        fn hipMemsetAsync(Handle, c_int, usize, Handle) -> c_int;
        fn hipStreamCreateWithFlags(*mut Handle, c_uint) -> c_int;
        fn hipStreamWaitEvent(Handle, Handle, c_uint) -> c_int;
        fn hipStreamSynchronize(Handle) -> c_int;
        fn hipStreamDestroy(Handle) -> c_int;
        fn hipStreamBeginCapture(Handle, c_int) -> c_int;
        fn hipStreamEndCapture(Handle, *mut Handle) -> c_int;
        fn hipGraphInstantiateWithFlags(*mut Handle, Handle, u64) -> c_int;
        fn hipGraphLaunch(Handle, Handle) -> c_int;
        fn hipEventCreateWithFlags(*mut Handle, c_uint) -> c_int;
        fn hipEventRecord(Handle, Handle) -> c_int;
        fn hipEventDestroy(Handle) -> c_int;
        fn hipModuleLoadData(*mut Handle, *const u8) -> c_int;
        fn hipModuleGetFunction(*mut Handle, Handle, *const c_char) -> c_int;
        fn hipModuleLaunchKernel(
            Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *mut Handle,
            *mut Handle
        ) -> c_int;
    }
}

/// Calls a HIP function and turns its status into a `Result`.
macro_rules! call {
    ($gpu:expr, $function:ident($($argument:expr),*)) => {
        $gpu.check(stringify!($function), ($gpu.0.$function)($($argument),*))
    };
}

/// The HIP runtime and its current device.
#[derive(Clone, Copy, Debug)]
pub struct Gpu(&'static Api);

impl Gpu {
    /// Loads HIP and checks that it has a device.
    pub fn open() -> Result<Self> {
        let library = crate::open_hip_library("amdhip64")?;
        // SAFETY: the declarations are HIP's.
        let api = unsafe { Api::from(library) }
            .context("this HIP is too old: put a newer one in LD_LIBRARY_PATH")?;
        let gpu = Self(Box::leak(Box::new(api)));
        gpu.device().context("HIP finds no GPU: without one, use `rocscope run --simulate`")?;
        Ok(gpu)
    }

    /// The current device's number.
    #[inline]
    pub fn device(self) -> Result<c_int> {
        let mut device = 0;
        // SAFETY: HIP writes one integer.
        unsafe { call!(self, hipGetDevice(&mut device)) }?;
        Ok(device)
    }

    /// Makes another device the current one.
    #[inline]
    pub fn select(self, device: c_int) -> Result<()> {
        // SAFETY: HIP checks the number.
        unsafe { call!(self, hipSetDevice(device)) }
    }

    /// The device's architecture and features, such as `gfx90a:xnack-`.
    pub fn architecture(self) -> Result<String> {
        let device = self.device()?;
        let mut properties =
            DeviceProperties { before: [0; _], architecture: [0; _], after: [0; _] };
        // SAFETY: the struct has the size that HIP writes.
        unsafe { call!(self, hipGetDevicePropertiesR0600(&mut properties, device)) }?;
        Ok(CStr::from_bytes_until_nul(&properties.architecture)?.to_str()?.to_owned())
    }

    /// Compiles `source` for the device, loads it for good, and finds kernels by their C++ names.
    pub fn compile<const N: usize>(self, source: &str, names: [&CStr; N]) -> Result<[Kernel; N]> {
        let compiled = hiprtc::compile(source, &names, &self.architecture()?)?;
        let mut module = ptr::null_mut();
        // SAFETY: the image is a whole code object, and is leaked as HIP may read it later.
        unsafe {
            call!(self, hipModuleLoadData(&mut module, compiled.code_object.leak().as_ptr()))
        }?;
        let mut kernels = [Kernel(ptr::null_mut()); N];
        for (kernel, symbol) in kernels.iter_mut().zip(&compiled.symbols) {
            // SAFETY: the module is loaded, and the symbol is a C string.
            unsafe { call!(self, hipModuleGetFunction(&mut kernel.0, module, symbol.as_ptr())) }?;
        }
        Ok(kernels)
    }

    /// Allocates device memory for `len` values.
    pub fn allocate<T: Number>(self, len: usize) -> Result<DeviceBuffer<T>> {
        let mut address = ptr::null_mut();
        // SAFETY: HIP writes one pointer.
        unsafe { call!(self, hipMalloc(&mut address, len * size_of::<T>())) }?;
        Ok(DeviceBuffer { gpu: self, address, len, values: PhantomData })
    }

    /// Copies `values` into new device memory.
    pub fn upload<T: Number>(self, values: &[T]) -> Result<DeviceBuffer<T>> {
        let buffer = self.allocate(values.len())?;
        let (source, bytes) = (values.as_ptr().cast(), size_of_val(values));
        // SAFETY: both sides have `bytes` bytes, and the source is read before the call returns.
        unsafe { call!(self, hipMemcpy(buffer.address, source, bytes, HOST_TO_DEVICE)) }?;
        Ok(buffer)
    }

    /// Copies `values` into new host memory that the device can read while the host works on.
    pub fn pin<T: Number>(self, values: &[T]) -> Result<PinnedBuffer<T>> {
        ensure!(!values.is_empty(), "there is nothing to pin");
        let mut address = ptr::null_mut();
        // SAFETY: the allocation is page-aligned, not empty, and as large as `values`.
        unsafe {
            call!(self, hipHostMalloc(&mut address, size_of_val(values), 0))?;
            address.cast::<T>().copy_from_nonoverlapping(values.as_ptr(), values.len());
        }
        Ok(PinnedBuffer { gpu: self, address: address.cast(), len: values.len() })
    }

    /// Creates a stream that runs independently of the default one.
    pub fn stream(self) -> Result<Stream> {
        let mut handle = ptr::null_mut();
        // SAFETY: HIP writes one handle.
        unsafe { call!(self, hipStreamCreateWithFlags(&mut handle, STREAM_NON_BLOCKING)) }?;
        Ok(Stream { gpu: self, handle })
    }

    /// Creates an event that orders streams and keeps no time.
    pub fn event(self) -> Result<Event> {
        let mut handle = ptr::null_mut();
        // SAFETY: HIP writes one handle.
        unsafe { call!(self, hipEventCreateWithFlags(&mut handle, EVENT_DISABLE_TIMING)) }?;
        Ok(Event { gpu: self, handle })
    }

    #[inline]
    fn check(self, function: &str, status: c_int) -> Result<()> {
        // SAFETY: HIP has a static name for every status.
        let name = || unsafe { CStr::from_ptr((self.0.hipGetErrorName)(status)) };
        ensure!(status == 0, "{function} failed with {}", name().to_string_lossy());
        Ok(())
    }
}

/// A type that device memory can hold.
///
/// # Safety
/// It has no padding, and every bit pattern is a value.
pub unsafe trait Number: Copy + Default {}
// SAFETY: any 32 bits are a float.
unsafe impl Number for f32 {}
// SAFETY: any 32 bits are an integer.
unsafe impl Number for i32 {}

/// A loaded kernel.
#[derive(Clone, Copy, Debug)]
pub struct Kernel(Handle);

/// A value that can be passed to a kernel.
pub trait Argument {
    /// Where the bytes to pass are.
    fn location(&self) -> *mut c_void;
}

impl<T: Number> Argument for T {
    fn location(&self) -> *mut c_void {
        ptr::from_ref(self).cast_mut().cast()
    }
}

impl<T> Argument for DeviceBuffer<T> {
    fn location(&self) -> *mut c_void {
        ptr::from_ref(&self.address).cast_mut().cast()
    }
}

/// Values in device memory.
#[derive(Debug)]
pub struct DeviceBuffer<T> {
    gpu: Gpu,
    address: Handle,
    len: usize,
    values: PhantomData<T>,
}

impl<T> DeviceBuffer<T> {
    /// How many values it holds.
    pub fn count(&self) -> usize {
        self.len
    }
}

impl<T> Drop for DeviceBuffer<T> {
    fn drop(&mut self) {
        // SAFETY: the allocation is ours, and HIP waits for the device before freeing it.
        unsafe { (self.gpu.0.hipFree)(self.address) };
    }
}

/// Values in page-locked host memory. They never change, so a copy may read them at any time.
#[derive(Debug)]
pub struct PinnedBuffer<T> {
    gpu: Gpu,
    address: *mut T,
    len: usize,
}

impl<T> Drop for PinnedBuffer<T> {
    fn drop(&mut self) {
        // SAFETY: the allocation is ours, and HIP waits for the device before freeing it.
        unsafe { (self.gpu.0.hipHostFree)(self.address.cast()) };
    }
}

/// A point in one stream that another can wait for.
#[derive(Debug)]
pub struct Event {
    gpu: Gpu,
    handle: Handle,
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is ours, and HIP keeps what pending work needs of it.
        unsafe { (self.gpu.0.hipEventDestroy)(self.handle) };
    }
}

/// Work that can be queued again and again with one call. It is kept for good.
#[derive(Debug)]
pub struct Graph(Handle);

/// A queue of work that the device does in order.
#[derive(Debug)]
pub struct Stream {
    gpu: Gpu,
    handle: Handle,
}

impl Stream {
    /// Queues a kernel over a two-dimensional grid of blocks.
    ///
    /// # Safety
    /// The arguments must match the kernel's parameters, and it must stay inside their buffers.
    pub unsafe fn launch<const N: usize>(
        &self,
        kernel: Kernel,
        [blocks_x, blocks_y]: [u32; 2],
        [threads_x, threads_y]: [u32; 2],
        arguments: [&dyn Argument; N],
    ) -> Result<()> {
        let mut locations = arguments.map(Argument::location);
        let (locations, no_extra) = (locations.as_mut_ptr(), ptr::null_mut());
        // SAFETY: the caller vouches for the arguments, which HIP copies before it returns.
        let status = unsafe {
            (self.gpu.0.hipModuleLaunchKernel)(
                kernel.0,
                blocks_x,
                blocks_y,
                1,
                threads_x,
                threads_y,
                1,
                0,
                self.handle,
                locations,
                no_extra,
            )
        };
        self.gpu.check("hipModuleLaunchKernel", status)
    }

    /// Makes a graph of what `queue` puts on this stream, and runs none of it.
    pub fn capture(&self, queue: impl FnOnce() -> Result<()>) -> Result<Graph> {
        let (mut graph, mut executable) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the stream is live, and HIP writes one handle each time.
        unsafe {
            call!(self.gpu, hipStreamBeginCapture(self.handle, CAPTURE_GLOBAL))?;
            queue()?;
            call!(self.gpu, hipStreamEndCapture(self.handle, &mut graph))?;
            call!(self.gpu, hipGraphInstantiateWithFlags(&mut executable, graph, 0))?;
        }
        Ok(Graph(executable))
    }

    /// Queues a graph's work.
    pub fn replay(&self, graph: &Graph) -> Result<()> {
        // SAFETY: both handles are live.
        unsafe { call!(self.gpu, hipGraphLaunch(graph.0, self.handle)) }
    }

    /// Queues a copy to the device.
    pub fn upload<T: Number>(&self, to: &DeviceBuffer<T>, from: &PinnedBuffer<T>) -> Result<()> {
        ensure!(to.len == from.len, "cannot copy {} values into room for {}", from.len, to.len);
        let (source, bytes) = (from.address.cast(), from.len * size_of::<T>());
        // SAFETY: both sides have `bytes` bytes, and freeing either waits for the copy.
        unsafe {
            call!(self.gpu, hipMemcpyAsync(to.address, source, bytes, HOST_TO_DEVICE, self.handle))
        }
    }

    /// Waits for the work queued so far, and returns what the buffer then holds.
    pub fn download<T: Number>(&self, from: &DeviceBuffer<T>) -> Result<Vec<T>> {
        self.synchronize()?;
        let mut values = vec![T::default(); from.len];
        let (to, bytes) = (values.as_mut_ptr().cast(), from.len * size_of::<T>());
        // SAFETY: both sides have `bytes` bytes, and the copy is done when the call returns.
        unsafe { call!(self.gpu, hipMemcpy(to, from.address, bytes, DEVICE_TO_HOST)) }?;
        Ok(values)
    }

    /// Queues a fill with zeroes.
    pub fn clear<T: Number>(&self, buffer: &DeviceBuffer<T>) -> Result<()> {
        let bytes = buffer.len * size_of::<T>();
        // SAFETY: the buffer has `bytes` bytes, and freeing it waits for the fill.
        unsafe { call!(self.gpu, hipMemsetAsync(buffer.address, 0, bytes, self.handle)) }
    }

    /// Makes `event` stand for the work queued so far.
    pub fn record(&self, event: &Event) -> Result<()> {
        // SAFETY: both handles are live.
        unsafe { call!(self.gpu, hipEventRecord(event.handle, self.handle)) }
    }

    /// Holds later work back until `event` has passed. One never recorded has.
    pub fn wait_for(&self, event: &Event) -> Result<()> {
        // SAFETY: both handles are live.
        unsafe { call!(self.gpu, hipStreamWaitEvent(self.handle, event.handle, 0)) }
    }

    /// Waits for the work queued so far.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the handle is live.
        unsafe { call!(self.gpu, hipStreamSynchronize(self.handle)) }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: the stream is ours, and HIP finishes its work first.
        unsafe { (self.gpu.0.hipStreamDestroy)(self.handle) };
    }
}
