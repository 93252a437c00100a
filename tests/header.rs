//! Checks that the committed header equals the output of cbindgen for `src/ffi`. The header is
//! generated here and not in `build.rs`, so that users of the library do not have to build cbindgen.

use std::{env, fs};

const VERSION_MACROS: &str = concat!(
    "\n/** The version of this header. `bobbin_version` returns that of the loaded library. */",
    concat!("\n#define BOBBIN_VERSION_MAJOR ", env!("CARGO_PKG_VERSION_MAJOR")),
    concat!("\n#define BOBBIN_VERSION_MINOR ", env!("CARGO_PKG_VERSION_MINOR")),
    concat!("\n#define BOBBIN_VERSION_PATCH ", env!("CARGO_PKG_VERSION_PATCH"), "\n"),
);

fn generate_header() -> String {
    let mut config = cbindgen::Config::from_file("cbindgen.toml").expect("cbindgen.toml is valid");
    config.after_includes.get_or_insert_default().insert_str(0, VERSION_MACROS);
    let mut header = Vec::new();
    cbindgen::Builder::new()
        .with_config(config)
        .with_src("src/ffi/mod.rs")
        .generate()
        .expect("cbindgen can parse src/ffi")
        .write(&mut header);
    let header = String::from_utf8(header).expect("the source is UTF-8");
    header.lines().map(for_c89).collect()
}

/// Returns `line` without the trailing `//` comment that cbindgen may add, which C89 does not allow.
fn for_c89(line: &str) -> String {
    format!("{}\n", line.split_once(" // ").map_or(line, |(code, _)| code.trim_end()))
}

#[test]
fn committed_header_matches_generated_header() {
    let generated = generate_header();
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/include/bobbin.h");
    if env::var_os("BOBBIN_WRITE_HEADER").is_some() {
        fs::write(path, &generated).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == generated,
        "{path} is outdated: run `make header`"
    );
}
