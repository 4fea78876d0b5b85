//! Handing a process's work to the analysis of waits, and turning its answers into causes of idle time.

use rocscope_plugin::Domain;

use super::ProcessState;
use crate::pass::names::Subject;
use crate::pass::waits::{Closing, Source, Start, WaitsDigest};
use crate::report::Cause;

impl ProcessState {
    /// The cause of the time for which something held back work on this GPU.
    #[cold]
    pub(super) fn cause_of(&self, holder: Source, own_agent_id: u32) -> Option<(Cause, Subject)> {
        match holder {
            Source::Kernel { agent_id, .. } if agent_id != own_agent_id => {
                Some((Cause::OtherGpu, Subject::gpu(self.process, agent_id)))
            }
            Source::Kernel { stream_id, .. } => {
                Some((Cause::OtherStream, Subject::Stream(stream_id as u32)))
            }
            Source::Copy { direction, .. } => Some((Cause::AwaitedCopy, direction)),
            Source::HostFunction => Some((Cause::HostFunction, Subject::Nothing)),
            Source::Signal => Some((Cause::Signal, Subject::Nothing)),
            Source::Launch | Source::Runtime => None,
        }
    }

    pub(super) fn start(&self) -> Start {
        Start { origin: self.first_start.unwrap_or(0), first_kernel: self.first_kernel() }
    }

    /// The threads still have to be there.
    pub(super) fn finish_waits(&mut self) -> WaitsDigest {
        let launchers = self.gpus.iter().map(|gpu| gpu.last_thread);
        let launchers = launchers.filter_map(|id| Some((id, self.threads.get(id)?)));
        // A window may show no call. OpenCL shares HIP's runtime, and its waits are in no trace of HIP's.
        let has_all_calls = self.has_hip_calls && self.window.is_some();
        let has_calls = has_all_calls || launchers.clone().any(|(_, thread)| thread.has_calls);
        let last_launcher = launchers.map(|(id, thread)| (thread.last_end, id)).max();
        let last_on_host = match self.window_end() {
            Some(end) => last_launcher.map(|(_, id)| (id, end)),
            None => self.threads.latest().and_then(|id| Some((id, self.threads.get(id)?.last_end))),
        };
        let stores_barriers = self.process.info().stores(Domain::Dependency) == Some(true);
        let closing = Closing { start: self.start(), last_on_host, has_calls, stores_barriers };
        std::mem::take(&mut self.waits).finish(closing)
    }
}
