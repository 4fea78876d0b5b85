//! The settings that come from the environment. One that cannot be read is an error, not a default.

use std::env::{self, VarError};

use crate::error::Misuse;

/// A variable's value, unless it is unset or empty.
pub(crate) fn text(name: &str) -> Result<Option<String>, Misuse> {
    match env::var(name) {
        Ok(value) => Ok(Some(value).filter(|value| !value.is_empty())),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(value)) => {
            Err(Misuse(format!("{name} is {value:?}, which is not UTF-8; change it or unset it")))
        }
    }
}

/// Refuses a variable that is set to anything but a whole number.
pub(crate) fn check_number(name: &str) -> Result<(), Misuse> {
    match text(name)? {
        Some(value) if value.trim().parse::<u32>().is_err() => Err(Misuse(format!(
            "{name} is {value:?}; set it to a whole number from 0, or name another variable"
        ))),
        _ => Ok(()),
    }
}
