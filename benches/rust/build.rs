//! Compiles the C workloads, which define `main`, into each implementation.

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=../harness");
    let mut build = cc::Build::new();
    for entry in std::fs::read_dir("../harness")? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "c") {
            build.file(path);
        }
    }
    // As in mk/bench.mk.
    build.flags(["-falign-functions=64", "-falign-loops=64"]);
    build.define("_GNU_SOURCE", None).opt_level(2).compile("harness");
    Ok(())
}
