//! Where each version of CPython keeps what a walk reads. All are byte offsets, for the usual build
//! with a GIL on x86-64. They are the same in every patch release of a version.

/// How a version tells which native call of the interpreter evaluates a frame.
#[derive(Clone, Copy)]
pub(super) enum Evaluation {
    /// 3.10. Each frame has its own call, and each call a `CFrame` on the machine stack.
    OneFrameEach { first_frame: u64, previous_call: u64 },
    /// 3.11. A call evaluates all frames up to one that has the flag `is_entry`.
    FlaggedEntry { first_frame: u64, previous_call: u64, is_entry: u64 },
    /// From 3.12. A call begins with a frame of its own, which lies on the machine stack. In 3.12
    /// the thread's first frame is found by way of a `CFrame`.
    EntryFrame { has_cframe: bool },
}

pub(super) struct Layout {
    pub(super) evaluation: Evaluation,

    /// In `PyThreadState`: `cframe`, or from 3.13 `current_frame`.
    pub(super) thread_current: u64,
    pub(super) thread_id: u64,

    pub(super) frame_previous: u64,
    pub(super) frame_code: u64,
    /// A pointer to the running instruction, or in 3.10 its index.
    pub(super) frame_instruction: u64,
    /// 3.10 has none.
    pub(super) frame_owner: u64,

    pub(super) code_file: u64,
    pub(super) code_name: u64,
    pub(super) code_first_line: u64,
    pub(super) code_line_table: u64,
    /// Where the instructions start. In 3.10 they are in another object.
    pub(super) code_instructions: Option<u64>,
    /// The index of the first instruction after the frame's set-up. 3.10 has none.
    pub(super) code_first_traceable: u64,

    /// Where the characters of an ASCII string start, and those of any other.
    pub(super) ascii_characters: u64,
    pub(super) other_characters: u64,
}

pub(super) const THREAD_NEXT: u64 = 8;
pub(super) const OBJECT_TYPE: u64 = 8;
pub(super) const TYPE_NAME: u64 = 24;
/// The length of a `str` or a `bytes`.
pub(super) const LENGTH: u64 = 16;
pub(super) const STRING_HASH: u64 = 24;
pub(super) const STRING_STATE: u64 = 32;
pub(super) const BYTES_DATA: u64 = 32;

/// Bits of a string's state. A compact string has its characters behind its header.
pub(super) const IS_COMPACT: u64 = 1 << 5;
pub(super) const IS_ASCII: u64 = 1 << 6;

pub(super) const OWNED_BY_GENERATOR: u8 = 1;
/// An entry frame has this owner or a higher one.
pub(super) const OWNED_BY_INTERPRETER: u8 = 3;

const PYTHON_3_10: Layout = Layout {
    evaluation: Evaluation::OneFrameEach { first_frame: 24, previous_call: 8 },
    thread_current: 48,
    thread_id: 176,
    frame_previous: 24,
    frame_code: 32,
    frame_instruction: 96,
    frame_owner: 0,
    code_file: 104,
    code_name: 112,
    code_first_line: 40,
    code_line_table: 120,
    code_instructions: None,
    code_first_traceable: 0,
    ascii_characters: 48,
    other_characters: 72,
};

const PYTHON_3_11: Layout = Layout {
    evaluation: Evaluation::FlaggedEntry { first_frame: 8, previous_call: 16, is_entry: 68 },
    thread_current: 56,
    thread_id: 152,
    frame_previous: 48,
    frame_instruction: 56,
    frame_owner: 69,
    code_file: 112,
    code_name: 120,
    code_first_line: 72,
    code_line_table: 136,
    code_instructions: Some(184),
    code_first_traceable: 168,
    ..PYTHON_3_10
};

const PYTHON_3_12: Layout = Layout {
    evaluation: Evaluation::EntryFrame { has_cframe: true },
    thread_id: 136,
    frame_previous: 8,
    frame_code: 0,
    frame_owner: 70,
    code_first_line: 68,
    code_instructions: Some(192),
    code_first_traceable: 176,
    ascii_characters: 40,
    other_characters: 56,
    ..PYTHON_3_11
};

const PYTHON_3_13: Layout = Layout {
    evaluation: Evaluation::EntryFrame { has_cframe: false },
    thread_current: 72,
    thread_id: 152,
    code_instructions: Some(200),
    code_first_traceable: 184,
    ..PYTHON_3_12
};

const PYTHON_3_14: Layout = Layout {
    frame_owner: 74,
    code_instructions: Some(208),
    code_first_traceable: 192,
    ..PYTHON_3_13
};

impl Layout {
    /// That of Python 3.`minor`.
    pub(super) fn of(minor: u8) -> Option<&'static Self> {
        match minor {
            10 => Some(&PYTHON_3_10),
            11 => Some(&PYTHON_3_11),
            12 => Some(&PYTHON_3_12),
            13 => Some(&PYTHON_3_13),
            14 => Some(&PYTHON_3_14),
            _ => None,
        }
    }
}
