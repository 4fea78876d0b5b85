//! One table, laid out as rocprofv3's are, so that what reads those reads this.

use std::cmp::Reverse;
use std::fmt::{self, Display, Formatter};
use std::str::FromStr;

use rocscope_export_kit::{DomainStatistics, scientific};
use rocscope_plugin::printable;

/// A longer name sticks out, or one of 64 KiB would make every row as long.
const NAME_WIDTHS: (usize, usize) = (40, 256);
const LEAST_DOMAIN_WIDTH: usize = 12;
const NUMBER_WIDTHS: [usize; 7] = [15, 15, 15, 13, 15, 15, 15];

/// A unit's name, and the nanoseconds in it.
#[derive(Clone, Copy)]
pub(crate) struct Unit(&'static str, f64);

const UNITS: [Unit; 4] =
    [Unit("nsec", 1.0), Unit("usec", 1e3), Unit("msec", 1e6), Unit("sec", 1e9)];

impl Default for Unit {
    fn default() -> Self {
        UNITS[0]
    }
}

impl FromStr for Unit {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        UNITS.into_iter().find(|unit| unit.0 == name).ok_or("give sec, msec, usec or nsec")
    }
}

/// With no domains it shows as nothing.
pub(crate) struct Table<'a> {
    pub(crate) domains: Vec<&'a DomainStatistics>,
    /// Whether the title names the domains.
    pub(crate) is_named: bool,
    pub(crate) unit: Unit,
    pub(crate) indent: &'a str,
}

impl Display for Table<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let (indent, Unit(unit, unit_ns)) = (self.indent, self.unit);
        let mut rows = Vec::new();
        for DomainStatistics { domain, rows: named, .. } in &self.domains {
            rows.extend(named.iter().map(|(name, row)| (printable(name), domain.name, row)));
        }
        if rows.is_empty() {
            return Ok(());
        }
        rows.sort_by_key(|(.., row)| Reverse(row.total_ns));
        let total_ns = rows.iter().fold(0_u64, |sum, (.., row)| sum.saturating_add(row.total_ns));
        let names: Vec<&str> = self.domains.iter().map(|each| each.domain.name).collect();
        let longest = rows.iter().map(|(name, ..)| name.chars().count()).max().unwrap_or(0);
        let name_width = longest.clamp(NAME_WIDTHS.0, NAME_WIDTHS.1);
        let domain_width = names.iter().map(|name| name.len()).fold(LEAST_DOMAIN_WIDTH, usize::max);
        let widths = [[name_width, domain_width].as_slice(), &NUMBER_WIDTHS].concat();

        let title = if self.is_named { names.join(" + ") + " " } else { String::new() };
        write!(out, "\n{indent}ROCPROFV3 {title}SUMMARY:\n\n{indent}")?;
        let headings =
            "NAME,DOMAIN,CALLS,DURATION (*),AVERAGE (*),PERCENT (INC),MIN (*),MAX (*),STDDEV";
        for (heading, width) in headings.replace('*', unit).split(',').zip(&widths) {
            write!(out, "| {heading:^width$} ")?;
        }
        write!(out, "|\n{indent}")?;
        widths.iter().try_for_each(|width| write!(out, "|-{:-^width$}-", ""))?;
        writeln!(out, "|")?;
        for (name, domain, row) in rows {
            let time = |ns: u64| (ns as f64 / unit_ns).to_string();
            let numbers = [
                row.calls.to_string(),
                time(row.total_ns),
                scientific(row.mean_ns() / unit_ns, 3),
                format!("{:.6}", row.percent_of(total_ns)),
                time(row.min_ns),
                time(row.max_ns),
                scientific(row.deviation_ns() / unit_ns, 3),
            ];
            write!(out, "{indent}| {name:<name_width$} | {domain:<domain_width$} ")?;
            for (number, width) in numbers.iter().zip(NUMBER_WIDTHS) {
                write!(out, "| {number:>width$} ")?;
            }
            writeln!(out, "|")?;
        }
        writeln!(out)
    }
}
