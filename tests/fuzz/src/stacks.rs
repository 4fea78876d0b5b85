//! The `symbols` file of a run, and the look-up of a stored stack.

use std::sync::LazyLock;

use rocscope_plugin::abi::PAYLOAD;
use rocscope_plugin::stack::stored::{self, StoredFrame, StoredModule};
use rocscope_plugin::{Frame, OwnedRecord, RecordIter, StackOp};
use rocscope_symbols::Symbolizer;
use tempfile::TempDir;

fn module(path: Vec<u8>) -> StoredModule {
    StoredModule { path, build_id: Vec::new(), bytes: 1, modified_ns: 2 }
}

pub(crate) fn files() -> Vec<Vec<u8>> {
    let mut words = module(b"/app".to_vec()).to_record(0).as_record().words().to_vec();
    for (function, address) in [("inner", 16), ("outer", 16), ("main", 99)] {
        let mut frame = Frame::default();
        (frame.function, frame.file) = (Some(function.to_owned()), Some("a.c".to_owned()));
        (frame.address, frame.line) = (address, Some(7));
        frame.append_to(&mut words);
    }
    vec![words.iter().flat_map(|word| word.to_le_bytes()).collect()]
}

/// The input is the file after its checksum. Whatever is loaded is saved without a loss.
pub(crate) fn check_file(body: &[u8]) {
    let file = |checksum: u32| [b"rocnames", &u64::from(checksum).to_le_bytes(), body].concat();
    let saved_again = |file: &[u8]| {
        let mut symbolizer = Symbolizer::default();
        symbolizer.load(file).map(|()| symbolizer.save())
    };
    assert_eq!(saved_again(&file(!crc32fast::hash(body))), None);
    let Some(saved) = saved_again(&file(crc32fast::hash(body))) else { return };
    assert_eq!(saved_again(&saved), Some(saved));
}

pub(crate) fn definitions() -> Vec<Vec<u8>> {
    let frames = (0..6).map(|id| StoredFrame { is_python: id > 3, id, place: 64 });
    let texts = "\nopt/rocm/lib/libamdhip64.so.6\nlib/libc.so.6\nbin/python3.12\
        \nforward\0/env/lib/python3.12/site-packages/torch/a.py\nstep\0/src/train.py";
    vec![[stored::stack(0, frames).as_record().text_bytes(), texts.as_bytes()].concat()]
}

/// The input's first line is a stack's frames, and each other line is the text of both a module and
/// a Python function. No frame is lost, and the site is a frame of the best owner.
pub(crate) fn check_look_up(bytes: &[u8]) {
    static EMPTY: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());
    // A module's path must not lead out of that folder.
    if bytes.windows(2).any(|pair| pair == b"..") {
        return;
    }
    let lines = Vec::from_iter(bytes.split(|byte| *byte == b'\n'));
    let records = lines.iter().map(|line| {
        let path = [EMPTY.path().as_os_str().as_encoded_bytes(), b"/", line].concat();
        let plain = OwnedRecord::new(StackOp::Stack).with_field(PAYLOAD, 0).with_text(line);
        [plain, OwnedRecord::new(StackOp::Module).with_text(path)]
    });
    // A host never frees a definition.
    let records = &*Vec::from_iter(records.take(8)).leak();
    let definitions = |operation: StackOp, id: u64| {
        Some(records.get(id as usize)?[usize::from(operation == StackOp::Module)].as_record())
    };
    let mut symbolizer = Symbolizer::default();
    let [site, frames] = [true, false].map(|only_site| {
        let words = symbolizer.look_up(0, only_site, &definitions);
        Vec::from_iter(RecordIter::new(&words).map(Frame::from_record))
    });
    assert_eq!(frames.len(), lines[0].len() / 8);
    assert_eq!(site.first().map(|it| it.owner), frames.iter().map(|it| it.owner).min());
    assert!(site.iter().all(|frame| frames.contains(frame)));
}
