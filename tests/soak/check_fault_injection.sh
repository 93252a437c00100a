#!/bin/sh
# usage: check_fault_injection.sh SOAK FAULT_INJECTOR
# Checks that each injected fault fails the soak with the expected message.
soak=$1 fault_injector=$2 passed=0 failed=0
ulimit -c 0

expect_failure() {
    fault=$1 expected_pattern=$2
    shift 2
    output=$(exec 2>&1; INJECTED_FAULT=$fault LD_PRELOAD=$fault_injector \
        "$soak" --seed 1 --lifetimes 300 "$@"; echo "status $?")
    if echo "$output" | grep -Eq "$expected_pattern"; then
        passed=$((passed + 1))
    else
        printf '%s\nFAILED: the soak did not report the fault "%s"\n' "$output" "$fault"
        failed=$((failed + 1))
    fi
}

expect_failure lose 'was lost|final_status != PENDING|no progress' --throughput-percent 100
expect_failure duplicate 'was duplicated|record->run_count|record->active_count|ran a task after|conflicts with' \
    --throughput-percent 100
expect_failure stall 'no progress' --timeout 1 --throughput-percent 0
expect_failure leak 'latest.heap|growth_bytes' --throughput-percent 0
expect_failure retain 'growth_bytes' --throughput-percent 0

echo "$passed passed, $failed failed"
test "$failed" = 0
