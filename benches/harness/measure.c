#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "harness.h"

static int64_t read_clock(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000 * MILLISECOND + time.tv_nsec;
}

int64_t get_time_ns(void) { return read_clock(CLOCK_MONOTONIC); }

int64_t get_process_cpu_ns(void) { return read_clock(CLOCK_PROCESS_CPUTIME_ID); }

int64_t get_thread_cpu_ns(void) { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

void sleep_ns(int64_t duration_ns) {
    const int64_t second = 1000 * MILLISECOND;
    nanosleep(&(struct timespec){duration_ns / second, duration_ns % second}, NULL);
}

double get_memory_bytes(const char *status_field) {
    FILE *status = fopen("/proc/self/status", "r");
    size_t length = strlen(status_field);
    char line[256];
    while (status && fgets(line, sizeof line, status)) {
        if (strncmp(line, status_field, length) != 0) continue;
        fclose(status);
        return 1024 * atof(line + length + 1);
    }
    fail("cannot read %s in /proc/self/status", status_field);
}

void *allocate_array(size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (!memory) fail("cannot allocate %zu items", count);
    return memory;
}

static int compare_int64(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

double get_quantile(int64_t *samples, size_t count, double fraction) {
    if (count == 0) fail("no samples were recorded: increase n or ms");
    qsort(samples, count, sizeof *samples, compare_int64);
    return (double)samples[(size_t)(fraction * (double)count)];
}

/* Starts with a small pass and doubles its size, because a full pass may far exceed warmup_ms. */
void warm_up(pass_fn pass) {
    size_t full_count = (size_t)get_setting("n"), count = full_count / 256 + 1;
    int64_t deadline_ns = get_time_ns() + get_setting("warmup_ms") * MILLISECOND;
    for (; get_time_ns() < deadline_ns; count = 2 * count < full_count ? 2 * count : full_count)
        pass(count, deadline_ns);
}

/* Runs one pass, and repeats it while the next is expected to finish before the deadline.
   busy_cores shows whether the kernel ran the threads in parallel, which affects every result. */
double measure_ns_per_item(pass_fn pass) {
    size_t count = (size_t)get_setting("n");
    int64_t start_ns = get_time_ns(), cpu_ns = get_process_cpu_ns();
    int64_t deadline_ns = start_ns + get_setting("ms") * MILLISECOND;
    struct pass total = {0, 0}, last;
    do {
        last = pass(count, deadline_ns);
        check_ran_once();
        total.item_count += last.item_count;
        total.elapsed_ns += last.elapsed_ns;
    } while (get_time_ns() + last.elapsed_ns < deadline_ns);
    report_metric("busy_cores",
                  (double)(get_process_cpu_ns() - cpu_ns) / (double)(get_time_ns() - start_ns));
    return (double)total.elapsed_ns / (double)total.item_count;
}

double warm_up_and_measure(pass_fn pass) {
    warm_up(pass);
    return measure_ns_per_item(pass);
}

size_t calibrate_step_count(int64_t duration_ns) {
    enum { STEPS = 50000, TRIAL_COUNT = 15 };
    if (duration_ns == 0) return 0;
    int64_t min_ns = INT64_MAX;
    for (int i = 0; i < TRIAL_COUNT; i++) {
        int64_t start_ns = get_time_ns();
        burn_cpu((uint64_t)start_ns, STEPS);
        int64_t elapsed_ns = get_time_ns() - start_ns;
        if (elapsed_ns < min_ns) min_ns = elapsed_ns;
    }
    return (size_t)((duration_ns * STEPS + min_ns / 2) / min_ns);
}
