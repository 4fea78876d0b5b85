//! The user's patterns for which kernels to store. Plugins' contexts are not filtered.

use regex_lite::Regex;
use rocscope_core::guarded_cold;
use rocscope_core::settings::Settings;
use rocscope_plugin::Record;
use rocscope_plugin::demangle::full_name;

pub(crate) struct Filter {
    include: Option<Regex>,
    exclude: Option<Regex>,
}

impl Filter {
    /// Returns `None` if there are no patterns. The launcher has checked that they compile.
    pub(crate) fn new(settings: &Settings) -> Option<Self> {
        let compile = |pattern: &str| Regex::new(pattern).ok().filter(|_| !pattern.is_empty());
        let include = compile(&settings.kernel_include);
        let exclude = compile(&settings.kernel_exclude);
        (include.is_some() || exclude.is_some()).then_some(Self { include, exclude })
    }

    /// A pattern may match the demangled name or the symbol.
    pub(crate) fn admits(&self, kernel: Record<'_>) -> bool {
        // Demangling recurses as deeply as the name nests.
        guarded_cold(|| self.judge(kernel)).unwrap_or(true)
    }

    fn judge(&self, kernel: Record<'_>) -> bool {
        let symbol = kernel.text();
        let name = full_name(&symbol);
        let matches = |pattern: &Regex| pattern.is_match(&name) || pattern.is_match(&symbol);
        self.include.as_ref().is_none_or(matches) && !self.exclude.as_ref().is_some_and(matches)
    }
}
