//! The simulated hardware's own account of what it did, which owes nothing to the tracer.
//!
//! Each process writes `<pid>.tsv`: the line [`HEADER`], then a line per [`Row`], in the order
//! in which things finished. A field that does not apply is 0, or empty where it is optional.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fmt, fs, io};

use crate::Faults;

/// The first line of a journal, without its line end.
pub const HEADER: &str = "kind\tgpu\tqueue\thsa_queue\tindex\tsymbol\tgrid\tworkgroup\tbarrier\t\
                          signal\ttimed\tstart\tend\tbytes\tfalsified\treported_start\t\
                          reported_end";

/// The `symbol` of a queue's creation, if its ring is in a GPU's own memory.
pub const RING_IN_DEVICE_MEMORY: &str = "ring-in-device-memory";
/// The `symbol` of any other queue's creation.
pub const RING_IN_HOST_MEMORY: &str = "ring-in-host-memory";

macro_rules! kinds {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        /// What a row is about.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind {
            $($(#[$doc])* $variant,)*
        }

        impl Kind {
            /// Its spelling in the file.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

kinds! {
    /// An AQL queue was created, by the program or by ROCr for its own use.
    AqlQueueCreated = "aql-queue-created",
    /// A copy engine's queue was created.
    SdmaQueueCreated = "sdma-queue-created",
    /// A queue of either sort was destroyed.
    QueueDestroyed = "queue-destroyed",
    /// An injected fault took a queue off the hardware and put it back. `index` is its read index.
    QueueRemapped = "queue-remapped",
    /// A dispatch of a kernel from a code object: the program's, or HIP's `__amd_rocclr_*`.
    Kernel = "kernel",
    /// A dispatch of one of ROCr's nameless copy and fill kernels, on a queue of its own.
    RocrBlit = "rocr-blit",
    /// A barrier-AND packet.
    BarrierAnd = "barrier-and",
    /// A barrier-OR packet.
    BarrierOr = "barrier-or",
    /// AMD's barrier-value packet.
    BarrierValue = "barrier-value",
    /// AMD's packet of PM4 commands, which are not interpreted.
    Pm4 = "pm4",
    /// Any other AQL packet. It completes and does nothing.
    UnknownPacket = "unknown-packet",
    /// Bytes were copied, by a copy engine or by the dispatch with the same queue and index.
    Copy = "copy",
    /// Bytes were filled, likewise.
    Fill = "fill",
    /// The dispatch with the same queue and index made the hardware ask for scratch memory.
    ScratchRequest = "scratch-request",
    /// That dispatch ended, and the hardware gave back scratch that was for one use.
    ScratchReturn = "scratch-return",
    /// Something that hardware would have done was left undone. `symbol` says what.
    NotPerformed = "not-performed",
}

/// One thing that the hardware did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    /// What it was.
    pub kind: Kind,
    /// The GPU, from 0.
    pub gpu: u32,
    /// The queue, numbered from 1 in order of creation. A number is never reused.
    pub queue: u64,
    /// For an AQL packet, the `id` in its queue's `hsa_queue_t`.
    pub hsa_queue: Option<u64>,
    /// An AQL packet's index in its queue.
    pub index: Option<u64>,
    /// A kernel's symbol: mangled, and without `.kd`. For a new queue, where its ring is.
    pub symbol: String,
    /// A dispatch's grid, in work-items.
    pub grid: [u32; 3],
    /// A dispatch's workgroup, in work-items.
    pub workgroup: [u32; 3],
    /// Whether the packet had the barrier bit.
    pub barrier: bool,
    /// Whether the packet had a completion signal.
    pub signal: bool,
    /// Whether `start` and `end` went into a signal, which takes profiling.
    pub timed: bool,
    /// When it began, in nanoseconds of `CLOCK_BOOTTIME`.
    pub start: u64,
    /// When it ended. `None` for a kernel that runs forever, or whose queue was destroyed first.
    pub end: Option<u64>,
    /// The size of a copy or fill. For scratch, the dispatch's private bytes per work-item.
    pub bytes: u64,
    /// The injected faults that changed the times in the signal. `start` and `end` stay true.
    pub falsified: Faults,
    /// If `timed`, the start that the signal was given, on the clock of `start`.
    pub reported_start: Option<u64>,
    /// If `timed`, the end that the signal was given.
    pub reported_end: Option<u64>,
}

impl Row {
    /// A row for something that took no time, with every other field blank.
    pub fn instant(kind: Kind, time: u64) -> Self {
        Self {
            kind,
            gpu: 0,
            queue: 0,
            hsa_queue: None,
            index: None,
            symbol: String::new(),
            grid: [0; 3],
            workgroup: [0; 3],
            barrier: false,
            signal: false,
            timed: false,
            start: time,
            end: Some(time),
            bytes: 0,
            falsified: Faults::default(),
            reported_start: None,
            reported_end: None,
        }
    }

    /// Nanoseconds from start to end, if it ended.
    pub fn duration(&self) -> Option<u64> {
        self.end?.checked_sub(self.start)
    }

    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.split('\t');
        let row = Self {
            kind: Kind::from_name(fields.next()?)?,
            gpu: fields.next()?.parse().ok()?,
            queue: fields.next()?.parse().ok()?,
            hsa_queue: parse_optional(fields.next()?)?,
            index: parse_optional(fields.next()?)?,
            symbol: fields.next()?.to_owned(),
            grid: parse_extent(fields.next()?)?,
            workgroup: parse_extent(fields.next()?)?,
            barrier: fields.next()?.parse().ok()?,
            signal: fields.next()?.parse().ok()?,
            timed: fields.next()?.parse().ok()?,
            start: fields.next()?.parse().ok()?,
            end: parse_optional(fields.next()?)?,
            bytes: fields.next()?.parse().ok()?,
            falsified: fields.next()?.parse().ok()?,
            reported_start: parse_optional(fields.next()?)?,
            reported_end: parse_optional(fields.next()?)?,
        };
        fields.next().is_none().then_some(row)
    }
}

fn parse_optional<T: FromStr>(field: &str) -> Option<Option<T>> {
    if field.is_empty() { Some(None) } else { field.parse().ok().map(Some) }
}

fn parse_extent(field: &str) -> Option<[u32; 3]> {
    let sizes: Option<Vec<u32>> = field.split('x').map(|size| size.parse().ok()).collect();
    sizes?.try_into().ok()
}

/// The row's line, without its line end.
impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let optional = |value: Option<u64>| {
            fmt::from_fn(move |f| value.map_or(Ok(()), |value| write!(f, "{value}")))
        };
        let extent = |[x, y, z]: [u32; 3]| fmt::from_fn(move |f| write!(f, "{x}x{y}x{z}"));
        write!(f, "{}\t{}\t{}\t", self.kind.name(), self.gpu, self.queue)?;
        write!(f, "{}\t{}\t{}\t", optional(self.hsa_queue), optional(self.index), self.symbol)?;
        write!(f, "{}\t{}\t", extent(self.grid), extent(self.workgroup))?;
        write!(f, "{}\t{}\t{}\t", self.barrier, self.signal, self.timed)?;
        write!(f, "{}\t{}\t{}\t", self.start, optional(self.end), self.bytes)?;
        let [start, end] = [self.reported_start, self.reported_end].map(optional);
        write!(f, "{}\t{start}\t{end}", self.falsified)
    }
}

/// A journal could not be read.
#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    /// The file or folder could not be read.
    #[error("cannot read the simulator's journal {}: {source}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// The system's reason.
        source: io::Error,
    },
    /// A line is neither the header nor a row.
    #[error("{} is not a journal of this simulator: it has the line {line:?}", path.display())]
    Malformed {
        /// The file.
        path: PathBuf,
        /// The line.
        line: String,
    },
}

/// Where the process `pid` writes its journal.
pub fn path(folder: &Path, pid: u32) -> PathBuf {
    folder.join(format!("{pid}.tsv"))
}

/// Reads one process's journal. A last line that a kill cut short is left out.
pub fn read(path: &Path) -> Result<Vec<Row>, JournalError> {
    let text = fs::read_to_string(path)
        .map_err(|source| JournalError::Io { path: path.to_owned(), source })?;
    parse(&text).map_err(|line| JournalError::Malformed { path: path.into(), line: line.into() })
}

/// Reads every journal in a folder, by process id.
pub fn read_folder(folder: &Path) -> Result<BTreeMap<u32, Vec<Row>>, JournalError> {
    let unreadable = |source| JournalError::Io { path: folder.to_owned(), source };
    let mut journals = BTreeMap::new();
    for entry in fs::read_dir(folder).map_err(unreadable)? {
        let name = entry.map_err(unreadable)?.file_name();
        if let Some(pid) = name.to_str().and_then(|name| name.strip_suffix(".tsv")?.parse().ok()) {
            journals.insert(pid, read(&folder.join(name))?);
        }
    }
    Ok(journals)
}

/// The rows, or the first line that is not one. The header comes again after an `exec`.
fn parse(text: &str) -> Result<Vec<Row>, &str> {
    text.split_inclusive('\n')
        .filter_map(|line| line.strip_suffix('\n'))
        .filter(|&line| line != HEADER)
        .map(|line| Row::parse(line).ok_or(line))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kernel() -> Row {
        Row {
            gpu: 1,
            queue: 2,
            hsa_queue: Some(3),
            index: Some(4),
            symbol: "_Z4gemmPf".into(),
            grid: [5, 6, 7],
            workgroup: [8, 9, 10],
            barrier: true,
            timed: true,
            end: None,
            bytes: 12,
            falsified: "reversed,drift".parse().unwrap(),
            reported_start: Some(14),
            reported_end: Some(15),
            ..Row::instant(Kind::Kernel, 11)
        }
    }

    #[test]
    fn rows_read_back_but_for_a_torn_last_line() {
        let rows = vec![kernel(), Row::instant(Kind::QueueDestroyed, 13)];
        let text = format!("{HEADER}\n{}\n{}\nkernel\t0", rows[0], rows[1]);
        assert_eq!(parse(&text), Ok(rows));
    }

    #[test]
    fn the_header_names_every_field() {
        assert_eq!(kernel().to_string().split('\t').count(), HEADER.split('\t').count());
    }

    #[test]
    fn a_line_with_too_few_or_too_many_fields_is_refused() {
        for line in ["kernel\t0".to_owned(), format!("{}\t1", kernel())] {
            assert_eq!(parse(&format!("{line}\n")), Err(line.as_str()));
        }
    }
}
