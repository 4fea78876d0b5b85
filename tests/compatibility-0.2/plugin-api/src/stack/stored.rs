//! The definitions in which a trace keeps its stacks. Only rocscope's own hosts use these.
//!
//! ```text
//! operation         payload                       text
//! Stack             id                            its frames, innermost first, in 8 bytes each
//! Module            id, file size, time written   the path, a NUL, and the build id
//! PythonFunction    id                            the name, a NUL, and the file
//!
//! a frame           bit 63: is Python; bits 47-62: the module's or function's id, or 0;
//!                   bits 0-46: the address or the line
//! ```

use crate::abi::PAYLOAD;
use crate::{OwnedRecord, Record, StackOp};

const IS_PYTHON: u64 = 1 << 63;
const ID_SHIFT: u32 = 47;
const PLACE_MASK: u64 = (1 << ID_SHIFT) - 1;

/// A frame without its names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StoredFrame {
    /// Whether `id` is a Python function's and not a module's.
    pub is_python: bool,
    /// The id of its module or function, or 0.
    pub id: u16,
    /// Its address or its line.
    pub place: u64,
}

/// The definition of a stack.
pub fn stack(id: u32, frames: impl Iterator<Item = StoredFrame>) -> OwnedRecord {
    let to_word = |frame: StoredFrame| {
        let kind = if frame.is_python { IS_PYTHON } else { 0 };
        kind | u64::from(frame.id) << ID_SHIFT | frame.place & PLACE_MASK
    };
    let text: Vec<u8> = frames.map(to_word).flat_map(u64::to_le_bytes).collect();
    OwnedRecord::new(StackOp::Stack).with_field(PAYLOAD, id.into()).with_text(text)
}

/// The frames in the definition of a stack.
pub fn frames(stack: Record<'_>) -> impl Iterator<Item = StoredFrame> {
    stack.text_bytes().as_chunks().0.iter().map(|bytes| {
        let word = u64::from_le_bytes(*bytes);
        let id = (word >> ID_SHIFT) as u16;
        StoredFrame { is_python: word & IS_PYTHON != 0, id, place: word & PLACE_MASK }
    })
}

/// The file of a program or library, as it was when it was traced.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StoredModule {
    /// Its absolute path.
    pub path: Vec<u8>,
    /// Its GNU build id, which is empty if it has none.
    pub build_id: Vec<u8>,
    /// Without a build id, its size, or 0 if that is not known.
    pub bytes: u64,
    /// Without a build id, when it was last written, in nanoseconds since 1970.
    pub modified_ns: u64,
}

impl StoredModule {
    /// Its definition.
    pub fn to_record(&self, id: u32) -> OwnedRecord {
        OwnedRecord::new(StackOp::Module)
            .with_field(PAYLOAD, id.into())
            .with_field(PAYLOAD + 1, self.bytes)
            .with_field(PAYLOAD + 2, self.modified_ns)
            .with_text([&self.path[..], &self.build_id[..]].join(&0))
    }

    /// The module in a definition.
    pub fn from_record(record: Record<'_>) -> Self {
        let (path, build_id) = split_text(record);
        Self {
            path: path.to_vec(),
            build_id: build_id.to_vec(),
            bytes: record.field(PAYLOAD + 1),
            modified_ns: record.field(PAYLOAD + 2),
        }
    }
}

/// The definition of a Python function.
pub fn python_function(id: u32, name: &str, file: &str) -> OwnedRecord {
    let record = OwnedRecord::new(StackOp::PythonFunction).with_field(PAYLOAD, id.into());
    record.with_text([name, file].join("\0"))
}

/// The name and the file in the definition of a Python function.
pub fn name_and_file(function: Record<'_>) -> (String, String) {
    let (name, file) = split_text(function);
    (String::from_utf8_lossy(name).into_owned(), String::from_utf8_lossy(file).into_owned())
}

fn split_text(record: Record<'_>) -> (&[u8], &[u8]) {
    let mut parts = record.text_bytes().splitn(2, |byte| *byte == 0);
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}
