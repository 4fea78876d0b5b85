//! Decodes a trace on a second thread while the plugins work. Decoding takes about as long as the
//! fastest plugins do.

use std::sync::mpsc::{channel, sync_channel};

use anyhow::Result;
use rocscope_store::{EventFilter, Events, Reader, Step};

/// How many batches may wait. More would be evicted from the processor's cache before their turn.
const BATCHES_AHEAD: usize = 3;

/// A batch on its way from one thread to the other.
enum Sent {
    Definitions(Vec<u64>),
    Events(Events),
}

/// As [`Reader::read_steps`]. `take` runs on the calling thread.
pub(crate) fn read_ahead(
    reader: &mut Reader,
    filter: &EventFilter,
    take: &mut dyn FnMut(Step<'_>),
) -> Result<()> {
    let (sender, receiver) = sync_channel(BATCHES_AHEAD);
    // Used buffers go back to the decoding thread, which saves an allocation for each batch.
    let (give_back, given_back) = channel();
    std::thread::scope(|scope| {
        let reading = scope.spawn(move || {
            // Progress goes with the next batch, as each message may wake a thread.
            let mut bytes = 0;
            let read = reader.read_steps(filter, &mut |step| {
                let sent = match step {
                    Step::Definitions(words) => Sent::Definitions(words.to_vec()),
                    Step::Events(events) => {
                        let used = given_back.try_recv().unwrap_or_default();
                        Sent::Events(std::mem::replace(events, used))
                    }
                    Step::Progress(more) => {
                        bytes += more;
                        return;
                    }
                };
                // The other end is gone only if this process is panicking.
                _ = sender.send((sent, std::mem::take(&mut bytes)));
            });
            read.map(|()| bytes)
        });
        for (sent, bytes) in receiver {
            match sent {
                Sent::Definitions(words) => take(Step::Definitions(&words)),
                Sent::Events(mut events) => {
                    take(Step::Events(&mut events));
                    // This fails once the decoding thread has ended, and then no buffer is needed.
                    _ = give_back.send(events);
                }
            }
            take(Step::Progress(bytes));
        }
        let bytes = reading.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        take(Step::Progress(bytes));
        Ok(())
    })
}
