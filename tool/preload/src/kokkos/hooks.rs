//! The functions that Kokkos looks up in a tool.
//!
//! | In Kokkos | In the trace |
//! |---|---|
//! | A kernel's label, and a region | A pushed range |
//! | A profiling section | A started range |
//! | An event | A mark |
//!
//! We export all the other hooks too, because Kokkos asks only us for them. Every hook passes its call
//! on to the user's tool, outside our range.
//!
//! # Safety
//! Each hook requires what Kokkos's C interface gives it: a name is NUL-terminated, and any other
//! pointer is valid until the hook returns.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_void};
use std::ptr::NonNull;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Mutex};

use rocscope_core::guarded;
use rocscope_core::os::lock;
use rocscope_marker::labels;

use super::tool::{self, is_call_from_kokkos};

type Name = *const c_char;
type Pointer = *mut c_void;

/// A struct of this many words that is passed by value. Above two words, that means on the stack.
#[derive(Clone, Copy)]
#[repr(C)]
struct Words<const COUNT: usize>([u64; COUNT]);

type SpaceHandle = Words<8>;
type ProgrammingInterface = Words<32>;
type TuningValue = Words<10>;

#[derive(Clone, Copy)]
#[repr(C)]
struct TuningGoal {
    type_id: usize,
    goal: i32,
}

/// Declares the tool's functions, with a method of the same name that calls each if the tool has it.
/// It also exports each function of the second list as a hook that only passes its call on.
macro_rules! hooks {
    (
        recorded { $( $recorded:ident $recorded_signature:tt; )* }
        passed_on { $( $name:ident ($($argument:ident: $type:ty),*); )* }
    ) => {
        hooks!(@tool $( $recorded $recorded_signature )* $( $name ($($argument: $type),*) )*);
        $(
            #[unsafe(no_mangle)]
            unsafe extern "C-unwind" fn $name($($argument: $type),*) {
                // SAFETY: the tool's function gets Kokkos's arguments unchanged.
                unsafe { TOOL.$name($($argument),*) }
            }
        )*
    };
    (@tool $( $name:ident ($($argument:ident: $type:ty),*) )*) => {
        struct Tool { $( $name: Option<unsafe extern "C-unwind" fn($($type),*)>, )* }

        static TOOL: LazyLock<Tool> = LazyLock::new(|| Tool { $( $name: {
            let name = CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes());
            // SAFETY: Kokkos's C interface gives the function of this name this type.
            name.ok().and_then(tool::find).map(|function| unsafe {
                std::mem::transmute::<NonNull<c_void>, unsafe extern "C-unwind" fn($($type),*)>(function)
            })
        }, )* });

        impl Tool { $(
            #[allow(clippy::too_many_arguments)]
            unsafe fn $name(&self, $($argument: $type),*) {
                if let Some(function) = self.$name {
                    // SAFETY: the caller passes what Kokkos's C interface gives this function.
                    tool::enter(|| unsafe { function($($argument),*) });
                }
            }
        )* }
    };
}

hooks! {
    recorded {
        kokkosp_init_library(position: i32, version: u64, device_count: u32, devices: Pointer);
        kokkosp_request_tool_settings(count: u32, requires_fences: *mut bool);
        kokkosp_begin_parallel_for(label: Name, device: u32, id: *mut u64);
        kokkosp_begin_parallel_reduce(label: Name, device: u32, id: *mut u64);
        kokkosp_begin_parallel_scan(label: Name, device: u32, id: *mut u64);
        kokkosp_end_parallel_for(id: u64);
        kokkosp_end_parallel_reduce(id: u64);
        kokkosp_end_parallel_scan(id: u64);
        kokkosp_push_profile_region(name: Name);
        kokkosp_pop_profile_region();
        kokkosp_create_profile_section(name: Name, id: *mut u32);
        kokkosp_start_profile_section(id: u32);
        kokkosp_stop_profile_section(id: u32);
        kokkosp_destroy_profile_section(id: u32);
        kokkosp_profile_event(name: Name);
    }
    passed_on {
        kokkosp_finalize_library();
        kokkosp_parse_args(count: i32, arguments: Pointer);
        kokkosp_print_help(program: Name);
        kokkosp_provide_tool_programming_interface(count: u32, interface: ProgrammingInterface);
        kokkosp_declare_metadata(key: Name, value: Name);
        kokkosp_allocate_data(space: SpaceHandle, label: Name, data: Pointer, bytes: u64);
        kokkosp_deallocate_data(space: SpaceHandle, label: Name, data: Pointer, bytes: u64);
        kokkosp_begin_deep_copy(
            to_space: SpaceHandle, to_label: Name, to: Pointer,
            from_space: SpaceHandle, from_label: Name, from: Pointer, bytes: u64
        );
        kokkosp_end_deep_copy();
        kokkosp_begin_fence(name: Name, device: u32, id: *mut u64);
        kokkosp_end_fence(id: u64);
        kokkosp_dual_view_sync(label: Name, data: Pointer, is_to_device: bool);
        kokkosp_dual_view_modify(label: Name, data: Pointer, is_on_device: bool);
        kokkosp_declare_input_type(name: Name, id: usize, info: Pointer);
        kokkosp_declare_output_type(name: Name, id: usize, info: Pointer);
        kokkosp_request_values(
            context: usize, input_count: usize, inputs: Pointer, output_count: usize, outputs: Pointer
        );
        kokkosp_begin_context(context: usize);
        kokkosp_end_context(context: usize, goal_value: TuningValue);
        kokkosp_declare_optimization_goal(context: usize, goal: TuningGoal);
    }
}

/// A tool that passes events on to the next in the list finds that by its own position there.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn kokkosp_init_library(
    position: i32,
    version: u64,
    device_count: u32,
    devices: Pointer,
) {
    let position = position + i32::from(is_call_from_kokkos());
    // SAFETY: the tool gets Kokkos's arguments, with its own position.
    unsafe { TOOL.kokkosp_init_library(position, version, device_count, devices) };
}

/// Unless its tool declines, Kokkos waits for the GPU before each kernel and region that it reports.
/// We need no such fence, so the program gets one only where the user's tool would have caused it.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn kokkosp_request_tool_settings(count: u32, requires_fences: *mut bool) {
    let tool_sees_kernels_or_regions = TOOL.kokkosp_begin_parallel_for.is_some()
        || TOOL.kokkosp_begin_parallel_reduce.is_some()
        || TOOL.kokkosp_begin_parallel_scan.is_some()
        || TOOL.kokkosp_push_profile_region.is_some()
        || TOOL.kokkosp_start_profile_section.is_some();
    // SAFETY: the pointer is to Kokkos's struct of settings, whose first member is this flag.
    unsafe {
        TOOL.kokkosp_request_tool_settings(count, requires_fences);
        if is_call_from_kokkos() && !tool_sees_kernels_or_regions {
            *requires_fences = false;
        }
    }
}

/// Exports pairs of hooks that open and close a pushed range.
macro_rules! range_hooks {
    ($( $begin:ident ($text:ident $(, $more:ident: $type:ty)*) $end:ident ($($id:ident)?); )*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $begin($text: Name $(, $more: $type)*) {
            // SAFETY: the tool gets Kokkos's arguments unchanged, and the text is NUL-terminated.
            unsafe {
                TOOL.$begin($text $(, $more)*);
                if is_call_from_kokkos() {
                    labels::push($text);
                }
            }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $end($($id: u64)?) {
            if is_call_from_kokkos() {
                labels::pop();
            }
            // SAFETY: the tool gets back the id that it wrote at the begin.
            unsafe { TOOL.$end($($id)?) };
        }
    )*};
}

range_hooks! {
    kokkosp_begin_parallel_for(label, device: u32, id: *mut u64) kokkosp_end_parallel_for(id);
    kokkosp_begin_parallel_reduce(label, device: u32, id: *mut u64) kokkosp_end_parallel_reduce(id);
    kokkosp_begin_parallel_scan(label, device: u32, id: *mut u64) kokkosp_end_parallel_scan(id);
    kokkosp_push_profile_region(name) kokkosp_pop_profile_region();
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn kokkosp_profile_event(name: Name) {
    // SAFETY: the name is NUL-terminated.
    unsafe {
        if is_call_from_kokkos() {
            labels::mark(name);
        }
        TOOL.kokkosp_profile_event(name);
    }
}

/// A section is named once, and then started and stopped by an id that the tool chooses. Kokkos gets
/// our id, since the user's tool need not give unique ones.
#[derive(Clone)]
struct Section {
    name: Arc<CStr>,
    id_in_tool: u32,
}

static SECTIONS: Mutex<BTreeMap<u32, Section>> = Mutex::new(BTreeMap::new());

fn find_section(id: u32) -> Option<Section> {
    if !is_call_from_kokkos() {
        return None;
    }
    guarded(|| lock(&SECTIONS).get(&id).cloned())?
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn kokkosp_create_profile_section(name: Name, id: *mut u32) {
    static LAST_ID: AtomicU32 = AtomicU32::new(0);
    // SAFETY: the name is NUL-terminated, and `id` points to a writable number.
    unsafe {
        TOOL.kokkosp_create_profile_section(name, id);
        if is_call_from_kokkos() {
            let id_in_tool = id.replace(LAST_ID.fetch_add(1, Relaxed) + 1);
            let name = CStr::from_ptr(name);
            guarded(|| lock(&SECTIONS).insert(*id, Section { name: name.into(), id_in_tool }));
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn kokkosp_start_profile_section(id: u32) {
    let section = find_section(id);
    // SAFETY: the tool gets the id that it chose, and the section's name is NUL-terminated.
    unsafe {
        TOOL.kokkosp_start_profile_section(section.as_ref().map_or(id, |found| found.id_in_tool));
        if let Some(section) = section {
            labels::start(section.name.as_ptr(), id.into());
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn kokkosp_stop_profile_section(id: u32) {
    let section = find_section(id);
    if section.is_some() {
        labels::stop(id.into());
    }
    // SAFETY: the tool gets the id that it chose.
    unsafe { TOOL.kokkosp_stop_profile_section(section.map_or(id, |found| found.id_in_tool)) };
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn kokkosp_destroy_profile_section(id: u32) {
    let section = find_section(id);
    if section.is_some() {
        // A section may be destroyed while it runs. Otherwise there is no range to stop.
        labels::stop(id.into());
        guarded(|| lock(&SECTIONS).remove(&id));
    }
    // SAFETY: the tool gets the id that it chose.
    unsafe { TOOL.kokkosp_destroy_profile_section(section.map_or(id, |found| found.id_in_tool)) };
}
