/* Fault injector for the tests: runs each task on the caller, with the fault that $FAULT names. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "implementation.h"

static int has_fault(const char *name) {
    const char *fault = getenv("FAULT");
    return fault && strcmp(fault, name) == 0;
}

void print_version(void) { puts("0"); }

void pool_open(const struct pool_spec *spec) { (void)spec; }

void pool_close(void) {}

void pool_execute(task_fn fn, void *arg) {
    int is_target = arg == (void *)7;
    if (is_target && has_fault("lose")) return;
    if (is_target && has_fault("duplicate")) fn(arg);
    fn(is_target && has_fault("substitute") ? (void *)8 : arg);
}

void pool_run_group(task_fn fn, size_t count) {
    for (size_t i = 0; i < count; i++) pool_execute(fn, (void *)i);
}
