//! A copy engine. It runs its queue strictly in order, in real time.
//!
//! Indices count bytes. A packet is some 32-bit words, the first with the opcode in its low byte,
//! and never wraps around the ring: the runtime pads with no-ops.
//!
//! One copy of the program's may take several packets. The runtime puts a timestamp packet before
//! and after them if it is profiling, and then changes a signal. All that makes one journal row.

#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use rocscope_gpu_sim_interface::Faults;
use rocscope_gpu_sim_interface::journal::Row;

use super::queue::{Fatal, Pass, QueueName, Ring};
use super::stamps::Stamper;
use super::transfer::{Layout, Source, Transfer};
use crate::clock;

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
const ATOMIC_ADD_64: u32 = 47;

pub(super) struct SdmaEngine {
    name: QueueName,
    ring: Ring,
    read_index: u64,
    stamper: Stamper,
    /// The time of a timestamp packet whose partner is still to come.
    stamped_start: Option<u64>,
    /// The bytes moved that the program has not been told of.
    unreported: Option<Row>,
}

impl SdmaEngine {
    pub(super) fn new(name: QueueName, ring: Ring, faults: Faults) -> Self {
        Self {
            name,
            ring,
            read_index: 0,
            stamper: Stamper::new(faults),
            stamped_start: None,
            unreported: None,
        }
    }

    pub(super) fn serve(&mut self, pass: &mut Pass, rung: u64) -> Result<(), Fatal> {
        while self.read_index < rung {
            let Some(words) = self.run_packet(pass)? else { break };
            self.read_index += 4 * words;
            let read_index = pass.memory.word::<AtomicU64>(self.ring.read_index)?;
            read_index.store(self.read_index, Ordering::Release);
            pass.progress.worked = true;
        }
        Ok(())
    }

    /// Returns the packet's length in words, or `None` if it has to wait.
    fn run_packet(&mut self, pass: &Pass) -> Result<Option<u64>, Fatal> {
        let memory = pass.memory;
        let packet = self.ring.address + self.read_index % self.ring.bytes;
        let word = |at: u64| memory.read::<u32>(packet + 4 * at);
        let pair = |at: u64| memory.read::<u64>(packet + 4 * at);
        let header = word(0)?;
        let [opcode, variant, ..] = header.to_le_bytes();

        Ok(Some(match (opcode, variant) {
            (NO_OP, _) => 1 + bits(header, 16, 14),
            (COPY, LINEAR_COPY) => {
                let bytes = bits(word(1)?, 0, 30) + 1;
                self.transfer(pass, &Transfer::copy(pair(5)?, pair(3)?, bytes))?;
                7
            }
            (COPY, BOX_COPY) => {
                self.transfer(pass, &box_copy(memory.read(packet)?))?;
                13
            }
            (FILL, _) => {
                let bytes = 4 * (bits(word(4)?, 2, 20) + 1);
                self.transfer(
                    pass,
                    &Transfer::fill(pair(1)?, word(3)?.to_ne_bytes().into(), bytes),
                )?;
                5
            }
            (FENCE, _) => {
                self.write_row(pass);
                memory.word::<AtomicU32>(pair(1)?)?.store(word(3)?, Ordering::Release);
                4
            }
            (TRAP, _) => {
                // The event may have gone with its signal by now.
                let _ = pass.driver.events.set(bits(word(1)?, 0, 28) as u32);
                2
            }
            (POLL, _) => {
                // Without the top bit it polls a register, to flush a cache that is not there.
                if bits(header, 31, 1) == 1 {
                    let value = memory.word::<AtomicU32>(pair(1)?)?.load(Ordering::Acquire);
                    if value & word(4)? != word(3)? {
                        return Ok(None);
                    }
                }
                6
            }
            (ATOMIC, _) if header >> 25 == ATOMIC_ADD_64 => {
                self.write_row(pass);
                memory.word::<AtomicU64>(pair(1)?)?.fetch_add(pair(3)?, Ordering::SeqCst);
                8
            }
            (TIMESTAMP, _) => {
                let counter = self.take_timestamp();
                memory.word::<AtomicU64>(pair(1)?)?.store(counter, Ordering::Release);
                3
            }
            (CACHE_CONTROL, _) => 5,
            _ => return Err(Fatal::SdmaPacket(header)),
        }))
    }

    fn transfer(&mut self, pass: &Pass, transfer: &Transfer) -> Result<(), Fatal> {
        let start = clock::now();
        transfer.perform(pass.memory)?;
        let part = transfer.row(self.name, start, clock::now());
        self.unreported = Some(match self.unreported.take() {
            Some(before) => Row { end: part.end, bytes: before.bytes + part.bytes, ..before },
            None => part,
        });
        Ok(())
    }

    fn take_timestamp(&mut self) -> u64 {
        let now = clock::now();
        match self.stamped_start.take() {
            None => self.stamped_start = Some(now),
            Some(start) => {
                self.unreported = self.unreported.take().map(|row| {
                    self.stamper.report(row.kind, start, now).mark(Row {
                        start,
                        end: Some(now),
                        ..row
                    })
                });
            }
        }
        self.stamper.timestamp(now)
    }

    /// Comes before any packet that may tell the program.
    fn write_row(&mut self, pass: &Pass) {
        if let Some(row) = self.unreported.take() {
            pass.driver.journal.add(|| row);
            pass.driver.journal.flush();
        }
    }
}

/// Sizes are in elements, and are stored less one.
fn box_copy(words: [u32; 13]) -> Transfer {
    let element = 1 << bits(words[0], 29, 3);
    let layout = |side: &[u32]| Layout {
        address: (u64::from(side[0]) | u64::from(side[1]) << 32) + bits(side[2], 0, 14) * element,
        row_pitch: (bits(side[3], 13, 19) + 1) * element,
        slice_pitch: (bits(side[4], 0, 28) + 1) * element,
    };
    let [width, rows, slices] =
        [bits(words[11], 0, 14), bits(words[11], 16, 14), bits(words[12], 0, 11)];
    Transfer {
        from: Source::Memory(layout(&words[1..6])),
        to: layout(&words[6..11]),
        extent: [(width + 1) * element, rows + 1, slices + 1],
    }
}

fn bits(word: u32, first: u32, count: u32) -> u64 {
    u64::from(word >> first) & ((1 << count) - 1)
}
