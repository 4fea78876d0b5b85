//! Recording an offload operation as a call.
//!
//! The runtime sends an operation's begin and end on one thread, properly nested. Even a `nowait`
//! construct has both inside its task. So each thread keeps a stack of its open calls. The outermost
//! one is what HIP's calls are to a HIP program: kernels, copies and allocations bear its id.

use std::cell::Cell;
use std::mem::ManuallyDrop;

use rocscope_core::{ActiveCall, Nesting, Packer, Tracer};
use rocscope_plugin::{Domain, OmptOp, Reason};

/// LLVM nests two deep: a data operation or a submission, inside a construct.
const MAX_DEPTH: usize = 3;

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

/// Opens a call. `arguments` has one word for each parameter of the operation in the plugin API.
pub(crate) fn begin<const WORDS: usize>(operation: OmptOp, arguments: &[u64; WORDS]) {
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
        call.enter(nesting, &pack(arguments).arguments());
        slot.set(Some(call));
    });
}

/// Closes the innermost call. The record gets these arguments, since an allocation has its address
/// only at its end.
pub(crate) fn end<const WORDS: usize>(arguments: &[u64; WORDS]) {
    let call = OPEN.with(|open| {
        open.depth.set(open.depth.get().checked_sub(1)?);
        open.calls.get(open.depth.get())?.take()
    });
    if let Some(mut call) = call {
        let packer = pack(arguments);
        // SAFETY: the packer requires a value without padding, and `()` has no bytes.
        let outcome = unsafe { packer.returned_value(&()) };
        call.exit(&outcome, &packer.arguments());
    }
}

fn pack<const WORDS: usize>(arguments: &[u64; WORDS]) -> Packer<WORDS, 0> {
    let mut packer = Packer::new();
    for word in arguments {
        // SAFETY: the packer requires a value without padding, which a `u64` is.
        unsafe { packer.value(word) };
    }
    packer
}
