//! An agent's properties in words.

use std::collections::BTreeMap;

use rocscope_core::os::read_as_the_runtime_does;
use rocscope_plugin::topology::{self, FOLDER};

/// A file of the driver's topology. A node that the process's cgroup denies cannot be read.
fn read(node: u32, file: &str) -> Option<String> {
    let text = read_as_the_runtime_does(&format!("{FOLDER}/{node}/{file}")).ok()?;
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
        let more = derived.chain(from_runtime);
        self.properties.extend(more.map(|(name, value)| (name.to_owned(), value)));
        self.properties.iter().map(|(name, value)| format!("{name} {}\n", value.trim())).collect()
    }

    fn derived(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        let number = |name: &str| -> u64 {
            self.properties.get(name).and_then(|value| value.parse().ok()).unwrap_or(0)
        };
        let derived = topology::derived(number);
        let places = [
            ("node_id", self.id.into()),
            ("logical_node_id", self.place.among_all as u64),
            ("logical_node_type_id", self.place.among_its_type as u64),
        ];
        places.into_iter().chain(derived)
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

#[cfg(test)]
mod tests {
    use super::target_version;

    #[test]
    fn an_architecture_gets_the_drivers_number() {
        let names = ["gfx90a", "gfx942", "gfx1151", "gfx", "EPYC"];
        assert_eq!(names.map(target_version), [90010, 90402, 110501, 0, 0]);
    }
}
