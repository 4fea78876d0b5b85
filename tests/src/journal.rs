//! The simulator's own account of what the hardware did, which traces are held to.

use rocscope_gpu_sim_interface::journal::{self, Kind, Row};

use crate::Sandbox;

/// Where in its sandbox a scenario's journals go.
pub(crate) const FOLDER: &str = "journal";

/// One process's journal.
#[derive(Debug)]
pub struct Journal {
    /// Work that has ended is in the order of its ends.
    pub rows: Vec<Row>,
}

impl Journal {
    /// A process that never opened the driver has no file, and so no rows.
    pub(crate) fn read(sandbox: &Sandbox, pid: u32) -> Self {
        let path = journal::path(&sandbox.path(FOLDER), pid);
        let rows = if path.exists() { journal::read(&path).unwrap() } else { Vec::new() };
        Self { rows }
    }

    /// The rows of one kind.
    pub fn of(&self, kind: Kind) -> Vec<&Row> {
        self.rows.iter().filter(|row| row.kind == kind).collect()
    }

    /// The program's own kernels, which leaves out HIP's.
    pub fn kernels(&self) -> Vec<&Row> {
        let mut kernels = self.of(Kind::Kernel);
        kernels.retain(|row| !row.symbol.starts_with("__amd_rocclr_"));
        kernels
    }

    /// The symbols of those kernels.
    pub fn kernel_names(&self) -> Vec<&str> {
        self.kernels().iter().map(|row| row.symbol.as_str()).collect()
    }

    /// Whether there is a copy or a fill of this size.
    pub fn has_transfer(&self, kind: Kind, bytes: u64) -> bool {
        self.of(kind).iter().any(|row| row.bytes == bytes)
    }
}
