//! The driver's events, on which the runtime sleeps until the hardware interrupts.
//!
//! An event has an age that rises each time it is set. A waiter passes the age that it last saw,
//! and any other age counts as fired, so that no waiter can miss a wake-up meant for several.

#![forbid(unsafe_code)]

use std::sync::{Condvar, Mutex, OnceLock};
use std::time::Duration;

use crate::errno::Errno;

/// A signal event's id is its slot in the runtime's mailbox page. Real drivers run out here too.
const SIGNAL_IDS: std::ops::Range<usize> = 1..4096;
const OTHER_IDS: std::ops::Range<usize> = 4096..8192;

/// What sets an event.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    Signal,
    MemoryFault,
    #[default]
    Other,
}

/// An access to memory that a GPU has not been given.
#[derive(Clone, Copy)]
pub(crate) struct MemoryFault {
    pub(crate) address: u64,
    pub(crate) kfd_id: u32,
}

#[derive(Clone, Copy, Default)]
struct Event {
    exists: bool,
    kind: Kind,
    auto_reset: bool,
    is_set: bool,
    waiters: u32,
    age: u64,
}

/// One of the events that a thread waits for.
pub(crate) struct Awaited {
    pub(crate) id: u32,
    /// The age that the waiter last saw, or 0 if it keeps none. A wait that fires updates it.
    pub(crate) age: u64,
}

pub(crate) struct Events {
    events: Mutex<Vec<Event>>,
    changed: Condvar,
    fault: OnceLock<MemoryFault>,
}

impl Events {
    pub(crate) fn new() -> Self {
        Self {
            events: Mutex::new(vec![Event::default(); OTHER_IDS.end]),
            changed: Condvar::new(),
            fault: OnceLock::new(),
        }
    }

    pub(crate) fn is_signal(id: u32) -> bool {
        SIGNAL_IDS.contains(&(id as usize))
    }

    pub(crate) fn create(&self, kind: Kind, auto_reset: bool) -> Result<u32, Errno> {
        let mut events = self.events.lock().unwrap();
        let id = if kind == Kind::Signal { SIGNAL_IDS } else { OTHER_IDS }
            .find(|&id| !events[id].exists && events[id].waiters == 0)
            .ok_or(Errno(libc::ENOSPC))?;
        events[id] = Event { exists: true, kind, auto_reset, age: 1, ..Event::default() };
        Ok(id as u32)
    }

    pub(crate) fn set(&self, id: u32) -> Result<(), Errno> {
        self.change(id, |event| {
            event.is_set = !(event.auto_reset && event.waiters > 0);
            event.age += 1;
        })
    }

    /// Sets the events on which the runtime waits for memory faults.
    pub(crate) fn raise(&self, fault: MemoryFault) {
        self.fault.get_or_init(|| fault);
        for id in OTHER_IDS.map(|id| id as u32).filter(|id| self.fault_of(*id).is_some()) {
            // The runtime may have destroyed the event since.
            let _ = self.set(id);
        }
    }

    /// The fault that this event tells of, if it is of that kind and there has been one.
    pub(crate) fn fault_of(&self, id: u32) -> Option<MemoryFault> {
        let fault = *self.fault.get()?;
        let events = self.events.lock().unwrap();
        (events.get(id as usize)?.kind == Kind::MemoryFault).then_some(fault)
    }

    pub(crate) fn has_fault(&self) -> bool {
        self.fault.get().is_some()
    }

    pub(crate) fn reset(&self, id: u32) -> Result<(), Errno> {
        self.change(id, |event| event.is_set = false)
    }

    pub(crate) fn destroy(&self, id: u32) -> Result<(), Errno> {
        self.change(id, |event| {
            event.exists = false;
            event.age += 1;
        })
    }

    /// Waits for one or all of the events. False if the time ran out first.
    pub(crate) fn wait(
        &self,
        awaited: &mut [Awaited],
        for_all: bool,
        timeout: Duration,
    ) -> Result<bool, Errno> {
        let mut events = self.events.lock().unwrap();
        if !awaited.iter().all(|one| events.get(one.id as usize).is_some_and(|e| e.exists)) {
            return Err(Errno::INVALID);
        }
        let mut unfired_ages = Vec::with_capacity(awaited.len());
        for one in awaited.iter() {
            let event = &mut events[one.id as usize];
            let age = if one.age == 0 { event.age } else { one.age };
            unfired_ages.push((one.id as usize, (!event.is_set).then_some(age)));
            event.is_set &= !event.auto_reset;
            event.waiters += 1;
        }
        let is_over = |events: &[Event]| {
            let mut fired = unfired_ages.iter().map(|&(id, age)| Some(events[id].age) != age);
            if for_all { fired.all(|fired| fired) } else { fired.any(|fired| fired) }
        };
        let (mut events, _) =
            self.changed.wait_timeout_while(events, timeout, |events| !is_over(events)).unwrap();

        let fired = is_over(&events);
        for one in awaited {
            let event = &mut events[one.id as usize];
            event.waiters -= 1;
            if fired && one.age != 0 {
                one.age = event.age;
            }
        }
        Ok(fired)
    }

    fn change(&self, id: u32, change: impl FnOnce(&mut Event)) -> Result<(), Errno> {
        let mut events = self.events.lock().unwrap();
        let event = events.get_mut(id as usize).filter(|e| e.exists).ok_or(Errno::INVALID)?;
        change(event);
        let has_waiters = event.waiters > 0;
        drop(events);
        if has_waiters {
            self.changed.notify_all();
        }
        Ok(())
    }
}
