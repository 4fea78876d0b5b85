//! One process's memory: how much of each agent's it held over time, and what it never freed.

use std::collections::BTreeMap;

use rocscope_plugin::{Allocation, MemoryOp, Record, StackId};
use rustc_hash::FxHashMap;

use super::names::Subject;

/// Allocations beyond this many at once still count, but their call and range are not kept.
const MAX_LIVE: usize = 1 << 18;
const MAX_POINTS: usize = 2048;

/// The memory in use from one time to the next point's: the most, and how much at the end.
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub(super) time: u64,
    pub(super) highest: u64,
    pub(super) last: u64,
}

#[derive(Default)]
pub(super) struct Pool {
    pub(super) is_host: bool,
    pub(super) bytes: u64,
    pub(super) peak_bytes: u64,
    pub(super) peak_time: u64,
    /// The part of `bytes` that is in allocations that there was no room to keep.
    pub(super) unlisted_bytes: u64,
    pub(super) unlisted: u64,
    pub(super) curve: Vec<Point>,
    /// Changes that are closer than this share a point.
    grain_ns: u64,
}

impl Pool {
    fn note_change(&mut self, time: u64) {
        if self.bytes > self.peak_bytes {
            (self.peak_bytes, self.peak_time) = (self.bytes, time);
        }
        self.add_point(Point { time, highest: self.bytes, last: self.bytes });
        while self.curve.len() > MAX_POINTS {
            let span_ns = time.saturating_sub(self.curve[0].time);
            self.grain_ns = self.grain_ns.saturating_mul(2).max(span_ns / MAX_POINTS as u64 + 1);
            std::mem::take(&mut self.curve).into_iter().for_each(|point| self.add_point(point));
        }
    }

    fn add_point(&mut self, point: Point) {
        match self.curve.last_mut() {
            Some(last) if point.time.saturating_sub(last.time) <= self.grain_ns => {
                (last.highest, last.last) = (last.highest.max(point.highest), point.last);
            }
            _ => self.curve.push(point),
        }
    }
}

struct Live {
    agent_id: u64,
    bytes: u64,
    /// The ids of the call and the range that it was made in.
    origins: [u64; 2],
    stack: Option<StackId>,
    /// When its allocation ended.
    time: u64,
}

#[derive(Default)]
pub(super) struct Memory {
    /// By the agent's id.
    pub(super) pools: BTreeMap<u64, Pool>,
    /// By whether it is virtual memory, and its address.
    live: FxHashMap<(bool, u64), Live>,
    /// By the id of a call or range: how many live allocations were made in it, and its name once
    /// it has ended.
    origins: FxHashMap<u64, (u64, Subject)>,
    /// None of those is higher, which spares most ranges the map.
    highest_origin: u64,
    /// The addresses of the live allocations of host memory, with their sizes.
    of_host: BTreeMap<u64, u64>,
}

/// Whose memory a host address is.
pub(super) enum HostMemory {
    /// It is in no allocation of the runtime's.
    Foreign,
    /// It was allocated in this call.
    AllocatedIn(Subject),
}

impl Memory {
    /// `is_host` says of an agent's id whether that is a CPU's.
    pub(super) fn add(
        &mut self,
        record: Record<'_>,
        allocation: &Allocation,
        is_host: impl Fn(u64) -> bool,
    ) {
        let operation = record.operation();
        let is_virtual =
            operation == MemoryOp::VirtualAllocate || operation == MemoryOp::VirtualFree;
        let is_free = operation == MemoryOp::Free || operation == MemoryOp::VirtualFree;
        let key = (is_virtual, allocation.address.0);
        let (agent_id, bytes) = (u64::from(allocation.agent_id), allocation.bytes);
        if is_free {
            if !self.release(key, record.end_ns())
                && let Some(pool) = self.pools.get_mut(&agent_id).filter(|pool| pool.unlisted > 0)
            {
                let bytes = bytes.min(pool.unlisted_bytes);
                (pool.unlisted, pool.unlisted_bytes) =
                    (pool.unlisted - 1, pool.unlisted_bytes - bytes);
                pool.bytes = pool.bytes.saturating_sub(bytes);
                pool.note_change(record.end_ns());
            }
            return;
        }
        // A free can end after another thread has been given the same address.
        let is_overtaking = self.live.contains_key(&key);
        let new_pool = || Pool { is_host: is_host(agent_id), ..Pool::default() };
        let pool = self.pools.entry(agent_id).or_insert_with(new_pool);
        let is_host = pool.is_host;
        pool.bytes = pool.bytes.saturating_add(bytes);
        pool.note_change(record.end_ns());
        if is_overtaking || self.live.len() >= MAX_LIVE {
            pool.unlisted += 1;
            pool.unlisted_bytes = pool.unlisted_bytes.saturating_add(bytes);
            return;
        }
        let origins = [record.correlation_id(), allocation.range_id];
        origins.into_iter().for_each(|id| self.origins.entry(id).or_default().0 += 1);
        self.highest_origin = origins.into_iter().fold(self.highest_origin, u64::max);
        let (stack, time) = (record.stack(), record.end_ns());
        self.live.insert(key, Live { agent_id, bytes, origins, stack, time });
        if is_host && !is_virtual {
            self.of_host.insert(key.1, bytes);
        }
    }

    fn release(&mut self, key: (bool, u64), time: u64) -> bool {
        let Some(live) = self.live.remove(&key) else { return false };
        if let (false, address) = key {
            self.of_host.remove(&address);
        }
        for id in live.origins {
            let uses = &mut self.origins.entry(id).or_default().0;
            *uses = uses.saturating_sub(1);
            if *uses == 0 {
                self.origins.remove(&id);
            }
        }
        let pool = self.pools.entry(live.agent_id).or_default();
        pool.bytes = pool.bytes.saturating_sub(live.bytes);
        pool.note_change(time);
        true
    }

    /// Tells of a call or range that has ended.
    #[inline]
    pub(super) fn name_origin(&mut self, id: u64, name: Subject) {
        if (1..=self.highest_origin).contains(&id)
            && let Some((_, known)) = self.origins.get_mut(&id)
        {
            *known = name;
        }
    }

    /// Nothing, if some allocations are not known.
    pub(super) fn host_memory_at(&self, address: u64) -> Option<HostMemory> {
        let before = self.of_host.range(..=address).next_back();
        let Some((start, _)) = before.filter(|(start, bytes)| address - **start < **bytes) else {
            let knows_all = self.pools.values().all(|pool| pool.unlisted == 0);
            return (knows_all && !self.pools.is_empty()).then_some(HostMemory::Foreign);
        };
        let [call_id, _] = self.live.get(&(false, *start))?.origins;
        Some(HostMemory::AllocatedIn(self.origins.get(&call_id)?.1))
    }

    /// Each allocation that is left: its agent's id, its size, its call and range, its stack and its time.
    pub(super) fn left(
        &self,
    ) -> impl Iterator<Item = (u64, u64, [Subject; 2], Option<StackId>, u64)> {
        let name = |id| self.origins.get(&id).map_or(Subject::Nothing, |(_, name)| *name);
        self.live.values().map(move |live| {
            (live.agent_id, live.bytes, live.origins.map(name), live.stack, live.time)
        })
    }
}
