//! The packet processor of one AQL queue, which takes every liberty that hardware takes.
//!
//! A packet goes through four steps:
//!
//! 1. *Fetched:* copied out of the ring as soon as the write index covers it and its header is
//!    valid, doorbell or no doorbell. Later edits are not seen.
//! 2. *Ready:* a doorbell has covered it too.
//! 3. *Launched:* in order. With the barrier bit it first waits for all before it to finish. Its
//!    slot is given back now, so the read index passes packets that still run. A dispatch
//!    that lacks [scratch](super::scratch) stalls the queue before this step.
//! 4. *Finished:* in order of end times, so out of order where the barrier bit is missing.
//!
//! Times are worked out, not observed: a kernel starts when it was ready and the packets before
//! it let it, and ends its set time later, however late this thread comes to look.

#![forbid(unsafe_code)]

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, AtomicU64, Ordering};

use rocscope_gpu_sim_interface::journal::{Kind, Row};
use rocscope_gpu_sim_interface::{Fault, KernelTime, Settings};

use super::blit::{self, Effect};
use super::collective::Rendezvous;
use super::crash;
use super::descriptor::{Property, QueueDescriptor};
use super::kernels::Kernel;
use super::packet::{Command, Dispatch, INVALID, PACKET_BYTES, Packet};
use super::pass::{Pass, QueueName, Ring};
use super::scratch::{Need, Scratch};
use super::signal::Condition;
use super::stamps::Stamper;
use crate::clock;
use crate::journal::Journal;
use crate::memory::{Memory, PageFault};

const NEVER: u64 = u64::MAX;
const PACKETS_PER_INJECTED_REMAP: u64 = 4;
/// Fetching a long backlog again after each of those remaps would take quadratic time.
const FETCH_AHEAD_UNDER_REMAPS: u64 = 64;
const LAGGING_INDEX_STEP: u64 = 8;

/// How one look at the queue left it.
#[derive(PartialEq, Eq)]
pub(super) enum Served {
    InPlace,
    Remapped,
}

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
    When(Wait),
}

enum Wait {
    Memory(Condition),
    /// A collective runs for its set time, or for ever, from when the last of its ranks has started.
    Peers(Rendezvous, Option<u64>),
}

pub(super) struct AqlProcessor {
    name: QueueName,
    ring: Ring,
    descriptor: QueueDescriptor,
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
    waiting: Option<(Launched, Wait)>,
    /// No packet starts before this, as the one before it started or stopped waiting then.
    earliest_start: u64,
    /// The latest end among the packets launched so far.
    drained_at: u64,
    /// Whether signals get timestamps. Settled by the first packet.
    latched_profiling: Option<bool>,
    scratch: Scratch,
    stamper: Stamper,
    /// Draws the kernel times that vary. Each queue has its own, so that the order in which
    /// queues are served changes nothing.
    random: fastrand::Rng,
}

impl AqlProcessor {
    pub(super) fn new(name: QueueName, ring: Ring, settings: &Settings) -> Self {
        let descriptor = QueueDescriptor::of(ring);
        Self {
            name,
            ring,
            descriptor,
            hsa_queue_id: None,
            read_index: 0,
            fetched: VecDeque::new(),
            ready_since: VecDeque::new(),
            running: BTreeMap::new(),
            waiting: None,
            earliest_start: 0,
            drained_at: 0,
            latched_profiling: None,
            scratch: Scratch::new(descriptor),
            stamper: Stamper::new(settings.faults),
            random: fastrand::Rng::with_seed(settings.seed ^ u64::from(name.gpu.0) << 56),
        }
    }

    pub(super) fn serve(
        &mut self,
        pass: &mut Pass,
        written: u64,
        rung: u64,
    ) -> Result<Served, PageFault> {
        let remaps = pass.driver.settings.faults.contains(Fault::Remap);
        let horizon = if remaps { self.read_index + FETCH_AHEAD_UNDER_REMAPS } else { u64::MAX };
        self.fetch(pass.memory, written.min(horizon))?;
        let ready = self.fetched.len().min(rung.saturating_sub(self.read_index) as usize);
        if ready > self.ready_since.len() {
            self.ready_since.resize(ready, clock::next_tick());
        }
        if self.scratch.take_answer(pass.memory) {
            self.earliest_start = self.earliest_start.max(clock::next_tick());
        }
        if self.ready_since.is_empty() && self.running.is_empty() && self.waiting.is_none() {
            return Ok(Served::InPlace);
        }
        let (now, first_index) = (clock::now(), self.read_index);
        while self.stop_waiting(pass)? || self.launch_next(pass)? || self.finish_next(pass, now)? {
            pass.progress.worked = true;
            if remaps
                && self.read_index > first_index
                && self.read_index.is_multiple_of(PACKETS_PER_INJECTED_REMAP)
            {
                self.remap();
                pass.driver.journal.add(|| self.event(Kind::QueueRemapped, self.read_index));
                return Ok(Served::Remapped);
            }
        }
        if let Some(&(end, _)) = self.running.keys().next() {
            pass.progress.next_end = pass.progress.next_end.min(end);
        }
        Ok(Served::InPlace)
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
        let is_held = self.waiting.is_some() || self.scratch.stalls_queue();
        if is_held || packet.has_barrier_bit() && !self.running.is_empty() {
            return Ok(false);
        }
        if self.hsa_queue_id.is_none() {
            self.hsa_queue_id = Some(self.descriptor.id(pass.memory)?);
        }
        let need = Need::of(&packet, pass.memory)?;
        if !self.scratch.suffices(need, pass.memory)? {
            return self.request_scratch(pass, &packet, need);
        }
        self.scratch.occupy(need, pass.memory)?;
        self.fetched.pop_front();
        self.ready_since.pop_front();

        let after_others = if packet.has_barrier_bit() { self.drained_at } else { 0 };
        let command = packet.command();
        let may_lag = matches!(command, Command::Dispatch(_))
            && pass.driver.settings.faults.contains(Fault::LaggingIndex);
        let profiling = self.profiling(pass.memory)?;
        let mut launched = Launched {
            packet,
            index: self.read_index,
            kind: Kind::UnknownPacket,
            kernel: None,
            start: ready.max(self.earliest_start).max(after_others),
            timed: packet.completion().is_some_and(|signal| signal.takes_timestamps(profiling)),
        };
        let ending = self.begin(pass, command, &mut launched)?;
        self.earliest_start = launched.start;
        match ending {
            Ending::At(end) => self.run_until(end, launched, pass.driver.journal),
            Ending::When(wait) => self.waiting = Some((launched, wait)),
        }

        let header = pass.memory.word::<AtomicU16>(self.slot(self.read_index))?;
        header.store(INVALID.into(), Ordering::Relaxed);
        self.read_index += 1;
        if !may_lag || self.read_index.is_multiple_of(LAGGING_INDEX_STEP) {
            self.publish_read_index(pass.memory)?;
        }
        Ok(true)
    }

    fn publish_read_index(&self, memory: &Memory) -> Result<(), PageFault> {
        memory.word::<AtomicU64>(self.ring.read_index)?.store(self.read_index, Ordering::Release);
        Ok(())
    }

    /// Asks once the queue has drained, and says whether it has.
    fn request_scratch(
        &mut self,
        pass: &Pass,
        packet: &Packet,
        need: Need,
    ) -> Result<bool, PageFault> {
        if !self.running.is_empty() {
            return Ok(false);
        }
        pass.driver.journal.add(|| self.scratch_row(Kind::ScratchRequest, self.read_index, packet));
        // The runtime finds the dispatch by the read index, so that must not lag now.
        self.publish_read_index(pass.memory)?;
        self.scratch.request(need, pass)?;
        Ok(true)
    }

    fn begin(
        &mut self,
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
        let wait = condition.filter(|condition| !condition.is_empty()).map(Wait::Memory);
        Ok(wait.map_or(at_once, Ending::When))
    }

    fn begin_kernel(
        &mut self,
        pass: &mut Pass,
        dispatch: &Dispatch,
        launched: &mut Launched,
    ) -> Result<Ending, PageFault> {
        let times = &pass.driver.settings.kernel_times;
        let kernel = pass.kernels.at(dispatch.descriptor, pass.memory, times)?;
        let effect = blit::effect(kernel.as_deref(), dispatch, pass.memory, pass.driver.model)?;
        let time = kernel.as_ref().map_or(KernelTime::DEFAULT, |kernel| kernel.time);
        let is_rocr_blit = kernel.is_none() && matches!(effect, Effect::Transfer(_));
        launched.kind = if is_rocr_blit { Kind::RocrBlit } else { Kind::Kernel };
        let is_rccl = kernel.as_ref().is_some_and(|kernel| kernel.is_rccl);
        launched.kernel = kernel;
        if crash::inject(pass, self.ring, launched.kernel.as_deref(), dispatch)? {
            return Ok(Ending::At(NEVER));
        }

        let mut earliest_end = 0;
        match effect {
            Effect::None => {}
            Effect::Wait(condition) => return Ok(Ending::When(Wait::Memory(condition))),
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
        let duration = match time {
            KernelTime::Forever => None,
            KernelTime::Finite(cost) => {
                let workgroup = dispatch.workgroup.map(u32::from);
                Some(cost.nanoseconds(dispatch.grid, workgroup, || self.random.f64()))
            }
        };
        if is_rccl && let Some(peers) = Rendezvous::enter(dispatch, launched.start, pass.memory) {
            return Ok(Ending::When(Wait::Peers(peers, duration)));
        }
        Ok(Ending::At(end_after(launched.start, duration).max(earliest_end)))
    }

    fn run_until(&mut self, end: u64, launched: Launched, journal: &Journal) {
        if end == NEVER {
            journal.add(|| self.row(&launched, None));
        }
        self.drained_at = self.drained_at.max(end);
        self.running.insert((end, Reverse(launched.index)), launched);
    }

    fn stop_waiting(&mut self, pass: &Pass) -> Result<bool, PageFault> {
        let Some((launched, wait)) = &mut self.waiting else { return Ok(false) };
        let end = match wait {
            Wait::Memory(condition) => {
                if !condition.holds(pass.memory)? {
                    return Ok(false);
                }
                // When the condition came true is unknown; only now is certain not to be too early.
                self.earliest_start = clock::next_tick().max(clock::after(launched.start, 0));
                self.earliest_start
            }
            Wait::Peers(peers, duration) => {
                let Some(last_start) = peers.poll(clock::next_tick(), pass.memory)? else {
                    return Ok(false);
                };
                self.earliest_start = last_start.max(launched.start);
                end_after(self.earliest_start, *duration)
            }
        };
        let Some((launched, _)) = self.waiting.take() else { return Ok(false) };
        self.run_until(end, launched, pass.driver.journal);
        Ok(true)
    }

    fn finish_next(&mut self, pass: &Pass, now: u64) -> Result<bool, PageFault> {
        let Some(first) = self.running.first_entry().filter(|first| first.key().0 <= now) else {
            return Ok(false);
        };
        let ((end, _), launched) = first.remove_entry();
        let Launched { packet, index, kind, start, .. } = launched;
        let report = launched.timed.then(|| self.stamper.report(kind, start, end));
        pass.driver.journal.add(|| {
            let row = self.row(&launched, Some(end));
            match &report {
                Some(report) => report.mark(row),
                None => row,
            }
        });
        if self.scratch.is_used_once() {
            pass.driver.journal.add(|| self.scratch_row(Kind::ScratchReturn, index, &packet));
            self.scratch.give_back(pass)?;
        }
        if let Some(signal) = packet.completion() {
            pass.driver.journal.flush();
            if let Some(report) = report {
                signal.stamp(pass.memory, report.timestamps)?;
            }
            signal.complete(pass.memory, pass.driver.events)?;
        }
        Ok(true)
    }

    fn profiling(&mut self, memory: &Memory) -> Result<bool, PageFault> {
        if let Some(profiling) = self.latched_profiling {
            return Ok(profiling);
        }
        Ok(*self.latched_profiling.insert(self.descriptor.has(Property::Profiling, memory)?))
    }

    fn slot(&self, index: u64) -> u64 {
        self.ring.address + index % (self.ring.bytes / PACKET_BYTES) * PACKET_BYTES
    }

    /// A row for something that happens now, at a place in the queue.
    fn event(&self, kind: Kind, index: u64) -> Row {
        Row {
            hsa_queue: self.hsa_queue_id,
            index: Some(index),
            ..self.name.row(kind, clock::now())
        }
    }

    fn scratch_row(&self, kind: Kind, index: u64, packet: &Packet) -> Row {
        Row { bytes: packet.private_bytes().into(), ..self.event(kind, index) }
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
            end,
            ..self.name.row(launched.kind, launched.start)
        }
    }
}

/// The end of a kernel that takes this long, or that never ends.
fn end_after(start: u64, duration: Option<u64>) -> u64 {
    duration.map_or(NEVER, |duration| clock::after(start, duration))
}
