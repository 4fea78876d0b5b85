//! The kinds of row that a comparison has, which `--only` chooses among.

use std::str::FromStr;

use serde::Serialize;

/// What a row of a comparison is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// A step, the whole run, and the time of all kernels.
    Total,
    /// A kernel.
    Kernel,
    /// The copies in one direction.
    Copy,
    /// A range's time on the host.
    Range,
    /// The GPU time of what was launched in a range.
    RangeGpu,
    /// A HIP or HSA function.
    Call,
}

impl Kind {
    /// Each, with its name and its table's title.
    pub(super) const ALL: [(Self, &str, &str); 6] = [
        (Self::Total, "total", "Totals"),
        (Self::Kernel, "kernel", "Kernels"),
        (Self::Copy, "copy", "Copies"),
        (Self::Range, "range", "Ranges, host time"),
        (Self::RangeGpu, "range-gpu", "Ranges, GPU time"),
        (Self::Call, "call", "Calls"),
    ];
}

impl FromStr for Kind {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let is_named = |(_, known, title): &&(Self, &str, &str)| {
            let plural = title.split(',').next().unwrap_or(title);
            [*known, plural].iter().any(|form| form.eq_ignore_ascii_case(name.trim()))
        };
        let names = || Self::ALL.map(|(_, name, _)| name).join(", ");
        let found = Self::ALL.iter().find(is_named).map(|(kind, ..)| *kind);
        found.ok_or_else(|| format!("the kinds are {}", names()))
    }
}
