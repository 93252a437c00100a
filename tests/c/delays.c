/* Delayed tasks and the timer thread. */
#include "fixtures.h"

TEST(delayed_task_never_starts_early_and_precedes_later_timer) {
    pool = create_fixed_pool(1);
    struct spy *long_delayed = submit_delayed_spy(ONE_HOUR_NS);
    wait_for_quiescence();
    for (int64_t delay_ns = 1; delay_ns < BOBBIN_MS(50); delay_ns *= 7) {
        int64_t submitted_ns = now_ns();
        struct spy *spy = submit_delayed_spy(delay_ns);
        CHECK_FINISHES(spy, BOBBIN_OK);
        CHECK_GE(spy->started_ns - submitted_ns, delay_ns);
        CHECK_EQ(spy->worker, 0);
    }
    CHECK_PENDING(long_delayed);
    verify_and_free_pool(pool);
}

TEST(tasks_start_in_due_time_order_despite_cancels) {
    enum { COUNT = 300 };
    start_busy_pool();
    struct {
        struct spy *spy;
        int64_t earliest_ns, latest_ns;
    } timers[COUNT];
    for (int i = 0; i < COUNT; i++) {
        int64_t delay_ns = BOBBIN_MS(20 + i * 7 % 30);
        timers[i].earliest_ns = now_ns() + delay_ns;
        timers[i].spy = submit_delayed_spy(delay_ns);
        timers[i].latest_ns = now_ns() + delay_ns;
    }
    for (int i = 0; i < COUNT; i += 4) CHECK_OK(bobbin_future_cancel(timers[i].spy->future, 0));
    latch_open(&latch);
    for (int i = 0; i < COUNT; i++)
        CHECK_FINISHES(timers[i].spy, i % 4 ? BOBBIN_OK : BOBBIN_ERR_CANCELLED);
    for (int a = 0; a < COUNT; a++)
        for (int b = 0; b < COUNT; b++)
            if (a % 4 && b % 4 && timers[a].latest_ns < timers[b].earliest_ns)
                CHECK_LE(timers[a].spy->run_order, timers[b].spy->run_order);
    verify_and_free_pool(pool);
}

TEST(negative_delay_runs_immediately_and_huge_delay_does_not_overflow) {
    pool = create_fixed_pool(1);
    struct spy *long_delayed = submit_delayed_spy(BOBBIN_FOREVER - 1);
    CHECK_FINISHES(submit_delayed_spy(INT64_MIN), BOBBIN_OK);
    wait_for_quiescence();
    CHECK_PENDING(long_delayed);
    verify_and_free_pool(pool);
}

TEST(single_timer_thread_starts_on_first_delayed_task) {
    pool = create_fixed_pool(1);
    CHECK_FINISHES(submit_spy_with_priority(BOBBIN_PRIORITY_HIGH), BOBBIN_OK);
    CHECK_EQ(get_other_threads().count, 1);
    for (int i = 0; i < 10; i++) submit_delayed_spy(ONE_HOUR_NS);
    CHECK_EQ(get_other_threads().count, 2);
    CHECK_STAT(threads, 1);
    CHECK_STAT(threads_started, 1);
    verify_and_free_pool(pool);
    WAIT_UNTIL(get_other_threads().count == 0);
}

TEST(delayed_task_uses_no_capacity_and_is_never_rejected_when_due) {
    start_full_pool(make_sized_config(1, 1, 1));
    struct spy *long_delayed = submit_delayed_spy(ONE_HOUR_NS), *short_delayed[3];
    for (int i = 0; i < 3; i++) short_delayed[i] = submit_delayed_spy(BOBBIN_MS(1));
    WAIT_FOR_STAT(pool, scheduled, 1);
    WAIT_FOR_STAT(pool, queued, 4);
    latch_release(&latch, 2);
    for (int i = 0; i < 3; i++) CHECK_FINISHES(short_delayed[i], BOBBIN_OK);

    block_workers(pool, &latch, 1);
    submit_default_spy();
    CHECK_OK(bobbin_future_cancel(long_delayed->future, 0));
    CHECK_FINISHED(long_delayed, BOBBIN_ERR_CANCELLED);
    CHECK_STAT(scheduled, 0);
    CHECK_STATUS(try_submit_spy(create_spy()), BOBBIN_ERR_FULL);
    open_latch_and_free_pool();
}

TEST(due_tasks_start_workers) {
    pool = create_pool(make_sized_config(0, 3, BOBBIN_UNBOUNDED));
    bobbin_task_options options = make_default_options();
    options.delay_ns = BOBBIN_MS(2);
    for (int i = 0; i < 3; i++) CHECK_OK(bobbin_submit(pool, latch_wait, &latch, &options, NULL));
    latch_wait_for_arrivals(&latch, 3);
    open_latch_and_free_pool();
}

TEST(due_task_starts_worker_in_empty_pool) {
    bobbin_config config = make_sized_config(0, 1, 0);
    config.keep_alive_ns = 0;
    pool = create_pool(config);
    for (int i = 0; i < 3; i++) CHECK_FINISHES(submit_delayed_spy(BOBBIN_MS(10)), BOBBIN_OK);
    verify_and_free_pool(pool);
}

TEST(wait_idle_ignores_and_shutdown_cancels_tasks_not_yet_due) {
    pool = create_fixed_pool(1);
    struct spy *long_delayed = submit_delayed_spy(ONE_HOUR_NS);
    CHECK_OK(bobbin_pool_wait_idle(pool, 0));
    CHECK_STAT(submitted, 1);
    CHECK_STAT(scheduled, 1);

    block_workers(pool, &latch, 1);
    struct spy *due = submit_delayed_spy(BOBBIN_MS(1)), *rejected = create_spy();
    WAIT_FOR_STAT(pool, queued, 1);
    shut_down_pool(NULL);
    CHECK_FINISHES(long_delayed, BOBBIN_ERR_CANCELLED);
    rejected->options.delay_ns = 1;
    CHECK_STATUS(try_submit_spy(rejected), BOBBIN_ERR_SHUTDOWN);
    open_latch_and_free_pool();
    CHECK_FINISHED(due, BOBBIN_OK);
}

TEST(shutdown_now_counts_delayed_task_as_unrun) {
    start_busy_pool();
    struct spy *long_delayed = submit_delayed_spy(ONE_HOUR_NS);
    submit_default_spy();
    size_t unrun_count;
    CHECK_OK(bobbin_pool_shutdown_now(pool, &unrun_count));
    CHECK_EQ(unrun_count, 2);
    CHECK_FINISHED(long_delayed, BOBBIN_ERR_CANCELLED);
    open_latch_and_free_pool();
}

TEST(free_and_detach_cancel_delayed_task) {
    pool = create_fixed_pool(1);
    struct spy *long_delayed = submit_delayed_spy(ONE_HOUR_NS);
    bobbin_pool_free(pool);
    CHECK_FINISHED(long_delayed, BOBBIN_ERR_CANCELLED);
    pool = create_fixed_pool(1);
    long_delayed = submit_delayed_spy(ONE_HOUR_NS);
    bobbin_pool_detach(pool);
    CHECK_FINISHES(long_delayed, BOBBIN_ERR_CANCELLED);
    WAIT_UNTIL(get_other_threads().count == 0);
}

TEST(thousands_of_simultaneous_timers_all_fire) {
    start_busy_pool();
    for (int i = 0; i < 1500; i++) {
        submit_delayed_spy(BOBBIN_MS(20));
        struct spy *expiring = create_spy();
        expiring->options.delay_ns = BOBBIN_MS(20);
        expiring->options.deadline_ns = BOBBIN_MS(1);
        submit_spy(expiring);
    }
    WAIT_FOR_STAT(pool, expired, 1500);
    CHECK_STAT(queued, 1500);
    CHECK_STAT(scheduled, 0);
    open_latch_and_free_pool();
}

/* Bounds on a task's due time: the clock before and after its submit, plus its delay. */
struct due_time {
    int64_t earliest_ns, latest_ns;
};

static struct counter run_counter;

static void expect_due_time_order(void *arg) {
    static int64_t latest_due_ns;
    struct due_time *due = arg;
    CHECK_GE(now_ns(), due->earliest_ns);
    if (due->earliest_ns > latest_due_ns) latest_due_ns = due->earliest_ns;
    CHECK_GE(due->latest_ns, latest_due_ns);
    counter_add(&run_counter, 1);
}

TEST(timer_compaction_preserves_due_time_order) {
    enum { ROUND_COUNT = 2, TASK_COUNT = 100, CANCELLED_COUNT = 8 * TASK_COUNT };
    static struct due_time due_times[ROUND_COUNT][TASK_COUNT];
    pool = create_fixed_pool(1);
    for (int round = 0; round < ROUND_COUNT; round++) {
        /* Blocks the worker so that no task runs before its bounds are stored. */
        block_workers(pool, &latch, 1);
        bobbin_task_options options = make_default_options();
        for (int i = 0; i < TASK_COUNT; i++) {
            struct due_time *due = &due_times[round][i];
            options.delay_ns = BOBBIN_MS(10) + BOBBIN_MS(0.2) * (i * 37 % TASK_COUNT);
            due->earliest_ns = now_ns() + options.delay_ns;
            CHECK_OK(bobbin_submit(pool, expect_due_time_order, due, &options, NULL));
            due->latest_ns = now_ns() + options.delay_ns;
        }
        options.delay_ns = ONE_HOUR_NS;
        for (int i = 0; i < CANCELLED_COUNT; i++) {
            bobbin_future *future;
            CHECK_OK(bobbin_submit(pool, do_nothing, NULL, &options, &future));
            CHECK_OK(bobbin_future_cancel(future, 0));
            bobbin_future_free(future);
        }
        CHECK_OK(bobbin_submit(pool, do_nothing, NULL, &options, NULL));
        latch_release(&latch, 1);
        counter_wait(&run_counter, (round + 1) * TASK_COUNT);
    }
    verify_and_free_pool(pool);
}
