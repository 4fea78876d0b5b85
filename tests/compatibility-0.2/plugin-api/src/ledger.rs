//! The account of what became of each event: seen = recorded + dropped + unfinished.

use std::fmt::{self, Display, Formatter};

use crate::Domain;
use crate::abi::Tally;

/// One more than the highest id that a [`Reason`] may have.
pub const MAX_REASONS: usize = 64;
/// The counter of a [`Tally`] of events seen. Counters below [`MAX_REASONS`] are reasons.
pub const SEEN: u32 = 64;
/// The counter of events recorded.
pub const RECORDED: u32 = 65;
/// The counter of events that began and did not end.
pub const UNFINISHED: u32 = 66;

/// Why events were dropped, or why a trace says less than it might. It prints as a phrase.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reason(u8);

macro_rules! reasons {
    ($( $id:literal $constant:ident $phrase:literal; )*) => {
        $( const _: () = assert!($id < MAX_REASONS, "a board has no room for this reason"); )*

        impl Reason {
            $( #[doc = concat!("Counts ", $phrase, ".")] pub const $constant: Self = Self($id); )*
        }

        impl Display for Reason {
            fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
                formatter.pad(match self.0 {
                    $( $id => $phrase, )*
                    _ => "cases of a kind that only a newer release can name",
                })
            }
        }
    };
}

// Ids below 16 are losses, so that an old plugin's sums hold for reasons that it does not know.
reasons! {
    0 BUFFER_FULL "events dropped because their buffer stayed full";
    1 WRITE_FAILED "events lost because the trace could not be written";
    2 NO_BUFFER "events dropped because no buffer could be made in the trace folder";
    3 TOO_DEEP "calls or ranges dropped because they were nested too deeply";
    4 MISSING "events that are missing from the trace's files";
    5 OVERWRITTEN "older events given up to stay within --keep-last";
    6 REENTERED "events dropped because they interrupted rocscope itself, as from a signal handler";
    16 TEXT_CUT "texts cut to 128 KiB";
    17 TIME_REPAIRED "kernels or copies whose impossible times were repaired";
    18 SHARED_SIGNAL "kernels or copies with no times because their signal was shared or reset early";
    19 NO_SIGNAL "kernels with no times because no signal could be lent to them";
    20 UNKNOWN_PACKET "packets of an unknown type, passed on untraced";
    21 UNKNOWN_KERNEL "dispatches of a kernel that is in no loaded code object";
    22 QUEUE_UNTRACED "queues left untraced because the program drives them through raw memory";
    23 QUEUE_IN_DEVICE_MEMORY "queues left untraced because their ring is in device memory";
    24 TOO_MANY_QUEUES "queues left untraced because too many were open";
    25 NO_TABLE "runtimes whose calls are not traced because they have no table that we know";
    26 UNKNOWN_FUNCTION "functions left untraced because they are newer than this release";
    27 NO_TIMES "kernels or copies to which the GPU gave no times";
    28 INTERNAL_ERROR "faults in rocscope itself, after which it called through";
    29 UNKNOWN_QUEUE "queues left untraced because they were made by a function that we do not know";
    30 DOUBTFUL_FUNCTION "functions left untraced because this runtime keeps them in another order";
    31 UNKNOWN_BLIT "copy kernels with no record as a copy because their arguments were not understood";
    32 RING_MOVED_TO_HOST "queues whose ring was put in host memory to be traced, which may change launch latency";
    33 COPY_ENGINE_QUEUE "copy-engine queues that the program drives itself, whose copies are not traced";
    34 SHARED_TIMES "copies that have the times of their whole batch";
    35 UNKNOWN_COPY "batch copies of an unknown type, passed on untraced";
    36 NO_ORIGIN "kernels or copies whose call, stream or range is not known because of AMD_DIRECT_DISPATCH=0";
    37 NEWER_RUNTIME "runtimes that are newer than any that this release knows";
    38 UNTRACED_COPY_OF_RUNTIME "further copies of a runtime left untraced: a second running ROCr, a fifth HIP or ROCTx, or a third of another library";
    39 UNKNOWN_COMMUNICATOR "collectives that cannot be matched across ranks, as the making of their communicator was not seen";
    40 UNORDERED_COLLECTIVES "collectives not tied to a kernel, as their graph may run RCCL's kernels in any order";
    48 QUEUE_TAKEN_BY_SDK "queues left untraced because AMD's rocprofiler-sdk took them over";
    56 INJECTED_FAILURE "calls that a plugin made fail on purpose";
    57 UNREADABLE_ARGUMENTS "kernels whose arguments could not be read";
    60 NO_STACK "call stacks that were not kept because the process may not read its own memory or /proc";
    61 UNKNOWN_PYTHON "interpreters whose stacks have only native frames, as they are not CPython 3.10 to 3.14 with a GIL";
}

impl Reason {
    /// Whether it counts dropped events, and so is part of the balance.
    pub const fn is_loss(self) -> bool {
        self.0 < 16
    }

    /// The reason's number, the same in every release.
    pub const fn id(self) -> u8 {
        self.0
    }

    /// The reason with this number.
    pub const fn from_id(id: u8) -> Self {
        Self(id)
    }
}

/// What became of a process's events on their way to the stored trace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ledger {
    /// One for each domain that saw an event or has a reason to give.
    pub accounts: Vec<Account>,
}

/// One domain's part of a [`Ledger`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Account {
    /// The domain.
    pub domain: Domain,
    /// Events that began while they were to be recorded.
    pub seen: u64,
    /// Those that are in the trace.
    pub recorded: u64,
    /// Those that had not ended.
    pub unfinished: u64,
    /// Why the rest were dropped, and what else fell short, each with a count.
    pub reasons: Vec<(Reason, u64)>,
}

impl Account {
    /// Events that ended and are not in the trace.
    pub fn dropped(&self) -> u64 {
        let losses = self.reasons.iter().filter(|(reason, _)| reason.is_loss());
        losses.fold(0, |sum, (_, count)| sum.saturating_add(*count))
    }
}

impl Ledger {
    /// The account of one domain.
    pub fn account(&self, domain: Domain) -> Option<&Account> {
        self.accounts.iter().find(|account| account.domain == domain)
    }

    #[doc(hidden)]
    pub fn from_tallies(tallies: impl IntoIterator<Item = Tally>) -> Self {
        let mut accounts = std::collections::BTreeMap::new();
        for Tally { domain, counter, count } in tallies.into_iter().filter(|tally| tally.count > 0)
        {
            let account = accounts.entry(domain).or_insert_with(|| Account {
                domain: Domain::from_id(domain),
                seen: 0,
                recorded: 0,
                unfinished: 0,
                reasons: Vec::new(),
            });
            match counter {
                SEEN => account.seen = count,
                RECORDED => account.recorded = count,
                UNFINISHED => account.unfinished = count,
                reason if reason < SEEN => account.reasons.push((Reason(reason as u8), count)),
                _ => {}
            }
        }
        Self { accounts: accounts.into_values().collect() }
    }
}
