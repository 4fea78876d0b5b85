//! Comparing the ranks' latest collectives: who has entered which, and whether they agree on it.
//!
//! Every rank of a communicator gives a collective the same number. So the first collective that cannot
//! finish is the one after the lowest of the ranks' last numbers.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use rocscope_plugin::{Collective, CollectiveOp, Operation, Record};
use rocscope_summary::counted;

use super::words::{gaps, listed, numbered};

/// At most this many lines are given of each kind.
const MAX_LINES: usize = 8;

/// Collectives that are numbered together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Series {
    communicator: u64,
    /// The sender and the receiver, if only those take part.
    pair: Option<(u32, u32)>,
}

/// What all ranks have to agree on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Terms {
    /// A receive has that of its send.
    operation: Operation,
    /// There is none where the ranks' sizes may differ.
    bytes: Option<u64>,
    root: Option<u32>,
}

/// One rank's latest collectives of one series.
struct Member {
    ranks: u32,
    job_rank: Option<u32>,
    /// Whether its process has one of RCCL's kernels in flight, or a collective that is not launched.
    is_waiting: bool,
    /// By their numbers, in order. It is never empty.
    entered: Vec<(u64, Terms)>,
}

/// The latest collectives of one process, or of all.
#[derive(Default)]
pub(super) struct Entered(BTreeMap<(Series, u32), Member>);

impl Entered {
    pub(super) fn of_process<'a>(
        records: impl Iterator<Item = Record<'a>>,
        job_rank: Option<u32>,
        is_waiting: bool,
    ) -> Self {
        let mut members = BTreeMap::<(Series, u32), Member>::new();
        for (collective, series, terms) in records.filter_map(read) {
            let Collective { rank, ranks, sequence, .. } = collective;
            let new = || Member { ranks, job_rank, is_waiting, entered: Vec::new() };
            members.entry((series, rank)).or_insert_with(new).entered.push((sequence, terms));
        }
        for member in members.values_mut() {
            member.entered.sort_unstable();
        }
        Self(members)
    }
}

fn read(record: Record<'_>) -> Option<(Collective, Series, Terms)> {
    let collective = record.payload::<Collective>().filter(|it| it.communicator != 0)?;
    let operation = CollectiveOp::try_from(record.operation()).ok()?;
    let pair = match operation {
        CollectiveOp::Send => Some((collective.rank, collective.peer()?)),
        CollectiveOp::Receive => Some((collective.peer()?, collective.rank)),
        _ => None,
    };
    let terms = Terms {
        operation: if pair.is_some() { CollectiveOp::Send.into() } else { operation.into() },
        bytes: (operation != CollectiveOp::AllToAllV).then_some(collective.bytes),
        root: collective.peer().filter(|_| pair.is_none()),
    };
    Some((collective, Series { communicator: collective.communicator, pair }, terms))
}

/// A line for each communicator whose ranks disagree, and then one for each that waits for some ranks.
pub(super) fn verdicts<'a>(processes: impl Iterator<Item = &'a Entered>) -> Vec<String> {
    let mut all = BTreeMap::<Series, BTreeMap<u32, &Member>>::new();
    for ((series, rank), member) in processes.flat_map(|entered| &entered.0) {
        all.entry(*series).or_default().insert(*rank, member);
    }
    let disagreements = all.iter().filter_map(|(series, members)| disagreement(*series, members));
    let absences = all.iter().filter_map(|(series, members)| absence(*series, members));
    [shortened(disagreements.collect()), shortened(absences.collect())].concat()
}

fn shortened(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > MAX_LINES {
        let more = lines.len() - MAX_LINES;
        lines.truncate(MAX_LINES);
        lines.push(format!("And {more} more like those"));
    }
    lines
}

/// The first collective on which the ranks disagree.
fn disagreement(series: Series, members: &BTreeMap<u32, &Member>) -> Option<String> {
    let mut agreed = BTreeMap::<u64, Terms>::new();
    let differs = |&&(number, terms): &&(u64, Terms)| match agreed.entry(number) {
        Entry::Vacant(first) => *first.insert(terms) != terms,
        Entry::Occupied(known) => *known.get() != terms,
    };
    let entered = members.values().flat_map(|member| &member.entered);
    let number = entered.filter(differs).map(|(number, _)| *number).min()?;

    let mut parties = BTreeMap::<Terms, Vec<u32>>::new();
    for (rank, member) in members {
        if let Some(terms) = member.terms_of(number) {
            parties.entry(terms).or_default().push(*rank);
        }
    }
    let mut parties = Vec::from_iter(parties);
    parties.sort_by_key(|(_, ranks)| (std::cmp::Reverse(ranks.len()), ranks[0]));
    let party = |(terms, ranks): (Terms, Vec<u32>)| format!("{} {terms}", have(ranks));
    let parties = Vec::from_iter(parties.into_iter().take(MAX_LINES).map(party));
    Some(format!("The ranks disagree on {}: {}", series.name_of(number), parties.join("; ")))
}

/// The first collective that some ranks are waiting in, and that others have not entered.
fn absence(series: Series, members: &BTreeMap<u32, &Member>) -> Option<String> {
    let unseen = match series.pair {
        Some((sender, receiver)) => {
            let unseen = [sender, receiver].into_iter().filter(|rank| !members.contains_key(rank));
            unseen.map(|rank| rank..=rank).collect()
        }
        None => gaps(members.keys().copied(), members.values().next()?.ranks),
    };
    let lowest = members.values().map(|member| member.last()).min()?;
    let is_level = members.values().all(|member| member.last() == lowest);
    let first_seen = members.values().map(|member| member.entered[0].0).max()?;
    let number = match (is_level, unseen.is_empty()) {
        (true, true) => return None,
        // A rank that has no record has either entered nothing, or is not in this trace.
        (_, false) if first_seen == 1 => 1,
        (true, false) => lowest,
        (false, _) => lowest.saturating_add(1),
    };
    let (inside, outside): (Vec<_>, Vec<_>) =
        members.iter().partition(|(_, member)| member.last() >= number);
    if !inside.iter().any(|(_, member)| member.is_waiting) {
        return None;
    }

    let ranks = |side: &[(&u32, &&Member)]| Vec::from_iter(side.iter().map(|(rank, _)| **rank));
    let terms = inside.iter().find_map(|(_, member)| member.terms_of(number));
    let terms = terms.map(|terms| format!(" ({terms})")).unwrap_or_default();
    let mut line = format!(
        "Waiting in {}{terms}: {} entered it",
        series.name_of(number),
        have(ranks(&inside))
    );
    if !outside.is_empty() {
        line += &format!("; {} not", have(ranks(&outside)));
        let in_job =
            outside.iter().map(|(_, member)| member.job_rank).collect::<Option<Vec<u32>>>();
        if let Some(in_job) = in_job.filter(|in_job| *in_job != ranks(&outside)) {
            line += &format!(" (in the job, {})", listed("rank", "ranks", in_job));
        }
    }
    if !unseen.is_empty() {
        line += &format!("; none of these is recorded for {}", numbered("rank", "ranks", &unseen));
    }
    Some(line)
}

/// Such as `rank 1 has` or `ranks 0, 2 have`.
fn have(ranks: Vec<u32>) -> String {
    let verb = if ranks.len() == 1 { "has" } else { "have" };
    format!("{} {verb}", listed("rank", "ranks", ranks))
}

impl Member {
    fn last(&self) -> u64 {
        self.entered.last().map_or(0, |(number, _)| *number)
    }

    fn terms_of(&self, number: u64) -> Option<Terms> {
        let index = self.entered.binary_search_by_key(&number, |(other, _)| *other).ok()?;
        Some(self.entered[index].1)
    }
}

impl Series {
    fn name_of(self, number: u64) -> String {
        let what = match self.pair {
            Some((sender, receiver)) => {
                format!("send {number} from rank {sender} to rank {receiver}")
            }
            None => format!("collective {number}"),
        };
        format!("{what} of communicator {:016x}", self.communicator)
    }
}

impl std::fmt::Display for Terms {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.operation.name())?;
        if let Some(bytes) = self.bytes {
            write!(f, " of {}", counted(bytes, "byte"))?;
        }
        self.root.map_or(Ok(()), |root| write!(f, " with root {root}"))
    }
}

#[cfg(test)]
mod tests {
    use rocscope_plugin::OwnedRecord;

    use super::*;

    const REDUCE: (CollectiveOp, u64) = (CollectiveOp::AllReduce, 64);

    /// One of four ranks, which is rank 10 higher in its job. Its peer is the rank beside it.
    fn rank(rank: u32, is_waiting: bool, entered: &[(CollectiveOp, u64)]) -> Entered {
        let record = |(sequence, &(operation, bytes)): (u64, &(CollectiveOp, u64))| {
            let mut collective = Collective::default();
            collective.communicator = 0xab;
            collective.sequence = sequence;
            collective.bytes = bytes;
            collective.rank = rank;
            collective.ranks = 4;
            if matches!(operation, CollectiveOp::Send | CollectiveOp::Receive) {
                collective.peer_plus_one = (rank ^ 1) + 1;
            }
            OwnedRecord::new(operation).with_payload(&collective)
        };
        let records = Vec::from_iter((1..).zip(entered).map(record));
        Entered::of_process(records.iter().map(OwnedRecord::as_record), Some(rank + 10), is_waiting)
    }

    #[test]
    fn the_first_collective_that_a_rank_lacks_is_named_however_far_the_others_are_ahead() {
        let job = |is_waiting| {
            let entered = [(0, 9), (1, 3), (2, 2), (3, 4)];
            entered.map(|(number, count)| rank(number, is_waiting, &vec![REDUCE; count]))
        };
        assert_eq!(
            verdicts(job(true).iter()),
            ["Waiting in collective 3 of communicator 00000000000000ab (all-reduce of 64 bytes): \
              ranks 0-1, 3 have entered it; rank 2 has not (in the job, rank 12)"]
        );
        assert_eq!(verdicts(job(false).iter()), [""; 0]);
    }

    #[test]
    fn ranks_that_are_level_are_only_spoken_of_if_they_disagree_or_some_are_missing() {
        let level = [0, 1, 2, 3].map(|number| rank(number, true, &[REDUCE; 2]));
        assert_eq!(verdicts(level.iter()), [""; 0]);
        assert!(
            verdicts(level[..2].iter())[0].ends_with("none of these is recorded for ranks 2-3")
        );

        let odd = [
            rank(2, true, &[REDUCE, (CollectiveOp::AllGather, 64)]),
            rank(3, true, &[REDUCE, (CollectiveOp::AllReduce, 32)]),
        ];
        assert_eq!(
            verdicts(level[..2].iter().chain(&odd)),
            [
                "The ranks disagree on collective 2 of communicator 00000000000000ab: ranks 0-1 have \
              all-reduce of 64 bytes; rank 2 has all-gather of 64 bytes; rank 3 has all-reduce of \
              32 bytes"
            ]
        );
    }

    #[test]
    fn a_send_is_compared_with_its_receive() {
        let pair = [
            rank(0, true, &[(CollectiveOp::Send, 8); 2]),
            rank(1, false, &[(CollectiveOp::Receive, 8)]),
        ];
        let [line] = &verdicts(pair.iter())[..] else { panic!("there is not one line") };
        assert!(line.starts_with("Waiting in send 2 from rank 0 to rank 1 of"), "{line}");
        assert!(line.contains("rank 0 has entered it; rank 1 has not"), "{line}");
    }
}
