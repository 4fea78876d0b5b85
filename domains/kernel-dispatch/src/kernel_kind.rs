//! Telling the program's kernels from HIP's own, by their symbols.

use rocscope_core::NodeKind;

/// The symbols of HIP's own kernels begin with this.
pub(crate) const HIP_PREFIX: &[u8] = b"__amd_rocclr_";

/// Says whether the kernel with this symbol is the program's, or else what HIP uses it for.
pub(crate) fn kind_of(symbol: &[u8]) -> NodeKind {
    match symbol.strip_prefix(HIP_PREFIX) {
        None => NodeKind::Kernel,
        Some(name) if name.starts_with(b"copy") => NodeKind::Copy,
        Some(name) if name.starts_with(b"fill") => NodeKind::Fill,
        Some(_) => NodeKind::Other,
    }
}
