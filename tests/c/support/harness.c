#include "harness.h"

void check_status(const char *file, int line, const char *call, bobbin_status status,
                  bobbin_status expected) {
    if (status != expected)
        test_fail(file, line, "%s returned %s, expected %s (last error: %s)", call,
                  bobbin_status_name(status), bobbin_status_name(expected), bobbin_last_error());
}

bobbin_config make_default_config(void) {
    bobbin_config config;
    bobbin_config_init(&config, sizeof config);
    return config;
}

bobbin_config make_sized_config(int32_t core_threads, int32_t max_threads, size_t queue_capacity) {
    bobbin_config config = make_default_config();
    config.core_threads = core_threads;
    config.max_threads = max_threads;
    config.queue_capacity = queue_capacity;
    return config;
}

bobbin_config get_config(bobbin_pool *pool) {
    bobbin_config config;
    CHECK_OK(bobbin_pool_get_config(pool, &config, sizeof config));
    return config;
}

bobbin_task_options make_default_options(void) {
    bobbin_task_options options;
    bobbin_task_options_init(&options, sizeof options);
    return options;
}

bobbin_stats get_stats(bobbin_pool *pool) {
    bobbin_stats stats;
    CHECK_OK(bobbin_pool_stats(pool, &stats, sizeof stats));
    return stats;
}

bobbin_pool *create_pool(bobbin_config config) {
    bobbin_pool *pool;
    CHECK_OK(bobbin_pool_new(&config, &pool));
    return pool;
}

bobbin_pool *create_fixed_pool(int32_t threads) {
    return create_pool(make_sized_config(threads, threads, BOBBIN_UNBOUNDED));
}

void block_workers(bobbin_pool *pool, struct latch *latch, int count) {
    int arrival_count = latch->arrived.count;
    for (int i = 0; i < count; i++) CHECK_OK(bobbin_execute(pool, latch_wait, latch));
    latch_wait_for_arrivals(latch, arrival_count + count);
}

void verify_and_free_pool(bobbin_pool *pool) {
    CHECK_OK(bobbin_pool_shutdown(pool));
    CHECK_OK(bobbin_pool_await_termination(pool, BOBBIN_FOREVER));
    bobbin_stats stats = get_stats(pool);
    CHECK_EQ(stats.state, BOBBIN_STATE_TERMINATED);
    CHECK_EQ(stats.threads, 0);
    CHECK_EQ(stats.active, 0);
    CHECK_EQ(stats.queued, 0);
    CHECK_EQ(stats.scheduled, 0);
    CHECK_EQ(stats.submitted, stats.completed + stats.failed + stats.interrupted + stats.cancelled +
                                  stats.discarded + stats.expired);
    bobbin_pool_free(pool);
}

intptr_t get_queue_waitable(bobbin_completions *queue) {
#ifdef _WIN32
    void *waitable;
    CHECK_OK(bobbin_completions_get_handle(queue, &waitable));
#else
    int waitable;
    CHECK_OK(bobbin_completions_fd(queue, &waitable));
#endif
    return (intptr_t)waitable;
}

void do_nothing(void *unused) { (void)unused; }

void increment_atomic(void *counter) { atomic_fetch_add((atomic_int *)counter, 1); }
