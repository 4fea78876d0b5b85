//! The system's libotf2, which is opened when it is first needed, and its functions.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::io;
use std::sync::OnceLock;

use libloading::Library;
use rocscope_plugin::Result;

/// Debian renames the library, since a font library had the name first.
const NAMES: [&str; 4] =
    ["libotf2.so.10", "libopen-trace-format2.so.10", "libotf2.so", "libopen-trace-format2.so"];
/// It came with OTF2 3, in which two of the functions below gained a parameter.
const SIGN_OF_VERSION_3: &str = "OTF2_GlobalDefWriter_WriteInterComm";
const REMEDY: &str = "install the package libopen-trace-format2-10 on Debian and Ubuntu, or otf2 \
                      elsewhere, or put its folder into LD_LIBRARY_PATH";

/// One of the library's objects.
pub(crate) type Handle = *mut c_void;
/// An `OTF2_ErrorCode`. Warnings are below 0.
pub(crate) type Status = c_int;
type Text = *const c_char;

#[repr(C)]
pub(crate) struct FlushCallbacks {
    pub(crate) before: extern "C" fn(Handle, u8, u64, Handle, bool) -> u8,
    /// With one, each flush would be an event.
    pub(crate) after: Option<extern "C" fn(Handle, u8, u64) -> u64>,
}

#[repr(C)]
pub(crate) struct MemoryCallbacks {
    pub(crate) allocate: unsafe extern "C" fn(Handle, u8, u64, *mut Handle, u64) -> Handle,
    pub(crate) free_all: unsafe extern "C" fn(Handle, u8, u64, *mut Handle, bool),
}

/// Its last parameter is a `va_list`, which x86-64 passes as a pointer.
type ErrorCallback = extern "C" fn(Handle, Text, u64, Text, Status, Text, Handle) -> Status;

macro_rules! functions {
    ($( $field:ident $symbol:literal ($($parameter:ty),*) -> $result:ty; )*) => {
        pub(crate) struct Functions {
            $( pub(crate) $field: unsafe extern "C" fn($($parameter),*) -> $result, )*
            _library: Library,
        }

        impl Functions {
            fn of(library: Library) -> Result<Self, libloading::Error> {
                // SAFETY: these are the functions' types in OTF2 3, which the first look-up proves
                // this to be. The library stays open beside the pointers.
                unsafe {
                    library.get::<Handle>(SIGN_OF_VERSION_3)?;
                    Ok(Self {
                        $( $field: *library.get(concat!("OTF2_", $symbol))?, )*
                        _library: library,
                    })
                }
            }
        }
    };
}

functions! {
    describe_error "Error_GetDescription" (Status) -> Text;
    on_error "Error_RegisterCallback" (ErrorCallback, Handle) -> Handle;
    open "Archive_Open" (Text, Text, u8, u64, u64, u8, u8) -> Handle;
    close "Archive_Close" (Handle) -> Status;
    set_creator "Archive_SetCreator" (Handle, Text) -> Status;
    set_flush_callbacks "Archive_SetFlushCallbacks" (Handle, &'static FlushCallbacks, Handle) -> Status;
    set_memory_callbacks "Archive_SetMemoryCallbacks" (Handle, &'static MemoryCallbacks, Handle) -> Status;
    set_serial "Archive_SetSerialCollectiveCallbacks" (Handle) -> Status;
    open_event_files "Archive_OpenEvtFiles" (Handle) -> Status;
    close_event_files "Archive_CloseEvtFiles" (Handle) -> Status;
    open_definition_files "Archive_OpenDefFiles" (Handle) -> Status;
    close_definition_files "Archive_CloseDefFiles" (Handle) -> Status;
    event_writer "Archive_GetEvtWriter" (Handle, u64) -> Handle;
    close_event_writer "Archive_CloseEvtWriter" (Handle, Handle) -> Status;
    local_writer "Archive_GetDefWriter" (Handle, u64) -> Handle;
    close_local_writer "Archive_CloseDefWriter" (Handle, Handle) -> Status;
    global_writer "Archive_GetGlobalDefWriter" (Handle) -> Handle;
    new_attributes "AttributeList_New" () -> Handle;
    delete_attributes "AttributeList_Delete" (Handle) -> Status;
    add_string "AttributeList_AddStringRef" (Handle, u32, u32) -> Status;
    add_number "AttributeList_AddUint64" (Handle, u32, u64) -> Status;
    add_double "AttributeList_AddDouble" (Handle, u32, f64) -> Status;
    enter "EvtWriter_Enter" (Handle, Handle, u64, u32) -> Status;
    leave "EvtWriter_Leave" (Handle, Handle, u64, u32) -> Status;
    write_clock "GlobalDefWriter_WriteClockProperties" (Handle, u64, u64, u64, u64) -> Status;
    write_string "GlobalDefWriter_WriteString" (Handle, u32, Text) -> Status;
    write_attribute "GlobalDefWriter_WriteAttribute" (Handle, u32, u32, u32, u8) -> Status;
    write_region "GlobalDefWriter_WriteRegion" (Handle, u32, u32, u32, u32, u8, u8, u32, u32, u32, u32) -> Status;
    write_node "GlobalDefWriter_WriteSystemTreeNode" (Handle, u32, u32, u32, u32) -> Status;
    write_group "GlobalDefWriter_WriteLocationGroup" (Handle, u32, u32, u8, u32, u32) -> Status;
    write_location "GlobalDefWriter_WriteLocation" (Handle, u64, u32, u8, u64, u32) -> Status;
}

thread_local! {
    /// The first error since the last check. The library tells of some only through its callback.
    static FIRST_ERROR: Cell<Status> = const { Cell::new(0) };
}

extern "C" fn note_error(
    _: Handle,
    _: Text,
    _: u64,
    _: Text,
    status: Status,
    _: Text,
    _: Handle,
) -> Status {
    if status > 0 && FIRST_ERROR.get() == 0 {
        FIRST_ERROR.set(status);
    }
    status
}

impl Functions {
    pub(crate) fn get() -> Result<&'static Self> {
        static FOUND: OnceLock<Option<Functions>> = OnceLock::new();
        let open = |name: &&str| {
            // SAFETY: the library's initialisers ask nothing of the program.
            let functions = Self::of(unsafe { Library::new(*name) }.ok()?).ok()?;
            // SAFETY: the callback has the declared type, and uses none of its pointers.
            unsafe { (functions.on_error)(note_error, std::ptr::null_mut()) };
            Some(functions)
        };
        let found = FOUND.get_or_init(|| NAMES.iter().find_map(open)).as_ref();
        Ok(found.ok_or_else(|| format!("-f otf2 needs libotf2 3.0 or later; {REMEDY}"))?)
    }

    /// The error of a call that returned this status, if it had one.
    #[inline]
    pub(crate) fn check(&self, status: Status) -> io::Result<()> {
        let Some(cause) = [FIRST_ERROR.take(), status].into_iter().find(|it| *it > 0) else {
            return Ok(());
        };
        // SAFETY: for any number it returns a text that lives as long as the library.
        let text = unsafe { CStr::from_ptr((self.describe_error)(cause)) };
        Err(io::Error::other(text.to_string_lossy()))
    }

    /// The object that a call returned, or that call's error.
    pub(crate) fn made(&self, handle: Handle) -> io::Result<Handle> {
        self.check(0)?;
        if handle.is_null() { Err(io::Error::other("libotf2 failed")) } else { Ok(handle) }
    }
}
