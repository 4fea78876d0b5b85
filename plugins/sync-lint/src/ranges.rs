//! An id for each place among the nested ranges, to serve as an external id.

use std::collections::HashMap;

/// The places seen so far. Id 0 is the place outside any range.
#[derive(Default)]
pub(crate) struct Ranges {
    /// By the place around it and its own name.
    ids: HashMap<(u64, String), u64>,
    /// By id, from 1.
    paths: Vec<String>,
}

impl Ranges {
    /// The id of the range with this message, inside the place `outer`.
    pub(crate) fn id_of(&mut self, outer: u64, message: &str) -> u64 {
        *self.ids.entry((outer, without_numbers(message))).or_insert_with_key(|(_, name)| {
            self.paths.push(match outer {
                0 => name.clone(),
                _ => format!("{} > {name}", self.paths[outer as usize - 1]),
            });
            self.paths.len() as u64
        })
    }

    pub(crate) fn describe(&self, id: u64) -> String {
        match id {
            0 => "outside any range".to_owned(),
            _ => format!("in {:?}", self.paths[id as usize - 1]),
        }
    }
}

/// `step 9` and `step 10` are turns of one loop, so both become `step #`.
fn without_numbers(message: &str) -> String {
    let mut name = String::new();
    for character in message.chars() {
        if !character.is_ascii_digit() {
            name.push(character);
        } else if !name.ends_with('#') {
            name.push('#');
        }
    }
    name
}
