#!/bin/sh
# usage: compare.sh BUILD_DIR FIRST_SEED COUNT
set -eu
build=$1

run_oracle() { java -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -cp "$build/classes" Oracle "$@"; }

# Verifies that the comparison can fail: it must detect each setting that differs from Java's.
trace=$(run_oracle 1 100)
for difference in capacity growth wake timeout; do
    if ! echo "$trace" | "$build/replay" $difference | grep -q '^Scenario .* differs'; then
        echo "FAILED: the comparison missed the injected difference \"$difference\""
        exit 1
    fi
done

run_oracle "$2" "$3" | "$build/replay"
