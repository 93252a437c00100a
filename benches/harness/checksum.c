/* Verifies that each task ran exactly once, using only per-thread counters.

   Task i adds 1 to its own thread's count and hash(i + 1) - hash(i) to its own thread's checksum.
   The sum over a range telescopes, so the expected totals take constant time to compute, and a
   duplicated task cannot mask a lost one. */
#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>
#include <sys/prctl.h>

#include "harness.h"

enum { MAX_THREADS = 1 << 18 };
#define WAIT_TIMEOUT_NS (60000 * MILLISECOND)

struct counters {
    _Alignas(128) _Atomic uint64_t count; /* processors fetch cache lines in pairs */
    uint64_t checksum;
    uint64_t hook_count;
};

static struct counters thread_counters[MAX_THREADS];
static _Alignas(128) atomic_size_t thread_count;
static _Thread_local struct counters *local_counters;
static struct counters expected; /* accessed only by the main thread */

static uint64_t hash_index(uint64_t index) { return mix_bits(mix_bits(index)); }

static struct counters *get_local_counters(void) {
    if (__builtin_expect(!local_counters, 0)) {
        size_t slot = atomic_fetch_add(&thread_count, 1);
        if (slot >= MAX_THREADS) fail("more than %d threads ran tasks: decrease ms", MAX_THREADS);
        local_counters = &thread_counters[slot];
    }
    return local_counters;
}

static inline void add_range(struct counters *counters, size_t begin, size_t end) {
    uint64_t count = atomic_load_explicit(&counters->count, memory_order_relaxed);
    counters->checksum += hash_index(end) - hash_index(begin);
    /* Publishes the checksum and the task's other writes to count_completed_tasks. */
    atomic_store_explicit(&counters->count, count + (end - begin), memory_order_release);
}

void count_range(size_t begin, size_t end) { add_range(get_local_counters(), begin, end); }

void count_task(void *index) { add_range(get_local_counters(), (size_t)index, (size_t)index + 1); }

void count_hook(void) { get_local_counters()->hook_count++; }

void expect_range(size_t begin, size_t end) { add_range(&expected, begin, end); }

static uint64_t count_completed_tasks(void) {
    uint64_t count = 0;
    for (size_t i = 0; i < thread_count; i++) count += thread_counters[i].count;
    return count;
}

/* Polls until the expected number of tasks has completed. Most peers cannot wait for a
   fire-and-forget task, so every implementation is polled. Polling takes CPU time from the pool, so
   the interval is a quarter of the estimated remaining time, and at least 1% of the time since
   start_ns. The overshoot is thus about 1%, unless the completion rate quadruples. */
void wait_for_expected_tasks(int64_t start_ns) {
    prctl(PR_SET_TIMERSLACK, 1);
    int64_t deadline_ns = get_time_ns() + WAIT_TIMEOUT_NS, last_poll_ns = 0;
    double max_rate = 0;
    for (uint64_t completed, previous = 0; (completed = count_completed_tasks()) < expected.count;
         previous = completed) {
        int64_t now = get_time_ns();
        if (now > deadline_ns) break;
        if (last_poll_ns)
            max_rate =
                fmax(max_rate, (double)(completed - previous) / (double)(now - last_poll_ns));
        double elapsed_ns = (double)(now - start_ns);
        double remaining_ns = max_rate > 0 ? (double)(expected.count - completed) / max_rate : 0;
        sleep_ns(10 * MICROSECOND +
                 (int64_t)fmax(fmin(remaining_ns, elapsed_ns) / 4, elapsed_ns / 100));
        last_poll_ns = now;
    }
    prctl(PR_SET_TIMERSLACK, 0);
}

void check_ran_once(void) {
    uint64_t count = count_completed_tasks(), checksum = 0;
    if (count != expected.count)
        fail("not every task ran once: %" PRIu64 " runs of %" PRIu64 " tasks", count,
             (uint64_t)expected.count);
    for (size_t i = 0; i < thread_count; i++) checksum += thread_counters[i].checksum;
    if (checksum != expected.checksum) fail("not every task ran once: checksum mismatch");
}

void check_hooks(void) {
    uint64_t hook_count = 0;
    for (size_t i = 0; i < thread_count; i++) hook_count += thread_counters[i].hook_count;
    if (hook_count != 2 * expected.count) fail("the hooks did not run twice for each task");
}
