//! Finding secrets inside one text, which may be a shell script, JSON, a header or a URL.
//!
//! The scan does not parse any of those. It goes from name to name, and looks at the punctuation
//! after each. Where a value's end is in doubt, it takes the longer reading. The text is read in
//! one pass, and a secret's bounds always lie beside ASCII, so valid UTF-8 stays valid.

use std::ops::Range;

use super::MASK;
use super::names::{could_be_key, is_flag, is_known_key, is_secret_name, is_trivial};

/// A word that proves to be no secret is scanned again for names. Once that has cost this many times
/// the text's length, such words are masked instead, so that the time stays linear.
const MAX_REREADS: usize = 16;

/// What a name says of the word after it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Next {
    /// Nothing.
    Anything,
    /// It is a secret, unless it is a flag: `--token WORD`.
    Secret,
    /// It is a secret if it looks like one: `login WORD`, or the second key after `--api-key`.
    PossibleKey,
    /// It may be `USER:PASSWORD`.
    User,
}

impl Next {
    pub(super) fn after(word: &[u8]) -> Self {
        let is_name = word.iter().all(|byte| is_in_name(*byte));
        match word {
            b"-u" | b"--user" | b"--proxy-user" => Self::User,
            b"Bearer" => Self::Secret,
            b"login" => Self::PossibleKey,
            _ if !is_name || !names_secret(word) => Self::Anything,
            [b'-', ..] => Self::Secret,
            _ => Self::PossibleKey,
        }
    }

    /// Where in that word the secret begins, if it has one.
    pub(super) fn secret_in(self, word: &[u8]) -> Option<usize> {
        match self {
            Self::Anything => None,
            Self::Secret => (!is_flag(word) && !is_trivial(word)).then_some(0),
            Self::PossibleKey => could_be_key(word).then_some(0),
            Self::User => {
                let colon = word.iter().position(|byte| *byte == b':')?;
                // A container's user is `UID:GID`.
                let is_numeric = word[..colon].iter().all(u8::is_ascii_digit);
                let is_url = word[colon..].starts_with(b"://");
                let start = if is_secret_user(&word[..colon]) { 0 } else { colon + 1 };
                (!is_url && (colon == 0 || !is_numeric)).then_some(start)
            }
        }
    }
}

/// The text with its secrets masked. If `is_one_argument`, a text that begins `NAME=` or `NAME:` is
/// a single value, whatever blanks and quotes it has.
pub(super) fn mask(text: &[u8], is_one_argument: bool) -> Vec<u8> {
    let mut scan = Scan { text, is_one_argument, masked: Vec::new(), copied: 0, reread_bytes: 0 };
    let mut at = 0;
    while at < text.len() {
        at = if is_in_name(text[at]) { scan.name(at) } else { at + 1 };
    }
    scan.masked.extend(&text[scan.copied..]);
    scan.masked
}

struct Scan<'a> {
    text: &'a [u8],
    is_one_argument: bool,
    /// The result for the first `copied` bytes of the text.
    masked: Vec<u8>,
    copied: usize,
    reread_bytes: usize,
}

impl Scan<'_> {
    /// Masks what the name that begins here gives away. Returns where the scan goes on.
    fn name(&mut self, start: usize) -> usize {
        let end = self.skip(start, is_in_name);
        let name = &self.text[start..end];
        if is_known_key(name) {
            self.hide(start..end);
        }
        if self.text[end..].starts_with(b"://") {
            return self.url(end + "://".len());
        }
        let Some(value_start) = self.after_sign(end) else { return self.words_after(start..end) };
        if names_secret(name) {
            return self.assigned(start..end, value_start);
        }
        if Next::after(name) == Next::User {
            return self.word(value_start, Next::User).unwrap_or(end);
        }
        self.password_before_host(end).unwrap_or(end)
    }

    /// Where the value begins, if `=` or `:` follows the name that ends here.
    fn after_sign(&self, name_end: usize) -> Option<usize> {
        let after_quote = name_end + self.quote_at(name_end).len();
        let sign = self.skip(after_quote, |byte| byte == b' ');
        match self.text.get(sign)? {
            // In a shell, `NAME= WORD` assigns nothing.
            b'=' if sign == name_end => Some(sign + 1),
            b'=' | b':' => Some(self.skip(sign + 1, |byte| byte == b' ' || byte == b'\t')),
            _ => None,
        }
    }

    /// Masks the value of a secret name.
    fn assigned(&mut self, name: Range<usize>, start: usize) -> usize {
        let before = name.start.checked_sub(1).map(|at| self.text[at]);
        let is_inside_quotes = before.is_some_and(is_quote) && self.quote_at(name.end).is_empty();
        let is_header = self.text[name.end] == b':' && {
            let name = self.text[name.clone()].to_ascii_lowercase();
            name.ends_with(b"authorization") || name.ends_with(b"cookie")
        };
        let value = match before {
            None if self.is_one_argument => start..self.text.len(),
            Some(quote) if is_inside_quotes => start..self.closing(start, &[quote]),
            // Such a header's value has several words.
            _ if is_header => start..self.skip(start, |byte| byte != b'\n' && byte != b'\''),
            _ => self.value(start),
        };
        if is_trivial(&self.text[value.clone()]) { value.end } else { self.hide(value) }
    }

    /// Masks the words that follow a name such as `--api-key`, in a script or in a list.
    fn words_after(&mut self, name: Range<usize>) -> usize {
        let mut next = Next::after(&self.text[name.clone()]);
        let mut end = name.end;
        while next != Next::Anything {
            let after_quote = end + self.quote_at(end).len();
            let start = self.skip_separators(after_quote);
            let Some(word_end) = (start > after_quote).then(|| self.word(start, next)).flatten()
            else {
                break;
            };
            end = word_end;
            next = Next::PossibleKey;
        }
        end
    }

    /// Masks the word that begins here and returns its end, if it has a secret.
    fn word(&mut self, start: usize, next: Next) -> Option<usize> {
        let word = self.value(start);
        let offset = next.secret_in(&self.text[word.clone()]).or_else(|| {
            self.reread_bytes += word.len();
            (self.reread_bytes > MAX_REREADS * self.text.len()).then_some(0)
        })?;
        Some(self.hide(word.start + offset..word.end))
    }

    /// Masks the password in a URL whose authority begins here, or a key in the place of its user.
    fn url(&mut self, start: usize) -> usize {
        let mut end = start;
        while self.text.get(end).is_some_and(|byte| !byte.is_ascii_whitespace() && *byte != b'"')
            && !self.text[end..].starts_with(b"://")
        {
            end += 1;
        }
        let url = &self.text[start..end];
        let authority = url.split(|byte| *byte == b'/').next().unwrap_or_default();
        let colon = authority.iter().position(|byte| *byte == b':');
        // People leave a slash in a password unescaped. What follows the colon is then no port.
        let has_no_port = colon.is_some_and(|colon| {
            !authority.starts_with(b"[") && !authority[colon + 1..].iter().all(u8::is_ascii_digit)
        });
        let last_in_authority = authority.iter().rposition(|byte| *byte == b'@');
        let first_after = url.iter().position(|byte| *byte == b'@').filter(|_| has_no_port);
        let Some(at_sign) = last_in_authority.or(first_after) else { return start };
        let colon = colon.filter(|colon| *colon < at_sign);
        let user = &url[..colon.unwrap_or(at_sign)];
        match colon {
            _ if is_secret_user(user) => self.hide(start..start + at_sign),
            Some(colon) => self.hide(start + colon + 1..start + at_sign),
            None => start + at_sign,
        }
    }

    /// Masks the password of `USER:PASSWORD@HOST` with no scheme, whose user's name ends here.
    fn password_before_host(&mut self, colon: usize) -> Option<usize> {
        if self.text[colon] != b':' {
            return None;
        }
        let end =
            self.skip(colon + 1, |byte| !byte.is_ascii_whitespace() && !b":/\"'".contains(&byte));
        let at_sign = colon + self.text[colon..end].iter().rposition(|byte| *byte == b'@')?;
        // A container's image is `NAME:TAG@sha256:DIGEST`.
        let is_image = self.text[at_sign..].starts_with(b"@sha256:");
        (!is_image).then(|| self.hide(colon + 1..at_sign))
    }

    /// The value that begins here, without its quotes.
    fn value(&self, start: usize) -> Range<usize> {
        let quote = self.quote_at(start);
        if !quote.is_empty() {
            let inside = start + quote.len();
            let closing = self.closing(inside, quote);
            // A shell joins what follows a closing quote to the same word.
            let after = self.text.len().min(closing + quote.len());
            let end = self.unquoted_end(after);
            return if end == after { inside..closing } else { start..end };
        }
        let end = match self.text.get(start) {
            Some(b'[') => self.closing(start, b"]") + 1,
            Some(b'{') => self.closing(start, b"}") + 1,
            _ => start,
        };
        start..self.unquoted_end(end.min(self.text.len()))
    }

    /// The end of a word. Punctuation ends it only where no password would go on.
    fn unquoted_end(&self, mut at: usize) -> usize {
        while let Some(&byte) = self.text.get(at) {
            let quote = self.quote_at(at);
            let is_end = match byte {
                _ if !quote.is_empty() => self.is_break(at + quote.len()),
                b',' | b';' | b'&' | b'|' | b')' | b']' | b'}' => {
                    let name_end = self.skip(at + 1, is_in_name);
                    let is_next_pair = name_end > at + 1
                        && self.text.get(name_end) == Some(&b'=')
                        && !self.is_break(name_end + 1);
                    is_next_pair || self.is_break(at + 1) || !self.quote_at(at + 1).is_empty()
                }
                _ => byte.is_ascii_whitespace(),
            };
            at = match byte {
                _ if is_end => return at,
                b'\\' => at + 2,
                b'"' | b'\'' => self.closing(at + 1, quote) + 1,
                _ => at + 1,
            };
        }
        self.text.len()
    }

    fn is_break(&self, at: usize) -> bool {
        self.text.get(at).is_none_or(|byte| byte.is_ascii_whitespace() || b",;&|)]}".contains(byte))
    }

    /// The quote that is here, with its backslash if it is escaped inside another string.
    fn quote_at(&self, at: usize) -> &'static [u8] {
        let quotes: [&[u8]; 4] = [b"\"", b"'", b"\\\"", b"\\'"];
        let rest = self.text.get(at..).unwrap_or_default();
        quotes.into_iter().find(|quote| rest.starts_with(quote)).unwrap_or_default()
    }

    /// Where this mark next stands unescaped, or else the end of the text.
    fn closing(&self, mut at: usize, mark: &[u8]) -> usize {
        while at < self.text.len() && !self.text[at..].starts_with(mark) {
            at += if self.text[at] == b'\\' { 2 } else { 1 };
        }
        at.min(self.text.len())
    }

    /// Passes over blanks, commas and a shell's continued lines.
    fn skip_separators(&self, mut at: usize) -> usize {
        loop {
            at = self.skip(at, |byte| byte.is_ascii_whitespace() || byte == b',');
            if !self.text[at..].starts_with(b"\\\n") {
                return at;
            }
            at += 2;
        }
    }

    fn skip(&self, start: usize, is_skipped: impl Fn(u8) -> bool) -> usize {
        start + self.text[start..].iter().take_while(|byte| is_skipped(**byte)).count()
    }

    /// Puts the mask in the place of a secret, and returns the secret's end.
    fn hide(&mut self, secret: Range<usize>) -> usize {
        if !secret.is_empty() {
            self.masked.extend(&self.text[self.copied..secret.start]);
            self.masked.extend(MASK.as_bytes());
            self.copied = secret.end;
        }
        secret.end
    }
}

/// Some services take a key in the place of the user. A user has no colon, so this recurses only once.
fn is_secret_user(user: &[u8]) -> bool {
    could_be_key(user) || mask(user, false) != user
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)
}

fn is_quote(byte: u8) -> bool {
    byte == b'"' || byte == b'\''
}

fn names_secret(name: &[u8]) -> bool {
    str::from_utf8(name).is_ok_and(is_secret_name)
}
