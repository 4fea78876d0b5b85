//! The domain of RCCL's calls.

mod calls;
mod sys;

pub use calls::RcclApi;
pub use sys::*;
