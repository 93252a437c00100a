/* Strict priorities, with FIFO order within each priority. */
#include "fixtures.h"

static const int32_t DESCENDING_PRIORITIES[] = {BOBBIN_PRIORITY_HIGH, BOBBIN_PRIORITY_NORMAL,
                                                BOBBIN_PRIORITY_LOW};

TEST(tasks_run_by_priority_then_in_submit_order) {
    enum { TASKS_PER_PRIORITY = 200 };
    start_busy_pool();
    struct spy *spies[3][TASKS_PER_PRIORITY];
    for (int i = 0; i < TASKS_PER_PRIORITY; i++)
        for (int priority_index = 2; priority_index >= 0; priority_index--)
            spies[priority_index][i] =
                submit_spy_with_priority(DESCENDING_PRIORITIES[priority_index]);
    CHECK_STAT(queued, 3 * TASKS_PER_PRIORITY);
    open_latch_and_free_pool();
    for (int priority_index = 0; priority_index < 3; priority_index++)
        for (int i = 0; i < TASKS_PER_PRIORITY; i++)
            CHECK_EQ(spies[priority_index][i]->run_order,
                     priority_index * TASKS_PER_PRIORITY + i + 1);
}

static atomic_int normal_run_count;

static void expect_normal_run_count(void *count) { CHECK_EQ(normal_run_count, (uintptr_t)count); }

static void submit_with_expected_count(int32_t priority, uintptr_t count) {
    bobbin_task_options options = make_default_options();
    options.priority = priority;
    CHECK_OK(bobbin_submit(pool, expect_normal_run_count, (void *)count, &options, NULL));
}

static void submit_high_midway(void *unused) {
    submit_with_expected_count(BOBBIN_PRIORITY_HIGH, 25000);
}

TEST(normal_backlog_runs_after_high_and_before_low) {
    start_busy_pool();
    submit_with_expected_count(BOBBIN_PRIORITY_LOW, 50000);
    for (int i = 0; i < 50000; i++) {
        if (i == 25000) CHECK_OK(bobbin_execute(pool, submit_high_midway, NULL));
        CHECK_OK(bobbin_execute(pool, increment_atomic, &normal_run_count));
    }
    submit_with_expected_count(BOBBIN_PRIORITY_HIGH, 0);
    latch_open(&latch);
    wait_for_idle();
    CHECK_STAT(completed, 50005);
    verify_and_free_pool(pool);
}

TEST(task_of_any_priority_wakes_parked_worker) {
    pool = create_fixed_pool(1);
    CHECK_OK(bobbin_pool_prestart(pool));
    for (int priority_index = 0; priority_index < 3; priority_index++) {
        wait_for_quiescence();
        CHECK_FINISHES(submit_spy_with_priority(DESCENDING_PRIORITIES[priority_index]), BOBBIN_OK);
    }
    verify_and_free_pool(pool);
}

TEST(priorities_share_queue_capacity) {
    start_full_pool(make_sized_config(1, 1, 0));
    RECONFIGURE(queue_capacity, 3);
    for (int priority_index = 0; priority_index < 3; priority_index++)
        submit_spy_with_priority(DESCENDING_PRIORITIES[priority_index]);
    for (int priority_index = 0; priority_index < 3; priority_index++) {
        struct spy *extra = create_spy();
        extra->options.priority = DESCENDING_PRIORITIES[priority_index];
        CHECK_STATUS(try_submit_spy(extra), BOBBIN_ERR_FULL);
    }
    open_latch_and_free_pool();
}

TEST(delayed_task_keeps_its_priority) {
    start_busy_pool();
    struct spy *normal = submit_default_spy(), *high = create_spy();
    high->options.priority = BOBBIN_PRIORITY_HIGH;
    high->options.delay_ns = BOBBIN_MS(1);
    submit_spy(high);
    WAIT_FOR_STAT(pool, queued, 2);
    wait_for_quiescence();
    open_latch_and_free_pool();
    CHECK_EQ(high->run_order, 1);
    CHECK_EQ(normal->run_order, 2);
}

static void resubmit_until_stopped(void *stop) {
    if (!*(atomic_int *)stop) CHECK_OK(bobbin_execute(pool, resubmit_until_stopped, stop));
}

TEST(idle_worker_runs_low_priority_task_during_normal_priority_stream) {
    pool = create_fixed_pool(2);
    atomic_int stop = 0;
    CHECK_OK(bobbin_pool_prestart(pool));
    CHECK_OK(bobbin_execute(pool, resubmit_until_stopped, &stop));
    WAIT_UNTIL(get_stats(pool).completed > 100000);
    bobbin_task_options options = make_default_options();
    options.priority = BOBBIN_PRIORITY_LOW;
    CHECK_OK(bobbin_submit(pool, increment_atomic, &stop, &options, NULL));
    wait_for_idle();
    verify_and_free_pool(pool);
}
