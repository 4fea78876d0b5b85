//! ROCr closes the tools that it has found when it shuts down. Ours has threads, and exit handlers.

fn main() {
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
}
