//! Lists of ranks and processes in words.

use std::ops::RangeInclusive;

/// Such as `rank 3` or `ranks 0-2, 4`.
pub(super) fn listed(one: &str, many: &str, mut numbers: Vec<u32>) -> String {
    numbers.sort_unstable();
    let runs = numbers.chunk_by(|one, next| next - one <= 1);
    numbered(one, many, &runs.map(|run| run[0]..=run[run.len() - 1]).collect::<Vec<_>>())
}

/// The same, for runs of numbers that are in order.
pub(super) fn numbered(one: &str, many: &str, runs: &[RangeInclusive<u32>]) -> String {
    let run = |run: &RangeInclusive<u32>| match (run.start(), run.end()) {
        (first, last) if first == last => first.to_string(),
        (first, last) => format!("{first}-{last}"),
    };
    let noun = if matches!(runs, [only] if only.start() == only.end()) { one } else { many };
    format!("{noun} {}", runs.iter().map(run).collect::<Vec<String>>().join(", "))
}

/// The numbers below `size`, or below the last of `present`, that are not present. Those are in order.
pub(super) fn gaps(present: impl Iterator<Item = u32>, size: u32) -> Vec<RangeInclusive<u32>> {
    let mut gaps = Vec::new();
    let mut next = 0;
    for number in present.chain([size]) {
        if next < number {
            gaps.push(next..=number - 1);
        }
        next = next.max(number.saturating_add(1));
    }
    gaps
}

#[cfg(test)]
mod tests {
    #[test]
    fn gaps_are_found_at_both_ends_and_without_a_size() {
        let gaps = |present: &[u32], size| super::gaps(present.iter().copied(), size);
        assert_eq!(gaps(&[1, 2, 5], 8), [0..=0, 3..=4, 6..=7]);
        assert_eq!(gaps(&[0, 2], 0), [1..=1]);
        assert_eq!(gaps(&[0, 1], 2), []);
        assert_eq!(gaps(&[], 0), []);
    }
}
