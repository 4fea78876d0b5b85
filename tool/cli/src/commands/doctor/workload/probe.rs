//! Loading each of ROCm's libraries, and making one call into it that the trace has to show.

use std::ffi::{CString, c_char, c_int};

use anyhow::Result;
use libloading::os::unix::Library;
use rocscope_core::os::dl::LoadedLibrary;
use serde::{Deserialize, Serialize};

use super::library::{loaded_path, open};

pub(super) const HIP: &str = "libamdhip64.so";
const HSA: &str = "libhsa-runtime64.so";
const ROCTX: [&str; 2] = ["libroctx64.so", "librocprofiler-sdk-roctx.so"];

/// A runtime is `None` if the probe did not live to try it.
#[derive(Default, Deserialize, Serialize)]
pub(crate) struct Probed {
    pub(crate) hip: Option<Result<Found, String>>,
    pub(crate) hsa: Option<Result<Found, String>>,
    /// Each has made a mark with its path.
    pub(crate) roctx: Vec<Found>,
    /// How many HIP has.
    pub(crate) gpus: u32,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Found {
    pub(crate) path: String,
    pub(crate) version: Option<String>,
    /// Whether it hands its tables to rocprofiler-register.
    pub(crate) registers: bool,
    /// Why it does not start.
    pub(crate) failure: Option<String>,
}

/// Saves after each step, as the next may crash. HIP comes first, and brings its own HSA.
pub(super) fn run(save: impl Fn(&Probed) -> Result<()>) -> Result<()> {
    let mut probed = Probed::default();
    let mut gpus: c_int = 0;
    probed.hip = Some(try_library(HIP, |hip, found| {
        let mut version: c_int = 0;
        // SAFETY: the types are HIP's, and each function writes one integer.
        unsafe {
            if call!(hip, hipRuntimeGetVersion(&mut version => *mut c_int)).is_ok() {
                let major = version / 10_000_000;
                let minor = version / 100_000 % 100;
                found.version = Some(format!("{major}.{minor}.{}", version % 100_000));
            }
            call!(hip, hipGetDeviceCount(&mut gpus => *mut c_int))
        }
    }));
    probed.gpus = gpus as u32;
    save(&probed)?;

    probed.hsa = Some(try_library(HSA, |hsa, found| {
        let mut version = [0_u16; 2];
        // SAFETY: the types are HSA's. Attributes 0 and 1 are the version's numbers, of 16 bits.
        unsafe {
            call!(hsa, hsa_init())?;
            for (attribute, number) in (0..).zip(&mut version) {
                call!(hsa, hsa_system_get_info(attribute => u32, number => *mut u16))?;
            }
        }
        found.version.get_or_insert(format!("{}.{}", version[0], version[1]));
        Ok(())
    }));
    save(&probed)?;

    let mark = |roctx: &Library, found: &mut Found| {
        let text = CString::new(found.path.as_str())?;
        // SAFETY: that is the function's type, and the text outlives the call.
        unsafe { roctx.get::<unsafe extern "C" fn(*const c_char)>("roctxMarkA")?(text.as_ptr()) };
        Ok(())
    };
    probed.roctx = ROCTX.into_iter().filter_map(|stem| try_library(stem, mark).ok()).collect();
    save(&probed)
}

fn try_library(
    stem: &str,
    start: impl FnOnce(&Library, &mut Found) -> Result<()>,
) -> Result<Found, String> {
    let library = open(stem, loaded_path(HIP).as_deref()).map_err(|error| format!("{error:#}"))?;
    let path = loaded_path(stem).unwrap_or(stem.into()).display().to_string();
    // A wheel has each library under its soname, whose one number is no version.
    let ending = path.rsplit_once(&format!("{stem}.")).map(|(_, ending)| ending);
    let version = ending.filter(|ending| ending.contains('.')).map(str::to_owned);
    let registers = LoadedLibrary::find(stem)
        .is_some_and(|loaded| loaded.mentions(c"rocprofiler_register_library_api_table"));
    let mut found = Found { path, version, registers, failure: None };
    found.failure = start(library, &mut found).err().map(|error| format!("{error:#}"));
    Ok(found)
}
