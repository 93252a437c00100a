/* Calls that reconfigure or inspect the pool, from any thread at any time. */
#include <sched.h>

#include "operations.h"

void spin_for(int64_t duration_ns) {
    int64_t end_ns = now_ns() + duration_ns;
    while (now_ns() < end_ns) {}
}

void sleep_random(uint64_t *random) {
    if (random_chance(random, 10)) {
        sleep_ns(random_below(random, 30) * MICROSECOND);
    } else if (random_chance(random, 10)) {
        sched_yield();
    } else {
        spin_for(random_below(random, 1 << random_below(random, 15)));
    }
}

int32_t choose_policy(uint64_t *random) {
    int64_t policy =
        RANDOM_CHOICE(random, BOBBIN_REJECT_ABORT, BOBBIN_REJECT_CALLER_RUNS, BOBBIN_REJECT_DISCARD,
                      BOBBIN_REJECT_DISCARD_OLDEST, BOBBIN_REJECT_BLOCK, BOBBIN_REJECT_BLOCK);
    return lifetime.is_bounded ? (int32_t)policy : BOBBIN_REJECT_ABORT;
}

bobbin_config choose_settings(bobbin_config config, uint64_t *random) {
    config.max_threads = (int32_t)RANDOM_CHOICE(random, 1, 1, 2, 2, 2, 3, 4, 4, 6, MAX_THREADS);
    config.core_threads = random_chance(random, 40) ? config.max_threads
                                                    : random_below(random, config.max_threads + 1);
    config.keep_alive_ns =
        RANDOM_CHOICE(random, 0, 20 * MICROSECOND, MILLISECOND, BOBBIN_SECONDS(60), BOBBIN_FOREVER);
    config.allow_core_timeout = random_chance(random, 30);
    config.queue_capacity = lifetime.is_bounded
                                ? (size_t)RANDOM_CHOICE(random, 0, 0, 1, 2, 5, 64, 1024, 40000)
                                : BOBBIN_UNBOUNDED;
    config.growth = (int32_t)RANDOM_CHOICE(random, BOBBIN_GROW_AUTO, BOBBIN_GROW_QUEUE_FIRST,
                                           BOBBIN_GROW_THREADS_FIRST);
    config.rejection = choose_policy(random);
    config.wake_order = (int32_t)RANDOM_CHOICE(random, BOBBIN_WAKE_LIFO, BOBBIN_WAKE_FIFO);
    config.spin_ns = RANDOM_CHOICE(random, BOBBIN_AUTO, BOBBIN_AUTO, 0, 5 * MICROSECOND);
    config.measure_latency = random_chance(random, 20);
    return config;
}

void reconfigure_pool(bobbin_config config) {
    CHECK_OK(bobbin_pool_reconfigure(lifetime.pool, &config));
}

void reconfigure_with_policy(bobbin_config config, int32_t policy) {
    config.rejection = lifetime.custom_policy = lifetime.is_bounded ? policy : BOBBIN_REJECT_ABORT;
    reconfigure_pool(config);
}

static void inspect_statistics(void) {
    bool shutdown_returned = lifetime.shutdown_returned;
    bobbin_stats stats = get_stats(lifetime.pool);
    if (shutdown_returned) CHECK_NE(stats.state, BOBBIN_STATE_RUNNING);
    if (stats.state != BOBBIN_STATE_RUNNING)
        CHECK(lifetime.shutdown_started || lifetime.free_started);
    CHECK(0 <= stats.threads && stats.threads <= MAX_THREADS && stats.largest <= MAX_THREADS);
    CHECK(stats.core_threads <= stats.max_threads);
    /* These are differences of counters read at different times, and must not underflow. */
    CHECK((uint64_t)stats.queued <= INT32_MAX && (uint64_t)stats.active <= INT32_MAX);
    bobbin_config config = get_config(lifetime.pool);
    CHECK(config.core_threads <= config.max_threads);
}

static void inspect_workers(void) {
    bobbin_worker_info workers[4 * MAX_THREADS];
    size_t count;
    CHECK_OK(
        bobbin_pool_workers(lifetime.pool, workers, sizeof *workers, COUNT_OF(workers), &count));
    for (size_t i = 0; i < count && i < COUNT_OF(workers); i++) {
        CHECK(!workers[i].label || workers[i].label == TASK_LABEL);
        for (size_t j = 0; j < i; j++) CHECK_NE(workers[i].index, workers[j].index);
    }
}

static void inspect_latency_and_metrics(void) {
    int64_t wait_ns, run_ns;
    bobbin_status status = bobbin_pool_latency(lifetime.pool, 0.9, &wait_ns, &run_ns);
    if (status != BOBBIN_ERR_INVALID) CHECK_OK(status);
    char text[16384];
    size_t needed;
    CHECK_OK(bobbin_pool_metrics(lifetime.pool, text, sizeof text, &needed));
    CHECK_CONTAINS(text, "# TYPE");
}

void inspect_pool(uint64_t *random) {
    if (random_chance(random, 50)) inspect_statistics();
    else if (random_chance(random, 80)) inspect_workers();
    else inspect_latency_and_metrics();
}

void run_random_control_call(uint64_t *random) {
    if (random_chance(random, 35)) {
        reconfigure_pool(choose_settings(lifetime.config, random));
    } else if (random_chance(random, 15)) {
        bobbin_status status = bobbin_pool_prestart(lifetime.pool);
        if (status == BOBBIN_ERR_THREAD) CHECK(lifetime.starts_may_fail);
        else CHECK_OK_UNLESS_SHUT_DOWN(status);
    } else if (random_chance(random, 15)) {
        bobbin_status status =
            bobbin_pool_wait_idle(lifetime.pool, random_below(random, 100) * MICROSECOND);
        if (status != BOBBIN_ERR_TIMEOUT) CHECK_OK(status);
    } else {
        inspect_pool(random);
    }
}
