//! ROCTx ranges, which cost nothing unless a tracer or the ROCTx library is in the process.

use std::ffi::{CStr, c_char, c_int};
use std::marker::PhantomData;
use std::sync::LazyLock;

use libloading::os::unix::Library;

c_functions! {
    struct Api {
        fn roctxRangePushA(*const c_char) -> c_int;
        fn roctxRangePop() -> c_int;
    }
}

// SAFETY: the declarations are ROCTx's.
static API: LazyLock<Option<Api>> =
    LazyLock::new(|| unsafe { Api::from(Library::this().into()) }.ok());

/// A range that ends when it is dropped.
#[derive(Debug)]
#[must_use]
pub struct Range(PhantomData<*const ()>);

/// Opens a range inside this thread's current one.
pub fn range(name: &CStr) -> Range {
    if let Some(api) = &*API {
        // SAFETY: the name is a C string, which ROCTx copies.
        unsafe { (api.roctxRangePushA)(name.as_ptr()) };
    }
    Range(PhantomData)
}

impl Drop for Range {
    fn drop(&mut self) {
        if let Some(api) = &*API {
            // SAFETY: the function has no preconditions.
            unsafe { (api.roctxRangePop)() };
        }
    }
}
