//! Joining trails into a critical path.

use rustc_hash::FxHashMap;

use super::chain::{Leg, Part, Route};
use super::instance::{Anchor, Communicator, Trail};

/// Continues a trail backwards through these communicators' collectives, for as long as it leads to one.
/// At each it goes on with the rank that the others waited for.
pub(super) fn extend_back(trail: &mut Trail, communicators: &mut FxHashMap<u64, Communicator>) {
    // Each trail is taken out while it is followed, so that even a damaged trace leads to no circle.
    let mut earlier = Vec::new();
    let mut next = trail.anchor;
    while let Some(anchor) = next
        && let Some(communicator) = communicators.get_mut(&anchor.communicator)
    {
        next = None;
        let Some(instance) = communicator.instances.get_mut(&anchor.slot) else { break };
        let row = instance.row;
        let member = instance.awaited_by(anchor.end);
        let Some(taken) = member.trail().and_then(Option::take) else { break };
        let ns = anchor.end.saturating_sub(member.time.start);
        let (start, end) = (member.own_start, member.own_start.saturating_add(ns));
        let leg = Leg { process: member.process, place: member.place, start, end };
        next = taken.anchor;
        earlier.push((anchor, taken, (Part::Collective(row, member.kernel), ns), leg));
    }
    if earlier.is_empty() {
        trail.anchor = next;
        return;
    }

    let mut joined = Joined { anchor: next, ..Joined::default() };
    while let Some((anchor, mut taken, collective, leg)) = earlier.pop() {
        joined.append(&taken);
        if earlier.is_empty() {
            // Later trails mostly lead through this one, and need not go all the way again.
            taken = joined.to_trail();
        }
        put_back(taken, anchor, communicators);
        joined.add(collective);
        joined.route.push(leg);
    }
    joined.append(trail);
    *trail = joined.to_trail();
}

fn put_back(
    trail: Trail,
    anchor: Anchor,
    communicators: &mut FxHashMap<u64, Communicator>,
) -> Option<()> {
    let instance = communicators.get_mut(&anchor.communicator)?.instances.get_mut(&anchor.slot)?;
    *instance.awaited_by(anchor.end).trail()? = Some(trail);
    Some(())
}

#[derive(Default)]
struct Joined {
    anchor: Option<Anchor>,
    sums: FxHashMap<Part, u64>,
    route: Route,
}

impl Joined {
    fn add(&mut self, (part, ns): (Part, u64)) {
        let sum = self.sums.entry(part).or_default();
        *sum = sum.saturating_add(ns);
    }

    fn append(&mut self, trail: &Trail) {
        trail.parts.iter().for_each(|part| self.add(*part));
        self.route.extend(&trail.route);
    }

    fn to_trail(&self) -> Trail {
        let parts = self.sums.iter().map(|(part, ns)| (*part, *ns)).collect();
        Trail { anchor: self.anchor, parts, route: self.route.clone() }
    }
}
