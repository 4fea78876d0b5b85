//! Two reports compared by name, with noise kept apart from change.
//!
//! What is compared is the mean time of one event. Two runs show how much the events within each
//! vary, but not how much whole runs do, so the noise is the largest of a multiple of the standard
//! error and some floors. Those are low for kernels, which a GPU times, and high for what a host
//! does, where other programs and the processor's speed have a say. docs/report.md lists them.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::str::FromStr;

use rocscope_plugin::{Result, secrets};
use serde::Serialize;

use crate::report::{self, Report, Row, Times, sum};
use crate::text::table::{Table, shown};
use crate::text::units::{duration, percent, safe};
use crate::{json, untraced};

/// With fewer events than this on either side, their variation says nothing.
const FEW: u64 = 3;
const FEW_FOR_SHAPE: u64 = 8;
const GPU_FLOOR: f64 = 0.02;
const GPU_FLOOR_FOR_FEW: f64 = 0.05;
const GPU_FLOOR_NS: f64 = 500.0;
const HOST_FLOOR: f64 = 0.05;
/// Anything on the host that is shorter than this has to double.
const HOST_FLOOR_NS: f64 = 20_000.0;
const HOST_FLOOR_FOR_FEW: f64 = 0.1;
const HOST_FLOOR_FOR_FEW_NS: f64 = 1e9;
/// All of a name's events on the host together have to change by this, and by this share of the run.
const HOST_TOTAL_FLOOR_NS: f64 = 1e6;
const HOST_TOTAL_FLOOR: f64 = 0.005;
/// A change that is within the noise of few or uneven events is still pointed out if it is this large.
const WORTH_A_LOOK: f64 = 0.25;

/// A report, read from its JSON.
pub struct Saved(Report);

impl Saved {
    /// Reads what `rocscope report --json` printed, also as an editor or another shell saved it.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
            String::from_utf16_lossy(&Vec::from_iter(bytes.as_chunks().0.iter().copied().map(unit)))
        };
        let text = match bytes {
            [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
            [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
            [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8_lossy(rest).into_owned(),
        };
        let not_ours = "it is not what `rocscope report --json` prints";
        let report: Report =
            serde_json::from_str(&text).map_err(|cause| format!("{not_ours}: {cause}"))?;
        match (report.format.as_str(), report.version) {
            (report::FORMAT, ..=report::VERSION) => Ok(Self::of(report)),
            (report::FORMAT, newer) => {
                Err(format!("it is a report of version {newer}; upgrade rocscope").into())
            }
            _ => Err(not_ours.into()),
        }
    }

    /// An older report has its command as it was typed, and what went untraced only in its ledger.
    fn of(mut report: Report) -> Self {
        report.command = secrets::mask(&report.command);
        if report.untraced.is_empty() {
            report.untraced = untraced::of_saved_ledger(&report.ledger);
        }
        Self(report)
    }
}

/// What a row of a comparison is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// The run's duration, and the time of all its kernels.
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
    const ALL: [(Self, &str, &str); 6] = [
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Slower,
    Faster,
    New,
    Gone,
    Unsure,
    Same,
}

impl Display for Verdict {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.pad(["slower", "faster", "new", "gone", "unsure", "same"][*self as usize])
    }
}

/// One name in one run.
#[derive(Clone, Copy, Serialize)]
struct Side {
    count: u64,
    total_ns: u64,
    mean_ns: f64,
    median_ns: Option<u64>,
    /// The square of the mean's standard error.
    #[serde(skip)]
    variance: f64,
    /// The minimum and the quartiles, if there are enough events for them to say something.
    #[serde(skip)]
    shape: Option<[u64; 4]>,
}

impl Side {
    fn of(times: &Times, untimed: u64) -> Option<Self> {
        let count = Some(times.count.saturating_sub(untimed)).filter(|count| *count > 0)?;
        let variance = (times.deviation_ns as f64).powi(2) / count as f64;
        let shape = [times.min_ns, times.p25_ns, times.median_ns, times.p75_ns];
        let (median_ns, shape) = (Some(times.median_ns), (count >= FEW_FOR_SHAPE).then_some(shape));
        Some(Self { median_ns, variance, shape, ..Self::sum(count, times.total_ns)? })
    }

    fn sum(count: u64, total_ns: u64) -> Option<Self> {
        let mean_ns = total_ns as f64 / count as f64;
        (total_ns > 0).then_some(Self {
            count,
            total_ns,
            mean_ns,
            median_ns: None,
            variance: 0.0,
            shape: None,
        })
    }
}

#[derive(Serialize)]
struct Change {
    kind: Kind,
    name: String,
    verdict: Verdict,
    a: Option<Side>,
    b: Option<Side>,
    /// Of the mean, as a fraction of A's, as is the noise.
    change: Option<f64>,
    noise: Option<f64>,
    over_limit: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Clock {
    Gpu,
    Host,
}

/// The comparison of two runs.
#[derive(Serialize)]
pub struct Diff {
    /// A line for each thing that went untraced in either run.
    untraced: Vec<String>,
    format: &'static str,
    version: u32,
    commands: [String; 2],
    notes: Vec<String>,
    limit: Option<f64>,
    failed: bool,
    rows: Vec<Change>,
}

/// By kind and by what identifies it: its name, who timed it, and its times.
type Entries = BTreeMap<(Kind, String), (String, Clock, Side)>;

fn entries(report: &Report) -> Entries {
    let mut all = Entries::new();
    let mut add = |kind, key: &str, name: &str, clock, side: Option<Side>| {
        side.map(|side| all.insert((kind, key.to_owned()), (name.to_owned(), clock, side)));
    };
    let mut kernel_ns = 0;
    let mut uses = BTreeMap::<&str, usize>::new();
    for kernel in &report.kernels {
        *uses.entry(without_suffixes(&kernel.symbol)).or_default() += 1;
    }
    for kernel in &report.kernels {
        let key = match without_suffixes(&kernel.symbol) {
            "" => &kernel.name,
            stem if uses[stem] == 1 => stem,
            _ => &kernel.symbol,
        };
        // The runtime's own kernels move memory, which takes as long as the host's memory lets it.
        let clock = if key.starts_with(report::RUNTIME_KERNELS) { Clock::Host } else { Clock::Gpu };
        add(Kind::Kernel, key, &kernel.name, clock, Side::of(&kernel.times, kernel.untimed));
        if clock == Clock::Gpu {
            kernel_ns = sum([kernel_ns, kernel.times.total_ns]);
        }
    }
    add(Kind::Total, "kernels", "all kernels", Clock::Gpu, Side::sum(1, kernel_ns));
    add(Kind::Total, "run", "the whole run", Clock::Host, Side::sum(1, report.duration_ns));
    let tables =
        [(Kind::Copy, &report.copies), (Kind::Range, &report.ranges), (Kind::Call, &report.calls)];
    for (kind, rows) in tables {
        for Row { name, times, untimed, gpu_ns, .. } in rows {
            add(kind, name, name, Clock::Host, Side::of(times, *untimed));
            add(Kind::RangeGpu, name, name, Clock::Host, Side::sum(times.count.max(1), *gpu_ns));
        }
    }
    all
}

/// A compiler's suffix, such as `.intern.HASH`, changes from one build of a kernel to the next.
fn without_suffixes(symbol: &str) -> &str {
    match symbol.split_once('.') {
        Some((mangled, _)) if symbol.starts_with("_Z") => mangled,
        _ => symbol,
    }
}

/// How far apart two means may be by chance, as far as their events' variation tells.
fn chance_ns(clock: Clock, a: &Side, b: &Side) -> f64 {
    let count = a.count.min(b.count);
    // Three standard errors, widened for small samples about as Student's t is.
    let errors = if count < FEW { 3.0 } else { 3.0 + 16.0 / (count - 1) as f64 };
    let by_variance = errors * (a.variance + b.variance).sqrt();
    // One kernel on problems of several sizes varies much, but not by chance. Then the two runs'
    // distributions have one shape, and the noise is how far they depart from that.
    let shapes = a.shape.zip(b.shape).filter(|_| clock == Clock::Gpu && a.count == b.count);
    let by_shape = shapes.map(|(before, after)| {
        let ratios =
            before.into_iter().zip(after).map(|(one, other)| other as f64 / one.max(1) as f64);
        3.0 * ratios.map(|ratio| (ratio * a.mean_ns - b.mean_ns).abs()).fold(0.0, f64::max)
    });
    by_shape.map_or(by_variance, |by_shape| by_shape.min(by_variance))
}

/// The verdict, and the noise in nanoseconds.
fn judge(
    kind: Kind,
    clock: Clock,
    [a, b]: [&Side; 2],
    chance_ns: f64,
    run_ns: u64,
) -> (Verdict, f64) {
    let count = a.count.min(b.count);
    let is_few = count < FEW;
    let total_floor = HOST_TOTAL_FLOOR_NS.max(HOST_TOTAL_FLOOR * run_ns as f64) / count as f64;
    let floor = match (clock, is_few) {
        (Clock::Gpu, false) => GPU_FLOOR_NS.max(GPU_FLOOR * a.mean_ns),
        (Clock::Gpu, true) => GPU_FLOOR_NS.max(GPU_FLOOR_FOR_FEW * a.mean_ns),
        (Clock::Host, true) => HOST_FLOOR_FOR_FEW_NS.max(HOST_FLOOR_FOR_FEW * a.mean_ns),
        (Clock::Host, false) if kind == Kind::RangeGpu => total_floor.max(HOST_FLOOR * a.mean_ns),
        (Clock::Host, false) => {
            let shorter = a.mean_ns.min(b.mean_ns);
            total_floor.max(HOST_FLOOR * a.mean_ns).max(HOST_FLOOR_NS.min(shorter))
        }
    };
    let noise = floor.max(chance_ns);
    let change = b.mean_ns - a.mean_ns;
    // A few events that the scheduler held up move the mean, and leave the median.
    let median_follows = a.median_ns.zip(b.median_ns).is_none_or(|(a, b)| {
        clock == Clock::Gpu || (b as f64 - a as f64) * change.signum() > floor / 2.0
    });
    let is_large =
        change.abs() > (WORTH_A_LOOK * a.mean_ns).max(if is_few { total_floor } else { floor });
    let verdict = match (change.abs() > noise, median_follows) {
        (true, true) if change > 0.0 => Verdict::Slower,
        (true, true) => Verdict::Faster,
        (true, false) => Verdict::Unsure,
        (false, _) if is_large => Verdict::Unsure,
        (false, _) => Verdict::Same,
    };
    (verdict, noise)
}

impl Diff {
    /// Compares these kinds, or all if none is given. `limit` is the fraction by which something may
    /// get slower without failing.
    pub fn new(Saved(a): &Saved, Saved(b): &Saved, kinds: &[Kind], limit: Option<f64>) -> Self {
        let (mut before, after) = (entries(a), entries(b));
        let mut pairs = Vec::from_iter(after.into_iter().map(|(key, (name, clock, side))| {
            let earlier = before.remove(&key).map(|(.., side)| side);
            (key.0, name, clock, earlier, Some(side))
        }));
        pairs.extend(
            before
                .into_iter()
                .map(|(key, (name, clock, side))| (key.0, name, clock, Some(side), None)),
        );
        let of_kernels = pairs
            .iter()
            .filter(|(kind, _, clock, ..)| (*kind, *clock) == (Kind::Kernel, Clock::Gpu));
        let of_kernels = of_kernels.filter_map(|(.., a, b)| {
            a.zip(*b).map(|(a, b)| a.count.min(b.count) as f64 * chance_ns(Clock::Gpu, &a, &b))
        });
        let total_chance_ns = of_kernels.fold(0.0, f64::hypot);
        pairs.retain(|(kind, ..)| kinds.is_empty() || kinds.contains(kind));
        let run_ns = a.duration_ns;
        let mut rows = Vec::from_iter(pairs.into_iter().map(|(kind, name, clock, a, b)| {
            let (verdict, change, noise) = match a.zip(b) {
                Some((a, b)) => {
                    let is_total = (kind, clock) == (Kind::Total, Clock::Gpu);
                    let chance_ns =
                        if is_total { total_chance_ns } else { chance_ns(clock, &a, &b) };
                    let (verdict, noise) = judge(kind, clock, [&a, &b], chance_ns, run_ns);
                    (verdict, Some((b.mean_ns - a.mean_ns) / a.mean_ns), Some(noise / a.mean_ns))
                }
                None => (if a.is_some() { Verdict::Gone } else { Verdict::New }, None, None),
            };
            let is_over = change.zip(limit).is_some_and(|(change, limit)| change > limit);
            let over_limit = verdict == Verdict::Slower && is_over;
            Change { kind, name, verdict, a, b, change, noise, over_limit }
        }));
        rows.sort_by_key(|row| {
            let [a, b] = [row.a, row.b].map(|side| side.map_or(0, |side| side.total_ns));
            (row.kind, !row.over_limit, row.verdict, std::cmp::Reverse(a.abs_diff(b)))
        });
        let is_lossy = |report: &Report| report.ledger.iter().any(|account| account.dropped > 0);
        let notes = [
            (a.hardware != b.hardware, "The runs had different GPUs."),
            (
                a.processes.len() != b.processes.len(),
                "The runs had different numbers of processes.",
            ),
            (a.simulated || b.simulated, "GPUs were simulated, so kernels' times are made up."),
            (is_lossy(a) || is_lossy(b), "Events were dropped; `rocscope report` says which."),
        ];
        let lines_of = |label: &str, report: &Report| {
            Vec::from_iter(report.untraced.iter().map(|each| format!("{label}: {}", each.line())))
        };
        let untraced = [lines_of("A", a), lines_of("B", b)].concat();
        let cannot_pass = limit.is_some() && !untraced.is_empty();
        Self {
            untraced,
            format: "rocscope-diff",
            version: 1,
            commands: [a.command.clone(), b.command.clone()],
            notes: notes
                .iter()
                .filter(|(applies, _)| *applies)
                .map(|(_, note)| (*note).into())
                .collect(),
            limit,
            failed: cannot_pass || rows.iter().any(|row| row.over_limit),
            rows,
        }
    }

    /// Whether something got slower by more than the limit, or may have done so untraced.
    pub fn has_failed(&self) -> bool {
        self.failed
    }

    /// Every row, in the shape that docs/report.md gives.
    pub fn json(&self) -> Result<String> {
        json::to_line(self)
    }

    /// What changed, with this many rows in each table. With none, also what did not change.
    pub fn text(&self, top: Option<usize>) -> String {
        let [a, b] = self.commands.each_ref().map(|command| safe(command, 110));
        let notes = String::from_iter(self.notes.iter().map(|note| format!("{note}\n")));
        let untraced = self.untraced.iter().map(|line| safe(line, usize::MAX) + "\n");
        let mut sections = vec![String::from_iter(untraced), format!("A: {a}\nB: {b}\n{notes}")];
        sections.extend(Kind::ALL.iter().map(|(kind, _, title)| self.table(*kind, title, top)));

        let verdicts = {
            use Verdict::*;
            [Slower, Faster, New, Gone, Unsure, Same]
        };
        let counts = verdicts.map(|verdict| {
            format!("{} {verdict}", self.rows.iter().filter(|row| row.verdict == verdict).count())
        });
        let outcome = self.limit.map(percent).map(|limit| {
            match self.rows.iter().filter(|row| row.over_limit).count() {
                0 if self.failed => {
                    "Failed: not all work was traced, so some may have got slower unseen.\n"
                        .to_owned()
                }
                0 => format!("Passed: nothing got slower by more than {limit}.\n"),
                over => format!("Failed: {over} got slower by more than {limit}.\n"),
            }
        });
        sections.push(format!("{}.\n{}", counts.join(", "), outcome.unwrap_or_default()));
        sections.retain(|section| !section.is_empty());
        sections.join("\n")
    }

    fn table(&self, kind: Kind, title: &str, top: Option<usize>) -> String {
        let count = |side: Option<Side>| side.map(|side| side.count);
        let is_news = |row: &Change| row.verdict != Verdict::Same || count(row.a) != count(row.b);
        let is_shown = |row: &&Change| top.is_none() || kind == Kind::Total || is_news(row);
        let rows = Vec::from_iter(self.rows.iter().filter(|row| row.kind == kind).filter(is_shown));
        let headers = ["count A", "count B", "mean A", "mean B", "change", "noise"];
        let mut table = Table::new(title, &headers);
        let over = rows.iter().filter(|row| row.over_limit).count();
        let (top, rest) = rows.split_at(shown(rows.len(), top.unwrap_or(usize::MAX).max(over)));
        for row in top {
            let sides = [row.a, row.b];
            let cells = sides.map(|side| side.map(|side| side.count.to_string())).into_iter();
            let cells = cells
                .chain(sides.map(|side| side.map(|side| duration(side.mean_ns.round() as u64))));
            let change = row.change.map(|change| format!("{:+.1}%", 100.0 * change));
            let cells =
                cells.chain([change, row.noise.map(|noise| format!("±{}", percent(noise)))]);
            table.row(&row.name, cells.map(|cell| cell.unwrap_or_else(|| "-".to_owned())));
            table.remark(format!(
                "{}{}",
                row.verdict,
                if row.over_limit { ", over the limit" } else { "" }
            ));
        }
        table.more(rest.len(), []);
        table.render()
    }
}
