//! Writes what each function does, in the grammar of plugin-api's `function_facts!`: its class,
//! the role of each of its parameters, and the parameters that it writes to.
//!
//! C's types do not say any of this, so the rules go by the names of functions and parameters. A
//! function that a later release adds is classified as its relatives are. If its parameters do not
//! fit its class, the generator stops, and a rule has to be added here.

use anyhow::{Context, Result, ensure};

use crate::ctype::CType;
use crate::functions::Function;
use crate::headers::Headers;
use crate::names;
use crate::plugin::Types;
use crate::runtime::Runtime;

/// Pointers that are not `const` in the headers, but point to inputs or to arrays.
#[rustfmt::skip]
const NOT_OUTPUTS: &[&str] = &[
    "agents", "args", "attributes", "attrs_idxs", "conds", "cu_mask", "data", "data_sizes",
    "dependencies", "dev_ptrs", "device_arr", "dptrs", "dsts", "exclude_ranks_list",
    "extra", "from", "functions",
    "jit_options", "jit_options_values", "kernel_params", "kernels", "library_option_values",
    "library_options", "mask", "modules", "nodes", "option_values", "options", "p_border_color",
    "p_dependencies", "p_dependent_nodes", "p_hip_devices", "p_root_nodes", "params",
    "prefetch_loc_idxs", "ptrs", "resources", "satisfying_values", "signals", "sizes", "srcs", "to",
    "values",
];
/// The `char*` parameters that receive a string.
const TEXT_OUTPUTS: &[&str] = &["name", "pci_bus_id"];
/// The structs that are small enough to keep, and that are written whole.
const STRUCT_OUTPUTS: &[&str] = &[
    "dim3",
    "hipExtent",
    "hipPitchedPtr",
    "hipUUID",
    "hsa_amd_profiling_async_copy_time_t",
    "hsa_amd_profiling_dispatch_time_t",
];

/// Copies whose sizes lie in arrays or in several structs. They have a class, but no fields.
const OPAQUE_COPIES: &[&str] = &["Batch", "_batch_", "_rect", "_image_"];

pub(crate) fn list(runtime: &Runtime, headers: &Headers, functions: &[Function]) -> Result<String> {
    let mut types = Types::new(runtime, headers);
    let mut text = format!("\nfunction_facts! {{ {}Op;\n", names::item(runtime.name, ""));
    for function in functions {
        let name = &function.place.name;
        let class = class_entry(function).with_context(|| name.clone())?;
        let outputs = outputs(function, headers, &mut types).with_context(|| name.clone())?;
        text += &format!("    {}{class}{outputs};\n", names::item(name, runtime.prefix));
    }
    Ok(text + "}\n" + &types.enums()?)
}

/// ` = Copy(Destination Source Width Kind) [ASYNCHRONOUS]`, or nothing for a function with no class.
fn class_entry(function: &Function) -> Result<String> {
    let name = function.place.name.trim_end_matches("_spt");
    let Some(class) = class_of(name) else { return Ok(String::new()) };
    let parameters = function.signature.arguments.iter();
    let roles: Vec<&str> = parameters.map(|(parameter, ty)| role(class, parameter, ty)).collect();
    let has = |wanted: &[&str]| roles.iter().any(|role| wanted.contains(role));
    let is_understood = match class {
        "Allocate" => has(&["NewAddress", "Address"]),
        "Free" => has(&["Address"]),
        "Copy" => {
            has(&["Width", "Parameters3D", "PeerParameters3D", "Driver2D", "Driver3D"])
                || OPAQUE_COPIES.iter().any(|part| name.contains(part))
        }
        "Fill" => has(&["Destination", "PitchedDestination"]) && has(&["Width", "Extent"]),
        _ => true,
    };
    ensure!(is_understood, "its parameters do not fit the class {class}: add a rule to classes.rs");
    Ok(format!(" = {class}({}) [{}]", roles.join(" "), traits(class, name).join(" ")))
}

fn class_of(name: &str) -> Option<&'static str> {
    let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    let ends = |parts: &[&str]| parts.iter().any(|part| name.ends_with(part));
    let is_about_nodes = has(&["Graph"]) && !ends(&["GraphLaunch"]);
    // A library above the runtimes has them do its work, and their calls have the class.
    let is_of_a_runtime = has(&["hip", "hsa_"]);
    if !is_of_a_runtime
        || is_about_nodes
        || has(&["Granularity", "Properties", "Retain", "HostFunc"])
    {
        return None;
    }
    #[rustfmt::skip]
    let allocates = has(&["Malloc", "MemAlloc", "HostAlloc", "_address_reserve", "_memory_lock"])
        || ends(&[
            "ArrayCreate", "Array3DCreate", "HostRegister", "MemCreate", "MemMap", "AddressReserve",
            "IpcOpenMemHandle", "ImportPointer", "GetMappedBuffer", "_allocate", "_vmem_map",
            "_vmem_handle_create", "_ipc_memory_attach",
        ]);
    #[rustfmt::skip]
    let frees = has(&["Free"])
        || ends(&[
            "ArrayDestroy", "HostUnregister", "MemRelease", "MemUnmap", "IpcCloseMemHandle", "_free",
            "_memory_unlock", "_vmem_unmap", "_vmem_handle_release", "_ipc_memory_detach",
        ]);
    let copies = has(&["Memcpy", "_memory_async_"]) || ends(&["_memory_copy", "_image_copy"]);
    let classes = [
        (allocates, "Allocate"),
        (frees, "Free"),
        (copies, "Copy"),
        (has(&["Memset", "_memory_fill"]), "Fill"),
        (has(&["Launch"]), "Launch"),
        (has(&["Synchronize", "_signal_wait_", "_signal_group_wait_"]), "Synchronize"),
    ];
    classes.into_iter().find(|(fits, _)| *fits).map(|(_, class)| class)
}

/// What the function's name says and its parameters do not.
fn traits(class: &str, name: &str) -> Vec<&'static str> {
    let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    let first = |choices: &[(&[&str], &'static str)]| {
        choices.iter().find(|(parts, _)| has(parts)).map(|(_, choice)| *choice)
    };
    let particular = match class {
        "Allocate" | "Free" => first(&[
            (&["Array"], "ARRAY"),
            (&["Managed"], "MANAGED"),
            (&["egister", "lock"], "REGISTERED"),
            (&["Host"], "HOST"),
            (&["Ipc", "_ipc_", "Import", "External"], "IMPORTED"),
            (&["Address", "_address_"], "RESERVED"),
            (&["MemCreate", "MemRelease", "_vmem_handle_"], "PHYSICAL"),
            (&["MemMap", "MemUnmap", "_vmem_"], "MAPPED"),
            (&["hsa_"], "POOL"),
        ]),
        "Copy" => first(&[
            (&["HtoD", "HtoA"], "TO_DEVICE"),
            (&["DtoH", "AtoH"], "TO_HOST"),
            (&["DtoD", "AtoD", "DtoA", "AtoA", "Peer"], "BETWEEN_DEVICES"),
        ]),
        // CUDA counts the rows of these in elements, and HIP's headers do not say. Taking the width
        // for bytes never overstates what the call reaches.
        "Fill" if has(&["D2D"]) => None,
        "Fill" => first(&[(&["D16"], "UNIT_OF_2"), (&["D32", "hsa_"], "UNIT_OF_4")]),
        _ => None,
    };
    let is_asynchronous = class == "Launch" || has(&["Async", "_async_"]);
    is_asynchronous.then_some("ASYNCHRONOUS").into_iter().chain(particular).collect()
}

fn role(class: &str, parameter: &str, ty: &CType) -> &'static str {
    let c_type = ty.spell_in_c();
    let c_type = c_type.trim_start_matches("const ");
    let is_memory = matches!(c_type, "void*" | "hipDeviceptr_t");
    let is_output = matches!(ty, CType::Pointer { is_const: false, .. }) && !is_memory;
    let is_array = c_type.starts_with("hipArray_") || c_type.starts_with("hipMipmappedArray_");
    match (class, parameter, c_type) {
        (_, _, "hipStream_t") => "Stream",
        (_, _, "hipExtent") => "Extent",

        ("Allocate", "pitch", _) => "NewPitch",
        ("Allocate", "agents" | "export_data" | "p_mipmapped_array_desc", _) => "Other",
        ("Allocate", _, _) if is_output => "NewAddress",
        ("Allocate", "ptr" | "host_ptr" | "va", _) => "Address",
        ("Free", _, _) if is_memory || is_array || parameter.ends_with("handle") => "Address",

        ("Copy", _, "hipMemcpyKind") => "Kind",
        ("Copy", _, "hipMemcpy3DParms*") => "Parameters3D",
        ("Copy", _, "hipMemcpy3DPeerParms*") => "PeerParameters3D",
        ("Copy", _, "hip_Memcpy2D*") => "Driver2D",
        ("Copy", _, "HIP_MEMCPY3D*") => "Driver3D",
        ("Copy", _, _) if is_memory && parameter.starts_with("dst") => "Destination",
        ("Copy", _, _) if is_memory && parameter.starts_with("src") => "Source",
        ("Copy", "spitch", _) => "SourcePitch",
        ("Fill", _, "hipPitchedPtr") => "PitchedDestination",
        ("Fill", _, _) if is_memory => "Destination",
        ("Copy" | "Fill", "dpitch" | "pitch" | "dst_pitch", _) => "DestinationPitch",

        ("Launch", "function_address" | "f" | "func" | "f_ptr", _) => "Function",
        ("Launch", _, "hipGraphExec_t") => "Graph",
        ("Launch", _, "hipLaunchConfig_t*" | "HIP_LAUNCH_CONFIG*") => "Configuration",
        ("Launch", "num_blocks" | "grid_dim", "dim3") => "Blocks",
        ("Launch", _, "dim3") => "Workgroup",
        ("Launch", "grid_dim_x" | "grid_dim_y" | "grid_dim_z", _) => "Blocks",
        ("Launch", _, _) if parameter.starts_with("global_work_size_") => "WorkItems",
        ("Launch", _, _) if parameter.starts_with("local_work_size_") => "Workgroup",
        ("Launch", _, _) if parameter.starts_with("block_dim_") => "Workgroup",
        ("Launch", "shared_mem_bytes", _) => "SharedBytes",
        ("Launch", _, _) => "Other",

        ("Synchronize", _, "hipEvent_t" | "hsa_signal_t") => "Event",
        ("Synchronize", _, _) => "Other",

        (_, "size" | "size_bytes" | "count" | "byte_count" | "len", _) => "Width",
        (_, "width" | "width_in_bytes", _) => "Width",
        (_, "height", _) => "Height",
        _ => "Other",
    }
}

/// ` -> (0: Address, 1: usize)`, by the parameters' places, or nothing for a function with none.
fn outputs(function: &Function, headers: &Headers, types: &mut Types) -> Result<String> {
    // These are handed pointers that they only read or keep.
    let name = &function.place.name;
    if name.starts_with("__hipRegister") || name == "hsa_amd_enable_logging" {
        return Ok(String::new());
    }
    let mut outputs = Vec::new();
    for (index, (parameter, ty)) in function.signature.arguments.iter().enumerate() {
        let CType::Pointer { is_const: false, to } = ty else { continue };
        if NOT_OUTPUTS.contains(&parameter.as_str()) {
            continue;
        }
        let c_type = to.spell_in_c();
        let is_kept = match headers.resolve(to) {
            _ if c_type == "char" => {
                if TEXT_OUTPUTS.contains(&parameter.as_str()) {
                    outputs.push(format!("{index}: Text"));
                }
                continue;
            }
            CType::Primitive(_) | CType::Pointer { .. } => true,
            CType::Named(name) => {
                let is_handle = matches!(headers.fields(name), Some([(field, _)]) if field == "handle")
                    && headers.size(to)? == 8;
                is_handle || STRUCT_OUTPUTS.contains(&c_type.as_str())
            }
            CType::Unit | CType::Array { .. } | CType::Function(_) => false,
        };
        if is_kept && c_type != "void" {
            // What is written is the string's address, not the string.
            let rust = if to.is_text() { "Address".to_owned() } else { types.rust(to)? };
            outputs.push(format!("{index}: {rust}"));
        }
    }
    Ok(if outputs.is_empty() { String::new() } else { format!(" -> ({})", outputs.join(", ")) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ctype::Signature;
    use crate::pinned::Place;

    fn entry(name: &str, parameters: &[(&str, &str)]) -> Result<String> {
        let typed = |(name, ty): &(&str, &str)| {
            ((*name).to_owned(), CType::read(&syn::parse_str(ty).unwrap()).unwrap())
        };
        let arguments = parameters.iter().map(typed).collect();
        let place = Place { table: "runtime".to_owned(), slot: 0, name: name.to_owned() };
        class_entry(&Function {
            c_names: Vec::new(),
            id: 0,
            place,
            signature: Signature { arguments, result: CType::Unit },
        })
    }

    #[test]
    fn a_new_function_is_classified_as_its_relatives_are() {
        let parameters = [("dst", "*mut c_void"), ("count", "usize"), ("on", "hipStream_t")];
        let expected = " = Fill(Destination Width Stream) [ASYNCHRONOUS UNIT_OF_2]";
        assert_eq!(entry("hipExtMemsetD16Async_spt", &parameters).unwrap(), expected);
        assert_eq!(entry("hipGraphAddLaterMemsetNode", &parameters).unwrap(), "");
    }

    #[test]
    fn one_whose_parameters_do_not_fit_is_refused() {
        let error = entry("hipMemcpy4D", &[("what", "*const c_void")]).unwrap_err();
        assert!(error.to_string().contains("do not fit the class Copy"), "{error}");
    }
}
