//! The text that `status` prints.

use rocscope_core::buffer::board::{Backlog, Role};
use rocscope_plugin::demangle::short_name;
use rocscope_plugin::{
    AwaitedKind, Barrier, Collective, DependencyOp, Dispatch, MarkerCoreOp, MemoryCopy, Operation,
    Record, printable,
};
use rocscope_store::{Liveness, ThreadStatus};
use rocscope_summary::{counted, duration, name};

use super::blocked::{self, Root, queue_of};
use super::collectives;
use super::examined::{Examined, State};
use super::groups::Overview;
use super::words::{listed, numbered};

/// Without `--all`, the states beyond this many get a line each and no example.
const SHOWN_STATES: usize = 6;
/// Without `--all`, at most this many of a process's threads that have nothing open are shown.
const SHOWN_IDLE_THREADS: usize = 8;
/// Without `--all`, at most this many kernels behind a queue's oldest are shown. A process that
/// died shows them all, as any may be the cause.
const SHOWN_LATER_KERNELS: usize = 8;

pub(super) fn render(overview: &Overview<'_>, shows_all: bool) -> String {
    let everyone = overview.groups.iter().flatten().chain(&overview.helpers);
    let mut lines = collectives::verdicts(everyone.map(|examined| &examined.entered));
    let is_alone = overview.groups.iter().map(Vec::len).sum::<usize>() == 1;
    let odd = overview.groups.iter().skip(1).map(Vec::len).sum::<usize>();
    for (index, group) in overview.groups.iter().enumerate().filter(|_| !is_alone) {
        let mark = match odd {
            _ if index == 0 || !overview.has_majority() => "",
            1 => "The odd one out is ",
            _ => "Unlike most, ",
        };
        lines.push(format!("{mark}{}: {}", members(group), state(&group[0].state())));
    }
    if !overview.missing_ranks.is_empty() {
        lines.push(format!(
            "Missing: {}, never started or never used ROCm",
            numbered("rank", "ranks", &overview.missing_ranks)
        ));
    }
    if !overview.helpers.is_empty() && !shows_all {
        let helpers = counted(overview.helpers.len() as u64, "other process");
        lines.push(format!("Not shown without --all: {helpers}, with no GPU work under way"));
    }
    let shown: Vec<&Examined> = if shows_all {
        overview.groups.iter().flatten().chain(&overview.helpers).copied().collect()
    } else {
        overview.groups.iter().take(SHOWN_STATES).map(|group| group[0]).collect()
    };
    for examined in shown {
        if !lines.is_empty() {
            lines.push(String::new());
        }
        Details { examined, lines: &mut lines }.process(shows_all);
    }
    lines.join("\n") + "\n"
}

fn members(group: &[&Examined]) -> String {
    let ranks: Option<Vec<u32>> = group.iter().map(|examined| examined.process.rank()).collect();
    let (one, many) = if ranks.is_some() { ("rank", "ranks") } else { ("process", "processes") };
    listed(one, many, ranks.unwrap_or_else(|| group.iter().map(|one| one.process.pid()).collect()))
}

fn state(State { liveness, has_faulted, kernels, calls }: &State) -> String {
    let kernel =
        |(symbol, launch): &(String, u64)| format!("launch {launch} of {}", kernel_name(symbol));
    let mut words = liveness_words(*liveness).to_owned();
    if *has_faulted {
        words += " after a GPU fault";
    }
    match kernels.iter().map(kernel).collect::<Vec<String>>() {
        kernels if kernels.is_empty() => words += ", with no kernel in flight",
        kernels => words += &format!(", at {}", kernels.join(" and ")),
    }
    if !calls.is_empty() {
        words += &format!(", in {}", calls.join(" and "));
    }
    words
}

fn kernel_name(symbol: &str) -> String {
    if symbol.is_empty() { "an unknown kernel".to_owned() } else { name(&short_name(symbol)) }
}

fn liveness_words(liveness: Liveness) -> &'static str {
    match liveness {
        Liveness::Running => "running",
        Liveness::Silent => "silent on another machine",
        Liveness::Died => "died",
        Liveness::Exited => "exited",
        Liveness::Snapshot => "running at the snapshot",
    }
}

/// Writes the lines of one process.
struct Details<'a> {
    examined: &'a Examined,
    lines: &'a mut Vec<String>,
}

impl Details<'_> {
    fn process(&mut self, shows_all: bool) {
        let Examined { process, status, faults, .. } = self.examined;
        let rank = process.rank().map(|rank| format!("Rank {rank}, process "));
        let program = process.command().into_iter().next().unwrap_or_default();
        self.lines.push(format!(
            "{}{} ({}) on {}: {}{}",
            rank.as_deref().unwrap_or("Process "),
            process.pid(),
            name(program.rsplit('/').next().unwrap_or_default()),
            name(&process.host_name()),
            liveness_words(status.liveness),
            if status.is_paused { ", with its trace paused" } else { "" },
        ));
        if status.liveness != Liveness::Running {
            let age = duration(status.now_ns.saturating_sub(process.start_ns()));
            self.lines
                .push(format!("  Times are as of its last sign of life, {age} into its trace."));
        }
        self.lines.extend(faults.iter().flat_map(|fault| fault.lines(*process)));
        let before = self.lines.len();
        let (busy, idle): (Vec<_>, Vec<_>) =
            status.threads.iter().partition(|(_, thread)| !thread.open.is_empty());
        let shown = if shows_all { idle.len() } else { idle.len().min(SHOWN_IDLE_THREADS) };
        for (id, thread) in busy.iter().chain(&idle[..shown]) {
            self.thread(**id, thread);
        }
        if shown < idle.len() {
            let more = counted((idle.len() - shown) as u64, "more thread");
            self.lines.push(format!("  {more} with nothing open; --all shows them"));
        }
        let (later, mut first): (Vec<_>, Vec<_>) =
            status.work.iter().partition(|(_, backlog)| backlog.role == Role::LATEST);
        first.sort_by_key(|(work, backlog)| {
            (queue_of(work.as_record()).unwrap_or(u32::MAX), backlog.role == Role::OLDEST)
        });
        for (work, backlog) in first {
            self.work(work.as_record(), backlog);
            if backlog.role == Role::OLDEST {
                let queue = queue_of(work.as_record());
                let later = later.iter().filter(|(other, _)| queue_of(other.as_record()) == queue);
                let later = later.map(|(other, backlog)| self.what(other.as_record(), backlog));
                self.later_work(later.collect(), shows_all || status.liveness == Liveness::Died);
            }
        }
        if self.lines.len() == before {
            self.lines.push("  Nothing is open or in flight.".to_owned());
        }
    }

    fn thread(&mut self, id: u32, thread: &ThreadStatus) {
        self.lines.push(format!("  Thread {id}{}", given(self.examined.process.thread_name(id))));
        for open in thread.open.iter().map(|open| open.as_record()) {
            let time = match open.start_ns() {
                // A call that is not recorded is not timed.
                0 => String::new(),
                start => format!(", for {}", self.since(start)),
            };
            self.lines.push(format!("    in {}{time}", event(open)));
            self.lines.extend(self.site(open).map(|site| format!("      at {site}")));
        }
        for last in thread.last_call.iter().chain(&thread.last_marker).map(|last| last.as_record())
        {
            let error = last.error().map(|error| format!(" with {error}")).unwrap_or_default();
            let ago = self.since(last.end_ns());
            self.lines.push(format!("    last finished {}{error}, {ago} ago", event(last)));
        }
    }

    /// Such as `launch 3 of gemm`.
    fn what(&self, work: Record<'_>, backlog: &Backlog) -> String {
        match DependencyOp::try_from(work.operation()) {
            Ok(DependencyOp::EventRecord) => return "an event's record".to_owned(),
            Ok(DependencyOp::StreamWait) => return "a wait for an event".to_owned(),
            Ok(DependencyOp::HostFunction) => return "a host function".to_owned(),
            Ok(_) => return "a barrier".to_owned(),
            Err(_) => {}
        }
        let Some(dispatch) = work.payload::<Dispatch>() else {
            let copy = work.payload::<MemoryCopy>().unwrap_or_default();
            return format!("{} {}", counted(copy.bytes, "byte"), copy.direction);
        };
        if backlog.role == Role::BARRIER {
            return "a barrier".to_owned();
        }
        let symbol = self.examined.process.kernel(dispatch.kernel_id).map(|kernel| kernel.symbol());
        format!("launch {} of {}", backlog.launch_number, kernel_name(&symbol.unwrap_or_default()))
    }

    fn later_work(&mut self, mut later: Vec<String>, shows_all: bool) {
        if !shows_all && later.len() > SHOWN_LATER_KERNELS {
            let more = counted((later.len() - SHOWN_LATER_KERNELS) as u64, "more kernel");
            later.truncate(SHOWN_LATER_KERNELS);
            later.push(format!("and {more}, which --all shows"));
        }
        if !later.is_empty() {
            self.lines.push(format!("    launched after it: {}", later.join(", ")));
        }
    }

    fn work(&mut self, work: Record<'_>, backlog: &Backlog) {
        if let Some(collective) = work.payload::<Collective>() {
            return self.collective(work, &collective);
        }
        let process = self.examined.process;
        let what = self.what(work, backlog);
        let (place, stream, noun) = if let Some(dispatch) = work.payload::<Dispatch>() {
            (self.queue_name(dispatch.queue_id, dispatch.agent_id), dispatch.stream_id, "kernel")
        } else if let Some(barrier) = work.payload::<Barrier>() {
            (self.queue_name(barrier.queue_id, barrier.agent_id), barrier.stream_id, "kernel")
        } else {
            let copy = work.payload::<MemoryCopy>().unwrap_or_default();
            ("Copies".to_owned(), copy.stream_id, "other")
        };
        let last_look = match backlog.checked_ns {
            0 => "not checked since its launch, so it may have finished".to_owned(),
            checked_ns => {
                let behind = counted(backlog.behind.into(), noun);
                format!("{behind} behind it; last checked {} ago", self.since(checked_ns))
            }
        };
        let stream_name = given(process.stream(stream).and_then(|stream| stream.given_name()));
        let call = Operation::from_code(backlog.call).known_name().filter(|_| backlog.call != 0);
        self.lines.extend([
            format!("  {place}: {what} is unfinished"),
            format!(
                "    on stream {stream}{stream_name}, from {} (id {}) on thread {}, {} ago",
                call.unwrap_or("a call"),
                work.correlation_id(),
                work.thread(),
                self.since(work.start_ns())
            ),
        ]);
        self.lines.extend(self.site(work).map(|site| format!("    at {site}")));
        self.lines.push(format!("    {last_look}"));
        if backlog.ahead > 0 {
            let ahead = counted(backlog.ahead.into(), "earlier packet");
            self.lines.push(format!("    the GPU has not got past {ahead}"));
        }
        if let Some(barrier) = work.payload::<Barrier>() {
            self.causes(work, backlog, &barrier);
        }
    }

    fn queue_name(&self, queue_id: u32, agent_id: u32) -> String {
        let agent = self.examined.process.agent(agent_id);
        let gpu = match agent.and_then(|agent| agent.hip_ordinal()) {
            Some(ordinal) => format!("GPU {ordinal}"),
            None => format!("agent {agent_id}"),
        };
        format!("Queue {queue_id} on {gpu}{}", given(agent.and_then(|agent| agent.given_name())))
    }

    /// Says what a barrier waits for, and what that waits for in the end.
    fn causes(&mut self, work: Record<'_>, backlog: &Backlog, barrier: &Barrier) {
        let awaited = barrier.awaited;
        if awaited.kind == AwaitedKind::default() {
            return;
        }
        if awaited.correlation_id != 0 {
            let (stream, id) = (awaited.stream_id, awaited.correlation_id);
            self.lines
                .push(format!("    waits for a {} of stream {stream} (id {id})", awaited.kind));
        }
        let chain = blocked::follow(&self.examined.status.work, work, backlog);
        let root = match chain.root {
            Root::Work(root, backlog) => self.what(root, backlog),
            Root::Outside(root, barrier) => outside(root, &barrier),
            Root::Circle => "a circle of queues that wait for each other".to_owned(),
            Root::Finished => "work that has just finished".to_owned(),
        };
        let queues = Vec::from_iter(chain.queues.iter().map(|queue| format!("queue {queue}")));
        let by_way_of = if queues.is_empty() {
            String::new()
        } else {
            format!(", by way of {}", queues.join(", then "))
        };
        self.lines.push(format!("    held up by {root}{by_way_of}"));
    }

    /// A collective that its rank has entered, and that RCCL has yet to launch.
    fn collective(&mut self, work: Record<'_>, collective: &Collective) {
        let Collective { communicator, sequence, rank, ranks, bytes, .. } = *collective;
        self.lines.extend([
            format!(
                "  Rank {rank} of {ranks} in communicator {communicator:016x}: {} {sequence} is not launched",
                work.operation()
            ),
            format!(
                "    of {}, entered (id {}) on thread {}, {} ago",
                counted(bytes, "byte"),
                work.correlation_id(),
                work.thread(),
                self.since(work.start_ns())
            ),
        ]);
    }

    /// Where in the program the call was made or the work was launched.
    fn site(&self, record: Record<'_>) -> Option<String> {
        let site = self.examined.process.site(record.stack()?)?;
        let location = printable(&site.location()).to_string();
        Some(match &site.function {
            Some(function) => format!("{} ({location})", name(function)),
            None => location,
        })
    }

    fn since(&self, time_ns: u64) -> String {
        duration(self.examined.status.now_ns.saturating_sub(time_ns))
    }
}

/// What a barrier waits for that is not on a GPU.
fn outside(record: Record<'_>, barrier: &Barrier) -> String {
    let stream = barrier.stream_id;
    match (barrier.awaited.kind, barrier.function.0) {
        (AwaitedKind::SIGNAL, _) => {
            format!("a signal that the program has to set for stream {stream}")
        }
        _ if record.operation() != DependencyOp::HostFunction => {
            format!("the runtime's own thread, on stream {stream}")
        }
        (_, 0) => format!("a graph's host node on stream {stream}"),
        (_, address) => format!("the host function at {address:#x} on stream {stream}"),
    }
}

fn event(record: Record<'_>) -> String {
    match MarkerCoreOp::try_from(record.operation()) {
        Ok(MarkerCoreOp::MarkA) => format!("mark \"{}\"", name(&record.text())),
        Ok(MarkerCoreOp::RangePushA | MarkerCoreOp::RangeStartA) => {
            format!("range \"{}\"", name(&record.text()))
        }
        _ => format!("call {}", record.operation()),
    }
}

fn given(given: Option<String>) -> String {
    given.map(|given| format!(" \"{}\"", name(&given))).unwrap_or_default()
}
