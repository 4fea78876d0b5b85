//! Kernel symbols as people read them.

mod concepts;

use std::fmt;

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

use self::concepts::without_constraints;

/// Kernel libraries nest their templates deeper than the demangler allows unless it is told.
const MAX_DEPTH: u32 = 256;

/// References to earlier parts let a short symbol stand for a name of any length.
const MAX_NAME_BYTES: usize = 1 << 20;

/// Template arguments that are longer than this say too much for a short name.
const MAX_SHORT_ARGUMENTS: usize = 32;

/// Each dot that is tried as the start of a suffix costs a parse of the symbol.
const MAX_DOTS_TRIED: usize = 4;

/// What [`Kernel::name`](crate::Kernel::name) gives.
pub fn full_name(symbol: &str) -> String {
    match demangle(symbol, DemangleOptions::new()) {
        (name, "") => name,
        // Two files' static kernels may differ in nothing else.
        (name, suffix) => format!("{name} [clone {suffix}]"),
    }
}

/// What [`Kernel::short_name`](crate::Kernel::short_name) gives.
pub fn short_name(symbol: &str) -> String {
    let (name, _) = demangle(symbol, DemangleOptions::new().no_params().no_return_type());
    let mut short = String::new();
    let (mut depth, mut opened_at) = (0_usize, 0);
    for character in name.replace("(anonymous namespace)::", "").chars() {
        short.push(character);
        match (character, depth) {
            ('<', 0) => (depth, opened_at) = (1, short.len()),
            ('<', _) => depth += 1,
            ('>', 1) => {
                depth = 0;
                if short.len() - opened_at - 1 > MAX_SHORT_ARGUMENTS {
                    short.replace_range(opened_at.., "...>");
                }
            }
            ('>', 2..) => depth -= 1,
            _ => {}
        }
    }
    short
}

/// The name, and the suffixes that the compiler added to the symbol, such as `.intern.HASH` and
/// `.llvm.N`. A symbol that is not C++, or is beyond the demangler, stays as it is.
fn demangle(symbol: &str, options: DemangleOptions) -> (String, &str) {
    let symbol = symbol.strip_suffix(".kd").unwrap_or(symbol);
    // Without the prefix the demangler would take a C kernel named `f` for the type `float`.
    if !symbol.starts_with("_Z") {
        return (symbol.to_owned(), "");
    }
    let attempt = |mangled: &str| {
        let limit = ParseOptions::default().recursion_limit(MAX_DEPTH);
        let parsed = Symbol::new_with_options(mangled, &limit).ok()?;
        let mut name = Bounded::default();
        parsed.structured_demangle(&mut name, &options.recursion_limit(MAX_DEPTH)).ok()?;
        Some(name.0)
    };
    let split_at = |end: usize| {
        let (mangled, suffix) = symbol.split_at(end);
        let name = attempt(mangled).or_else(|| attempt(&without_constraints(mangled)?))?;
        Some((name, suffix))
    };
    // The suffixes begin at the first dot, unless a generated identifier has dots of its own.
    let dots = symbol.match_indices('.').map(|(at, _)| at).take(MAX_DOTS_TRIED);
    dots.chain([symbol.len()]).find_map(split_at).unwrap_or_else(|| (symbol.to_owned(), ""))
}

#[derive(Default)]
struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_NAME_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names() {
        let cases = [
            ("_Z5scalePff.kd", "scale(float*, float)", "scale"),
            ("_Z6assignIfEvPT_S0_.kd", "void assign<float>(float*, float)", "assign<float>"),
            ("f.kd", "f", "f"),
            ("_Znonsense.kd", "_Znonsense", "_Znonsense"),
            ("_ZN12_GLOBAL__N_14stepEv.kd", "(anonymous namespace)::step()", "step"),
            (
                "_ZN2nn4gemmI26a_type_with_a_lengthy_nameS1_EEvv.kd",
                "void nn::gemm<a_type_with_a_lengthy_name, a_type_with_a_lengthy_name>()",
                "nn::gemm<...>",
            ),
        ];
        for (symbol, full, short) in cases {
            assert_eq!(full_name(symbol), full);
            assert_eq!(short_name(symbol), short);
        }
    }

    #[test]
    fn a_compilers_suffix_follows_the_full_name_and_is_not_in_the_short_one() {
        for suffix in [
            ".intern.72b737d4a9b57031",
            ".intern.d7b737d4a9b57031",
            ".static.0a1b",
            ".llvm.1234567890",
            ".cold",
            ".cold.1",
            ".__uniq.281474976710656.llvm.42",
            ".constprop.0.isra.0.part.3",
            ".7",
        ] {
            let symbol = format!("_ZL4filli{suffix}.kd");
            assert_eq!(full_name(&symbol), format!("fill(int) [clone {suffix}]"));
            assert_eq!(short_name(&symbol), "fill");
            assert_eq!(short_name(&format!("_Z1aITk4RealfEvPT_S1_{suffix}")), "a<float>");
        }
        assert_eq!(full_name("_Z3a.bi.cold.kd"), "a.b(int) [clone .cold]");
        assert_eq!(full_name("plain.cold.kd"), "plain.cold");
    }

    /// The symbols are clang 19's.
    #[test]
    fn concepts_and_small_floats() {
        let cases = [
            ("_Z1aPDF16_PDF16b", "a(_Float16*, std::bfloat16_t*)"),
            ("_Z1aITk4RealfEvPT_S1_", "void a<float>(float*, float*)"),
            (
                "_Z1bITkSt14floating_pointdTkSt8integraliEvPT_S1_T0_",
                "void b<double, int>(double*, double*, int)",
            ),
            (
                "_Z1cITkN2nn3NumEDF16_EvPNS0_6TensorIT_EES4_NS0_3CfgE",
                "void c<_Float16>(nn::Tensor<_Float16>*, nn::Tensor<_Float16>*, nn::Cfg)",
            ),
            ("_Z1dIfQ4RealIT_EEvPS0_S1_", "void d<float>(float*, float*)"),
            ("_Z1fITkSt14convertible_toIiEfEvPT_S2_", "void f<float>(float*, float*)"),
            (
                "_Z1gIiTkN2nn4LikeIT_EEfEvPT0_S4_PS2_NS0_3CfgE",
                "void g<int, float>(float*, float*, int*, nn::Cfg)",
            ),
            ("_Z1jILi256ETkN2nn4WideILi4EEEfEvPT0_S3_", "void j<256, float>(float*, float*)"),
            ("_Z1oITkN2nn4LikeINS0_3CfgEEEfEvPT_S4_S2_", "void o<float>(float*, float*, nn::Cfg)"),
            (
                "_ZN2nn4axpyITkNS_3NumEfEEvPNS_6TensorIT_EES4_NS_3CfgEPS2_",
                "void nn::axpy<float>(nn::Tensor<float>*, nn::Tensor<float>*, nn::Cfg, float*)",
            ),
            ("_Z5mmTk4ITk4RealfEvPT_", "void mmTk4<float>(float*)"),
        ];
        for (symbol, name) in cases {
            assert_eq!(full_name(symbol), name);
            (0..symbol.len()).for_each(|cut| drop(full_name(&symbol[..cut])));
        }
    }

    #[test]
    fn deep_templates_are_read_and_endless_ones_are_left() {
        let nested = |depth: usize| format!("_Z1f{}i{}", "1aI".repeat(depth), "E".repeat(depth));
        assert!(full_name(&nested(40)).starts_with("f(a<a<"));
        assert_eq!(full_name(&nested(10_000)), nested(10_000));
        let doubling = ('0'..='9').chain('A'..='Z').map(|last| format!("S_IS{last}_S{last}_E"));
        let symbol = "_Z1f1pIiiE".to_owned() + &doubling.collect::<String>();
        assert!(
            full_name(&symbol[..30]).starts_with("f(p<int, int>, p<p<int, int>, p<int, int> >")
        );
        assert_eq!(full_name(&symbol), symbol);
    }
}
