//! A comparison as one page, with the two sides next to each other.

use rocscope_plugin::Result;
use serde_json::{Value, json};

use super::words::Section;
use super::{Diff, Kind, Saved};
use crate::html::diff_page;

impl Diff {
    /// The page. Its charts are of the two runs that are given, which are one of each side.
    pub fn html(&self, runs: [&Saved; 2]) -> Result<String> {
        let why = self.reasons(None);
        diff_page(json!({
            "diff": self,
            "answer": self.answer(),
            "outcome": self.outcome(),
            "tally": self.tally(),
            "labels": [self.side_label(0), self.side_label(1)],
            "why": why.as_ref().map(table),
            "kinds": Kind::ALL.map(|(kind, _, title)| (kind, title)),
            "runs": runs.map(charted),
        }))
    }
}

/// The parts of a report that the page draws.
fn charted(Saved(report): &Saved) -> Value {
    let kernels = report.kernels.iter().map(|it| (it.shown_name(), &it.times.histogram));
    let idle = report.idle.iter().map(|idle| (idle.cause, idle.total_ns));
    json!({
        "duration_ns": report.duration_ns,
        "hardware": report.hardware,
        "gpus": report.gpus,
        "idle": Vec::from_iter(idle),
        "histograms": Vec::from_iter(kernels),
        "steps": report.steps.as_ref().map(|steps| json!({
            "count": steps.count,
            "median_ns": steps.median_ns,
            "sample": steps.sample,
            "outliers": steps.outliers,
        })),
    })
}

fn table(section: &Section) -> Value {
    let lines = section.lines.iter().map(|line| {
        json!({ "lead": line.lead, "name": line.name, "cells": line.cells, "remark": line.remark })
    });
    json!({ "title": section.title, "headers": section.headers, "lines": Vec::from_iter(lines) })
}
