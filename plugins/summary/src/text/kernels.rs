//! The kernels and graphs as text.

use super::table::{Table, shown};
use super::units::{duration, share, size};
use super::{TIME_HEADERS, Text, remarks, sum_cells, time_cells};
use crate::report::{KernelRow, LaunchShape, Limit, Occupancy, sum};

impl Text<'_> {
    fn shown_kernels(&self) -> (&[KernelRow], &[KernelRow]) {
        let kernels = &self.report.kernels;
        kernels.split_at(shown(kernels.len(), self.main))
    }

    pub(super) fn kernels(&self) -> String {
        let whole_ns = self.report.kernel_ns();
        let more = ["delay", "workgroups", "occupancy", "V/A/SGPRs", "LDS", "scratch"];
        let mut table = Table::new("Kernels", &[&TIME_HEADERS[..], &more].concat());
        table.optional(&["p99", "scratch", "LDS", "delay", "max", "V/A/SGPRs", "median"]);
        let (top, rest) = self.shown_kernels();
        for kernel in top {
            let more = [
                duration(kernel.launch_delay_median_ns),
                kernel.shapes.first().map(workgroups).unwrap_or_default()
                    + if kernel.shapes.len() > 1 { "+" } else { "" },
                occupancy(kernel.occupancy.as_ref()),
                format!("{}/{}/{}", kernel.vgprs, kernel.accum_vgprs, kernel.sgprs),
                size(kernel.lds_bytes.into()),
                size(kernel.scratch_bytes.into()),
            ];
            table.row(&kernel.label, time_cells(&kernel.times, whole_ns).into_iter().chain(more));
            table.remark(remarks(&[], kernel.untimed));
        }
        table.more(rest.len(), sum_cells(rest.iter().map(|kernel| &kernel.times), whole_ns));
        let is_small =
            |kernel: &&KernelRow| kernel.shapes.first().is_some_and(|it| it.grid_too_small);
        let legend = top.iter().find(is_small).map(|kernel| {
            let units = kernel.compute_units;
            self.wrapped("  ", &format!("! The grid is too small: it has fewer workgroups than the GPU's {units} compute units."))
        });
        table.render_in(self.columns) + &legend.unwrap_or_default()
    }

    /// Each shape of the kernels that have several. Only a reader who asks for more rows gets them.
    pub(super) fn shapes(&self) -> String {
        let headers = ["count", "total", "grid", "workgroup", "workgroups", "LDS", "occupancy"];
        let mut table = Table::new("Launch shapes", &headers);
        table.optional(&["LDS", "grid", "workgroup"]);
        let dimensions = |sizes: [u32; 3]| sizes.map(|size| size.to_string()).join("x");
        for kernel in self.shown_kernels().0.iter().filter(|_| self.is_detailed) {
            for shape in &kernel.shapes[..shown(kernel.shapes.len(), self.top)] {
                let cells = [
                    shape.count.to_string(),
                    duration(shape.total_ns),
                    dimensions(shape.grid),
                    dimensions(shape.workgroup),
                    workgroups(shape),
                    size(shape.lds_bytes.into()),
                    occupancy(shape.occupancy.as_ref()),
                ];
                table.row(&kernel.label, cells);
            }
        }
        table.render_in(self.columns)
    }

    pub(super) fn graphs(&self) -> String {
        let graphs = &self.report.graphs;
        let whole_ns = sum(graphs.iter().map(|graph| graph.times.total_ns));
        let mut table = Table::new("Graphs", &[&TIME_HEADERS[..], &["nodes", "busy"]].concat());
        table.optional(&["p99", "max"]);
        let (top, rest) = graphs.split_at(shown(graphs.len(), self.top));
        for graph in top {
            let name = if graph.id == 0 {
                "(further graphs)".to_owned()
            } else {
                format!("graph {}", graph.id)
            };
            let more = [graph.nodes.to_string(), share(graph.gpu_ns, graph.times.total_ns)];
            table.row(&name, time_cells(&graph.times, whole_ns).into_iter().chain(more));
        }
        table.more(rest.len(), sum_cells(rest.iter().map(|graph| &graph.times), whole_ns));
        table.render_in(self.columns)
    }
}

/// How many workgroups of how many work-items.
fn workgroups(shape: &LaunchShape) -> String {
    let work_items = shape.workgroup.into_iter().fold(1, u32::saturating_mul);
    format!("{}{}x{work_items}", if shape.grid_too_small { "!" } else { "" }, shape.workgroups)
}

fn occupancy(occupancy: Option<&Occupancy>) -> String {
    let Some(Occupancy { waves_per_simd, max_waves_per_simd, limited_by }) = occupancy else {
        return "-".to_owned();
    };
    let limit = match limited_by {
        None => "",
        Some(Limit::Vgprs) => "VGPRs ",
        Some(Limit::Sgprs) => "SGPRs ",
        Some(Limit::Lds) => "LDS ",
        Some(Limit::WorkgroupSize) => "group ",
    };
    format!("{limit}{waves_per_simd}/{max_waves_per_simd}")
}
