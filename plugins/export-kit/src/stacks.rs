//! Call stacks as the rows of a table, and as lines for people.

use rocscope_plugin::{Frame, FrameOwner, Process, StackId};

/// One frame of one stack.
pub struct FrameRow {
    /// The stack.
    pub stack: StackId,
    /// The frame's place in it, where 0 is the innermost.
    pub depth: u64,
    /// Whether it is the stack's site.
    pub is_site: bool,
    /// The frame.
    pub frame: Frame,
}

/// A row for each frame of these stacks, in the order of their ids.
pub fn frame_rows(
    process: Process,
    stacks: impl IntoIterator<Item = StackId>,
) -> impl Iterator<Item = FrameRow> {
    let mut stacks = Vec::from_iter(stacks);
    stacks.sort_unstable();
    stacks.into_iter().flat_map(move |stack| {
        // In a recursion the site's frame comes several times, and the innermost is the site.
        let mut site = process.site(stack);
        (0..).zip(process.frames(stack)).map(move |(depth, frame)| {
            let is_site = site.take_if(|site| *site == frame).is_some();
            FrameRow { stack, depth, is_site, frame }
        })
    })
}

/// A stack's frames, innermost first. Where it has Python's frames, the interpreter's native ones
/// are left out, since they say the same at several times the length.
pub fn readable_frames(process: Process, stack: StackId) -> Vec<Frame> {
    let mut frames = process.frames(stack);
    if frames.iter().any(|frame| frame.is_python) {
        frames.retain(|frame| frame.is_python || frame.owner != FrameOwner::Interpreter);
    }
    frames
}
