#!/bin/sh
# usage: run.sh INJECTED_TEST REPORT COMMAND...
# COMMAND runs client.c under a checker. The correct_ tests must pass with no report, and
# INJECTED_TEST must fail with a report that contains REPORT.
injected_test=$1 report=$2
shift 2
failed=0

if ! output=$("$@" correct_ 2>&1) || [ "$(echo "$output" | wc -l)" -ne 1 ]; then
    printf '%s\nFAILED %s: the correct_ tests produced a report\n' "$output" "$*"
    failed=$((failed + 1))
fi

if output=$("$@" "$injected_test" 2>&1) || ! echo "$output" | grep -q "$report"; then
    printf '%s\nFAILED %s: %s produced no report containing "%s"\n' "$output" "$*" "$injected_test" "$report"
    failed=$((failed + 1))
fi

echo "$((2 - failed)) passed, $failed failed"
[ "$failed" -eq 0 ]
