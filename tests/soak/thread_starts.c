/* Injects random thread start failures, in the operating system and in the thread factory. */
#include "os_process.h"
#include "soak.h"

static atomic_int failure_percent;
static atomic_uint_fast64_t attempt_count, failure_count;
static _Thread_local bool is_starting_soak_thread;

void set_start_failure_percent(int percent) { failure_percent = percent; }

uint64_t get_failed_start_count(void) { return failure_count; }

static bool should_fail_start(void) {
    uint64_t random = lifetime.seed + attempt_count++;
    bool fails = random_chance(&random, failure_percent);
    failure_count += fails;
    return fails;
}

static bool should_fail_os_start(void) { return !is_starting_soak_thread && should_fail_start(); }

void install_start_failures(void) { intercept_thread_starts(should_fail_os_start); }

pthread_t start_soak_thread(void (*fn)(void *), void *arg) {
    is_starting_soak_thread = true;
    pthread_t thread = start_thread(fn, arg);
    is_starting_soak_thread = false;
    return thread;
}

int32_t start_worker_or_decline(void *context, bobbin_task_fn run, void *worker) {
    CHECK(context == &lifetime);
    return should_fail_start() ? 1 : pthread_detach(start_soak_thread(run, worker));
}
