/* Workloads with many pending tasks. Memory is the resident size that the kernel reports, so memory
   cached by an allocator counts as retained. */
#include <semaphore.h>

#include "harness.h"

static sem_t worker_blocked, worker_released;

static double get_resident_bytes(void) { return get_memory_bytes("RssAnon"); }

static void report_memory(double initial_bytes, double peak_bytes, size_t count) {
    sleep_ns(50 * MILLISECOND); /* a pool may release memory when its workers become idle */
    double retained_bytes = get_resident_bytes() - initial_bytes;
    report_metric("bytes", (peak_bytes - initial_bytes) / (double)count);
    report_metric("retained_percent", peak_bytes > initial_bytes && retained_bytes > 0
                                          ? 100 * retained_bytes / (peak_bytes - initial_bytes)
                                          : 0);
}

static void block_worker(void *unused) {
    (void)unused;
    sem_post(&worker_blocked);
    sem_wait(&worker_released);
}

static void open_blocked_pool(void) {
    sem_init(&worker_blocked, 0, 0);
    sem_init(&worker_released, 0, 0);
    open_pool(0, 0);
    for (int64_t i = 0; i < get_setting("workers"); i++) {
        pool_execute(block_worker, NULL);
        sem_wait(&worker_blocked);
    }
}

static void release_workers(void) {
    for (int64_t i = 0; i < get_setting("workers"); i++) sem_post(&worker_released);
}

void run_backlog(void) {
    size_t count = (size_t)get_setting("n");
    open_blocked_pool();
    double initial_bytes = get_resident_bytes();
    for (size_t i = 0; i < count; i++) pool_execute(count_task, (void *)i);
    double peak_bytes = get_resident_bytes();
    release_workers();
    expect_range(0, count);
    wait_for_expected_tasks(get_time_ns());
    report_memory(initial_bytes, peak_bytes, count);
    pool_close();
}

int64_t min_timer_delay_ns;

/* Returns a pseudorandom delay, so that timers are scheduled out of order. */
int64_t get_timer_delay_ns(size_t index) {
    if (!min_timer_delay_ns) return 0;
    return min_timer_delay_ns + (int64_t)(mix_bits(index) >> 1) % min_timer_delay_ns;
}

static double bytes_with_timers;

/* No task is expected to run, so a timer that fires fails the checksum. */
static struct pass run_timers_pass(size_t count, int64_t deadline_ns) {
    (void)deadline_ns;
    int64_t start_ns = get_time_ns();
    pool_set_timers(count_task, count);
    int64_t schedule_ns = get_time_ns() - start_ns;
    bytes_with_timers = get_resident_bytes();
    start_ns = get_time_ns();
    if (pool_cancel_timers() != count) fail("not every timer was cancelled");
    return (struct pass){count, schedule_ns + get_time_ns() - start_ns};
}

void run_timers(void) {
    min_timer_delay_ns = 3600000 * MILLISECOND;
    open_pool(0, 0);
    double initial_bytes = get_resident_bytes();
    report_metric("ns", warm_up_and_measure(run_timers_pass));
    report_memory(initial_bytes, bytes_with_timers, (size_t)get_setting("n"));
    pool_close();
}

/* A timer with no delay is a queued task. */
void run_cancels(void) {
    open_blocked_pool();
    report_metric("ns", warm_up_and_measure(run_timers_pass));
    release_workers();
    pool_close();
}
