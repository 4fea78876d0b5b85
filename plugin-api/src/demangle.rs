//! Kernel symbols as people read them.

use cpp_demangle::{DemangleOptions, Symbol};

/// Template arguments that are longer than this say too much for a short name.
const MAX_SHORT_ARGUMENTS: usize = 32;

/// What [`Kernel::name`](crate::Kernel::name) gives.
pub fn full_name(symbol: &str) -> String {
    demangle(symbol, DemangleOptions::new())
}

/// What [`Kernel::short_name`](crate::Kernel::short_name) gives.
pub fn short_name(symbol: &str) -> String {
    let name = demangle(symbol, DemangleOptions::new().no_params().no_return_type());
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

/// A symbol that is not C++, or is beyond the demangler, stays as it is.
fn demangle(symbol: &str, options: DemangleOptions) -> String {
    let symbol = symbol.strip_suffix(".kd").unwrap_or(symbol);
    // Without the prefix the demangler would take a C kernel named `f` for the type `float`.
    let parsed = symbol.starts_with("_Z").then(|| Symbol::new(symbol).ok()).flatten();
    let demangled = parsed.and_then(|parsed| parsed.demangle_with_options(&options).ok());
    demangled.unwrap_or_else(|| symbol.to_owned())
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
}
