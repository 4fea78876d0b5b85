//! rocprofv3's switches: flags that are on when given bare, and may be followed by yes or no.

use clap::Arg;

/// How the help shows a switch's value, and what tells a switch from other flags.
const VALUE_NAME: &str = "BOOL";

pub(crate) trait Switch {
    /// Makes this flag a switch. Its field is an `Option<bool>`.
    fn switch(self) -> Self;

    fn is_switch(&self) -> bool;
}

impl Switch for Arg {
    fn switch(self) -> Self {
        let advice = "give yes or no; if this is the program, put -- before it";
        self.value_name(VALUE_NAME)
            .num_args(0..=1)
            .default_missing_value("yes")
            .value_parser(move |word: &str| read(word).ok_or(advice))
    }

    fn is_switch(&self) -> bool {
        self.get_value_names().is_some_and(|names| names == [VALUE_NAME])
    }
}

/// What a word for yes or no means.
pub(crate) fn read(word: &str) -> Option<bool> {
    match word.trim().to_lowercase().as_str() {
        "y" | "yes" | "t" | "true" | "on" | "1" => Some(true),
        "n" | "no" | "f" | "false" | "off" | "0" => Some(false),
        _ => None,
    }
}

pub(crate) fn is_on(switch: Option<bool>) -> bool {
    switch == Some(true)
}
