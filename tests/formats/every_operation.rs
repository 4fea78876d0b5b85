//! Every operation of every domain, fed to every format and to the report.
//!
//! The records are made up, so that a new operation is covered on the day when it gets its number.
//! Each starts at a time of its own, by which it is found again in the output.

use std::collections::BTreeSet;
use std::fs;

use rocscope_export_kit::Event;
use rocscope_plugin::OwnedRecord;
use rocscope_plugin::description::Section;
use rocscope_plugin::prelude::*;
use rocscope_plugin::testing::Harness;

use crate::readers::Reader;

const FIRST_START_NS: u64 = 7_000_000_000;
const STEP_NS: u64 = 1000;

/// A record of each operation that is not a definition.
fn records() -> Vec<OwnedRecord> {
    let operations = Domain::ALL.iter().flat_map(|domain| domain.operations());
    let records = (1..).zip(operations).map(|(id, operation)| {
        let start = FIRST_START_NS + id * STEP_NS;
        let record = OwnedRecord::new(operation).with_thread(1).with_correlation_id(id);
        record.with_times(start, start + 1)
    });
    records.filter(|record| Event::of(record.as_record()) != Some(Event::Definition)).collect()
}

fn fed<P: Plugin>(options: &[(&str, &str)]) -> (Harness<P>, String) {
    let harness = Harness::<P>::start(options).unwrap();
    for record in records() {
        harness.event(record);
    }
    let printed = harness.finish().unwrap();
    (harness, printed)
}

fn exported<P: Plugin>() -> Harness<P> {
    let (harness, printed) = fed(&[("name", "x")]);
    assert_eq!(printed, "");
    harness
}

/// Asserts that the output has the start of each record whose operation it is meant to show.
#[track_caller]
fn assert_shown(output: &str, is_meant: impl Fn(Operation) -> bool) {
    let words = output.split(|character: char| !character.is_ascii_digit());
    let numbers: BTreeSet<u64> = words.filter_map(|word| word.parse().ok()).collect();
    let records = records();
    let meant = records.iter().map(OwnedRecord::as_record).filter(|it| is_meant(it.operation()));
    let (found, missing): (Vec<Record<'_>>, Vec<Record<'_>>) =
        meant.partition(|record| numbers.contains(&record.start_ns()));
    let missing = Vec::from_iter(missing.into_iter().map(Record::operation));
    assert!(missing.is_empty(), "the format leaves out {missing:?}");
    assert!(found.len() > 800, "only {} operations were fed", found.len());
}

#[test]
fn csv_has_every_operation_that_has_a_file() {
    let harness = exported::<rocscope_csv::Csv>();
    let mut output = String::new();
    for file in fs::read_dir(harness.output_folder()).unwrap() {
        let text = fs::read_to_string(file.unwrap().path()).unwrap();
        // The reader refuses a row that is not as wide as its header.
        csv::Reader::from_reader(text.as_bytes()).records().for_each(|row| drop(row.unwrap()));
        output += &text;
    }
    // rocprofv3 has no file for plugins' events or for pauses.
    assert_shown(&output, |it| !matches!(it.domain(), Domain::Plugin | Domain::System));
}

#[test]
fn json_has_every_operation() {
    let harness = exported::<rocscope_json::Json>();
    let text = fs::read_to_string(harness.output_folder().join("x_results.json")).unwrap();
    let document: serde_json::Value = serde_json::from_str(&text).unwrap();
    let tool = &document["rocprofiler-sdk-tool"][0];
    assert_shown(&format!("{} {}", tool["buffer_records"], tool["rocscope"]), |_| true);
}

#[test]
fn perfetto_has_every_operation() {
    let harness = exported::<rocscope_perfetto::Perfetto>();
    let queries = ["select ts from slice where category is not null", "select ts from counter"];
    let rows = Reader::Perfetto.ask(&harness.output_folder().join("x_results.pftrace"), &queries);
    assert_shown(&format!("{rows:?}"), |_| true);
}

#[test]
fn rocpd_has_every_operation() {
    let harness = exported::<rocscope_rocpd::Rocpd>();
    let queries = [
        "select start from rocpd_region",
        "select timestamp from rocpd_sample",
        "select start from rocpd_kernel_dispatch",
        "select start from rocpd_memory_copy",
        "select start from rocpd_memory_allocate",
        "select start from rocpd_hip_event",
        "select start from graph_launches",
    ];
    let rows = Reader::Sqlite.ask(&harness.output_folder().join("x_results.db"), &queries);
    assert_shown(&format!("{rows:?}"), |_| true);
}

#[test]
fn otf2_has_every_operation() {
    let harness = exported::<rocscope_otf2::Otf2>();
    let slices = crate::otf2::slices(&harness.output_folder().join("x_results.otf2"));
    assert_shown(&format!("{:?}", Vec::from_iter(slices.iter().map(|it| it.start))), |_| true);
}

#[test]
fn parquet_has_every_operation() {
    let harness = exported::<rocscope_parquet::Parquet>();
    let folder = harness.output_folder().join("x_results.parquet");
    let files = format!("{}/*/*/*.parquet", folder.display());
    let query = format!("select start_ns from read_parquet('{files}', union_by_name = true)");
    assert_shown(&format!("{:?}", Reader::DuckDb.ask(&folder, &[&query])), |_| true);
}

#[test]
fn the_statistics_count_every_operation_of_their_sections() {
    let (harness, _) = fed::<rocscope_csv::Csv>(&[("name", "x"), ("stats-only", "yes")]);
    let path = harness.output_folder().join("x_domain_stats.csv");
    let mut reader = csv::Reader::from_path(path).unwrap();
    let counted: usize =
        reader.records().map(|row| row.unwrap()[1].parse::<usize>().unwrap()).sum();
    let sections = records().into_iter().filter_map(|it| Section::of(it.as_record().operation()));
    assert_eq!(counted, sections.filter(|section| section.has_statistics).count());
}

#[test]
fn the_report_counts_every_operation_and_names_every_call() {
    let (_, printed) = fed::<rocscope_summary::Summary>(&[("json", "yes")]);
    let report: serde_json::Value = serde_json::from_str(&printed).unwrap();
    let records = records();
    let of_kind = |is_wanted: fn(Event) -> bool| {
        let records = records.iter().map(OwnedRecord::as_record);
        records.filter(move |record| is_wanted(Event::of(*record).unwrap()))
    };
    assert_eq!(
        report["events"],
        of_kind(|event| !matches!(event, Event::Recording | Event::Fault)).count()
    );

    let rows = report["calls"].as_array().unwrap().iter();
    let named: BTreeSet<&str> = rows.map(|row| row["name"].as_str().unwrap()).collect();
    let calls = of_kind(|event| event == Event::Call).map(|call| call.operation().name());
    assert_eq!(named, calls.collect());
}

#[test]
fn a_record_of_a_newer_operation_is_left_out_with_a_warning() {
    let harness = Harness::<rocscope_json::Json>::start(&[("name", "x")]).unwrap();
    harness.event(OwnedRecord::new(Operation::new(Domain::Memory, 1000)));
    let printed = harness.finish().unwrap();
    assert!(printed.contains("operations that it does not know (1)"), "{printed}");
}
