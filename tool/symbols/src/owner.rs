//! Whose code a frame runs, as told by the paths of its module and its source, and by its name.

use std::path::Path;

use rocscope_plugin::{Frame, FrameOwner};

/// The beginnings of file names. A wheel's copy of a library has a hash in its name, as in
/// `libamdhip64-0a1b2c3d.so`.
const RUNTIME_FILES: &[&str] = &[
    "libamdhip64",
    "libamdocl",
    "libhsa-runtime",
    "libhsakmt",
    "libkokkos",
    "libLLVM",
    "libomptarget",
    "libOpenCL",
    "librocprofiler",
    "librocscope",
    "libroctracer",
    "libroctx",
];
const ROCM_LIBRARY_FILES: &[&str] = &[
    "libMIOpen",
    "libamd_",
    "libhipblas",
    "libhipfft",
    "libhiprand",
    "libhiprtc",
    "libhipsolver",
    "libhipsparse",
    "libhiptensor",
    "libmigraphx",
    "librccl",
    "librocalution",
    "librocblas",
    "librocdecode",
    "librocfft",
    "librocjpeg",
    "librocm",
    "librocrand",
    "librocshmem",
    "librocsolver",
    "librocsparse",
];
/// Whole names, up to the first dot or dash.
const SYSTEM_FILES: &[&str] = &[
    "[vdso]",
    "ld",
    "libasan",
    "libc",
    "libc++",
    "libclang_rt",
    "libdl",
    "libffi",
    "libgcc_s",
    "libgomp",
    "libomp",
    "libpthread",
    "libstdc++",
    "libtsan",
];

const INSTALLED_PREFIXES: &[&str] = &[
    "/bin/",
    "/lib/",
    "/lib64/",
    "/nix/store/",
    "/usr/bin/",
    "/usr/include/",
    "/usr/lib/",
    "/usr/lib64/",
    "/usr/libexec/",
    "/usr/local/bin/",
    "/usr/local/include/",
    "/usr/local/lib/",
    "/usr/local/lib64/",
    "/usr/share/",
];
/// Folders of packages, and of the code that frameworks generate.
const INSTALLED_PARTS: &[&str] = &[
    "/.cargo/git/",
    "/.cargo/registry/",
    "/.local/bin/",
    "/.triton/",
    "/__triton_launcher",
    "/dist-packages/",
    "/site-packages/",
    "/torchinductor_",
];
/// What marks a folder as the root of a conda, venv or Spack installation.
const INSTALLATION_MARKS: [&str; 3] = ["conda-meta", "pyvenv.cfg", ".spack"];

const RUNTIME_HEADERS: &[&str] =
    &["/include/hip/amd_detail/", "/include/hip/hip_", "/include/hsa/hsa"];
const ROCM_LIBRARY_HEADERS: &[&str] =
    &["/include/ck/", "/include/hipcub/", "/include/rocprim/", "/include/thrust/"];
const SYSTEM_SOURCES: &[&str] = &["/include/c++/", "/rustc/", "/rustlib/src/"];

pub(crate) fn of_module(path: &str) -> FrameOwner {
    let name = path.rsplit('/').next().unwrap_or(path);
    let stem = name.split(['.', '-']).next().unwrap_or(name);
    let python_version = stem.strip_prefix("lib").unwrap_or(stem).strip_prefix("python");
    if starts_with_any(name, RUNTIME_FILES) {
        FrameOwner::Runtime
    } else if SYSTEM_FILES.contains(&stem) {
        FrameOwner::System
    } else if matches!(python_version, Some("" | "2" | "3")) || is_in_standard_library(path) {
        FrameOwner::Interpreter
    } else if starts_with_any(name, ROCM_LIBRARY_FILES) || is_in_rocm(path) {
        FrameOwner::RocmLibrary
    } else if is_installed(path) {
        FrameOwner::Package
    } else {
        FrameOwner::Program
    }
}

/// The user's own binary also holds launch stubs, and the inline functions of other people's headers.
pub(crate) fn of_function_in_program(frame: &Frame) -> FrameOwner {
    let function = frame.function.as_deref().unwrap_or_default();
    if function.contains("__device_stub__") || function.starts_with("__hip_") {
        return FrameOwner::LaunchStub;
    }
    match frame.file.as_deref() {
        Some(file) if contains_any(file, RUNTIME_HEADERS) => FrameOwner::Runtime,
        Some(file) if contains_any(file, SYSTEM_SOURCES) => FrameOwner::System,
        Some(file) if contains_any(file, ROCM_LIBRARY_HEADERS) || is_in_rocm(file) => {
            FrameOwner::RocmLibrary
        }
        Some(file) if is_installed(file) => FrameOwner::Package,
        Some(_) => FrameOwner::Program,
        None if is_hip_template(function) => FrameOwner::Runtime,
        None if starts_with_any(function, &["thrust::", "rocprim::", "hipcub::"]) => {
            FrameOwner::RocmLibrary
        }
        None if function == "_start" || function.starts_with("std::") => FrameOwner::System,
        None => FrameOwner::Program,
    }
}

pub(crate) fn of_python_file(path: &str) -> FrameOwner {
    if path.starts_with("<frozen ") || is_in_standard_library(path) {
        FrameOwner::Interpreter
    } else if is_installed(path) {
        FrameOwner::Package
    } else {
        FrameOwner::Program
    }
}

/// Such as `hipMalloc<float>`.
fn is_hip_template(function: &str) -> bool {
    let rest = function.strip_prefix("hip").unwrap_or_default();
    rest.starts_with(char::is_uppercase) && rest.ends_with('>')
}

/// Under `/opt/rocm` or `/opt/rocm-VERSION`.
fn is_in_rocm(path: &str) -> bool {
    let rest = path.strip_prefix("/opt/rocm").unwrap_or_default();
    rest.starts_with('/')
        || rest.strip_prefix('-').is_some_and(|it| it.starts_with(char::is_numeric))
}

fn is_in_standard_library(path: &str) -> bool {
    contains_any(path, &["/lib/python3.", "/lib64/python3."]) && !path.contains("-packages/")
}

fn is_installed(path: &str) -> bool {
    // A project may have its venv at its own root, so only an installation's own folders count.
    let is_installations_folder = |folder: &Path| {
        let is_marked =
            |root: &Path| INSTALLATION_MARKS.iter().any(|mark| root.join(mark).exists());
        ["bin", "include", "lib", "lib64"].iter().any(|name| folder.ends_with(name))
            && folder.is_absolute()
            && folder.parent().is_some_and(is_marked)
    };
    starts_with_any(path, INSTALLED_PREFIXES)
        || contains_any(path, INSTALLED_PARTS)
        || Path::new(path).ancestors().skip(1).any(is_installations_folder)
}

fn starts_with_any(text: &str, beginnings: &[&str]) -> bool {
    beginnings.iter().any(|beginning| text.starts_with(beginning))
}

fn contains_any(text: &str, parts: &[&str]) -> bool {
    parts.iter().any(|part| text.contains(part))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modules_are_told_by_name_and_place() {
        for (path, owner) in [
            ("/home/a/build/train", FrameOwner::Program),
            ("/usr/src/app/libcustom.so", FrameOwner::Program),
            ("/opt/rocm-examples/saxpy", FrameOwner::Program),
            ("/home/a/python_bindings.cpython-312-x86_64-linux-gnu.so", FrameOwner::Program),
            ("/v/lib/python3.12/site-packages/torch/lib/libtorch_hip.so", FrameOwner::Package),
            ("/v/lib/python3.12/site-packages/x.libs/libamdhip64-0a1b.so.6", FrameOwner::Runtime),
            ("/usr/lib/x86_64-linux-gnu/ggml/libggml-hip.so", FrameOwner::Package),
            ("/usr/lib/x86_64-linux-gnu/librocblas.so.5", FrameOwner::RocmLibrary),
            ("/opt/rocm-7.2.0/lib/libnew.so", FrameOwner::RocmLibrary),
            ("/home/a/.pyenv/versions/3.11.7/lib/libpython3.11.so.1.0", FrameOwner::Interpreter),
            ("/usr/lib/python3.11/lib-dynload/_ctypes.so", FrameOwner::Interpreter),
            ("/lib64/libc-2.28.so", FrameOwner::System),
        ] {
            assert_eq!(of_module(path), owner, "{path}");
        }
    }

    #[test]
    fn functions_in_the_users_binary_are_told_by_source_or_else_by_name() {
        for (function, file, owner) in [
            ("step", Some("/home/a/include/hip/step.h"), FrameOwner::Program),
            ("net::__device_stub__scale<float>", Some("/home/a/net.hip"), FrameOwner::LaunchStub),
            ("hipMalloc<float>", Some("/usr/include/hip/hip_runtime_api.h"), FrameOwner::Runtime),
            ("hipMalloc<float>", None, FrameOwner::Runtime),
            ("hipHelper", None, FrameOwner::Program),
            ("push_back", Some("/usr/bin/../include/c++/12/vector"), FrameOwner::System),
            ("thrust::sort<...>", None, FrameOwner::RocmLibrary),
            ("_start", None, FrameOwner::System),
        ] {
            let mut frame = Frame::default();
            frame.function = Some(function.to_owned());
            frame.file = file.map(String::from);
            assert_eq!(of_function_in_program(&frame), owner, "{function}");
        }
    }

    #[test]
    fn python_files_are_told_by_place() {
        for (path, owner) in [
            ("/home/a/train.py", FrameOwner::Program),
            ("<string>", FrameOwner::Program),
            ("<frozen runpy>", FrameOwner::Interpreter),
            ("/usr/lib/python3.12/threading.py", FrameOwner::Interpreter),
            ("/usr/lib/python3/dist-packages/cupy/_core.py", FrameOwner::Package),
            ("/tmp/torchinductor_a/xy/cxy.py", FrameOwner::Package),
        ] {
            assert_eq!(of_python_file(path), owner, "{path}");
        }
    }
}
