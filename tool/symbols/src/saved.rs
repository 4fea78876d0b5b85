//! The file in which names go along with a trace.
//!
//! ```text
//! word 0    "rocnames"
//! word 1    the CRC-32 of the rest
//! records   for each module: its definition, with its owner for an id; then its frames, each as it
//!           crosses to a plugin. The frames of one address are together, innermost first
//! ```

use std::collections::BTreeMap;

use rocscope_plugin::abi::PAYLOAD;
use rocscope_plugin::stack::stored::StoredModule;
use rocscope_plugin::{Frame, FrameOwner, RecordIter, StackOp};

const MAGIC: &[u8; 8] = b"rocnames";

/// The frames at each address of a module that has been looked up, innermost first.
pub(crate) type Names = BTreeMap<u64, Vec<Frame>>;

pub(crate) fn encode<'a>(
    modules: impl Iterator<Item = (&'a StoredModule, FrameOwner, &'a Names)>,
) -> Vec<u8> {
    let mut words = Vec::new();
    for (file, owner, names) in modules {
        words.extend_from_slice(file.to_record(owner as u32).as_record().words());
        for frame in names.values().flatten() {
            frame.append_to(&mut words);
        }
    }
    let body: &[u8] = bytemuck::cast_slice(&words);
    [MAGIC, &u64::from(crc32fast::hash(body)).to_le_bytes(), body].concat()
}

pub(crate) fn decode(bytes: &[u8]) -> Option<Vec<(StoredModule, FrameOwner, Names)>> {
    let (checksum, body) = bytes.strip_prefix(MAGIC)?.split_first_chunk()?;
    if u64::from_le_bytes(*checksum) != u64::from(crc32fast::hash(body)) {
        return None;
    }
    let words = Vec::from_iter(body.as_chunks().0.iter().copied().map(u64::from_le_bytes));
    let mut modules = Vec::new();
    for record in RecordIter::new(&words) {
        if record.operation() == StackOp::Module {
            let owner = FrameOwner::from_id(record.field(PAYLOAD));
            modules.push((StoredModule::from_record(record), owner, Names::new()));
        } else {
            let frame = Frame::from_record(record);
            let (.., names) = modules.last_mut()?;
            names.entry(frame.address).or_default().push(frame);
        }
    }
    Some(modules)
}
