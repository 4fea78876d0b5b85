//! The few traced runs that all the tests share, and their records.

use std::path::PathBuf;
use std::sync::LazyLock;

use rocscope_gpu_sim_interface::{FAULTS_VARIABLE, KERNEL_TIMES_VARIABLE};
use rocscope_plugin::GraphNode;
use rocscope_plugin::prelude::*;
use rocscope_tests::{CommandExt, Program, Sandbox, Trace, probe_flag, program};
use serde_json::json;

use crate::readers::Rows;

pub(crate) const FORMATS: &str = "-f pftrace rocpd json parquet";
pub(crate) const THREAD_NAME: &str = "the \\main\\ one";
pub(crate) const GPU_NAME: &str = "left, \"GPU\"";
pub(crate) const STREAM_NAME: &str = "上传\n\u{fffd}";
pub(crate) const SCALE: &str = "void nn::scale<float>(float*, int)";
pub(crate) const JOB_STEPS: usize = 12;
/// More than a row group, a spool's buffer, and the ranges that wait to be projected.
pub(crate) const IDLE_RANGES: usize = 140_000;

fn hostile_texts() -> Vec<Vec<u8>> {
    let texts: [&[u8]; 7] = [
        b"say \"a,b\" \\ 'c'",
        b"two\r\nlines\t\x01\x7f",
        b"not \xff\xfe UTF-8 \xe4\xb8",
        "العربية 日本語 🚀 \u{2028}".as_bytes(),
        b"'); DROP TABLE rocpd_string; --",
        b"{\"message\": 12}",
        b"007",
    ];
    texts.into_iter().map(<[u8]>::to_vec).chain(["é".repeat(32 * 1024).into_bytes()]).collect()
}

/// What each of the tour's texts must read as. The last was a null pointer.
pub(crate) fn texts() -> Vec<String> {
    let valid = |text: &Vec<u8>| String::from_utf8_lossy(text).into_owned();
    hostile_texts().iter().map(valid).chain([String::new()]).collect()
}

/// `tour.hip`, exported by `run` itself.
pub(crate) static TOUR: LazyLock<Traced> = LazyLock::new(|| tour("--sys-trace --args"));

/// The same with no arguments in the trace, so that only a call's work tells its stream.
pub(crate) static PLAIN_TOUR: LazyLock<Traced> = LazyLock::new(|| tour("--runtime-trace"));

fn tour(flags: &str) -> Traced {
    let sandbox = Sandbox::new();
    sandbox.write("texts", hostile_texts().join(&0));
    let mut run = sandbox.rocscope(&format!("run --simulate {flags} {FORMATS} -o all"));
    run.args(["-d", "rocscope-out"]).arg(probe_flag("own-events"));
    run.env("TEXTS", "texts").env(KERNEL_TIMES_VARIABLE, "endless=forever,*=20us");
    run.arg("--").arg(program("formats/tour.hip")).arg("it's \"an\"\nargument").run().success();
    Traced::read(sandbox)
}

/// The tour's calls of some functions, each with its stream. A synchronize and a captured copy make no
/// work, so only their arguments tell theirs.
pub(crate) fn streams_of_calls(has_arguments: bool) -> Rows {
    let twice = [("hipMalloc", 0), ("hipMemcpyAsync", 1), ("hipGraphLaunch", 2)];
    let known = twice.into_iter().chain(twice).chain([("hipMemcpy", 0)]);
    let without_work = [("hipMemcpyAsync", 2), ("hipStreamSynchronize", 1)];
    let without_work = without_work.map(|(name, id)| json!([name, has_arguments.then_some(id)]));
    known.map(|(name, id)| json!([name, id])).chain(without_work).collect()
}

/// Three ranks of `steps.c`, on GPUs that give bad times. Rank 0 drifts, and becomes a second program
/// with the same process id. Rank 1 is on another machine.
pub(crate) static JOB: LazyLock<Traced> = LazyLock::new(|| {
    let script = format!(
        r#"export WORLD_SIZE=3 LOCAL_RANK=0
        RANK=0 {FAULTS_VARIABLE}=drift,reversed,overlapping "$@" {JOB_STEPS} 0 "$@" 0 1 &
        RANK=1 OTHER_HOST=1 "$@" {JOB_STEPS} 0 &
        RANK=2 "$@" {JOB_STEPS} 0 && wait"#
    );
    let sandbox = Sandbox::new();
    let mut run = sandbox.rocscope("run --simulate --sys-trace -f none -- sh -c");
    run.args([&script, "sh"]).args(steps()).env(FAULTS_VARIABLE, "reversed,overlapping");
    run.env(KERNEL_TIMES_VARIABLE, "slow=50ms,*=20us").run().success();
    Traced::read(sandbox)
});

/// Two steps, with their kernels renamed, and then many ranges.
pub(crate) static LONG: LazyLock<Traced> = LazyLock::new(|| {
    let sandbox = Sandbox::new();
    let mut run = sandbox.rocscope(&format!("run --simulate --kernel-rename {FORMATS} -o all --"));
    run.args(steps()).args(["2", &IDLE_RANGES.to_string()]).run().success();
    Traced::read(sandbox)
});

pub(crate) static SCRATCH: LazyLock<Traced> = LazyLock::new(|| {
    let sandbox = Sandbox::new();
    let mut run = sandbox.rocscope(&format!("run --simulate {FORMATS} -o all --"));
    run.arg(program("simulator/scenarios.c")).arg("scratch").arg(program("simulator/kernels.cl"));
    run.run().success();
    Traced::read(sandbox)
});

/// `steps.c` and its first argument.
pub(crate) fn steps() -> [PathBuf; 2] {
    [Program::new("formats/steps.c").flag("-rdynamic").build(), program("simulator/kernels.cl")]
}

/// A run, and the rows that its exports must have.
pub(crate) struct Traced {
    pub(crate) sandbox: Sandbox,
    pub(crate) processes: Vec<Trace>,
}

/// Where a kernel or a copy came from.
pub(crate) struct Origin {
    pub(crate) stream: u64,
    pub(crate) range: u64,
    pub(crate) graph: GraphNode,
}

impl Origin {
    pub(crate) fn of(record: Record<'_>) -> Option<Self> {
        let kernel = record.payload::<Dispatch>().map(|it| (it.stream_id, it.range_id, it.graph));
        let copy = record.payload::<MemoryCopy>().map(|it| (it.stream_id, it.range_id, it.graph));
        kernel.or(copy).map(|(stream, range, graph)| Self { stream, range, graph })
    }
}

impl Traced {
    fn read(sandbox: Sandbox) -> Self {
        Self { processes: sandbox.traces(), sandbox }
    }

    /// What `run` wrote.
    pub(crate) fn file(&self, extension: &str) -> PathBuf {
        self.sandbox.path(format!("rocscope-out/all_results.{extension}"))
    }

    /// Exports it anew into a folder of this name.
    pub(crate) fn export(&self, name: &str, flags: &str) -> PathBuf {
        self.sandbox.rocscope(&format!("export rocscope-out -d {name} {flags}")).run().success();
        self.sandbox.path(name)
    }

    /// A row for each record, of any process, for which there is one. There must be some.
    #[track_caller]
    pub(crate) fn rows(
        &self,
        row: impl Fn(&Trace, Record<'_>) -> Option<serde_json::Value>,
    ) -> Rows {
        let all = self.processes.iter().flat_map(|it| it.records().map(move |record| (it, record)));
        let rows: Rows = all.filter_map(|(process, record)| row(process, record)).collect();
        assert!(!rows.is_empty(), "the trace has no such record");
        rows
    }

    /// Each HIP and HSA call's function, thread, id, parent or 0, start and end.
    pub(crate) fn calls(&self) -> Rows {
        self.rows(|_, it| {
            let (ids, name) =
                ([it.correlation_id(), it.parent_id().unwrap_or(0)], it.operation().name());
            is_call(it)
                .then(|| json!([name, it.thread(), ids[0], ids[1], it.start_ns(), it.end_ns()]))
        })
    }

    /// Each mark's and range's text, id, start and end.
    pub(crate) fn markers(&self) -> Rows {
        use MarkerCoreOp::{MarkA, RangePushA, RangeStartA};
        self.rows(|_, it| {
            let has_text =
                matches!(it.operation().try_into(), Ok(MarkA | RangePushA | RangeStartA));
            has_text.then(|| json!([it.text(), it.correlation_id(), it.start_ns(), it.end_ns()]))
        })
    }

    /// Each kernel's symbol, dispatch, queue and grid's volume, and then what [`gpu_row`] adds.
    pub(crate) fn kernels(&self) -> Rows {
        self.rows(|process, record| {
            let it = record.payload::<Dispatch>()?;
            let mut registered = process.records_of(CodeObjectOp::KernelRegister);
            let is_its =
                |kernel: &Record<'_>| kernel.payload::<KernelInfo>().unwrap().id == it.kernel_id;
            let symbol = registered.find(is_its).unwrap().text();
            gpu_row(record, json!([symbol, it.id, it.queue_id, it.grid_work_items.volume()]))
        })
    }

    /// Each kernel's dispatch, and its graph and node as rocprofv3 has them: nodes count from 0.
    pub(crate) fn graph_nodes(&self) -> Rows {
        let rows = self.rows(|_, record| {
            let Dispatch { id, graph, .. } = record.payload()?;
            Some(json!([id, graph.graph_id, graph.node.max(1) - 1]))
        });
        assert!(rows.iter().any(|row| row[2] != 0), "no graph has a second node");
        rows
    }

    /// Each copy's bytes, and then what [`gpu_row`] adds.
    pub(crate) fn copies(&self) -> Rows {
        self.rows(|_, record| gpu_row(record, json!([record.payload::<MemoryCopy>()?.bytes])))
    }

    /// Each domain's name, and its events seen, recorded and unfinished.
    pub(crate) fn accounts(&self) -> Rows {
        let accounts = self.processes.iter().flat_map(|process| &process.ledger.accounts);
        accounts.map(|it| json!([it.domain.name(), it.seen, it.recorded, it.unfinished])).collect()
    }
}

pub(crate) fn is_call(record: Record<'_>) -> bool {
    matches!(record.domain(), Domain::Hip | Domain::Hsa)
}

/// Adds the correlation id, start, end, stream, range, graph, node and launch; those last four or null.
fn gpu_row(record: Record<'_>, mut row: serde_json::Value) -> Option<serde_json::Value> {
    let Origin { stream, range, graph } = Origin::of(record)?;
    let numbers = [record.correlation_id(), record.start_ns(), record.end_ns(), stream];
    let ids = [range, graph.graph_id.into(), graph.node.into(), graph.launch];
    row.as_array_mut()?.extend(numbers.map(Into::into));
    row.as_array_mut()?.extend(ids.map(|id| json!((id != 0).then_some(id))));
    Some(row)
}

/// The tour's texts as arguments, of which 1 KiB is kept, with this for the null pointer.
pub(crate) fn bus_ids(for_null: serde_json::Value) -> Rows {
    let kept = |text: &Vec<u8>| json!([String::from_utf8_lossy(&text[..text.len().min(1024)])]);
    hostile_texts().iter().map(kept).chain([json!([for_null])]).collect()
}
