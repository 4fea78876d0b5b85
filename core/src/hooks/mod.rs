//! Wrapping the functions in a runtime's dispatch table.

mod exports;
mod slots;
mod wrappers;

pub use self::exports::ExportTable;
pub use self::slots::{Function, Next, Wrappers, slots, slots_after_size};
