/* bobbin_pool_wait_idle: waiting until no task is queued or running. */

#include "fixtures.h"

TEST(timeout_is_never_early_and_nonpositive_timeout_polls) {
    pool = create_fixed_pool(1);
    CHECK_OK(bobbin_pool_wait_idle(pool, 0));
    block_workers(pool, &latch, 1);
    CHECK_STATUS(bobbin_pool_wait_idle(pool, 0), BOBBIN_ERR_TIMEOUT);
    CHECK_STATUS(bobbin_pool_wait_idle(pool, INT64_MIN), BOBBIN_ERR_TIMEOUT);
    CHECK_STATUS_AFTER(bobbin_pool_wait_idle(pool, BOBBIN_MS(20)), BOBBIN_ERR_TIMEOUT,
                       BOBBIN_MS(20));
    latch_open(&latch);
    CHECK_OK(bobbin_pool_wait_idle(pool, BOBBIN_FOREVER - 1));
    CHECK_OK(bobbin_pool_wait_idle(pool, INT64_MIN));
    verify_and_free_pool(pool);
}

TEST(all_waiters_wake_when_last_task_finishes) {
    pool = create_fixed_pool(2);
    block_workers(pool, &latch, 2);
    struct blocked_call *waiters[4];
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        waiters[i] = start_blocked_call(call_wait_idle, pool);
    latch_release(&latch, 1);
    CHECK(is_still_blocked(waiters[0]));
    latch_release(&latch, 1);
    for (size_t i = 0; i < COUNT_OF(waiters); i++) CHECK_OK(join_blocked_call(waiters[i]));
    verify_and_free_pool(pool);
}

TEST(cancel_of_last_task_wakes_waiter) {
    pool = create_fixed_pool(1);
    CHECK_OK(bobbin_pool_pause(pool));
    struct spy *queued = submit_default_spy();
    struct blocked_call *waiter = start_blocked_call(call_wait_idle, pool);
    CHECK_OK(bobbin_future_cancel(queued->future, 0));
    CHECK_OK(join_blocked_call(waiter));
    verify_and_free_pool(pool);
}

TEST(shutdown_now_wakes_waiter) {
    pool = create_fixed_pool(1);
    CHECK_OK(bobbin_pool_pause(pool));
    submit_default_spy();
    struct blocked_call *waiter = start_blocked_call(call_wait_idle, pool);
    CHECK_OK(bobbin_pool_shutdown_now(pool, NULL));
    CHECK_OK(join_blocked_call(waiter));
    verify_and_free_pool(pool);
}

static void run_idle_waiter(void *unused) { wait_for_idle(); }

TEST(suspended_waiter_observes_transient_idle_state) {
    start_busy_pool();
    pthread_t waiter = start_thread(run_idle_waiter, NULL);
    wait_for_quiescence();
    suspend_thread(waiter);
    latch_release(&latch, 1);
    wait_for_quiescence();
    block_workers(pool, &latch, 1);
    resume_thread(waiter);
    join_thread(waiter);
    open_latch_and_free_pool();
}

static atomic_int run_count, after_task_count, done_count;

static void count_after_task(void *context, bobbin_task_fn fn, void *arg,
                             bobbin_status final_status) {
    after_task_count++;
}

static void count_done(void *arg, bobbin_status final_status) { done_count++; }

static void submit_descendants(void *generations) {
    run_count++;
    if (!generations) return;
    bobbin_task_options options = make_default_options();
    options.done = count_done;
    CHECK_OK(bobbin_submit(pool, submit_descendants, (void *)((uintptr_t)generations - 1), &options,
                           NULL));
}

TEST(wait_covers_child_tasks_hooks_and_done_callbacks) {
    bobbin_config config = make_sized_config(3, 3, BOBBIN_UNBOUNDED);
    config.after_task = count_after_task;
    pool = create_pool(config);
    void *generations[] = {(void *)0, (void *)3, (void *)0, (void *)1, (void *)2};
    for (int round = 1; round <= 1000; round++) {
        CHECK_OK(bobbin_execute_batch(pool, submit_descendants, generations, 5, NULL));
        wait_for_idle();
        CHECK_EQ(run_count, 11 * round);
        CHECK_EQ(after_task_count, 11 * round);
        CHECK_EQ(done_count, 6 * round);
        CHECK_STAT(completed, 11 * round);
        CHECK_STAT(active, 0);
    }
    verify_and_free_pool(pool);
}

TEST(futures_are_finished_when_pool_is_idle) {
    pool = create_fixed_pool(2);
    for (int i = 0; i < 2000; i++) {
        struct spy *spy = submit_default_spy();
        wait_for_idle();
        CHECK_FINISHED(spy, BOBBIN_OK);
    }
    verify_and_free_pool(pool);
}
