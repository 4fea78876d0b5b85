//! The packet processor of one AQL queue, which takes every liberty that hardware takes.
//!
//! A packet goes through four steps:
//!
//! 1. *Fetched:* copied out of the ring as soon as the write index covers it and its header is
//!    valid, doorbell or no doorbell. Later edits are not seen.
//! 2. *Ready:* a doorbell has covered it too.
//! 3. *Launched:* in order. With the barrier bit it first waits for all before it to finish. Its
//!    slot is given back now, so the read index passes packets that still run.
//! 4. *Finished:* in order of end times, so out of order where the barrier bit is missing.
//!
//! Times are worked out, not observed: a kernel starts when it was ready and the packets before
//! it let it, and ends its set time later, however late this thread comes to look.

#![forbid(unsafe_code)]

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64, Ordering};

use rocscope_gpu_sim_interface::KernelTime;
use rocscope_gpu_sim_interface::journal::{Kind, Row};

use super::blit::{self, Effect};
use super::kernels::Kernel;
use super::packet::{Command, Dispatch, INVALID, PACKET_BYTES, Packet};
use super::queue::{Pass, QueueName, Ring};
use super::signal::Condition;
use crate::clock;
use crate::journal::Journal;
use crate::memory::{Memory, PageFault};

/// Offsets in `amd_queue_t`, which the hardware finds by the address of its read index.
const ID_OFFSET: u64 = 32;
const READ_INDEX_OFFSET: u64 = 128;
const PROPERTIES_OFFSET: u64 = 180;
const PROFILING_PROPERTY: u32 = 1 << 3;

const NEVER: u64 = u64::MAX;

/// A packet that has been launched and has not finished.
struct Launched {
    packet: Packet,
    index: u64,
    kind: Kind,
    kernel: Option<Arc<Kernel>>,
    start: u64,
    timed: bool,
}

enum Ending {
    At(u64),
    When(Condition),
}

pub(super) struct AqlProcessor {
    name: QueueName,
    ring: Ring,
    hsa_queue_id: Option<u64>,
    /// The index of the next packet to launch.
    read_index: u64,
    /// The packets from `read_index` on.
    fetched: VecDeque<Packet>,
    /// When each of the first so many of those became ready.
    ready_since: VecDeque<u64>,
    /// By end time. Of packets that end together, the last launched finishes first.
    running: BTreeMap<(u64, Reverse<u64>), Launched>,
    /// A packet that waits for something in memory, and holds back all after it.
    waiting: Option<(Launched, Condition)>,
    /// No packet starts before this, as the one before it started or stopped waiting then.
    earliest_start: u64,
    /// The latest end among the packets launched so far.
    drained_at: u64,
    /// Whether signals get timestamps. Settled by the first dispatch.
    latched_profiling: Option<bool>,
}

impl AqlProcessor {
    pub(super) fn new(name: QueueName, ring: Ring) -> Self {
        Self {
            name,
            ring,
            hsa_queue_id: None,
            read_index: 0,
            fetched: VecDeque::new(),
            ready_since: VecDeque::new(),
            running: BTreeMap::new(),
            waiting: None,
            earliest_start: 0,
            drained_at: 0,
            latched_profiling: None,
        }
    }

    pub(super) fn serve(
        &mut self,
        pass: &mut Pass,
        written: u64,
        rung: u64,
    ) -> Result<(), PageFault> {
        self.fetch(pass.memory, written)?;
        let ready = self.fetched.len().min(rung.saturating_sub(self.read_index) as usize);
        if ready > self.ready_since.len() {
            self.ready_since.resize(ready, clock::next_tick());
        }
        if self.ready_since.is_empty() && self.running.is_empty() && self.waiting.is_none() {
            return Ok(());
        }
        let now = clock::now();
        while self.stop_waiting(pass)? || self.launch_next(pass)? || self.finish_next(pass, now)? {
            pass.progress.worked = true;
        }
        if let Some(&(end, _)) = self.running.keys().next() {
            pass.progress.next_end = pass.progress.next_end.min(end);
        }
        Ok(())
    }

    /// A queue that is mapped again is read again: its properties, and what has not been launched.
    pub(super) fn remap(&mut self) {
        self.fetched.clear();
        self.ready_since.clear();
        self.latched_profiling = None;
    }

    /// Notes the packets that the queue's destruction cuts short.
    pub(super) fn abandon(self, journal: &Journal) {
        let running = self.running.iter().filter(|((end, _), _)| *end != NEVER);
        for launched in running.map(|(_, one)| one).chain(self.waiting.iter().map(|(one, _)| one)) {
            journal.add(|| self.row(launched, None));
        }
    }

    fn fetch(&mut self, memory: &Memory, written: u64) -> Result<(), PageFault> {
        // Producers reserve slots beyond a full ring, and those still hold older packets.
        let end = written.min(self.read_index + self.ring.bytes / PACKET_BYTES);
        for index in self.read_index + self.fetched.len() as u64..end {
            let slot = self.slot(index);
            if memory.word::<AtomicU16>(slot)?.load(Ordering::Acquire) as u8 == INVALID {
                break;
            }
            self.fetched.push_back(memory.read(slot)?);
        }
        Ok(())
    }

    fn launch_next(&mut self, pass: &mut Pass) -> Result<bool, PageFault> {
        let (Some(&packet), Some(&ready)) = (self.fetched.front(), self.ready_since.front()) else {
            return Ok(false);
        };
        if self.waiting.is_some() || packet.has_barrier_bit() && !self.running.is_empty() {
            return Ok(false);
        }
        self.fetched.pop_front();
        self.ready_since.pop_front();

        let after_others = if packet.has_barrier_bit() { self.drained_at } else { 0 };
        let command = packet.command();
        let profiling = self.profiling(pass.memory, matches!(command, Command::Dispatch(_)))?;
        if self.hsa_queue_id.is_none() {
            self.hsa_queue_id = Some(pass.memory.read(self.queue_field(ID_OFFSET))?);
        }
        let mut launched = Launched {
            packet,
            index: self.read_index,
            kind: Kind::UnknownPacket,
            kernel: None,
            start: ready.max(self.earliest_start).max(after_others),
            timed: profiling && packet.completion().is_some(),
        };
        let ending = self.begin(pass, command, &mut launched)?;
        self.earliest_start = launched.start;
        match ending {
            Ending::At(end) => self.run_until(end, launched, &pass.driver.journal),
            Ending::When(condition) => self.waiting = Some((launched, condition)),
        }

        let header = pass.memory.word::<AtomicU16>(self.slot(self.read_index))?;
        header.store(INVALID.into(), Ordering::Relaxed);
        self.read_index += 1;
        let read_index = pass.memory.word::<AtomicU64>(self.ring.read_index)?;
        read_index.store(self.read_index, Ordering::Release);
        Ok(true)
    }

    fn begin(
        &self,
        pass: &mut Pass,
        command: Command,
        launched: &mut Launched,
    ) -> Result<Ending, PageFault> {
        let at_once = Ending::At(clock::after(launched.start, 0));
        let (kind, condition) = match command {
            Command::Dispatch(dispatch) => return self.begin_kernel(pass, &dispatch, launched),
            Command::BarrierAnd(condition) => (Kind::BarrierAnd, Some(condition)),
            Command::BarrierOr(condition) => (Kind::BarrierOr, Some(condition)),
            Command::BarrierValue(condition) => (Kind::BarrierValue, Some(condition)),
            Command::Pm4 => {
                // ROCr sends one to flush the instruction caches whenever it has loaded code.
                pass.kernels.forget();
                (Kind::Pm4, None)
            }
            Command::Unknown => (Kind::UnknownPacket, None),
        };
        launched.kind = kind;
        Ok(condition.filter(|condition| !condition.is_empty()).map_or(at_once, Ending::When))
    }

    fn begin_kernel(
        &self,
        pass: &mut Pass,
        dispatch: &Dispatch,
        launched: &mut Launched,
    ) -> Result<Ending, PageFault> {
        let times = &pass.driver.settings.kernel_times;
        let kernel = pass.kernels.at(dispatch.descriptor, pass.memory, times)?;
        let effect = blit::effect(kernel.as_deref(), dispatch, pass.memory)?;
        let time = kernel.as_ref().map_or(KernelTime::DEFAULT, |kernel| kernel.time);
        let is_rocr_blit = kernel.is_none() && matches!(effect, Effect::Transfer(_));
        launched.kind = if is_rocr_blit { Kind::RocrBlit } else { Kind::Kernel };
        launched.kernel = kernel;

        let mut earliest_end = 0;
        match effect {
            Effect::None => {}
            Effect::Wait(condition) => return Ok(Ending::When(condition)),
            Effect::Unknown => pass.driver.journal.add(|| Row {
                kind: Kind::NotPerformed,
                ..self.row(launched, Some(launched.start))
            }),
            Effect::Transfer(transfer) => {
                // Bytes really move, so the kernel spans the time in which they do.
                launched.start = launched.start.max(clock::now());
                transfer.perform(pass.memory)?;
                earliest_end = launched.start.max(clock::next_tick());
                pass.driver.journal.add(|| Row {
                    hsa_queue: self.hsa_queue_id,
                    index: Some(launched.index),
                    ..transfer.row(self.name, launched.start, earliest_end)
                });
            }
        }
        Ok(Ending::At(match time {
            KernelTime::Forever => NEVER,
            KernelTime::Finite(time) => {
                clock::after(launched.start, time.as_nanos() as u64).max(earliest_end)
            }
        }))
    }

    fn run_until(&mut self, end: u64, launched: Launched, journal: &Journal) {
        if end == NEVER {
            journal.add(|| self.row(&launched, None));
        }
        self.drained_at = self.drained_at.max(end);
        self.running.insert((end, Reverse(launched.index)), launched);
    }

    fn stop_waiting(&mut self, pass: &Pass) -> Result<bool, PageFault> {
        let Some((_, condition)) = &self.waiting else { return Ok(false) };
        let holds = condition.holds(pass.memory)?;
        let Some((launched, _)) = self.waiting.take_if(|_| holds) else { return Ok(false) };
        // When the condition came true is unknown; only now is certain not to be too early.
        let end = clock::next_tick().max(clock::after(launched.start, 0));
        self.earliest_start = end;
        self.run_until(end, launched, &pass.driver.journal);
        Ok(true)
    }

    fn finish_next(&mut self, pass: &Pass, now: u64) -> Result<bool, PageFault> {
        let Some(first) = self.running.first_entry().filter(|first| first.key().0 <= now) else {
            return Ok(false);
        };
        let ((end, _), launched) = first.remove_entry();
        pass.driver.journal.add(|| self.row(&launched, Some(end)));
        if let Some(signal) = launched.packet.completion() {
            pass.driver.journal.flush();
            if launched.timed {
                signal.stamp(pass.memory, launched.start, end)?;
            }
            signal.complete(pass.memory, &pass.driver.events)?;
        }
        Ok(true)
    }

    fn profiling(&mut self, memory: &Memory, latch: bool) -> Result<bool, PageFault> {
        if let Some(profiling) = self.latched_profiling {
            return Ok(profiling);
        }
        let properties = memory.word::<AtomicU32>(self.queue_field(PROPERTIES_OFFSET))?;
        let profiling = properties.load(Ordering::Acquire) & PROFILING_PROPERTY != 0;
        self.latched_profiling = latch.then_some(profiling);
        Ok(profiling)
    }

    fn queue_field(&self, offset: u64) -> u64 {
        self.ring.read_index.wrapping_sub(READ_INDEX_OFFSET).wrapping_add(offset)
    }

    fn slot(&self, index: u64) -> u64 {
        self.ring.address + index % (self.ring.bytes / PACKET_BYTES) * PACKET_BYTES
    }

    fn row(&self, launched: &Launched, end: Option<u64>) -> Row {
        let (grid, workgroup) = match launched.packet.command() {
            Command::Dispatch(dispatch) => (dispatch.grid, dispatch.workgroup.map(u32::from)),
            _ => Default::default(),
        };
        Row {
            hsa_queue: self.hsa_queue_id,
            index: Some(launched.index),
            symbol: launched.kernel.as_ref().map_or_else(String::new, |k| k.symbol.clone()),
            grid,
            workgroup,
            barrier: launched.packet.has_barrier_bit(),
            signal: launched.packet.completion().is_some(),
            timed: launched.timed && end.is_some(),
            end,
            ..self.name.row(launched.kind, launched.start)
        }
    }
}
