//! Finding each slice a track on which it is shown as it was.
//!
//! Perfetto has only beginnings and ends, and pairs each end with the latest beginning on its track.
//! Slices that overlap there without nesting would swap their ends, and nothing would say so. Those
//! get further tracks, so no time is ever changed to make room. Slices mostly come in the order of
//! their ends; any other order is as correct, and takes more tracks.

use std::collections::{BTreeSet, VecDeque};

use crate::packets::{Packets, Track};
use crate::span::Span;

/// How many of its latest outermost slices a [`Nest`] keeps.
const REMEMBERED: usize = 1024;

/// As many tracks of one name as it takes for no two slices on one to overlap.
pub(crate) struct Lanes {
    parent: Track,
    name: String,
    /// Each with the end of its last slice. The first takes all that it can.
    first: Option<(u64, Track)>,
    others: BTreeSet<(u64, Track)>,
}

impl Lanes {
    pub(crate) fn new(parent: Track, name: impl Into<String>) -> Self {
        Self { parent, name: name.into(), first: None, others: BTreeSet::new() }
    }

    #[inline]
    pub(crate) fn place(&mut self, packets: &mut Packets, span: Span) -> Track {
        let (end, first) =
            self.first.get_or_insert_with(|| (0, packets.track(self.parent, &self.name)));
        if *end <= span.start {
            *end = span.end;
            return *first;
        }
        let free = self.others.range(..(span.start.saturating_add(1), *first)).next_back().copied();
        let free = free.and_then(|lane| self.others.take(&lane));
        let track = free.map_or_else(|| packets.track(self.parent, &self.name), |lane| lane.1);
        self.others.insert((span.end, track));
        track
    }
}

/// What the caller knows of a slice's start.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Start {
    /// Nothing.
    Unknown,
    /// It is on the stack of the track's thread, so it lies in no slice that has ended.
    OnStack,
    /// A slice inside it starts there, whose beginning will be written after its own.
    Shared,
}

/// One track on which slices nest, each coming after those inside it.
#[derive(Default)]
pub(crate) struct Nest {
    outermost: VecDeque<Span>,
    /// The end of the last that is no longer among those.
    forgotten_ns: u64,
}

impl Nest {
    /// Takes the slice if it fits.
    #[inline]
    pub(crate) fn admit(&mut self, span: Span, start: Start) -> bool {
        let mut before = self.outermost.len();
        for other in self.outermost.iter().rev().take_while(|other| other.end > span.start) {
            let is_inside =
                other.start > span.start || other.start == span.start && start == Start::Shared;
            if !is_inside || other.end > span.end {
                return false;
            }
            before -= 1;
        }
        let is_in_the_dark = span.start < self.forgotten_ns && start == Start::Unknown;
        if is_in_the_dark || span.end < self.forgotten_ns {
            return false;
        }
        self.outermost.truncate(before);
        if before == REMEMBERED {
            self.forgotten_ns = self.outermost.pop_front().map_or(0, |oldest| oldest.end);
        }
        self.outermost.push_back(span);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admitted(spans: &[(u64, u64, Start)]) -> Vec<bool> {
        let mut nest = Nest::default();
        spans.iter().map(|&(start, end, known)| nest.admit(Span { start, end }, known)).collect()
    }

    #[test]
    fn a_nest_refuses_what_perfetto_would_pair_wrongly() {
        use Start::*;
        assert_eq!(admitted(&[(2, 3, OnStack), (3, 5, OnStack), (1, 5, OnStack)]), [true; 3]);
        assert_eq!(admitted(&[(1, 3, OnStack), (2, 4, OnStack)]), [true, false]);
        assert_eq!(admitted(&[(2, 5, OnStack), (1, 4, OnStack)]), [true, false]);
        assert_eq!(
            admitted(&[(1, 3, OnStack), (1, 4, OnStack), (1, 4, Shared)]),
            [true, false, true]
        );
    }

    #[test]
    fn a_start_among_forgotten_slices_needs_a_reason() {
        for (known, fits) in [(Start::Unknown, false), (Start::OnStack, true)] {
            let mut spans: Vec<_> = (1..2000).map(|at| (10 * at, 10 * at + 5, known)).collect();
            spans.push((17, 30_000, known));
            assert_eq!(admitted(&spans).pop(), Some(fits));
        }
    }

    #[test]
    fn lanes_are_as_few_as_the_overlap_allows() {
        let mut packets = Packets::default();
        let mut lanes = Lanes::new(packets.process_track(1, "", &[]), "lanes");
        let placed: Vec<(Track, Span)> = (0..1000)
            .map(|at| Span { start: 10 * at, end: 10 * at + 30 })
            .map(|span| (lanes.place(&mut packets, span), span))
            .collect();
        assert_eq!(placed.iter().map(|(track, _)| track).collect::<BTreeSet<_>>().len(), 3);
        for (at, (track, span)) in placed.iter().enumerate() {
            assert!(placed[..at].iter().all(|(other, it)| other != track || it.end <= span.start));
        }
    }
}
