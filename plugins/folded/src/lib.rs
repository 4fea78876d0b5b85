//! The plugin behind `-f folded`: GPU time by call stack, in the text that flame graph tools read. Its
//! options are those of [`rocscope_export_kit`].
//!
//! A line is a stack from its outermost frame inwards, then the kernel or the copy, and then the
//! nanoseconds. Semicolons part the frames. All processes share one file, in which equal lines are one.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};

use rocscope_export_kit::stacks::readable_frames;
use rocscope_export_kit::{CopyBatch, Event, Exporter, Format, Options, WholeFile, names};
use rocscope_plugin::prelude::*;
use rocscope_plugin::{Frame, printable};
use rustc_hash::FxHashMap;

const ENDING: &str = "results.folded";
/// Stands for the stack of work that has none.
const NO_STACK: &str = "[no stack]";

/// The plugin.
pub type Folded = Exporter<FlameGraph>;

/// The one file.
pub struct FlameGraph {
    options: Options,
    host: Option<Host>,
    /// The nanoseconds of each line.
    lines: BTreeMap<String, u64>,
    work_without_stacks: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Work {
    Kernel(u64),
    Copy(Direction),
}

/// One process's GPU time.
pub struct Times {
    process: Process,
    /// Then a copy that a kernel made is counted as that kernel.
    has_kernels: bool,
    sums_ns: FxHashMap<(Option<StackId>, Work), u64>,
    /// Its copies are not in `sums_ns` yet.
    batch: CopyBatch,
    batch_stack: Option<StackId>,
}

impl Times {
    fn add(&mut self, stack: Option<StackId>, work: Work, duration_ns: u64) {
        let sum = self.sums_ns.entry((stack, work)).or_default();
        *sum = sum.saturating_add(duration_ns);
    }

    fn add_batch(&mut self, batch: &CopyBatch) {
        for (direction, share_ns) in batch.shares() {
            self.add(self.batch_stack, Work::Copy(direction), share_ns);
        }
    }
}

impl Format for FlameGraph {
    type Part = Times;

    fn new(options: Options) -> Self {
        Self { options, host: None, lines: BTreeMap::new(), work_without_stacks: 0 }
    }

    fn endings(&self) -> Vec<String> {
        vec![ENDING.to_owned()]
    }

    fn begin(&mut self, process: Process) -> Result<Times> {
        self.host = Some(process.host());
        Ok(Times {
            process,
            has_kernels: process.info().stores(Domain::KernelDispatch) != Some(false),
            sums_ns: FxHashMap::default(),
            batch: CopyBatch::default(),
            batch_stack: None,
        })
    }

    fn write(&mut self, times: &mut Times, record: Record<'_>, event: &Event) -> Result<()> {
        let (stack, duration_ns) = (record.stack(), record.duration_ns());
        match event {
            Event::Kernel(dispatch) => {
                times.add(stack, Work::Kernel(dispatch.kernel_id), duration_ns)
            }
            Event::Copy(copy) if copy.dispatch_id != 0 && times.has_kernels => return Ok(()),
            Event::Copy(copy) if CopyBatch::shares_times(copy) => {
                if let Some(last) = times.batch.add(record, copy) {
                    times.add_batch(&last);
                }
                times.batch_stack = stack;
            }
            Event::Copy(copy) => times.add(stack, Work::Copy(copy.direction), duration_ns),
            // No other event takes the GPU's time.
            _ => return Ok(()),
        }
        self.work_without_stacks += u64::from(stack.is_none());
        Ok(())
    }

    fn end(&mut self, mut times: Times) -> Result<()> {
        let last = std::mem::take(&mut times.batch);
        times.add_batch(&last);
        let process = times.process;
        for ((stack, work), sum_ns) in times.sums_ns {
            let frames = stack.map(|stack| readable_frames(process, stack)).unwrap_or_default();
            let mut labels = Vec::from_iter(frames.iter().rev().map(label));
            if labels.is_empty() {
                labels.push(NO_STACK.to_owned());
            }
            labels.push(match work {
                Work::Kernel(id) => self.options.kernel_names.of_id(process, id),
                Work::Copy(direction) => names::direction(direction).to_owned(),
            });
            let labels = Vec::from_iter(labels.iter().map(|label| as_one_frame(label)));
            let line_ns = self.lines.entry(labels.join(";")).or_default();
            *line_ns = line_ns.saturating_add(sum_ns);
        }
        Ok(())
    }

    fn finish(self) -> Result<()> {
        let Some(host) = self.host else { return Ok(()) };
        let file = WholeFile::create(self.options.naming.run_prefix().file(ENDING))?;
        let mut output = BufWriter::new(file.open()?);
        let written = self.lines.iter().try_for_each(|(line, ns)| writeln!(output, "{line} {ns}"));
        written.and_then(|()| output.flush()).map_err(|error| file.explain(error))?;
        if self.work_without_stacks > 0 {
            host.warn(format_args!(
                "{} kernels and copies are under {NO_STACK}; trace with --stacks to keep a stack for each",
                self.work_without_stacks
            ));
        }
        file.finish()
    }
}

/// A flame graph has little room, so a file goes by its last name. A frame without a line goes by its
/// function alone, which joins the calls that it makes.
fn label(frame: &Frame) -> String {
    match (&frame.function, &frame.file) {
        (Some(function), Some(_)) => {
            let location = frame.location();
            format!("{function} ({})", location.rsplit('/').next().unwrap_or_default())
        }
        (Some(function), None) => function.clone(),
        (None, _) => frame.location(),
    }
}

fn as_one_frame(label: &str) -> String {
    printable(&label.replace([';', '\n'], " ")).to_string()
}

#[cfg(test)]
mod tests {
    use rocscope_plugin::testing::Harness;

    use super::*;

    #[test]
    fn time_is_summed_by_stack_and_no_name_can_break_a_line() {
        let harness = Harness::<Folded>::start(&[("name", "x")]).unwrap();
        harness.with_stack(&[("a;b\nc", "/src/net.hip", 7), ("main", "main.hip", 3)], || {
            harness.kernel("scale", 100);
            harness.kernel("scale", 20);
            harness.copy(Direction::HOST_TO_DEVICE, 64, 0);
        });
        harness.kernel("scale", 5);
        assert!(harness.finish().unwrap().starts_with("1 kernels and copies are under [no stack]"));
        assert_eq!(
            std::fs::read_to_string(harness.output_folder().join("x_results.folded")).unwrap(),
            "[no stack];scale 5\n\
             main (main.hip:3);a b c (net.hip:7);MEMORY_COPY_HOST_TO_DEVICE 1000\n\
             main (main.hip:3);a b c (net.hip:7);scale 120\n"
        );
    }
}
