//! The self-test's checks. Each sets the trace against what the workload knows for itself, and
//! gives its figures whether it passes or not, as they are all that we have of the user's GPU.

use std::collections::{HashMap, HashSet};

use rocscope_export_kit::GpuWork;
use rocscope_plugin::{
    Direction, Dispatch, Domain, HipOp, Ledger, MemoryCopy, Reason, Record, Timing,
};
use rocscope_summary::duration;

use super::Finding;
use super::trial::Trace;
use super::workload::{
    BURST, COPY_BYTES, Exercised, GRAPH_LAUNCHES, GRAPH_NODES, SPIN_TIME, Span, THREAD_LAUNCHES,
    THREADS,
};

pub(super) const TRY_INTERCEPT: &str =
    "send us this output, and try the other --queue-method, here and with `run`";
const SEND: &str = "send us this output";

/// How far the GPU's times may lie outside what is possible.
const GPU_SLACK_NS: u64 = 100_000;
/// How far a call's may lie outside the program's own readings of the clock.
const CALL_SLACK_NS: u64 = 50_000;
/// The dies of one GPU stamp a kernel separately, and ROCr now and then measures its clocks anew.
const ORDER_SLACK_NS: u64 = 10_000;

/// A kernel or a copy.
#[derive(Clone, Default)]
struct Work {
    enqueue_ns: u64,
    /// The start and end as the GPU gave them, if it gave any.
    times_ns: Option<[u64; 2]>,
    correlation_id: u64,
    thread: u32,
    queue_id: u32,
    /// The launch and node of a graph.
    node: (u64, u32),
    copied: Option<(Direction, u64)>,
}

struct Launch {
    thread: u32,
    times: Span,
}

pub(super) struct Evidence {
    observed: Exercised,
    is_simulated: bool,
    /// In the order of their enqueues.
    kernels: Vec<Work>,
    copies: Vec<Work>,
    /// The calls that launch kernels, by their correlation ids.
    launches: HashMap<u64, Launch>,
    has_hsa_calls: bool,
    ledger: Ledger,
}

impl Work {
    fn new(record: Record<'_>, work: GpuWork) -> Self {
        let GpuWork { enqueue_ns, timing, raw_start_ns, raw_end_ns, .. } = work;
        let times_ns = if timing.contains(Timing::REPAIRED) {
            [raw_start_ns, raw_end_ns]
        } else {
            [record.start_ns(), record.end_ns()]
        };
        Self {
            enqueue_ns,
            times_ns: (!timing.contains(Timing::UNKNOWN)).then_some(times_ns),
            correlation_id: record.correlation_id(),
            thread: record.thread(),
            ..Self::default()
        }
    }

    /// How long after its enqueue it began, and how long before the span's end it ended.
    fn margins_ns(&self, span: &Span) -> Option<[i64; 2]> {
        let [one, other] = self.times_ns?;
        let margins = [(one.min(other), self.enqueue_ns), (span.end, one.max(other))];
        Some(margins.map(|(later, earlier)| later.wrapping_sub(earlier).cast_signed()))
    }
}

impl Evidence {
    pub(super) fn new(observed: Exercised, trace: &Trace, is_simulated: bool) -> Self {
        let mut kernels = Vec::new();
        let mut copies = Vec::new();
        let mut launches = HashMap::new();
        let launching = [HipOp::ModuleLaunchKernel, HipOp::MemsetAsync, HipOp::GraphLaunch];
        for record in trace.records() {
            if let Some(it) = record.payload::<Dispatch>() {
                let work = Work::new(record, GpuWork::from(&it));
                let node = (it.graph.launch, it.graph.node);
                kernels.push(Work { queue_id: it.queue_id, node, ..work });
            } else if let Some(it) = record.payload::<MemoryCopy>() {
                let work = Work::new(record, GpuWork::from(&it));
                copies.push(Work { copied: Some((it.direction, it.bytes)), ..work });
            } else if launching.into_iter().any(|launch| record.operation() == launch) {
                let times = record.start_ns()..record.end_ns();
                launches.insert(record.correlation_id(), Launch { thread: record.thread(), times });
            }
        }
        kernels.sort_by_key(|kernel| kernel.enqueue_ns);
        let has_hsa_calls = trace.records().any(|record| record.domain() == Domain::Hsa);
        let ledger = trace.ledger.clone();
        Self { observed, is_simulated, kernels, copies, launches, has_hsa_calls, ledger }
    }

    /// Whether our kernels really ran, so that their results and their length are known.
    fn has_results(&self) -> bool {
        !self.is_simulated && self.observed.compiler_fault.is_none()
    }

    fn launch_of(&self, kernel: &Work) -> Option<&Launch> {
        self.launches.get(&kernel.correlation_id).filter(|launch| launch.thread == kernel.thread)
    }

    /// Whether a phase has this many kernels, each with times and with its launch; and the figures.
    /// `key` is what no two of them may share.
    fn count<K: std::hash::Hash + Eq>(
        &self,
        span: &Span,
        expected: usize,
        key: impl Fn(&Work) -> K,
    ) -> (bool, String) {
        let kernels = within(&self.kernels, span);
        let timed = kernels.iter().filter(|kernel| kernel.times_ns.is_some()).count();
        let matched = kernels.iter().filter(|kernel| self.launch_of(kernel).is_some());
        let matched = matched.map(|kernel| key(kernel)).collect::<HashSet<K>>().len();
        let recorded = kernels.len();
        let text = format!(
            "{recorded} of {expected} recorded, {timed} timed, {matched} matched to their launches"
        );
        ([recorded, timed, matched] == [expected; 3], text)
    }
}

fn within<'a>(work: &'a [Work], span: &Span) -> Vec<&'a Work> {
    let span = span.start.saturating_sub(CALL_SLACK_NS)..span.end + CALL_SLACK_NS;
    work.iter().filter(|work| span.contains(&work.enqueue_ns)).collect()
}

fn verdict(topic: &'static str, is_met: bool, text: String, next_step: &str) -> Finding {
    if is_met { Finding::pass(topic, text) } else { Finding::fail(topic, text, next_step) }
}

fn signed(ns: i64) -> String {
    format!("{}{}", if ns < 0 { "-" } else { "" }, duration(ns.unsigned_abs()))
}

/// The least of each of the two [`Work::margins_ns`], if all the work has times.
fn least_margins<'a>(work: impl Iterator<Item = (&'a Work, &'a Span)>) -> Option<[i64; 2]> {
    let margins: Vec<[i64; 2]> =
        work.map(|(work, span)| work.margins_ns(span)).collect::<Option<_>>()?;
    margins.into_iter().reduce(|least, next| [least[0].min(next[0]), least[1].min(next[1])])
}

pub(super) fn all(evidence: &Evidence) -> Vec<Finding> {
    [tables, kernels, threads, graph, clock, length, order, overlap, copies, ledger]
        .map(|check| check(evidence))
        .into()
}

/// The runtimes hand over their tables as their source says.
fn tables(evidence: &Evidence) -> Finding {
    let word = |is_there| if is_there { "are" } else { "are not" };
    let hip = !evidence.launches.is_empty();
    let hsa = evidence.has_hsa_calls;
    let text = format!("HIP's calls {} recorded, and HSA's {}", word(hip), word(hsa));
    verdict("tables", hip && hsa, text, SEND)
}

/// The GPU fetches nothing beyond the write index, and stamps the signals that we lend.
fn kernels(evidence: &Evidence) -> Finding {
    let (is_met, text) = evidence.count(&evidence.observed.burst, BURST, |one| one.correlation_id);
    let counted = evidence.has_results().then_some(evidence.observed.counted);
    let ran = counted.map_or("results not checked".to_owned(), |count| format!("{count} ran"));
    let is_met = is_met && counted.is_none_or(|count| count == BURST);
    verdict("kernels", is_met, format!("{text}; {ran}"), TRY_INTERCEPT)
}

/// Kernels are also timed while queues are remapped, and when a thread publishes another's packets.
fn threads(evidence: &Evidence) -> Finding {
    let expected = THREADS * THREAD_LAUNCHES;
    let (is_met, text) =
        evidence.count(&evidence.observed.threads, expected, |one| one.correlation_id);
    verdict("threads", is_met, text, TRY_INTERCEPT)
}

/// Kernels are also timed when many packets share one doorbell.
fn graph(evidence: &Evidence) -> Finding {
    let expected = GRAPH_LAUNCHES * GRAPH_NODES;
    let (is_met, text) = evidence.count(&evidence.observed.graph, expected, |one| one.node);
    verdict("graph", is_met, text, TRY_INTERCEPT)
}

/// The GPU's times and the calls' are on `CLOCK_BOOTTIME`.
fn clock(evidence: &Evidence) -> Finding {
    let rounds = evidence.observed.rounds.iter();
    let rounds: Option<Vec<(&Work, &Span)>> =
        rounds.map(|span| Some((*within(&evidence.kernels, span).first()?, span))).collect();
    let rounds = rounds.unwrap_or_default();
    let Some([after, before]) = least_margins(rounds.iter().copied()) else {
        return Finding::fail("clock", "not every round has a kernel with times", SEND);
    };
    let stray = |(kernel, span): &(&Work, &Span)| {
        let call = &evidence.launch_of(kernel)?.times;
        Some(span.start.saturating_sub(call.start).max(call.end.saturating_sub(span.end)))
    };
    let calls = rounds.iter().filter_map(stray).max().unwrap_or(0);
    let text = format!(
        "kernels start {} or more after their launch, and end {} or more before their wait does; calls stray by {}",
        signed(after),
        signed(before),
        duration(calls)
    );
    match after.min(before) {
        least if least < -GPU_SLACK_NS.cast_signed() || calls > CALL_SLACK_NS => {
            Finding::fail("clock", text, SEND)
        }
        ..0 => {
            Finding::warn("clock", text, "none; such times are repaired, and the report says so")
        }
        _ => Finding::pass("clock", text),
    }
}

/// The GPU's clock has the rate that ROCr says, and the program's own timing still works.
fn length(evidence: &Evidence) -> Finding {
    let spin =
        within(&evidence.kernels, &evidence.observed.timed).first().and_then(|one| one.times_ns);
    let Some(traced) = spin.map(|[start, end]| end.abs_diff(start)) else {
        return Finding::fail("duration", "the kernel has no times", SEND);
    };
    let events = evidence.observed.event_ns;
    let span = &evidence.observed.timed;
    let slack = traced / 50 + GPU_SLACK_NS;
    // The events also cover the launch, which on a busy host may take any time.
    let mut is_met = traced <= events + slack && events <= span.end - span.start + slack;
    let mut text = format!(
        "a kernel took {}, and HIP's events around it say {}",
        duration(traced),
        duration(events)
    );
    if evidence.observed.compiler_fault.is_none() {
        let wanted = SPIN_TIME.as_nanos() as u64;
        is_met &= traced.abs_diff(wanted) <= slack;
        text += &format!("; it was set to {}", duration(wanted));
    }
    verdict("duration", is_met, text, SEND)
}

/// A kernel's start precedes its end, and follows the end of the one before it on its stream.
fn order(evidence: &Evidence) -> Finding {
    let burst = within(&evidence.kernels, &evidence.observed.burst);
    let times: Vec<[u64; 2]> = burst.iter().filter_map(|kernel| kernel.times_ns).collect();
    let reversed = times.iter().filter(|[start, end]| end < start).count();
    let overlaps = times.windows(2).map(|pair| pair[0][1].saturating_sub(pair[1][0]));
    let Some(worst) = overlaps.max() else {
        return Finding::fail("order", "the kernels have no times", SEND);
    };
    let text = format!(
        "{reversed} kernels end before they start, and those of one stream overlap by at most {}",
        duration(worst)
    );
    if reversed == 0 && worst <= ORDER_SLACK_NS {
        Finding::pass("order", text)
    } else {
        Finding::warn("order", text, SEND)
    }
}

/// Timing kernels does not make them wait for each other.
fn overlap(evidence: &Evidence) -> Finding {
    if evidence.observed.compiler_fault.is_some() {
        return Finding::note("overlap", "not checked, for want of a long kernel");
    }
    let spins = within(&evidence.kernels, &evidence.observed.pairs);
    let shared = |(one, other): (&&Work, &&Work)| {
        let (first, second) = one.times_ns.zip(other.times_ns)?;
        let both = first[1].min(second[1]).saturating_sub(first[0].max(second[0]));
        (one.queue_id != other.queue_id).then_some(both)
    };
    let pairs = spins.iter().flat_map(|one| spins.iter().map(move |other| (one, other)));
    let most = pairs.filter_map(shared).max().unwrap_or(0);
    let text = format!("kernels on two streams ran side by side for up to {}", duration(most));
    if most > SPIN_TIME.as_nanos() as u64 / 3 {
        Finding::pass("overlap", text)
    } else {
        Finding::warn("overlap", text, SEND)
    }
}

/// Copy engines stamp their signals on the same clock, and HIP's copy kernel is understood.
fn copies(evidence: &Evidence) -> Finding {
    let span = &evidence.observed.copies;
    let copies = within(&evidence.copies, span);
    let bytes = |direction| {
        let copied = copies.iter().filter_map(|copy| copy.copied);
        copied.filter(|(way, _)| *way == direction).map(|(_, bytes)| bytes).sum::<u64>()
    };
    let ways = [Direction::HOST_TO_DEVICE, Direction::DEVICE_TO_DEVICE, Direction::DEVICE_TO_HOST];
    let [up, across, down] = ways.map(bytes);
    let margins = least_margins(copies.iter().map(|copy| (*copy, span)));
    let margin = margins.map(|[after, before]| after.min(before));
    let words = margin.map(|ns| format!("their least margin is {}", signed(ns)));
    let text = format!(
        "{up} bytes to the GPU, {across} within it and {down} back, which came {}; {}",
        if evidence.observed.are_copies_right { "whole" } else { "changed" },
        words.as_deref().unwrap_or("not all have times")
    );
    let is_met = [up, across, down] == [COPY_BYTES as u64; 3]
        && evidence.observed.are_copies_right
        && margin.is_some_and(|ns| ns >= -GPU_SLACK_NS.cast_signed());
    verdict("copies", is_met, text, SEND)
}

/// No queue, packet or function was passed over. Other lines tell of repairs and of a newer runtime,
/// and a ring that was moved or a batch's shared times lose nothing.
fn ledger(evidence: &Evidence) -> Finding {
    let mut lines = Vec::new();
    for account in &evidence.ledger.accounts {
        let told = [
            Reason::TIME_REPAIRED,
            Reason::UNKNOWN_FUNCTION,
            Reason::NEWER_RUNTIME,
            Reason::RING_MOVED_TO_HOST,
            Reason::SHARED_TIMES,
        ];
        let reasons = account.reasons.iter().filter(|(reason, _)| !told.contains(reason));
        let domain = account.domain;
        lines.extend(reasons.map(|(reason, count)| format!("{domain}: {count} {reason}")));
        if account.unfinished > 0 {
            lines.push(format!("{domain}: {} unfinished", account.unfinished));
        }
    }
    if lines.is_empty() {
        Finding::pass("ledger", "nothing was dropped, passed over or left unfinished")
    } else {
        Finding::fail("ledger", lines.join("\n"), TRY_INTERCEPT)
    }
}

#[cfg(test)]
mod tests;
