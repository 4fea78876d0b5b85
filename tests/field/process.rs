//! One traced process, and how it is held to the simulator's journal.

use std::collections::HashMap;
use std::path::Path;

use rocscope_gpu_sim_interface::journal::{Kind, Row};
use rocscope_plugin::{
    AgentInfo, CodeObjectInfo, CodeObjectOp, CopyPath, Dim3, Direction, Dispatch, Domain,
    KernelInfo, MemoryCopy, Payload, Record,
};
use rocscope_tests::{TOLERANCE_NS, Trace};

pub(crate) struct Process {
    pub(crate) pid: u32,
    pub(crate) rank: Option<u32>,
    /// In the order in which they started.
    pub(crate) kernels: Vec<Kernel>,
    pub(crate) copies: Vec<Transfer>,
    /// The memory that each loaded code object takes.
    code_object_sizes: Vec<u64>,
    pub(crate) trace: Trace,
}

/// One launch, with what its ids refer to.
#[derive(Debug)]
pub(crate) struct Kernel {
    /// Mangled and without `.kd`, as in the journal.
    pub(crate) symbol: String,
    /// The GPU, from 0.
    pub(crate) gpu: u32,
    /// The text of the innermost range around the launch, which is empty for none.
    pub(crate) range: String,
    pub(crate) correlation_id: u64,
    pub(crate) info: KernelInfo,
    pub(crate) payload: Dispatch,
    pub(crate) times: Times,
}

/// One copy.
#[derive(Debug)]
pub(crate) struct Transfer {
    pub(crate) payload: MemoryCopy,
    pub(crate) times: Times,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Times {
    pub(crate) start_ns: u64,
    pub(crate) end_ns: u64,
}

impl Times {
    fn of(record: Record<'_>) -> Self {
        Self { start_ns: record.start_ns(), end_ns: record.end_ns() }
    }

    fn agree_with(self, row: &Row) -> bool {
        self.start_ns.abs_diff(row.start) <= TOLERANCE_NS
            && row.end.is_some_and(|end| self.end_ns.abs_diff(end) <= TOLERANCE_NS)
    }
}

impl Process {
    /// Reads a process's folder, which must pass the checks of [`Trace::read`].
    pub(crate) fn read(folder: &Path) -> Self {
        let trace = Trace::read(folder);
        let info = trace.info();
        let copies = carrying::<MemoryCopy>(&trace)
            .map(|(record, payload)| Transfer { payload, times: Times::of(record) });
        let loads = carrying::<CodeObjectInfo>(&trace)
            .filter(|(record, _)| record.operation() == CodeObjectOp::Load);
        Self {
            pid: info.pid as u32,
            rank: info.rank(),
            kernels: kernels_in(&trace),
            copies: copies.collect(),
            code_object_sizes: loads.map(|(_, load)| load.load_bytes).collect(),
            trace,
        }
    }

    /// Asserts that every event was recorded, and that the ledger has no reason to give.
    #[track_caller]
    pub(crate) fn assert_clean_ledger(&self) {
        for account in &self.trace.ledger.accounts {
            let reasons = account.reasons.iter().map(|(reason, count)| format!("{count} {reason}"));
            let reasons: Vec<String> = reasons.collect();
            let is_whole = account.seen == account.recorded && account.unfinished == 0;
            assert!(is_whole && reasons.is_empty(), "{account:?}\n{reasons:#?}");
        }
    }

    /// Asserts that the trace has each kernel that the hardware ran, once, with its GPU, name,
    /// sizes and times, and that it has no other.
    #[track_caller]
    pub(crate) fn assert_kernels_match(&self, journal: &[Row]) {
        let mut traced: Vec<&Kernel> = self.kernels.iter().collect();
        let mut executed: Vec<&Row> =
            journal.iter().filter(|row| row.kind == Kind::Kernel).collect();
        assert_eq!(traced.len(), executed.len(), "kernels traced and run by process {}", self.pid);

        traced.sort_by_key(|kernel| {
            (
                kernel.gpu,
                &kernel.symbol,
                extent(kernel.payload.grid_work_items),
                kernel.times.start_ns,
            )
        });
        executed.sort_by_key(|row| (row.gpu, &row.symbol, row.grid, row.start));
        for (kernel, row) in traced.into_iter().zip(executed) {
            let is_same = kernel.gpu == row.gpu
                && kernel.symbol == row.symbol
                && extent(kernel.payload.grid_work_items) == row.grid
                && extent(kernel.payload.workgroup_work_items) == row.workgroup
                && kernel.times.agree_with(row);
            assert!(is_same, "traced: {kernel:?}\nrun: {row:?}");
        }
    }

    /// Asserts that each traced copy is one of the journal's, with its size and times, and that the
    /// journal has no other but ROCr's own uploads of code.
    #[track_caller]
    pub(crate) fn assert_copies_match(&self, journal: &[Row]) {
        let mut unmatched = copies_by_size(journal);
        for copy in &self.copies {
            let MemoryCopy { bytes, direction, path, .. } = copy.payload;
            // ROCr moves these with `memcpy`, so the hardware never sees them.
            if direction == Direction::HOST_TO_HOST && path == CopyPath::ASYNC {
                continue;
            }
            let candidates = unmatched.entry(bytes).or_default();
            let position = candidates.iter().position(|row| {
                let is_by_hip_kernel = row.kind == Kind::Kernel;
                is_by_hip_kernel == (path == CopyPath::BLIT_KERNEL) && copy.times.agree_with(row)
            });
            candidates.remove(position.unwrap_or_else(|| panic!("not in the journal: {copy:?}")));
        }
        // ROCr may upload a code object with one of its own kernels, which no tool sees.
        for bytes in &self.code_object_sizes {
            let candidates = unmatched.entry(*bytes).or_default();
            if let Some(upload) = candidates.iter().position(|row| row.kind == Kind::RocrBlit) {
                candidates.remove(upload);
            }
        }
        for (bytes, rows) in unmatched {
            let count = rows.len();
            assert!(count == 0, "{count} copies of {bytes} bytes are not traced: {:?}", rows[0]);
        }
    }
}

/// For each size, the rows that have the times of the copies: a copy engine's row, or the row of
/// the kernel that moved the bytes.
fn copies_by_size(journal: &[Row]) -> HashMap<u64, Vec<&Row>> {
    let dispatches = journal.iter().filter(|row| matches!(row.kind, Kind::Kernel | Kind::RocrBlit));
    let dispatches: HashMap<_, _> = dispatches.map(|row| ((row.queue, row.index), row)).collect();
    let mut by_size: HashMap<u64, Vec<&Row>> = HashMap::new();
    for copy in journal.iter().filter(|row| row.kind == Kind::Copy) {
        let mover = dispatches.get(&(copy.queue, copy.index)).copied().unwrap_or(copy);
        by_size.entry(copy.bytes).or_default().push(mover);
    }
    by_size
}

fn kernels_in(trace: &Trace) -> Vec<Kernel> {
    let agents = carrying::<AgentInfo>(trace).map(|(_, agent)| agent);
    let mut gpu_ids: Vec<u32> = agents.filter(AgentInfo::is_gpu).map(|agent| agent.id).collect();
    gpu_ids.sort_unstable();
    gpu_ids.dedup();

    let definitions: HashMap<u64, _> = carrying::<KernelInfo>(trace)
        .filter(|(record, _)| record.operation() == CodeObjectOp::KernelRegister)
        .map(|(record, info)| (info.id, (record, info)))
        .collect();
    let markers = trace.records().filter(|record| record.domain() == Domain::Marker);
    let ranges: HashMap<u64, _> = markers.map(|range| (range.correlation_id(), range)).collect();

    let resolve = |(record, payload): (Record<'_>, Dispatch)| {
        let definition = definitions.get(&payload.kernel_id);
        let (symbol, info) = definition.unwrap_or_else(|| panic!("no kernel for {payload:?}"));
        let gpu = gpu_ids.binary_search(&payload.agent_id).expect("a kernel's agent is a GPU");
        let range = ranges.get(&payload.range_id).map(|range| range.text().into_owned());
        Kernel {
            symbol: symbol.text().trim_end_matches(".kd").to_owned(),
            gpu: gpu as u32,
            range: range.unwrap_or_default(),
            correlation_id: record.correlation_id(),
            info: *info,
            payload,
            times: Times::of(record),
        }
    };
    let mut kernels: Vec<Kernel> = carrying::<Dispatch>(trace).map(resolve).collect();
    kernels.sort_by_key(|kernel| kernel.times.start_ns);
    kernels
}

/// The records that carry a `P`, each with it.
fn carrying<P: Payload>(trace: &Trace) -> impl Iterator<Item = (Record<'_>, P)> {
    trace.records().filter_map(|record| Some((record, record.payload()?)))
}

fn extent(size: Dim3) -> [u32; 3] {
    [size.x, size.y, size.z]
}
