//! Which events the page asks for, when it searches or follows a link.

use rocscope_plugin::Record;
use serde::Deserialize;

use super::kind::Kind;
use crate::range_names::range_has_name;

/// An event has to pass every part that is given.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(in crate::pass) struct Filter {
    kinds: Option<Vec<Kind>>,
    /// The lowest and the highest correlation id. A collective goes by those of its kernels.
    ids: Option<[u64; 2]>,
    /// A collective's communicator in hexadecimal, and its number there.
    collective: Option<(String, u64)>,
    /// A part of the name, in lower case.
    part: Option<String>,
    /// The whole name, as a table of the report has it.
    name: Option<String>,
}

impl Filter {
    pub(super) fn wants_name(&self, kind: Kind, text: &[u8]) -> bool {
        let has_part = |part: &String| String::from_utf8_lossy(text).to_lowercase().contains(part);
        self.kinds.as_ref().is_none_or(|kinds| kinds.contains(&kind))
            && self.part.as_ref().is_none_or(has_part)
            && self.name.as_ref().is_none_or(|name| range_has_name(text, name))
    }

    /// Whether it looks at more than kinds and names.
    pub(super) fn has_numbers(&self) -> bool {
        self.ids.is_some() || self.collective.is_some()
    }

    pub(super) fn wants_numbers(&self, record: Record<'_>) -> bool {
        let collective = record.payload::<rocscope_plugin::Collective>();
        let [first, last] = match collective {
            Some(collective) => [collective.launch_id, collective.last_launch_id],
            None => [record.correlation_id(); 2],
        };
        let is_that = |(communicator, sequence): &(String, u64)| {
            collective.is_some_and(|own| {
                own.sequence == *sequence && format!("{:016x}", own.communicator) == *communicator
            })
        };
        self.ids.is_none_or(|[lowest, highest]| first <= highest && lowest <= last)
            && self.collective.as_ref().is_none_or(is_that)
    }
}
