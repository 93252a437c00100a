/* A lower bound, not a pool: pthread_create runs one task, and pool_close joins it. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "implementation.h"

static pthread_t thread;
static task_fn task;

static void *run_task(void *arg) {
    task(arg);
    return NULL;
}

void print_version(void) {
    char version[64] = "";
    confstr(_CS_GNU_LIBC_VERSION, version, sizeof version);
    puts(version);
}

uint32_t pool_get_features(void) { return JOINS_THREADS; }

void pool_open(const struct pool_spec *spec) {
    if (spec->features != JOINS_THREADS) fail("pthread supports only the lifecycle workload");
}

void pool_execute(task_fn fn, void *arg) {
    task = fn;
    if (pthread_create(&thread, NULL, run_task, arg) != 0) fail("cannot start a thread");
}

void pool_close(void) { pthread_join(thread, NULL); }
