#!/bin/sh
# Usage: dist.sh VERSION MIN_GLIBC_VERSION WORK_DIRECTORY
#
# Builds and checks the release archive and the wheel. Run from the project's root, with the tools
# of dist-requirements.txt on PATH.
set -eu

version=$1
min_version=$2
work=$3
cc=${CC:-cc}
arch=$(uname -m)
target=$arch-unknown-linux-gnu
build_output=target/dist/$target/release

rm -rf "$work"
mkdir -p "$work/lib" dist

# By default zig links its own unwinder. glibc unwinds pthread_exit with libgcc's, and a Rust frame
# that passes one unwinder's state to the other crashes.
unwinder=$(realpath "$($cc -print-file-name=libgcc_s.so.1)")
RUSTFLAGS="-Clink-arg=$unwinder" cargo-zigbuild rustc --release --locked --lib \
    --crate-type cdylib,staticlib --target "$target.$min_version" --target-dir target/dist
cp "$build_output/libbobbin.so" "$work/lib/libbobbin.so.0"
packaging/localize-symbols.sh "$build_output/libbobbin.a" "$work/lib/libbobbin.a"

packaging/check-glibc.sh "$min_version" "$work/lib/libbobbin.so.0"
python tests/abi/exports.py include/bobbin.h \
    "$work/lib/libbobbin.so.0" "$work/lib/libbobbin.a"

# A static archive has no symbol versions, so it is checked by linking against the old glibc.
# The undefined symbols of the host's libgcc are ignored.
for library in libbobbin.so.0 libbobbin.a; do
    python -m ziglang cc -target "$arch-linux-gnu.$min_version" -Iinclude \
        tests/install/consumer.c "$work/lib/$library" "$unwinder" -Wl,--allow-shlib-undefined \
        -o "$work/with-$library"
    LD_LIBRARY_PATH=$work/lib timeout 60 "$work/with-$library"
done

platform=manylinux_$(echo "$min_version" | tr . _)_$arch
packaging/package.sh "$version" "$target" "$arch-linux-gnu" "$platform" \
    "$work/lib/libbobbin.so.0" "$work/package"
output=$work/package/output
# Fails unless the library meets the platform's policy, and adds the equivalent manylinux2014 tag.
mv "$output"/*.whl "$work"
auditwheel repair --patcher none --only-plat --plat "$platform" --wheel-dir "$output" "$work"/*.whl
pip install --quiet --no-index --target "$work/site" "$output"/*.whl
PYTHONPATH=$work/site timeout 60 python -c \
    'import bobbin; assert bobbin.ThreadPoolExecutor().submit(pow, 2, 5).result() == 32'
mv -v "$output"/* dist/
