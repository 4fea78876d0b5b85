//! A graph's launch as one slice, with its kernels inside.
//!
//! The launch begins at the same instant as its first kernel, and Perfetto nests such slices in the
//! order of the file. But its record comes after its kernels', or just before the last, which ends when it
//! does. So all of them are held back until other work comes.

use rocscope_plugin::GraphNode;

use crate::launches::Launches;
use crate::layout::Lanes;
use crate::packets::Packets;
use crate::span::Span;
use crate::wire::Wire;

/// The kernels of a larger launch are written as they come, and the launch gets a row of its own.
const MAX_HELD: usize = 1 << 16;

/// The tracks of a place's kernels, and the arrows.
type Output<'a> = (&'a mut Lanes, &'a mut Launches);

/// The latest kernels of one place, if they are of one launch of a graph.
#[derive(Default)]
pub(crate) struct HeldNodes {
    correlation: u64,
    kernels: Vec<(Span, Wire)>,
    launch: Option<(Span, Wire)>,
}

impl HeldNodes {
    /// Writes a kernel, or holds it back if it is a node.
    #[inline]
    pub(crate) fn add_kernel(
        &mut self,
        packets: &mut Packets,
        (lanes, launches): Output<'_>,
        (correlation, node): (u64, GraphNode),
        span: Span,
        says: &Wire,
    ) {
        let holds_any = !self.kernels.is_empty() || self.launch.is_some();
        if holds_any && (correlation != self.correlation || self.kernels.len() == MAX_HELD) {
            self.release(packets, (lanes, launches));
        }
        if node.graph_id != 0 {
            self.correlation = correlation;
            self.kernels.push((span, says.clone()));
        } else {
            let track = lanes.place(packets, span);
            launches.add_work(packets, correlation, (track, span), says);
        }
    }

    pub(crate) fn add_launch(
        &mut self,
        packets: &mut Packets,
        output: Output<'_>,
        correlation: u64,
        span: Span,
        says: &Wire,
    ) {
        if correlation != self.correlation || self.launch.is_some() {
            self.release(packets, output);
        }
        self.correlation = correlation;
        self.launch = Some((span, says.clone()));
    }

    /// Writes all that is held. Kernels of parallel branches that overlap go on further rows.
    pub(crate) fn release(&mut self, packets: &mut Packets, (lanes, launches): Output<'_>) {
        let around = self.launch.take().map(|(span, says)| {
            let track = lanes.place(packets, span);
            launches.begin_work(packets, self.correlation, (track, span), &says);
            (track, span)
        });
        let mut free_from = around.map_or(0, |(_, span)| span.start);
        for (kernel, says) in self.kernels.drain(..) {
            let track = match around {
                Some((track, span)) if free_from <= kernel.start && kernel.end <= span.end => {
                    free_from = kernel.end;
                    track
                }
                _ => lanes.place(packets, kernel),
            };
            launches.add_work(packets, self.correlation, (track, kernel), &says);
        }
        if let Some((track, span)) = around {
            packets.end_slice(track, span);
        }
    }
}
