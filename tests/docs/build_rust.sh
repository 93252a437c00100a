#!/bin/sh
# Builds SOURCE into PROGRAM in a new Cargo package that depends on this checkout.
set -eu

package=$PROGRAM-package
"$CARGO" new --quiet --vcs none --name sample "$package"
cp "$SOURCE" "$package/src/main.rs"
cp Cargo.lock "$package"
"$CARGO" add --quiet --offline --manifest-path "$package/Cargo.toml" bobbin --path .
"$CARGO" rustc --quiet --manifest-path "$package/Cargo.toml" --target-dir target -- -D warnings
cp target/debug/sample "$PROGRAM"
