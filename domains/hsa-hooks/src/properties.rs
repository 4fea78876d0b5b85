//! An agent's properties in words, and the number that HIP knows it by.

use std::collections::BTreeMap;

use rocscope_core::os::read_as_the_runtime_does;

const TOPOLOGY: &str = "/sys/class/kfd/kfd/topology/nodes";

/// A file of the driver's topology. A node that the process's cgroup denies cannot be read.
fn read(node: u32, file: &str) -> Option<String> {
    let text = read_as_the_runtime_does(&format!("{TOPOLOGY}/{node}/{file}")).ok()?;
    Some(text).filter(|text| !text.is_empty())
}

/// Whether the driver describes its nodes in sysfs. The first is a CPU, which no cgroup denies.
pub(crate) fn has_topology() -> bool {
    read(0, "properties").is_some()
}

/// Where an agent stands among the others, in the order of their nodes.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    among_all: usize,
    among_its_type: usize,
}

impl Place {
    /// Takes, for each earlier agent, whether it is of the same type.
    pub(crate) fn among(earlier: impl Iterator<Item = bool>) -> Self {
        let earlier: Vec<bool> = earlier.collect();
        let among_its_type = earlier.iter().filter(|is_alike| **is_alike).count();
        Self { among_all: earlier.len(), among_its_type }
    }
}

/// The driver's properties of an agent.
pub(crate) struct Node {
    id: u32,
    place: Place,
    properties: BTreeMap<String, String>,
}

impl Node {
    /// Reads the node from sysfs. Nodes that only the runtime hides count towards its place.
    pub(crate) fn read(id: u32) -> Option<Self> {
        let own = read(id, "properties")?;
        let is_gpu = |properties: &str| !properties.lines().any(|line| line == "simd_count 0");
        let earlier = (0..id).filter_map(|other| read(other, "properties"));
        let place = Place::among(earlier.map(|other| is_gpu(&other) == is_gpu(&own)));
        let pairs = own.lines().filter_map(|line| line.split_once(' '));
        let mut properties: BTreeMap<String, String> =
            pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        for (name, file) in [("gpu_id", "gpu_id"), ("model_name", "name")] {
            properties.insert(name.to_owned(), read(id, file).unwrap_or_default());
        }
        Some(Self { id, place, properties })
    }

    /// A node of a driver that has no topology in sysfs.
    pub(crate) fn new(id: u32, place: Place, numbers: Vec<(&str, u32)>) -> Self {
        let properties =
            numbers.iter().map(|(name, number)| (name.to_string(), number.to_string()));
        Self { id, place, properties: properties.collect() }
    }

    /// A line of `name value` for each property: the driver's, some that follow from those, and the
    /// runtime's.
    pub(crate) fn lines(mut self, from_runtime: Vec<(&str, String)>) -> String {
        let derived = self.derived().map(|(name, number)| (name, number.to_string()));
        let more = derived.into_iter().chain(from_runtime);
        self.properties.extend(more.map(|(name, value)| (name.to_owned(), value)));
        self.properties.iter().map(|(name, value)| format!("{name} {}\n", value.trim())).collect()
    }

    fn derived(&self) -> [(&'static str, u64); 7] {
        let number = |name: &str| -> u64 {
            self.properties.get(name).and_then(|value| value.parse().ok()).unwrap_or(0)
        };
        let ratio = |over: u64, under: u64| over.checked_div(under).unwrap_or(0);
        let compute_units = ratio(number("simd_count"), number("simd_per_cu"));
        let shader_banks = ratio(number("array_count"), number("simd_arrays_per_engine"));
        let waves_per_cu = number("simd_per_cu").saturating_mul(number("max_waves_per_simd"));
        [
            ("node_id", self.id.into()),
            ("logical_node_id", self.place.among_all as u64),
            ("logical_node_type_id", self.place.among_its_type as u64),
            ("cu_count", compute_units.max(number("cpu_cores_count"))),
            ("num_shader_banks", shader_banks),
            ("cu_per_engine", ratio(compute_units, shader_banks)),
            ("max_waves_per_cu", waves_per_cu),
        ]
    }
}

/// The driver's number for an architecture: 90010 for `gfx90a`, and 110501 for `gfx1151`.
pub(crate) fn target_version(name: &str) -> u32 {
    let parse = || {
        let mut digits = name.strip_prefix("gfx")?.chars();
        let stepping = digits.next_back()?.to_digit(16)?;
        let minor = digits.next_back()?.to_digit(16)?;
        let major: u32 = digits.as_str().parse().ok()?;
        Some(major * 10_000 + minor * 100 + stepping)
    };
    parse().unwrap_or(0)
}

/// Which of the runtime's GPUs, given by their UUIDs, HIP shows, in the order of its ordinals.
pub(crate) fn hip_order(uuids: &[String]) -> Vec<usize> {
    let mut set = ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"]
        .into_iter()
        .filter_map(|name| std::env::var(name).ok());
    set.find(|list| !list.is_empty())
        .map_or_else(|| (0..uuids.len()).collect(), |list| visible(&list, uuids))
}

/// HIP stops at the first entry that names no GPU, and passes over one that is repeated.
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
    use super::{target_version, visible};

    #[test]
    fn an_architecture_gets_the_drivers_number() {
        let names = ["gfx90a", "gfx942", "gfx1151", "gfx", "EPYC"];
        assert_eq!(names.map(target_version), [90010, 90402, 110501, 0, 0]);
    }

    #[test]
    fn the_list_is_read_as_hip_reads_it() {
        let uuids = ["GPU-aa11", "GPU-bb22", "GPU-cc33"].map(str::to_owned);
        assert_eq!(visible("2,0,2", &uuids), [2, 0]);
        assert_eq!(visible("GPU-bb,0", &uuids), [1, 0]);
        assert_eq!(visible("1,7,0", &uuids), [1]);
        assert_eq!(visible("1, 0", &uuids), [1]);
    }
}
