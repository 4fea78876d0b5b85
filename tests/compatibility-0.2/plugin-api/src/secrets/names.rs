//! Telling from a name, or from a value's own shape, that the value is a secret.
//!
//! A name is judged by its words, so `--api-key`, `API_KEY` and `apiKey` are alike. `token` and `key`
//! are everyday words in machine learning. They count as secret unless the word before them is known
//! to be harmless, because masking too much costs less than a leak.

/// Endings of words that always mean a secret.
#[rustfmt::skip]
const SECRET_ENDINGS: &[&str] = &[
    "password", "passwords", "passwd", "passphrase", "secret", "secrets", "credential",
    "credentials", "authorization", "apikey", "apikeys", "accesskey", "authkey", "secretkey",
    "privatekey", "accesstoken", "apitoken", "authtoken", "hftoken", "sshpass",
];

/// Words that mean a secret when they end a name.
#[rustfmt::skip]
const AMBIGUOUS: &[&str] = &[
    "token", "key", "pass", "pwd", "pw", "auth", "bearer", "cookie", "creds", "jwt", "pat", "sig",
    "signature",
];

/// After one of these, `token` and `key` mean a secret anywhere in a name, and in the plural too.
#[rustfmt::skip]
const SECRET_QUALIFIERS: &[&str] = &[
    "access", "api", "auth", "bearer", "github", "hf", "hub", "private", "refresh", "session",
];

/// After one of these, an ambiguous word means something else.
#[rustfmt::skip]
const HARMLESS_QUALIFIERS: &[&str] = &[
    "bos", "cls", "end", "eod", "eos", "eot", "first", "image", "last", "mask", "max", "min", "n",
    "new", "next", "num", "pad", "per", "sep", "special", "start", "stop", "unk",
    "cache", "column", "data", "group", "input", "json", "label", "metric", "output", "prompt",
    "public", "sort", "target", "text",
    "backward", "forward", "multi", "second", "single",
];

/// A name that ends in one of these describes a secret, and does not hold it.
#[rustfmt::skip]
const DESCRIPTIONS: &[&str] = &[
    "dir", "env", "file", "len", "length", "limit", "mode", "name", "path", "size", "stdin", "type",
    "url", "var",
];

/// How the keys of some services begin.
#[rustfmt::skip]
const KEY_PREFIXES: &[&str] = &[
    "AIza", "AKIA", "ASIA", "eyJ", "ghp_", "gho_", "ghs_", "ghu_", "github_pat_", "glpat-", "gsk_",
    "hf_", "nvapi-", "sk-", "xoxb-", "xoxp-",
];

/// No service's keys have a shorter run of letters and digits than this.
const LEAST_RANDOM_BYTES: usize = 20;
const LEAST_KEY_BYTES: usize = 10;
/// A longer run of letters is data, and is not worth dividing into words.
const MAX_NAME_BYTES: usize = 128;

/// Whether a flag, variable, header or field of this name holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    if name == "PWD" || name.len() > MAX_NAME_BYTES {
        return false;
    }
    let words = words_of(name);
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let Some((last, others)) = words.split_last() else { return false };
    if DESCRIPTIONS.contains(last) || others.first() == Some(&"no") {
        return false;
    }
    let is_secret = |word: &&str| SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending));
    let is_qualified = |pair: &[&str]| {
        SECRET_QUALIFIERS.contains(&pair[0])
            && matches!(pair[1], "token" | "tokens" | "key" | "keys")
    };
    let is_harmless = others.last().is_some_and(|word| HARMLESS_QUALIFIERS.contains(word));
    words.iter().any(is_secret)
        || words.windows(2).any(is_qualified)
        || AMBIGUOUS.contains(last) && !is_harmless
}

/// The name's words in lower case. A capital after a small letter begins one, and digits end one.
fn words_of(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = ' ';
    for character in name.chars() {
        if previous.is_ascii_lowercase() && character.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(character.to_ascii_lowercase());
        previous = character;
    }
    let words = spaced.split(|character: char| !character.is_ascii_lowercase());
    words.filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

/// Whether the text has the form of a known service's key, and so is a secret wherever it stands.
pub(super) fn is_known_key(text: &[u8]) -> bool {
    let has_prefix = KEY_PREFIXES.iter().any(|prefix| text.starts_with(prefix.as_bytes()));
    let is_random =
        |run: &[u8]| run.len() >= LEAST_RANDOM_BYTES && run.iter().any(u8::is_ascii_uppercase);
    has_prefix && text.split(|byte| !byte.is_ascii_alphanumeric()).any(is_random)
}

/// Whether the text could be a key, rather than a path, a number or a plain word.
pub(super) fn could_be_key(text: &[u8]) -> bool {
    text.len() >= LEAST_KEY_BYTES
        && !text.starts_with(b"-")
        && text.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte))
        && text.iter().any(u8::is_ascii_alphabetic)
        && text.iter().any(u8::is_ascii_digit)
}

/// Whether the value is a switch or a small number. Those hide nothing, and may tell runs apart.
pub(super) fn is_trivial(value: &[u8]) -> bool {
    let is_small_number = value.len() <= 3 && value.iter().all(u8::is_ascii_digit);
    let switches = ["true", "false", "yes", "no", "on", "off", "none", "null"];
    is_small_number || switches.iter().any(|word| value.eq_ignore_ascii_case(word.as_bytes()))
}

/// Whether the word is a flag. A key may begin with a dash too, but is no run of small letters.
pub(super) fn is_flag(word: &[u8]) -> bool {
    let name = word.split(|byte| *byte == b'=').next().unwrap_or_default();
    match name {
        [b'-', letter] => letter.is_ascii_alphabetic() || *letter == b'-',
        [b'-', b'-', first, rest @ ..] => {
            let is_in_name =
                |byte: &u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' | b'.');
            first.is_ascii_lowercase() && rest.iter().all(is_in_name)
        }
        [b'-', rest @ ..] => !rest.is_empty() && rest.iter().all(u8::is_ascii_lowercase),
        _ => false,
    }
}
