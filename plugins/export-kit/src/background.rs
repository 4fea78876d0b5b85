//! Doing the second half of an export, such as encoding or writing, on a thread of its own.
//!
//! The thread starts with the first full batch, so a small export has none. Inside a traced program
//! that is on the thread that delivers records, whose blocked signals the new one inherits.

use std::io::Write;
use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};
use std::thread::JoinHandle;

use rocscope_plugin::Result;

use crate::WholeFile;

/// What takes batches, in order.
pub trait Sink: Send + 'static {
    /// Some work. Its default is an empty one.
    type Batch: Default + Send;

    /// Does the work, and leaves the batch empty for its memory to be used again.
    fn take(&mut self, batch: &mut Self::Batch) -> Result<()>;
}

/// A [`Sink`] that works while the next batch is filled. There are never more than four batches.
pub struct Background<S: Sink> {
    /// Until the thread has it.
    sink: Option<S>,
    worker: Option<Worker<S>>,
}

struct Worker<S: Sink> {
    full: SyncSender<S::Batch>,
    emptied: Receiver<S::Batch>,
    thread: JoinHandle<Result<S>>,
}

impl<S: Sink> Background<S> {
    /// Starts no thread yet.
    pub fn new(sink: S) -> Self {
        Self { sink: Some(sink), worker: None }
    }

    /// Swaps a batch for an empty one. The error may be that of an earlier batch.
    pub fn hand_over(&mut self, batch: &mut S::Batch) -> Result<()> {
        if let Some(sink) = self.sink.take() {
            self.worker = Some(Worker::start(sink)?);
        }
        let is_sent = self.worker.as_ref().is_some_and(|worker| {
            let empty = worker.emptied.try_recv().unwrap_or_default();
            worker.full.send(std::mem::replace(batch, empty)).is_ok()
        });
        if is_sent { Ok(()) } else { self.wait().map(drop) }
    }

    /// The sink, once it has taken every batch.
    pub fn into_sink(mut self) -> Result<S> {
        self.wait()
    }

    fn wait(&mut self) -> Result<S> {
        let Some(Worker { full, thread, .. }) = self.worker.take() else {
            return self.sink.take().ok_or_else(|| "an earlier write has failed".into());
        };
        drop(full);
        thread.join().unwrap_or_else(|_| Err("the thread that writes has panicked".into()))
    }
}

/// Waits, so that the sink's unfinished files are gone before the process is.
impl<S: Sink> Drop for Background<S> {
    fn drop(&mut self) {
        drop(self.wait());
    }
}

impl<S: Sink> Worker<S> {
    fn start(mut sink: S) -> Result<Self> {
        let ((full, to_take), (taken, emptied)) = (sync_channel::<S::Batch>(1), channel());
        let work = move || {
            for mut batch in to_take {
                sink.take(&mut batch)?;
                // Nobody wants the last ones back.
                drop(taken.send(batch));
            }
            Ok(sink)
        };
        let thread = std::thread::Builder::new().name("rocscope-export".to_owned()).spawn(work)?;
        Ok(Self { full, emptied, thread })
    }
}

/// Appends bytes.
impl Sink for WholeFile {
    type Batch = Vec<u8>;

    fn take(&mut self, bytes: &mut Vec<u8>) -> Result<()> {
        self.open()?.write_all(bytes).map_err(|error| self.explain(error))?;
        bytes.clear();
        Ok(())
    }
}

impl Background<WholeFile> {
    /// Appends the last bytes, and gives the file its name.
    pub fn finish(self, last: &mut Vec<u8>) -> Result<()> {
        let mut file = self.into_sink()?;
        file.take(last)?;
        file.finish()
    }
}
