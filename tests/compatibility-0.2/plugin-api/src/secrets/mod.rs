//! Masking keys, tokens and passwords, so that they reach no file that people share.
//!
//! [`Process::command`](crate::Process::command) is masked already. Use these functions for other
//! text that a plugin writes down, such as the values of environment variables.
//!
//! ```
//! use rocscope_plugin::secrets::mask;
//!
//! assert_eq!(mask("serve --api-key abc --max-tokens 100"), "serve --api-key REDACTED --max-tokens 100");
//! ```

mod names;
mod scan;
#[cfg(test)]
mod tests;

pub use self::names::is_secret_name;
use self::scan::Next;

/// What stands in the place of a secret. It needs no quoting in a shell, a URL or a file's name.
pub const MASK: &str = "REDACTED";

/// The text with its secrets masked. It may be a command line, a script, JSON or a URL.
pub fn mask(text: &str) -> String {
    String::from_utf8_lossy(&scan::mask(text.as_bytes(), false)).into_owned()
}

/// A program and its arguments, with their secrets masked.
pub fn mask_command<'a>(words: impl IntoIterator<Item = &'a [u8]>) -> Vec<Vec<u8>> {
    let mut masked = Vec::new();
    let mut next = Next::Anything;
    // A program that sets its own title puts its whole command into the first word.
    let mut is_script = true;
    for word in words {
        match next.secret_in(word) {
            Some(start) => {
                masked.push([&word[..start], MASK.as_bytes()].concat());
                next = Next::PossibleKey;
            }
            None => {
                masked.push(scan::mask(word, !is_script));
                next = Next::after(word);
            }
        }
        // Such as `-c` and `-lc`.
        is_script = matches!(word, [b'-', b'a'..=b'z', b'c'] | b"-c");
    }
    masked
}

/// The text of a process's definition, with the secrets of its command masked. It is the host's
/// name and then each word, with a NUL between each two.
#[doc(hidden)]
pub fn mask_process_text(text: &[u8]) -> Vec<u8> {
    let mut parts = text.split(|byte| *byte == 0);
    let host_name = parts.next().unwrap_or_default().to_vec();
    [vec![host_name], mask_command(parts)].concat().join(&0)
}
