//! Recording an offload operation as a call.
//!
//! The runtime sends an operation's begin and end on one thread, properly nested. Even a `nowait`
//! construct has both inside its task. So each thread keeps a stack of its open calls. The outermost
//! one is what HIP's calls are to a HIP program: kernels, copies and allocations bear its id.

use std::cell::Cell;
use std::ffi::CStr;
use std::mem::ManuallyDrop;

use rocscope_core::{ActiveCall, Nesting, Packer, Tracer, guarded_entry};
use rocscope_plugin::{Domain, OmptOp, Reason};

use crate::source;

/// LLVM nests two deep: a data operation or a submission, inside a construct.
const MAX_DEPTH: usize = 3;
/// A data operation has the most arguments.
const MAX_ARGUMENTS: usize = 8;

struct OpenCalls {
    calls: [Cell<Option<ActiveCall>>; MAX_DEPTH],
    /// This also counts the calls that were too deep to keep.
    depth: Cell<usize>,
}

thread_local! {
    /// There is no destructor, because registering one takes the dynamic linker's lock. None is
    /// needed, since every begin is followed by its end.
    static OPEN: ManuallyDrop<OpenCalls> = const {
        ManuallyDrop::new(OpenCalls { calls: [const { Cell::new(None) }; _], depth: Cell::new(0) })
    };
}

/// Opens a call. `arguments` has one word for each of the operation's parameters but `source`.
pub(crate) fn begin(operation: OmptOp, arguments: &[u64]) {
    OPEN.with(|open| {
        let depth = open.depth.replace(open.depth.get() + 1);
        let Some(slot) = open.calls.get(depth) else {
            if let Some(tracer) = Tracer::started() {
                tracer.note(Domain::Ompt, Reason::TOO_DEEP, 1);
            }
            return;
        };
        let nesting = if depth == 0 { Nesting::Outermost } else { Nesting::Any };
        let mut call = ActiveCall::new(operation.into());
        // A construct has no name, and no source unless it was compiled with `-g`.
        call.keep_stack();
        with_packer(arguments, |packer| {
            call.enter(nesting, &packer.arguments());
        });
        slot.set(Some(call));
    });
}

/// Closes the innermost call. The record gets these arguments, since an allocation has its address
/// only at its end.
pub(crate) fn end(arguments: &[u64]) {
    let call = OPEN.with(|open| {
        open.depth.set(open.depth.get().checked_sub(1)?);
        open.calls.get(open.depth.get())?.take()
    });
    if let Some(mut call) = call {
        with_packer(arguments, |packer| {
            // SAFETY: the packer requires a value without padding, and `()` has no bytes.
            let outcome = unsafe { packer.returned_value(&()) };
            call.exit(&outcome, &packer.arguments());
        });
    }
}

/// Runs `body` with the arguments, and with the construct's source after them.
fn with_packer(arguments: &[u64], body: impl FnOnce(&Packer<MAX_ARGUMENTS, 1>)) {
    let source = guarded_entry(source::current).flatten();
    let mut packer = Packer::new();
    for word in arguments {
        // SAFETY: the packer requires a value without padding, which a `u64` is.
        unsafe { packer.value(word) };
    }
    // SAFETY: the text is null or NUL-terminated, and outlives the packer.
    unsafe { packer.text(&source.as_deref().map_or(std::ptr::null(), CStr::as_ptr)) };
    body(&packer);
}
