//! The name under which a kernel is shown.

use std::borrow::Cow;

use rocscope_plugin::{Domain, Kernel, Process, Record};

/// The name of a kernel that is in no loaded code object.
pub(crate) const UNKNOWN_KERNEL: &str = "unknown_kernel";

/// Which form of kernels' names is wanted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum KernelNames {
    /// Such as `void nn::assign<float>(float*, float)`.
    #[default]
    Demangled,
    /// The symbol, with its `.kd`.
    Mangled,
    /// The bare function name, such as `assign`.
    Truncated,
}

impl KernelNames {
    /// The kernel's name in this form. Each call demangles anew.
    pub fn of(self, kernel: &Kernel) -> String {
        match self {
            Self::Demangled => kernel.name(),
            Self::Mangled => kernel.symbol().into_owned(),
            Self::Truncated => truncated_name(kernel),
        }
    }

    /// The name of the kernel with this id, which the trace need not define.
    pub fn of_id(self, process: Process, id: u64) -> String {
        process.kernel(id).map_or(UNKNOWN_KERNEL.to_owned(), |kernel| self.of(&kernel))
    }
}

/// The name that `--kernel-rename` gave a dispatch, which goes before any form of its kernel's.
pub fn renamed(record: Record<'_>) -> Option<Cow<'_, str>> {
    (record.domain() == Domain::KernelDispatch && !record.text_bytes().is_empty())
        .then(|| record.text())
}

/// The kernel's name without result, namespaces, template arguments and parameters.
pub(crate) fn truncated_name(kernel: &Kernel) -> String {
    last_identifier(&kernel.short_name())
}

fn last_identifier(qualified: &str) -> String {
    let (mut name, mut depth) = (String::new(), 0_usize);
    for character in qualified.chars() {
        match character {
            '<' | '(' | '[' | '{' => depth += 1,
            '>' | ')' | ']' | '}' => depth = depth.saturating_sub(1),
            ':' if depth == 0 => name.clear(),
            _ if depth == 0 => name.push(character),
            _ => {}
        }
    }
    match name.trim() {
        "" => qualified.to_owned(),
        name => name.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::last_identifier;

    #[test]
    fn only_the_function_is_left() {
        for (qualified, bare) in [
            ("scale", "scale"),
            ("at::native::reduce<512, a::b<c>>", "reduce"),
            ("run(int)::{lambda()#1}::step<...>", "step"),
            ("gemm[abi:v2]<f>", "gemm"),
            ("Cijk_Ailk_MT64x64", "Cijk_Ailk_MT64x64"),
            ("<odd>", "<odd>"),
        ] {
            assert_eq!(last_identifier(qualified), bare);
        }
    }
}
