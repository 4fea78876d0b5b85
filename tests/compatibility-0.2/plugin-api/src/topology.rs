//! This machine's CPUs and GPUs, as the driver describes them.
//!
//! [`Process::agents`](crate::Process::agents) is empty until HSA has started. The driver's files can
//! be read at any time, even in [`Plugin::start`](crate::Plugin::start), and a node has the id that
//! its agent will have. A replay runs on another machine, so it has no use for them.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

#[doc(hidden)]
pub const FOLDER: &str = "/sys/class/kfd/kfd/topology/nodes";

/// The numbers in one of the driver's files, by their names.
pub type Properties = BTreeMap<String, u64>;

/// A CPU or a GPU.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Node {
    /// Its agent's [`id`](crate::AgentInfo::id).
    pub id: u32,
    /// The driver's word for its model, which is empty for a CPU.
    pub model_name: String,
    /// The numbers among its agent's [properties](crate::Agent::properties) that need no runtime,
    /// such as `simd_count`, `cu_count` and `gpu_id`.
    pub properties: Properties,
    /// Whether `ROCR_VISIBLE_DEVICES` lets HSA show it.
    pub is_visible: bool,
    /// The number that `hipSetDevice` will take for it.
    pub hip_ordinal: Option<u32>,
}

/// The nodes that the process may use, in the order of their ids. There are none without the driver,
/// as under WSL.
pub fn nodes() -> Vec<Node> {
    let folders = fs::read_dir(FOLDER).into_iter().flatten().flatten();
    let ids = folders.filter_map(|folder| folder.file_name().to_str()?.parse().ok());
    let mut nodes: Vec<Node> = ids.filter_map(Node::read).collect();
    nodes.sort_by_key(|node| node.id);

    let mut gpus: Vec<&mut Node> = nodes.iter_mut().filter(|node| node.is_gpu()).collect();
    let uuids: Vec<String> = gpus.iter().map(|gpu| gpu.uuid()).collect();
    let shown = match std::env::var("ROCR_VISIBLE_DEVICES") {
        Ok(list) => visible(&list.replace(' ', ""), &uuids),
        Err(_) => (0..uuids.len()).collect(),
    };
    for (index, gpu) in gpus.iter_mut().enumerate() {
        gpu.is_visible = shown.contains(&index);
    }
    let shown_uuids: Vec<String> = shown.iter().map(|index| uuids[*index].clone()).collect();
    for (ordinal, place) in (0..).zip(hip_order(&shown_uuids)) {
        gpus[shown[place]].hip_ordinal = Some(ordinal);
    }
    nodes
}

impl Node {
    /// A node that the process's cgroup denies cannot be read.
    fn read(id: u32) -> Option<Self> {
        let folder = Path::new(FOLDER).join(id.to_string());
        let text = |file: &str| fs::read_to_string(folder.join(file)).unwrap_or_default();
        let mut properties = read_properties(&folder)?;
        properties.insert("gpu_id".to_owned(), text("gpu_id").trim().parse().unwrap_or(0));
        let model_name = text("name").trim().to_owned();
        let mut node = Self { id, model_name, properties, is_visible: true, hip_ordinal: None };
        let derived = derived(|name| node.number(name));
        node.properties.extend(derived.map(|(name, number)| (name.to_owned(), number)));
        Some(node)
    }

    /// One of its properties, or 0 if it lacks that.
    fn number(&self, name: &str) -> u64 {
        self.properties.get(name).copied().unwrap_or(0)
    }

    /// Whether it is a GPU.
    pub fn is_gpu(&self) -> bool {
        self.number("simd_count") > 0
    }

    /// A GPU's architecture, such as `gfx942`.
    pub fn architecture(&self) -> Option<String> {
        let version = self.number("gfx_target_version");
        let (major, minor, stepping) = (version / 10_000, version / 100 % 100, version % 100);
        self.is_gpu().then(|| format!("gfx{major}{minor:x}{stepping:x}"))
    }

    /// The properties of each of its `mem_banks`, `caches` or `io_links`.
    pub fn parts(&self, kind: &str) -> Vec<Properties> {
        let folder = Path::new(FOLDER).join(self.id.to_string()).join(kind);
        let indices = 0..self.number(&format!("{kind}_count"));
        indices.filter_map(|index| read_properties(&folder.join(index.to_string()))).collect()
    }

    /// How the variables that hide GPUs name this one.
    fn uuid(&self) -> String {
        match self.number("unique_id") {
            0 => "GPU-XX".to_owned(),
            id => format!("GPU-{id:016x}"),
        }
    }
}

fn read_properties(folder: &Path) -> Option<Properties> {
    let text = fs::read_to_string(folder.join("properties")).ok().filter(|it| !it.is_empty())?;
    let pairs = text.lines().filter_map(|line| line.split_once(' '));
    Some(pairs.filter_map(|(name, value)| Some((name.to_owned(), value.parse().ok()?))).collect())
}

/// The properties that follow from the driver's, which `number` gives.
#[doc(hidden)]
pub fn derived(number: impl Fn(&str) -> u64) -> [(&'static str, u64); 4] {
    let ratio = |over: u64, under: u64| over.checked_div(under).unwrap_or(0);
    let compute_units = ratio(number("simd_count"), number("simd_per_cu"));
    let shader_banks = ratio(number("array_count"), number("simd_arrays_per_engine"));
    [
        ("cu_count", compute_units.max(number("cpu_cores_count"))),
        ("num_shader_banks", shader_banks),
        ("cu_per_engine", ratio(compute_units, shader_banks)),
        ("max_waves_per_cu", number("simd_per_cu").saturating_mul(number("max_waves_per_simd"))),
    ]
}

/// Which of the runtime's GPUs, given by their UUIDs, HIP shows, in the order of its ordinals.
#[doc(hidden)]
pub fn hip_order(uuids: &[String]) -> Vec<usize> {
    let mut set = ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"]
        .into_iter()
        .filter_map(|name| std::env::var(name).ok());
    set.find(|list| !list.is_empty())
        .map_or_else(|| (0..uuids.len()).collect(), |list| visible(&list, uuids))
}

/// A runtime stops at the first entry that names no GPU, and passes over one that is repeated.
fn visible(list: &str, uuids: &[String]) -> Vec<usize> {
    let index = |entry: &str| match entry.contains("GPU-") {
        true => uuids.iter().position(|uuid| uuid.contains(entry)),
        false => (0..uuids.len()).find(|index| index.to_string() == entry),
    };
    let mut order = Vec::new();
    for index in list.split(',').map_while(index) {
        if !order.contains(&index) {
            order.push(index);
        }
    }
    order
}

#[cfg(test)]
mod tests {
    use super::visible;

    #[test]
    fn the_list_is_read_as_hip_reads_it() {
        let uuids = ["GPU-aa11", "GPU-bb22", "GPU-cc33"].map(str::to_owned);
        assert_eq!(visible("2,0,2", &uuids), [2, 0]);
        assert_eq!(visible("GPU-bb,0", &uuids), [1, 0]);
        assert_eq!(visible("1,7,0", &uuids), [1]);
        assert_eq!(visible("1, 0", &uuids), [1]);
    }
}
