//! Writes the parts of a -sys crate that come from the pinned list: a list macro for each table,
//! and an assertion for each slot.

use crate::ctype::CType;
use crate::functions::Function;
use crate::runtime::{Runtime, Table};

pub(crate) fn lists(runtime: &Runtime, functions: &[Function]) -> String {
    let mut text = String::new();
    for table in runtime.tables {
        let Table { name, c_name } = table;
        text += &format!(
            "\n/// Hands the functions of [`{c_name}`](crate::{c_name}) to the macro `$with`.\n\
             ///\n\
             /// The [crate's documentation](crate#lists) has the grammar.\n\
             #[macro_export]\n\
             macro_rules! {name}_functions {{\n    ($with:path) => {{\n        $with! {{\n"
        );
        for function in in_table(functions, table) {
            text += &format!("            {}\n", entry(runtime, function));
        }
        text += "        }\n    };\n}\n";
    }
    text
}

fn entry(runtime: &Runtime, Function { id, place, signature, .. }: &Function) -> String {
    let kind = |ty: &CType| if ty.is_text() { "text" } else { "value" };
    let arguments: Vec<_> = (signature.arguments.iter())
        .map(|(name, ty)| format!("{} {name}: {}", kind(ty), ty.spell("$crate::")))
        .collect();
    let result_kind = match &signature.result {
        CType::Named(name) if name == runtime.status => "status",
        result => kind(result),
    };
    format!(
        "{id} {} {}({}) -> {result_kind} {};",
        place.slot,
        place.name,
        arguments.join(", "),
        signature.result.spell("$crate::")
    )
}

pub(crate) fn slots(runtime: &Runtime, functions: &[Function]) -> String {
    let mut text = String::new();
    for table in runtime.tables {
        text += &format!("\nassert_slots! {{\n    {}, {};\n", table.c_name, runtime.header_bytes);
        for Function { place, .. } in in_table(functions, table) {
            text += &format!("    {} {}_fn\n", place.slot, place.name);
        }
        text += "}\n";
    }
    text
}

fn in_table<'a>(functions: &'a [Function], table: &Table) -> impl Iterator<Item = &'a Function> {
    functions.iter().filter(move |function| function.place.table == table.name)
}
