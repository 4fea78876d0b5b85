//! What the table in `domains.rs` says of each domain. It is for rocscope's own hosts and
//! exporters, and may change in any release.

use crate::arguments::Signature;
use crate::{Domain, Operation, OperationSet, Table, Value};

/// One more than the highest [`Section::index`].
pub const MAX_SECTIONS: usize = 48;

/// One row of the table.
pub struct Description {
    /// What sort of events the domain has.
    pub class: Class,
    /// The names of its operations, by their ids.
    pub(crate) names: &'static [&'static str],
    /// Its library, if its operations are a library's functions.
    pub library: Option<Library>,
    /// The name and the help of a flag that sets all of its `flags`.
    pub wide_flag: Option<(&'static str, &'static str)>,
    /// The flags of `rocscope run` that have its operations stored. Domains may share a flag.
    pub flags: &'static [Flag],
    /// How rocprofv3's formats divide and name its operations.
    pub kinds: &'static [Kind],
}

impl Description {
    /// The row of [`Domain::Unknown`], which also fills the columns that other rows leave out.
    pub(crate) const EMPTY: Self = Self {
        class: Class::Unstored,
        names: &[],
        library: None,
        wide_flag: None,
        flags: &[],
        kinds: &[],
    };
}

/// What sort of events a domain has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Calls to a library. They nest on their thread, and have arguments and a status.
    Calls,
    /// Marks, ranges and counters, whose names the program or a plugin chose.
    Annotations,
    /// What the GPUs were asked to do, and their memory. While it is unfinished it is shown apart
    /// from the thread that began it.
    Work,
    /// Things that other records refer to by id.
    Definitions,
    /// Events that only live plugins get.
    Unstored,
}

/// A library whose functions are a domain's operations.
pub struct Library {
    /// How people write its name, such as `HIP`.
    pub label: &'static str,
    /// By an operation's id, the table that holds the function.
    pub(crate) tables: &'static [Table],
    /// By an operation's id, the function's parameters and result.
    pub(crate) signatures: &'static [Signature],
    /// The C type of the status that its functions return.
    pub(crate) status_type: Option<&'static str>,
    /// Names a status other than 0, unless that status is no failure.
    pub(crate) error: fn(i32) -> Option<Value>,
}

/// Some of one domain's operations.
#[derive(Clone, Copy)]
pub enum Members {
    /// All, with those that later releases add.
    All,
    /// The functions of one table.
    Table(Table),
    /// These.
    Listed(&'static [Operation]),
}

impl Members {
    /// The operations, given the domain in whose row they stand.
    pub fn of(self, domain: Domain) -> OperationSet {
        match self {
            Self::All => domain.into(),
            Self::Table(table) => table.into(),
            Self::Listed(operations) => operations.into(),
        }
    }

    #[inline]
    fn contains(self, operation: Operation) -> bool {
        match self {
            Self::All => true,
            Self::Table(table) => operation.table() == Some(table),
            Self::Listed(operations) => operations.contains(&operation),
        }
    }
}

/// The narrowest of the command's presets that turns a flag on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Preset {
    /// `--runtime-trace`, which is the default, and so `--sys-trace` too.
    Runtime,
    /// `--sys-trace`.
    System,
    /// No preset does. The flag has to be given.
    None,
}

/// A flag that chooses what to record.
pub struct Flag {
    /// Its name, without the leading dashes.
    pub name: &'static str,
    /// What else turns it on.
    pub preset: Preset,
    /// The operations that it stands for.
    pub members: Members,
    /// Its line in the help.
    pub help: &'static str,
}

impl Flag {
    pub(crate) const fn new(
        name: &'static str,
        preset: Preset,
        members: Members,
        help: &'static str,
    ) -> Self {
        Self { name, preset, members, help }
    }
}

/// A kind of record, as rocprofv3 divides them.
pub struct Kind {
    /// What rocprofv3 has in the columns `Domain` and `Kind`.
    pub name: &'static str,
    /// Its value in `rocprofiler_buffer_tracing_kind_t`, unless the kind is our own.
    pub number: Option<u8>,
    /// Its operations.
    pub members: Members,
    /// Where its records go, unless rocprofv3's files have no place for them.
    pub section: Option<Section>,
}

impl Kind {
    pub(crate) const fn new(
        name: &'static str,
        number: Option<u8>,
        members: Members,
        section: Section,
    ) -> Self {
        Self { name, number, members, section: Some(section) }
    }

    /// A kind for a whole domain that has no CSV file and no statistics.
    pub(crate) const fn unlisted(name: &'static str) -> Self {
        Self { name, number: None, members: Members::All, section: None }
    }

    /// Every domain's kinds.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        Domain::ALL.iter().flat_map(|domain| domain.description().kinds)
    }

    /// The kind of an operation. One that is newer than this library has its domain's first.
    #[inline]
    pub fn of(operation: Operation) -> Option<&'static Self> {
        let kinds = operation.domain().description().kinds;
        let listed = kinds.iter().find(|kind| kind.members.contains(operation));
        listed.or_else(|| kinds.first().filter(|_| operation.known_name().is_none()))
    }
}

/// The kinds that share a CSV file, a list in the JSON, a category in Perfetto and a table of
/// statistics. rocprofv3 calls this a domain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Section {
    /// Its place in the order of the sections. No two have the same.
    pub index: usize,
    /// Its name in statistics, such as `HIP_API`. In lower case it names the list and the category.
    pub name: &'static str,
    /// What its files' names have before `_trace` and `_stats`.
    pub file_stem: &'static str,
    /// Whether its durations count in the statistics.
    pub has_statistics: bool,
}

impl Section {
    pub(crate) const fn new(index: usize, name: &'static str, file_stem: &'static str) -> Self {
        assert!(index < MAX_SECTIONS);
        Self { index, name, file_stem, has_statistics: true }
    }

    pub(crate) const fn without_statistics(self) -> Self {
        Self { has_statistics: false, ..self }
    }

    /// Every section, in their order.
    pub fn all() -> Vec<Self> {
        let mut sections: Vec<Self> = Kind::all().filter_map(|kind| kind.section).collect();
        sections.sort();
        sections.dedup();
        sections
    }

    /// The sections that have statistics, in their order.
    pub fn with_statistics() -> Vec<Self> {
        Self::all().into_iter().filter(|section| section.has_statistics).collect()
    }

    /// The section of an operation.
    #[inline]
    pub fn of(operation: Operation) -> Option<&'static Self> {
        Kind::of(operation)?.section.as_ref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_sections_share_an_index() {
        for pair in Section::all().windows(2) {
            assert_ne!(pair[0].index, pair[1].index, "{pair:?}");
        }
    }

    #[test]
    fn a_domain_with_kinds_has_one_for_each_operation() {
        for domain in Domain::ALL.iter().filter(|domain| !domain.description().kinds.is_empty()) {
            for operation in domain.operations() {
                let kinds = domain.description().kinds.iter();
                let count = kinds.filter(|kind| kind.members.contains(operation)).count();
                assert_eq!(count, 1, "{operation}");
            }
        }
    }
}
