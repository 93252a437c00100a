/* User code that blocks after a task expires must not delay timers while a worker is free. */
#include "fixtures.h"

static struct latch callback_latch;

/* Releases the workers, and checks that each kind of timer fires while callback_latch is closed. */
static void check_timers_fire(void) {
    latch_open(&latch);
    CHECK_FINISHES(submit_delayed_spy(BOBBIN_MS(1)), BOBBIN_OK);

    struct spy *periodic = create_spy();
    periodic->options.period_ns = BOBBIN_MS(1);
    submit_spy(periodic);
    WAIT_UNTIL(periodic->run_count >= 3);

    /* Expires if it starts late, and is interrupted otherwise. */
    struct spy *sleeper = create_spy();
    sleeper->action = sleep_until_interrupted;
    sleeper->options.deadline_ns = BOBBIN_MS(20);
    bobbin_status status = call_spy_wait(submit_spy(sleeper));
    CHECK_STATUS(status, sleeper->run_count ? BOBBIN_ERR_INTERRUPTED : BOBBIN_ERR_EXPIRED);

    latch_open(&callback_latch);
    verify_and_free_pool(pool);
}

TEST(blocked_done_does_not_delay_timers) {
    start_busy_pool();
    block_expiry_callback(&callback_latch);
    check_timers_fire();
}

static void block_in_done(void *unused, bobbin_status final_status) { latch_wait(&callback_latch); }

TEST(several_blocked_done_callbacks_do_not_delay_timers) {
    pool = create_fixed_pool(4);
    block_workers(pool, &latch, 4);
    for (int i = 0; i < 3; i++) submit_expiring_task(block_in_done, NULL);
    latch_wait_for_arrivals(&callback_latch, 1);
    latch_open(&latch);
    latch_wait_for_arrivals(&callback_latch, 3);
    check_timers_fire();
}

static void block_on_unrun(void *context, bobbin_task_fn fn, void *arg,
                           bobbin_status final_status) {
    if (arg == &callback_latch) latch_wait(&callback_latch);
}

TEST(blocked_on_unrun_does_not_delay_timers) {
    bobbin_config config = make_sized_config(1, 1, BOBBIN_UNBOUNDED);
    config.on_unrun = block_on_unrun;
    pool = create_pool(config);
    block_workers(pool, &latch, 1);
    submit_expiring_task(NULL, &callback_latch);
    latch_wait_for_arrivals(&callback_latch, 1);
    check_timers_fire();
}

static struct counter resubmit_counter;

static void resubmit_blocking_task(void *unused, bobbin_status final_status) {
    counter_add(&resubmit_counter, 1);
    CHECK_OK(bobbin_execute(pool, latch_wait, &callback_latch));
}

TEST(done_that_resubmits_to_full_blocking_pool_does_not_delay_timers) {
    bobbin_config config = make_sized_config(2, 2, 1);
    config.rejection = BOBBIN_REJECT_BLOCK;
    pool = create_pool(config);
    block_workers(pool, &latch, 2);
    /* The expired task uses the only queue slot until its `done` returns. */
    submit_expiring_task(resubmit_blocking_task, NULL);
    counter_wait(&resubmit_counter, 1);
    wait_for_quiescence();
    RECONFIGURE(queue_capacity, 8);
    check_timers_fire();
}

static void wait_for_delayed_task(void *unused) {
    CHECK_FINISHES(submit_delayed_spy(BOBBIN_MS(1)), BOBBIN_OK);
}

static void resubmit_waiting_task(void *waiting, bobbin_status final_status) {
    counter_add(&resubmit_counter, 1);
    submit_spy(waiting);
}

TEST(task_resubmitted_by_done_to_full_blocking_pool_can_wait_for_delayed_task) {
    bobbin_config config = make_sized_config(1, 1, 1);
    config.rejection = BOBBIN_REJECT_BLOCK;
    pool = create_pool(config);
    block_workers(pool, &latch, 1);
    struct spy *waiting = create_spy();
    waiting->action = wait_for_delayed_task;
    submit_expiring_task(resubmit_waiting_task, waiting);
    counter_wait(&resubmit_counter, 1);
    wait_for_quiescence();
    latch_open(&latch);
    wait_for_idle();
    CHECK_FINISHED(waiting, BOBBIN_OK);
    verify_and_free_pool(pool);
}
