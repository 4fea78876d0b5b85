//! Decodes a copy engine's packets. Each is some 32-bit words, and the first has the opcode in its
//! low byte and a variant in the next.

#![forbid(unsafe_code)]

use bytemuck::Pod;
use rocscope_gpu_sim_interface::Gfx;

use super::pass::Fatal;
use super::signal::{Comparison, Condition};
use super::transfer::{Layout, Source, Transfer};
use crate::memory::{Memory, PageFault};

const NO_OP: u8 = 0;
const COPY: u8 = 1;
const FENCE: u8 = 5;
const TRAP: u8 = 6;
const POLL: u8 = 8;
const ATOMIC: u8 = 10;
const FILL: u8 = 11;
const TIMESTAMP: u8 = 13;
const CACHE_CONTROL: u8 = 17;

const LINEAR_COPY: u8 = 0;
const BOX_COPY: u8 = 4;
const SWAP: u8 = 9;
const MULTICAST: u8 = 10;
const WIDE_FENCE: u8 = 2;
const WIDE_POLL: u8 = 5;

const ADD_64: u64 = 0x2f;
const SUBTRACT_64: u64 = 0x30;

/// One thing that a packet has the engine do.
pub(super) enum Step {
    Transfer(Transfer),
    Swap { first: u64, second: u64, bytes: u64 },
    Store32 { address: u64, value: u32 },
    Store64 { address: u64, value: u64 },
    Add { address: u64, value: u64 },
    Interrupt { event: u32 },
    Timestamp { address: u64 },
}

#[derive(Default)]
pub(super) struct Packet {
    /// Whether it waits for something that has not happened yet. It is then decoded no further.
    pub(super) is_blocked: bool,
    pub(super) steps: Vec<Step>,
    /// The packet's length.
    pub(super) bytes: u64,
}

impl Packet {
    pub(super) fn at(address: u64, memory: &Memory, gfx: Gfx) -> Result<Self, Fatal> {
        let mut decoder = Decoder { memory, address, packet: Self::default() };
        decoder.decode(gfx)?;
        Ok(decoder.packet)
    }
}

struct Decoder<'a> {
    memory: &'a Memory,
    address: u64,
    /// Its length is how far decoding has come.
    packet: Packet,
}

impl Decoder<'_> {
    fn take<T: Pod>(&mut self) -> Result<T, PageFault> {
        let field = self.memory.read(self.address + self.packet.bytes)?;
        self.packet.bytes += size_of::<T>() as u64;
        Ok(field)
    }

    fn skip(&mut self, words: u64) {
        self.packet.bytes += 4 * words;
    }

    fn decode(&mut self, gfx: Gfx) -> Result<(), Fatal> {
        let header: u32 = self.take()?;
        let [opcode, variant, ..] = header.to_le_bytes();
        let mut step = None;
        match (opcode, variant) {
            (NO_OP, _) => self.skip(bits(header, 16, 14)),
            (COPY, LINEAR_COPY | SWAP | MULTICAST) => self.linear_copy(header, variant)?,
            (COPY, BOX_COPY) => step = Some(Step::Transfer(box_copy(header, self.take()?, gfx))),
            (FILL, _) => {
                let (to, pattern, count) = (self.take()?, self.take::<[u8; 4]>()?, self.take()?);
                let bytes = 4 * (bits(count, 2, 20) + 1);
                step = Some(Step::Transfer(Transfer::fill(to, pattern.into(), bytes)));
            }
            (FENCE, WIDE_FENCE) => {
                step = Some(Step::Store64 { address: self.take()?, value: self.take()? });
            }
            (FENCE, _) => step = Some(Step::Store32 { address: self.take()?, value: self.take()? }),
            (TRAP, _) => step = Some(Step::Interrupt { event: bits(self.take()?, 0, 28) as u32 }),
            (POLL, WIDE_POLL) => {
                let comparison = self.take()?;
                self.wait_for(comparison, true)?;
                self.skip(1);
            }
            (POLL, _) => {
                let (address, [value, mask, _]) = (self.take()?, self.take::<[u32; 3]>()?);
                // Without the top bit it polls a register, to flush a cache that is not there.
                if bits(header, 31, 1) == 1 {
                    self.wait_for([address, value.into(), mask.into()], false)?;
                }
            }
            (ATOMIC, _) => {
                step = Some(self.atomic(bits(header, 25, 7), header)?);
                self.skip(3);
            }
            (TIMESTAMP, _) => step = Some(Step::Timestamp { address: self.take()? }),
            (CACHE_CONTROL, _) => self.skip(if gfx == Gfx::Gfx1250 { 5 } else { 4 }),
            _ => return Err(Fatal::SdmaPacket(header)),
        }
        self.packet.steps.extend(step);
        Ok(())
    }

    /// On gfx1250 the same packet may also wait first, and change a signal afterwards.
    fn linear_copy(&mut self, header: u32, variant: u8) -> Result<(), Fatal> {
        const INDIRECT_SOURCE: u32 = 1 << 20;
        const INDIRECT_DESTINATION: u32 = 1 << 21;
        const TWO_DESTINATIONS: u32 = 1 << 27;
        const WAITS: u32 = 1 << 30;
        const SIGNALS: u32 = 1 << 31;

        let has = |flag: u32| header & flag != 0;
        if has(WAITS) {
            self.skip(1);
            let comparison = self.take()?;
            self.wait_for(comparison, true)?;
            // An indirect address may be written by the work that is waited for.
            if self.packet.is_blocked {
                return Ok(());
            }
        }
        let [count, parameters] = self.take::<[u32; 2]>()?;
        let bytes = bits(count, 0, 30) + 1;
        let destinations = match variant {
            MULTICAST => bits(parameters, 0, 10) + 1,
            _ if has(TWO_DESTINATIONS) => 2,
            _ => 1,
        };
        let from = self.copy_address(has(INDIRECT_SOURCE))?;
        for _ in 0..destinations {
            let to = self.copy_address(has(INDIRECT_DESTINATION))?;
            self.packet.steps.push(match variant {
                SWAP => Step::Swap { first: from, second: to, bytes },
                _ => Step::Transfer(Transfer::copy(to, from, bytes)),
            });
        }
        if has(SIGNALS) {
            let operation = bits(self.take()?, 0, 7);
            let step = self.atomic(operation, header)?;
            self.packet.steps.push(step);
        }
        Ok(())
    }

    /// A packet can name other comparisons, but the runtime waits only for equality.
    fn wait_for(
        &mut self,
        [address, value, mask]: [u64; 3],
        is_wide: bool,
    ) -> Result<(), PageFault> {
        let comparison = Comparison::Equal;
        let condition = Condition::Word { address, is_wide, mask, comparison, value };
        self.packet.is_blocked = !condition.holds(self.memory)?;
        Ok(())
    }

    fn copy_address(&mut self, is_indirect: bool) -> Result<u64, PageFault> {
        let address = self.take()?;
        if is_indirect { self.memory.read(address) } else { Ok(address) }
    }

    fn atomic(&mut self, operation: u64, header: u32) -> Result<Step, Fatal> {
        /// This bit only says that the old value is not wanted.
        const NO_RESULT: u64 = 0x40;

        let [address, value] = self.take::<[u64; 2]>()?;
        match operation & !NO_RESULT {
            ADD_64 => Ok(Step::Add { address, value }),
            SUBTRACT_64 => Ok(Step::Add { address, value: value.wrapping_neg() }),
            _ => Err(Fatal::SdmaPacket(header)),
        }
    }
}

/// Sizes are in elements, and are stored less one. gfx12 changed the widths of their fields.
fn box_copy(header: u32, words: [u32; 12], gfx: Gfx) -> Transfer {
    let is_gfx12 = matches!(gfx, Gfx::Gfx1201 | Gfx::Gfx1250);
    let [xy_bits, z_bits, pitch_bits, slice_bits] =
        if is_gfx12 { [16, 14, 16, 32] } else { [14, 11, 19, 28] };
    let element = 1 << bits(header, 29, 3);
    let layout = |side: &[u32]| Layout {
        address: (u64::from(side[0]) | u64::from(side[1]) << 32)
            + bits(side[2], 0, xy_bits) * element,
        row_pitch: (bits(side[3], 32 - pitch_bits, pitch_bits) + 1) * element,
        slice_pitch: (bits(side[4], 0, slice_bits) + 1) * element,
    };
    let [width, rows, slices] =
        [bits(words[10], 0, xy_bits), bits(words[10], 16, xy_bits), bits(words[11], 0, z_bits)];
    Transfer {
        from: Source::Memory(layout(&words[..5])),
        to: layout(&words[5..10]),
        extent: [(width + 1) * element, rows + 1, slices + 1],
    }
}

fn bits(word: u32, first: u32, count: u32) -> u64 {
    u64::from(word >> first) & ((1 << count) - 1)
}
