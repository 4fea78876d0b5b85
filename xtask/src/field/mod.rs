//! `cargo xtask field`: installs real programs, and runs the tests of `tests/field` on them.
//!
//! Each module of that suite tests one program, and runs in the *root* that has the module's name:
//! a folder with the program and all that it needs, down to the C library. The task asks the suite
//! which tests the filter selects, installs their roots alone, and links each from
//! `field-roots` in the target folder, where the tests look.

mod placeholder;
mod recipes;
mod root;

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use self::recipes::{RECIPES, Recipe};
use crate::shell::{cargo, read, run, say, target_folder};

pub(crate) fn field(filter: Option<&str>) -> Result<()> {
    say("building the workspace and the field tests");
    run(cargo("build").args(["--workspace", "--lib", "--bins", "--test=field"]))?;

    let listing = read(suite(filter).arg("--list"))?;
    install(&recipes_for(&listing)?)?;

    say("running the field tests");
    // The programs spin while they wait for the GPU, and would starve each other's simulator.
    run(suite(filter).arg("--test-threads=1"))
}

/// A command that runs the suite, and takes further arguments for the test harness.
fn suite(filter: Option<&str>) -> Command {
    let mut command = cargo("test");
    command.args(["--workspace", "--test=field", "--"]).args(filter);
    command
}

/// The recipes for the tests in the harness's listing, whose lines read `llama::name: test`.
fn recipes_for(listing: &str) -> Result<Vec<&'static Recipe>> {
    let tests = listing.lines().filter_map(|line| line.strip_suffix(": test"));
    let modules: BTreeSet<&str> = tests.filter_map(|test| test.split("::").next()).collect();
    ensure!(
        !modules.is_empty(),
        "no field test matches the filter: give a part of a test's name, such as {}",
        Vec::from_iter(RECIPES.iter().map(|recipe| recipe.name)).join(", ")
    );
    let recipe_of = |module| {
        RECIPES.iter().find(|recipe| recipe.name == module).with_context(|| {
            format!("the tests of `{module}` have no root: add one to xtask/src/field/recipes.rs")
        })
    };
    modules.into_iter().map(recipe_of).collect()
}

fn install(recipes: &[&Recipe]) -> Result<()> {
    let links = target_folder()?.join("field-roots");
    fs::create_dir_all(&links)?;
    for (recipe, root) in recipes.iter().zip(root::provide(recipes)?) {
        let mut link = Command::new("ln");
        link.args(["--symbolic", "--force", "--no-target-directory"]);
        run(link.arg(root).arg(links.join(recipe.name)))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_roots_of_the_listed_tests_are_installed() -> Result<()> {
        let listing = "rccl::one: test\nllama::a: test\nrccl::two: test\n\n3 tests, 0 benchmarks\n";
        let names: Vec<_> = recipes_for(listing)?.iter().map(|recipe| recipe.name).collect();
        assert_eq!(names, ["llama", "rccl"]);
        Ok(())
    }

    #[test]
    fn a_filter_that_selects_nothing_is_an_error_that_names_the_programs() {
        let error = recipes_for("0 tests, 0 benchmarks\n").unwrap_err().to_string();
        assert!(error.contains("no field test matches") && error.contains("llama, "), "{error}");
    }

    #[test]
    fn a_module_without_a_recipe_is_an_error() {
        let error = recipes_for("vllm::serves: test\n").unwrap_err().to_string();
        assert!(error.contains("`vllm` have no root"), "{error}");
    }
}
