//! Memory that was never freed.
//!
//! Libraries keep pools and workspaces until the process ends, on purpose, and the user can do nothing
//! about those. So a block is a leak only if the user's own code called the allocator.

use std::collections::BTreeMap;
use std::str::FromStr;

use rocscope_plugin::{Frame, FrameOwner, Process, StackId};

use crate::blocks::Block;
use crate::findings::{Finding, Findings, counted};

/// Whose leaks are findings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Leaks {
    Own,
    All,
    No,
}

impl FromStr for Leaks {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().to_lowercase().as_str() {
            "own" | "true" | "yes" => Ok(Self::Own),
            "all" => Ok(Self::All),
            "no" | "false" => Ok(Self::No),
            _ => Err("give own, all or no"),
        }
    }
}

/// The blocks that one stack allocated.
struct Group {
    first: Block,
    count: u64,
    bytes: u64,
}

pub(crate) fn report<'a>(
    process: Process,
    leaks: Leaks,
    live: impl Iterator<Item = &'a Block>,
    findings: &mut Findings,
) {
    let mut by_stack = BTreeMap::new();
    for block in live.filter(|_| leaks != Leaks::No) {
        let new = Group { first: *block, count: 0, bytes: 0 };
        let group = by_stack.entry(block.allocated.stack).or_insert(new);
        group.count += 1;
        group.bytes = group.bytes.saturating_add(block.bytes);
    }
    let host = process.host();
    if !by_stack.is_empty() && !host.is_live() && !has_whole_life(process) {
        let whose = findings.whose();
        return host.warn(format_args!(
            "{whose}leaks were not checked, because the process did not exit or its trace lacks events"
        ));
    }
    let mut groups = Vec::from_iter(by_stack.into_values());
    groups.sort_by_key(|group| std::cmp::Reverse(group.bytes));
    let mut held_count = 0;
    let mut held_bytes = 0_u64;
    for Group { first, count, bytes } in groups {
        if leaks == Leaks::Own && is_a_librarys(process, first.allocated.stack) {
            held_count += count;
            held_bytes = held_bytes.saturating_add(bytes);
            continue;
        }
        let finding = Finding { kind: "leak", detail: [0; 2], used: None, block: Some(first) };
        findings.report(finding, || match bytes {
            0 => format!("{}, never freed", counted(count, "array")),
            _ => format!("{} in {}, never freed", counted(bytes, "byte"), counted(count, "block")),
        });
    }
    if held_count > 0 {
        host.warn(format_args!(
            "{}libraries still held {} in {}; the option `leaks=all` reports those",
            findings.whose(),
            counted(held_bytes, "byte"),
            counted(held_count, "block")
        ));
    }
}

fn has_whole_life(process: Process) -> bool {
    let has_losses = process.ledger().accounts.iter().any(|account| account.dropped() > 0);
    process.has_exited() && !has_losses
}

/// A header's function that was inlined is part of the code that it was inlined into.
fn is_a_librarys(process: Process, stack: Option<StackId>) -> bool {
    let Some(stack) = stack else { return false };
    let frames = process.frames(stack);
    let is_allocators = |frame: &Frame| frame.owner == FrameOwner::Runtime && !is_openmps(frame);
    let mut callers = frames.iter().filter(|it| !is_allocators(it) && !it.is_inlined);
    callers.next().is_none_or(|caller| caller.owner != FrameOwner::Program)
}

/// OpenMP's runtime calls HSA's allocator as a library does, and keeps a pool for each GPU.
fn is_openmps(frame: &Frame) -> bool {
    let file = frame.module.as_deref().and_then(|path| path.rsplit('/').next());
    file.is_some_and(|file| file.starts_with("libomptarget"))
}
