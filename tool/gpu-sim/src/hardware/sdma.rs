//! A copy engine. It runs its queue strictly in order, in real time.
//!
//! Indices count bytes. A [packet](super::sdma_packet) never wraps around the ring: the runtime
//! pads with no-ops.
//!
//! One copy of the program's may take several packets. The runtime puts a timestamp packet before
//! and after them if it is profiling, and then changes a signal. All that makes one journal row.

#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use rocscope_gpu_sim_interface::Settings;
use rocscope_gpu_sim_interface::journal::Row;

use super::pass::{Fatal, Pass, QueueName, Ring};
use super::sdma_packet::{Packet, Step};
use super::stamps::Stamper;
use super::transfer::Transfer;
use crate::clock;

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
    pub(super) fn new(name: QueueName, ring: Ring, settings: &Settings) -> Self {
        Self {
            name,
            ring,
            read_index: 0,
            stamper: Stamper::new(settings.faults),
            stamped_start: None,
            unreported: None,
        }
    }

    pub(super) fn serve(&mut self, pass: &mut Pass, rung: u64) -> Result<(), Fatal> {
        while self.read_index < rung {
            let address = self.ring.address + self.read_index % self.ring.bytes;
            let packet = Packet::at(address, pass.memory, pass.driver.settings.gfx)?;
            if packet.is_blocked {
                break;
            }
            for step in packet.steps {
                self.perform(pass, step)?;
            }
            self.read_index += packet.bytes;
            let read_index = pass.memory.word::<AtomicU64>(self.ring.read_index)?;
            read_index.store(self.read_index, Ordering::Release);
            pass.progress.worked = true;
        }
        Ok(())
    }

    fn perform(&mut self, pass: &Pass, step: Step) -> Result<(), Fatal> {
        let memory = pass.memory;
        match step {
            Step::Transfer(transfer) => self.transfer(pass, &transfer)?,
            Step::Swap { first, second, bytes } => {
                let saved = memory.read_bytes(first, bytes)?;
                self.transfer(pass, &Transfer::copy(first, second, bytes))?;
                self.transfer(pass, &Transfer::fill(second, saved, bytes))?;
            }
            Step::Store32 { address, value } => {
                self.write_row(pass);
                memory.word::<AtomicU32>(address)?.store(value, Ordering::Release);
            }
            Step::Store64 { address, value } => {
                self.write_row(pass);
                memory.word::<AtomicU64>(address)?.store(value, Ordering::Release);
            }
            Step::Add { address, value } => {
                self.write_row(pass);
                memory.word::<AtomicU64>(address)?.fetch_add(value, Ordering::SeqCst);
            }
            Step::Interrupt { event } => {
                // The event may have gone with its signal by now.
                let _ = pass.driver.events.set(event);
            }
            Step::Timestamp { address } => {
                let counter = self.take_timestamp();
                memory.word::<AtomicU64>(address)?.store(counter, Ordering::Release);
            }
        }
        Ok(())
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
