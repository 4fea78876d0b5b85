//! Finding the cycle in a sequence of launches, of kernels or of graphs.
//!
//! A loop is known by its *anchor*: a launch that comes once in each round, or that begins a burst of
//! its kind once in each. Anchors at even distances that span most of the sequence make a cycle. That
//! holds even if rounds differ in detail.
//!
//! Loops nest, as layers do in a token. The outermost is the step, unless the host waits for the GPU
//! in each round of an inner one: then the outer one is only something that is done every few steps.

use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Fewer rounds are no loop.
const MIN_ROUNDS: usize = 5;
/// The share of the launches, or of their time, that a cycle has to span.
const MIN_COVERAGE: f64 = 0.6;
/// One launch that is repeated is weaker evidence.
const MIN_ROUNDS_OF_ONE: usize = 8;
const MIN_COVERAGE_OF_ONE: f64 = 0.8;
/// An inner loop can be the step only if it has this many rounds in the outer one.
const MIN_INNER_ROUNDS: usize = 4;
/// The share that counts as nearly all.
const NEARLY_ALL: f64 = 0.8;
/// How many rounds are looked at to find the host's longest pause.
const PAUSE_SAMPLES: usize = 15;

/// A kernel, or a launch of a graph.
#[derive(Clone, Copy)]
pub(super) struct Item {
    /// What was launched.
    pub(super) symbol: u64,
    pub(super) first_launched: u64,
    pub(super) last_launched: u64,
    pub(super) ns: u64,
    /// Whether the host waited for the GPU between this one and the next.
    pub(super) is_awaited: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Cycle {
    symbol: u64,
    /// An item of that symbol is an anchor if the last one lies at least this far back.
    min_distance: usize,
    /// A round ends this many items after its anchor.
    after: usize,
    /// The usual number of items in a round.
    pub(super) period: usize,
}

/// Where a round ends.
pub(super) struct RoundEnd {
    /// The index of its last item.
    pub(super) index: usize,
    /// How far back from there the anchor's symbol came last.
    pub(super) distance: usize,
}

impl Cycle {
    /// `distance` is that of the [`RoundEnd`] before the items.
    pub(super) fn ends(&self, items: &[Item], mut distance: usize) -> Vec<RoundEnd> {
        let mut ends = Vec::new();
        let mut due = None;
        for (index, item) in items.iter().enumerate() {
            if item.symbol != self.symbol {
                distance = distance.saturating_add(1);
            } else {
                if distance.saturating_add(1) >= self.min_distance
                    && due.replace(index + self.after).is_some()
                {
                    // The last round was shorter than usual.
                    ends.push(RoundEnd { index: index - 1, distance });
                }
                distance = 0;
            }
            if due.take_if(|due| *due == index).is_some() {
                ends.push(RoundEnd { index, distance });
            }
        }
        ends
    }
}

/// Anchors at even distances.
struct Fit {
    symbol: u64,
    min_distance: usize,
    period: usize,
    /// Each two anchors that are about a period apart.
    rounds: Vec<(usize, usize)>,
}

/// Sums over the items before each index.
struct Prefixes {
    ns: Vec<f64>,
    waits: Vec<usize>,
}

impl Prefixes {
    fn of(items: &[Item]) -> Self {
        let mut prefixes = Self { ns: vec![0.0], waits: vec![0] };
        for (index, item) in items.iter().enumerate() {
            prefixes.ns.push(prefixes.ns[index] + item.ns as f64);
            prefixes.waits.push(prefixes.waits[index] + usize::from(item.is_awaited));
        }
        prefixes
    }
}

/// Returns the cycle, the index at which its first round begins, and the `distance` with which to
/// look for [ends](Cycle::ends) from there. `is_whole` says that the items end where the program did.
pub(super) fn find(
    items: &[Item],
    are_graphs: bool,
    is_whole: bool,
) -> Option<(Cycle, usize, usize)> {
    let prefixes = Prefixes::of(items);
    let mut positions = BTreeMap::<u64, Vec<usize>>::new();
    for (index, item) in items.iter().enumerate() {
        positions.entry(item.symbol).or_default().push(index);
    }
    let mut fits = Vec::new();
    for (symbol, positions) in positions.iter().filter(|(_, all)| all.len() >= MIN_ROUNDS) {
        let mut distances = Vec::from_iter(positions.windows(2).map(|two| two[1] - two[0]));
        let (_, long, _) = distances.select_nth_unstable_by_key(MIN_ROUNDS - 2, |it| Reverse(*it));
        let between_bursts = (*long * 3).div_ceil(4);
        let plain = fit(*symbol, positions, 1, &prefixes);
        if plain.as_ref().is_none_or(|plain| plain.period < between_bursts) {
            fits.extend(fit(*symbol, positions, between_bursts, &prefixes));
        }
        fits.extend(plain);
    }
    fits.sort_by_key(|fit| (Reverse(fit.period), fit.min_distance, Reverse(fit.rounds.len())));
    fits.dedup_by_key(|fit| fit.period);

    let outer = fits.first()?;
    // A program that waits after every kernel says nothing by that.
    let waits = prefixes.waits[items.len()];
    let waits_tell = are_graphs || (waits as f64) < NEARLY_ALL * items.len() as f64;
    let is_step = |inner: &&Fit| {
        let has_wait = |(from, to): &&(usize, usize)| prefixes.waits[*to] > prefixes.waits[*from];
        let awaited = inner.rounds.iter().filter(has_wait).count();
        inner.period * MIN_INNER_ROUNDS <= outer.period
            && awaited as f64 >= NEARLY_ALL * inner.rounds.len() as f64
    };
    let fit = fits.iter().filter(|_| waits_tell).find(is_step).unwrap_or(outer);
    let before = items_before_anchor(items, fit, is_whole);
    let Fit { symbol, min_distance, period, .. } = *fit;
    let cycle = Cycle { symbol, min_distance, after: period - 1 - before, period };
    let (first_anchor, second_anchor) = fit.rounds[0];
    let first = first_anchor.saturating_sub(before);
    // The first round is taken to follow one like itself, whatever came before the loop.
    let before_second = &items[..second_anchor - (first_anchor - first)];
    let distance = before_second.iter().rev().position(|item| item.symbol == symbol);
    Some((cycle, first, distance.unwrap_or(usize::MAX)))
}

fn fit(symbol: u64, positions: &[usize], min_distance: usize, prefixes: &Prefixes) -> Option<Fit> {
    let later = positions.windows(2).filter(|two| two[1] - two[0] >= min_distance);
    let anchors = Vec::from_iter([positions[0]].into_iter().chain(later.map(|two| two[1])));
    if anchors.len() < MIN_ROUNDS {
        return None;
    }
    let mut rounds = Vec::from_iter(anchors.windows(2).map(|two| (two[0], two[1])));
    let mut lengths = Vec::from_iter(rounds.iter().map(|(from, to)| to - from));
    let period = *lengths.select_nth_unstable(rounds.len() / 2).1;
    // A few distances can be roughly even by chance.
    let tolerance = if rounds.len() < 2 * MIN_ROUNDS { period / 20 } else { period / 4 };
    rounds.retain(|(from, to)| (to - from).abs_diff(period) <= tolerance);
    if 3 * rounds.len() < 2 * lengths.len() {
        return None;
    }

    let count = prefixes.ns.len() - 1;
    let spanned: usize = rounds.iter().map(|(from, to)| to - from).sum();
    let spanned_ns: f64 =
        rounds.iter().map(|(from, to)| prefixes.ns[*to] - prefixes.ns[*from]).sum();
    // There is one more round than there are distances.
    let coverage = (spanned as f64 / count as f64).max(spanned_ns / prefixes.ns[count].max(1.0))
        * (1.0 + 1.0 / rounds.len() as f64);
    let (min_rounds, min_coverage) = if period == 1 {
        (MIN_ROUNDS_OF_ONE, MIN_COVERAGE_OF_ONE)
    } else {
        (MIN_ROUNDS, MIN_COVERAGE)
    };
    let holds = rounds.len() + 1 >= min_rounds && coverage >= min_coverage;
    holds.then_some(Fit { symbol, min_distance, period, rounds })
}

/// How many items of a round come before its anchor.
///
/// The repetition reaches back to the loop's start, and on to its end. If those two disagree on where
/// a round begins, it begins after the host's longest pause.
fn items_before_anchor(items: &[Item], fit: &Fit, is_whole: bool) -> usize {
    let symbol = |index: Option<usize>| items.get(index?).map(|item| item.symbol);
    let (first, second) = fit.rounds[0];
    let repeats_before =
        |by: &usize| symbol(first.checked_sub(*by)) == symbol(second.checked_sub(*by));
    let before = (1..fit.period.min(first + 1)).take_while(repeats_before).count();
    let (previous, last) = fit.rounds[fit.rounds.len() - 1];
    let repeats_after = |by: &usize| symbol(Some(last + by)) == symbol(Some(previous + by));
    let after = (1..fit.period).take_while(repeats_after).count();
    if !is_whole || before + 1 + after == fit.period {
        return before;
    }
    let pause_before = |before: &usize| {
        let starts = fit
            .rounds
            .iter()
            .rev()
            .take(PAUSE_SAMPLES)
            .map(|(_, to)| to.saturating_sub(*before).max(1));
        let pause = |start: usize| {
            items[start].first_launched.saturating_sub(items[start - 1].last_launched)
        };
        let mut pauses = Vec::from_iter(starts.map(pause));
        let middle = pauses.len() / 2;
        *pauses.select_nth_unstable(middle).1
    };
    (0..fit.period).max_by_key(pause_before).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each letter is a launch. A `.` after it is a wait, and a space is a pause of the host.
    fn rounds_of(program: &str) -> Vec<String> {
        let (mut items, mut now) = (Vec::<Item>::new(), 0);
        for letter in program.bytes() {
            now += if letter == b' ' { 100 } else { 1 };
            match letter {
                b'.' => items.last_mut().unwrap().is_awaited = true,
                b' ' => {}
                _ => items.push(Item {
                    symbol: letter.into(),
                    first_launched: now,
                    last_launched: now,
                    ns: 1,
                    is_awaited: false,
                }),
            }
        }
        let Some((cycle, first, distance)) = find(&items, false, true) else { return Vec::new() };
        let items = &items[first..];
        let mut start = 0;
        let round = |end: RoundEnd| {
            let round = &items[std::mem::replace(&mut start, end.index + 1)..=end.index];
            round.iter().map(|item| char::from(item.symbol as u8)).collect()
        };
        cycle.ends(items, distance).into_iter().map(round).collect()
    }

    #[test]
    fn the_outermost_loop_is_found_with_its_beginning() {
        let layers = "ab".repeat(30) + "hab";
        let there_and_back = "abc".repeat(12) + &"de".repeat(12);
        for round in ["a", "abc", "aabb", "abacbc", "abcacb", &layers, &there_and_back] {
            for (before, after) in [("", ""), ("xy", "z")] {
                let program = format!("{before}{}{after}", round.repeat(20));
                assert_eq!(rounds_of(&program), [round; 20], "{program}");
            }
        }
    }

    #[test]
    fn what_is_done_every_few_steps_is_no_step_if_the_host_waits_in_each() {
        let rounds = rounds_of(&("abc.".repeat(10) + "e").repeat(6));
        assert_eq!(rounds.len(), 60, "{rounds:?}");
        assert_eq!(rounds_of(&("a.b.".repeat(10) + "h.").repeat(6)).len(), 6);
    }

    #[test]
    fn a_trace_that_begins_inside_a_round_is_cut_at_the_hosts_pauses() {
        let rounds = rounds_of(&format!("cd {}", "abcd ".repeat(9)));
        assert_eq!(rounds[1..], ["abcd"; 9]);
    }

    #[test]
    fn phases_that_follow_each_other_and_chance_are_no_loop() {
        assert!(rounds_of(&["a", "b", "c"].map(|phase| phase.repeat(20)).concat()).is_empty());
        assert!(rounds_of(&"abc".repeat(4)).is_empty());
        let mut random = fastrand::Rng::with_seed(1);
        assert!(rounds_of(&String::from_iter((0..2000).map(|_| random.lowercase()))).is_empty());
    }
}
