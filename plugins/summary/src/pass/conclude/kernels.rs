//! The report's rows of kernels, and their names.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rocscope_plugin::demangle;

use crate::pass::kernels::{Identity, KernelSum, ShapeSum};
use crate::pass::merged::Merged;
use crate::pass::names::Subject;
use crate::pass::sites::added_up;
use crate::report::{KernelRow, LaunchShape, sum};

pub(super) struct KernelTable {
    /// The largest first.
    pub(super) rows: Vec<KernelRow>,
    /// By a kernel's place, its row. One that was only renamed, or ran outside a window, has none.
    row_indices: Vec<Option<usize>>,
    /// The names of those, by their places.
    other_names: BTreeMap<u32, String>,
}

/// A row, with the places of its kernels.
struct Group {
    row: KernelRow,
    places: Vec<u32>,
}

impl KernelTable {
    pub(super) fn of(merged: &Merged) -> Self {
        let mut groups = Vec::new();
        let mut other_names = BTreeMap::new();
        // Those that are named after ranges of one family come together here.
        let mut renamed = BTreeMap::<String, (KernelSum, Vec<u32>)>::new();
        for (place, (identity, kernel)) in (0..).zip(&merged.kernels.rows) {
            match identity {
                Identity::Renamed(name) => {
                    let (all, places) = renamed.entry(merged.names.text(*name)).or_default();
                    all.merge(kernel);
                    places.push(place);
                }
                Identity::Code { symbol, .. } if kernel.sum.count() == 0 => {
                    other_names.insert(place, demangle::short_name(symbol));
                }
                Identity::Code { symbol, checksum, .. } => {
                    let row = KernelRow {
                        name: demangle::short_name(symbol),
                        full_name: demangle::full_name(symbol),
                        symbol: symbol.clone(),
                        code: (*checksum != 0).then(|| format!("{:08x}", *checksum as u32)),
                        ..row(kernel)
                    };
                    groups.push(Group { row, places: vec![place] });
                }
            }
        }
        name_overloads(&mut groups);
        for (name, (kernel, places)) in renamed {
            if kernel.sum.count() == 0 {
                other_names.extend(places.into_iter().map(|place| (place, name.clone())));
            } else {
                groups.push(Group { row: KernelRow { name, ..row(&kernel) }, places });
            }
        }
        label(&mut groups);
        for Group { row, places } in &mut groups {
            let sites =
                places.iter().filter_map(|place| merged.sites.get(&Subject::Kernel(*place)));
            row.sites = added_up(sites.flatten().cloned());
        }

        groups.sort_by_key(|group| Reverse((group.row.times.total_ns, group.row.times.count)));
        let mut row_indices = vec![None; merged.kernels.rows.len()];
        for (index, group) in groups.iter().enumerate() {
            group.places.iter().for_each(|place| row_indices[*place as usize] = Some(index));
        }
        Self { rows: groups.into_iter().map(|group| group.row).collect(), row_indices, other_names }
    }

    pub(super) fn row_index(&self, place: u32) -> Option<usize> {
        self.row_indices[place as usize]
    }

    pub(super) fn label(&self, place: u32) -> &str {
        self.row_index(place)
            .map_or_else(|| &self.other_names[&place], |index| &self.rows[index].label)
    }
}

/// Overloads, and templates with long arguments, have one short name. They get their full names.
fn name_overloads(groups: &mut [Group]) {
    let mut first_symbols = BTreeMap::<String, (String, bool)>::new();
    for Group { row, .. } in groups.iter() {
        let (symbol, is_shared) =
            first_symbols.entry(row.name.clone()).or_insert_with(|| (row.symbol.clone(), false));
        *is_shared |= *symbol != row.symbol;
    }
    for Group { row, .. } in groups.iter_mut().filter(|group| first_symbols[&group.row.name].1) {
        row.name.clone_from(&row.full_name);
    }
}

/// Rows that still have one name are numbered, in the order of their first launches.
fn label(groups: &mut [Group]) {
    let plain = |row: &KernelRow| row.name.strip_prefix("void ").unwrap_or(&row.name).to_owned();
    let mut uses = BTreeMap::<String, (usize, usize)>::new();
    groups.iter().for_each(|group| uses.entry(plain(&group.row)).or_default().0 += 1);
    for Group { row, .. } in groups {
        row.label = plain(row);
        if let Some((2.., number)) = uses.get_mut(&row.label) {
            *number += 1;
            row.label += &format!(" #{number}");
        }
    }
}

/// All but the names.
fn row(kernel: &KernelSum) -> KernelRow {
    let resources = &kernel.resources;
    let mut shapes =
        Vec::from_iter(kernel.shapes.iter().map(|&ShapeSum { shape, count, total_ns }| {
            LaunchShape {
                grid: shape.grid,
                workgroup: shape.workgroup,
                workgroups: shape.workgroups(),
                lds_bytes: shape.lds_bytes,
                count,
                total_ns,
                occupancy: resources.occupancy(shape.workgroup, shape.lds_bytes),
                grid_too_small: shape.is_too_small(kernel.compute_units),
            }
        }));
    shapes.sort_by_key(|shape| Reverse((shape.total_ns, shape.count)));
    let small_grids = shapes.iter().filter(|shape| shape.grid_too_small).map(|shape| shape.count);
    KernelRow {
        times: kernel.sum.row(String::new()).times,
        untimed: kernel.sum.untimed,
        launch_delay_median_ns: kernel.delays.percentile(50),
        launch_delay_p99_ns: kernel.delays.percentile(99),
        vgprs: resources.vgprs,
        accum_vgprs: resources.accum_vgprs,
        sgprs: resources.sgprs,
        lds_bytes: kernel.lds_bytes,
        scratch_bytes: kernel.scratch_bytes,
        occupancy: shapes.first().and_then(|shape| shape.occupancy.clone()),
        compute_units: kernel.compute_units,
        small_grids: sum(small_grids) + kernel.other_small_grids,
        in_graphs: kernel.in_graphs,
        shapes,
        ..KernelRow::default()
    }
}
