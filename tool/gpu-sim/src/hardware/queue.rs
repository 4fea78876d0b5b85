//! A queue of either sort: its doorbell, and the processor that runs its packets.

#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicU64, Ordering};

use rocscope_gpu_sim_interface::journal::Kind;
use rocscope_gpu_sim_interface::{Fault, Settings};

use super::aql::{AqlProcessor, Served};
use super::pass::{Fatal, Pass, QueueName, Ring};
use super::sdma::SdmaEngine;
use crate::clock;
use crate::journal::Journal;

/// What a doorbell holds until it is rung. No index is this large.
const QUIET: u64 = u64::MAX;

#[derive(Clone, Copy)]
pub(crate) enum Engine {
    /// Runs kernels and barriers.
    Aql,
    /// Copies.
    Sdma,
}

enum Processor {
    Aql(Box<AqlProcessor>),
    Sdma(Box<SdmaEngine>),
}

pub(super) struct Queue {
    pub(super) name: QueueName,
    ring: Ring,
    doorbell: &'static AtomicU64,
    /// The write index when the doorbell last rang. Nothing from there on may run. The value rung
    /// counts only under [`Fault::LiteralDoorbell`]: this thread sees just the last, and producers
    /// ring out of order.
    rung: u64,
    paused: bool,
    processor: Processor,
}

impl Queue {
    pub(super) fn new(
        name: QueueName,
        engine: Engine,
        ring: Ring,
        doorbell: &'static AtomicU64,
        settings: &Settings,
    ) -> Self {
        doorbell.store(QUIET, Ordering::SeqCst);
        let processor = match engine {
            Engine::Aql => Processor::Aql(Box::new(AqlProcessor::new(name, ring, settings))),
            Engine::Sdma => Processor::Sdma(Box::new(SdmaEngine::new(name, ring, settings))),
        };
        Self { name, ring, doorbell, rung: 0, paused: false, processor }
    }

    pub(super) fn serve(&mut self, pass: &mut Pass) -> Result<(), Fatal> {
        if self.paused {
            return Ok(());
        }
        // A runtime that shuts down may free an idle queue that the program never destroyed.
        let Ok(write_index) = pass.memory.word::<AtomicU64>(self.ring.write_index) else {
            return Ok(());
        };
        let has_rung = self.doorbell.load(Ordering::Relaxed) != QUIET;
        let value = has_rung.then(|| self.doorbell.swap(QUIET, Ordering::SeqCst));
        let written = write_index.load(Ordering::SeqCst);
        if let Some(value) = value {
            let is_literal = matches!(self.processor, Processor::Aql(_))
                && pass.driver.settings.faults.contains(Fault::LiteralDoorbell);
            self.rung = if is_literal { self.rung.max(value + 1) } else { written };
        }
        match &mut self.processor {
            Processor::Aql(processor) => {
                if processor.serve(pass, written, self.rung)? == Served::Remapped {
                    // Mapping a queue loads its write index from memory, as a doorbell would.
                    self.rung = write_index.load(Ordering::SeqCst);
                }
                Ok(())
            }
            Processor::Sdma(engine) => engine.serve(pass, self.rung),
        }
    }

    pub(super) fn remap(&mut self, pause: bool) {
        self.paused = pause;
        if let Processor::Aql(processor) = &mut self.processor {
            processor.remap();
        }
    }

    pub(super) fn destroy(self, journal: &Journal) {
        if let Processor::Aql(processor) = self.processor {
            processor.abandon(journal);
        }
        journal.add(|| self.name.row(Kind::QueueDestroyed, clock::now()));
    }
}
