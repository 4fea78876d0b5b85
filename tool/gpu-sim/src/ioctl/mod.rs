//! Requests on the device nodes.
//!
//! A request is known by its type and number alone. Its size bits change as the kernel's
//! structures grow at their ends, so each structure here has only the leading fields in use.

mod drm;
mod kfd;
mod sharing;

use std::ffi::{c_int, c_ulong, c_void};

use rocscope_gpu_sim_interface::journal::{Kind, Row};

use crate::driver::{Device, Driver};
use crate::errno::{self, Errno};
use crate::{clock, guest};

/// The answer to a request, or `None` if it is not meant for the simulator.
///
/// # Safety
/// `argument` is what the kernel's interface asks for with this request.
pub(crate) unsafe fn serve(
    fd: c_int,
    request: c_ulong,
    argument: *mut c_void,
) -> Option<Result<(), Errno>> {
    let [number, kind, ..] = request.to_le_bytes();
    if kind != kfd::TYPE && kind != drm::TYPE {
        return None;
    }
    let (driver, device) = errno::preserved(|| Driver::behind(fd))?;
    let request = Request { driver, number, argument, bytes: (request >> 16 & 0x3fff) as usize };
    Some(guest::run(|| match (device, kind) {
        (Device::Kfd, kfd::TYPE) => kfd::serve(request),
        (Device::Render(gpu), drm::TYPE) => drm::serve(request, gpu),
        _ => Err(Errno(libc::ENOTTY)),
    }))
}

/// A request whose argument, and all that it points to, is as the kernel's interface asks.
struct Request {
    driver: &'static Driver,
    number: u8,
    argument: *mut c_void,
    bytes: usize,
}

impl Request {
    fn argument<T: bytemuck::Pod>(&mut self) -> Result<&mut T, Errno> {
        let argument = self.argument.cast::<T>();
        if self.bytes < size_of::<T>() || !argument.is_aligned() {
            return Err(Errno::INVALID);
        }
        // SAFETY: the caller of `ioctl` lends `self.bytes` bytes there, and any bytes are a `T`.
        unsafe { argument.as_mut() }.ok_or(Errno(libc::EFAULT))
    }

    /// Fails as a driver too old to know the request would.
    fn refuse(&self, interface: &str) -> Result<(), Errno> {
        self.driver.journal.add(|| Row {
            symbol: format!("{interface} ioctl {:#04x}", self.number),
            ..Row::instant(Kind::NotPerformed, clock::now())
        });
        self.driver.journal.flush();
        Err(Errno::INVALID)
    }
}

/// An array that a request's argument points to.
///
/// # Safety
/// `address` is null, or the caller of `ioctl` lends `count` elements there for the call.
unsafe fn array<'a, T: bytemuck::Pod>(address: u64, count: u64) -> &'a mut [T] {
    if address == 0 {
        return &mut [];
    }
    let first = std::ptr::with_exposed_provenance_mut(address as usize);
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts_mut(first, count as usize) }
}
