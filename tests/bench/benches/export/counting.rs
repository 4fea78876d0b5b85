//! How many events the files of an export hold, by a reading that shares no code with the exporters.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use rocscope_tests::{CommandExt, set_up};

const SQL_SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../readers/sql.py");

pub(crate) fn csv(folder: &Path) -> Result<u64> {
    let rows = |file: PathBuf| Ok(count_lines(&file, "")? - 1);
    find(folder, "_trace.csv")?.into_iter().map(rows).sum()
}

pub(crate) fn json(folder: &Path) -> Result<u64> {
    count_lines(&only(folder, ".json")?, r#""start_timestamp""#)
}

/// Each event is an enter and a leave.
pub(crate) fn otf2(folder: &Path) -> Result<u64> {
    let mut print = Command::new(set_up("otf2-print"));
    let definitions = print.arg("--show-global-defs").arg(only(folder, ".otf2")?).run().success();
    let counts = definitions.stdout.split("# Events: ").skip(1);
    let counts = counts.map(|rest| rest.split(',').next().unwrap_or_default().parse::<u64>());
    Ok(counts.sum::<Result<u64, _>>()? / 2)
}

pub(crate) fn rocpd(folder: &Path) -> Result<u64> {
    let tables = ["region", "kernel_dispatch", "memory_copy", "memory_allocate"];
    count_rows("sqlite", &only(folder, ".db")?, &tables.map(|table| format!("rocpd_{table}")))
}

pub(crate) fn parquet(folder: &Path) -> Result<u64> {
    let tables = ["calls", "markers", "kernels", "copies", "allocations"];
    count_rows("duckdb", &only(folder, ".parquet")?, &tables.map(String::from))
}

/// The events of rocprofv3's categories, which are the first seven. An end has no category.
pub(crate) fn pftrace(folder: &Path) -> Result<u64> {
    const TRACK_EVENT: u64 = 11;
    const CATEGORY_IID: u64 = 3;
    let mut file = BufReader::with_capacity(1 << 20, File::open(only(folder, ".pftrace")?)?);
    let (mut packet, mut events) = (Vec::new(), 0);
    while varint(&mut file).is_some() {
        packet.resize(varint(&mut file).context("a packet has no length")? as usize, 0);
        file.read_exact(&mut packet)?;
        let category = field(&packet, TRACK_EVENT).and_then(|(_, it)| field(it, CATEGORY_IID));
        events += u64::from(matches!(category, Some((1..=7, _))));
    }
    Ok(events)
}

/// A message's field with this number: its value or its length, and its bytes.
fn field(mut message: &[u8], wanted: u64) -> Option<(u64, &[u8])> {
    const VARINT: u64 = 0;
    const DELIMITED: u64 = 2;
    loop {
        let key = varint(&mut message)?;
        let (value, length) = match key & 7 {
            VARINT => (varint(&mut message)?, 0),
            DELIMITED => varint(&mut message).map(|length| (length, length as usize))?,
            _ => (0, 8),
        };
        let bytes = message.split_off(..length)?;
        if key >> 3 == wanted {
            return Some((value, bytes));
        }
    }
}

fn varint(from: &mut impl BufRead) -> Option<u64> {
    let mut number = 0;
    for (shift, byte) in (0..64).step_by(7).zip(from.bytes().map_while(Result::ok)) {
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

fn count_lines(file: &Path, containing: &str) -> Result<u64> {
    let lines = BufReader::with_capacity(1 << 20, File::open(file)?).lines();
    lines.map(|line| Ok(u64::from(line?.contains(containing)))).sum()
}

fn count_rows(engine: &str, path: &Path, tables: &[String]) -> Result<u64> {
    let mut command = Command::new(set_up("python"));
    command.env("PYTHONPATH", set_up("duckdb")).args([SQL_SCRIPT, engine]).arg(path);
    command.args(tables.iter().map(|table| format!("select count(*) from {table}")));
    let answers = command.run_within(Duration::from_secs(600)).success().stdout;
    Ok(serde_json::from_str::<Vec<[[u64; 1]; 1]>>(&answers)?.iter().map(|[[rows]]| rows).sum())
}

fn only(folder: &Path, ending: &str) -> Result<PathBuf> {
    find(folder, ending)?.pop().with_context(|| format!("the export has no {ending}"))
}

/// The outermost files and folders whose names end so.
fn find(path: &Path, ending: &str) -> Result<Vec<PathBuf>> {
    if path.to_string_lossy().ends_with(ending) {
        return Ok(vec![path.to_owned()]);
    }
    let mut found = Vec::new();
    if path.is_dir() {
        for entry in path.read_dir()? {
            found.extend(find(&entry?.path(), ending)?);
        }
    }
    Ok(found)
}
