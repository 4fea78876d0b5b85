//! Wrapping the functions in a runtime's dispatch table.

mod slots;
mod wrappers;

pub use self::slots::{Function, Next, Wrappers, slots};
