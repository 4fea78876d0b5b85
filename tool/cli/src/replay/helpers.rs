//! Processes that started ROCm and recorded nothing, such as a `rocminfo` that the program runs.
//!
//! They get no exports, as in rocprofv3. With files of their own they would put a process id into
//! the names of the real ones.

use std::collections::BTreeSet;

use anyhow::Result;
use rocscope_export_kit::Event;
use rocscope_plugin::{Account, Domain, Ledger, Reason};

use crate::replay::filter::Source;

/// The ledger's reasons that an idle process may have too.
const HIDING_NOTHING: [Reason; 5] = [
    Reason::UNKNOWN_FUNCTION,
    Reason::DOUBTFUL_FUNCTION,
    Reason::NEWER_RUNTIME,
    Reason::RING_MOVED_TO_HOST,
    Reason::UNKNOWN_PYTHON,
];

/// Leaves the helpers out. A run or a rank in which nothing at all was recorded keeps its processes.
pub(crate) fn leave_out(sources: Vec<Source>) -> Result<Vec<Source>> {
    if sources.len() < 2 {
        return Ok(sources);
    }
    let have_events = sources.iter().map(has_events).collect::<Result<Vec<bool>>>()?;
    let with_events = sources.iter().zip(&have_events).filter(|(_, has_events)| **has_events);
    let ranks: BTreeSet<Option<u32>> = with_events.map(|(source, _)| source.rank()).collect();
    let helps_another = |source: &Source| match source.rank() {
        Some(rank) => ranks.contains(&Some(rank)),
        None => !ranks.is_empty(),
    };
    let judged = sources.into_iter().zip(have_events);
    let kept = judged.filter(|(source, has_events)| *has_events || !helps_another(source));
    Ok(kept.map(|(source, _)| source).collect())
}

/// Whether it has events, or may have lost some. The blocks' headers tell, so none is decoded.
fn has_events(source: &Source) -> Result<bool> {
    let reader = source.read_headers()?;
    let exported = Event::domains();
    // Any process may have the system's events, which are its agents and its pauses.
    let is_exported = |domain| domain != Domain::System && exported.contains(&domain);
    let counts = |account: &Account| {
        is_exported(account.domain) && account.seen > 0
            || account.reasons.iter().any(|(reason, _)| !HIDING_NOTHING.contains(reason))
    };
    let ledger = Ledger::from_tallies(reader.ledger());
    Ok(ledger.accounts.iter().any(counts) || !reader.damage().is_empty())
}
