//! Shortening names so that no two read alike.
//!
//! Kernels' names often differ only deep in their template arguments, or at their very ends. So a
//! shortened name keeps its beginning, and the word at each place where it parts from another name.

use std::ops::Range;

use unicode_width::UnicodeWidthChar;

use super::units::safe;

/// A name keeps at least so many columns of its beginning.
const LEAST_HEAD: usize = 10;
/// How many characters of a word are kept on either side of a difference, from the most to the fewest.
const CONTEXTS: [usize; 3] = [8, 3, 1];

/// Each name made safe, in no more than its own number of columns. Names that differ still do.
pub(crate) fn shortened_apart(names: &[(&str, usize)]) -> Vec<String> {
    let texts = Vec::from_iter(
        names.iter().map(|(name, _)| Vec::from_iter(safe(name, usize::MAX).chars())),
    );
    let mut order = Vec::from_iter(0..names.len());
    order.sort_by_key(|index| &texts[*index]);
    let forks = forks(&texts, &order);
    let shorten = |index: usize| shortened(&texts[index], &forks[index], names[index].1);
    let mut shown = Vec::from_iter((0..names.len()).map(shorten));

    // Names with more differences than there is room for are numbered.
    order.sort_by_key(|index| (shown[*index].clone(), *index));
    let alike = Vec::from_iter(order.chunk_by(|one, other| shown[*one] == shown[*other]));
    for group in
        alike.into_iter().filter(|group| group.iter().any(|it| texts[*it] != texts[group[0]]))
    {
        for (number, &index) in (1..).zip(group) {
            let suffix = format!(" [{number}]");
            let room = names[index].1.saturating_sub(suffix.len());
            shown[index] = shortened(&texts[index], &forks[index], room) + &suffix;
        }
    }
    shown
}

/// For each text, the places at which it parts from others, in order. `order` sorts the texts.
fn forks(texts: &[Vec<char>], order: &[usize]) -> Vec<Vec<usize>> {
    let mut forks = vec![Vec::new(); texts.len()];
    let mut groups = vec![(order, 0)];
    while let Some((group, known)) = groups.pop() {
        let [first, .., last] = *group else { continue };
        if texts[first] == texts[last] {
            continue;
        }
        let pairs = texts[first].iter().zip(&texts[last]).skip(known);
        let fork = known + pairs.take_while(|(one, other)| one == other).count();
        group.iter().for_each(|index| forks[*index].push(fork));
        let branches =
            group.chunk_by(|one, other| texts[*one].get(fork) == texts[*other].get(fork));
        groups.extend(branches.map(|branch| (branch, fork + 1)));
    }
    forks
}

fn shortened(text: &[char], forks: &[usize], columns: usize) -> String {
    let fits =
        |shown: &String| shown.chars().map(|it| it.width().unwrap_or(0)).sum::<usize>() <= columns;
    let whole = String::from_iter(text);
    if fits(&whole) {
        return whole;
    }
    // The last forks are those with the names that are most like this one.
    let attempts =
        (0..=forks.len().min(columns)).rev().flat_map(|kept| CONTEXTS.map(|it| (kept, it)));
    for (kept, context) in attempts {
        let words = Vec::from_iter(
            forks[forks.len() - kept..].iter().map(|at| word_at(text, *at, context)),
        );
        let heads = (LEAST_HEAD.min(columns / 3)..columns.min(text.len())).rev();
        if let Some(shown) = heads.map(|head| joined(text, head, &words)).find(fits) {
            return shown;
        }
    }
    "…".to_owned()
}

/// The word around a place, with up to so many characters on either side.
fn word_at(text: &[char], at: usize, context: usize) -> Range<usize> {
    let at = at.min(text.len() - 1);
    let is_in_word = |character: &&char| character.is_alphanumeric();
    let before = text[..at].iter().rev().take(context).take_while(is_in_word).count();
    let after = text[at + 1..].iter().take(context).take_while(is_in_word).count();
    at - before..at + 1 + after
}

/// The beginning of a text and some later parts of it, with `…` for what is left out.
fn joined(text: &[char], head: usize, parts: &[Range<usize>]) -> String {
    let mut shown = String::from_iter(&text[..head]);
    let mut end = head;
    for part in parts.iter().chain([&(text.len()..text.len())]) {
        // What is left out has to be longer than its mark.
        if part.start > end + 2 || part.is_empty() && part.start > end + 1 {
            shown.push('…');
            end = part.start;
        }
        shown.extend(&text[end..part.end.max(end)]);
        end = end.max(part.end);
    }
    shown
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use unicode_width::UnicodeWidthStr;

    use super::*;

    fn shorten(names: &[&str], columns: usize) -> Vec<String> {
        shortened_apart(&Vec::from_iter(names.iter().map(|name| (*name, columns))))
    }

    #[test]
    fn what_differs_is_kept() {
        let names = [
            "mul_mat_vec_q<(ggml_type)8, 1, false, true>(void const*, int)",
            "mul_mat_vec_q<(ggml_type)8, 1, true, true>(void const*, int)",
            "__omp_offloading_fe00_9bca8f_solve_pressure_l11",
            "__omp_offloading_fe00_9bca8f_solve_pressure_l13",
            "short",
        ];
        let expected = [
            "mul_mat_vec_q<(gg…false…",
            "mul_mat_vec_q<(ggm…true…",
            "__omp_offloading_fe0…l11",
            "__omp_offloading_fe0…l13",
            "short",
        ];
        assert_eq!(shorten(&names, 24), expected);
    }

    #[test]
    fn any_names_stay_apart_and_within_their_columns() {
        let mut random = fastrand::Rng::with_seed(2);
        for columns in [16, 24, 40] {
            let name = |_| {
                let words = (0..random.usize(1..30))
                    .map(|_| ["ab", "a名", "_", "<1>"][random.usize(..4) * random.usize(..2)]);
                words.collect::<String>()
            };
            let names = BTreeSet::from_iter((0..200).map(name));
            let shown = shorten(&Vec::from_iter(names.iter().map(String::as_str)), columns);
            assert!(shown.iter().all(|name| name.width() <= columns), "{shown:#?}");
            assert_eq!(BTreeSet::from_iter(&shown).len(), names.len(), "{shown:#?}");
        }
    }
}
