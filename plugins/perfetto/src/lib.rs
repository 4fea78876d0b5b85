//! The plugin behind `-f pftrace`: one Perfetto trace for all processes, or one for each. Its options
//! are those of [`rocscope_export_kit`].

#![forbid(unsafe_code)]

mod gpu;
mod graph;
mod group;
mod launches;
mod layout;
mod memory;
mod packets;
mod process;
mod projection;
mod span;
mod stacks;
mod threads;
mod wire;

use rocscope_export_kit::{Background, Event, Exporter, Format, Options, WholeFile, describe};
use rocscope_plugin::prelude::*;
use rustc_hash::FxHashMap;

use crate::group::SystemIds;
use crate::packets::{Packets, Sequence};
use crate::process::ProcessTracks;

/// Packets are written when there are this many bytes of them.
const BUFFER_BYTES: usize = 1024 * 1024;
/// Two processes whose boot clocks seem to differ by less, under one host name, share one clock.
const SAME_CLOCK_NS: u64 = 1_000_000_000;

const ENDING: &str = "results.pftrace";

/// The plugin.
pub type Perfetto = Exporter<Trace>;

/// The file in hand.
pub struct Trace {
    options: Options,
    /// Whether each process gets a file of its own. That is known once the first begins.
    is_apart: Option<bool>,
    file: Option<Background<WholeFile>>,
    packets: Packets,
    ids: SystemIds,
    /// By name, when each host booted, in Unix time.
    boots_ns: FxHashMap<String, i64>,
    /// The earliest of those. The trace runs on that host's clock, so no time is negative.
    origin_ns: Option<i64>,
}

impl Trace {
    /// A host's processes all go by its first one's reading of the wall clock, which keeps them as
    /// exact against each other as they were.
    fn boot_ns(&mut self, process: Process) -> i64 {
        let own = describe::unix_offset_ns(process);
        let first = *self.boots_ns.entry(process.host_name()).or_insert(own);
        if first.abs_diff(own) < SAME_CLOCK_NS { first } else { own }
    }

    fn finish_file(&mut self) -> Result<()> {
        let mut packets = std::mem::take(&mut self.packets);
        self.file.take().map_or(Ok(()), |file| file.finish(&mut packets.wire.0))
    }

    #[inline]
    fn write_if_full(&mut self) -> Result<()> {
        let bytes = &mut self.packets.wire.0;
        match &mut self.file {
            Some(file) if bytes.len() >= BUFFER_BYTES => file.hand_over(bytes),
            _ => Ok(()),
        }
    }
}

impl Format for Trace {
    type Part = ProcessTracks;

    fn new(options: Options) -> Self {
        Self {
            options,
            is_apart: None,
            file: None,
            packets: Packets::default(),
            ids: SystemIds::default(),
            boots_ns: FxHashMap::default(),
            origin_ns: None,
        }
    }

    fn endings(&self) -> Vec<String> {
        vec![ENDING.to_owned()]
    }

    fn begin(&mut self, process: Process) -> Result<ProcessTracks> {
        let naming = &self.options.naming;
        let is_apart = *self.is_apart.get_or_insert_with(|| {
            self.options.per_process && self.options.in_turn && naming.tells_processes_apart()
        });
        if is_apart {
            let path = naming.process_prefix(process).file(ENDING);
            self.finish_file()?;
            self.file = Some(Background::new(WholeFile::create(path)?));
            self.ids = SystemIds::default();
            self.origin_ns = Some(self.boot_ns(process));
        } else if self.file.is_none() {
            let path = self.options.naming.run_prefix().file(ENDING);
            self.file = Some(Background::new(WholeFile::create(path)?));
            self.origin_ns = process.host().processes().map(|each| self.boot_ns(each)).min();
        }
        let shift_ns = self.boot_ns(process).wrapping_sub(self.origin_ns.unwrap_or(0));
        // Sequence 1 is that of Perfetto's own service.
        self.packets.begin_sequence(Sequence::new(process.index() as u64 + 2, shift_ns));
        Ok(ProcessTracks::new(&mut self.packets, &mut self.ids, process, &self.options))
    }

    fn resume(&mut self, part: &mut ProcessTracks) {
        part.resume(&mut self.packets);
    }

    #[inline]
    fn write(&mut self, part: &mut ProcessTracks, record: Record<'_>, event: &Event) -> Result<()> {
        part.write(&mut self.packets, &mut self.ids, record, event);
        self.write_if_full()
    }

    fn end(&mut self, part: ProcessTracks) -> Result<()> {
        part.end(&mut self.packets, &mut self.ids);
        self.write_if_full()
    }

    fn finish(mut self) -> Result<()> {
        self.finish_file()
    }
}
