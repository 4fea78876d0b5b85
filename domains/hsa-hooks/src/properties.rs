//! An agent's properties in words, and the number that HIP knows it by.

use std::collections::BTreeMap;
use std::fmt::Write;

use rocscope_core::os::read_as_the_runtime_does;

const TOPOLOGY: &str = "/sys/class/kfd/kfd/topology/nodes";

/// A line of `name value` for each: the driver's for this node, the runtime's, and some that follow
/// from those.
pub(crate) fn lines(node: u64, from_runtime: &[(&str, String)]) -> String {
    let read = |file: &str| {
        read_as_the_runtime_does(&format!("{TOPOLOGY}/{node}/{file}")).unwrap_or_default()
    };
    let from_driver = read("properties");
    let mut all: BTreeMap<&str, String> = from_driver
        .lines()
        .filter_map(|line| line.split_once(' '))
        .map(|(name, value)| (name, value.to_owned()))
        .collect();
    let number =
        |name: &str| all.get(name).and_then(|value| value.parse::<u64>().ok()).unwrap_or(0);
    let ratio = |over: u64, under: u64| over.checked_div(under).unwrap_or(0);
    let compute_units = ratio(number("simd_count"), number("simd_per_cu"));
    let shader_banks = ratio(number("array_count"), number("simd_arrays_per_engine"));
    // A node that the process's cgroup denies cannot be read. One that only the runtime hides counts.
    let is_gpu = |properties: &str| !properties.lines().any(|line| line == "simd_count 0");
    let earlier: Vec<bool> = (0..node)
        .filter_map(|other| {
            read_as_the_runtime_does(&format!("{TOPOLOGY}/{other}/properties")).ok()
        })
        .filter(|properties| !properties.is_empty())
        .map(|properties| is_gpu(&properties) == is_gpu(&from_driver))
        .collect();
    let derived = [
        ("node_id", node),
        ("logical_node_id", earlier.len() as u64),
        ("logical_node_type_id", earlier.iter().filter(|is_alike| **is_alike).count() as u64),
        ("cu_count", compute_units.max(number("cpu_cores_count"))),
        ("num_shader_banks", shader_banks),
        ("cu_per_engine", ratio(compute_units, shader_banks)),
        ("max_waves_per_cu", number("simd_per_cu").saturating_mul(number("max_waves_per_simd"))),
    ];
    all.extend(derived.map(|(name, value)| (name, value.to_string())));
    all.extend([("gpu_id", read("gpu_id")), ("model_name", read("name"))]);
    all.extend(from_runtime.iter().cloned());
    all.iter().fold(String::new(), |mut text, (name, value)| {
        // Writing to a string cannot fail.
        let _ = writeln!(text, "{name} {}", value.trim());
        text
    })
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
    list.split(',').map_while(index).fold(Vec::new(), |mut order, index| {
        order.extend((!order.contains(&index)).then_some(index));
        order
    })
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
