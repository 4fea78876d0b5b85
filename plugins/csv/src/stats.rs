//! rocprofv3's `_stats` files, with its number formats.

use rocscope_export_kit::{Durations, Prefix, Statistics};
use rocscope_plugin::Result;

use crate::file::{CsvFile, quoted};

const COLUMNS: &[&str] =
    &["Name", "Calls", "TotalDurationNs", "AverageNs", "Percentage", "MinNs", "MaxNs", "StdDev"];

/// A file for each domain, and `domain_stats` with a row for each.
pub(crate) fn write(statistics: Statistics, prefix: &Prefix) -> Result<()> {
    let mut totals = Vec::new();
    for statistics in statistics.into_domains() {
        write_table(prefix, statistics.domain.file_stem, &statistics.rows)?;
        totals.push((statistics.domain.name.to_owned(), statistics.total));
    }
    if totals.is_empty() { Ok(()) } else { write_table(prefix, "domain", &totals) }
}

fn write_table(prefix: &Prefix, stem: &str, rows: &[(String, Durations)]) -> Result<()> {
    let mut file = CsvFile::create(prefix, &format!("{stem}_stats"), COLUMNS)?;
    let total_ns = rows.iter().fold(0_u64, |sum, (_, row)| sum.saturating_add(row.total_ns));
    for (name, row) in rows {
        file.cell(&quoted(name)).numbers([row.calls, row.total_ns]);
        file.cell(&nanoseconds(row.mean_ns())).cell(&percentage(row.percent_of(total_ns)));
        file.numbers([row.min_ns, row.max_ns]).cell(&nanoseconds(row.deviation_ns())).end_row()?;
    }
    file.finish()
}

fn nanoseconds(value: f64) -> String {
    if value > 0.01 { format!("{value:.6}") } else { rocscope_export_kit::scientific(value, 8) }
}

fn percentage(value: f64) -> String {
    match value {
        1.0.. => format!("{value:.2}"),
        _ if value > 0.01 => format!("{value:.4}"),
        _ => rocscope_export_kit::scientific(value, 3),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_look_as_rocprofv3_writes_them() {
        assert_eq!([0.0, 2172.5].map(nanoseconds), ["0.00000000e+00", "2172.500000"]);
        assert_eq!(
            [100.0, 1.0, 0.11481, 0.007075, 0.0].map(percentage),
            ["100.00", "1.00", "0.1148", "7.075e-03", "0.000e+00"]
        );
    }
}
