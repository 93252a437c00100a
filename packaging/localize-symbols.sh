#!/bin/sh
# Usage: localize-symbols.sh CARGO_ARCHIVE OUTPUT
#
# Cargo's archive exports parts of Rust's runtime (rust_eh_personality, the compiler's builtins),
# which collide with those of any other Rust archive. This script links it into one object whose only
# global symbols are the library's functions.
set -eu

input=$1
output=$2
temp_directory=$(mktemp -d "$output.XXXXXX")
trap 'rm -rf "$temp_directory"' EXIT

# Uses readelf because nm passes an object with embedded bitcode to any installed LLVM plugin.
"${READELF:-readelf}" --wide --symbols "$input" >"$temp_directory/symbols"
awk '$5 == "GLOBAL" && $7 != "UND" && $8 ~ /^bobbin_/ { print $8 }' \
    "$temp_directory/symbols" >"$temp_directory/exports"
if [ ! -s "$temp_directory/exports" ]; then
    echo "$input defines no bobbin_ function" >&2
    exit 1
fi
sed 's/^/--undefined=/' "$temp_directory/exports" >"$temp_directory/roots"

# Section groups are removed because a final link merges them by name even when their symbols are
# local: it would keep one DW.ref.rust_eh_personality for two runtimes.
"${LD:-ld}" --relocatable --gc-sections --force-group-allocation \
    "@$temp_directory/roots" "$input" -o "$temp_directory/bobbin.o"
"${OBJCOPY:-objcopy}" --keep-global-symbols="$temp_directory/exports" --strip-debug \
    --remove-section=.llvmbc --remove-section=.llvmcmd "$temp_directory/bobbin.o"
"${AR:-ar}" crsD "$temp_directory/libbobbin.a" "$temp_directory/bobbin.o"
mv "$temp_directory/libbobbin.a" "$output"
