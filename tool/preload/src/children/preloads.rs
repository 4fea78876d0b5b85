//! Adding our libraries to a new program's `LD_PRELOAD`, and taking them out again once it has them.
//!
//! Some programs start themselves again until the variable has exactly the value that they want, and
//! would never stop if they saw ours there. So a separator marks what we add, and our constructor
//! in the new program puts the script's own value back. The dynamic linker has read it by then.

use std::ffi::{CStr, CString, c_char};
use std::sync::OnceLock;

use super::{List, Text, scratch};

const ASSIGNMENT: &[u8] = b"LD_PRELOAD=";
/// Every process of a run has this variable. One that has lost it has left the run.
const RUN_ASSIGNMENT: &[u8] = b"ROCSCOPE_RUN_FOLDER=";
/// How the file names of the tracer and the simulator begin.
const OUR_PREFIX: &[u8] = b"librocscope_";

/// The dynamic linker divides the list at blanks and colons, and skips empty entries.
const AFTER_OWN_VALUE: &[u8] = b": :";
const AFTER_NO_VALUE: &[u8] = b":  :";
/// Takes the place of an `LD_PRELOAD` that only we have set, so that the list keeps its length.
const PLACEHOLDER: &CStr = c"ROCSCOPE_PRELOAD_ADDED=1";

/// These programs send their environment to a daemon that starts the job, so it has to keep our libraries.
const JOB_LAUNCHERS: [&str; 6] = ["srun", "sbatch", "mpirun", "mpiexec", "orterun", "prterun"];

/// The paths of our libraries, as this process was given them.
static OURS: OnceLock<Vec<CString>> = OnceLock::new();

unsafe extern "C" {
    static environ: *mut Text;
    static program_invocation_short_name: Text;
}

/// The process's own variables.
pub(super) fn environment() -> List {
    // SAFETY: the C library's own functions read this pointer at the same point, with no lock.
    unsafe { (&raw const environ).read_volatile() }
}

/// Notes which libraries are ours, and hides them if our wrappers in the parent added them.
///
/// # Safety
/// No other thread is using the environment.
pub(super) unsafe fn learn() {
    let variables = environment();
    // SAFETY: the environment is a list of strings, which nobody changes meanwhile.
    let Some((place, value)) = (unsafe { find(variables, ASSIGNMENT) }) else { return };
    let ours = paths(value).filter(|path| file_name(path).starts_with(OUR_PREFIX));
    OURS.get_or_init(|| ours.filter_map(|path| CString::new(path).ok()).collect());

    // SAFETY: the C library sets this string before any other library is initialised.
    let program = unsafe { CStr::from_ptr(program_invocation_short_name) }.to_bytes();
    if JOB_LAUNCHERS.iter().any(|name| program.starts_with(name.as_bytes())) {
        return;
    }
    let is_all_ours = |rest: &[u8]| paths(rest).all(|path| file_name(path).starts_with(OUR_PREFIX));
    let is_added = |at: usize, separator: &[u8]| {
        value.get(at..).and_then(|rest| rest.strip_prefix(separator)).is_some_and(is_all_ours)
    };
    let slot = variables.wrapping_add(place).cast_mut();
    if is_added(0, AFTER_NO_VALUE) {
        // SAFETY: the list is writable, as `setenv` too needs it to be, and has this slot.
        unsafe { slot.write(PLACEHOLDER.as_ptr()) };
    } else if let Some(end) = (0..value.len()).rfind(|at| is_added(*at, AFTER_OWN_VALUE)) {
        // SAFETY: the kernel has copied the string to the stack, and that byte is within it.
        unsafe { slot.read().cast_mut().add(ASSIGNMENT.len() + end).write(0) };
    }
}

/// The entry for `LD_PRELOAD` that a new program needs in place of its own.
#[derive(Clone, Copy)]
pub(super) struct Addition<'a> {
    /// The index and the value of the program's own entry.
    own: Option<(usize, &'a [u8])>,
    ours: &'static [CString],
}

impl Addition<'_> {
    /// Returns `None` if these variables have all of our libraries, or are not those of a run.
    ///
    /// # Safety
    /// `variables` is null or a list of strings, and outlives the result.
    pub(super) unsafe fn for_variables(variables: List) -> Option<Self> {
        // SAFETY: the caller guarantees that `variables` is null or a list of strings.
        let find = |assignment| unsafe { find(variables, assignment) };
        let own = find(ASSIGNMENT);
        let run = find(RUN_ASSIGNMENT);
        let addition = Self { own, ours: OURS.get()? };
        let mut lacking = addition.lacking().peekable();
        // After `chroot`, or as another user, the linker would complain of what it cannot read.
        let is_needed = run.is_some() && lacking.peek().is_some() && lacking.all(is_readable);
        is_needed.then_some(addition)
    }

    fn lacking(self) -> impl Iterator<Item = &'static CStr> {
        let own = self.own.map_or(&[][..], |(_, value)| value);
        let is_lacking = move |ours: &&CStr| {
            paths(own).all(|path| file_name(path) != file_name(ours.to_bytes()))
        };
        self.ours.iter().map(CString::as_c_str).filter(is_lacking)
    }

    /// The variable's new value.
    pub(super) fn value(self) -> impl Iterator<Item = u8> {
        let start = match self.own {
            Some((_, value)) => [value, AFTER_OWN_VALUE],
            None => [&[][..], AFTER_NO_VALUE],
        };
        let ours = self.lacking().flat_map(|path| [path.to_bytes(), b":"]);
        start.into_iter().chain(ours).flatten().copied()
    }
}

/// Calls `start` with these variables, or with a copy of them that has our libraries.
///
/// # Safety
/// `variables` is null or a list of strings.
pub(super) unsafe fn with_ours<R: Copy>(variables: List, start: &dyn Fn(List) -> R) -> R {
    // SAFETY: the caller guarantees that `variables` is null or a list of strings during this call.
    let Some(addition) = (unsafe { Addition::for_variables(variables) }) else {
        return start(variables);
    };
    // SAFETY: the list ends in a null pointer, and outlives this call.
    let entries = unsafe { entries(variables) };
    let entry = || ASSIGNMENT.iter().copied().chain(addition.value());
    // There is room for one more entry, and for the null pointer and the NUL at the ends.
    let list_words = entries.len() + 2;
    let entry_words = entry().count() / size_of::<usize>() + 1;
    let started = scratch::with_zeroed_words(list_words + entry_words, &|words| {
        let (list, text) = words.split_at_mut(list_words);
        let text = scratch::write_text(text, entry());
        for (slot, entry) in list.iter_mut().zip(entries) {
            *slot = entry.expose_provenance();
        }
        let place = addition.own.map_or(entries.len(), |(place, _)| place);
        list[place] = text.expose_provenance();
        start(list.as_ptr().cast())
    });
    started.unwrap_or_else(|| start(variables))
}

/// A list's strings, without the null pointer.
///
/// # Safety
/// `list` is null or ends in a null pointer, and outlives the result.
pub(super) unsafe fn entries<'a>(list: List) -> &'a [*const c_char] {
    if list.is_null() {
        return &[];
    }
    // SAFETY: every slot up to the null pointer is within the list.
    unsafe {
        let length = (0..).take_while(|at| !list.add(*at).read().is_null()).count();
        std::slice::from_raw_parts(list, length)
    }
}

/// The index and the value of the last entry with this prefix, which is the one that the linker obeys.
///
/// # Safety
/// `variables` is null or a list of strings, and outlives the result.
unsafe fn find<'a>(variables: List, assignment: &[u8]) -> Option<(usize, &'a [u8])> {
    // SAFETY: the caller guarantees that `variables` is null or a list of strings.
    let entries = unsafe { entries(variables) };
    entries.iter().enumerate().rev().find_map(|(place, entry)| {
        // SAFETY: each of its entries is a string.
        let entry = unsafe { CStr::from_ptr(*entry) };
        Some((place, entry.to_bytes().strip_prefix(assignment)?))
    })
}

fn paths(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|byte| *byte == b':' || *byte == b' ').filter(|path| !path.is_empty())
}

fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|byte| *byte == b'/').next().unwrap_or_default()
}

/// This makes the system call itself, because the program may wrap `access` with code that is unsafe here.
fn is_readable(path: &CStr) -> bool {
    // SAFETY: the path is a string.
    unsafe { libc::syscall(libc::SYS_access, path.as_ptr(), libc::R_OK) == 0 }
}
