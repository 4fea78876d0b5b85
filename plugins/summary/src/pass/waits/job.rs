//! The collectives and the critical path of all processes, which are added one after another.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::WaitsDigest;
use super::arrivals::{Arrival, Collectives, MAX_ROWS, Membership, RowKey, Slot};
use super::chain::{Part, Segment};
use super::clocks::{Machines, Offset, Sample, Track};
use super::instance::{Anchor, Communicator, History, Instance, Member, Trail, needs_all_ranks};
use super::lateness::{Lateness, Row};
use super::path::extend_back;
use crate::pass::names::Subject;
use crate::report::sum;

/// The most that the unfinished communicators may hold, in entries of about 32 bytes.
const MAX_ENTRIES: usize = 3 << 20;
/// So many processes that end last by their wall clocks are candidates for ending the run.
const MAX_ENDINGS: usize = 8;
/// How many of the largest parts of a rank's time before a collective are compared.
const RECENT_PARTS: usize = 6;

/// Where a process ran, and as what.
pub(in crate::pass) struct Identity<'a> {
    pub(in crate::pass) host: &'a str,
    /// Added to one of its times, this gives Unix time.
    pub(in crate::pass) wall_offset: i64,
    pub(in crate::pass) rank: Option<u32>,
}

/// A process's last chain.
pub(super) struct Ending {
    pub(super) process: usize,
    /// On its wall clock.
    pub(super) unix_ns: u64,
    pub(super) trail: Trail,
}

#[derive(Default)]
pub(in crate::pass) struct Job {
    pub(super) machines: Machines,
    /// By process.
    pub(super) machine_of: Vec<usize>,
    communicators: FxHashMap<u64, Communicator>,
    entries: usize,
    row_indices: FxHashMap<RowKey, u32>,
    pub(super) lateness: Lateness,
    pub(super) endings: Vec<Ending>,
    /// Whether any process's trace lacks what would show some of its waits.
    pub(super) has_unseen_waits: bool,
    /// As in [`Collectives`].
    pub(super) beyond_limits: u64,
    pub(super) unidentified: u64,
    /// Whether ranks on different machines were compared with nothing to bound their clocks.
    pub(super) has_unaligned_clocks: bool,
}

/// How one process stands in one communicator.
struct Participation {
    /// Its clock against the communicator's.
    track: Track,
    is_on_reference: bool,
    /// Its rank in the job, if that tells it apart. A process may be several ranks of a communicator.
    job_rank: Option<u32>,
}

impl Job {
    /// Adds the next process. `rename` turns its subjects into those of all processes.
    pub(in crate::pass) fn add(
        &mut self,
        digest: WaitsDigest,
        identity: &Identity<'_>,
        rename: impl Fn(Subject) -> Subject,
    ) {
        let WaitsDigest { mut collectives, ending, has_unseen_waits, steady } = digest;
        let process = self.machine_of.len();
        let machine = self.machines.index_of(identity.host, identity.wall_offset);
        self.machine_of.push(machine);
        self.beyond_limits += collectives.beyond_limits;
        self.unidentified += collectives.unidentified;
        self.has_unseen_waits |= has_unseen_waits;
        for arrival in &mut collectives.arrivals {
            arrival.kernel = rename(arrival.kernel);
            arrival.segment.relabel(process as u32, &rename);
        }

        let participations = self.join_communicators(&collectives, machine, identity.rank);
        let own =
            Own { process: process as u32, collectives: &collectives, participations, steady };
        self.add_members(&own);
        if let Some((mut segment, end)) = ending {
            segment.relabel(process as u32, &rename);
            self.endings.push(Ending {
                process,
                unix_ns: end.saturating_add_signed(identity.wall_offset),
                trail: own.trail(&segment),
            });
            self.endings.sort_by_key(|ending| Reverse(ending.unix_ns));
            self.endings.truncate(MAX_ENDINGS);
        }
        if self.entries > MAX_ENTRIES / 2 {
            self.retire(|communicator| communicator.ranks_seen >= communicator.ranks);
        }
    }

    /// Sums up all collectives, and completes the paths.
    pub(in crate::pass) fn finish(&mut self) {
        self.retire(|_| true);
    }

    fn join_communicators(
        &mut self,
        own: &Collectives,
        machine: usize,
        job_rank: Option<u32>,
    ) -> FxHashMap<u64, Participation> {
        let mut ranks = BTreeMap::<u64, BTreeSet<u32>>::new();
        for tally in &own.tallies {
            ranks.entry(tally.key.communicator).or_default().insert(tally.rank);
            let new = || Communicator {
                machine,
                ranks: tally.ranks,
                ranks_seen: 0,
                instances: FxHashMap::default(),
            };
            self.communicators.entry(tally.key.communicator).or_insert_with(new);
        }
        let mut tracks = self.estimate_tracks(own, machine);
        let mut participations = FxHashMap::default();
        for (id, ranks) in ranks {
            let Some(communicator) = self.communicators.get_mut(&id) else { continue };
            communicator.ranks_seen += ranks.len() as u32;
            let is_on_reference = communicator.machine == machine;
            let track = tracks.remove(&id).unwrap_or_else(|| {
                if is_on_reference {
                    return Track::constant(Offset::default());
                }
                let offset = self.machines.offset(communicator.machine, machine);
                self.has_unaligned_clocks |= offset.is_err();
                Track::constant(offset.unwrap_or_else(|by_wall_clocks| by_wall_clocks))
            });
            let job_rank = job_rank.filter(|_| ranks.len() == 1);
            participations.insert(id, Participation { track, is_on_reference, job_rank });
        }
        participations
    }

    /// For each communicator that began on another machine, this one's clock as their collectives show it.
    fn estimate_tracks(&mut self, own: &Collectives, machine: usize) -> BTreeMap<u64, Track> {
        let mut samples = BTreeMap::<u64, Vec<Sample>>::new();
        for membership in &own.memberships {
            let key = own.tallies[membership.tally as usize].key;
            let communicator = &self.communicators[&key.communicator];
            if communicator.machine != machine
                && key.bytes > 0
                && needs_all_ranks(key.operation)
                && let Some(reference) =
                    communicator.instances.get(&membership.slot).and_then(|it| it.reference.clone())
            {
                let Arrival { start, end, .. } = own.arrivals[membership.arrival as usize];
                samples
                    .entry(key.communicator)
                    .or_default()
                    .push(Sample { reference, own: start..end });
            }
        }
        let tracks =
            samples.into_iter().filter_map(|(id, samples)| Some((id, Track::estimate(samples)?)));
        let tracks = BTreeMap::from_iter(tracks);
        for (id, track) in &tracks {
            self.machines.link(self.communicators[id].machine, machine, track);
        }
        tracks
    }

    /// Counts a process's calls, and returns the index of each tally's row, if there is room for it.
    fn add_tallies(&mut self, own: &Collectives) -> Vec<Option<u32>> {
        let rows = &mut self.lateness.rows;
        let indices = own.tallies.iter().map(|tally| {
            let index = match self.row_indices.entry(tally.key) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(_) if rows.len() == MAX_ROWS => return None,
                Entry::Vacant(new) => {
                    rows.push(Row { key: tally.key, ranks: tally.ranks, ..Row::default() });
                    *new.insert(rows.len() as u32 - 1)
                }
            };
            let row = &mut rows[index as usize];
            row.most_calls = row.most_calls.max(tally.calls);
            row.calls += tally.calls;
            row.receives += tally.receives;
            row.bytes = row.bytes.saturating_add(tally.bytes);
            Some(index)
        });
        indices.collect()
    }

    fn add_members(&mut self, own: &Own<'_>) {
        let rows = self.add_tallies(own.collectives);
        // By a communicator and a rank in it, its last two arrivals there.
        let mut latest = FxHashMap::<(u64, u32), [Option<u32>; 2]>::default();
        for (index, membership) in (0..).zip(&own.collectives.memberships) {
            let tally = &own.collectives.tallies[membership.tally as usize];
            let id = tally.key.communicator;
            let arrivals = latest.entry((id, tally.rank)).or_default();
            if arrivals[1] != Some(membership.arrival) {
                *arrivals = [arrivals[1], Some(membership.arrival)];
            }
            let previous = arrivals[0];
            let (Some(row), Some(communicator)) =
                (rows[membership.tally as usize], self.communicators.get_mut(&id))
            else {
                self.beyond_limits += 1;
                continue;
            };
            let mut member = own.member(index, membership);
            let time = member.time.clone();
            // The path can reach a kernel through the collective that leads it, or through a peer.
            let is_reachable = member.is_lead || membership.slot.pair.is_some();
            let history = || is_reachable.then(|| Box::new(own.history(membership, previous)));
            let instance = match communicator.instances.entry(membership.slot) {
                Entry::Occupied(known) => {
                    let instance = known.into_mut();
                    self.entries -= instance.entries();
                    if instance.would_keep(time.start) {
                        member.history = history();
                    }
                    instance.add(member);
                    instance
                }
                Entry::Vacant(_) if self.entries >= MAX_ENTRIES => {
                    self.beyond_limits += 1;
                    continue;
                }
                Entry::Vacant(new) => {
                    member.history = history();
                    new.insert(Instance::new(row, needs_all_ranks(tally.key.operation), member))
                }
            };
            self.entries += instance.entries();
            if own.participations[&id].is_on_reference {
                instance.narrow_reference(time);
            }
        }
    }

    /// Sums up the chosen communicators' collectives, and forgets them. Trails that begin with one of
    /// those are first continued back to an earlier one of another communicator.
    fn retire(&mut self, is_chosen: impl Fn(&Communicator) -> bool) {
        let mut retired =
            FxHashMap::from_iter(self.communicators.extract_if(|_, it| is_chosen(it)));
        if retired.is_empty() {
            return;
        }
        for (slot, instance) in retired.values().flat_map(|communicator| &communicator.instances) {
            self.lateness.add(*slot, instance);
        }
        self.entries = 0;
        for communicator in self.communicators.values_mut() {
            let mut instances =
                Vec::<(&Slot, &mut Instance)>::from_iter(&mut communicator.instances);
            instances.sort_unstable_by_key(|(_, instance)| instance.last.time.start);
            for (_, instance) in instances {
                let members = instance.first.iter_mut().chain([&mut instance.last]);
                for trail in members.filter_map(|member| member.trail()?.as_mut()) {
                    extend_back(trail, &mut retired);
                }
                self.entries += instance.entries();
            }
        }
        for ending in &mut self.endings {
            extend_back(&mut ending.trail, &mut retired);
        }
    }
}

/// The process that is being added.
struct Own<'a> {
    process: u32,
    collectives: &'a Collectives,
    /// By communicator.
    participations: FxHashMap<u64, Participation>,
    /// As in [`WaitsDigest`].
    steady: Option<Range<u64>>,
}

impl Own<'_> {
    fn arrival(&self, index: u32) -> &Arrival {
        &self.collectives.arrivals[index as usize]
    }

    fn communicator_of(&self, membership: &Membership) -> u64 {
        self.collectives.tallies[membership.tally as usize].key.communicator
    }

    /// It has no history yet.
    fn member(&self, index: u32, membership: &Membership) -> Member {
        let Arrival { start, end, place, thread, kernel, lead, .. } =
            *self.arrival(membership.arrival);
        let tally = &self.collectives.tallies[membership.tally as usize];
        let participation = &self.participations[&tally.key.communicator];
        let offset = participation.track.at(end);
        Member {
            process: self.process,
            rank: participation.job_rank.unwrap_or(tally.rank),
            time: offset.remove_from(start)..offset.remove_from(end),
            error_ns: offset.error_ns,
            own_start: start,
            is_steady: self.steady.as_ref().is_none_or(|steady| steady.contains(&start)),
            place,
            thread,
            kernel,
            share: membership.share,
            bus_bytes: membership.bus_bytes,
            is_lead: lead == index,
            history: None,
        }
    }

    fn trail(&self, segment: &Segment) -> Trail {
        let anchor = segment.after_arrival.map(|index| {
            let Arrival { end, lead, .. } = *self.arrival(index);
            let membership = &self.collectives.memberships[lead as usize];
            let communicator = self.communicator_of(membership);
            let end = self.participations[&communicator].track.at(end).remove_from(end);
            Anchor { communicator, slot: membership.slot, end }
        });
        Trail { anchor, parts: segment.parts.clone(), route: segment.route.clone() }
    }

    /// `previous` is the rank's arrival before this one in the same communicator.
    fn history(&self, membership: &Membership, previous: Option<u32>) -> History {
        let segment = &self.arrival(membership.arrival).segment;
        let trail = self.trail(segment);
        // A chain that did not wait for the previous collective has the time before that too.
        let earlier = previous.map(|index| &self.arrival(index).segment);
        let earlier = earlier.filter(|earlier| earlier.after_arrival == segment.after_arrival);
        let earlier_ns = |part: Part| {
            let parts = &earlier?.parts;
            Some(parts[parts.binary_search_by_key(&part, |(other, _)| *other).ok()?].1)
        };
        let recent = segment
            .parts
            .iter()
            .map(|&(part, ns)| (part, ns.saturating_sub(earlier_ns(part).unwrap_or(0))));
        let mut recent = Vec::from_iter(recent.filter(|(_, ns)| *ns > 0));
        let recent_ns = sum(recent.iter().map(|(_, ns)| *ns));
        recent.sort_unstable_by_key(|&(part, ns)| (Reverse(ns), part));
        recent.truncate(RECENT_PARTS);
        recent.shrink_to_fit();
        let own_communicator = self.communicator_of(membership);
        let follows_other_communicator =
            trail.anchor.is_some_and(|anchor| anchor.communicator != own_communicator);
        History { trail: Some(trail), recent, recent_ns, follows_other_communicator }
    }
}
