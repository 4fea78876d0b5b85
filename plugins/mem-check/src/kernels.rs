//! The check of a kernel's arguments: each word that points into a freed block is a suspect, and the
//! kernel's code says whether it is followed.

use std::collections::HashMap;

use rocscope_plugin::prelude::*;
use rocscope_plugin::{KernelParameter, printable};

use crate::blocks::Blocks;
use crate::code::{self, PointerUse};
use crate::findings::{Finding, Findings, name_of};
use crate::order::Order;

/// HIP's own kernels copy and fill, and the calls that launch them have been checked.
const RUNTIME_PREFIX: &str = "__amd_rocclr_";
/// A larger struct is usually a table of pointers, of which a launch fills only some.
const MAX_PLAIN_STRUCT_BYTES: usize = 128;

pub(crate) struct Kernels {
    process: Process,
    is_strict: bool,
    /// By kernel, the parameters that can hold a pointer, each with its place in the source from 1.
    parameters: HashMap<u64, Vec<(usize, KernelParameter)>>,
    /// By kernel and offset.
    uses: HashMap<(u64, usize), PointerUse>,
    /// The code object that was last read, with its id.
    code: Option<(u64, Vec<u8>)>,
    pub(crate) never_followed: u64,
}

impl Kernels {
    pub(crate) fn new(process: Process, is_strict: bool) -> Self {
        let parameters = HashMap::new();
        Self { process, is_strict, parameters, uses: HashMap::new(), code: None, never_followed: 0 }
    }

    pub(crate) fn check(
        &mut self,
        record: Record,
        whose: &KernelArguments,
        blocks: &Blocks,
        order: &Order,
        findings: &mut Findings,
    ) {
        let bytes = record.argument_bytes().unwrap_or_default();
        let mut suspects = Vec::new();
        for (number, parameter) in self.parameters_of(whose.kernel_id, bytes.len()) {
            let end = bytes.len().min(parameter.offset.saturating_add(parameter.bytes));
            let start = parameter.offset.min(end).next_multiple_of(8);
            for offset in (start..end.saturating_sub(7)).step_by(8) {
                let pointer = u64::from_le_bytes(std::array::from_fn(|byte| bytes[offset + byte]));
                let Some(block) = blocks.holding(pointer) else { continue };
                // The packet may reach the GPU long after its launch, and after a free that waits for it.
                if block.freed.is_some_and(|freed| freed.time_ns <= record.start_ns()) {
                    suspects.push((*number, parameter.clone(), offset, pointer, block));
                }
            }
        }
        for (number, parameter, offset, pointer, block) in suspects {
            let Some(kernel) = self.process.kernel(whose.kernel_id) else { return };
            let usage = self.use_of(&kernel, offset);
            let is_end_of_live = blocks.holding(pointer - 1).is_some_and(|it| it.freed.is_none());
            let stream = self.process.stream(whose.stream_id).map_or(0, |stream| stream.address.0);
            let may_be_stale = usage == PointerUse::Unknown
                && (is_end_of_live || parameter.bytes > MAX_PLAIN_STRUCT_BYTES);
            let is_doubtful = may_be_stale
                || usage != PointerUse::NeverFollowed && order.may_precede_free(&block, stream);
            let verb = if whose.graph.graph_id == 0 { "launched" } else { "put into the graph" };
            let mut finding = Finding {
                kind: "use after free",
                detail: [kernel.id, offset as u64],
                used: Some((verb, record.stack())),
                block: Some(block),
            };
            let headline = || {
                let place = place_of(number, &parameter, offset);
                let (subject, name) = (subject(&kernel, whose), name_of(&block));
                format!(
                    "{subject} is given {pointer:#x} {place}, which points into {name}; {}",
                    verdict(usage)
                )
            };
            if self.is_strict || usage != PointerUse::NeverFollowed && !is_doubtful {
                findings.report(finding, headline);
            } else if is_doubtful {
                finding.kind = "possible use after free";
                findings.mention(finding, headline);
            } else {
                self.never_followed += 1;
            }
        }
    }

    /// Without metadata, all of the arguments count as one struct.
    fn parameters_of(&mut self, kernel_id: u64, bytes: usize) -> &[(usize, KernelParameter)] {
        let process = self.process;
        self.parameters.entry(kernel_id).or_insert_with(|| {
            let kernel = process.kernel(kernel_id);
            let Some(kernel) = kernel.filter(|it| !it.symbol().starts_with(RUNTIME_PREFIX)) else {
                return Vec::new();
            };
            let Ok(all) = kernel.parameters() else {
                return vec![(0, KernelParameter::by_value(0, bytes))];
            };
            (1..).zip(all).filter(|(_, it)| it.is_pointer() || it.kind == "by_value").collect()
        })
    }

    fn use_of(&mut self, kernel: &Kernel, offset: usize) -> PointerUse {
        if let Some(known) = self.uses.get(&(kernel.id, offset)) {
            return *known;
        }
        let id = kernel.code_object_id;
        if self.code.as_ref().is_none_or(|(known, _)| *known != id) {
            let bytes = self.process.code_object(id).and_then(|code| code.bytes().ok());
            self.code = Some((id, bytes.unwrap_or_default()));
        }
        let elf = self.code.as_ref().map_or(&[][..], |(_, bytes)| bytes);
        let architecture = self.process.agent(kernel.agent_id).map(|agent| agent.name());
        let usage =
            code::pointer_use(elf, &architecture.unwrap_or_default(), &kernel.symbol(), offset);
        self.uses.insert((kernel.id, offset), usage);
        usage
    }
}

fn subject(kernel: &Kernel, whose: &KernelArguments) -> String {
    let name = printable(&kernel.short_name()).into_owned();
    match whose.graph.graph_id {
        0 => format!("kernel {name}"),
        graph => format!("kernel {name}, node {} of graph {graph},", whose.graph.node),
    }
}

fn place_of(number: usize, parameter: &KernelParameter, offset: usize) -> String {
    let name = parameter.name.as_ref().map(|name| format!(" ({})", printable(name)));
    let argument = format!("argument {number}{}", name.unwrap_or_default());
    if number == 0 {
        format!("at byte {offset} of its arguments")
    } else if parameter.bytes == 8 {
        format!("as {argument}")
    } else {
        format!("at byte {} of {argument}", offset - parameter.offset)
    }
}

fn verdict(usage: PointerUse) -> &'static str {
    match usage {
        PointerUse::Followed => "its code follows that pointer",
        PointerUse::NeverFollowed => "its code never follows that pointer",
        PointerUse::Unknown => "its code does not show whether it follows that pointer",
    }
}
