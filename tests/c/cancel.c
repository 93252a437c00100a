/* Cancellation of a task before it starts, and interruption after it starts. */
#include "fixtures.h"

static void interrupt_spy(struct spy *spy) {
    CHECK_STATUS(bobbin_future_cancel(spy->future, 1), BOBBIN_ERR_STARTED);
}

TEST(cancel_finishes_queued_task_synchronously_and_other_tasks_run) {
    start_busy_pool();
    struct spy *before = submit_default_spy(), *target = submit_default_spy();
    struct spy *after = submit_spy_with_action(expect_no_interrupt);
    struct blocked_call *waiter = start_blocked_call(call_spy_wait, target);
    CHECK_OK(bobbin_future_cancel(target->future, 1));
    CHECK_FINISHED(target, BOBBIN_ERR_CANCELLED);
    CHECK_STATUS(join_blocked_call(waiter), BOBBIN_ERR_CANCELLED);
    CHECK_STAT(queued, 2);
    CHECK_STAT(cancelled, 1);
    CHECK_STATUS(bobbin_future_cancel(target->future, 1), BOBBIN_ERR_STARTED);
    CHECK_STAT(cancelled, 1);
    open_latch_and_free_pool();
    CHECK_FINISHED(target, BOBBIN_ERR_CANCELLED);
    CHECK_EQ(before->run_order, 1);
    CHECK_EQ(after->run_order, 2);
}

TEST(cancel_releases_capacity_immediately_and_once) {
    start_full_pool(make_sized_config(1, 1, 1));
    RECONFIGURE(queue_capacity, 2);
    for (int i = 0; i < 3000; i++) {
        struct spy *spy = submit_default_spy();
        CHECK_STATUS(bobbin_execute(pool, do_nothing, NULL), BOBBIN_ERR_FULL);
        CHECK_OK(bobbin_future_cancel(spy->future, 0));
    }
    latch_release(&latch, 2);
    wait_for_idle();
    block_workers(pool, &latch, 1);
    submit_default_spy();
    submit_default_spy();
    CHECK_STATUS(bobbin_execute(pool, do_nothing, NULL), BOBBIN_ERR_FULL);
    open_latch_and_free_pool();
}

TEST(queue_of_cancelled_tasks_is_idle) {
    pool = create_fixed_pool(1);
    CHECK_OK(bobbin_pool_pause(pool));
    for (int i = 0; i < 10; i++) CHECK_OK(bobbin_future_cancel(submit_default_spy()->future, 0));
    CHECK_OK(bobbin_pool_wait_idle(pool, 0));
    verify_and_free_pool(pool);
}

TEST(cancel_without_interrupt_does_not_affect_running_task) {
    pool = create_fixed_pool(1);
    struct spy *running = start_blocked_spy(create_spy(), expect_no_interrupt);
    CHECK_STATUS(bobbin_future_cancel(running->future, 0), BOBBIN_ERR_STARTED);
    open_latch_and_free_pool();
    CHECK_FINISHED(running, BOBBIN_OK);
}

static void expect_persistent_interrupt(void *unused) {
    CHECK(bobbin_interrupted());
    CHECK(bobbin_interrupted());
    sleep_until_interrupted(NULL);
}

TEST(interrupt_persists_and_affects_only_its_task) {
    pool = create_fixed_pool(2);
    struct spy *target = start_blocked_spy(create_spy(), expect_persistent_interrupt);
    struct spy *concurrent = start_blocked_spy(create_spy(), expect_no_interrupt);
    struct spy *next = submit_spy_with_action(expect_no_interrupt);
    interrupt_spy(target);
    CHECK_PENDING(target);
    latch_release(&latch, 1);
    CHECK_FINISHES(next, BOBBIN_OK);
    CHECK_EQ(next->worker, target->worker);
    CHECK_FINISHED(target, BOBBIN_ERR_INTERRUPTED);
    CHECK_STAT(interrupted, 1);
    open_latch_and_free_pool();
    CHECK_FINISHED(concurrent, BOBBIN_OK);
}

TEST(interrupt_of_finished_task_does_not_affect_next_task) {
    pool = create_fixed_pool(1);
    struct spy *finished = submit_default_spy();
    start_blocked_spy(create_spy(), expect_no_interrupt);
    interrupt_spy(finished);
    open_latch_and_free_pool();
    CHECK_FINISHED(finished, BOBBIN_OK);
}

static void observe_interrupt_then_fail(void *unused) {
    expect_interrupt(NULL);
    fail_task(NULL);
}

static void fail_then_observe_interrupt(void *unused) {
    fail_task(NULL);
    expect_interrupt(NULL);
}

static void check_status_after_interrupt(bobbin_task_fn action, bobbin_status final_status) {
    pool = create_fixed_pool(1);
    struct spy *spy = start_blocked_spy(create_spy(), action);
    interrupt_spy(spy);
    open_latch_and_free_pool();
    CHECK_FINISHED(spy, final_status);
}

TEST(task_that_never_observes_interrupt_succeeds) { check_status_after_interrupt(NULL, BOBBIN_OK); }
TEST(failure_after_interrupt_takes_precedence) {
    check_status_after_interrupt(observe_interrupt_then_fail, BOBBIN_ERR_FAILED);
}
TEST(failure_before_interrupt_takes_precedence) {
    check_status_after_interrupt(fail_then_observe_interrupt, BOBBIN_ERR_FAILED);
}

TEST(interrupt_wakes_only_its_sleeping_task) {
    pool = create_fixed_pool(2);
    struct spy *first = submit_spy_with_action(sleep_until_interrupted);
    struct spy *second = submit_spy_with_action(sleep_until_interrupted);
    wait_for_quiescence();
    interrupt_spy(second);
    CHECK_FINISHES(second, BOBBIN_ERR_INTERRUPTED);
    shut_down_pool(NULL);
    wait_for_quiescence();
    CHECK_PENDING(first);
    shut_down_pool_now(NULL);
    CHECK_FINISHES(first, BOBBIN_ERR_INTERRUPTED);
    verify_and_free_pool(pool);
}

static void sleep_full_duration(void *unused) {
    CHECK_STATUS_AFTER(bobbin_sleep(BOBBIN_MS(30)), BOBBIN_OK, BOBBIN_MS(30));
    CHECK_OK(bobbin_sleep(INT64_MIN));
}

TEST(reconfigure_and_shutdown_do_not_shorten_sleep) {
    pool = create_fixed_pool(1);
    struct spy *sleeper = submit_spy_with_action(sleep_full_duration);
    wait_for_quiescence();
    RECONFIGURE(keep_alive_ns, 1);
    verify_and_free_pool(pool);
    CHECK_FINISHED(sleeper, BOBBIN_OK);
}

static int pipe_fds[2];

static void read_byte(void *unused) {
    char byte;
    CHECK_EQ(read(pipe_fds[0], &byte, 1), 1);
}

TEST(interrupt_does_not_abort_system_call) {
    create_pipe(pipe_fds);
    pool = create_fixed_pool(1);
    struct spy *reader = submit_spy_with_action(read_byte);
    wait_for_quiescence();
    interrupt_spy(reader);
    shut_down_pool_now(NULL);
    wait_for_quiescence();
    CHECK_EQ(write(pipe_fds[1], "x", 1), 1);
    CHECK_FINISHES(reader, BOBBIN_OK);
    verify_and_free_pool(pool);
}

static struct spy *awaited;

static void wait_for_awaited_spy(void *unused) { CHECK_FINISHES(awaited, BOBBIN_OK); }

TEST(interrupt_does_not_abort_future_wait) {
    pool = create_fixed_pool(2);
    awaited = start_blocked_spy(create_spy(), expect_no_interrupt);
    struct spy *waiter = submit_spy_with_action(wait_for_awaited_spy);
    wait_for_quiescence();
    interrupt_spy(waiter);
    wait_for_quiescence();
    CHECK_PENDING(waiter);
    open_latch_and_free_pool();
    CHECK_FINISHED(waiter, BOBBIN_OK);
}

TEST(many_cancels_preserve_order_of_remaining_tasks) {
    enum { COUNT = 4000, KEEP_INTERVAL = 5 };
    static struct spy *spies[COUNT];
    start_busy_pool();
    for (int i = 0; i < COUNT; i++)
        spies[i] =
            submit_spy_with_priority(i < COUNT / 2 ? BOBBIN_PRIORITY_HIGH : BOBBIN_PRIORITY_NORMAL);
    for (int i = 0, queued = COUNT; i < COUNT; i++) {
        if (i % KEEP_INTERVAL == 0) continue;
        CHECK_OK(bobbin_future_cancel(spies[i]->future, 0));
        queued--;
        CHECK_STAT(queued, queued);
    }
    open_latch_and_free_pool();
    for (int i = 0; i < COUNT; i++)
        CHECK_EQ(spies[i]->run_order, i % KEEP_INTERVAL ? 0 : i / KEEP_INTERVAL + 1);
}

TEST(first_task_of_starting_worker_can_be_cancelled) {
    bobbin_config config = make_sized_config(1, 1, 4);
    config.on_thread_start = block_thread_start;
    pool = create_pool(config);
    struct spy *carried = submit_default_spy(), *queued = submit_default_spy();
    CHECK_OK(bobbin_future_cancel(carried->future, 0));
    CHECK_FINISHED(carried, BOBBIN_ERR_CANCELLED);
    CHECK_STAT(queued, 1);
    CHECK_STAT(active, 0);
    open_latch_and_free_pool();
    CHECK_FINISHED(queued, BOBBIN_OK);
}

static void observe_interrupt_and_fail_in_done(void *arg, bobbin_status final_status) {
    observe_interrupt_then_fail(NULL);
}

TEST(done_callback_cannot_change_final_status) {
    pool = create_fixed_pool(1);
    bobbin_task_options options = make_default_options();
    options.done = observe_interrupt_and_fail_in_done;
    bobbin_future *future;
    CHECK_OK(bobbin_submit(pool, latch_wait, &latch, &options, &future));
    latch_wait_for_arrivals(&latch, 1);
    CHECK_STATUS(bobbin_future_cancel(future, 1), BOBBIN_ERR_STARTED);
    open_latch_and_free_pool();
    CHECK_OK(bobbin_future_wait(future, 0));
    CHECK_EQ(bobbin_future_code(future), 0);
    bobbin_future_free(future);
}
