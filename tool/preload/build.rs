//! ROCr closes the tools that it has found when it shuts down. Ours has threads, and exit handlers.

fn main() {
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    // An undefined symbol is then an error here, and not in the user's program.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,defs");
}
