/* When idle workers exit, and which idle worker receives the next task. */
#include "fixtures.h"

/* The README's scenario, at twenty times the speed. */
#define SCALED_SECONDS(n) BOBBIN_MS(50 * (n))

static void start_with_idle_workers(bobbin_config config) {
    start_full_pool(config);
    latch_open(&latch);
    wait_for_idle();
}

static void start_after_burst(int32_t wake_order) {
    bobbin_config config = make_sized_config(2, 3, 2);
    config.keep_alive_ns = SCALED_SECONDS(30);
    config.wake_order = wake_order;
    start_full_pool(config);
    CHECK_STAT(submitted, 5);
    CHECK_STAT(threads, 3);
    latch_open(&latch);
    wait_for_idle();
    wait_for_quiescence();
}

static void sleep_one_scaled_second(void *unused) { sleep_ns(SCALED_SECONDS(1)); }

static int32_t run_and_get_worker_index(bobbin_task_fn work) {
    struct spy *spy = submit_spy_with_action(work);
    CHECK_FINISHES(spy, BOBBIN_OK);
    wait_for_quiescence();
    return spy->worker;
}

enum { LOW_RATE_TASK_COUNT = 15 };

static void submit_at_low_rate(int32_t workers[LOW_RATE_TASK_COUNT]) {
    for (int i = 0; i < LOW_RATE_TASK_COUNT; i++) {
        workers[i] = run_and_get_worker_index(sleep_one_scaled_second);
        sleep_ns(SCALED_SECONDS(2));
    }
}

TEST(idle_pool_shrinks_to_core_size) {
    int64_t start_ns = now_ns();
    start_after_burst(BOBBIN_WAKE_FIFO);
    WAIT_FOR_STAT(pool, threads, 2);
    CHECK_GE(now_ns() - start_ns, SCALED_SECONDS(30));
    wait_for_quiescence();
    CHECK_STAT(threads, 2);
    verify_and_free_pool(pool);
}

TEST(low_rate_with_fifo_wake_order_rotates_and_keeps_all_workers) {
    int32_t workers[LOW_RATE_TASK_COUNT];
    start_after_burst(BOBBIN_WAKE_FIFO);
    submit_at_low_rate(workers);
    CHECK_EQ(1 << workers[0] | 1 << workers[1] | 1 << workers[2], 7);
    for (int i = 3; i < LOW_RATE_TASK_COUNT; i++) CHECK_EQ(workers[i], workers[i - 3]);
    CHECK_STAT(threads, 3);
    CHECK_STAT(threads_started, 3);
    verify_and_free_pool(pool);
}

TEST(low_rate_with_default_wake_order_reuses_one_worker) {
    int32_t workers[LOW_RATE_TASK_COUNT];
    start_after_burst(make_default_config().wake_order);
    /* A worker whose keep-alive expires during a submit may take that task. */
    RECONFIGURE(keep_alive_ns, ONE_HOUR_NS);
    wait_for_quiescence();
    submit_at_low_rate(workers);
    for (int i = 1; i < LOW_RATE_TASK_COUNT; i++) CHECK_EQ(workers[i], workers[0]);
    verify_and_free_pool(pool);
}

TEST(low_rate_with_default_wake_order_shrinks_pool) {
    int32_t workers[LOW_RATE_TASK_COUNT];
    start_after_burst(make_default_config().wake_order);
    submit_at_low_rate(workers);
    CHECK_STAT(threads, 2);
    verify_and_free_pool(pool);
}

TEST(wake_order_change_applies_to_parked_workers) {
    pool = create_fixed_pool(4);
    for (int i = 0; i < 4; i++) CHECK_EQ(run_and_get_worker_index(NULL), i);
    CHECK_EQ(run_and_get_worker_index(NULL), 3);
    RECONFIGURE(wake_order, BOBBIN_WAKE_FIFO);
    wait_for_quiescence();
    int32_t worker_mask = 0, last = -1;
    for (int i = 0; i < 4; i++) worker_mask |= 1 << (last = run_and_get_worker_index(NULL));
    CHECK_EQ(worker_mask, 15);
    RECONFIGURE(wake_order, BOBBIN_WAKE_LIFO);
    wait_for_quiescence();
    last = run_and_get_worker_index(NULL);
    CHECK_EQ(run_and_get_worker_index(NULL), last);
    verify_and_free_pool(pool);
}

TEST(simultaneous_timeouts_never_shrink_below_core_size) {
    bobbin_config config = make_sized_config(3, 16, 0);
    config.keep_alive_ns = BOBBIN_MS(1);
    pool = create_pool(config);
    for (int round = 0; round < 20; round++) {
        block_workers(pool, &latch, 16);
        latch_release(&latch, 16);
        WAIT_FOR_STAT(pool, threads, 3);
        wait_for_quiescence();
        CHECK_STAT(threads, 3);
    }
    CHECK_STAT(threads_started, 3 + 20 * 13);
    verify_and_free_pool(pool);
}

TEST(any_worker_can_remain_as_core_worker) {
    bobbin_config config = make_sized_config(1, 2, 0);
    config.keep_alive_ns = BOBBIN_MS(5);
    pool = create_pool(config);
    block_workers(pool, &latch, 1);
    struct spy *second = start_blocked_spy(create_spy(), NULL);
    latch_release(&latch, 1);
    WAIT_FOR_STAT(pool, threads, 1);
    latch_open(&latch);
    wait_for_idle();
    sleep_ns(4 * config.keep_alive_ns);
    struct spy *next = submit_default_spy();
    CHECK_FINISHES(next, BOBBIN_OK);
    CHECK_EQ(next->thread, second->thread);
    verify_and_free_pool(pool);
}

TEST(worker_parked_without_timeout_exits_once_pool_exceeds_core_size) {
    static struct latch expiry_latch;
    bobbin_config config = make_sized_config(1, 1, BOBBIN_UNBOUNDED);
    config.keep_alive_ns = BOBBIN_MS(1);
    config.growth = BOBBIN_GROW_THREADS_FIRST;
    pool = create_pool(config);
    block_workers(pool, &latch, 1);
    block_expiry_callback(&expiry_latch);
    latch_release(&latch, 1);
    wait_for_quiescence();
    RECONFIGURE(max_threads, 2);
    wait_for_quiescence();

    /* The expiring task still uses capacity, so the pool grows and the parked worker receives no
     * task. */
    block_workers(pool, &latch, 1);
    CHECK_STAT(threads_started, 2);
    WAIT_FOR_STAT(pool, threads, 1);
    latch_open(&expiry_latch);
    open_latch_and_free_pool();
}

TEST(core_timeout_empties_pool_and_submit_starts_new_worker) {
    bobbin_config config = make_sized_config(3, 3, 0);
    config.keep_alive_ns = BOBBIN_MS(2);
    config.allow_core_timeout = 1;
    start_with_idle_workers(config);
    WAIT_FOR_STAT(pool, threads, 0);
    WAIT_UNTIL(get_other_threads().count == 0);
    CHECK_STAT(state, BOBBIN_STATE_RUNNING);
    CHECK_STAT(completed, 3);
    CHECK_FINISHES(submit_default_spy(), BOBBIN_OK);
    CHECK_STAT(threads_started, 4);
    CHECK_STAT(largest, 3);
    verify_and_free_pool(pool);
}

TEST(keep_alive_is_measured_from_end_of_last_task) {
    bobbin_config config = make_sized_config(0, 1, 0);
    config.keep_alive_ns = BOBBIN_MS(100);
    pool = create_pool(config);
    run_in_pool(do_nothing, NULL);
    sleep_ns(config.keep_alive_ns / 2);
    block_workers(pool, &latch, 1);
    sleep_ns(config.keep_alive_ns);
    int64_t released_ns = now_ns();
    latch_open(&latch);
    WAIT_FOR_STAT(pool, threads, 0);
    CHECK_GE(now_ns() - released_ns, config.keep_alive_ns);
    verify_and_free_pool(pool);
}

static bool wake_workers_and_test_shrunk(void) {
    RECONFIGURE(keep_alive_ns, get_config(pool).keep_alive_ns ^ 1);
    CHECK_OK(bobbin_pool_pause(pool));
    CHECK_OK(bobbin_pool_resume(pool));
    return get_stats(pool).threads == 1;
}

TEST(spurious_wakeup_does_not_restart_keep_alive) {
    bobbin_config config = make_sized_config(1, 3, 0);
    config.keep_alive_ns = BOBBIN_MS(200);
    start_with_idle_workers(config);
    WAIT_UNTIL(wake_workers_and_test_shrunk());
    verify_and_free_pool(pool);
}

TEST(zero_keep_alive_drains_backlog_before_exit) {
    bobbin_config config = make_sized_config(0, 2, 50);
    config.keep_alive_ns = 0;
    start_with_idle_workers(config);
    WAIT_FOR_STAT(pool, threads, 0);
    CHECK_STAT(completed, 52);
    CHECK_STAT(threads_started, 2);
    verify_and_free_pool(pool);
}

TEST(huge_keep_alive_does_not_overflow) {
    bobbin_config config = make_sized_config(0, 2, 0);
    config.keep_alive_ns = BOBBIN_FOREVER - 1;
    start_with_idle_workers(config);
    wait_for_quiescence();
    CHECK_STAT(threads, 2);
    verify_and_free_pool(pool);
}

TEST(spin_does_not_exceed_keep_alive) {
    bobbin_config config = make_sized_config(0, 1, 0);
    config.keep_alive_ns = BOBBIN_MS(2);
    config.spin_ns = ONE_HOUR_NS;
    start_with_idle_workers(config);
    WAIT_FOR_STAT(pool, threads, 0);
    verify_and_free_pool(pool);
}
