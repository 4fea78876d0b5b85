//! Putting a tracer together from its parts. When that happens is up to [`startup`](super::startup).

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, OnceLock};

use rocscope_plugin::abi::MAX_OPERATIONS;
use rocscope_plugin::{Operation, OperationSet, OwnedRecord};

use super::definitions::Definitions;
use super::interest::Operations;
use super::pause::PauseState;
use super::sink::{self, LogKind, Sink};
use super::stacks::long_calls::LongCalls;
use super::stacks::{Policy, Stacks, Symbolizer};
use super::threads::Threads;
use super::{MAX_LOCALS, Tracer};
use crate::bias::Bias;
use crate::buffer::board::Board;
use crate::buffer::lane::LaneWriter;
use crate::buffer::record::{CorrelationId, Header, RecordBuilder};
use crate::clock::{Clock, SyncPoint};
use crate::domain::Domain;
use crate::os;
use crate::plugins::LoadedPlugin;
use crate::plugins::context::Contexts;
use crate::plugins::life_cycle::Plugins;
use crate::plugins::retirement::Retirements;
use crate::settings::Settings;

/// The operation of a sync point's record, which has the tick for its start and the time for its end.
const SYNC_POINT: Operation =
    Operation::new(rocscope_plugin::Domain::System, MAX_OPERATIONS as u16 - 1);

/// What a tracer is made from.
pub struct Setup {
    /// Every source of events.
    pub domains: &'static [&'static dyn Domain],
    /// Where the stored trace goes, if there is one.
    pub sink: Option<Box<dyn Sink>>,
    /// What the user asked for. Definitions are stored whatever the settings are.
    pub settings: Settings,
    /// The definition of the process itself.
    pub process: OwnedRecord,
    /// The plugins to start, in order.
    pub plugins: Vec<LoadedPlugin>,
    /// It finds the names of call stacks for those plugins.
    pub symbolizer: Symbolizer,
}

impl Tracer {
    /// Creates a tracer, and passes it to `before_plugins` when only the plugins are left to start.
    pub(super) fn create(
        setup: Setup,
        before_plugins: impl FnOnce(&'static Self),
    ) -> Option<&'static Self> {
        let Setup { domains, sink, settings, process, plugins, symbolizer } = setup;
        let sink: Option<&'static dyn Sink> = sink.map(|sink| &*Box::leak(sink));
        let board = match sink {
            Some(sink) => sink.board(),
            None => Box::leak(Box::new(Board::in_memory().ok()?)),
        };
        os::prepare_fence();
        // If the sink could not be created, the events that it should have had are still counted.
        let has_trace = sink.is_some() || settings.run_folder.is_some();
        let stored = if has_trace { settings.stored.clone() } else { OperationSet::new() };
        let open_lane = |kind| sink::open_lane(sink?, kind);
        let mut clock_lane = open_lane(LogKind::Clock);
        let clock = Clock::new(move |point| store_sync_point(&mut clock_lane, point));
        let policy = Policy::new(settings.switches, sink.is_some());
        let stacks = Stacks::new(policy, settings.keep_last, symbolizer, clock.first_sync_point());
        let tracer: &'static Self = Box::leak(Box::new(Self {
            pid: std::process::id(),
            domains,
            operations: Operations::new(domains, &stored),
            sink,
            stored,
            stacks,
            long_calls: LongCalls::default(),
            pause: Mutex::new(PauseState::new(&settings)),
            settings,
            board,
            clock,
            definitions: Definitions::new(board, sink.is_some(), open_lane(LogKind::Definitions)),
            threads: Threads::default(),
            next_id_block: AtomicU64::new(0),
            plugins: Plugins::default(),
            contexts: Contexts::default(),
            retirements: Retirements::default(),
            bias: Bias::default(),
            locals: [const { OnceLock::new() }; MAX_LOCALS],
        }));
        if let Some(sink) = sink
            && let Err(error) = sink.start(tracer)
        {
            os::print_line(format_args!(
                "rocscope: cannot start the threads that write the trace: {error}"
            ));
        }
        tracer.definitions.keep(&Arc::new(process));
        before_plugins(tracer);
        for plugin in plugins {
            tracer.start_plugin(plugin);
        }
        // With a second sync point, even a process that dies at once leaves the clock's rate.
        tracer.clock.sample();
        Some(tracer)
    }
}

fn store_sync_point(lane: &mut Option<LaneWriter>, point: SyncPoint) {
    if let Some(lane) = lane {
        let header = Header::new(SYNC_POINT, 0, CorrelationId::NONE).in_ns(point.tick.0, point.ns);
        lane.push(&RecordBuilder::new(header));
    }
}
