//! The plugin with which `tests/plugins` tries the plugin API. Its option `scenario` picks one of the
//! modules, each of which is a plugin in its own right.
//!
//! A scenario asserts what must hold of every event, so a breach switches it off with a message. It
//! prints what it saw as `KEY: VALUE` lines, which the tests compare with what the program did.

mod arguments;
mod blocking;
mod buffers;
mod calls;
mod checks;
mod dump;
mod exits;
mod external_ids;
mod flush;
mod kernel_arguments;
mod late;
mod life_cycle;
mod look_ups;
mod own_calls;
mod own_events;
mod panics;
mod retirement;
mod stacks;
mod subscriptions;
mod support;
mod ticks;
mod toggle;

use rocscope_plugin::prelude::*;

const _: () = {
    const fn is_a_free_handle<T: Clone + Send + Sync + 'static>() {}
    is_a_free_handle::<Host>();
    is_a_free_handle::<Context>();
    is_a_free_handle::<Process>();
};

macro_rules! scenarios {
    ($( $name:literal $module:ident::$type:ident, )*) => {
        enum Probe {
            $( $type(Box<$module::$type>), )*
        }

        impl Plugin for Probe {
            fn start(host: &Host) -> Result<Self> {
                match host.option::<String>("scenario")?.unwrap_or_default().as_str() {
                    $( $name => Ok(Self::$type(Box::new(Plugin::start(host)?))), )*
                    other => Err(format!("there is no scenario {other:?}").into()),
                }
            }

            fn on_enter(&self, call: &mut Call) {
                match self { $( Self::$type(scenario) => scenario.on_enter(call), )* }
            }

            fn on_exit(&self, call: &mut Call) {
                match self { $( Self::$type(scenario) => scenario.on_exit(call), )* }
            }

            fn on_event(&self, event: &mut Event) {
                match self { $( Self::$type(scenario) => scenario.on_event(event), )* }
            }

            fn on_records(&self, records: &Records) {
                match self { $( Self::$type(scenario) => scenario.on_records(records), )* }
            }

            fn on_tick(&self, tick: &Tick) {
                match self { $( Self::$type(scenario) => scenario.on_tick(tick), )* }
            }

            fn external_id(&self, request: &IdRequest) -> Option<u64> {
                match self { $( Self::$type(scenario) => scenario.external_id(request), )* }
            }

            fn finish(&self, host: &Host) {
                match self { $( Self::$type(scenario) => scenario.finish(host), )* }
            }
        }
    };
}

scenarios! {
    "arguments" arguments::Arguments,
    "blocking" blocking::Blocking,
    "slow-to-retire" blocking::SlowToRetire,
    "buffers" buffers::Buffers,
    "calls" calls::Calls,
    "actions" checks::Actions,
    "faults" checks::Faults,
    "findings" checks::Findings,
    "loads" checks::Loads,
    "nests" checks::Nests,
    "unreachable" checks::Unreachable,
    "dump" dump::Dump,
    "exits" exits::Exits,
    "external-ids" external_ids::ExternalIds,
    "flush-at-marks" flush::AtMarks,
    "flush-in-completions" flush::InCompletions,
    "flush-in-records" flush::InRecords,
    "flush-while-busy" flush::WhileBusy,
    "flush-while-full" flush::WhileFull,
    "kernel-arguments" kernel_arguments::GivenBytes,
    "late" late::Late,
    "life-cycle" life_cycle::LifeCycle,
    "errno" life_cycle::SetsErrno,
    "no-lock" life_cycle::NoLock,
    "look-ups" look_ups::LookUps,
    "own-calls" own_calls::OwnCalls,
    "own-events" own_events::OwnEvents,
    "panics" panics::Panics,
    "retirement" retirement::Retirement,
    "stacks" stacks::Stacks,
    "subscriptions" subscriptions::Subscriptions,
    "ticks" ticks::Ticks,
    "toggle" toggle::Toggle,
}

export_plugin!(Probe, "probe");
