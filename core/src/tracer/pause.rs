//! Whether the stored trace is taking events.
//!
//! Three parties can pause it: the program, someone outside the process, and the collection periods.
//! Each has its own state here, so that none of them undoes another's pause. Plugins are not affected.

use crate::settings::{Settings, Switches};

pub(super) struct PauseState {
    /// The first plugins have all started. Until then, the events of other threads wait for them.
    is_ready: bool,
    /// The program's resumes less its pauses. Unless regions nest, this is 0 or 1.
    open_regions: u64,
    /// Only the regions that the program opens are stored.
    selects_regions: bool,
    regions_nest: bool,
    /// The thread's id for each region that is open for one thread alone. Such a region begins with a
    /// resume that names the thread while the process has no region open.
    thread_regions: Vec<u32>,
    /// The threads that the program has paused by their ids. A thread may not have had an event yet.
    paused_threads: Vec<u32>,
    is_paused_from_outside: bool,
    /// The user has given collection periods, and none of them is running.
    is_between_periods: bool,
    /// What the trace's last record of a pause or a resume said.
    was_storing: bool,
}

impl PauseState {
    pub(super) fn new(settings: &Settings) -> Self {
        let selects_regions = settings.switches.contains(Switches::SELECTED_REGIONS);
        Self {
            is_ready: false,
            open_regions: if selects_regions { 0 } else { 1 },
            selects_regions,
            regions_nest: settings.switches.contains(Switches::NESTED_REGIONS),
            thread_regions: Vec::new(),
            paused_threads: Vec::new(),
            is_paused_from_outside: settings.switches.contains(Switches::START_PAUSED),
            is_between_periods: settings
                .periods
                .first()
                .is_some_and(|first| !first.delay.is_zero()),
            was_storing: true,
        }
    }

    pub(super) fn is_ready(&self) -> bool {
        self.is_ready
    }

    /// Whether any thread's events are stored.
    pub(super) fn is_storing(&self) -> bool {
        let has_region = self.open_regions > 0 || !self.thread_regions.is_empty();
        has_region && !self.is_paused_from_outside && !self.is_between_periods
    }

    /// Whether [`is_storing`](Self::is_storing) has changed since this last returned true.
    pub(super) fn take_change(&mut self) -> bool {
        let has_changed = self.is_ready && self.was_storing != self.is_storing();
        if has_changed {
            self.was_storing = self.is_storing();
        }
        has_changed
    }

    pub(super) fn is_thread_paused(&self, id: u32) -> bool {
        let has_region = self.open_regions > 0 || self.thread_regions.contains(&id);
        !has_region || self.paused_threads.contains(&id)
    }

    pub(super) fn may_any_thread_be_paused(&self) -> bool {
        self.open_regions == 0 || !self.paused_threads.is_empty()
    }

    /// Whether the program has paused or resumed this thread by its id.
    pub(super) fn knows_thread(&self, id: u32) -> bool {
        self.paused_threads.contains(&id) || self.thread_regions.contains(&id)
    }

    /// Forgets a thread that is ending, because a new thread may get its id.
    pub(super) fn forget_thread(&mut self, id: u32) {
        self.paused_threads.retain(|paused| *paused != id);
        self.thread_regions.retain(|owner| *owner != id);
    }

    pub(super) fn set_ready(&mut self) {
        self.is_ready = true;
    }

    pub(super) fn set_paused_from_outside(&mut self, is_paused: bool) {
        self.is_paused_from_outside = is_paused;
    }

    pub(super) fn set_between_periods(&mut self, is_between_periods: bool) {
        self.is_between_periods = is_between_periods;
    }

    pub(super) fn set_paused_by_program(&mut self, thread_id: Option<u32>, is_paused: bool) {
        match thread_id {
            Some(id) if is_paused => self.pause_thread(id),
            Some(id) => self.resume_thread(id),
            None if is_paused => self.pause_process(),
            None => self.resume_process(),
        }
    }

    fn resume_process(&mut self) {
        self.open_regions = if self.regions_nest { self.open_regions + 1 } else { 1 };
    }

    fn pause_process(&mut self) {
        if !self.regions_nest || self.open_regions == 0 {
            self.thread_regions.clear();
        }
        self.open_regions = self.open_regions.saturating_sub(1);
    }

    fn resume_thread(&mut self, id: u32) {
        let was_paused = self.paused_threads.contains(&id);
        self.paused_threads.retain(|paused| *paused != id);
        // A thread that has only hidden some work of its own does not undo the process's pause.
        if was_paused && !self.selects_regions {
            return;
        }
        let has_region = self.thread_regions.contains(&id);
        let opens_region = if has_region { self.regions_nest } else { self.open_regions == 0 };
        if opens_region {
            self.thread_regions.push(id);
        }
    }

    fn pause_thread(&mut self, id: u32) {
        if let Some(index) = self.thread_regions.iter().position(|owner| *owner == id) {
            self.thread_regions.swap_remove(index);
            if self.open_regions == 0 || self.thread_regions.contains(&id) {
                return;
            }
        }
        if !self.paused_threads.contains(&id) {
            self.paused_threads.push(id);
        }
    }
}
