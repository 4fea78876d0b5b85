//! C names, respelled for Rust.

use std::collections::HashMap;

use anyhow::{Result, bail};

/// A function's variant and struct, or an enum's newtype, without the runtime's prefix:
/// `hipMemcpy_spt` gives `MemcpySpt`, and `hsa_agent_info_t` gives `AgentInfo`.
pub(crate) fn item(c_name: &str, runtime: &str) -> String {
    let name = c_name.trim_start_matches('_');
    let name = name.strip_prefix(runtime).unwrap_or(name);
    let name = name.strip_suffix("32_t").or(name.strip_suffix("_t")).unwrap_or(name);
    let parts = name.split('_').filter(|part| !part.is_empty());
    parts.map(|part| part[..1].to_uppercase() + &part[1..]).collect()
}

/// The constants of one enum, without the words that all of them start with:
/// `hipMemcpyHostToDevice` gives `HOST_TO_DEVICE`. Where only some come from an extension, those
/// start with its word: `HSA_AMD_AGENT_INFO_CHIP_ID` gives `AMD_CHIP_ID`.
pub(crate) fn constants(c_names: &[&str]) -> Vec<String> {
    let split = |c_name: &&str| {
        let mut words: Vec<_> = words(c_name).iter().skip(1).map(|w| w.to_uppercase()).collect();
        let is_extension = words.len() > 1 && matches!(words[0].as_str(), "AMD" | "EXT");
        (is_extension.then(|| words.remove(0)), words)
    };
    let constants: Vec<_> = c_names.iter().map(split).collect();
    let Some((first_extension, first)) = constants.first() else { return Vec::new() };
    let is_mixed = constants.iter().any(|(extension, _)| extension != first_extension);

    let can_drop = |count: usize| {
        constants.iter().all(|(_, words)| {
            words.get(count).is_some_and(|next| next.starts_with(char::is_alphabetic))
                && words.get(..count) == first.get(..count)
        })
    };
    let dropped = (0..first.len()).rfind(|&count| can_drop(count)).unwrap_or(0);
    let join = |(extension, words): &(Option<String>, Vec<String>)| match extension {
        Some(extension) if is_mixed => format!("{extension}_{}", words[dropped..].join("_")),
        _ => words[dropped..].join("_"),
    };
    constants.iter().map(join).collect()
}

/// The Rust names in use in one scope, each with the C name that it stands for.
#[derive(Default)]
pub(crate) struct Scope(HashMap<String, String>);

impl Scope {
    pub(crate) fn claim(&mut self, name: &str, c_name: &str) -> Result<()> {
        if let Some(other) = self.0.insert(name.to_owned(), c_name.to_owned()) {
            bail!("{other} and {c_name} would both be called {name}: add a rule to names.rs");
        }
        Ok(())
    }
}

/// An argument's name: `sizeBytes` gives `size_bytes`.
pub(crate) fn argument(c_name: &str) -> String {
    let name = words(c_name).join("_").to_lowercase();
    // syn's list of keywords predates `gen`.
    let is_keyword = syn::parse_str::<syn::Ident>(&name).is_err() || name == "gen";
    if is_keyword { name + "_" } else { name }
}

/// Splits a name at underscores and where its case changes. A run of capitals is one word, and a
/// digit stays with the letters before it, but for the `2D` of a dimension.
fn words(name: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for part in name.split('_').filter(|part| !part.is_empty()) {
        let bytes = part.as_bytes();
        let mut start = 0;
        for index in 1..bytes.len() {
            let (before, here) = (bytes[index - 1], bytes[index]);
            let after = bytes.get(index + 1).copied().unwrap_or(0);
            let starts_word = if here.is_ascii_uppercase() {
                before.is_ascii_lowercase() || after.is_ascii_lowercase()
            } else {
                here.is_ascii_digit() && before.is_ascii_lowercase() && after == b'D'
            };
            if starts_word {
                words.push(&part[start..index]);
                start = index;
            }
        }
        words.push(&part[start..]);
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_lose_their_prefix_and_keep_their_capitals() {
        for (c_name, runtime, expected) in [
            ("hipMemcpy", "hip", "Memcpy"),
            ("hipMemcpy_spt", "hip", "MemcpySpt"),
            ("hipMemcpy2DAsync", "hip", "Memcpy2DAsync"),
            ("hipMemsetD32", "hip", "MemsetD32"),
            ("__hipRegisterFunction", "hip", "RegisterFunction"),
            ("hipFuncCache_t", "hip", "FuncCache"),
            ("hsa_amd_memory_fill", "hsa", "AmdMemoryFill"),
            ("hsa_queue_type32_t", "hsa", "QueueType"),
        ] {
            assert_eq!(item(c_name, runtime), expected);
        }
    }

    #[test]
    fn arguments_are_snake_case_and_never_keywords() {
        for (c_name, expected) in [
            ("sizeBytes", "size_bytes"),
            ("gridDimX", "grid_dim_x"),
            ("dynamicSMemSize", "dynamic_s_mem_size"),
            ("numGLDevices", "num_gl_devices"),
            ("copy2DParams", "copy_2d_params"),
            ("device1", "device1"),
            ("ByteCount", "byte_count"),
            ("user_data", "user_data"),
            ("type_", "type_"),
            ("Ref", "ref_"),
        ] {
            assert_eq!(argument(c_name), expected);
        }
    }

    #[test]
    fn constants_lose_the_words_that_they_share() {
        let kinds = ["hipMemcpyHostToHost", "hipMemcpyHostToDevice", "hipMemcpyDefault"];
        assert_eq!(constants(&kinds), ["HOST_TO_HOST", "HOST_TO_DEVICE", "DEFAULT"]);
        assert_eq!(constants(&["hipSuccess", "hipErrorNoDevice"]), ["SUCCESS", "ERROR_NO_DEVICE"]);
        assert_eq!(constants(&["HSA_CODE_OBJECT_TYPE_PROGRAM"]), ["PROGRAM"]);
    }

    #[test]
    fn a_constant_never_starts_with_a_digit() {
        assert_eq!(constants(&["HSA_FP_TYPE_16", "HSA_FP_TYPE_32"]), ["TYPE_16", "TYPE_32"]);
    }

    #[test]
    fn an_extension_is_named_only_where_it_tells_constants_apart() {
        let widened = ["HSA_AGENT_INFO_NAME", "HSA_AMD_AGENT_INFO_CHIP_ID"];
        assert_eq!(constants(&widened), ["NAME", "AMD_CHIP_ID"]);
        let own = ["HSA_AMD_QUEUE_PRIORITY_LOW", "HSA_AMD_QUEUE_PRIORITY_HIGH"];
        assert_eq!(constants(&own), ["LOW", "HIGH"]);
    }

    #[test]
    fn a_collision_names_both_sides() {
        let mut scope = Scope::default();
        let mut claim = |c_name| scope.claim(&item(c_name, "hip"), c_name);
        claim("hipMemcpy_spt").unwrap();
        claim("hipMemcpy").unwrap();
        let error = claim("hipMemcpySpt").unwrap_err().to_string();
        assert!(error.starts_with("hipMemcpy_spt and hipMemcpySpt would both be called MemcpySpt"));
    }
}
