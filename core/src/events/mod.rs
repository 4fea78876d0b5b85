//! What domains call to report an event.

pub(crate) mod arguments;
pub(crate) mod call;
pub(crate) mod fast_call;
pub(crate) mod indirect;
pub(crate) mod one_callback;
pub(crate) mod origin;
pub(crate) mod range;
pub mod read_back;
pub(crate) mod scope;
