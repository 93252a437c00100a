/* BOBBIN_REJECT_OVERFLOW. */
#include "composition.h"

static struct spy *create_overflow_spy(void) {
    struct spy *spy = create_spy();
    spy->options.rejection = BOBBIN_REJECT_OVERFLOW;
    return spy;
}

TEST(task_is_queued_past_capacity_under_every_pool_policy) {
    for (int32_t policy = BOBBIN_REJECT_ABORT; policy <= BOBBIN_REJECT_BLOCK; policy++) {
        for (size_t capacity = 0; capacity <= 2; capacity += 2) {
            bobbin_config config = make_sized_config(1, 1, capacity);
            config.rejection = policy;
            config.on_reject = fail_on_reject;
            latch = (struct latch){0};
            start_full_pool(config);
            struct spy *first = submit_spy(create_overflow_spy());
            struct spy *second = submit_spy(create_overflow_spy());
            CHECK_NOT_STARTED(first);
            CHECK_STAT(queued, capacity + 2);
            CHECK_STAT(rejected, 0);
            CHECK_STAT(discarded, 0);
            open_latch_and_free_pool();
            CHECK_FINISHED(first, BOBBIN_OK);
            CHECK_FINISHED(second, BOBBIN_OK);
            CHECK_EQ(second->run_order, first->run_order + 1);
        }
    }
}

TEST(capacity_is_unchanged_after_overflow_drains) {
    start_full_pool(make_sized_config(1, 1, 2));
    for (int i = 0; i < 5; i++) submit_spy(create_overflow_spy());
    CHECK_OK(bobbin_future_cancel(submit_spy(create_overflow_spy())->future, 0));
    CHECK_STATUS(try_submit_spy(create_spy()), BOBBIN_ERR_FULL);
    latch_release(&latch, 3);
    wait_for_idle();
    wait_for_quiescence();
    start_blocked_spy(create_spy(), NULL);
    submit_default_spy();
    submit_default_spy();
    CHECK_STATUS(try_submit_spy(create_spy()), BOBBIN_ERR_FULL);
    open_latch_and_free_pool();
}

TEST(admit_timeout_is_ignored) {
    start_full_pool(make_sized_config(1, 1, 1));
    struct spy *spy = create_overflow_spy();
    spy->options.admit_timeout_ns = ONE_HOUR_NS;
    submit_spy(spy);
    open_latch_and_free_pool();
}

TEST(full_queue_starts_extra_worker_before_overflowing) {
    pool = create_pool(make_sized_config(1, 2, 0));
    block_workers(pool, &latch, 1);
    CHECK_FINISHES(submit_spy(create_overflow_spy()), BOBBIN_OK);
    open_latch_and_free_pool();
}

static void submit_continuation(void *unused) {
    CHECK_EQ(submit_spy(create_overflow_spy())->run_count, 0);
}

TEST(worker_of_full_pool_does_not_run_task_inline) {
    bobbin_config config = make_sized_config(1, 1, 0);
    config.rejection = BOBBIN_REJECT_BLOCK;
    pool = create_pool(config);
    run_in_pool(submit_continuation, NULL);
    wait_for_idle();
    CHECK_STAT(completed, 2);
    verify_and_free_pool(pool);
}

TEST(unbounded_pool_accepts_option_until_shutdown) {
    pool = create_fixed_pool(1);
    CHECK_FINISHES(submit_spy(create_overflow_spy()), BOBBIN_OK);
    shut_down_pool(NULL);
    CHECK_STATUS(try_submit_spy(create_overflow_spy()), BOBBIN_ERR_SHUTDOWN);
    verify_and_free_pool(pool);
}
