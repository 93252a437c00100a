#!/bin/sh
# Usage: cross-cargo.sh rustc ARGUMENT... --target TRIPLE ARGUMENT...
#
# Runs `cargo rustc` with the default toolchain if that has the target's standard library. Otherwise
# it builds the standard library with conda-forge's toolchain, which it installs under CROSS_TOOLS.
# CARGO_DRIVER, if set, replaces cargo. COMPILER_FLAGS are passed to the compiler for bobbin alone.
set -eu

# The newest release whose source conda-forge has, and the features stabilized since that bobbin uses.
rust_version=1.96.0
stabilized_features=bool_to_result

driver=${CARGO_DRIVER:-cargo}
# cargo-zigbuild accepts a glibc version after the triple.
target=$(printf '%s\n' "$@" | sed -n '/^--target$/{n;s/\.[0-9.]*$//;p;}')
if [ -d "$(rustc --print target-libdir --target "$target")" ]; then
    exec "$driver" "$@" ${COMPILER_FLAGS:+-- $COMPILER_FLAGS}
fi

toolchain=${CROSS_TOOLS:-$PWD/build/cross-tools}/rust
if [ ! -d "$toolchain/lib/rustlib/src" ]; then
    if ! command -v micromamba >/dev/null; then
        echo "run 'rustup target add $target', or install micromamba" >&2
        exit 1
    fi
    # A package cache of its own, since a parallel make job may be running micromamba too.
    CONDA_PKGS_DIRS=$toolchain-packages micromamba create --yes --quiet --prefix "$toolchain" \
        --override-channels --channel conda-forge --no-deps rust=$rust_version rust-src=$rust_version \
        "rust-std-$(rustc --print host-tuple)=$rust_version" >&2
fi
PATH=$toolchain/bin:$PATH CARGO=$toolchain/bin/cargo RUSTC_BOOTSTRAP=1 exec "$driver" "$@" \
    --ignore-rust-version -Zbuild-std=std,panic_unwind -- "-Zcrate-attr=feature($stabilized_features)" \
    ${COMPILER_FLAGS:-}
