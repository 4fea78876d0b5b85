//! Where a stack's names come from: the binary, its debug file, or the trace itself.

use std::fs;
use std::path::Path;

use object::Object;
use rocscope_tests::{CommandExt, Finished, Program, Sandbox, Scenario, program, site_line};

use super::library;

/// A trace of a library that the test may then change.
struct Traced {
    sandbox: Sandbox,
    _library_folder: Sandbox,
    library: std::path::PathBuf,
}

impl Traced {
    fn new(library: Program, prepare: impl FnOnce(&Sandbox)) -> Self {
        let folder = Sandbox::new();
        let library = folder.install(&library.build(), "libown.so");
        prepare(&folder);
        let scenario = Scenario::new(program("stacks/native.c")).words("libraries");
        let sandbox = scenario.args([&library]).succeed().sandbox;
        Self { sandbox, _library_folder: folder, library }
    }

    /// What the probe prints of each allocation's site.
    fn replay(&self, debug_path: &Path) -> Finished {
        let mut replay = self.sandbox.rocscope("replay rocscope-out");
        replay.arg(rocscope_tests::probe_flag("stacks")).env("ROCSCOPE_DEBUG_PATH", debug_path);
        replay.run().success()
    }

    #[track_caller]
    fn assert_has_names(&self, debug_path: &Path) {
        let replay = self.replay(debug_path);
        let line = site_line("stacks/library.c", "library");
        let site = replay.value("101 pages");
        assert!(
            site.starts_with("inner (") && site.ends_with(&format!("library.c:{line})")),
            "{site}"
        );
    }

    #[track_caller]
    fn assert_has_no_names(&self, cause: &str) {
        let replay = self.replay(Path::new(""));
        assert!(replay.value("101 pages").starts_with("libown.so+0x"), "{replay}");
        replay.line_with(&format!("libown.so {cause}, so its frames have no names"));
    }
}

fn objcopy(folder: &Sandbox, words: &str) {
    folder.command("objcopy", words).run().success();
}

#[test]
fn a_binary_that_has_changed_or_gone_gives_no_names() {
    for build_id in ["sha1", "none"] {
        let build = || library().flag(format!("-Wl,--build-id={build_id}"));
        let traced = Traced::new(build(), |_| ());
        traced.assert_has_names(Path::new(""));
        fs::copy(build().flag("-DINNER=other").build(), &traced.library).unwrap();
        traced.assert_has_no_names("has changed since it was traced");
        fs::remove_file(&traced.library).unwrap();
        traced.assert_has_no_names("cannot be read");
    }
}

#[test]
fn a_stripped_binary_has_its_lines_from_a_debug_file_by_its_link_or_its_build_id() {
    let mut build_id = Vec::<u8>::new();
    let traced = Traced::new(library().flag("-Wl,--build-id=sha1"), |folder| {
        objcopy(folder, "--only-keep-debug --compress-debug-sections libown.so own.debug");
        objcopy(folder, "--strip-all --add-gnu-debuglink=own.debug libown.so");
        let bytes = fs::read(folder.path("libown.so")).unwrap();
        build_id.extend(object::File::parse(&*bytes).unwrap().build_id().unwrap().unwrap());
    });
    traced.assert_has_names(Path::new(""));

    let store = Sandbox::new();
    let id: String = build_id.iter().map(|byte| format!("{byte:02x}")).collect();
    let linked = traced.library.with_file_name("own.debug");
    store.install(&linked, &format!(".build-id/{}/{}.debug", &id[..2], &id[2..]));
    // Another build's debug file lies under the linked name now.
    fs::copy(library().flag("-DINNER=other").build(), &linked).unwrap();
    assert!(traced.replay(Path::new("")).value("101 pages").starts_with("libown.so+0x"));
    fs::remove_file(&traced.library).unwrap();
    traced.assert_has_names(store.root());
}

#[test]
fn a_symbolized_trace_keeps_its_names_without_the_binary() {
    let traced = Traced::new(library(), |_| ());
    traced.sandbox.rocscope("symbolize rocscope-out").run().success();
    fs::remove_file(&traced.library).unwrap();
    traced.assert_has_names(Path::new(""));
    // Doing it again where the binary is missing loses nothing.
    traced.sandbox.rocscope("symbolize rocscope-out").run().success();
    traced.assert_has_names(Path::new(""));

    let names = traced.sandbox.processes()[0].with_file_name("symbols");
    let mut bytes = fs::read(&names).unwrap();
    bytes[100] ^= 1;
    fs::write(&names, bytes).unwrap();
    traced.assert_has_no_names("cannot be read");
    traced.replay(Path::new("")).line_with("is damaged");
}
