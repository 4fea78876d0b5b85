//! The two domains of RCCL: its calls, and the collectives that some of those calls make.
//!
//! | Module | Does |
//! |---|---|
//! | `calls` | Finds each copy of RCCL, and wraps every function |
//! | `hooks` | Reads the arguments of the functions that matter to collectives |
//! | `collectives` | Follows a collective from its call to its kernel's launch, and records it |
//! | `graphs` | Remembers which collectives were captured into which HIP graph |
//! | `communicators` | Gives a communicator one identity on all its ranks, and numbers its collectives |
//! | `thread` | Knows whether a thread is inside RCCL, and inside a group |

// This comes first, because `calls` uses its lists of functions, which are macros.
#[macro_use]
mod sys;

mod calls;
mod collectives;
mod communicators;
mod graphs;
mod hooks;
mod thread;

pub use calls::RcclApi;
pub use collectives::Collectives;
pub use sys::*;
