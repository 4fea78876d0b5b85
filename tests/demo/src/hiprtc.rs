//! Compiles HIP source to a code object, with the compiler that every ROCm runtime carries.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr;

use anyhow::{Result, bail, ensure};

type Program = *mut c_void;
type Text = *const c_char;

c_functions! {
    struct Api {
        fn hiprtcGetErrorString(c_int) -> Text;
        fn hiprtcCreateProgram(*mut Program, Text, Text, c_int, *const Text, *const Text) -> c_int;
        fn hiprtcAddNameExpression(Program, Text) -> c_int;
        fn hiprtcCompileProgram(Program, c_int, *const Text) -> c_int;
        fn hiprtcGetProgramLogSize(Program, *mut usize) -> c_int;
        fn hiprtcGetProgramLog(Program, *mut u8) -> c_int;
        fn hiprtcGetLoweredName(Program, Text, *mut Text) -> c_int;
        fn hiprtcGetCodeSize(Program, *mut usize) -> c_int;
        fn hiprtcGetCode(Program, *mut u8) -> c_int;
        fn hiprtcDestroyProgram(*mut Program) -> c_int;
    }
}

pub(crate) struct Compiled {
    pub(crate) code_object: Vec<u8>,
    /// The mangled names of the kernels asked for, in their order.
    pub(crate) symbols: Vec<CString>,
}

/// Compiles `source`, instantiating `kernels`, which are C++ names such as `scale<float>`.
pub(crate) fn compile(source: &str, kernels: &[&CStr], architecture: &str) -> Result<Compiled> {
    // SAFETY: the declarations are hiprtc's.
    let api = unsafe { Api::from(crate::open_hip_library("hiprtc")?) }?;
    let check = |status| {
        // SAFETY: hiprtc has a static text for every status.
        let text = || unsafe { CStr::from_ptr((api.hiprtcGetErrorString)(status)) };
        ensure!(status == 0, "hiprtc failed with {}", text().to_string_lossy());
        Ok(())
    };
    let source = CString::new(source)?;
    let target = CString::new(format!("--offload-arch={architecture}"))?;
    let options = [target.as_ptr(), c"-O3".as_ptr()];

    // SAFETY: every string outlives the program, every buffer has the size that hiprtc asked for,
    // and the lowered names are copied before the program that owns them is destroyed.
    unsafe {
        let (mut program, mut size) = (ptr::null_mut(), 0);
        let (name, no_headers) = (c"kernels.hip".as_ptr(), ptr::null());
        check((api.hiprtcCreateProgram)(
            &mut program,
            source.as_ptr(),
            name,
            0,
            no_headers,
            no_headers,
        ))?;
        for kernel in kernels {
            check((api.hiprtcAddNameExpression)(program, kernel.as_ptr()))?;
        }
        if (api.hiprtcCompileProgram)(program, options.len() as c_int, options.as_ptr()) != 0 {
            check((api.hiprtcGetProgramLogSize)(program, &mut size))?;
            let mut log = vec![0; size + 1];
            check((api.hiprtcGetProgramLog)(program, log.as_mut_ptr()))?;
            let log = CStr::from_bytes_until_nul(&log)?.to_string_lossy();
            bail!("cannot compile the kernels for {architecture}:\n{log}");
        }

        let mut symbols = Vec::new();
        for kernel in kernels {
            let mut symbol = ptr::null();
            check((api.hiprtcGetLoweredName)(program, kernel.as_ptr(), &mut symbol))?;
            symbols.push(CStr::from_ptr(symbol).to_owned());
        }
        check((api.hiprtcGetCodeSize)(program, &mut size))?;
        let mut code_object = vec![0; size];
        check((api.hiprtcGetCode)(program, code_object.as_mut_ptr()))?;
        check((api.hiprtcDestroyProgram)(&mut program))?;
        Ok(Compiled { code_object, symbols })
    }
}
