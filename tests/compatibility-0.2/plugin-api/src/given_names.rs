//! The names that a program gives through ROCTx, matched to what they name.
//!
//! A name's record has only what the program passed: a handle, an ordinal or an address. The last
//! name that a thing was given is the one that counts.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use crate::{Agent, Definition, MarkerNameOp, NameInfo, Process, Stream, SystemOp};

/// The null stream, and `hipStreamLegacy`.
const DEFAULT_STREAMS: [u64; 2] = [0, 1];
/// `hipStreamPerThread`, which means another stream on each thread.
const PER_THREAD_STREAM: u64 = 2;

/// Something that a program can name, by its id. It prints as `stream 2`, for instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Named {
    /// A thread, by its Linux id.
    Thread(u32),
    /// An agent, whether it was named as one or as a HIP device.
    Agent(u32),
    /// A HIP stream. The default one is 0.
    Stream(u64),
}

impl Display for Named {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Thread(id) => write!(formatter, "thread {id}"),
            Self::Agent(id) => write!(formatter, "agent {id}"),
            Self::Stream(id) => write!(formatter, "stream {id}"),
        }
    }
}

impl Process {
    /// The name that the program last gave a thread through ROCTx.
    pub fn thread_name(&self, thread: u32) -> Option<String> {
        self.given_name(|name| name.is_for(MarkerNameOp::NameOsThread, thread.into()))
    }

    /// Everything that the program has named through ROCTx, each with its last name.
    pub fn given_names(&self) -> Vec<(Named, String)> {
        let (of_threads, others): (Vec<_>, Vec<_>) = (self.all::<NameInfo>(SystemOp::Name))
            .into_iter()
            .partition(|name| name.is_for(MarkerNameOp::NameOsThread, name.target));
        let mut all = BTreeMap::new();
        for name in &of_threads {
            all.insert(Named::Thread(name.target as u32), name.text());
        }
        if !others.is_empty() {
            let agents = self.agents().into_iter();
            all.extend(agents.filter_map(|it| Some((Named::Agent(it.id), it.given_name()?))));
            let last_for = |addresses: &[u64]| {
                others.iter().rfind(|name| {
                    addresses.iter().any(|it| name.is_for(MarkerNameOp::NameHipStream, *it))
                })
            };
            all.extend(last_for(&DEFAULT_STREAMS).map(|name| (Named::Stream(0), name.text())));
            // A stream's name takes a walk over all streams, so only the likely ones are asked.
            let streams = self.streams().into_iter();
            let named = streams.filter(|stream| last_for(&[stream.address.0]).is_some());
            all.extend(named.filter_map(|it| Some((Named::Stream(it.id), it.given_name()?))));
        }
        all.into_iter().collect()
    }

    fn given_name(&self, is_wanted: impl Fn(&Definition<NameInfo>) -> bool) -> Option<String> {
        self.all(SystemOp::Name).into_iter().rfind(is_wanted).map(|name| name.text())
    }
}

impl Agent {
    /// The name that the program last gave it through ROCTx, as an agent or as a HIP device.
    pub fn given_name(&self) -> Option<String> {
        let is_device = |name: &Definition<NameInfo>| {
            self.hip_ordinal()
                .is_some_and(|ordinal| name.is_for(MarkerNameOp::NameHipDevice, ordinal.into()))
        };
        self.process.given_name(|name| {
            name.is_for(MarkerNameOp::NameHsaAgent, self.handle.0) || is_device(name)
        })
    }
}

impl Stream {
    /// The name that the program last gave it through ROCTx.
    pub fn given_name(&self) -> Option<String> {
        let mut later = self.process.streams().into_iter().filter(|other| other.id > self.id);
        let reused_ns = later
            .find(|other| other.address == self.address)
            .map_or(u64::MAX, |other| other.record.start_ns());
        let life = self.record.start_ns()..reused_ns;
        self.process.given_name(|name| {
            name.is_for(MarkerNameOp::NameHipStream, self.address.0)
                && match self.address.0 {
                    PER_THREAD_STREAM => name.record.thread() == self.record.thread(),
                    _ => life.contains(&name.record.start_ns()),
                }
        })
    }
}

impl Definition<NameInfo> {
    fn is_for(&self, function: MarkerNameOp, target: u64) -> bool {
        self.function == u64::from(function.id()) && self.target == target
    }

    fn text(&self) -> String {
        self.record.text().into_owned()
    }
}
