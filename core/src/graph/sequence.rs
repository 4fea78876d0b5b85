//! Tells which node each piece of one kind of a graph's work is, though some nodes are disabled.
//!
//! A packet does not say which node it is. But HIP launches a graph's nodes in the same order each
//! time, and leaves out those that are disabled. So a sequence has a place for each node, and a
//! launch walks the places and steps over the disabled ones.
//!
//! The order is HIP's own and differs between releases. The graph's edges only bound a node's place
//! to a window. In a chain the window is one place. Among branches we guess, and correct the guess
//! by the work's signature: work goes to the place that had the same work before.

use std::ops::{Range, RangeInclusive};

#[derive(Clone, Copy, Default)]
struct Place {
    /// The node's number, or 0 until it has run.
    number: u32,
    /// That of its work when it last ran.
    signature: u64,
    /// The launch in which it last ran.
    launch: u64,
    /// The program's handle for the node, once it has disabled it. Until then it is 0.
    node: u64,
    is_disabled: bool,
}

/// How far one launch has come.
#[derive(Clone, Copy, Default)]
pub(super) struct Cursor {
    launch: u64,
    /// The places before this one are disabled or have had their work.
    next: usize,
}

impl Cursor {
    /// The start of the launch with this number, which is not 0.
    pub(super) fn new(launch: u64) -> Self {
        Self { launch, next: 0 }
    }
}

#[derive(Default)]
pub(super) struct Sequence {
    places: Vec<Place>,
    /// It covers every window in which a place was guessed.
    doubtful: Range<usize>,
}

impl Sequence {
    /// Notes that the program has enabled or disabled a node. `window` is asked only the first time
    /// that it is disabled.
    pub(super) fn set_enabled(
        &mut self,
        node: u64,
        is_enabled: bool,
        window: impl FnOnce() -> RangeInclusive<usize>,
    ) {
        if let Some(place) = self.places.iter_mut().find(|place| place.node == node) {
            place.is_disabled = !is_enabled;
        } else if !is_enabled {
            self.disable(node, window());
        }
    }

    fn disable(&mut self, node: u64, window: RangeInclusive<usize>) {
        let (start, end) = (*window.start(), *window.end() + 1);
        self.places.resize(self.places.len().max(end), Place::default());
        // The last place keeps the nodes after the window right even if all in it are alike.
        let before_end = (0..end).rev();
        let mut candidates = before_end.chain(end..self.places.len());
        let Some(at) = candidates.find(|at| self.places[*at].node == 0) else { return };
        self.places[at].node = node;
        self.places[at].is_disabled = true;
        if end - start > 1 {
            let earlier = if self.doubtful.is_empty() { start..end } else { self.doubtful.clone() };
            self.doubtful = earlier.start.min(start).min(at)..earlier.end.max(end).max(at + 1);
        }
    }

    /// The number of the node that a launch's next work is, or 0 for the caller to fill in.
    #[inline(always)]
    pub(super) fn next(&mut self, cursor: &mut Cursor, signature: u64) -> &mut u32 {
        let is_as_before = |place: &Place| {
            place.signature == signature && !place.is_disabled && place.launch != cursor.launch
        };
        if !self.places.get(cursor.next).is_some_and(is_as_before) {
            return self.next_after_a_change(cursor, signature);
        }
        let place = &mut self.places[cursor.next];
        cursor.next += 1;
        place.launch = cursor.launch;
        &mut place.number
    }

    #[cold]
    fn next_after_a_change(&mut self, cursor: &mut Cursor, signature: u64) -> &mut u32 {
        let launch = cursor.launch;
        let is_passed = |place: &Place| place.is_disabled || place.launch == launch;
        while self.places.get(cursor.next).is_some_and(is_passed) {
            cursor.next += 1;
        }
        if cursor.next == self.places.len() {
            self.places.push(Place::default());
        }
        let mut at = cursor.next;
        if self.places[at].signature != signature && self.doubtful.contains(&at) {
            at = self.find(at, launch, signature);
        }
        if at == cursor.next {
            cursor.next += 1;
        }
        let place = &mut self.places[at];
        place.signature = signature;
        place.launch = launch;
        &mut place.number
    }

    /// The place of work that is not what the `expected` place had before.
    #[inline(never)]
    fn find(&mut self, expected: usize, launch: u64, signature: u64) -> usize {
        let first_open = |is_wanted: &dyn Fn(&Place) -> bool| {
            let is_open = |place: &Place| place.launch != launch && is_wanted(place);
            self.doubtful.clone().find(|at| is_open(&self.places[*at]))
        };
        let has_this_work = |place: &Place| place.number != 0 && place.signature == signature;
        if let Some(at) = first_open(&|place| !place.is_disabled && has_this_work(place)) {
            return at;
        }
        let misplaced = first_open(&has_this_work);
        let idle = first_open(&|place| !place.is_disabled && place.number != 0);
        if let Some((at, idle)) = misplaced.zip(idle) {
            // The guess was wrong. The disabled node is one of those that have not run yet.
            let node = self.places[at].node;
            self.places[at].node = std::mem::replace(&mut self.places[idle].node, node);
            self.places[at].is_disabled = false;
            self.places[idle].is_disabled = true;
            return at;
        }
        // A node runs for the first time, or else the program has changed the expected one.
        first_open(&|place| !place.is_disabled && place.number == 0).unwrap_or(expected)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A graph whose nodes are numbered in the order in which they are launched.
    struct Graph {
        windows: Vec<RangeInclusive<usize>>,
        signatures: Vec<u64>,
    }

    impl Graph {
        /// A first node, parallel chains of these lengths, and a last node. No two are alike.
        fn branches(lengths: &[usize]) -> Self {
            let inner: usize = lengths.iter().sum();
            let mut windows = vec![0..=0];
            for &length in lengths {
                windows.extend((1..=length).map(|depth| depth..=inner - length + depth));
            }
            windows.push(inner + 1..=inner + 1);
            Self { signatures: (1..=windows.len() as u64).collect(), windows }
        }

        /// Launches it once for each mask of disabled nodes.
        #[track_caller]
        fn assert_numbers_hold(&self, masks: &[u32]) {
            let mut sequence = Sequence::default();
            // The node that each number was given to.
            let mut numbered = Vec::new();
            for (launch, mask) in (1..).zip(masks) {
                let is_enabled = |node: &usize| mask >> node & 1 == 0;
                for (node, window) in self.windows.iter().enumerate().rev() {
                    sequence.set_enabled(node as u64 + 1, is_enabled(&node), || window.clone());
                }
                let mut cursor = Cursor::new(launch);
                for node in (0..self.windows.len()).filter(is_enabled) {
                    let number = sequence.next(&mut cursor, self.signatures[node]);
                    if *number == 0 {
                        assert!(!numbered.contains(&node), "{node} has two numbers: {masks:?}");
                        numbered.push(node);
                        *number = numbered.len() as u32;
                    }
                    assert_eq!(numbered[*number as usize - 1], node, "{masks:?}");
                }
            }
        }

        /// The same for every three masks, followed by a launch of all the nodes.
        fn assert_numbers_always_hold(&self) {
            let masks = 0..1 << self.windows.len();
            for first in masks.clone() {
                for second in masks.clone() {
                    for third in masks.clone() {
                        self.assert_numbers_hold(&[first, second, third, 0]);
                    }
                }
            }
        }
    }

    #[test]
    fn nodes_of_a_chain_keep_their_numbers_though_they_are_all_alike() {
        let chain = Graph { signatures: vec![7; 4], ..Graph::branches(&[2]) };
        chain.assert_numbers_always_hold();
    }

    #[test]
    fn nodes_of_branches_keep_their_numbers_whichever_are_disabled() {
        for lengths in [&[1, 1][..], &[2, 1], &[1, 2], &[1, 1, 1]] {
            Graph::branches(lengths).assert_numbers_always_hold();
        }
    }

    #[test]
    fn the_node_after_branches_that_are_all_alike_keeps_its_number() {
        let mut sequence = Sequence::default();
        let mut first = Cursor::new(1);
        for number in 1..=4 {
            *sequence.next(&mut first, 7) = number;
        }
        sequence.set_enabled(1, false, || 1..=2);
        let mut second = Cursor::new(2);
        assert_eq!([(); 3].map(|()| *sequence.next(&mut second, 7)), [1, 2, 4]);
    }

    #[test]
    fn a_node_whose_work_has_changed_keeps_its_number() {
        let mut sequence = Sequence::default();
        *sequence.next(&mut Cursor::new(1), 7) = 1;
        assert_eq!(*sequence.next(&mut Cursor::new(2), 8), 1);
    }
}
