//! `-i`: flags from rocprofv3's JSON or YAML file, and back into one for `--output-config`.
//!
//! The file has a list `jobs`, and a job has a key for each flag. A job is turned into words of a
//! command line, so whatever a flag can do or refuse, its key can too.

use std::ffi::OsString;
use std::io::Read;
use std::path::Path;

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command};
use serde_json::{Map, Value};

use crate::Misuse;
use crate::switch::{self, Switch};

const MAX_BYTES: u64 = 1 << 20;

/// rocprofv3's published schema has this key for `--hsa-finalizer-trace`.
const MISSPELT_KEY: (&str, &str) = ("hsa-finalize-trace", "hsa-finalizer-trace");

/// Flags that say nothing about a job.
const NOT_KEYS: [&str; 4] = ["input", "for", "help", "version"];

/// Flags by their keys.
pub(crate) type Job = Map<String, Value>;

/// The file's jobs, of which there is at least one.
pub(crate) fn read(path: &Path) -> Result<Vec<Job>, Misuse> {
    let read = || {
        let mut bytes = Vec::new();
        let file = std::fs::File::open(path);
        file.and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| format!("cannot be read: {error}; check the path"))?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err("is larger than 1 MiB; give a JSON or YAML file of options".to_owned());
        }
        let is_json = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json"));
        jobs(&decode(&bytes), is_json)
    };
    read().map_err(|cause| Misuse(format!("the input file {path:?} {cause}")))
}

/// UTF-8 or UTF-16, with or without a byte order mark. What is neither is taken for Latin-1.
fn decode(bytes: &[u8]) -> String {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    let text = match bytes {
        [0xff, 0xfe, ..] | [_, 0, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, _, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8(bytes.to_vec())
            .unwrap_or_else(|_| bytes.iter().copied().map(char::from).collect()),
    };
    text.trim_start_matches('\u{feff}').to_owned()
}

fn jobs(text: &str, is_json: bool) -> Result<Vec<Job>, String> {
    // The third kind of input file has only such lines, and is no valid YAML if there are several.
    if text
        .lines()
        .any(|line| line.strip_prefix("pmc").is_some_and(|rest| rest.trim_start().starts_with(':')))
    {
        return Ok(vec![Job::from_iter([("pmc".to_owned(), Value::Bool(true))])]);
    }
    let document: Value = match is_json {
        true => {
            serde_json::from_str(text).map_err(|error| format!("is not valid JSON: {error}"))?
        }
        false => {
            serde_saphyr::from_str(text).map_err(|error| format!("is not valid YAML: {error}"))?
        }
    };
    let jobs = match document.get("jobs").unwrap_or(&document) {
        Value::Array(jobs) => jobs.iter().map(|job| job.as_object().cloned()).collect(),
        job => job.as_object().map(|job| vec![job.clone()]),
    };
    let advice = r#"has no list of jobs; write it as {"jobs": [{"kernel_trace": true}]}"#;
    jobs.filter(|jobs: &Vec<Job>| !jobs.is_empty()).ok_or_else(|| advice.to_owned())
}

/// A job as words of a command line, and notes on the keys that the real one overrides.
pub(crate) fn words(
    job: &Job,
    flags: &Command,
    given: &ArgMatches,
) -> Result<(Vec<OsString>, Vec<String>), String> {
    let (mut words, mut notes) = (Vec::new(), Vec::new());
    for (key, value) in job {
        let name = key.trim().replace('_', "-");
        let name = if name == MISSPELT_KEY.0 { MISSPELT_KEY.1 } else { &name };
        let flag = keyed_flags(flags).find(|(long, _)| *long == name).map(|(_, flag)| flag);
        let flag = flag.ok_or_else(|| {
            format!("there is no option {key:?}; keys are the long flags of `rocscope run --help`")
        })?;
        let own = flag_words(name, flag, value).map_err(|cause| format!("{key} {cause}"))?;
        if given.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine) {
            notes.push(format!("--{name} on the command line goes before the input file's {key}"));
        } else {
            words.extend(own.into_iter().map(OsString::from));
        }
    }
    Ok((words, notes))
}

fn flag_words(name: &str, flag: &Arg, value: &Value) -> Result<Vec<String>, &'static str> {
    let text = match value {
        Value::Null => return Ok(Vec::new()),
        Value::Array(items) => {
            let each = items.iter().map(|item| flag_words(name, flag, item));
            return Ok(each.collect::<Result<Vec<_>, _>>()?.concat());
        }
        Value::Object(_) => return Err("has keys of its own; give a value or a list"),
        Value::String(text) if text.trim().is_empty() => return Ok(Vec::new()),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    let may_be_bare = flag.get_num_args().is_some_and(|count| count.min_values() == 0);
    let is_bare =
        !flag.get_action().takes_values() || value.is_boolean() && may_be_bare && !flag.is_switch();
    Ok(match is_bare {
        true => {
            let is_on = switch::read(&text).ok_or("is on or off; give true or false")?;
            is_on.then(|| format!("--{name}")).into_iter().collect()
        }
        false if name == "output-format" => text
            .split([' ', ','])
            .filter(|word| !word.is_empty())
            .map(|word| format!("--{name}={word}"))
            .collect(),
        false => vec![format!("--{name}={text}")],
    })
}

/// The job that gives these flags again.
pub(crate) fn job_of(flags: &Command, given: &ArgMatches) -> Job {
    let entry = |(name, flag): (&str, &Arg)| {
        let words = given.get_raw(flag.get_id().as_str())?.map(|word| word.to_string_lossy());
        let is_on_or_off = flag.is_switch() || !flag.get_action().takes_values();
        let mut values: Vec<Value> = words
            .map(|word| if is_on_or_off { switch::read(&word).into() } else { word.into() })
            .collect();
        let is_list = matches!(flag.get_action(), clap::ArgAction::Append);
        Some((name.replace('-', "_"), if is_list { values.into() } else { values.pop()? }))
    };
    keyed_flags(flags).filter_map(entry).collect()
}

fn keyed_flags(flags: &Command) -> impl Iterator<Item = (&str, &Arg)> {
    let named = flags.get_arguments().filter_map(|flag| Some((flag.get_long()?, flag)));
    named.filter(|(name, _)| !NOT_KEYS.contains(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let json = "{\r\n\t\"jobs\": [{\"stats\": true, \"output_file\": \"größe\"}]\r\n}  \r\n";
        let yaml = "# größe\r\nbase: &base\r\n  stats: True \r\njobs:\r\n- <<: *base\r\n  output_file: größe\r\n\r\n";
        let expected = serde_json::json!([{"stats": true, "output_file": "größe"}]);
        for (text, is_json) in [(json, true), (json, false), (yaml, false)] {
            let marked = format!("\u{feff}{text}");
            let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| -> Vec<u8> {
                text.encode_utf16().flat_map(bytes).collect()
            };
            for bytes in [
                text.into(),
                marked.clone().into(),
                utf16(text, u16::to_le_bytes),
                utf16(&marked, u16::to_le_bytes),
                utf16(&marked, u16::to_be_bytes),
                text.chars().map(|character| character as u8).collect(),
            ] {
                assert_eq!(Value::from(jobs(&decode(&bytes), is_json).unwrap()), expected);
            }
        }
    }

    #[test]
    fn aliases_and_nesting_cannot_run_away() {
        let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
        let laughs = "a0: &a0 [x]\n".to_owned() + &(1..30).map(level).collect::<String>();
        assert!(jobs(&laughs, false).is_err());
        assert!([true, false].iter().all(|is_json| jobs(&"[".repeat(100_000), *is_json).is_err()));
    }
}
