/* A submit skips the pool's lock while it holds admission credits. Every event that reduces
 * capacity must revoke them. */
#include "fixtures.h"

/* Leaves one task running and one queued, so that the pool has issued admission credits. */
static void start_with_free_capacity(bobbin_config config) {
    pool = create_pool(config);
    CHECK_OK(bobbin_pool_prestart(pool));
    block_workers(pool, &latch, config.core_threads);
    CHECK_OK(bobbin_execute(pool, latch_wait, &latch));
}

static void check_remaining_capacity(int expected) {
    int accepted_count = 0;
    while (accepted_count <= expected && bobbin_execute(pool, latch_wait, &latch) == BOBBIN_OK)
        accepted_count++;
    CHECK_EQ(accepted_count, expected);
    open_latch_and_free_pool();
}

TEST(lowering_queue_capacity_revokes_credits) {
    start_with_free_capacity(make_sized_config(1, 1, 100));
    RECONFIGURE(queue_capacity, 5);
    check_remaining_capacity(4);
}

TEST(tasks_of_other_priorities_consume_capacity) {
    start_with_free_capacity(make_sized_config(1, 1, 10));
    submit_spy_with_priority(BOBBIN_PRIORITY_HIGH);
    submit_spy_with_priority(BOBBIN_PRIORITY_LOW);
    check_remaining_capacity(7);
}

TEST(due_tasks_consume_capacity) {
    start_with_free_capacity(make_sized_config(1, 1, 10));
    struct spy *high = create_spy();
    high->options.priority = BOBBIN_PRIORITY_HIGH;
    high->options.delay_ns = 1;
    submit_spy(high);
    WAIT_FOR_STAT(pool, scheduled, 0);
    check_remaining_capacity(8);
}

static void start_with_four_idle_workers(size_t capacity) {
    pool = create_pool(make_sized_config(4, 4, capacity));
    CHECK_OK(bobbin_pool_prestart(pool));
    run_in_pool(do_nothing, NULL);
}

TEST(pause_revokes_credits) {
    start_with_four_idle_workers(2);
    CHECK_OK(bobbin_pool_pause(pool));
    check_remaining_capacity(2);
}

TEST(lowering_max_threads_revokes_credits) {
    start_with_four_idle_workers(2);
    RECONFIGURE(core_threads, 1);
    RECONFIGURE(max_threads, 1);
    check_remaining_capacity(3);
}

TEST(worker_exit_revokes_credits) {
    bobbin_config config = make_sized_config(1, 4, 0);
    config.keep_alive_ns = BOBBIN_MS(20);
    start_full_pool(config);
    latch_release(&latch, 4);
    wait_for_idle();
    run_in_pool(do_nothing, NULL);
    WAIT_FOR_STAT(pool, threads, 1);
    block_workers(pool, &latch, 4);
    check_remaining_capacity(0);
}

TEST(raising_core_threads_makes_next_submit_start_worker) {
    pool = create_pool(make_sized_config(1, 2, 100));
    for (int i = 0; i < 3; i++) run_in_pool(do_nothing, NULL);
    RECONFIGURE(core_threads, 2);
    CHECK_STAT(threads, 1);
    run_in_pool(do_nothing, NULL);
    CHECK_STAT(threads, 2);
    verify_and_free_pool(pool);
}

TEST(resume_below_core_size_starts_workers) {
    pool = create_pool(make_sized_config(3, 3, 100));
    CHECK_OK(bobbin_pool_pause(pool));
    for (int i = 0; i < 2; i++) CHECK_OK(bobbin_execute(pool, latch_wait, &latch));
    CHECK_OK(bobbin_pool_resume(pool));
    latch_wait_for_arrivals(&latch, 2);
    block_workers(pool, &latch, 1);
    open_latch_and_free_pool();
}
