//! The domain of OpenMP's offload operations: target constructs, data operations and submissions.
//!
//! LLVM's OpenMP runtime, which is also AMD's, reports these through OMPT, the tool interface of the
//! OpenMP specification. A runtime has room for only one tool. We take that place, start the tool that
//! the runtime would have started, and pass its events on to it.
//!
//! | Module | Does |
//! |---|---|
//! | `abi` | Declares the part of OMPT that we use |
//! | `source` | Finds the file and the line of a construct |
//! | `record` | Turns a pair of begin and end callbacks into a call |
//! | `other_tool` | Finds and initialises the user's own tool, and keeps its callbacks |
//! | `callbacks` | Records each event, and passes it on |
//! | `startup` | Makes us the runtime's tool |

mod abi;
mod callbacks;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod other_tool;
mod record;
mod source;
mod startup;

use rocscope_core::os::dl::LoadedLibrary;
use rocscope_core::{Domain, LibraryNames, RuntimeTable};

/// The domain of OpenMP's offload operations.
pub struct OpenMp;

impl Domain for OpenMp {
    fn id(&self) -> rocscope_plugin::Domain {
        rocscope_plugin::Domain::Ompt
    }

    /// Only its arguments say what kind of construct or data operation a record is.
    fn always_stores_arguments(&self) -> bool {
        true
    }

    /// OpenMP has no table.
    unsafe fn attach(&self, _table: RuntimeTable) {}

    /// The name covers the runtime and its offload library, `libomptarget`.
    fn library(&self) -> Option<LibraryNames> {
        Some(LibraryNames { file: "libomp", table: None })
    }

    unsafe fn attach_exports(&self, library: &LoadedLibrary) {
        // SAFETY: `attach_exports` requires that the library is relocated and not in use.
        unsafe {
            startup::become_tool_of(library);
            source::attach(library);
        }
    }
}
