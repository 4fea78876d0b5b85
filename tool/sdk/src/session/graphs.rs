//! The ids of executable graphs. HIP uses a graph's address again once it has been destroyed.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::lock;

#[derive(Default)]
pub(crate) struct Graphs(Mutex<Known>);

#[derive(Default)]
struct Known {
    last_id: u64,
    /// By its address, a graph's id and the correlation id of the call that made it.
    graphs: BTreeMap<u64, (u64, u64)>,
}

impl Graphs {
    /// The id of the graph that a call has just made. Each context that sees the call asks.
    pub(crate) fn id_of_new(&self, address: u64, call: u64) -> u64 {
        let Known { last_id, graphs } = &mut *lock(&self.0);
        let (id, maker) = graphs.entry(address).or_default();
        if *id == 0 || *maker != call {
            *last_id += 1;
            (*id, *maker) = (*last_id, call);
        }
        *id
    }

    /// The id of the graph at this address, unless its making was not seen.
    pub(crate) fn id(&self, address: u64) -> Option<u64> {
        lock(&self.0).graphs.get(&address).map(|(id, _)| *id)
    }
}
