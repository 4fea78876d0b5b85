//! C names, respelled for Rust.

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
                here.is_ascii_digit() && before.is_ascii_alphabetic() && after == b'D'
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
