/* bobbin_future_wait_any: waiting for the first of several futures. */
#include "fixtures.h"

static bobbin_future *futures[3];
static size_t future_count, finished_index;

static struct spy *add_candidate(struct spy *spy) {
    futures[future_count++] = spy->future;
    return spy;
}

static bobbin_status wait_any(int64_t timeout_ns) {
    return bobbin_future_wait_any(futures, future_count, timeout_ns, &finished_index);
}

static bobbin_status call_wait_any(void *unused) { return wait_any(BOBBIN_FOREVER); }

TEST(wait_returns_index_and_status_of_finished_future) {
    pool = create_fixed_pool(2);
    add_candidate(start_blocked_spy(create_spy(), NULL));
    add_candidate(submit_delayed_spy(ONE_HOUR_NS));
    add_candidate(submit_spy_with_action(fail_task));
    CHECK_STATUS(wait_any(BOBBIN_FOREVER), BOBBIN_ERR_FAILED);
    CHECK_EQ(finished_index, 2);
    finished_index = 0;
    CHECK_STATUS(wait_any(0), BOBBIN_ERR_FAILED);
    CHECK_EQ(finished_index, 2);
    open_latch_and_free_pool();
}

TEST(timeout_is_never_early_and_leaves_futures_usable) {
    start_busy_pool();
    struct spy *first = add_candidate(submit_default_spy());
    add_candidate(submit_delayed_spy(ONE_HOUR_NS));
    CHECK_STATUS(wait_any(INT64_MIN), BOBBIN_ERR_TIMEOUT);
    CHECK_EQ(finished_index, future_count);
    CHECK_STATUS_AFTER(wait_any(BOBBIN_MS(20)), BOBBIN_ERR_TIMEOUT, BOBBIN_MS(20));
    latch_open(&latch);
    CHECK_OK(wait_any(BOBBIN_FOREVER - 1));
    CHECK_FINISHED(first, BOBBIN_OK);
    verify_and_free_pool(pool);
}

TEST(blocked_wait_does_not_poll_and_wakes_for_cancel_in_any_pool) {
    start_busy_pool();
    bobbin_pool *first_pool = pool;
    struct spy *pending = add_candidate(submit_default_spy());
    start_busy_pool();
    struct spy *cancelled = add_candidate(submit_default_spy());
    struct blocked_call *waiter = start_blocked_call(call_wait_any, NULL);
    check_no_wakeups();
    CHECK_OK(bobbin_future_cancel(cancelled->future, 0));
    CHECK_STATUS(join_blocked_call(waiter), BOBBIN_ERR_CANCELLED);
    CHECK_EQ(finished_index, 1);
    CHECK_PENDING(pending);
    open_latch_and_free_pool();
    verify_and_free_pool(first_pool);
}

TEST(duplicate_futures_are_allowed) {
    start_busy_pool();
    add_candidate(add_candidate(submit_default_spy()));
    struct blocked_call *waiter = start_blocked_call(call_wait_any, NULL);
    latch_open(&latch);
    CHECK_OK(join_blocked_call(waiter));
    CHECK_LE(finished_index, 1);
    verify_and_free_pool(pool);
}

TEST(empty_array_or_null_argument_is_invalid) {
    start_busy_pool();
    add_candidate(submit_default_spy());
    CHECK_INVALID(bobbin_future_wait_any(futures, 0, BOBBIN_FOREVER, &finished_index), "count");
    CHECK_INVALID(bobbin_future_wait_any(NULL, 1, BOBBIN_FOREVER, &finished_index), "NULL");
    CHECK_INVALID(bobbin_future_wait_any(futures, 2, BOBBIN_FOREVER, &finished_index), "NULL");
    CHECK_INVALID(bobbin_future_wait_any(futures, 1, BOBBIN_FOREVER, NULL), "NULL");
    open_latch_and_free_pool();
}

TEST(wait_racing_with_completion_always_wakes) {
    pool = create_fixed_pool(2);
    add_candidate(submit_delayed_spy(ONE_HOUR_NS));
    for (int round = 0; round < 3000; round++) {
        future_count = 1;
        struct spy *spy = add_candidate(submit_default_spy());
        CHECK_OK(wait_any(BOBBIN_FOREVER));
        CHECK_EQ(finished_index, 1);
        CHECK_FINISHED(spy, BOBBIN_OK);
    }
    verify_and_free_pool(pool);
}

TEST(memory_is_bounded_for_repeated_waits_on_pending_future) {
    pool = create_fixed_pool(1);
    add_candidate(submit_delayed_spy(ONE_HOUR_NS));
    future_count = 2;
    run_in_pool(do_nothing, NULL);
    int64_t baseline_bytes = get_allocated_bytes();
    for (int round = 0; round < 10000; round++) {
        CHECK_OK(bobbin_submit(pool, do_nothing, NULL, NULL, &futures[1]));
        CHECK_OK(wait_any(BOBBIN_FOREVER));
        bobbin_future_free(futures[1]);
    }
    CHECK_LE(get_allocated_bytes() - baseline_bytes, 64 << 10);
    verify_and_free_pool(pool);
}

static void wait_with_unrelated_task_queued(void *unused) {
    struct spy *unrelated = submit_spy_with_priority(BOBBIN_PRIORITY_HIGH);
    struct spy *first = add_candidate(submit_default_spy());
    struct spy *second = add_candidate(submit_default_spy());
    CHECK_STATUS(wait_any(BOBBIN_MS(2)), BOBBIN_ERR_TIMEOUT);
    CHECK_OK(wait_any(BOBBIN_FOREVER));
    CHECK_FINISHED(finished_index == 0 ? first : second, BOBBIN_OK);
    CHECK_EQ(first->run_count + second->run_count, 1);
    CHECK_PENDING(unrelated);
}

static void wait_for_delayed_candidate(void *unused) {
    add_candidate(submit_delayed_spy(ONE_HOUR_NS));
    add_candidate(submit_delayed_spy(BOBBIN_MS(5)));
    CHECK_OK(wait_any(BOBBIN_FOREVER));
    CHECK_EQ(finished_index, 1);
}

static void wait_for_own_future(void *self) {
    add_candidate(self);
    CHECK_STATUS(wait_any(BOBBIN_FOREVER), BOBBIN_ERR_DEADLOCK);
    add_candidate(submit_default_spy());
    CHECK_OK(wait_any(BOBBIN_FOREVER));
    CHECK_EQ(finished_index, 1);
}

static void run_on_only_worker(bobbin_task_fn action) {
    pool = create_fixed_pool(1);
    CHECK_FINISHES(submit_spy_with_action(action), BOBBIN_OK);
    verify_and_free_pool(pool);
}

TEST(untimed_wait_on_only_worker_runs_one_candidate_and_no_other_task) {
    run_on_only_worker(wait_with_unrelated_task_queued);
}

TEST(only_worker_runs_delayed_candidate_when_due) {
    run_on_only_worker(wait_for_delayed_candidate);
}

TEST(wait_gets_deadlock_error_only_if_own_future_is_sole_candidate) {
    run_on_only_worker(wait_for_own_future);
}

static struct latch slow_latch;

static void wait_with_slow_candidate_queued(void *unused) {
    struct spy *slow = create_spy();
    slow->latch = &slow_latch;
    add_candidate(submit_spy(slow));
    CHECK_OK(wait_any(BOBBIN_FOREVER));
    CHECK_EQ(finished_index, 0);
}

TEST(worker_does_not_run_slow_candidate_while_other_worker_is_active) {
    pool = create_fixed_pool(2);
    add_candidate(start_blocked_spy(create_spy(), NULL));
    struct spy *waiter = submit_spy_with_action(wait_with_slow_candidate_queued);
    wait_for_quiescence();
    CHECK_EQ(slow_latch.arrived.count, 0);
    latch_open(&latch);
    CHECK_FINISHES(waiter, BOBBIN_OK);
    latch_open(&slow_latch);
    verify_and_free_pool(pool);
}
