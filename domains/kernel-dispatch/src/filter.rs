//! The user's patterns for which kernels to store. Plugins' contexts are not filtered.

use dashmap::DashMap;
use regex_lite::Regex;
use rocscope_core::settings::Settings;
use rocscope_plugin::Record;
use rocscope_plugin::abi::PAYLOAD;
use rocscope_plugin::demangle::full_name;
use rustc_hash::FxBuildHasher;

pub(crate) struct Filter {
    include: Option<Regex>,
    exclude: Option<Regex>,
    /// By kernel id. A name is demangled and matched once, at the kernel's first launch.
    verdicts: DashMap<u64, bool, FxBuildHasher>,
}

impl Filter {
    /// None if there are no patterns. The launcher has checked that they compile.
    pub(crate) fn new(settings: &Settings) -> Option<Self> {
        let compile = |pattern: &str| Regex::new(pattern).ok().filter(|_| !pattern.is_empty());
        let (include, exclude) =
            (compile(&settings.kernel_include), compile(&settings.kernel_exclude));
        (include.is_some() || exclude.is_some()).then(|| Self {
            include,
            exclude,
            verdicts: DashMap::default(),
        })
    }

    /// A pattern may match the demangled name or the symbol.
    pub(crate) fn admits(&self, kernel: Record<'_>) -> bool {
        *self.verdicts.entry(kernel.field(PAYLOAD)).or_insert_with(|| {
            let (symbol, name) = (kernel.text(), full_name(&kernel.text()));
            let matches = |pattern: &Regex| pattern.is_match(&name) || pattern.is_match(&symbol);
            self.include.as_ref().is_none_or(matches) && !self.exclude.as_ref().is_some_and(matches)
        })
    }
}
