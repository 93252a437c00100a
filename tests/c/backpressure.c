/* Submits that block for capacity, and the events that must wake them. */
#include "fixtures.h"

static void start_full_blocking_pool(int32_t threads, size_t capacity) {
    bobbin_config config = make_sized_config(threads, threads, capacity);
    config.rejection = BOBBIN_REJECT_BLOCK;
    start_full_pool(config);
}

static struct spy *create_spy_with_admit_timeout(int64_t admit_timeout_ns, int32_t policy) {
    struct spy *spy = create_spy();
    spy->options.admit_timeout_ns = admit_timeout_ns;
    spy->options.rejection = policy;
    return spy;
}

static struct blocked_call *start_blocked_submit(void) {
    struct spy *spy = create_spy();
    spy->latch = &latch;
    return start_blocked_call(call_try_submit_spy, spy);
}

TEST(submit_to_full_pool_fails_times_out_or_blocks_as_configured) {
    start_full_blocking_pool(1, 8);
    CHECK_STATUS(try_submit_spy(create_spy_with_admit_timeout(0, BOBBIN_REJECT_ABORT)),
                 BOBBIN_ERR_FULL);
    CHECK_STATUS(try_submit_spy(create_spy_with_admit_timeout(INT64_MIN, BOBBIN_REJECT_ABORT)),
                 BOBBIN_ERR_FULL);
    CHECK_STATUS_AFTER(
        try_submit_spy(create_spy_with_admit_timeout(BOBBIN_MS(20), BOBBIN_REJECT_ABORT)),
        BOBBIN_ERR_FULL, BOBBIN_MS(20));
    struct blocked_call *submit = start_blocked_submit();
    check_no_wakeups();
    CHECK_STAT(submitted, 9);
    latch_release(&latch, 1);
    CHECK_OK(join_blocked_call(submit));
    CHECK_STAT(rejected, 3);
    open_latch_and_free_pool();
}

TEST(rejection_policy_applies_after_admit_timeout) {
    start_full_pool(make_sized_config(1, 1, 1));
    struct spy *discarded = create_spy_with_admit_timeout(BOBBIN_MS(10), BOBBIN_REJECT_DISCARD);
    CHECK_STATUS_AFTER(try_submit_spy(discarded), BOBBIN_OK, BOBBIN_MS(10));
    CHECK_FINISHED(discarded, BOBBIN_ERR_DISCARDED);
    struct spy *caller_run =
        create_spy_with_admit_timeout(BOBBIN_MS(10), BOBBIN_REJECT_CALLER_RUNS);
    CHECK_STATUS_AFTER(try_submit_spy(caller_run), BOBBIN_OK, BOBBIN_MS(10));
    CHECK_EQ(caller_run->thread, get_thread_id());
    open_latch_and_free_pool();
}

TEST(capacity_freed_within_admit_timeout_admits_task) {
    start_full_pool(make_sized_config(1, 1, 0));
    struct spy *spy = create_spy_with_admit_timeout(BOBBIN_FOREVER - 1, BOBBIN_REJECT_DISCARD);
    struct blocked_call *submit = start_blocked_call(call_try_submit_spy, spy);
    latch_open(&latch);
    CHECK_OK(join_blocked_call(submit));
    CHECK_FINISHES(spy, BOBBIN_OK);
    verify_and_free_pool(pool);
}

/* Deferring the wake-up until the queue is half empty would leave submitters blocked despite free
 * capacity. */
static void check_each_finished_task_admits_one(size_t capacity) {
    enum { SUBMITTER_COUNT = 4 };
    start_full_blocking_pool(2, capacity);
    struct blocked_call *submits[SUBMITTER_COUNT];
    for (int i = 0; i < SUBMITTER_COUNT; i++) submits[i] = start_blocked_submit();
    for (size_t admitted = 1; admitted <= SUBMITTER_COUNT; admitted++) {
        latch_release(&latch, 1);
        WAIT_FOR_STAT(pool, submitted, 2 + capacity + admitted);
        wait_for_quiescence();
        CHECK_STAT(submitted, 2 + capacity + admitted);
    }
    for (int i = 0; i < SUBMITTER_COUNT; i++) CHECK_OK(join_blocked_call(submits[i]));
    open_latch_and_free_pool();
}

TEST(each_finished_task_admits_one_submitter) { check_each_finished_task_admits_one(1024); }
TEST(each_finished_task_admits_one_direct_handoff) { check_each_finished_task_admits_one(0); }

static void check_all_submitters_wake(bobbin_task_fn trigger, bobbin_status expected) {
    struct blocked_call *submits[3];
    for (size_t i = 0; i < COUNT_OF(submits); i++) submits[i] = start_blocked_submit();
    trigger(NULL);
    for (size_t i = 0; i < COUNT_OF(submits); i++)
        CHECK_STATUS(join_blocked_call(submits[i]), expected);
    CHECK_STAT(rejected, expected == BOBBIN_OK ? 0 : COUNT_OF(submits));
    open_latch_and_free_pool();
}

static void raise_capacity(void *unused) { RECONFIGURE(queue_capacity, 4); }
static void raise_max_threads(void *unused) { RECONFIGURE(max_threads, 4); }
static void resume_pool(void *unused) { CHECK_OK(bobbin_pool_resume(pool)); }

TEST(shutdown_wakes_submitters) {
    start_full_blocking_pool(1, 1);
    check_all_submitters_wake(shut_down_pool, BOBBIN_ERR_SHUTDOWN);
}

TEST(shutdown_now_wakes_submitters) {
    start_full_blocking_pool(1, 1);
    check_all_submitters_wake(shut_down_pool_now, BOBBIN_ERR_SHUTDOWN);
}

TEST(raising_queue_capacity_wakes_submitters) {
    start_full_blocking_pool(1, 1);
    check_all_submitters_wake(raise_capacity, BOBBIN_OK);
}

TEST(raising_max_threads_wakes_submitters) {
    start_full_blocking_pool(1, 1);
    check_all_submitters_wake(raise_max_threads, BOBBIN_OK);
}

TEST(resume_wakes_submitters) {
    bobbin_config config = make_sized_config(0, 3, 0);
    config.rejection = BOBBIN_REJECT_BLOCK;
    pool = create_pool(config);
    CHECK_OK(bobbin_pool_pause(pool));
    check_all_submitters_wake(resume_pool, BOBBIN_OK);
}

TEST(cancel_wakes_submitter) {
    start_full_blocking_pool(1, 0);
    RECONFIGURE(queue_capacity, 1);
    struct spy *queued = submit_default_spy();
    struct blocked_call *submit = start_blocked_submit();
    CHECK_OK(bobbin_future_cancel(queued->future, 0));
    CHECK_OK(join_blocked_call(submit));
    open_latch_and_free_pool();
}

TEST(expiry_wakes_submitter) {
    start_full_blocking_pool(1, 0);
    RECONFIGURE(queue_capacity, 1);
    struct spy *queued = create_spy();
    queued->options.deadline_ns = BOBBIN_MS(30);
    submit_spy(queued);
    submit_default_spy();
    CHECK_FINISHES(queued, BOBBIN_ERR_EXPIRED);
    open_latch_and_free_pool();
}

static void submit_to_own_full_pool(void *unused) {
    struct spy *queued = submit_default_spy(), *overflow = submit_default_spy();
    CHECK_FINISHED(overflow, BOBBIN_OK);
    CHECK_EQ(overflow->thread, get_thread_id());
    CHECK_EQ(overflow->worker, 0);
    CHECK_PENDING(queued);

    struct spy *untimed = create_spy_with_admit_timeout(BOBBIN_FOREVER, BOBBIN_REJECT_ABORT);
    CHECK_FINISHED(submit_spy(untimed), BOBBIN_OK);
}

TEST(blocking_submit_from_own_worker_runs_task_inline) {
    bobbin_config config = make_sized_config(1, 1, 1);
    config.rejection = BOBBIN_REJECT_BLOCK;
    pool = create_pool(config);
    run_in_pool(submit_to_own_full_pool, NULL);
    verify_and_free_pool(pool);
}

static void submit_from_other_pool(void *spy) { submit_spy(spy); }

TEST(blocking_submit_from_other_pool_blocks) {
    start_full_blocking_pool(1, 0);
    bobbin_pool *other = create_fixed_pool(1);
    struct spy *spy = create_spy();
    CHECK_OK(bobbin_execute(other, submit_from_other_pool, spy));
    wait_for_quiescence();
    CHECK_EQ(spy->run_count, 0);
    latch_open(&latch);
    verify_and_free_pool(other);
    CHECK_FINISHES(spy, BOBBIN_OK);
    verify_and_free_pool(pool);
}

TEST(retry_policy_timeout_is_not_counted_as_rejected) {
    start_full_blocking_pool(1, 1);
    struct spy *spy = create_spy_with_admit_timeout(BOBBIN_MS(5), BOBBIN_REJECT_RETRY);
    CHECK_STATUS_AFTER(try_submit_spy(spy), BOBBIN_ERR_FULL, BOBBIN_MS(5));
    CHECK_STAT(rejected, 0);
    shut_down_pool(NULL);
    CHECK_STATUS(try_submit_spy(spy), BOBBIN_ERR_SHUTDOWN);
    CHECK_STAT(rejected, 1);
    open_latch_and_free_pool();
}
