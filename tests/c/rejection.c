/* Rejection policies of a full pool. backpressure.c covers BOBBIN_REJECT_BLOCK. */
#include "fixtures.h"

static const int32_t POLICIES[] = {BOBBIN_REJECT_ABORT, BOBBIN_REJECT_CALLER_RUNS,
                                   BOBBIN_REJECT_DISCARD, BOBBIN_REJECT_DISCARD_OLDEST,
                                   BOBBIN_REJECT_BLOCK};

static void start_with_busy_worker(int32_t policy, size_t capacity) {
    bobbin_config config = make_sized_config(1, 1, capacity);
    config.rejection = policy;
    pool = create_pool(config);
    block_workers(pool, &latch, 1);
}

TEST(abort_returns_full_and_task_can_be_resubmitted) {
    start_full_pool(make_sized_config(1, 1, 1));
    struct spy *spy = create_spy();
    CHECK_STATUS(try_submit_spy(spy), BOBBIN_ERR_FULL);
    CHECK_CONTAINS(bobbin_last_error(), "full");
    CHECK(!spy->future);
    CHECK_STAT(submitted, 2);
    CHECK_STAT(rejected, 1);
    latch_open(&latch);
    wait_for_idle();
    CHECK_FINISHES(submit_spy(spy), BOBBIN_OK);
    verify_and_free_pool(pool);
}

static void expect_two_active(void *unused) {
    CHECK_STAT(active, 2);
    CHECK_STAT(threads, 1);
    CHECK_STAT(queued, 0);
}

TEST(caller_run_task_is_counted_in_statistics) {
    start_with_busy_worker(BOBBIN_REJECT_CALLER_RUNS, 0);
    struct spy *spy = submit_spy_with_action(expect_two_active);
    CHECK_FINISHED(spy, BOBBIN_OK);
    CHECK_EQ(spy->thread, get_thread_id());
    CHECK_EQ(spy->worker, -1);
    CHECK_FINISHED(submit_spy_with_action(fail_task), BOBBIN_ERR_FAILED);
    CHECK_FINISHED(submit_default_spy(), BOBBIN_OK);
    CHECK_STAT(submitted, 4);
    CHECK_STAT(completed, 2);
    CHECK_STAT(failed, 1);
    CHECK_STAT(rejected, 0);
    open_latch_and_free_pool();
}

/* Leaves the pool with one task, which runs on its submitter's thread and blocks on
 * caller_latch. */
static struct blocked_call *start_caller_run(struct spy *spy, struct latch *caller_latch) {
    start_with_busy_worker(BOBBIN_REJECT_CALLER_RUNS, 0);
    spy->latch = caller_latch;
    struct blocked_call *submit = start_blocked_call(call_try_submit_spy, spy);
    latch_wait_for_arrivals(caller_latch, 1);
    latch_open(&latch);
    WAIT_FOR_STAT(pool, completed, 1);
    return submit;
}

TEST(caller_run_task_delays_idle_and_termination_but_uses_no_capacity) {
    static struct latch caller_latch;
    struct blocked_call *submit = start_caller_run(create_spy(), &caller_latch);
    struct blocked_call *idle = start_blocked_call(call_wait_idle, pool);
    struct spy *next = submit_default_spy();
    CHECK_FINISHES(next, BOBBIN_OK);
    CHECK_EQ(next->worker, 0);
    CHECK_OK(bobbin_pool_shutdown(pool));
    struct blocked_call *termination = start_blocked_call(call_await_termination, pool);
    CHECK(is_still_blocked(idle));
    latch_open(&caller_latch);
    CHECK_OK(join_blocked_call(termination));
    CHECK_OK(join_blocked_call(idle));
    CHECK_OK(join_blocked_call(submit));
    verify_and_free_pool(pool);
}

TEST(shutdown_now_interrupts_caller_run_task) {
    static struct latch caller_latch;
    struct spy *spy = create_spy();
    spy->action = sleep_until_interrupted;
    struct blocked_call *submit = start_caller_run(spy, &caller_latch);
    latch_open(&caller_latch);
    CHECK(is_still_blocked(submit));
    CHECK_OK(bobbin_pool_shutdown_now(pool, NULL));
    CHECK_OK(join_blocked_call(submit));
    CHECK_FINISHED(spy, BOBBIN_ERR_INTERRUPTED);
    verify_and_free_pool(pool);
}

TEST(discard_drops_new_task) {
    start_with_busy_worker(BOBBIN_REJECT_DISCARD, 1);
    struct spy *queued = submit_default_spy();
    CHECK_FINISHED(submit_default_spy(), BOBBIN_ERR_DISCARDED);
    CHECK_OK(bobbin_execute(pool, do_nothing, NULL));
    CHECK_STAT(submitted, 4);
    CHECK_STAT(discarded, 2);
    CHECK_STAT(rejected, 0);
    CHECK_STAT(queued, 1);
    open_latch_and_free_pool();
    CHECK_FINISHED(queued, BOBBIN_OK);
}

TEST(discard_oldest_drops_head_and_queues_at_tail) {
    start_with_busy_worker(BOBBIN_REJECT_DISCARD_OLDEST, 3);
    struct spy *spies[10];
    for (int i = 0; i < 10; i++) {
        spies[i] = submit_default_spy();
        if (i < 3) continue;
        CHECK_FINISHED(spies[i - 3], BOBBIN_ERR_DISCARDED);
        CHECK_PENDING(spies[i - 2]);
        CHECK_STAT(queued, 3);
    }
    CHECK_STAT(discarded, 7);
    open_latch_and_free_pool();
    for (int i = 7; i < 10; i++) CHECK_EQ(spies[i]->run_order, i - 6);
}

TEST(discard_oldest_drops_lowest_priority_first) {
    start_with_busy_worker(BOBBIN_REJECT_DISCARD_OLDEST, 3);
    struct spy *high = submit_spy_with_priority(BOBBIN_PRIORITY_HIGH);
    struct spy *normal = submit_default_spy();
    struct spy *low = submit_spy_with_priority(BOBBIN_PRIORITY_LOW);

    struct spy *second_low = submit_spy_with_priority(BOBBIN_PRIORITY_LOW);
    CHECK_FINISHED(low, BOBBIN_ERR_DISCARDED);
    submit_spy_with_priority(BOBBIN_PRIORITY_HIGH);
    CHECK_FINISHED(second_low, BOBBIN_ERR_DISCARDED);
    CHECK_FINISHED(submit_spy_with_priority(BOBBIN_PRIORITY_LOW), BOBBIN_ERR_DISCARDED);
    CHECK_PENDING(normal);
    submit_spy_with_priority(BOBBIN_PRIORITY_HIGH);
    CHECK_FINISHED(normal, BOBBIN_ERR_DISCARDED);
    CHECK_FINISHED(submit_default_spy(), BOBBIN_ERR_DISCARDED);
    CHECK_PENDING(high);
    submit_spy_with_priority(BOBBIN_PRIORITY_HIGH);
    CHECK_FINISHED(high, BOBBIN_ERR_DISCARDED);
    CHECK_STAT(queued, 3);
    open_latch_and_free_pool();
}

TEST(discard_oldest_with_zero_capacity_drops_new_task) {
    start_with_busy_worker(BOBBIN_REJECT_DISCARD_OLDEST, 0);
    CHECK_FINISHED(submit_default_spy(), BOBBIN_ERR_DISCARDED);
    open_latch_and_free_pool();
}

TEST(discard_oldest_keeps_task_handed_off_to_worker) {
    bobbin_config config = make_sized_config(1, 1, 0);
    config.rejection = BOBBIN_REJECT_DISCARD_OLDEST;
    config.on_thread_start = block_thread_start;
    pool = create_pool(config);
    CHECK_OK(bobbin_pool_prestart(pool));
    struct spy *handed_off = submit_default_spy();
    CHECK_FINISHED(submit_default_spy(), BOBBIN_ERR_DISCARDED);
    open_latch_and_free_pool();
    CHECK_FINISHED(handed_off, BOBBIN_OK);
}

TEST(discard_oldest_skips_cancelled_task) {
    start_with_busy_worker(BOBBIN_REJECT_DISCARD_OLDEST, 2);
    struct spy *cancelled = submit_default_spy(), *oldest = submit_default_spy();
    CHECK_OK(bobbin_future_cancel(cancelled->future, 0));
    struct spy *kept = submit_default_spy();
    CHECK_PENDING(oldest);
    submit_default_spy();
    CHECK_FINISHED(oldest, BOBBIN_ERR_DISCARDED);
    CHECK_STAT(queued, 2);
    CHECK_STAT(discarded, 1);
    open_latch_and_free_pool();
    CHECK_FINISHED(kept, BOBBIN_OK);
}

static bobbin_status try_submit_with_policy(struct spy *spy, int32_t policy) {
    spy->options.rejection = policy;
    return try_submit_spy(spy);
}

TEST(task_policy_overrides_pool_policy) {
    start_with_busy_worker(BOBBIN_REJECT_BLOCK, 1);
    struct spy *oldest = submit_default_spy(), *discarded_spy = create_spy(),
               *caller_run = create_spy();
    CHECK_STATUS(try_submit_with_policy(create_spy(), BOBBIN_REJECT_ABORT), BOBBIN_ERR_FULL);
    CHECK_OK(try_submit_with_policy(discarded_spy, BOBBIN_REJECT_DISCARD));
    CHECK_FINISHED(discarded_spy, BOBBIN_ERR_DISCARDED);
    CHECK_OK(try_submit_with_policy(caller_run, BOBBIN_REJECT_CALLER_RUNS));
    CHECK_FINISHED(caller_run, BOBBIN_OK);
    CHECK_PENDING(oldest);
    CHECK_OK(try_submit_with_policy(create_spy(), BOBBIN_REJECT_DISCARD_OLDEST));
    CHECK_FINISHED(oldest, BOBBIN_ERR_DISCARDED);
    open_latch_and_free_pool();
}

static struct {
    int32_t policy;
    int call_count;
    bobbin_task_fn fn;
    void *arg;
    int thread;
    bobbin_task_fn action;
} reject_hook;

static int32_t choose_policy(void *context, bobbin_task_fn fn, void *arg) {
    CHECK(context == &reject_hook && bobbin_task_context() == &reject_hook);
    reject_hook.call_count++;
    reject_hook.fn = fn;
    reject_hook.arg = arg;
    reject_hook.thread = get_thread_id();
    if (reject_hook.action) reject_hook.action(NULL);
    return reject_hook.policy;
}

static void start_full_pool_with_reject_hook(void) {
    bobbin_config config = make_sized_config(1, 2, 1);
    config.context = &reject_hook;
    config.on_reject = choose_policy;
    start_full_pool(config);
    CHECK_EQ(reject_hook.call_count, 0);
}

TEST(on_reject_is_called_once_per_task) {
    start_full_pool_with_reject_hook();
    atomic_int run_count = 0;
    reject_hook.policy = BOBBIN_REJECT_ABORT;
    CHECK_STATUS(bobbin_execute(pool, increment_atomic, &run_count), BOBBIN_ERR_FULL);
    CHECK(reject_hook.fn == increment_atomic && reject_hook.arg == &run_count &&
          reject_hook.thread == get_thread_id());
    reject_hook.policy = BOBBIN_REJECT_CALLER_RUNS;
    CHECK_FINISHED(submit_default_spy(), BOBBIN_OK);
    reject_hook.policy = BOBBIN_REJECT_DISCARD;
    CHECK_FINISHED(submit_default_spy(), BOBBIN_ERR_DISCARDED);
    reject_hook.policy = BOBBIN_REJECT_DISCARD_OLDEST;
    CHECK_PENDING(submit_default_spy());
    reject_hook.policy = BOBBIN_REJECT_BLOCK;
    struct blocked_call *submit = start_blocked_call(call_try_submit_spy, create_spy());
    latch_open(&latch);
    CHECK_OK(join_blocked_call(submit));
    CHECK_EQ(reject_hook.call_count, 5);
    CHECK_STAT(discarded, 2);
    verify_and_free_pool(pool);
    CHECK_EQ(run_count, 0);
}

TEST(invalid_on_reject_result_rejects_task) {
    start_full_pool_with_reject_hook();
    reject_hook.policy = 99;
    CHECK_INVALID(try_submit_spy(create_spy()), "on_reject");
    open_latch_and_free_pool();
}

TEST(task_policy_overrides_on_reject) {
    start_full_pool_with_reject_hook();
    reject_hook.policy = BOBBIN_REJECT_DISCARD;
    CHECK_STATUS(try_submit_with_policy(create_spy(), BOBBIN_REJECT_ABORT), BOBBIN_ERR_FULL);
    CHECK_EQ(reject_hook.call_count, 0);
    open_latch_and_free_pool();
}

TEST(shutdown_during_on_reject_rejects_task) {
    reject_hook.action = shut_down_pool;
    for (size_t i = 1; i < COUNT_OF(POLICIES); i++) {
        reject_hook.call_count = 0;
        reject_hook.policy = POLICIES[i];
        start_full_pool_with_reject_hook();
        CHECK_STATUS(try_submit_spy(create_spy()), BOBBIN_ERR_SHUTDOWN);
        CHECK_STAT(discarded, 0);
        open_latch_and_free_pool();
        latch = (struct latch){0};
    }
}

TEST(every_policy_rejects_after_shutdown) {
    start_full_pool_with_reject_hook();
    CHECK_OK(bobbin_pool_shutdown(pool));
    for (size_t i = 0; i < COUNT_OF(POLICIES); i++)
        CHECK_STATUS(try_submit_with_policy(create_spy(), POLICIES[i]), BOBBIN_ERR_SHUTDOWN);
    CHECK_STATUS(bobbin_execute(pool, do_nothing, NULL), BOBBIN_ERR_SHUTDOWN);
    CHECK_EQ(reject_hook.call_count, 0);
    CHECK_STAT(rejected, COUNT_OF(POLICIES) + 1);
    CHECK_STAT(queued, 1);
    open_latch_and_free_pool();
}
