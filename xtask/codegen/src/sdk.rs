//! Writes the layouts in which rocprofiler-sdk's clients expect each function's arguments.
//!
//! A client reads a C struct with one member for each parameter. Each table becomes one string, which
//! costs the library no relocations, with a line for each function:
//!
//! ```text
//! SLOT OPERATION NAME:OFFSET:BYTES[:text|:stream] ...
//! ```

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::functions::Function;
use crate::headers::Headers;
use crate::runtime::Runtime;

/// RCCL's exports that are in no table of its own have no number in the SDK.
const UNKNOWN_TO_SDK: &str = "other";

pub(crate) fn lists(
    runtime: &Runtime,
    include: &[PathBuf],
    headers: &Headers,
    functions: &[Function],
) -> Result<String> {
    let header = runtime.sdk_header.map(|header| read(include, header)).transpose()?;
    let members = members(&header.unwrap_or_default());
    let mut text = String::new();
    for table in runtime.tables.iter().filter(|table| table.name != UNKNOWN_TO_SDK) {
        text += &format!("\npub(crate) const {}: &str = \"\\\n", table.name.to_uppercase());
        for function in functions.iter().filter(|function| function.place.table == table.name) {
            let names = members.get(&function.place.name).map(Vec::as_slice);
            text += &line(headers, function, names).context(function.place.name.clone())?;
        }
        text += "\";\n";
    }
    Ok(text)
}

fn read(include: &[PathBuf], header: &str) -> Result<String> {
    let found = include.iter().find_map(|folder| fs::read_to_string(folder.join(header)).ok());
    found.with_context(|| format!("no folder of --headers has {header}; add one that does"))
}

/// `sdk_names` are missing for a function that is newer than the SDK's header.
fn line(headers: &Headers, function: &Function, sdk_names: Option<&[String]>) -> Result<String> {
    let arguments = &function.signature.arguments;
    let names = sdk_names.unwrap_or(&function.c_names);
    ensure!(names.len() == arguments.len(), "the SDK's header gives it the arguments {names:?}");
    let mut line = format!("{} {}", function.place.slot, function.id);
    let mut end = 0_usize;
    for (name, (_, ty)) in names.iter().zip(arguments) {
        let offset = end.next_multiple_of(headers.alignment(ty)?);
        let bytes = headers.size(ty)?;
        end = offset + bytes;
        let role = match ty.spell_in_c().as_str() {
            "const char*" => ":text",
            "hipStream_t" => ":stream",
            _ => "",
        };
        // bindgen puts an underscore after a name that is a keyword of Rust's.
        line += &format!(" {}:{offset}:{bytes}{role}", name.trim_end_matches('_'));
    }
    Ok(line + "\n")
}

/// The members of each `struct { ... } NAME;` in a header. A member that is declared twice, under a
/// condition, counts once, and the one that stands for no arguments not at all.
fn members(header: &str) -> HashMap<String, Vec<String>> {
    let lines = header.lines().filter(|line| !line.trim_start().starts_with('#'));
    let code: Vec<&str> = lines.filter_map(|line| line.split("//").next()).collect();
    let last_word = |declaration: &str| {
        let words = declaration.split(|sign: char| !sign.is_alphanumeric() && sign != '_');
        words.rev().find(|word| !word.is_empty()).map(str::to_owned)
    };
    let parse = |text: &str| {
        let (body, rest) = text.trim_start().strip_prefix('{')?.split_once('}')?;
        let mut names: Vec<String> = body.split(';').filter_map(last_word).collect();
        names.dedup();
        names.retain(|name| name != "no_args");
        Some((last_word(rest.split(';').next()?)?, names))
    };
    let code = code.join(" ");
    code.match_indices("struct").filter_map(|(at, word)| parse(&code[at + word.len()..])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_counts_once_whatever_surrounds_it() {
        let header = "
            struct
            {
                const struct shape *first; // not; these
            #if NEW
                unsigned *second;
            #else
                int *second;
            #endif
            } some;
            struct { nothing_t no_args; } none;";
        let members = members(header);
        assert_eq!(members["some"], ["first", "second"]);
        assert_eq!((members["none"].len(), members.len()), (0, 2));
    }
}
