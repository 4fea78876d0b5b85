//! Symbols with C++20 concepts on their template parameters, rewritten for a demangler that does not
//! know those.
//!
//! `template <Real T>` puts `Tk` and the concept's name before the argument. That is never printed, but
//! later parts of the symbol refer back to earlier ones by their count. So it becomes as many
//! declarations `Tn TYPE`, which the demangler counts and does not print either, as keep that count.

/// A declaration that adds nothing to the count.
const UNCOUNTED: &str = "Tni";

/// The symbol without its constraints, unless it is malformed.
pub(super) fn without_constraints(symbol: &str) -> Option<String> {
    let tokens = tokens(symbol)?;
    let (mut rest, mut rewritten) = (tokens.as_slice(), String::new());
    while let [first, after @ ..] = rest {
        rest = after;
        match *first {
            "Ty" => rewritten += UNCOUNTED,
            "Tk" => {
                let name;
                (name, rest) = rest.split_at(type_length(rest)?);
                rewritten += &declarations(name)?;
            }
            token => rewritten += token,
        }
    }
    Some(rewritten)
}

/// A concept's namespaces count, and its own name and its arguments do if it has arguments.
fn declarations(name: &[&str]) -> Option<String> {
    let name = name.strip_prefix(&["N"]).map_or(Some(name), |name| name.strip_suffix(&["E"]))?;
    let (path, mut arguments) = match name.iter().position(|token| *token == "I") {
        Some(at) => (&name[..at], name[at + 1..].strip_suffix(&["E"])?),
        None => (name.split_last()?.1, &[][..]),
    };
    let mut declarations = match path {
        [] | ["St"] => UNCOUNTED.to_owned(),
        [_] | ["St", _] => format!("Tn{}", path.concat()),
        _ => format!("TnN{}E", path.concat()),
    };
    while !arguments.is_empty() {
        let argument;
        (argument, arguments) = arguments.split_at(type_length(arguments)?);
        if argument[0] != "L" {
            declarations += &format!("Tn{}", argument.concat());
        }
    }
    Some(declarations)
}

/// How many tokens the type, name or literal at the front has.
fn type_length(tokens: &[&str]) -> Option<usize> {
    let mut depth = 0_usize;
    for (at, token) in tokens.iter().enumerate() {
        match *token {
            "I" | "N" | "L" | "J" | "X" | "F" => depth += 1,
            "E" => depth = depth.checked_sub(1)?,
            "P" | "R" | "O" | "K" | "V" | "St" | "Dp" => continue,
            _ => {}
        }
        if depth == 0 && tokens.get(at + 1) != Some(&"I") {
            return Some(at + 1);
        }
    }
    None
}

/// Cuts a symbol up so that no identifier or number is taken for a code.
fn tokens(mut symbol: &str) -> Option<Vec<&str>> {
    let mut tokens = Vec::new();
    while !symbol.is_empty() {
        let digits = symbol.bytes().take_while(u8::is_ascii_digit).count();
        // A literal's value follows its type, and is no identifier's length.
        let is_value =
            symbol[digits..].starts_with('E') && !matches!(tokens.last(), Some(&("N" | "L")));
        let length = match symbol.as_bytes() {
            [b'0'..=b'9', ..] if is_value && is_in_literal(&tokens) => digits,
            [b'0'..=b'9', ..] => symbol[..digits].parse::<usize>().ok()?.checked_add(digits)?,
            [b'D', b'F', ..] => symbol.find(['_', 'b', 'x'])? + 1,
            [b'D', b'v', ..] | [b'A', b'0'..=b'9', ..] => symbol.find('_')? + 1,
            [b'S' | b'T' | b'D', b'a'..=b'z', ..] => 2,
            [b'S' | b'T', ..] => symbol.find('_')? + 1,
            _ => 1,
        };
        let token;
        (token, symbol) = symbol.split_at_checked(length)?;
        tokens.push(token);
    }
    Some(tokens)
}

/// Whether the tokens end with an `L`, a type, and perhaps a minus sign.
fn is_in_literal(tokens: &[&str]) -> bool {
    /// An enum's name is seldom deeper than a few namespaces.
    const LONGEST_TYPE: usize = 16;
    let recent = &tokens[tokens.len().saturating_sub(LONGEST_TYPE)..];
    let recent = recent.strip_suffix(&["n"]).unwrap_or(recent);
    let after = recent.iter().rposition(|token| *token == "L").map(|at| &recent[at + 1..]);
    after.is_some_and(|after| type_length(after) == Some(after.len()))
}
