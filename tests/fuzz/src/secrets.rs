//! The masking of secrets in a command.

use rocscope_plugin::secrets::{mask, mask_command};

/// What no masked text may hold, each with what makes it a secret wherever it stands.
const PLANTED: [(&str, &str); 2] =
    [("abcdefghijKLMNOPqrstuvwxyz", "hf_"), ("hunter2SECRET", " PASSWORD=")];
/// The longest argument that Linux allows.
const MAX_ARGUMENT_BYTES: usize = 128 << 10;
/// A longer text can have so many overlapping words that the scan masks them unread. How many it
/// reads first depends on the text's length, which masking changes.
const ALWAYS_READ_BYTES: usize = 96;

pub(crate) fn commands() -> Vec<Vec<u8>> {
    crate::as_seeds(&[
        "serve\0--api-key\0a1b2c3d4e5f6\0§\0--port=80",
        "sh\0-c\0export TOKEN='a b'; run --key \"c\" \\\n § && login x",
        "curl\0-H\0Authorization: Bearer x\0-u\0me:pw\0--user=§",
        "sh\0-c\0curl -H 'Cookie: a=b' -u me:pw https://me:pw@host:1/a?sig=x&b=§",
        r#"run {"api_keys": ["a", "b"], "db": {\"pwd\":\"x\"}} me:pw@host §"#,
    ])
}

/// The input is a command with a NUL between its words, and a `§` where a secret is planted. That
/// secret is masked, UTF-8 stays whole, and masking a short text again changes nothing.
pub(crate) fn check(bytes: &[u8]) {
    let Ok(text) = str::from_utf8(bytes) else { return };
    let (before, after) = text.split_once('§').unwrap_or((text, ""));
    for (secret, lead) in PLANTED.into_iter().filter(|(secret, _)| !text.contains(secret)) {
        // A secret that is joined to a name is a part of that name.
        let is_joined = before.ends_with(|it: char| it.is_alphanumeric() || "-_.".contains(it));
        let command = [before, if is_joined { " " } else { "" }, lead, secret, after].concat();
        let as_words = |command: &str| {
            let words = mask_command(command.split('\0').map(str::as_bytes));
            assert_eq!(words.len(), command.split('\0').count());
            String::from_utf8(words.join(&0)).unwrap()
        };
        for masking in [as_words, mask] {
            let masked = masking(&command);
            assert!(!masked.contains(secret), "{command:?} gives {masked:?}");
            // Without a quote or a colon that a mask has taken, the rest may read differently.
            if punctuation(&masked) == punctuation(&command) && masked.len() <= ALWAYS_READ_BYTES {
                assert_eq!(masking(&masked), masked, "{command:?}");
            }
        }
    }
}

fn punctuation(text: &str) -> usize {
    text.bytes().filter(|byte| !byte.is_ascii_alphanumeric() && !b"-_.".contains(byte)).count()
}

pub(crate) fn pieces() -> Vec<Vec<u8>> {
    crate::as_seeds(&["--token a ", "a://b:c@d 'e' "])
}

/// The input is repeated up to the longest argument, where work that grows with the square of the
/// length runs into the fuzzer's time limit. A key at the end is still found.
pub(crate) fn check_repeated(piece: &[u8]) {
    let (secret, lead) = PLANTED[0];
    let piece = String::from_utf8_lossy(piece).replace(secret, "");
    let text = piece.repeat(MAX_ARGUMENT_BYTES / piece.len().max(1));
    assert!(!mask(&format!("{text} {lead}{secret}")).contains(secret));
}
