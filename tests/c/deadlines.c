/* Deadlines expire queued tasks and interrupt running tasks. */
#include "fixtures.h"

static struct spy *create_spy_with_deadline(int64_t deadline_ns, bobbin_task_fn action) {
    struct spy *spy = create_spy();
    spy->options.deadline_ns = deadline_ns;
    spy->action = action;
    return spy;
}

TEST(queued_task_expires_while_all_workers_are_busy) {
    start_busy_pool();
    struct spy *long_deadline =
        submit_spy(create_spy_with_deadline(ONE_HOUR_NS, expect_no_interrupt));
    wait_for_quiescence();
    struct spy *short_deadline = create_spy_with_deadline(BOBBIN_MS(20), NULL);
    CHECK_STATUS_AFTER(call_spy_wait(submit_spy(short_deadline)), BOBBIN_ERR_EXPIRED,
                       BOBBIN_MS(20));
    CHECK_FINISHED(short_deadline, BOBBIN_ERR_EXPIRED);
    CHECK_STAT(expired, 1);
    CHECK_STAT(queued, 1);
    CHECK_STAT(scheduled, 0);
    open_latch_and_free_pool();
    CHECK_FINISHED(long_deadline, BOBBIN_OK);
}

TEST(queued_task_expires_while_paused) {
    pool = create_fixed_pool(1);
    CHECK_OK(bobbin_pool_pause(pool));
    struct spy *spy = submit_spy(create_spy_with_deadline(BOBBIN_MS(1), NULL));
    wait_for_idle();
    CHECK_FINISHED(spy, BOBBIN_ERR_EXPIRED);
    verify_and_free_pool(pool);
}

TEST(queued_task_expires_after_shutdown) {
    start_busy_pool();
    struct spy *spy = submit_spy(create_spy_with_deadline(BOBBIN_MS(50), NULL));
    shut_down_pool(NULL);
    CHECK_FINISHES(spy, BOBBIN_ERR_EXPIRED);
    open_latch_and_free_pool();
}

static void block_in_done(void *arg, bobbin_status final_status) { latch_wait(arg); }

TEST(overdue_task_does_not_start_while_expiry_callback_blocks) {
    static struct latch expiry_latch;
    start_busy_pool();
    bobbin_task_options options = make_default_options();
    options.deadline_ns = BOBBIN_MS(5);
    options.done = block_in_done;
    CHECK_OK(bobbin_submit(pool, do_nothing, &expiry_latch, &options, NULL));
    latch_wait_for_arrivals(&expiry_latch, 1);
    struct spy *overdue = submit_spy(create_spy_with_deadline(BOBBIN_MS(1), NULL));
    sleep_ns(BOBBIN_MS(2));
    latch_open(&latch);
    CHECK_FINISHES(overdue, BOBBIN_ERR_EXPIRED);
    latch_open(&expiry_latch);
    verify_and_free_pool(pool);
}

static void poll_until_interrupted(void *unused) { WAIT_UNTIL(bobbin_interrupted()); }

/* A worker may start the task too late on a loaded machine, so the deadline doubles until the task
 * starts. */
static void check_interrupted_at_deadline(bobbin_task_fn action, int64_t delay_ns) {
    for (int64_t deadline_ns = BOBBIN_MS(20);; deadline_ns *= 2) {
        struct spy *spy = create_spy_with_deadline(deadline_ns, action);
        spy->options.delay_ns = delay_ns;
        int64_t submitted_ns = now_ns();
        bobbin_status final_status = call_spy_wait(submit_spy(spy));
        CHECK_GE(now_ns() - submitted_ns, delay_ns + deadline_ns);
        if (final_status == BOBBIN_ERR_EXPIRED) continue;
        CHECK_FINISHED(spy, BOBBIN_ERR_INTERRUPTED);
        return;
    }
}

TEST(deadline_interrupts_running_task_but_not_next_task) {
    pool = create_fixed_pool(1);
    check_interrupted_at_deadline(sleep_until_interrupted, 0);
    check_interrupted_at_deadline(poll_until_interrupted, 0);
    CHECK_FINISHES(submit_spy_with_action(expect_no_interrupt), BOBBIN_OK);
    verify_and_free_pool(pool);
}

TEST(deadline_interrupts_caller_run_task) {
    start_full_pool(make_sized_config(1, 1, 0));
    RECONFIGURE(rejection, BOBBIN_REJECT_CALLER_RUNS);
    check_interrupted_at_deadline(sleep_until_interrupted, 0);
    open_latch_and_free_pool();
}

TEST(deadline_is_relative_to_due_time) {
    pool = create_fixed_pool(1);
    check_interrupted_at_deadline(sleep_until_interrupted, BOBBIN_MS(60));
    verify_and_free_pool(pool);
}

TEST(deadline_of_finished_task_has_no_effect) {
    pool = create_fixed_pool(1);
    call_spy_wait(submit_spy(create_spy_with_deadline(BOBBIN_MS(20), NULL)));
    struct spy *next = start_blocked_spy(create_spy(), expect_no_interrupt);
    sleep_ns(BOBBIN_MS(30));
    open_latch_and_free_pool();
    CHECK_FINISHED(next, BOBBIN_OK);
}

TEST(huge_deadline_neither_overflows_nor_delays_termination) {
    pool = create_fixed_pool(1);
    struct spy *spy = create_spy_with_deadline(BOBBIN_FOREVER - 1, expect_no_interrupt);
    spy->options.delay_ns = BOBBIN_MS(1);
    CHECK_FINISHES(submit_spy(spy), BOBBIN_OK);
    verify_and_free_pool(pool);
}

TEST(nonpositive_deadline_expires_immediately) {
    pool = create_fixed_pool(1);
    CHECK_FINISHES(submit_spy(create_spy_with_deadline(0, NULL)), BOBBIN_ERR_EXPIRED);
    CHECK_FINISHES(submit_spy(create_spy_with_deadline(INT64_MIN, NULL)), BOBBIN_ERR_EXPIRED);
    verify_and_free_pool(pool);
}
