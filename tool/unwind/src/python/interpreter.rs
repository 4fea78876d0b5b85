//! The walk over a thread's Python frames, without the GIL.
//!
//! A thread that is inside a native call cannot change its own frames, and no other thread changes
//! them. They keep their code objects alive, and those never change the fields that we read. The one
//! exception is the interpreter's shut-down, which frees the frames of daemon threads, so a walk
//! first asks whether that has begun. It may also begin during the walk. So only the thread that started
//! the interpreter, which is the one to shut it down, reads in place unless [`PythonReads`] says otherwise.

use std::ffi::c_int;

use super::layout::{
    BYTES_DATA, Evaluation, IS_COMPACT, LENGTH, Layout, OWNED_BY_GENERATOR, OWNED_BY_INTERPRETER,
    STRING_HASH, STRING_STATE, THREAD_NEXT,
};
use crate::PythonReads;
use crate::hash::Hash;
use crate::memory::{Memory, read};
use crate::module::Module;

/// A walk follows this many of the innermost frames.
const MAX_FRAMES: usize = 256;
/// It ends the search of a list of threads that is being changed.
const MAX_THREADS: usize = 1 << 14;
/// From 3.14, the lowest bits of a frame's reference to its code are a tag.
const TAG_BITS: u64 = 3;
/// The release level of a release candidate, from which on the layout is fixed.
const CANDIDATE: u8 = 0xc;

/// One frame, as the interpreter has it.
#[derive(Clone, Copy)]
pub(crate) struct PythonFrame {
    /// A hash of its code's identity and its instruction.
    pub(crate) key: u64,
    /// An address within the native frame that evaluates it, or 0.
    pub(crate) evaluator: u64,
    pub(super) code: u64,
    /// The index of the running instruction. It is negative before the first.
    pub(super) instruction: i32,
    pub(super) is_generator: bool,
}

/// A CPython of a known version. Its functions here only load a variable, and need no GIL.
#[derive(Clone, Copy)]
pub(crate) struct Interpreter {
    pub(super) layout: &'static Layout,
    /// Frames that were read with this layout have proved to hold code objects.
    pub(super) is_verified: bool,
    this_thread: unsafe extern "C" fn() -> u64,
    is_finalizing: unsafe extern "C" fn() -> c_int,
    main_interpreter: unsafe extern "C" fn() -> u64,
    first_thread: unsafe extern "C" fn(u64) -> u64,
}

impl Interpreter {
    /// Whether the module is a CPython of any version.
    pub(super) fn is_in(module: &Module) -> bool {
        module.symbol(c"PyGILState_GetThisThreadState").is_some()
    }

    /// Gives `None` if the version or the build is not known.
    pub(super) fn of(module: &Module) -> Option<Self> {
        let minor = match module.symbol(c"Py_Version") {
            Some(version) => match read::<[u8; 4]>(version)? {
                [release, _micro, minor, 3] if release >> 4 >= CANDIDATE => minor,
                _ => return None,
            },
            // That variable is new in 3.11, and this function in 3.10.
            None => module.symbol(c"PyIter_Send").map(|_| 10)?,
        };
        // A build without a GIL has larger object headers. Before 3.13, so has one that traces references.
        let has = |name| module.symbol(name).is_some();
        if has(c"_Py_DecRefShared") || minor < 13 && has(c"_Py_ForgetReference") {
            return None;
        }
        let is_finalizing =
            module.symbol(c"Py_IsFinalizing").or_else(|| module.symbol(c"_Py_IsFinalizing"))?;
        // SAFETY: these are the functions' types in every known version, with pointers as integers.
        unsafe {
            Some(Self {
                layout: Layout::of(minor)?,
                is_verified: false,
                this_thread: function(module.symbol(c"PyGILState_GetThisThreadState")?),
                is_finalizing: function(is_finalizing),
                main_interpreter: function(module.symbol(c"PyInterpreterState_Main")?),
                first_thread: function(module.symbol(c"PyInterpreterState_ThreadHead")?),
            })
        }
    }

    /// An address in its code.
    pub(super) fn code_address(&self) -> u64 {
        self.this_thread as usize as u64
    }

    #[inline]
    pub(crate) fn walk_calling_thread(
        &self,
        reads: PythonReads,
        is_in_handler: bool,
        memory: &mut Memory,
        frames: &mut Vec<PythonFrame>,
    ) {
        // SAFETY: the interpreter's module is loaded, and both functions may be called at any time.
        let thread = unsafe { if (self.is_finalizing)() == 0 { (self.this_thread)() } else { 0 } };
        if thread == 0 {
            return;
        }
        // The list of threads has the newest first.
        let is_oldest = || read::<u64>(thread.wrapping_add(THREAD_NEXT)) == Some(0);
        let may_read_in_place = self.is_verified && !is_in_handler;
        if may_read_in_place && (reads == PythonReads::Fast || is_oldest()) {
            // SAFETY: the layout is right, and the thread has left the interpreter by a call, so its
            // frames are whole. They stay so, as this module's introduction explains.
            unsafe { memory.begin_trusting(4096..1 << 56) };
        } else {
            memory.begin_checked();
        }
        self.walk(thread, memory, frames);
    }

    /// `id` is the thread's `pthread_t`.
    pub(crate) fn walk_other_thread(
        &self,
        id: u64,
        memory: &mut Memory,
        frames: &mut Vec<PythonFrame>,
    ) {
        // SAFETY: the interpreter's module is loaded, and its main state is only freed at the end
        // of a shut-down.
        let mut thread = unsafe {
            let main = if (self.is_finalizing)() == 0 { (self.main_interpreter)() } else { 0 };
            if main == 0 { 0 } else { (self.first_thread)(main) }
        };
        memory.begin_checked();
        for _ in 0..MAX_THREADS {
            // A thread that has just been made bears its creator's id, and has no frames.
            if memory.field(thread, self.layout.thread_id) == Some(id) {
                self.walk(thread, memory, frames);
            }
            match memory.field(thread, THREAD_NEXT) {
                Some(next) if frames.is_empty() => thread = next,
                _ => return,
            }
        }
    }

    /// Ends at the first word that cannot be read.
    fn walk(&self, thread: u64, memory: &mut Memory, frames: &mut Vec<PythonFrame>) -> Option<()> {
        let layout = self.layout;
        let mut call = memory.field(thread, layout.thread_current).filter(|it| *it != 0)?;
        let mut frame = match layout.evaluation {
            Evaluation::OneFrameEach { first_frame, .. } => memory.field(thread, first_frame)?,
            Evaluation::FlaggedEntry { first_frame, .. } => memory.field(call, first_frame)?,
            Evaluation::EntryFrame { has_cframe: true } => memory.word(call)?,
            Evaluation::EntryFrame { has_cframe: false } => call,
        };
        let mut first_unplaced = 0;
        for _ in 0..MAX_FRAMES {
            if frame == 0 {
                break;
            }
            match layout.evaluation {
                Evaluation::OneFrameEach { previous_call, .. } => {
                    frames.push(self.read_frame(frame, 0, call, memory)?);
                    call = memory.field(call, previous_call).unwrap_or(0);
                }
                Evaluation::FlaggedEntry { previous_call, is_entry, .. } => {
                    let owner = byte(memory, frame, layout.frame_owner)?;
                    frames.push(self.read_frame(frame, owner, call, memory)?);
                    if byte(memory, frame, is_entry)? != 0 {
                        call = memory.field(call, previous_call).unwrap_or(0);
                    }
                }
                Evaluation::EntryFrame { .. } => match byte(memory, frame, layout.frame_owner)? {
                    OWNED_BY_INTERPRETER.. => {
                        for evaluated in &mut frames[first_unplaced..] {
                            evaluated.evaluator = frame;
                        }
                        first_unplaced = frames.len();
                    }
                    owner => frames.push(self.read_frame(frame, owner, 0, memory)?),
                },
            }
            frame = memory.field(frame, layout.frame_previous)?;
        }
        Some(())
    }

    #[inline(always)]
    fn read_frame(
        &self,
        frame: u64,
        owner: u8,
        evaluator: u64,
        memory: &mut Memory,
    ) -> Option<PythonFrame> {
        let code = memory.field(frame, self.layout.frame_code)? & !TAG_BITS;
        let position = memory.field(frame, self.layout.frame_instruction)?;
        let instruction = match self.layout.code_instructions {
            Some(start) => position.wrapping_sub(code).wrapping_sub(start) as i32 / 2,
            None => position as i32,
        };
        let key = self.identity(code, memory)?.word(instruction as u64).0;
        let is_generator = owner == OWNED_BY_GENERATOR;
        Some(PythonFrame { key, evaluator, code, instruction, is_generator })
    }

    /// A code object's address is used again once it is freed, and often those of its strings too.
    /// So its identity takes in a sample of their contents.
    #[inline(always)]
    fn identity(&self, code: u64, memory: &mut Memory) -> Option<Hash> {
        let layout = self.layout;
        let first_line = memory.field(code, layout.code_first_line)? as u32;
        let name = memory.field(code, layout.code_name)?;
        let name_hash = memory.field(name, STRING_HASH)?;

        let file = memory.field(code, layout.code_file)?;
        let file_length = memory.field(file, LENGTH)?;
        let is_compact = memory.field(file, STRING_STATE)? & IS_COMPACT != 0;
        let file_end = layout.ascii_characters.wrapping_add(file_length);
        let file_ending =
            if is_compact && file_length >= 8 { memory.field(file, file_end - 8)? } else { 0 };

        let lines = memory.field(code, layout.code_line_table)?;
        let lines_length = memory.field(lines, LENGTH)?;
        // In a short table, this word begins with the last bytes of the header.
        let lines_ending = memory.field(lines, lines_length.wrapping_add(BYTES_DATA - 8))?;

        let sizes = file_length << 48 ^ lines_length << 32 ^ u64::from(first_line);
        let addresses = code ^ file.rotate_left(21) ^ lines.rotate_left(42);
        Some(Hash::EMPTY.word(addresses ^ name_hash).word(sizes ^ file_ending).word(lines_ending))
    }
}

#[inline(always)]
fn byte(memory: &mut Memory, object: u64, offset: u64) -> Option<u8> {
    Some(memory.field(object, offset & !7)?.to_le_bytes()[offset as usize % 8])
}

/// # Safety
/// `F` is the type of the function at the address.
unsafe fn function<F: Copy>(address: u64) -> F {
    const { assert!(size_of::<F>() == size_of::<u64>()) };
    // SAFETY: `F` is a pointer to a function, and the caller guarantees that this is one.
    unsafe { std::mem::transmute_copy(&address) }
}
