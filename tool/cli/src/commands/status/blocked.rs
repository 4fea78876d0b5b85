//! Following a queue that a barrier holds up to the root: the thing that waits for nothing else.

use rocscope_core::buffer::board::{Backlog, Role};
use rocscope_plugin::{AwaitedKind, Barrier, Dispatch, MemoryCopy, OwnedRecord, Record};

/// A process's unfinished work, as the board shows it.
type Work = [(OwnedRecord, Backlog)];

pub(super) struct Chain<'a> {
    /// The queues that it goes through, from the one after the blocked queue to the root's.
    pub(super) queues: Vec<u32>,
    pub(super) root: Root<'a>,
}

pub(super) enum Root<'a> {
    /// A kernel, a copy, or a barrier of which no more is known.
    Work(Record<'a>, &'a Backlog),
    /// A barrier that waits for the host, or for a signal that no traced work completes.
    Outside(Record<'a>, Barrier),
    /// The queues wait for each other.
    Circle,
    /// What was waited for had finished when its queue was last checked.
    Finished,
}

/// The queue of a kernel or a barrier.
pub(super) fn queue_of(work: Record<'_>) -> Option<u32> {
    let of_kernel = work.payload::<Dispatch>().map(|dispatch| dispatch.queue_id);
    of_kernel.or_else(|| Some(work.payload::<Barrier>()?.queue_id))
}

pub(super) fn follow<'a>(work: &'a Work, blocked: Record<'a>, backlog: &'a Backlog) -> Chain<'a> {
    let mut queues = Vec::new();
    let (mut record, mut backlog) = (blocked, backlog);
    let root = loop {
        let Some(barrier) = record.payload::<Barrier>() else { break Root::Work(record, backlog) };
        let next = match barrier.awaited.kind {
            AwaitedKind::HOST | AwaitedKind::SIGNAL => break Root::Outside(record, barrier),
            AwaitedKind::KERNEL | AwaitedKind::BARRIER => head_of(work, barrier.awaited.queue_id),
            AwaitedKind::COPY => oldest_copy(work),
            _ => None,
        };
        let Some((next, next_backlog)) = next else { break Root::Finished };
        (record, backlog) = (next.as_record(), next_backlog);
        if let Some(queue) = queue_of(record) {
            if queues.contains(&queue) || Some(queue) == queue_of(blocked) {
                break Root::Circle;
            }
            queues.push(queue);
        }
    };
    Chain { queues, root }
}

/// A barrier is on the board only if it comes before all of its queue's unfinished kernels.
fn head_of(work: &Work, queue: u32) -> Option<&(OwnedRecord, Backlog)> {
    let with_role = |role: Role| {
        let mut all = work.iter();
        all.find(|(other, backlog)| {
            backlog.role == role && queue_of(other.as_record()) == Some(queue)
        })
    };
    with_role(Role::BARRIER).or_else(|| with_role(Role::OLDEST))
}

fn oldest_copy(work: &Work) -> Option<&(OwnedRecord, Backlog)> {
    work.iter().find(|(other, backlog)| {
        backlog.role == Role::OLDEST && other.as_record().payload::<MemoryCopy>().is_some()
    })
}
