//! Gives the library AMD's name, by which its clients are linked.

fn main() {
    let flags = [
        "-soname,librocprofiler-sdk.so.1",
        // It has exit handlers, and the tracer calls it.
        "-z,nodelete",
        "-z,defs",
        // It opens the tracer, and its own other name, from its own folder.
        "--disable-new-dtags,-rpath,$ORIGIN",
    ];
    for flag in flags {
        println!("cargo::rustc-link-arg-cdylib=-Wl,{flag}");
    }
}
