/* Waiting on a future, and reading its result. */
#include "fixtures.h"

TEST(future_stays_usable_after_timeout) {
    pool = create_fixed_pool(2);
    struct spy *slow = start_blocked_spy(create_spy(), expect_no_interrupt);
    CHECK_FINISHES(submit_default_spy(), BOBBIN_OK);
    CHECK_STATUS(bobbin_future_wait(slow->future, INT64_MIN), BOBBIN_ERR_TIMEOUT);
    CHECK_STATUS_AFTER(bobbin_future_wait(slow->future, BOBBIN_MS(20)), BOBBIN_ERR_TIMEOUT,
                       BOBBIN_MS(20));
    latch_open(&latch);
    CHECK_OK(bobbin_future_wait(slow->future, BOBBIN_FOREVER - 1));
    CHECK_OK(bobbin_future_wait(slow->future, INT64_MIN));
    verify_and_free_pool(pool);
}

TEST(spin_does_not_exceed_wait_timeout) {
    start_busy_pool();
    RECONFIGURE(spin_ns, ONE_HOUR_NS);
    CHECK_STATUS(bobbin_future_wait(submit_default_spy()->future, BOBBIN_MS(1)),
                 BOBBIN_ERR_TIMEOUT);
    CHECK_STATUS(bobbin_pool_wait_idle(pool, BOBBIN_MS(1)), BOBBIN_ERR_TIMEOUT);
    open_latch_and_free_pool();
}

TEST(all_waiters_wake_after_another_waiter_times_out) {
    start_busy_pool();
    struct spy *spy = submit_spy_with_action(fail_task);
    struct blocked_call *waiters[5];
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        waiters[i] = start_blocked_call(call_spy_wait, spy);
    CHECK_STATUS(bobbin_future_wait(spy->future, BOBBIN_MS(1)), BOBBIN_ERR_TIMEOUT);
    latch_open(&latch);
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        CHECK_STATUS(join_blocked_call(waiters[i]), BOBBIN_ERR_FAILED);
    verify_and_free_pool(pool);
}

TEST(external_waiter_never_runs_task) {
    start_busy_pool();
    struct spy *spy = submit_default_spy();
    struct blocked_call *waiter = start_blocked_call(call_spy_wait, spy);
    latch_open(&latch);
    CHECK_OK(join_blocked_call(waiter));
    CHECK_EQ(spy->worker, 0);
    verify_and_free_pool(pool);
}

static void fail_with_code(void *code) { bobbin_task_fail(*(int32_t *)code); }

TEST(any_failure_code_fails_only_its_task) {
    pool = create_fixed_pool(1);
    int32_t codes[] = {7, 0, -1, INT32_MIN, INT32_MAX};
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        bobbin_future *future;
        CHECK_OK(bobbin_submit(pool, fail_with_code, &codes[i], NULL, &future));
        struct spy *next = submit_default_spy();
        CHECK_STATUS(bobbin_future_wait(future, BOBBIN_FOREVER), BOBBIN_ERR_FAILED);
        CHECK_FINISHES(next, BOBBIN_OK);
        CHECK_EQ(bobbin_future_code(future), codes[i]);
        CHECK_EQ(bobbin_future_code(next->future), 0);
        CHECK(bobbin_future_arg(future) == &codes[i]);
        bobbin_future_free(future);
    }
    CHECK_STAT(failed, COUNT_OF(codes));
    verify_and_free_pool(pool);
}

static void square_number(void *number) { *(int *)number *= *(int *)number; }

static void increment_in_done(void *number, bobbin_status final_status) { ++*(int *)number; }

TEST(copied_argument_holds_result_and_outlives_pool) {
    pool = create_fixed_pool(2);
    bobbin_task_options options = make_default_options();
    options.copy_size = sizeof(int);
    options.done = increment_in_done;
    bobbin_future *futures[100];
    for (int i = 0; i < 100; i++)
        CHECK_OK(bobbin_submit(pool, square_number, &i, &options, &futures[i]));
    bobbin_pool_free(pool);
    for (int i = 0; i < 100; i++) {
        CHECK_OK(bobbin_future_wait(futures[i], 0));
        CHECK_STATUS(bobbin_future_cancel(futures[i], 1), BOBBIN_ERR_STARTED);
        CHECK_EQ(*(int *)bobbin_future_arg(futures[i]), i * i + 1);
        bobbin_future_free(futures[i]);
    }
}

TEST(free_neither_waits_nor_cancels) {
    start_busy_pool();
    int number = 5;
    bobbin_task_options options = make_default_options();
    options.done = increment_in_done;
    bobbin_future *future;
    CHECK_OK(bobbin_submit(pool, square_number, &number, &options, &future));
    bobbin_future_free(future);
    open_latch_and_free_pool();
    CHECK_EQ(number, 26);
}

static void free_own_future(void *slot, bobbin_status final_status) {
    bobbin_future **future = slot;
    CHECK(bobbin_future_arg(*future) == slot);
    bobbin_future_free(*future);
    *future = NULL;
}

TEST(handle_is_stored_before_done_and_done_may_free_it) {
    pool = create_pool(make_sized_config(1, 1, 0));
    bobbin_task_options options = make_default_options();
    options.done = free_own_future;
    bobbin_future *future = NULL;
    CHECK_OK(bobbin_submit(pool, do_nothing, &future, &options, &future));
    wait_for_idle();
    CHECK(!future);

    block_workers(pool, &latch, 1);
    const int32_t policies[] = {BOBBIN_REJECT_CALLER_RUNS, BOBBIN_REJECT_DISCARD};
    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        options.rejection = policies[i];
        CHECK_OK(bobbin_submit(pool, do_nothing, &future, &options, &future));
        CHECK(!future);
    }
    open_latch_and_free_pool();
}

TEST(done_receives_done_arg) {
    start_busy_pool();
    int number = 5, done_count = 0;
    bobbin_task_options options = make_default_options();
    options.done = increment_in_done;
    options.done_arg = &done_count;
    bobbin_future *cancelled;
    CHECK_OK(bobbin_submit(pool, square_number, &number, &options, NULL));
    CHECK_OK(bobbin_submit(pool, square_number, &number, &options, &cancelled));
    CHECK_OK(bobbin_future_cancel(cancelled, 0));
    CHECK(bobbin_future_arg(cancelled) == &number);
    bobbin_future_free(cancelled);
    open_latch_and_free_pool();
    CHECK_EQ(number, 25);
    CHECK_EQ(done_count, 2);
}
