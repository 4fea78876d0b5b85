//! Sets of operations, for subscriptions.

use std::fmt::{self, Debug, Formatter};

use crate::{Domain, Operation, Table};

/// One more than the highest id that a domain may have.
pub const MAX_DOMAINS: usize = 32;
/// One more than the highest id that an operation may have.
pub const MAX_OPERATIONS: usize = 1024;

const WORDS_PER_DOMAIN: usize = MAX_OPERATIONS / 64;

/// A set of operations. One is made from an operation, a [`Table`], a [`Domain`], or an array,
/// vector or iterator of any of those. A whole domain includes what later releases add to it; a
/// table has the functions that this library knows.
///
/// ```
/// use rocscope_plugin::{Domain, HipOp, OperationSet};
///
/// let set = OperationSet::from(Domain::Hip).without([HipOp::GetDevice, HipOp::GetLastError]);
/// assert!(set.contains(HipOp::Memcpy) && !set.contains(HipOp::GetDevice));
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct OperationSet([[u64; WORDS_PER_DOMAIN]; MAX_DOMAINS]);

impl OperationSet {
    /// The empty set.
    pub fn new() -> Self {
        Self::default()
    }

    /// This set and another.
    #[must_use]
    pub fn with(self, other: impl Into<Self>) -> Self {
        self.combine(&other.into(), |ours, theirs| ours | theirs)
    }

    /// This set but for another.
    #[must_use]
    pub fn without(self, other: impl Into<Self>) -> Self {
        self.combine(&other.into(), |ours, theirs| ours & !theirs)
    }

    /// Whether the set holds the operation.
    #[inline]
    pub fn contains(&self, operation: impl Into<Operation>) -> bool {
        let (word, bit) = place(operation.into());
        self.0.as_flattened().get(word).is_some_and(|word| word & bit != 0)
    }

    /// Whether the set holds any operation of the domain.
    pub fn touches(&self, domain: Domain) -> bool {
        self.0[usize::from(domain.id())].iter().any(|word| *word != 0)
    }

    /// Whether the set holds nothing.
    pub fn is_empty(&self) -> bool {
        self.0.as_flattened().iter().all(|word| *word == 0)
    }

    /// The operations in the set that this library knows.
    pub fn iter(&self) -> impl Iterator<Item = Operation> + '_ {
        let known = Domain::ALL.iter().flat_map(|domain| domain.operations());
        known.filter(|operation| self.contains(*operation))
    }

    /// The form in which it crosses the boundary: a bit for each operation, domain by domain.
    #[doc(hidden)]
    pub fn as_words(&self) -> &[u64] {
        self.0.as_flattened()
    }

    /// A plugin that was built with room for fewer domains passes fewer words.
    #[doc(hidden)]
    pub fn from_words(words: &[u64]) -> Self {
        let mut set = Self::new();
        set.0.as_flattened_mut().iter_mut().zip(words).for_each(|(ours, theirs)| *ours = *theirs);
        set
    }

    fn insert(&mut self, operation: Operation) {
        let (word, bit) = place(operation);
        if let Some(word) = self.0.as_flattened_mut().get_mut(word) {
            *word |= bit;
        }
    }

    fn combine(mut self, other: &Self, word: impl Fn(u64, u64) -> u64) -> Self {
        for (ours, theirs) in self.0.as_flattened_mut().iter_mut().zip(other.as_words()) {
            *ours = word(*ours, *theirs);
        }
        self
    }
}

/// The operation's word and bit. One beyond the limits has a word that no set has.
#[inline]
fn place(operation: Operation) -> (usize, u64) {
    let id = usize::from(operation.id());
    let word = usize::from(operation.domain_id()) * WORDS_PER_DOMAIN + id / 64;
    (if id < MAX_OPERATIONS { word } else { usize::MAX }, 1 << (id % 64))
}

impl From<Operation> for OperationSet {
    fn from(operation: Operation) -> Self {
        let mut set = Self::new();
        set.insert(operation);
        set
    }
}

impl From<Domain> for OperationSet {
    fn from(domain: Domain) -> Self {
        let mut set = Self::new();
        set.0[usize::from(domain.id())].fill(u64::MAX);
        set
    }
}

impl From<Table> for OperationSet {
    fn from(table: Table) -> Self {
        let mut set = Self::new();
        for operation in Domain::ALL.iter().flat_map(|domain| domain.operations()) {
            if operation.table() == Some(table) {
                set.insert(operation);
            }
        }
        set
    }
}

impl<T: Into<OperationSet>> FromIterator<T> for OperationSet {
    fn from_iter<I: IntoIterator<Item = T>>(members: I) -> Self {
        members.into_iter().fold(Self::new(), Self::with)
    }
}

impl<T: Into<OperationSet>, const N: usize> From<[T; N]> for OperationSet {
    fn from(members: [T; N]) -> Self {
        members.into_iter().collect()
    }
}

impl<T: Into<OperationSet> + Copy> From<&[T]> for OperationSet {
    fn from(members: &[T]) -> Self {
        members.iter().copied().collect()
    }
}

impl<T: Into<OperationSet>> From<Vec<T>> for OperationSet {
    fn from(members: Vec<T>) -> Self {
        members.into_iter().collect()
    }
}

impl Debug for OperationSet {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.iter()).finish()
    }
}
