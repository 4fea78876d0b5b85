//! A safe writer of one archive. It has one location open at a time, and one chunk of each file in
//! memory.

use std::ffi::CString;
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;

use crate::libotf2::{FlushCallbacks, Functions, Handle, MemoryCallbacks};
use crate::regions::Class;

const EVENT_CHUNK_BYTES: u64 = 1 << 20;
/// A chunk must have room for the longest name.
const DEFINITION_CHUNK_BYTES: u64 = 4 << 20;

// The values of the library's enums.
const MODE_WRITE: u8 = 0;
const SUBSTRATE_POSIX: u8 = 1;
const NO_COMPRESSION: u8 = 1;
const FLUSH: u8 = 1;
const TYPE_UINT64: u8 = 4;
const TYPE_DOUBLE: u8 = 10;
const TYPE_STRING: u8 = 11;
const PROCESS_GROUP: u8 = 1;
const ACCELERATOR_GROUP: u8 = 2;
const CPU_THREAD: u8 = 1;
const ACCELERATOR_STREAM: u8 = 2;
const UNDEFINED: u32 = u32::MAX;

// The first definition of each of these kinds.
const EMPTY_STRING: u32 = 0;
const NODE: u32 = 0;
const PROCESS: Group = Group(0);

/// Each attribute's name, description and type, by its id.
const ATTRIBUTES: [(&str, &str, u8); 5] = [
    ("category", "The kind of event", TYPE_STRING),
    ("corr_id", "What ties GPU work to the call that made it", TYPE_UINT64),
    ("bytes", "The size of a copy or an allocation", TYPE_UINT64),
    ("value", "A plugin's counter", TYPE_DOUBLE),
    ("unfinished", "It had not ended when the trace did", TYPE_UINT64),
];

/// In the order of [`ATTRIBUTES`].
pub(crate) enum Attribute {
    /// A string's id.
    Category(u32),
    Correlation(u64),
    Bytes(u64),
    Value(f64),
    Unfinished,
}

/// The id of the process's or an accelerator's group of locations.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Group(u32);

static FLUSH_CALLBACKS: FlushCallbacks = FlushCallbacks { before: always_flush, after: None };
static MEMORY_CALLBACKS: MemoryCallbacks =
    MemoryCallbacks { allocate: allocate_one_chunk, free_all: free_chunk };

extern "C" fn always_flush(_: Handle, _: u8, _: u64, _: Handle, _: bool) -> u8 {
    FLUSH
}

/// Refusing a second chunk has the library write the first one out. It would hold 128 MiB.
unsafe extern "C" fn allocate_one_chunk(
    _: Handle,
    _: u8,
    _: u64,
    held: *mut Handle,
    bytes: u64,
) -> Handle {
    // SAFETY: `held` is the buffer's word for these callbacks, which begins as null.
    unsafe {
        if !(*held).is_null() {
            return null_mut();
        }
        *held = libc::malloc(bytes as usize);
        *held
    }
}

unsafe extern "C" fn free_chunk(_: Handle, _: u8, _: u64, held: *mut Handle, _: bool) {
    // SAFETY: `held` is null or has the chunk from `malloc`, which the library has done with.
    unsafe { libc::free(held.replace(null_mut())) }
}

/// Its handles are live until it is closed or dropped.
pub(crate) struct Archive {
    otf2: &'static Functions,
    archive: Handle,
    definitions: Handle,
    attributes: Handle,
    strings: u32,
    groups: u32,
    locations: u64,
}

/// A location whose events are being written.
pub(crate) struct Location<'a> {
    archive: &'a mut Archive,
    writer: Handle,
    events: u64,
}

impl Archive {
    pub(crate) fn open(folder: &Path, name: &str) -> io::Result<Self> {
        let otf2 = Functions::get().map_err(|error| io::Error::other(error.to_string()))?;
        let (folder, name) = (CString::new(folder.as_os_str().as_bytes())?, CString::new(name)?);
        let creator = CString::new(concat!("rocscope ", env!("CARGO_PKG_VERSION")))?;
        // SAFETY: the texts outlive the calls, which copy them, and each handle is checked before use.
        let mut this = unsafe {
            let archive = otf2.made((otf2.open)(
                folder.as_ptr(),
                name.as_ptr(),
                MODE_WRITE,
                EVENT_CHUNK_BYTES,
                DEFINITION_CHUNK_BYTES,
                SUBSTRATE_POSIX,
                NO_COMPRESSION,
            ))?;
            otf2.check((otf2.set_flush_callbacks)(archive, &FLUSH_CALLBACKS, null_mut()))?;
            otf2.check((otf2.set_memory_callbacks)(archive, &MEMORY_CALLBACKS, null_mut()))?;
            otf2.check((otf2.set_serial)(archive))?;
            otf2.check((otf2.set_creator)(archive, creator.as_ptr()))?;
            otf2.check((otf2.open_event_files)(archive))?;
            otf2.check((otf2.open_definition_files)(archive))?;
            let definitions = otf2.made((otf2.global_writer)(archive))?;
            let attributes = otf2.made((otf2.new_attributes)())?;
            Self { otf2, archive, definitions, attributes, strings: 0, groups: 0, locations: 0 }
        };
        this.define_string("")?;
        for (id, (name, description, kind)) in (0..).zip(ATTRIBUTES) {
            let [name, description] = [this.define_string(name)?, this.define_string(description)?];
            // SAFETY: the writer is live.
            otf2.check(unsafe {
                (otf2.write_attribute)(this.definitions, id, name, description, kind)
            })?;
        }
        Ok(this)
    }

    /// Ticks are nanoseconds. `unix_ns` is the wall clock's reading at the start.
    pub(crate) fn define_clock(&mut self, life: &Range<u64>, unix_ns: u64) -> io::Result<()> {
        let (start, length) = (life.start, life.end - life.start);
        // SAFETY: the writer is live.
        self.otf2.check(unsafe {
            (self.otf2.write_clock)(self.definitions, 1_000_000_000, start, length, unix_ns)
        })
    }

    pub(crate) fn define_string(&mut self, text: &str) -> io::Result<u32> {
        let (id, text) = (self.strings, CString::new(text.replace('\0', "\u{fffd}"))?);
        // SAFETY: the writer is live, and the text outlives the call.
        let status = unsafe { (self.otf2.write_string)(self.definitions, id, text.as_ptr()) };
        self.otf2.check(status)?;
        self.strings += 1;
        Ok(id)
    }

    pub(crate) fn define_region(&mut self, id: u32, class: Class, name: &str) -> io::Result<()> {
        let name = self.define_string(name)?;
        let Class { role, paradigm } = class;
        let Self { otf2, definitions, .. } = *self;
        let none = EMPTY_STRING;
        // SAFETY: the writer is live.
        otf2.check(unsafe {
            (otf2.write_region)(definitions, id, name, name, none, role, paradigm, 0, none, 0, 0)
        })
    }

    /// Defines the machine and the first group.
    pub(crate) fn define_process(&mut self, host: &str, program: &str) -> io::Result<Group> {
        let [name, class] = [self.define_string(host)?, self.define_string("node")?];
        // SAFETY: the writer is live.
        self.otf2.check(unsafe {
            (self.otf2.write_node)(self.definitions, NODE, name, class, UNDEFINED)
        })?;
        self.define_group(program, PROCESS_GROUP, UNDEFINED)
    }

    pub(crate) fn define_accelerator(&mut self, name: &str) -> io::Result<Group> {
        self.define_group(name, ACCELERATOR_GROUP, PROCESS.0)
    }

    fn define_group(&mut self, name: &str, kind: u8, creator: u32) -> io::Result<Group> {
        let (id, name) = (self.groups, self.define_string(name)?);
        // SAFETY: the writer is live.
        self.otf2.check(unsafe {
            (self.otf2.write_group)(self.definitions, id, name, kind, NODE, creator)
        })?;
        self.groups += 1;
        Ok(Group(id))
    }

    pub(crate) fn begin_location(&mut self) -> io::Result<Location<'_>> {
        // SAFETY: the archive is live.
        let writer =
            self.otf2.made(unsafe { (self.otf2.event_writer)(self.archive, self.locations) })?;
        Ok(Location { archive: self, writer, events: 0 })
    }

    /// Writes the rest. An archive that is only dropped has failed, and the library is not asked to
    /// write to its files again.
    pub(crate) fn close(self) -> io::Result<()> {
        let Self { otf2, archive, attributes, .. } = self;
        // SAFETY: the handles are live, and this is their last use.
        unsafe {
            otf2.check((otf2.delete_attributes)(attributes))?;
            otf2.check((otf2.close_event_files)(archive))?;
            otf2.check((otf2.close_definition_files)(archive))?;
            otf2.check((otf2.close)(archive))
        }
    }
}

impl Location<'_> {
    pub(crate) fn enter(
        &mut self,
        time: u64,
        region: u32,
        attributes: impl Iterator<Item = Attribute>,
    ) -> io::Result<()> {
        let Archive { otf2, attributes: list, .. } = *self.archive;
        for attribute in attributes {
            // SAFETY: the list is live.
            otf2.check(unsafe {
                match attribute {
                    Attribute::Category(string) => (otf2.add_string)(list, 0, string),
                    Attribute::Correlation(id) => (otf2.add_number)(list, 1, id),
                    Attribute::Bytes(bytes) => (otf2.add_number)(list, 2, bytes),
                    Attribute::Value(value) => (otf2.add_double)(list, 3, value),
                    Attribute::Unfinished => (otf2.add_number)(list, 4, 1),
                }
            })?;
        }
        self.events += 1;
        // SAFETY: the writer and the list are live. The call empties the list.
        otf2.check(unsafe { (otf2.enter)(self.writer, list, time, region) })
    }

    pub(crate) fn leave(&mut self, time: u64, region: u32) -> io::Result<()> {
        let otf2 = self.archive.otf2;
        self.events += 1;
        // SAFETY: the writer is live, and the list of attributes may be null.
        otf2.check(unsafe { (otf2.leave)(self.writer, null_mut(), time, region) })
    }

    pub(crate) fn finish(self, name: &str, group: Group) -> io::Result<()> {
        let name = self.archive.define_string(name)?;
        let kind = if group == PROCESS { CPU_THREAD } else { ACCELERATOR_STREAM };
        let Archive { otf2, archive, definitions, locations: id, .. } = *self.archive;
        self.archive.locations += 1;
        // SAFETY: the handles are live, and each writer is closed once.
        unsafe {
            otf2.check((otf2.close_event_writer)(archive, self.writer))?;
            // Readers expect a file of local definitions, though it is empty.
            let local = otf2.made((otf2.local_writer)(archive, id))?;
            otf2.check((otf2.close_local_writer)(archive, local))?;
            otf2.check((otf2.write_location)(definitions, id, name, kind, self.events, group.0))
        }
    }
}
