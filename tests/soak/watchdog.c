/* Aborts the run after a failed check or a timeout, and prints the pool's state. */
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

#include "os_process.h"
#include "task_record.h"

static atomic_bool progressed;

void report_progress(void) {
    if (!progressed) progressed = true;
}

static void print_pool(void) {
    bobbin_config config = get_config(lifetime.pool);
    fprintf(stderr,
            "  settings: core %d, max %d, capacity %td, keep-alive %jd ns, core timeout %d, "
            "growth %d, "
            "rejection %d, wake order %d, spin %jd, factory %d, on_reject %d, inline policy %d\n",
            config.core_threads, config.max_threads, (ptrdiff_t)config.queue_capacity,
            config.keep_alive_ns, config.allow_core_timeout, config.growth, config.rejection,
            config.wake_order, config.spin_ns, config.thread_factory != NULL,
            config.on_reject != NULL, config.inline_policy);
    bobbin_stats stats = get_stats(lifetime.pool);
    fprintf(stderr,
            "  statistics: state %d, threads %d, active %ju, queued %ju, scheduled %ju, submitted "
            "%ju\n",
            stats.state, stats.threads, (uintmax_t)stats.active, (uintmax_t)stats.queued,
            (uintmax_t)stats.scheduled, stats.submitted);
    bobbin_worker_info workers[MAX_THREADS];
    size_t count = 0;
    bobbin_pool_workers(lifetime.pool, workers, sizeof *workers, MAX_THREADS, &count);
    for (size_t i = 0; i < count && i < MAX_THREADS; i++)
        fprintf(stderr, "  worker %d: thread %jd, %s\n", workers[i].index,
                (intmax_t)workers[i].thread_id, workers[i].fn ? "busy" : "idle");
}

/* Aborts, so that a debugger or a core dump has every thread's stack. */
void test_fail(const char *file, int line, const char *format, ...) {
    static atomic_flag failing = ATOMIC_FLAG_INIT;
    while (atomic_flag_test_and_set(&failing)) sleep_ns(BOBBIN_SECONDS(1));
    /* The queries below may hang on a corrupted pool. */
    schedule_termination(5);
    fprintf(stderr, "%s:%d: ", file, line);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fprintf(stderr,
            "\nFAILED in phase \"%s\"%s%s%s%s; to reproduce: --seed %ju "
            "--throughput-percent %d --lifetimes 1\n",
            lifetime.phase, lifetime.starts_may_fail ? ", thread starts failing" : "",
            lifetime.shutdown_started ? ", shut down" : "",
            lifetime.shutdown_now_started ? " now" : "", lifetime.free_started ? ", freed" : "",
            lifetime.seed, lifetime.throughput_percent);
    print_pending_records();
    if (lifetime.pool && !lifetime.terminated.count) print_pool();
    abort();
}

static void run_watchdog(void *timeout_seconds) {
    for (int stalled_seconds = 0; stalled_seconds < (intptr_t)timeout_seconds;) {
        sleep_ns(BOBBIN_SECONDS(1));
        stalled_seconds = atomic_exchange(&progressed, false) ? 0 : stalled_seconds + 1;
    }
    FAIL("no progress for %jd s", (intmax_t)(intptr_t)timeout_seconds);
}

void start_watchdog(int timeout_seconds) {
    pthread_detach(start_soak_thread(run_watchdog, (void *)(intptr_t)timeout_seconds));
}
