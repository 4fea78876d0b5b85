//! What domains call to report an event. Nothing else in core imports this module.
//!
//! | Event | Module |
//! |---|---|
//! | A call, in every case | [`call`] |
//! | A call that no plugin wants | [`fast_call`] |
//! | A call that only one context's callbacks want | [`one_callback`] |
//! | A call whose record only one context wants | [`one_record`] |
//! | A range that nests on its thread | [`range`] |
//! | Asynchronous work, and where it came from | [`origin`], [`scope`], [`indirect`], [`subject`] |
//! | A graph's launch on the GPU | [`graph_span`] |

pub(crate) mod call;
pub(crate) mod fast_call;
pub mod graph_span;
mod indirect;
mod injection;
pub(crate) mod launch_thread;
pub(crate) mod one_callback;
pub(crate) mod one_record;
pub(crate) mod origin;
pub(crate) mod range;
pub mod read_back;
pub(crate) mod scope;
mod subject;
