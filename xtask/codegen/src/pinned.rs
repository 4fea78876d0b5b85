//! The append-only list that fixes each function's operation id, table and slot.
//!
//! Ids are stored in traces and compiled into plugins, so they must outlive any ROCm release. Slots
//! are pinned as well because one build of the tracer patches the tables of many releases: a header
//! that moves a slot needs a decision, which regenerating in silence would skip.

use std::collections::HashSet;
use std::fmt::{self, Display};

use anyhow::{Context, Result, bail, ensure};

/// Where a function is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub(crate) table: String,
    /// Counts pointers from 0, after the table's header.
    pub(crate) slot: usize,
    pub(crate) name: String,
}

/// A function's id is its index here.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct PinnedList(Vec<Place>);

impl PinnedList {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let mut places = Vec::new();
        let mut names = HashSet::new();
        for (number, line) in (1..).zip(text.lines()) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let [id, table, slot, name] = line.split_whitespace().collect::<Vec<_>>()[..] else {
                bail!("line {number}: expected `ID TABLE SLOT NAME`, found `{line}`");
            };
            ensure!(
                id.parse() == Ok(places.len()),
                "line {number}: expected id {}, found {id}; lines may only be appended",
                places.len()
            );
            ensure!(names.insert(name), "line {number}: {name} is listed twice");
            let slot = slot.parse().with_context(|| format!("line {number}: bad slot `{slot}`"))?;
            places.push(Place { table: table.to_owned(), slot, name: name.to_owned() });
        }
        Ok(Self(places))
    }

    /// Gives the next ids to the headers' new functions, once every pinned one is found in place.
    pub(crate) fn extend(&mut self, in_headers: &[Place]) -> Result<()> {
        for pinned in &self.0 {
            match in_headers.iter().find(|place| place.name == pinned.name) {
                Some(place) if place == pinned => {}
                Some(place) => bail!(
                    "{} is pinned to {pinned}, but the headers have moved it to {place}. The \
                     tracer must learn to tell the two layouts apart before it uses these headers",
                    pinned.name
                ),
                None => bail!(
                    "{} is pinned to {pinned}, but the headers lack it. Use headers at least as \
                     new as the list; if ROCm has dropped the function, its id must stay reserved",
                    pinned.name
                ),
            }
        }
        for place in in_headers {
            if self.id(&place.name).is_none() {
                self.0.push(place.clone());
            }
        }
        Ok(())
    }

    pub(crate) fn id(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|place| place.name == name)
    }

    pub(crate) fn render(&self) -> String {
        let mut text = String::from(
            "# Operation ids are in saved traces and in plugins: never change or remove a line.\n\
             # `cargo xtask codegen` appends new functions.\n\
             # id table slot name\n",
        );
        for (id, Place { table, slot, name }) in self.0.iter().enumerate() {
            text += &format!("{id} {table} {slot} {name}\n");
        }
        text
    }
}

impl Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "slot {} of the {} table", self.slot, self.table)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIST: &str = "0 core 0 open\n1 core 1 close\n2 amd 0 fill\n";

    fn places(places: &[(&str, usize, &str)]) -> Vec<Place> {
        let place = |&(table, slot, name): &(&str, usize, &str)| Place {
            table: table.to_owned(),
            slot,
            name: name.to_owned(),
        };
        places.iter().map(place).collect()
    }

    fn refusal(in_headers: &[(&str, usize, &str)]) -> String {
        let mut list = PinnedList::parse(LIST).unwrap();
        let error = list.extend(&places(in_headers)).unwrap_err();
        assert_eq!(list, PinnedList::parse(LIST).unwrap());
        error.to_string()
    }

    #[test]
    fn a_new_function_in_an_earlier_table_gets_the_last_id() {
        let mut list = PinnedList::parse(LIST).unwrap();
        let headers =
            [("core", 0, "open"), ("core", 1, "close"), ("core", 2, "new"), ("amd", 0, "fill")];
        list.extend(&places(&headers)).unwrap();
        assert!(list.render().ends_with(&format!("{LIST}3 core 2 new\n")));
        assert_eq!(PinnedList::parse(&list.render()).unwrap(), list);
    }

    #[test]
    fn a_move_to_another_slot_is_refused() {
        let error = refusal(&[("core", 0, "open"), ("core", 1, "new"), ("core", 2, "close")]);
        assert!(error.starts_with(
            "close is pinned to slot 1 of the core table, but the headers have moved it to slot 2"
        ));
    }

    #[test]
    fn a_move_to_another_table_is_refused() {
        let error = refusal(&[("core", 0, "open"), ("core", 1, "close"), ("image", 0, "fill")]);
        assert!(error.contains("moved it to slot 0 of the image table"));
    }

    #[test]
    fn a_dropped_or_renamed_function_is_refused() {
        let error = refusal(&[("core", 0, "open"), ("core", 1, "shut"), ("amd", 0, "fill")]);
        assert!(
            error.contains("close is pinned to slot 1 of the core table, but the headers lack")
        );
    }

    #[test]
    fn a_damaged_list_is_refused_by_line() {
        for (text, expected) in [
            ("0 core 0 open\n2 amd 0 fill\n", "line 2: expected id 1, found 2"),
            ("0 core 0 open\n1 amd 0 open\n", "line 2: open is listed twice"),
            ("# note\n0 core open\n", "line 2: expected `ID TABLE SLOT NAME`"),
            ("0 core first open\n", "line 1: bad slot `first`"),
        ] {
            let error = PinnedList::parse(text).unwrap_err().to_string();
            assert!(error.starts_with(expected), "{error}");
        }
    }
}
