/* Submit-to-start latency under open-loop load. Arrivals are a Poisson process whose schedule does
   not depend on the pool, and is the same for every implementation. */
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"

enum { LONG_TASK_INTERVAL = 100 }; /* on average, one task in this many is long */

static struct {
    _Alignas(128) int64_t *latencies_ns; /* an element holds the submit time until its task starts */
    size_t short_step_count, long_step_count;
    int64_t long_sleep_ns;
} config;

static _Alignas(128) atomic_bool is_background_stopped;

static void run_timed_task(void *arg) {
    size_t index = (size_t)arg;
    config.latencies_ns[index] = get_time_ns() - config.latencies_ns[index];
    int is_long = (mix_bits(index + 1) >> 32) % LONG_TASK_INTERVAL == 0;
    burn_cpu(index, is_long ? config.long_step_count : config.short_step_count);
    if (is_long && config.long_sleep_ns) sleep_ns(config.long_sleep_ns);
    count_task(arg);
}

/* Returns an exponentially distributed value with mean 1. */
static double get_interarrival_factor(size_t index) {
    return -log1p(-ldexp((double)(mix_bits(mix_bits(index + 1)) >> 11), -53));
}

/* Spins between arrivals, because a sleep is less precise than the intervals. */
static void submit_on_schedule(size_t count) {
    double mean_interval_ns = 1e9 / (double)get_setting("rate"), offset_ns = 0;
    int64_t start_ns = get_time_ns();
    for (size_t i = 0; i < count; i++) {
        offset_ns += mean_interval_ns * get_interarrival_factor(i);
        int64_t now_ns;
        do now_ns = get_time_ns();
        while (now_ns - start_ns < (int64_t)offset_ns);
        config.latencies_ns[i] = now_ns;
        pool_execute(run_timed_task, (void *)i);
    }
    expect_range(0, count);
    wait_for_expected_tasks(start_ns);
}

static void *run_background_thread(void *cpu_ns) {
    while (!is_background_stopped) burn_cpu(1, 1000);
    *(int64_t *)cpu_ns = get_thread_cpu_ns();
    return NULL;
}

static int64_t get_other_threads_cpu_ns(void) { return get_process_cpu_ns() - get_thread_cpu_ns(); }

void run_latency(void) {
    size_t count = (size_t)get_setting("n");
    config.latencies_ns = allocate_array(count, sizeof *config.latencies_ns);
    memset(config.latencies_ns, 0xff, count * sizeof *config.latencies_ns); /* faults the pages in */
    config.short_step_count = calibrate_step_count(get_setting("work_ns"));
    config.long_step_count = calibrate_step_count(get_setting("long_work_ns"));
    config.long_sleep_ns = get_setting("long_sleep_ns");
    open_warm_pool(0);

    int64_t cpu_ns = get_other_threads_cpu_ns(), background_cpu_ns = 0;
    pthread_t background_thread;
    int has_background = get_setting("background") != 0;
    if (has_background &&
        pthread_create(&background_thread, NULL, run_background_thread, &background_cpu_ns) != 0)
        fail("cannot start the background thread");
    submit_on_schedule(count);
    is_background_stopped = 1;
    if (has_background) pthread_join(background_thread, NULL);
    cpu_ns = get_other_threads_cpu_ns() - cpu_ns - background_cpu_ns;
    pool_close();

    report_metric("p50_ns", get_quantile(config.latencies_ns, count, 0.5));
    report_metric("p99_ns", get_quantile(config.latencies_ns, count, 0.99));
    report_metric("worker_cpu_ns", (double)cpu_ns / (double)count);
    free(config.latencies_ns);
}
