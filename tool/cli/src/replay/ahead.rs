//! Decoding on a thread of its own, which takes about as long as the plugins do.

use anyhow::Result;
use rocscope_store::{Batch, Cut, Reader};

/// As [`Reader::read_part`]. Both closures run on the calling thread.
pub(super) fn read_ahead(
    reader: &mut Reader,
    cut: &Cut,
    mut take: impl FnMut(Batch<'_>),
    mut progress: impl FnMut(u64),
) -> Result<()> {
    const BATCHES_AHEAD: usize = 8;
    enum Read {
        Definitions(Vec<u64>),
        Events(Vec<u64>),
        Bytes(u64),
    }
    let (sender, receiver) = std::sync::mpsc::sync_channel(BATCHES_AHEAD);
    std::thread::scope(|scope| {
        let reading = scope.spawn(move || {
            // The other end is gone only if this process is panicking.
            let send = |read| _ = sender.send(read);
            let copy = |batch: Batch<'_>| match batch {
                Batch::Definitions(words) => send(Read::Definitions(words.to_vec())),
                Batch::Events(words) => send(Read::Events(words.to_vec())),
            };
            reader.read_part(cut, copy, |bytes| send(Read::Bytes(bytes)))
        });
        for read in receiver {
            match read {
                Read::Definitions(words) => take(Batch::Definitions(&words)),
                Read::Events(words) => take(Batch::Events(&words)),
                Read::Bytes(bytes) => progress(bytes),
            }
        }
        Ok(reading.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?)
    })
}
