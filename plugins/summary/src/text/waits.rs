//! The text on the critical path, the collectives and the hosts' clocks.

use super::Text;
use super::table::{Table, shown};
use super::units::{bandwidth, counted, duration, percent, quoted, share, size};
use crate::report::{CriticalPath, PathKind, PathPart, sum};

/// The sentence on the path names at most this many parts, and none with less than this share.
const NAMED_PARTS: usize = 4;
const LEAST_SHARE: f64 = 0.01;
const NAMED_OFF_PATH: usize = 3;
/// A path stands for the steady steps if those are this share of it.
const MOSTLY_STEADY: f64 = 0.75;
/// The sentence's lists are shorter where the names are long.
const PARTS_CHARACTERS: usize = 150;
const OFF_PATH_CHARACTERS: usize = 70;

/// The first phrase, and as many more as fit.
fn fitting(phrases: impl Iterator<Item = String>, characters: usize) -> Vec<String> {
    let mut used = 0;
    let fits = |phrase: &String| {
        let is_first = used == 0;
        used += phrase.chars().count();
        is_first || used <= characters
    };
    phrases.take_while(fits).collect()
}

impl PathPart {
    /// Such as ``the kernel `gemm` ``. It can follow "in".
    pub(crate) fn phrase(&self) -> String {
        match (self.kind, self.name.as_deref().map(quoted)) {
            (PathKind::Host, Some(range)) => format!("host code in the range {range}"),
            (PathKind::Kernel, Some(kernel)) => format!("the kernel {kernel}"),
            (PathKind::Call, Some(call)) => call,
            _ => self.label(),
        }
    }

    fn label(&self) -> String {
        let name = self.name.as_deref().unwrap_or_default();
        match self.kind {
            PathKind::StartUp => "start-up".to_owned(),
            PathKind::Host if self.name.is_none() => "host code".to_owned(),
            PathKind::Host => format!("host code in {name}"),
            PathKind::HostFunction => "host functions".to_owned(),
            PathKind::Signal => "waits for signals".to_owned(),
            PathKind::Queued => "launch latency".to_owned(),
            PathKind::Copy => format!("copies {name}"),
            PathKind::Call | PathKind::Kernel | PathKind::Collective => name.to_owned(),
        }
    }
}

impl CriticalPath {
    /// The start-up would dwarf the rest of a short run, and has a finding of its own.
    fn after_start_up(&self) -> impl Iterator<Item = &PathPart> + Clone {
        self.parts.iter().filter(|part| part.kind != PathKind::StartUp)
    }

    /// What the path is made of, and what is not on it.
    pub(crate) fn describe(&self) -> String {
        let parts = self.after_start_up();
        let whole_ns = sum(parts.clone().map(|part| part.total_ns));
        let large = parts.filter(|part| part.total_ns as f64 >= LEAST_SHARE * whole_ns as f64);
        let in_words = |it: &PathPart| format!("{} {}", share(it.total_ns, whole_ns), it.phrase());
        let mut text = format!("The critical path of {}", duration(whole_ns));
        if whole_ns < self.duration_ns {
            text += " after start-up";
        }
        text += &match fitting(large.take(NAMED_PARTS).map(in_words), PARTS_CHARACTERS).as_slice() {
            [] => " has no large part.".to_owned(),
            named => format!(": {}.", named.join(", ")),
        };
        let off_path = self.off_path.iter().take(NAMED_OFF_PATH).map(|kernel| quoted(&kernel.name));
        let named = fitting(off_path, OFF_PATH_CHARACTERS);
        let mut off_path = named.join(", ");
        if let more @ 1.. = self.off_path.len() - named.len() {
            off_path += &format!(" and {more} more");
        }
        match self.off_path.len() {
            0 => {}
            1 => text += &format!(" {off_path} is off that path, so speeding it up gains nothing."),
            _ => {
                text +=
                    &format!(" {off_path} are off that path, so speeding them up gains nothing.")
            }
        }
        if !self.is_certain {
            text += " Some waits are not in the trace, so the path is a guess.";
        }
        text
    }
}

impl Text<'_> {
    pub(super) fn critical_path(&self) -> String {
        let Some(path) = &self.report.critical_path else { return String::new() };
        // A screen has no room for a guess.
        if path.parts.is_empty() || !path.is_certain && !self.is_detailed {
            return String::new();
        }
        let mut table = Table::new("Critical path", &["total", "share"]);
        if self.is_detailed {
            let (top, rest) = path.parts.split_at(shown(path.parts.len(), self.top));
            for part in top {
                table.row(&part.label(), [duration(part.total_ns), percent(part.share)]);
            }
            table.more(rest.len(), [duration(sum(rest.iter().map(|part| part.total_ns)))]);
        }
        let text = path.text.clone() + &self.steady_steps_hint(path).unwrap_or_default();
        self.wrapped("", &text) + &table.render_in(self.columns)
    }

    /// How to get the path of the steady steps, if much of this one is outside those.
    fn steady_steps_hint(&self, path: &CriticalPath) -> Option<String> {
        let steps = self.report.steps.as_ref()?;
        let whole_ns = sum(path.after_start_up().map(|part| part.total_ns));
        let first = steps.first_number + steps.warm_up;
        let last = (steps.first_number + steps.count).checked_sub(1)?;
        ((steps.total_ns as f64) < MOSTLY_STEADY * whole_ns as f64)
            .then(|| format!(" For the steady steps' own path, add --step {first}-{last}."))
    }

    pub(super) fn collectives(&self) -> String {
        let rows = &self.report.collectives;
        let headers = ["bytes", "ranks", "count", "bus bandwidth", "waiting", "mostly for"];
        let mut table = Table::new("Collectives", &headers);
        table.optional(&["ranks"]);
        let has_several = rows.iter().any(|row| row.communicator != rows[0].communicator);
        let (top, rest) = rows.split_at(shown(rows.len(), self.top));
        for row in top {
            let speed = row.bus_bytes_per_second.map_or_else(|| "-".to_owned(), bandwidth);
            let latest =
                row.latest_rank.map_or_else(|| "-".to_owned(), |rank| format!("rank {rank}"));
            let counts = [size(row.bytes), row.ranks.to_string(), row.count.to_string()];
            table.row(&row.name, counts.into_iter().chain([speed, duration(row.wait_ns), latest]));
            let error =
                (row.wait_error_ns > 0).then(|| format!("±{}", duration(row.wait_error_ns)));
            let communicator = has_several.then(|| format!("on {}", row.communicator));
            table.remark(Vec::from_iter(error.into_iter().chain(communicator)).join(", "));
        }
        table.more(rest.len(), []);
        table.render_in(self.columns) + &self.clocks()
    }

    fn clocks(&self) -> String {
        let clocks = &self.report.clocks;
        let Some(furthest) = clocks.iter().max_by_key(|clock| clock.offset_ns.unsigned_abs())
        else {
            return String::new();
        };
        let way = if furthest.offset_ns < 0 { "behind" } else { "ahead of" };
        let text = format!(
            "The collectives align the clocks of {} to within {}. The furthest off is {}, {} {way} {}.",
            counted(clocks.len() as u64, "more host"),
            duration(clocks.iter().map(|clock| clock.error_ns).max().unwrap_or(0)),
            quoted(&furthest.host),
            duration(furthest.offset_ns.unsigned_abs()),
            quoted(&furthest.reference_host),
        );
        self.wrapped("", &text)
    }
}
