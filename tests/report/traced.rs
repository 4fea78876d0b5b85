//! Runs of `planted.hip`, with the program's and the simulator's own accounts of them.

use std::ops::Range;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use rocscope_gpu_sim_interface::journal::{self, Row};
use rocscope_gpu_sim_interface::{JOURNAL_VARIABLE, KERNEL_TIMES_VARIABLE};
use rocscope_plugin::{Operation, RecordIter};
use rocscope_store::{Batch, Reader, Run};
use rocscope_tests::{CommandExt, Finished, program, rocscope};
use serde_json::Value;
use tempfile::TempDir;

pub(crate) const MS: u64 = 1_000_000;
pub(crate) const KERNEL_TIMES: &str =
    "opening=500ms,work=2ms,brief=60us,extra=100ms,tiny=100ns,*=2us";

/// Three ranks, one after another, of which rank 1 has a slow kernel.
pub(crate) static JOB: LazyLock<Traced> = LazyLock::new(|| {
    let script = r#"for rank in 0:2 1:9 2:2; do
        OMPI_COMM_WORLD_RANK=${rank%:*} ROCSCOPE_SIM_KERNEL_TIMES=work=${rank#*:}ms,brief=60us "$0" tour || exit
    done"#;
    let mut job = Command::new("sh");
    job.args(["-c", script]).arg(program("report/planted.hip"));
    Traced::run("", &job)
});

pub(crate) fn planted(scenario: &str) -> Command {
    let mut command = Command::new(program("report/planted.hip"));
    command.args(scenario.split(' ')).env(KERNEL_TIMES_VARIABLE, KERNEL_TIMES);
    command
}

pub(crate) struct Traced {
    folder: TempDir,
    pub(crate) run: Finished,
}

impl Traced {
    pub(crate) fn run(flags: &str, program: &Command) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut command = Command::new(rocscope());
        command.current_dir(&folder).args(["run", "--simulate", "-d", "trace"]);
        command.args(flags.split_whitespace()).env(JOURNAL_VARIABLE, "journal");
        Self { run: command.launching(program).run().success(), folder }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// `rocscope` with these arguments, in the folder that has `trace`.
    pub(crate) fn rocscope(&self, arguments: &str) -> Command {
        let mut command = Command::new(rocscope());
        command.current_dir(&self.folder).args(arguments.split_whitespace());
        command
    }

    pub(crate) fn report(&self) -> Value {
        serde_json::from_str(&self.rocscope("report trace --json").run().success().stdout).unwrap()
    }

    /// What the simulated hardware did for the one process.
    pub(crate) fn journal(&self) -> Vec<Row> {
        journal::read_folder(&self.path("journal")).unwrap().into_values().next().unwrap()
    }

    /// The times of the one process's records of an operation.
    pub(crate) fn times_of(&self, operation: Operation) -> Vec<Range<u64>> {
        let process = &Run::find(&self.path("trace")).unwrap()[0].processes().unwrap()[0];
        let mut times = Vec::new();
        let take = |(Batch::Definitions(words) | Batch::Events(words)): Batch<'_>| {
            let records = RecordIter::new(words).filter(|record| record.operation() == operation);
            times.extend(records.map(|record| record.start_ns()..record.end_ns()));
        };
        Reader::new(process).read(take).unwrap();
        times
    }

    /// When the program did what was planted.
    pub(crate) fn stretches(&self) -> Vec<Range<u64>> {
        let lines = self.run.stdout.lines().map(|line| line.split_once(' ').unwrap());
        lines.map(|(start, end)| start.parse().unwrap()..end.parse().unwrap()).collect()
    }
}

pub(crate) fn rows(list: &Value) -> &[Value] {
    list.as_array().unwrap_or_else(|| panic!("{list} is no list"))
}

/// The row of a list that has this value in this field.
#[track_caller]
pub(crate) fn row<'a>(list: &'a Value, field: &str, value: &str) -> &'a Value {
    let found = rows(list).iter().find(|row| row[field] == value);
    found.unwrap_or_else(|| panic!("no row has the {field} {value}: {list:#}"))
}

#[track_caller]
pub(crate) fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is no number"))
}
