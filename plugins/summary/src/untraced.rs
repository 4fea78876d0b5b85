//! The queues, runtimes and kinds of packet that went untraced, which a report says before all else.
//!
//! With any of these, a GPU may have done work that the trace knows nothing of, not even how much.
//! Its gaps are then no evidence of idle time, and a comparison proves nothing. The ledger does not
//! say which GPU it was, so this holds for every GPU of that process.
//!
//! The ledger's other reasons leave the trace with a record or a count of each piece of work. They
//! get a note or a line of the ledger.

use std::collections::BTreeMap;

use rocscope_plugin::Reason;
use rocscope_plugin::prelude::*;

use crate::report::{Account, Untraced, sum};
use crate::text::units::counted;

const UPGRADE: &str =
    "Upgrade rocscope, or use a ROCm that it supports; `rocscope doctor` names both versions.";

/// One way in which work can go untraced.
struct Gap {
    reason: Reason,
    /// Its name in the JSON.
    cause: &'static str,
    /// What the reason counts, and the words that follow that.
    noun: &'static str,
    what: &'static str,
    remedy: &'static str,
}

/// Those that hide the most come first.
const GAPS: [Gap; 10] = [
    Gap {
        reason: Reason::NO_TABLE,
        cause: "unknown_runtime",
        noun: "runtime",
        what: "of a version whose function table rocscope does not know",
        remedy: UPGRADE,
    },
    Gap {
        reason: Reason::UNTRACED_COPY_OF_RUNTIME,
        cause: "further_runtime",
        noun: "runtime",
        what: "loaded beside another: a second ROCr, or a fifth HIP or ROCTx",
        remedy: "Have the program's libraries share one ROCm, by LD_LIBRARY_PATH or by wheels of one release.",
    },
    Gap {
        reason: Reason::UNKNOWN_QUEUE,
        cause: "unknown_queue",
        noun: "queue",
        what: "made by a function that rocscope does not know",
        remedy: UPGRADE,
    },
    Gap {
        reason: Reason::QUEUE_IN_DEVICE_MEMORY,
        cause: "ring_in_device_memory",
        noun: "queue",
        what: "whose ring is in device memory",
        remedy: "An earlier release wrote this trace; record it again with this one.",
    },
    Gap {
        reason: Reason::QUEUE_TAKEN_BY_SDK,
        cause: "taken_by_sdk",
        noun: "queue",
        what: "that AMD's rocprofiler-sdk took over for a profiler in the program",
        remedy: "Add --serve-sdk, and that profiler runs on rocscope instead.",
    },
    Gap {
        reason: Reason::QUEUE_UNTRACED,
        cause: "raw_queue",
        noun: "queue",
        what: "that the program drives through raw memory",
        remedy: "Unset DEBUG_CLR_DIRECT_DOORBELL, or have the program call HSA to move the write index and ring.",
    },
    Gap {
        reason: Reason::TOO_MANY_QUEUES,
        cause: "too_many_queues",
        noun: "queue",
        what: "beyond the number that rocscope can trace at once",
        remedy: "Lower GPU_MAX_HW_QUEUES, or destroy queues that are no longer used.",
    },
    Gap {
        reason: Reason::UNKNOWN_PACKET,
        cause: "unknown_packet",
        noun: "packet",
        what: "of a type that rocscope does not know",
        remedy: UPGRADE,
    },
    Gap {
        reason: Reason::COPY_ENGINE_QUEUE,
        cause: "copy_engine_queue",
        noun: "copy-engine queue",
        what: "that the program drives itself",
        remedy: "Unset DEBUG_CLR_ENABLE_ABCE, or have the program copy with hsa_amd_memory_async_copy.",
    },
    Gap {
        reason: Reason::UNKNOWN_COPY,
        cause: "unknown_copy",
        noun: "batch-copy operation",
        what: "of a type that rocscope does not know",
        remedy: UPGRADE,
    },
];

impl Gap {
    fn describe(&self, count: u64, processes: Vec<usize>) -> Untraced {
        let text = format!("Not traced: {} {}.", counted(count, self.noun), self.what);
        let (cause, remedy) = (self.cause.to_owned(), self.remedy.to_owned());
        Untraced { text, remedy, cause, count, processes }
    }
}

impl Untraced {
    /// The cause and the next step, on one line.
    pub(crate) fn line(&self) -> String {
        format!("{} {}", self.text, self.remedy)
    }
}

/// Whether a GPU may have done work that the trace knows nothing of, if a ledger has this reason.
pub(crate) fn hides_work(reason: Reason) -> bool {
    GAPS.iter().any(|gap| gap.reason == reason)
}

/// What went untraced, given for each process the reasons in its ledger with their counts.
pub(crate) fn of_reasons(
    processes: impl Iterator<Item = impl Iterator<Item = (Reason, u64)>>,
) -> Vec<Untraced> {
    let mut counts = BTreeMap::<Reason, BTreeMap<usize, u64>>::new();
    for (index, reasons) in processes.enumerate() {
        for (reason, count) in reasons {
            let own = counts.entry(reason).or_default().entry(index).or_default();
            *own = own.saturating_add(count);
        }
    }
    let describe = |gap: &Gap| {
        let by_process = counts.get(&gap.reason)?;
        Some(gap.describe(sum(by_process.values().copied()), by_process.keys().copied().collect()))
    };
    GAPS.iter().filter_map(describe).collect()
}

/// The same from a saved report's ledger, which has each reason as its phrase.
pub(crate) fn of_saved_ledger(ledger: &[Account]) -> Vec<Untraced> {
    let describe = |gap: &Gap| {
        let phrase = gap.reason.to_string();
        let reasons = ledger.iter().flat_map(|account| &account.reasons);
        let count = sum(reasons.filter(|(known, _)| *known == phrase).map(|(_, count)| *count));
        (count > 0).then(|| gap.describe(count, Vec::new()))
    };
    GAPS.iter().filter_map(describe).collect()
}

/// A plugin that only warns of what went untraced. It goes with exports that no summary follows.
pub struct UntracedWarning;

impl Plugin for UntracedWarning {
    fn start(_host: &Host) -> Result<Self> {
        Ok(Self)
    }

    fn finish(&self, host: &Host) {
        let accounts = host.processes().map(|process| process.ledger().accounts.into_iter());
        for untraced in of_reasons(accounts.map(|all| all.flat_map(|account| account.reasons))) {
            host.warn(untraced.line());
        }
    }
}
