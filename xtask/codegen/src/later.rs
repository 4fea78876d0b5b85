//! Adds the functions of releases whose headers no package has.
//!
//! Each runtime has a file in `later`, which describes them in C++ and is compiled after the real
//! headers. C++ cannot reopen a struct or change a constant, so that file names its additions with
//! a suffix, and this module folds them in:
//!
//! | In the file | Effect |
//! |---|---|
//! | `struct NAME_later` | Its fields are appended to the table `NAME` |
//! | `#define NAME_later` | Its value replaces that of the constant `NAME` |
//!
//! A file applies only to the step of the table that it continues. Newer headers speak for
//! themselves, and the pinned list then checks them against what was described.

use anyhow::{Result, ensure};
use syn::Item;

use crate::headers::Layout;

/// What the names of the additions end in.
pub(crate) const SUFFIX: &str = "_later";

/// Folds every addition into the item that it continues, and removes the addition.
pub(crate) fn fold_in(file: &mut syn::File) -> Result<()> {
    let (additions, mut items): (Vec<_>, Vec<_>) = std::mem::take(&mut file.items)
        .into_iter()
        .partition(|item| subject(item).is_some_and(|name| name.ends_with(SUFFIX)));
    for addition in additions {
        let name = subject(&addition).unwrap_or_default();
        let original = &name[..name.len() - SUFFIX.len()];
        let mut candidates =
            items.iter_mut().filter(|item| subject(item).as_deref() == Some(original));
        let is_folded = candidates.any(|item| fold(item, &addition));
        ensure!(is_folded, "{name} continues {original}, which the headers do not define");
    }
    file.items = items;
    Ok(())
}

/// The name of a struct or a constant, or of the struct that a layout check is about.
fn subject(item: &Item) -> Option<String> {
    match item {
        Item::Struct(item) => Some(item.ident.to_string()),
        Item::Const(item) => match Layout::read(item) {
            Some((name, _)) => Some(name),
            None => Some(item.ident.to_string()),
        },
        _ => None,
    }
}

/// Returns false if the two items are not of one kind.
fn fold(item: &mut Item, addition: &Item) -> bool {
    match (item, addition) {
        (Item::Struct(table), Item::Struct(addition)) => {
            let syn::Fields::Named(fields) = &mut table.fields else { return false };
            fields.named.extend(addition.fields.iter().cloned());
        }
        (Item::Const(constant), Item::Const(addition)) => {
            *constant.expr = match (Layout::read(constant), Layout::read(addition)) {
                (Some((name, table)), Some((_, addition))) => {
                    Layout { size: table.size + addition.size, ..table }.as_check(&name)
                }
                _ => (*addition.expr).clone(),
            };
        }
        _ => return false,
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(name: &str, fields: &str, size: usize) -> String {
        let check = Layout { size, alignment: 8 }.as_check(name);
        format!("struct {name} {{ {fields} }} const _: () = {};", quote::quote!(#check))
    }

    fn folded(source: &str) -> Result<String> {
        let mut file = syn::parse_file(source)?;
        fold_in(&mut file)?;
        Ok(prettyplease::unparse(&file))
    }

    #[test]
    fn a_table_gains_its_later_fields_size_and_step() {
        let described = [
            "const STEP: u32 = 8; const STEP_later: u32 = 9;",
            &table("Table", "size: usize, old_fn: usize", 16),
            &table("Table_later", "new_fn: usize", 8),
        ];
        let expected = [
            "const STEP: u32 = 9;",
            &table("Table", "size: usize, old_fn: usize, new_fn: usize", 24),
        ];
        assert_eq!(folded(&described.concat()).unwrap(), folded(&expected.concat()).unwrap());
    }

    #[test]
    fn an_addition_to_nothing_is_refused() {
        let error = folded("struct Tabel_later { new_fn: usize }").unwrap_err().to_string();
        assert_eq!(error, "Tabel_later continues Tabel, which the headers do not define");
    }
}
