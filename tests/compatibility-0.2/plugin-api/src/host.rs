//! The host: a traced process, or the command as it replays a trace.

use std::ffi::OsString;
use std::fmt::{self, Debug, Display, Formatter};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::OnceLock;
use std::time::Duration;

use bytemuck::Pod;

use crate::abi::HostObject;
use crate::outputs::read_c_string;
use crate::{Address, ContextBuilder, Counter, Operation, OwnedRecord, PluginOp, Process, Result};

/// Any host will do to name operations that are newer than this library.
static FIRST_HOST: OnceLock<Host> = OnceLock::new();

pub(crate) fn name_from_host(operation: Operation) -> Option<&'static str> {
    FIRST_HOST.get()?.abi.operation_name(operation.code()).into_option().map(Into::into)
}

/// A handle to the host. Any thread or callback may use it at any time.
#[derive(Clone, Copy)]
pub struct Host {
    pub(crate) abi: &'static HostObject,
}

/// What a [`Host::flush`] left for later.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pending {
    /// Records of finished work that were not delivered in time.
    pub undelivered: u64,
    /// Kernels and copies that have not finished.
    pub in_flight: u64,
}

impl Host {
    #[doc(hidden)]
    pub fn new(abi: HostObject) -> Self {
        let host = Self { abi: Box::leak(Box::new(abi)) };
        FIRST_HOST.get_or_init(|| host);
        host
    }

    /// Begins to describe a context.
    pub fn context(&self) -> ContextBuilder {
        ContextBuilder::new(*self)
    }

    /// Whether the plugin runs inside the traced process. A replay has records but no callbacks.
    pub fn is_live(&self) -> bool {
        self.abi.is_live()
    }

    /// The traced process. In a replay it is the first of [`processes`](Self::processes).
    pub fn process(&self) -> Process {
        Process { host: *self, index: 0 }
    }

    /// The one traced process, or in a replay all that have been found so far.
    pub fn processes(&self) -> impl Iterator<Item = Process> + use<> {
        let host = *self;
        (0..self.abi.process_count()).map(move |index| Process { host, index })
    }

    /// The present, in the records' clock: nanoseconds of `CLOCK_BOOTTIME`.
    pub fn now_ns(&self) -> u64 {
        self.abi.now_ns()
    }

    /// The value of `KEY` in `--plugin FILE:KEY=VALUE,...`. A bare `KEY` has the value `true`.
    /// The user is warned of keys that `start` did not ask for.
    ///
    /// ```
    /// # use rocscope_plugin::prelude::*;
    /// # fn example(host: &Host) -> Result<()> {
    /// let top: usize = host.option("top")?.unwrap_or(10);
    /// # Ok(()) }
    /// ```
    pub fn option<T: FromStr<Err: Display>>(&self, key: &str) -> Result<Option<T>> {
        let Some(value) = self.abi.option(key.into()).into_option() else { return Ok(None) };
        let parsed = value.parse().map_err(|error| format!("option {key}={value}: {error}"))?;
        Ok(Some(parsed))
    }

    /// An option that is on or off, and off unless given: a bare `KEY`, or `KEY=yes`, `no` and the like.
    pub fn switch(&self, key: &str) -> Result<bool> {
        match self.option::<String>(key)?.map(|value| value.trim().to_lowercase()).as_deref() {
            Some("true" | "t" | "yes" | "y" | "on" | "1") => Ok(true),
            Some("false" | "f" | "no" | "n" | "off" | "0") | None => Ok(false),
            Some(other) => Err(format!("option {key}={other}: give yes or no").into()),
        }
    }

    /// The folder for the plugin's files, made if need be. Other plugins and processes share it, so
    /// put the plugin's name and the [process id](Process::pid) into file names.
    pub fn output_folder(&self) -> Result<PathBuf> {
        let folder = PathBuf::from(OsString::from_vec(self.abi.output_folder().into_vec()));
        std::fs::create_dir_all(&folder)
            .map_err(|error| format!("cannot make the folder {}: {error}", folder.display()))?;
        Ok(folder)
    }

    /// Prints a line of results: in a replay on standard output, and live on standard error, since
    /// standard output is the program's.
    pub fn print(&self, line: impl Display) {
        self.abi.print(line.to_string().as_str().into());
    }

    /// Prints a line on standard error, under the plugin's name.
    pub fn warn(&self, line: impl Display) {
        self.abi.warn(line.to_string().as_str().into());
    }

    /// Reports something that is wrong with the program, in one line or several. It is printed under
    /// the plugin's name and kept in the trace, and `--error-exitcode` makes it fail the run.
    pub fn report(&self, finding: impl Display) {
        self.abi.report(finding.to_string().as_str().into());
    }

    /// Reports that the plugin cannot go on, and switches it off. A replay then exits with 1.
    pub fn fail(&self, cause: impl Display) {
        self.abi.fail(cause.to_string().as_str().into());
    }

    /// Delivers this plugin's records of all work that has finished, GPU work included, and waits
    /// until they are taken or the time is up. It may be called from a callback. From
    /// [`on_records`](crate::Plugin::on_records) it cannot deliver that same context's records, and
    /// counts them as undelivered.
    pub fn flush(&self, timeout: Duration) -> Pending {
        let pending = self.abi.flush(timeout.as_nanos().try_into().unwrap_or(u64::MAX));
        Pending { undelivered: pending.undelivered, in_flight: pending.in_flight }
    }

    /// Adds an instant to the trace, on the calling thread.
    pub fn instant(&self, name: &str) {
        let now = self.now_ns();
        self.emit(OwnedRecord::new(PluginOp::Instant).with_times(now, now), name);
    }

    /// Adds a range to the trace, on the calling thread.
    pub fn range(&self, name: &str, start_ns: u64, end_ns: u64) {
        self.emit(
            OwnedRecord::new(PluginOp::Range).with_times(start_ns, end_ns.max(start_ns)),
            name,
        );
    }

    /// Adds a counter's present value to the trace.
    pub fn counter(&self, name: &str, value: f64) {
        self.counter_at(name, self.now_ns(), value);
    }

    /// Adds the value that a counter had at some time, such as a record's end.
    pub fn counter_at(&self, name: &str, time_ns: u64, value: f64) {
        let record = OwnedRecord::new(PluginOp::Counter).with_times(time_ns, time_ns);
        self.emit(record.with_payload(&Counter { value }), name);
    }

    /// Reads the program's memory: what a call wrote through a pointer, for instance. It gives
    /// `None` for a bad address, and in a replay. `T` is a number, an [`Address`], a
    /// [`Handle`](crate::Handle), an array, or a struct of yours that is [`Pod`].
    ///
    /// ```
    /// # use rocscope_plugin::prelude::*;
    /// # fn on_exit(call: &Call) {
    /// if let Some(malloc) = call.args::<hip::Malloc>() {
    ///     let allocation: Option<Address> = call.host().read(malloc.ptr);
    /// }
    /// # }
    /// ```
    pub fn read<T: Pod>(&self, address: Address) -> Option<T> {
        let mut value = T::zeroed();
        self.abi.read_memory(address.0, bytemuck::bytes_of_mut(&mut value).into()).then_some(value)
    }

    /// Reads an array of `count` values, on the same terms as [`read`](Self::read). It takes no more
    /// memory than it can read, so `count` may be whatever the program passed.
    pub fn read_slice<T: Pod>(&self, address: Address, count: usize) -> Option<Vec<T>> {
        const PIECE_BYTES: usize = 1 << 20;

        address.0.checked_add(count.checked_mul(size_of::<T>())? as u64)?;
        let mut values: Vec<T> = Vec::new();
        while values.len() < count {
            let start = values.len();
            let piece = (count - start).min(PIECE_BYTES.div_ceil(size_of::<T>().max(1)));
            values.resize(start + piece, T::zeroed());
            let from = address.0 + (start * size_of::<T>()) as u64;
            let into: &mut [u8] = bytemuck::cast_slice_mut(&mut values[start..]);
            if !self.abi.read_memory(from, into.into()) {
                return None;
            }
        }
        Some(values)
    }

    /// Reads a C string, or its first `max_bytes`, on the same terms as [`read`](Self::read). Bytes
    /// that are not UTF-8 become U+FFFD.
    pub fn read_string(&self, address: Address, max_bytes: usize) -> Option<String> {
        let bytes = read_c_string(address.0, max_bytes, |from, into| self.read_bytes(from, into))?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub(crate) fn read_bytes(&self, address: u64, into: &mut [u8]) -> bool {
        self.abi.read_memory(address, into.into())
    }

    /// Runs `body` with the calling thread's HSA, HIP and ROCTx calls hidden, as they are inside the
    /// plugin's methods. It is for threads that the plugin starts itself.
    pub fn untraced<R>(&self, body: impl FnOnce() -> R) -> R {
        struct Restore(Host, bool);
        impl Drop for Restore {
            fn drop(&mut self) {
                self.0.abi.set_hidden(self.1);
            }
        }
        let _restore = Restore(*self, self.abi.set_hidden(true));
        body()
    }

    fn emit(&self, record: OwnedRecord, name: &str) {
        self.abi.emit(record.with_text(name).as_record().words().into());
    }
}

impl PartialEq for Host {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.abi, other.abi)
    }
}

impl Eq for Host {}

impl Debug for Host {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Host").field("is_live", &self.is_live()).finish()
    }
}
