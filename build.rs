//! Sets how the shared library is linked.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    for argument in get_link_arguments(&env::var("CARGO_CFG_TARGET_OS").expect("cargo sets it")) {
        println!("cargo::rustc-cdylib-link-arg={argument}");
    }
}

/// Returns the linker's arguments for the shared library.
fn get_link_arguments(target_os: &str) -> &'static [&'static str] {
    match target_os {
        // A detached pool's threads may still be in the library when its last user unloads it.
        "linux" => &["-Wl,-soname,libbobbin.so.0", "-Wl,-z,nodelete"],
        // dyld never unloads a library that has thread-local variables.
        "macos" => &["-Wl,-install_name,@rpath/libbobbin.0.dylib"],
        _ => &[],
    }
}
