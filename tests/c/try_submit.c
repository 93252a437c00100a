/* bobbin_try_submit only queues: it starts no thread, never blocks and runs no callback. */
#include "fixtures.h"

static atomic_int run_count;

TEST(never_starts_thread) {
    pool = create_pool(make_sized_config(2, 3, BOBBIN_UNBOUNDED));
    for (int threads = 0; threads < 3; threads++) {
        CHECK_STATUS(bobbin_try_submit(pool, increment_atomic, &run_count, NULL, NULL),
                     BOBBIN_ERR_FULL);
        CHECK_STAT(threads, threads);
        block_workers(pool, &latch, 1);
    }
    CHECK_OK(bobbin_try_submit(pool, increment_atomic, &run_count, NULL, NULL));
    CHECK_STAT(submitted, 4);
    CHECK_STAT(rejected, 0);
    open_latch_and_free_pool();
    CHECK_EQ(run_count, 1);
}

TEST(wakes_parked_worker) {
    pool = create_fixed_pool(1);
    run_in_pool(do_nothing, NULL);
    wait_for_quiescence();
    CHECK_OK(bobbin_try_submit(pool, latch_wait, &latch, NULL, NULL));
    latch_wait_for_arrivals(&latch, 1);
    open_latch_and_free_pool();
}

TEST(applies_no_rejection_policy) {
    bobbin_config config = make_sized_config(1, 1, 1);
    config.on_reject = fail_on_reject;
    start_full_pool(config);
    const int32_t policies[] = {BOBBIN_REJECT_CALLER_RUNS, BOBBIN_REJECT_DISCARD,
                                BOBBIN_REJECT_DISCARD_OLDEST, BOBBIN_REJECT_BLOCK};
    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        RECONFIGURE(rejection, policies[i]);
        CHECK_STATUS(bobbin_try_submit(pool, increment_atomic, &run_count, NULL, NULL),
                     BOBBIN_ERR_FULL);
    }
    CHECK_STAT(submitted, 2);
    CHECK_STAT(rejected, 0);
    CHECK_STAT(discarded, 0);
    CHECK_OK(bobbin_pool_shutdown(pool));
    CHECK_STATUS(bobbin_try_submit(pool, increment_atomic, &run_count, NULL, NULL),
                 BOBBIN_ERR_SHUTDOWN);
    open_latch_and_free_pool();
    CHECK_EQ(run_count, 0);
}

static void fail_on_done(void *arg, bobbin_status final_status) { FAIL("done was called"); }

static void check_try_submit_returns_full(bobbin_task_options options) {
    bobbin_future *future = (bobbin_future *)&future;
    options.done = fail_on_done;
    CHECK_STATUS(bobbin_try_submit(pool, increment_atomic, &run_count, &options, &future),
                 BOBBIN_ERR_FULL);
    CHECK(!future);
    CHECK_STAT(rejected, 0);
}

TEST(returns_full_unless_task_only_needs_queueing) {
    pool = create_pool(make_sized_config(1, 1, 1));
    check_try_submit_returns_full(make_default_options());
    block_workers(pool, &latch, 1);

    bobbin_task_options options = make_default_options();
    options.delay_ns = ONE_HOUR_NS;
    check_try_submit_returns_full(options);
    options = make_default_options();
    options.deadline_ns = ONE_HOUR_NS;
    check_try_submit_returns_full(options);
    CHECK_EQ(get_other_threads().count, 1);

    submit_default_spy();
    options = make_default_options();
    options.admit_timeout_ns = BOBBIN_FOREVER;
    options.rejection = BOBBIN_REJECT_CALLER_RUNS;
    check_try_submit_returns_full(options);
    open_latch_and_free_pool();
    CHECK_EQ(run_count, 0);
}

TEST(accepts_timers_once_timer_thread_exists) {
    pool = create_pool(make_sized_config(1, 1, 1));
    block_workers(pool, &latch, 1);
    bobbin_task_options delayed = make_default_options(), with_deadline = delayed;
    delayed.delay_ns = with_deadline.deadline_ns = ONE_HOUR_NS;
    CHECK_OK(bobbin_submit(pool, increment_atomic, &run_count, &delayed, NULL));
    CHECK_OK(bobbin_try_submit(pool, increment_atomic, &run_count, &delayed, NULL));
    CHECK_STAT(scheduled, 2);

    bobbin_task_options short_deadline = make_default_options();
    short_deadline.deadline_ns = BOBBIN_MS(1);
    bobbin_future *future;
    CHECK_OK(bobbin_try_submit(pool, increment_atomic, &run_count, &short_deadline, &future));
    CHECK_STATUS(bobbin_future_wait(future, BOBBIN_FOREVER), BOBBIN_ERR_EXPIRED);
    bobbin_future_free(future);

    CHECK_OK(bobbin_try_submit(pool, increment_atomic, &run_count, &with_deadline, NULL));
    with_deadline.rejection = BOBBIN_REJECT_CALLER_RUNS;
    check_try_submit_returns_full(with_deadline);
    open_latch_and_free_pool();
    CHECK_EQ(run_count, 1);
}

TEST(returns_full_for_group_member) {
    start_busy_pool();
    submit_default_spy();
    bobbin_task_options options = make_default_options();
    CHECK_OK(bobbin_group_new(&options.group));
    check_try_submit_returns_full(options);
    CHECK_OK(bobbin_group_wait(options.group, 0));
    bobbin_group_free(options.group);
    open_latch_and_free_pool();
}

TEST(preserves_priority_and_returns_future) {
    start_busy_pool();
    struct spy *normal = submit_default_spy();
    bobbin_task_options options = make_default_options();
    options.priority = BOBBIN_PRIORITY_HIGH;
    bobbin_future *future;
    CHECK_OK(bobbin_try_submit(pool, latch_wait, &latch, &options, &future));
    latch_release(&latch, 1);
    latch_wait_for_arrivals(&latch, 2);
    CHECK_PENDING(normal);
    open_latch_and_free_pool();
    CHECK_OK(bobbin_future_wait(future, 0));
    bobbin_future_free(future);
}
