//! Listing and naming statuses, kinds, operations and arguments.

use std::ffi::{CStr, c_char, c_int, c_void};

use super::{Out, give, required};
use crate::arguments::{self, Described};
use crate::functions::{self, Function};
use crate::kinds::{Kind, Operations, Service};
use crate::layouts::{
    CallRecord, CallRecordWithArguments, CallbackRecord, EventKind, RecordHeader, TRACING,
};
use crate::setup::ToolData;
use crate::status::{Result, Status};

/// Each of these returns 0 to go on.
type KindCallback = extern "C-unwind" fn(u32, ToolData) -> c_int;
type OperationCallback = extern "C-unwind" fn(u32, i32, ToolData) -> c_int;
/// After the kind and the operation come the argument's place, address, stars, type, name and value.
type RecordArgumentCallback =
    extern "C-unwind" fn(u32, i32, u32, *const c_void, i32, Text, Text, Text, ToolData) -> c_int;
/// This also gets the number of pointers that were followed for the value.
type CallArgumentCallback = extern "C-unwind" fn(
    u32,
    i32,
    u32,
    *const c_void,
    i32,
    Text,
    Text,
    Text,
    i32,
    ToolData,
) -> c_int;

type Text = *const c_char;

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_get_status_name(status: Status) -> Text {
    status.name().map_or(std::ptr::null(), CStr::as_ptr)
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_get_status_string(status: Status) -> Text {
    status.meaning().map_or(std::ptr::null(), CStr::as_ptr)
}

fn find(service: Service, kind: u32) -> Result<Kind> {
    Kind::from_number(service, kind).ok_or(Status::KIND_NOT_FOUND)
}

fn give_name(found: Result<&'static CStr>, name: Out<'_, Text>, length: Out<'_, u64>) -> Status {
    give(name, found.map_or(std::ptr::null(), CStr::as_ptr));
    give(length, found.map_or(0, |found| found.count_bytes() as u64));
    found.err().unwrap_or(Status::SUCCESS)
}

/// Declares the four functions that callbacks and buffers each have.
macro_rules! naming_functions {
    ($service:expr; $kind_name:ident $operation_name:ident $kinds:ident $operations:ident) => {
        #[unsafe(no_mangle)]
        extern "C" fn $kind_name(kind: u32, name: Out<'_, Text>, length: Out<'_, u64>) -> Status {
            give_name(find($service, kind).map(Kind::name), name, length)
        }

        #[unsafe(no_mangle)]
        extern "C" fn $operation_name(
            kind: u32,
            operation: i32,
            name: Out<'_, Text>,
            length: Out<'_, u64>,
        ) -> Status {
            let found = find($service, kind).and_then(|kind| {
                functions::operation_name(kind, operation).ok_or(Status::OPERATION_NOT_FOUND)
            });
            give_name(found, name, length)
        }

        #[unsafe(no_mangle)]
        extern "C-unwind" fn $kinds(callback: Option<KindCallback>, data: ToolData) -> Status {
            Status::of(|| {
                let callback = required(callback)?;
                let mut kinds = (0..).take_while(|kind| find($service, *kind).is_ok());
                kinds.all(|kind| callback(kind, data) == 0);
                Ok(())
            })
        }

        #[unsafe(no_mangle)]
        extern "C-unwind" fn $operations(
            kind: u32,
            callback: Option<OperationCallback>,
            data: ToolData,
        ) -> Status {
            Status::of(|| {
                let callback = required(callback)?;
                let mut operations = functions::operations_of(find($service, kind)?).into_iter();
                operations.all(|(operation, _)| callback(kind, operation, data) == 0);
                Ok(())
            })
        }
    };
}

naming_functions! { Service::Callback;
    rocprofiler_query_callback_tracing_kind_name
    rocprofiler_query_callback_tracing_kind_operation_name
    rocprofiler_iterate_callback_tracing_kinds
    rocprofiler_iterate_callback_tracing_kind_operations
}

naming_functions! { Service::Buffer;
    rocprofiler_query_buffer_tracing_kind_name
    rocprofiler_query_buffer_tracing_kind_operation_name
    rocprofiler_iterate_buffer_tracing_kinds
    rocprofiler_iterate_buffer_tracing_kind_operations
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_query_external_correlation_id_request_kind_name(
    kind: u32,
    name: Out<'_, Text>,
    length: Out<'_, u64>,
) -> Status {
    give_name(find(Service::Request, kind).map(Kind::name), name, length)
}

/// The function behind an operation. Other kinds' operations have no arguments to list.
fn function(kind: Kind, operation: i32) -> Result<&'static Function> {
    let Operations::Functions(_) = kind.operations() else { return Err(Status::NOT_IMPLEMENTED) };
    Function::numbered(kind, operation).ok_or(Status::OPERATION_NOT_FOUND)
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn rocprofiler_iterate_callback_tracing_kind_operation_args(
    record: CallbackRecord,
    callback: Option<CallArgumentCallback>,
    _max_dereferences: i32,
    data: ToolData,
) -> Status {
    Status::of(|| {
        let CallbackRecord { event: EventKind { kind, operation }, payload, .. } = record;
        let callback = required(callback.filter(|_| !payload.is_null()))?;
        let function = function(find(Service::Callback, kind)?, operation)?;
        // SAFETY: the tool passes the record of a callback that is running. Its arguments follow its size.
        let arguments = unsafe { arguments::describe(function, payload.cast::<u8>().add(8)) };
        (0..).zip(&arguments).all(|(place, argument)| {
            let Described { address, indirections, dereferences, .. } = *argument;
            let [c_type, name, value] = texts(argument);
            callback(
                kind,
                operation,
                place,
                address,
                indirections,
                c_type,
                name,
                value,
                dereferences,
                data,
            ) == 0
        });
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn rocprofiler_iterate_buffer_tracing_record_args(
    header: RecordHeader,
    callback: Option<RecordArgumentCallback>,
    data: ToolData,
) -> Status {
    Status::of(|| {
        let callback =
            required(callback.filter(|_| header.category == TRACING && !header.payload.is_null()))?;
        let kind = find(Service::Buffer, header.kind)?;
        if ![Kind::HipRuntimeWithArguments, Kind::HipCompilerWithArguments].contains(&kind) {
            return Err(Status::NOT_IMPLEMENTED);
        }
        // SAFETY: the tool passes the header of a record that it has been given, or of a copy of that.
        let record = unsafe { &*header.payload.cast::<CallRecordWithArguments>() };
        let CallRecord { start, .. } = record.call;
        let function = function(kind, start.operation)?;
        // SAFETY: the record has the function's struct, whose strings are never freed.
        let arguments = unsafe { arguments::describe(function, record.arguments.as_ptr().cast()) };
        (0..).zip(&arguments).all(|(place, argument)| {
            let Described { address, indirections, .. } = *argument;
            let [c_type, name, value] = texts(argument);
            callback(
                header.kind,
                start.operation,
                place,
                address,
                indirections,
                c_type,
                name,
                value,
                data,
            ) == 0
        });
        Ok(())
    })
}

fn texts(argument: &Described) -> [Text; 3] {
    [&*argument.c_type, argument.name, &*argument.value].map(CStr::as_ptr)
}
