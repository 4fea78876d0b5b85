//! Finds the functions in a runtime's tables, and gives each its pinned id.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};

use crate::ctype::{CType, Signature};
use crate::headers::Headers;
use crate::names;
use crate::pinned::{PinnedList, Place};
use crate::runtime::Runtime;

pub(crate) struct Function {
    pub(crate) id: usize,
    pub(crate) place: Place,
    /// With the arguments' names in snake_case.
    pub(crate) signature: Signature,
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
    for (place, signature) in places.into_iter().zip(signatures) {
        let id = pinned.id(&place.name).expect("`extend` has pinned every function");
        functions.push(Function { id, place, signature });
    }
    functions.sort_by_key(|function| function.id);
    Ok(functions)
}

fn signature(
    runtime: &Runtime,
    headers: &Headers,
    name: &str,
    of_field: &Signature,
) -> Result<Signature> {
    // A `decltype` field has lost its arguments' names and typedefs; the declaration has them.
    let mut signature = headers.declaration(name).unwrap_or(of_field).clone();
    let as_type = |signature: &Signature| CType::Function(Box::new(signature.clone()));
    ensure!(
        headers.same(&as_type(&signature), &as_type(of_field)),
        "its declaration and its field in the table have different types"
    );

    let mut taken = HashSet::new();
    for (name, _) in &mut signature.arguments {
        *name = names::argument(name);
        ensure!(taken.insert(name.clone()), "two of its arguments would both be called {name}");
    }
    for ty in signature.arguments.iter().map(|(_, ty)| ty).chain([&signature.result]) {
        ensure!(
            !headers.has_padding(ty)? || runtime.padded.contains(&ty.spell("").as_str()),
            "it passes {} by value, which has padding. The tracer copies a value's bytes, and \
             would read undefined ones: see that it copes, then add the type to `padded`",
            ty.spell("")
        );
    }
    Ok(signature)
}
