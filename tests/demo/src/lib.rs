//! Just enough of HIP, hiprtc and ROCTx for the demo and the benchmark.
//!
//! The libraries are opened at run time and the kernels compiled then too, so building needs
//! nothing of ROCm, and the program suits whichever GPU it meets.

/// Declares a struct of C function pointers, and a way to fill it from a library.
macro_rules! c_functions {
    (struct $table:ident { $(fn $name:ident($($parameter:ty),*) -> $result:ty;)* }) => {
        #[allow(non_snake_case)]
        #[derive(Debug)]
        struct $table {
            $($name: unsafe extern "C" fn($($parameter),*) -> $result,)*
        }

        impl $table {
            /// Keeps the library loaded for good.
            ///
            /// # Safety
            /// The library's functions must have the declared types.
            unsafe fn from(library: libloading::Library) -> anyhow::Result<Self> {
                let library = std::mem::ManuallyDrop::new(library);
                // SAFETY: the caller vouches for the types, and the library is never closed.
                Ok(unsafe { Self { $($name: *library.get(stringify!($name))?,)* } })
            }
        }
    };
}

pub mod hip;
mod hiprtc;
pub mod roctx;

use anyhow::{Context, Result};
use libloading::Library;

/// Opens one of HIP's libraries. The plain name comes first, so that the search path decides
/// between two installations, but distributions ship it only with their headers.
fn open_hip_library(name: &str) -> Result<Library> {
    // SAFETY: loading runs ROCm's initialisers, which ask nothing of the program.
    let open = |version| unsafe { Library::new(format!("lib{name}.so{version}")) };
    open("").or_else(|error| open(".7").or_else(|_| open(".6")).map_err(|_| error)).with_context(
        || {
            format!(
                "cannot open lib{name}: put the lib folder of ROCm 6.1 or later in LD_LIBRARY_PATH"
            )
        },
    )
}
