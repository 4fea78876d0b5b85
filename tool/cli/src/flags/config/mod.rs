//! `-i`: flags from rocprofv3's JSON or YAML file, and back into one for `--output-config`.
//!
//! The file has a list `jobs`, and a job has a key for each flag. A job is turned into words of a
//! command line, so whatever a flag can do or refuse, its key can too.

mod document;
pub(crate) mod output;

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::Read;
use std::path::Path;

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command};
use regex_lite::Regex;
use rocscope_plugin::secrets;
use serde_json::{Map, Value};

use self::document::decode;
use crate::error::Misuse;
use crate::flags::switch::{self, Switch};

const MAX_BYTES: u64 = 1 << 20;
/// Every job is checked, and kept, before the first one runs.
const MAX_JOBS: usize = 1000;

/// Keys beside `jobs` that describe the file: those of `--output-config`, and an editor's.
const DESCRIPTIONS: [&str; 4] = ["rocscope", "pid", "command", "$schema"];

/// A key whose value has a YAML anchor, by which jobs can take that value.
const ANCHORED_KEY: &str = r#"([-\w.]+)["']?\s*:\s*&\S"#;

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

fn jobs(text: &str, is_json: bool) -> Result<Vec<Job>, String> {
    // rocprofv3 also takes a text file of `pmc:` lines, which is not valid YAML if it has several.
    // It becomes a job that asks for counters, so that it is refused as those are.
    let mut after_pmc = text.lines().filter_map(|line| line.strip_prefix("pmc"));
    if after_pmc.any(|rest| rest.trim_start().starts_with(':')) {
        return Ok(vec![Job::from_iter([("pmc".to_owned(), Value::from("true"))])]);
    }
    let mut document =
        if is_json { document::from_json(text)? } else { document::from_yaml(text)? };
    if let Some(keys) = document.as_object_mut()
        && let Some(jobs) = keys.remove("jobs")
    {
        refuse_unused(keys, if is_json { "" } else { text })?;
        document = jobs;
    }
    let jobs = match document {
        Value::Array(jobs) => jobs,
        job => vec![job],
    };
    if jobs.len() > MAX_JOBS {
        let count = jobs.len();
        return Err(format!(
            "has {count} jobs; give at most {MAX_JOBS}, and the rest in another file"
        ));
    }
    let jobs: Option<Vec<Job>> = jobs.iter().map(|job| job.as_object().cloned()).collect();
    let advice = r#"has no list of jobs; write it as {"jobs": [{"kernel_trace": true}]}"#;
    jobs.filter(|jobs| !jobs.is_empty()).ok_or_else(|| advice.to_owned())
}

/// Refuses a key beside `jobs` that would have no effect.
fn refuse_unused(keys: &Map<String, Value>, yaml: &str) -> Result<(), String> {
    let anchored_key = Regex::new(ANCHORED_KEY).expect("the pattern is a constant");
    let anchored = anchored_key.captures_iter(yaml).filter_map(|found| found.get(1));
    let used: HashSet<&str> = anchored.map(|key| key.as_str()).chain(DESCRIPTIONS).collect();
    match keys.keys().find(|key| !used.contains(key.as_str())) {
        Some(key) => {
            Err(format!("has the key {key:?} beside \"jobs\"; move it into each job, or remove it"))
        }
        None => Ok(()),
    }
}

/// A job as words of a command line, and notes on the keys that the real one overrides.
pub(crate) fn words(
    job: &Job,
    flags: &Command,
    given: &ArgMatches,
) -> Result<(Vec<OsString>, Vec<String>), String> {
    let mut words = Vec::new();
    let mut notes = Vec::new();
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
    // `simulate: yes` is the bare flag, and `simulate: 1` is a number of GPUs.
    let is_yes_or_no = switch::read(&text).is_some() && text.trim().parse::<u8>().is_err();
    let is_bare =
        !flag.get_action().takes_values() || is_yes_or_no && may_be_bare && !flag.is_switch();
    if is_bare {
        let is_on = switch::read(&text).ok_or("is on or off; give true or false")?;
        return Ok(if is_on { vec![format!("--{name}")] } else { Vec::new() });
    }
    if name == "output-format" {
        let formats = text.split([' ', ',']).filter(|word| !word.is_empty());
        return Ok(formats.map(|format| format!("--{name}={format}")).collect());
    }
    Ok(vec![format!("--{name}={text}")])
}

/// The job that gives these flags again, but for any secret in them, such as a plugin's token.
pub(crate) fn job_of(flags: &Command, given: &ArgMatches) -> Job {
    let entry = |(name, flag): (&str, &Arg)| {
        let words = given.get_raw(flag.get_id().as_str())?.map(|word| word.to_string_lossy());
        let is_on_or_off = flag.is_switch() || !flag.get_action().takes_values();
        let mut values: Vec<Value> = words
            .map(|word| {
                if is_on_or_off { switch::read(&word).into() } else { secrets::mask(&word).into() }
            })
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
        let yaml = "# größe\r\nbase: &base\r\n  stats: true \r\njobs:\r\n- <<: *base\r\n  output_file: größe\r\n\r\n";
        let expected = serde_json::json!([{"stats": "true", "output_file": "größe"}]);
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
    fn scalars_stay_as_they_were_typed() {
        for word in ["007", "6.10", "2024_01_15", "0x1F", "1e3", "1e999", ".inf", "+5", "no", "On"]
        {
            let yaml = format!("all: &all {{a: {word}}}\njobs:\n- <<: *all\n  b: [{word}, ~]\n");
            let expected = serde_json::json!([{"a": word, "b": [word, null]}]);
            assert_eq!(Value::from(jobs(&yaml, false).unwrap()), expected);
        }
        let json = r#"{"a": 6.10, "b": [1E3, -0, null], "c": "\" 1 true \ud83d\ude80"}"#;
        let expected =
            serde_json::json!([{"a": "6.10", "b": ["1E3", "-0", null], "c": "\" 1 true 🚀"}]);
        assert_eq!(Value::from(jobs(json, true).unwrap()), expected);
    }

    #[test]
    fn errors_are_one_line_in_the_users_terms() {
        let deep = "[".repeat(1000);
        let long = format!("[{}]", "{},".repeat(300_000));
        for (yaml, cause) in [
            ("a: 1\na: 2\n", "duplicate mapping key `a`"),
            ("a: 1\n---\na: 2\n", "single YAML document"),
            ("a: *nowhere\n", "line 1"),
            ("a: 1\n[b]: 2\n", "line 2"),
            ("~: 2\n", "line 1"),
            ("a: 1\n\tb: 2\n", "found a tab"),
            (&deep, "line 1"),
            (&long, "at most 1000 jobs"),
        ] {
            let error = jobs(yaml, false).unwrap_err();
            assert!(error.contains(cause), "{error}");
            for word in ["\n", "Options", "Policy", "from_", "deserializ", "::", "{"] {
                assert!(!error.contains(word), "{error}");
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
