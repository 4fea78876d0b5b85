//! Finds the functions in a runtime's tables, and gives each its pinned id.

use anyhow::{Context, Result, ensure};

use crate::ctype::{CType, Signature};
use crate::headers::Headers;
use crate::names::{self, Scope};
use crate::pinned::{PinnedList, Place};
use crate::runtime::Runtime;

pub(crate) struct Function {
    pub(crate) id: usize,
    pub(crate) place: Place,
    /// With the arguments' names in snake_case.
    pub(crate) signature: Signature,
    /// The arguments' names as the headers have them.
    pub(crate) c_names: Vec<String>,
}

/// The functions of all of the runtime's tables, by id. New ones are added to `pinned`.
pub(crate) fn find(
    runtime: &Runtime,
    headers: &Headers,
    pinned: &mut PinnedList,
) -> Result<Vec<Function>> {
    let (mut places, mut signatures) = (Vec::new(), Vec::new());
    for table in runtime.tables {
        let fields = (headers.fields(table.c_name))
            .with_context(|| format!("the headers do not define {}", table.c_name))?;
        // The first field is the table's header.
        for (slot, (field, ty)) in fields.iter().skip(1).enumerate() {
            let CType::Function(of_field) = headers.resolve(ty) else { continue };
            let name = (field.strip_suffix("_fn"))
                .with_context(|| format!("{}::{field} does not end in _fn", table.c_name))?;
            signatures.push(signature(runtime, headers, name, of_field).context(name.to_owned())?);
            places.push(Place { table: table.name.to_owned(), slot, name: name.to_owned() });
        }
    }
    pinned.extend(&places)?;

    let mut functions = Vec::new();
    for (place, (signature, c_names)) in places.into_iter().zip(signatures) {
        let id = pinned.id(&place.name).expect("`extend` has pinned every function");
        functions.push(Function { id, place, signature, c_names });
    }
    functions.sort_by_key(|function| function.id);
    Ok(functions)
}

fn signature(
    runtime: &Runtime,
    headers: &Headers,
    name: &str,
    of_field: &Signature,
) -> Result<(Signature, Vec<String>)> {
    // A `decltype` field has lost its arguments' names and typedefs; the declaration has them.
    let mut signature = headers.declaration(name).unwrap_or(of_field).clone();
    let as_type = |signature: &Signature| CType::Function(Box::new(signature.clone()));
    ensure!(
        headers.same(&as_type(&signature), &as_type(of_field)),
        "its declaration and its field in the table have different types"
    );

    let c_names = signature.arguments.iter().map(|(name, _)| name.clone()).collect();
    let mut scope = Scope::default();
    for (name, _) in &mut signature.arguments {
        let c_name = std::mem::take(name);
        *name = names::argument(&c_name);
        scope.claim(name, &c_name)?;
    }
    for ty in signature.arguments.iter().map(|(_, ty)| ty).chain([&signature.result]) {
        ensure!(
            !headers.has_padding(ty)? || runtime.padded.contains(&ty.spell("").as_str()),
            "it passes {} by value, which has padding. The tracer copies a value's bytes, and \
             would read undefined ones: see that it copes, then add the type to `padded`",
            ty.spell("")
        );
    }
    Ok((signature, c_names))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::{HSA, Table};

    /// Finds the functions in a table with these fields, given as bindgen would write them.
    fn find_in(fields: &str, items: &str) -> Result<Vec<Function>> {
        let runtime = Runtime { tables: &[Table { name: "only", c_name: "Table" }], ..HSA };
        let file = syn::parse_file(&format!("struct Table {{ size: usize, {fields} }} {items}"))?;
        find(&runtime, &Headers::index(&file)?, &mut PinnedList::default())
    }

    fn refusal(fields: &str, items: &str) -> String {
        format!("{:#}", find_in(fields, items).err().expect("a refusal"))
    }

    fn layout(name: &str, size: usize) -> String {
        format!(
            r#"const _: () = {{ ["Size of {name}"][x - {size}]; ["Alignment of {name}"][x - 8]; }};"#
        )
    }

    #[test]
    fn a_slot_that_is_no_function_is_left_out_but_counted() {
        let functions = find_in("gone_fn: *mut c_void, kept_fn: Option<fn()>", "").unwrap();
        let [Function { id: 0, place, .. }] = &functions[..] else { panic!("expected one") };
        assert_eq!((place.slot, place.name.as_str()), (1, "kept"));
    }

    #[test]
    fn a_declaration_gives_names_and_typedefs() {
        let items = r#"type count_t = c_uint; extern "C" { fn fill(byteCount: count_t); }"#;
        let functions = find_in("fill_fn: Option<fn(arg1: u32)>", items).unwrap();
        let expected = ("byte_count".to_owned(), CType::Named("count_t".to_owned()));
        assert_eq!(functions[0].signature.arguments, [expected]);
        assert!(refusal("fill_fn: Option<fn(arg1: u64)>", items).contains("different types"));
    }

    #[test]
    fn padding_is_refused_in_a_value_but_not_behind_a_pointer() {
        let items = [
            "struct full { a: u64, b: [u32; 2] }",
            &layout("full", 16),
            "struct gap { a: u64, b: u32 }",
            &layout("gap", 16),
            "struct nested { inner: gap }",
            &layout("nested", 16),
            "union uneven { a: u64, b: u32 }",
            &layout("uneven", 8),
        ]
        .concat();
        find_in("f_fn: Option<fn(a: full, b: *const gap)>", &items).unwrap();
        for padded in ["gap", "nested", "uneven"] {
            let error = refusal(&format!("f_fn: Option<fn(a: {padded})>"), &items);
            assert!(error.starts_with(&format!("f: it passes {padded} by value")), "{error}");
        }
        assert!(refusal("f_fn: Option<fn() -> gap>", &items).contains("padding"));
    }
}
