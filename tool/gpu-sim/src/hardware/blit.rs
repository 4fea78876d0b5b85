//! The runtimes' own kernels, which cannot be skipped as the program's are: ROCr uploads code
//! with them, and HIP copies and fills with them. Each one's effect is read off its arguments.

#![forbid(unsafe_code)]

use super::kernels::Kernel;
use super::packet::Dispatch;
use super::signal::{Comparison, Condition};
use super::transfer::{Layout, Source, Transfer};
use crate::memory::{Memory, PageFault};
use crate::model::Model;

pub(super) enum Effect {
    /// A kernel of the program's, which only takes time.
    None,
    Transfer(Transfer),
    Wait(Condition),
    /// A kernel of a runtime's that is not simulated.
    Unknown,
}

pub(super) fn effect(
    kernel: Option<&Kernel>,
    dispatch: &Dispatch,
    memory: &Memory,
    model: &Model,
) -> Result<Effect, PageFault> {
    let arguments = Arguments { memory, address: dispatch.arguments };
    let Some(kernel) = kernel else { return rocr_blit(dispatch, arguments, model) };
    let Some(name) = kernel.symbol.strip_prefix("__amd_rocclr_") else { return Ok(Effect::None) };
    Ok(Effect::Transfer(match name {
        "copyBuffer" => copy_buffer(arguments)?,
        "copyBufferAligned" => copy_buffer_aligned(arguments)?,
        "copyBufferRect" => copy_box(arguments, false)?,
        "copyBufferRectAligned" => copy_box(arguments, true)?,
        "fillBufferAligned" => fill_buffer(arguments)?,
        "fillBufferAligned2D" => fill_rows(dispatch, arguments)?,
        "streamOpsWrite" => write_value(arguments)?,
        "streamOpsWait" => return wait_value(arguments).map(Effect::Wait),
        _ => return Ok(Effect::Unknown),
    }))
}

#[derive(Clone, Copy)]
struct Arguments<'a> {
    memory: &'a Memory,
    address: u64,
}

impl Arguments<'_> {
    /// The first so many 64-bit words. A 32-bit argument is the low or high half of one.
    fn words<const N: usize>(self) -> Result<[u64; N], PageFault> {
        self.memory.read(self.address)
    }
}

fn low(word: u64) -> u64 {
    word & 0xffff_ffff
}

/// Older fills have a pointer argument for each size of element, and set one. This gives that
/// pointer, and the size in bytes.
fn typed_pointer(pointers: &[u64]) -> (u64, u64) {
    let at = pointers.iter().position(|&pointer| pointer != 0).unwrap_or(0);
    (pointers[at], 1 << at)
}

/// ROCr's three kernels are in no code object. The grid tells the fill from the copies, and the
/// relative alignment of source and destination tells which copy it is.
fn rocr_blit(
    dispatch: &Dispatch,
    arguments: Arguments,
    model: &Model,
) -> Result<Effect, PageFault> {
    // ROCr counts four SIMDs as a compute unit here, whatever the GPU has.
    let units = model.simds() / 4;
    Ok(Effect::Transfer(match dispatch.grid[0] {
        fill_grid if fill_grid == 64 * units => {
            let [to, _, end, value] = arguments.words()?;
            Transfer::fill(to, (value as u32).to_ne_bytes().into(), end.wrapping_sub(to))
        }
        copy_grid if copy_grid == 256 * units => {
            let [from, to, _, _, misaligned_end] = arguments.words()?;
            let end =
                if (from ^ to) & 3 != 0 { misaligned_end } else { arguments.words::<9>()?[8] };
            Transfer::copy(to, from, end.wrapping_sub(from))
        }
        _ => return Ok(Effect::Unknown),
    }))
}

/// HIP has changed this kernel's arguments twice under one name. The later two layouts hold the
/// end of the destination's aligned part, and are known by that adding up.
fn copy_buffer(arguments: Arguments) -> Result<Transfer, PageFault> {
    let ends_at = |end: u64, to: u64, bytes: u64, rest: u64| {
        end == to.wrapping_add(bytes).wrapping_sub(low(rest))
    };
    // From 6.3.
    let [from, to, bytes, rest, end] = arguments.words()?;
    if ends_at(end, to, bytes, rest) {
        return Ok(Transfer::copy(to, from, bytes));
    }
    let [_, _, from_offset, to_offset, size, rest, end] = arguments.words()?;
    let (from, to) = (from.wrapping_add(from_offset), to.wrapping_add(to_offset));
    // 6.1 counts bytes. Before it, the count is of 32-bit words plus one, unless `rest` is 8.
    let counts_bytes = ends_at(end, to, size, rest) || low(rest) == 8;
    Ok(Transfer::copy(to, from, if counts_bytes { size } else { 4 * (size - 1) + low(rest) }))
}

fn copy_buffer_aligned(arguments: Arguments) -> Result<Transfer, PageFault> {
    let [from, to, from_offset, to_offset, count, unit] = arguments.words()?;
    let unit = low(unit);
    Ok(Transfer::copy(to + to_offset * unit, from + from_offset * unit, count * unit))
}

fn copy_box(arguments: Arguments, in_units: bool) -> Result<Transfer, PageFault> {
    // Two pointers, padding, and three vectors of four.
    let words: [u64; 16] = arguments.words()?;
    let [.., width, rows, slices, unit] = words;
    let unit = if in_units { unit } else { 1 };
    let layout = |pointer: u64, vector: &[u64]| Layout {
        row_pitch: vector[0] * unit,
        slice_pitch: vector[1] * unit,
        address: pointer + vector[2] * unit,
    };
    Ok(Transfer {
        from: Source::Memory(layout(words[0], &words[4..8])),
        to: layout(words[1], &words[8..12]),
        extent: [width * unit, rows, slices],
    })
}

/// This too has three layouts. Only the newest begins with two pointers that are both set.
fn fill_buffer(arguments: Arguments) -> Result<Transfer, PageFault> {
    let fill = |to, pattern, pattern_bytes, bytes| {
        Ok(Transfer::fill(to, arguments.memory.read_bytes(pattern, pattern_bytes)?, bytes))
    };
    // From 6.3.
    let [to, pattern, count_and_unit, end] = arguments.words()?;
    if to != 0 && pattern != 0 {
        let pattern_bytes = low(count_and_unit) * (count_and_unit >> 32);
        return fill(to, pattern, pattern_bytes, end.wrapping_sub(to));
    }
    // 6.1 has five typed pointers. Before it there are four, and then the pattern's.
    let words: [u64; 9] = arguments.words()?;
    let (pointer, unit) = typed_pointer(&words[..5]);
    if unit == 16 || words[4] == 0 {
        let [.., pattern, count, offset, end] = words;
        let to = pointer + offset * unit;
        fill(to, pattern, low(count) * unit, end.wrapping_sub(to))
    } else {
        let [.., pattern, count, offset, repeats, _] = words;
        fill(pointer + offset * unit, pattern, low(count) * unit, repeats * low(count) * unit)
    }
}

fn fill_rows(dispatch: &Dispatch, arguments: Arguments) -> Result<Transfer, PageFault> {
    let words: [u64; 10] = arguments.words()?;
    let (pointer, unit) = typed_pointer(&words[..4]);
    let [.., pattern, count, offset, width, rows, pitch] = words;
    Ok(Transfer {
        to: Layout { address: pointer + offset * unit, row_pitch: pitch * unit, slice_pitch: 0 },
        from: Source::Pattern(arguments.memory.read_bytes(pattern, low(count) * unit)?),
        // Each work-item within the width writes one element.
        extent: [width.min(dispatch.grid[0].into()) * unit, rows, 1],
    })
}

fn write_value(arguments: Arguments) -> Result<Transfer, PageFault> {
    let [narrow, wide, value] = arguments.words()?;
    let (to, bytes) = if narrow != 0 { (narrow, 4) } else { (wide, 8) };
    Ok(Transfer::linear(to, Source::Word(value), bytes))
}

fn wait_value(arguments: Arguments) -> Result<Condition, PageFault> {
    let [narrow, wide, value, comparison, mask] = arguments.words()?;
    let comparison = match low(comparison) {
        0 => Comparison::AtLeast,
        1 => Comparison::Equal,
        2 => Comparison::AnyBitInBoth,
        _ => Comparison::AnyBitInNeither,
    };
    let is_wide = narrow == 0;
    let (address, mask, value) =
        if is_wide { (wide, mask, value) } else { (narrow, low(mask), low(value)) };
    Ok(Condition::Word { address, is_wide, mask, comparison, value })
}
