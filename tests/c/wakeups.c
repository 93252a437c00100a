/* A burst of short tasks must not delay the wake-up of a worker for a later task. */
#include "fixtures.h"

/* Leaves one worker blocked on `latch`, and the other parked after a burst of empty tasks. */
static void start_pool_after_burst(int64_t spin_ns) {
    enum { TASK_COUNT = 10000 };
    static struct latch burst_latch;
    bobbin_config config = make_sized_config(2, 2, BOBBIN_UNBOUNDED);
    config.spin_ns = spin_ns;
    pool = create_pool(config);
    block_workers(pool, &latch, 1);
    block_workers(pool, &burst_latch, 1);
    for (int i = 0; i < TASK_COUNT; i++) CHECK_OK(bobbin_execute(pool, do_nothing, NULL));
    latch_open(&burst_latch);
    WAIT_FOR_STAT(pool, completed, TASK_COUNT + 1);
    wait_for_quiescence();
}

TEST(task_after_burst_runs_while_other_worker_is_blocked) {
    start_pool_after_burst(1);
    CHECK_FINISHES(submit_default_spy(), BOBBIN_OK);
    open_latch_and_free_pool();
}

TEST(low_priority_task_after_burst_runs_while_other_worker_is_blocked) {
    start_pool_after_burst(1);
    CHECK_FINISHES(submit_spy_with_priority(BOBBIN_PRIORITY_LOW), BOBBIN_OK);
    open_latch_and_free_pool();
}

TEST(task_after_burst_runs_with_spinning_disabled) {
    start_pool_after_burst(0);
    CHECK_FINISHES(submit_default_spy(), BOBBIN_OK);
    open_latch_and_free_pool();
}

TEST(task_after_burst_runs_when_all_workers_are_parked) {
    start_pool_after_burst(1);
    latch_open(&latch);
    wait_for_quiescence();
    CHECK_FINISHES(submit_default_spy(), BOBBIN_OK);
    verify_and_free_pool(pool);
}

TEST(task_after_burst_runs_after_shutdown) {
    start_pool_after_burst(1);
    struct spy *spy = submit_default_spy();
    CHECK_OK(bobbin_pool_shutdown(pool));
    CHECK_FINISHES(spy, BOBBIN_OK);
    open_latch_and_free_pool();
}
