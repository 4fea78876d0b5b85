//! The rows of the CSV files, read by their columns' names as a user's script would.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use rocscope_plugin::{Domain, Ledger};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{CommandExt, Sandbox};

/// A row of any CSV file, by its columns' names.
pub type CsvRow = BTreeMap<String, String>;

/// A row of `hip_api_trace`, `hsa_api_trace` or `marker_api_trace`.
#[derive(Clone, Debug, Deserialize)]
#[expect(missing_docs, reason = "each field names its column")]
pub struct CallRow {
    #[serde(rename = "Domain")]
    pub table: String,
    /// For a mark or a range, its text.
    #[serde(rename = "Function")]
    pub function: String,
    #[serde(rename = "Process_Id")]
    pub process: u32,
    #[serde(rename = "Thread_Id")]
    pub thread: u32,
    #[serde(rename = "Correlation_Id")]
    pub correlation: u64,
    #[serde(rename = "Start_Timestamp")]
    pub start: u64,
    #[serde(rename = "End_Timestamp")]
    pub end: u64,
}

impl CallRow {
    /// Whether `inner` begins and ends within this row.
    pub fn encloses(&self, inner: &Self) -> bool {
        self.start <= inner.start && inner.end <= self.end
    }
}

/// A row of `kernel_trace`.
#[derive(Clone, Debug, Deserialize)]
#[expect(missing_docs, reason = "each field names its column")]
pub struct KernelRow {
    #[serde(rename = "Agent_Id")]
    pub agent: String,
    #[serde(rename = "Queue_Id")]
    pub queue: u64,
    #[serde(rename = "Thread_Id")]
    pub thread: u32,
    #[serde(rename = "Dispatch_Id")]
    pub dispatch: u64,
    #[serde(rename = "Kernel_Id")]
    pub kernel: u64,
    #[serde(rename = "Kernel_Name")]
    pub name: String,
    #[serde(rename = "Correlation_Id")]
    pub correlation: u64,
    #[serde(rename = "Start_Timestamp")]
    pub start: u64,
    #[serde(rename = "End_Timestamp")]
    pub end: u64,
    #[serde(rename = "LDS_Block_Size")]
    pub lds_bytes: u32,
    #[serde(rename = "Scratch_Size")]
    pub scratch_bytes: u32,
    #[serde(rename = "VGPR_Count")]
    pub vgprs: u32,
    #[serde(rename = "Accum_VGPR_Count")]
    pub accum_vgprs: u32,
    #[serde(rename = "SGPR_Count")]
    pub sgprs: u32,
    #[serde(rename = "Workgroup_Size_X")]
    workgroup_x: u32,
    #[serde(rename = "Workgroup_Size_Y")]
    workgroup_y: u32,
    #[serde(rename = "Workgroup_Size_Z")]
    workgroup_z: u32,
    /// The programs give each launch its own, so that it says which launch a row is of.
    #[serde(rename = "Grid_Size_X")]
    pub width: u32,
    #[serde(rename = "Grid_Size_Y")]
    grid_y: u32,
    #[serde(rename = "Grid_Size_Z")]
    grid_z: u32,
}

impl KernelRow {
    /// Its name as the journal spells it.
    pub fn symbol(&self) -> &str {
        self.name.strip_suffix(".kd").unwrap_or(&self.name)
    }

    /// The grid, in work-items.
    pub fn grid(&self) -> [u32; 3] {
        [self.width, self.grid_y, self.grid_z]
    }

    /// The workgroup, in work-items.
    pub fn workgroup(&self) -> [u32; 3] {
        [self.workgroup_x, self.workgroup_y, self.workgroup_z]
    }
}

pub(crate) fn parse<Row: DeserializeOwned>(text: &str) -> Vec<Row> {
    csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect()
}

/// One process's CSV export, with kernels under their symbols, as the journal has them.
pub(crate) struct Tables {
    pub(crate) hip: Vec<CallRow>,
    pub(crate) hsa: Vec<CallRow>,
    pub(crate) markers: Vec<CallRow>,
    pub(crate) kernels: Vec<KernelRow>,
    sandbox: Sandbox,
    pid: u64,
}

impl Tables {
    /// Exports the run that a process folder is in. It checks that each event which has ended has a
    /// row, and that no id is given twice.
    pub(crate) fn export(process_folder: &Path, pid: u64, ledger: &Ledger) -> Self {
        let sandbox = Sandbox::new();
        let run_folder = process_folder.parent().expect("a process's folder is in its run's");
        sandbox.rocscope("export -f csv -M -d . -o %pid%").arg(run_folder).run().success();
        let text = |name| text_of(&sandbox, pid, name);
        let mut tables = Self {
            hip: parse(&text("hip_api_trace")),
            hsa: parse(&text("hsa_api_trace")),
            markers: parse(&text("marker_api_trace")),
            kernels: parse(&text("kernel_trace")),
            sandbox,
            pid,
        };
        tables.kernels.sort_by_key(|kernel| kernel.dispatch);
        tables.check_counts(ledger);
        tables.check_ids();
        tables
    }

    pub(crate) fn text(&self, name: &str) -> String {
        text_of(&self.sandbox, self.pid, name)
    }

    fn check_counts(&self, ledger: &Ledger) {
        let counts = [
            (Domain::Hip, self.hip.len()),
            (Domain::Hsa, self.hsa.len()),
            (Domain::Marker, self.markers.len()),
            (Domain::KernelDispatch, self.kernels.len()),
        ];
        for (domain, rows) in counts {
            let account = ledger.account(domain);
            let ended = account.map_or(0, |account| account.seen - account.unfinished);
            assert_eq!(rows as u64, ended, "the rows of {domain}, and {account:?}");
        }
    }

    fn check_ids(&self) {
        let mut ids = HashSet::new();
        for call in self.hip.iter().chain(&self.hsa).chain(&self.markers) {
            assert!(call.correlation != 0 && ids.insert(call.correlation), "id reused: {call:?}");
            assert!(u64::from(call.process) == self.pid && call.start <= call.end, "{call:?}");
        }
        for pair in self.kernels.windows(2) {
            assert!(pair[0].dispatch < pair[1].dispatch, "id reused: {pair:?}");
        }
    }
}

/// A kind of event that did not occur has no file, which reads as an empty one.
fn text_of(sandbox: &Sandbox, pid: u64, name: &str) -> String {
    let file = format!("{pid}_{name}.csv");
    if sandbox.path(&file).exists() { sandbox.text(&file) } else { String::new() }
}
