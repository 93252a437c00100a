/* Waiting on and cancelling a group of tasks. */

#include "fixtures.h"

static bobbin_group *group;

static struct spy *create_member(bobbin_task_fn action) {
    if (!group) CHECK_OK(bobbin_group_new(&group));
    struct spy *spy = create_spy();
    spy->options.group = group;
    spy->action = action;
    return spy;
}

static struct spy *add_member(bobbin_task_fn action) { return submit_spy(create_member(action)); }

static void free_pool_and_group(void) {
    open_latch_and_free_pool();
    bobbin_group_free(group);
}

TEST(wait_on_empty_group_returns_ok) {
    CHECK_OK(bobbin_group_new(&group));
    CHECK_OK(bobbin_group_wait(group, 0));
    CHECK_OK(call_group_wait(group));
    bobbin_group_free(group);
}

TEST(wait_covers_only_members) {
    pool = create_fixed_pool(2);
    struct spy *member = start_blocked_spy(create_member(NULL), NULL);
    block_workers(pool, &latch, 1);
    CHECK_STATUS(bobbin_group_wait(group, INT64_MIN), BOBBIN_ERR_TIMEOUT);
    CHECK_STATUS_AFTER(bobbin_group_wait(group, BOBBIN_MS(20)), BOBBIN_ERR_TIMEOUT, BOBBIN_MS(20));
    latch_release(&latch, 1);
    CHECK_OK(call_group_wait(group));
    CHECK_EQ(member->done_count, 1);
    free_pool_and_group();
}

static void add_blocking_member(void *unused) {
    struct spy *late = create_member(NULL);
    late->latch = &latch;
    submit_spy(late);
}

TEST(wait_covers_members_added_during_wait) {
    pool = create_fixed_pool(1);
    start_blocked_spy(create_member(NULL), add_blocking_member);
    struct blocked_call *waiter = start_blocked_call(call_group_wait, group);
    latch_release(&latch, 1);
    latch_wait_for_arrivals(&latch, 2);
    CHECK(is_still_blocked(waiter));
    latch_open(&latch);
    CHECK_OK(join_blocked_call(waiter));
    free_pool_and_group();
}

TEST(failure_cancels_no_member_and_is_reported_once) {
    pool = create_fixed_pool(1);
    add_member(NULL);
    add_member(fail_task);
    start_blocked_spy(create_member(NULL), expect_no_interrupt);
    CHECK_OK(bobbin_future_cancel(add_member(NULL)->future, 0));
    struct spy *last = add_member(NULL);
    CHECK_STATUS(bobbin_group_wait(group, BOBBIN_MS(1)), BOBBIN_ERR_TIMEOUT);
    latch_open(&latch);
    CHECK_STATUS(call_group_wait(group), BOBBIN_ERR_FAILED);
    CHECK_FINISHES(last, BOBBIN_OK);
    add_member(NULL);
    CHECK_OK(call_group_wait(group));
    free_pool_and_group();
}

TEST(all_waiters_receive_same_status) {
    pool = create_fixed_pool(1);
    start_blocked_spy(create_member(NULL), fail_task);
    struct blocked_call *waiters[4];
    for (int i = 0; i < 4; i++) waiters[i] = start_blocked_call(call_group_wait, group);
    latch_open(&latch);
    for (int i = 0; i < 4; i++) CHECK_STATUS(join_blocked_call(waiters[i]), BOBBIN_ERR_FAILED);
    free_pool_and_group();
}

static void expect_group_failure(void *unused) {
    CHECK_STATUS(call_group_wait(group), BOBBIN_ERR_FAILED);
}

TEST(waiter_that_wakes_in_later_generation_receives_its_own_status) {
    pool = create_fixed_pool(1);
    start_blocked_spy(create_member(NULL), fail_task);
    pthread_t waiter = start_thread(expect_group_failure, NULL);
    wait_for_quiescence();
    suspend_thread(waiter);

    latch_open(&latch);
    expect_group_failure(NULL);
    add_member(NULL);
    CHECK_OK(call_group_wait(group));
    resume_thread(waiter);
    join_thread(waiter);
    free_pool_and_group();
}

TEST(failure_is_retained_while_group_is_empty) {
    pool = create_fixed_pool(1);
    add_member(fail_task);
    wait_for_idle();
    add_member(NULL);
    wait_for_idle();
    CHECK_STATUS(bobbin_group_wait(group, 0), BOBBIN_ERR_FAILED);
    CHECK_OK(bobbin_group_wait(group, 0));
    free_pool_and_group();
}

TEST(discarded_task_is_member_but_rejected_task_is_not) {
    start_full_pool(make_sized_config(1, 1, 0));
    CHECK_STATUS(try_submit_spy(create_member(NULL)), BOBBIN_ERR_FULL);
    CHECK_OK(bobbin_group_wait(group, 0));
    RECONFIGURE(rejection, BOBBIN_REJECT_DISCARD);
    add_member(NULL);
    CHECK_STATUS(bobbin_group_wait(group, 0), BOBBIN_ERR_DISCARDED);
    free_pool_and_group();
}

TEST(cancel_applies_to_queued_delayed_and_new_members_until_wait_returns) {
    pool = create_fixed_pool(1);
    struct spy *running = start_blocked_spy(create_member(NULL), expect_no_interrupt);
    struct spy *queued = add_member(NULL), *non_member = submit_default_spy(),
               *delayed = create_member(NULL);
    delayed->options.delay_ns = ONE_HOUR_NS;
    submit_spy(delayed);

    CHECK_OK(bobbin_group_cancel(group, 0));
    CHECK_FINISHED(queued, BOBBIN_ERR_CANCELLED);
    CHECK_FINISHED(delayed, BOBBIN_ERR_CANCELLED);
    CHECK_STATUS(bobbin_group_wait(group, 0), BOBBIN_ERR_TIMEOUT);
    CHECK_FINISHED(add_member(NULL), BOBBIN_ERR_CANCELLED);
    CHECK_STAT(queued, 1);
    CHECK_STAT(cancelled, 3);

    latch_open(&latch);
    CHECK_STATUS(call_group_wait(group), BOBBIN_ERR_CANCELLED);
    CHECK_FINISHES(running, BOBBIN_OK);
    CHECK_FINISHES(non_member, BOBBIN_OK);
    CHECK_FINISHES(add_member(expect_no_interrupt), BOBBIN_OK);
    CHECK_OK(call_group_wait(group));
    free_pool_and_group();
}

static void check_done_can_wait_for_later_member(int64_t delay_ns) {
    start_busy_pool();
    struct spy *later_member = create_member(NULL);
    later_member->options.delay_ns = delay_ns;
    bobbin_task_options options = later_member->options;
    options.done = wait_for_same_status;
    CHECK_OK(bobbin_submit(pool, do_nothing, &later_member, &options, NULL));
    submit_spy(later_member);
    CHECK_OK(bobbin_group_cancel(group, 0));
    CHECK_FINISHED(later_member, BOBBIN_ERR_CANCELLED);
    CHECK_STATUS(bobbin_group_wait(group, 0), BOBBIN_ERR_CANCELLED);
    CHECK_STAT(cancelled, 2);
    free_pool_and_group();
}

TEST(done_of_cancelled_member_can_wait_for_queued_member) {
    check_done_can_wait_for_later_member(0);
}
TEST(done_of_cancelled_member_can_wait_for_delayed_member) {
    check_done_can_wait_for_later_member(ONE_HOUR_NS);
}

TEST(cancel_of_empty_group_cancels_new_members) {
    pool = create_fixed_pool(1);
    struct spy *member = create_member(NULL);
    CHECK_OK(bobbin_group_cancel(group, 0));
    CHECK_FINISHED(submit_spy(member), BOBBIN_ERR_CANCELLED);
    CHECK_STATUS(call_group_wait(group), BOBBIN_ERR_CANCELLED);
    free_pool_and_group();
}

TEST(cancel_with_interrupt_interrupts_every_running_member) {
    pool = create_fixed_pool(4);
    start_blocked_spy(create_spy(), expect_no_interrupt);
    for (int i = 0; i < 3; i++) add_member(sleep_until_interrupted);
    wait_for_quiescence();
    CHECK_OK(bobbin_group_cancel(group, 0));
    CHECK_OK(bobbin_group_cancel(group, 1));
    CHECK_STATUS(call_group_wait(group), BOBBIN_ERR_INTERRUPTED);
    CHECK_STAT(interrupted, 3);
    free_pool_and_group();
}

static void cancel_own_group(void *unused) { CHECK_OK(bobbin_group_cancel(group, 1)); }

TEST(member_can_cancel_its_own_group) {
    pool = create_fixed_pool(1);
    struct spy *cancelling_member = start_blocked_spy(create_member(NULL), cancel_own_group);
    for (int i = 0; i < 2000; i++) add_member(NULL);
    latch_open(&latch);
    CHECK_STATUS(call_group_wait(group), BOBBIN_ERR_CANCELLED);
    CHECK_FINISHES(cancelling_member, BOBBIN_OK);
    CHECK_STAT(cancelled, 2000);
    free_pool_and_group();
}

TEST(group_can_span_and_outlive_pools) {
    pool = create_fixed_pool(1);
    start_blocked_spy(create_member(NULL), fail_task);
    bobbin_pool *first = pool;
    pool = create_fixed_pool(1);
    add_member(NULL);
    bobbin_pool_free(pool);
    CHECK_STATUS(bobbin_group_wait(group, 0), BOBBIN_ERR_TIMEOUT);
    latch_open(&latch);
    bobbin_pool_free(first);
    CHECK_OK(bobbin_group_cancel(group, 1));
    CHECK_STATUS(bobbin_group_wait(group, 0), BOBBIN_ERR_FAILED);
    bobbin_group_free(group);
}

TEST(free_neither_waits_nor_cancels) {
    start_busy_pool();
    struct spy *member = add_member(NULL);
    bobbin_group_free(group);
    open_latch_and_free_pool();
    CHECK_FINISHED(member, BOBBIN_OK);
}

TEST(reused_group_wait_observes_all_member_writes) {
    pool = create_fixed_pool(3);
    bobbin_task_options options = make_default_options();
    CHECK_OK(bobbin_group_new(&group));
    options.group = group;
    atomic_int run_count = 0;
    for (int round = 1; round <= 2000; round++) {
        for (int i = 0; i < 5; i++)
            CHECK_OK(bobbin_submit(pool, increment_atomic, &run_count, &options, NULL));
        CHECK_OK(call_group_wait(group));
        CHECK_EQ(run_count, 5 * round);
    }
    free_pool_and_group();
}

static int32_t cancel_group_and_start_thread(void *thread, bobbin_task_fn run, void *worker) {
    CHECK_OK(bobbin_group_cancel(group, 0));
    *(pthread_t *)thread = start_thread(run, worker);
    return 0;
}

TEST(member_cancelled_during_submit_finishes_without_worker) {
    pthread_t thread;
    bobbin_config config = make_sized_config(1, 1, 4);
    config.context = &thread;
    config.thread_factory = cancel_group_and_start_thread;
    config.on_thread_start = block_thread_start;
    pool = create_pool(config);
    CHECK_FINISHED(add_member(NULL), BOBBIN_ERR_CANCELLED);
    free_pool_and_group();
    join_thread(thread);
}

static void fail_and_cancel_own_group(void *unused) {
    fail_task(NULL);
    cancel_own_group(NULL);
}

TEST(wait_reports_failure_of_member_that_cancels_group) {
    pool = create_fixed_pool(1);
    start_blocked_spy(create_member(NULL), fail_and_cancel_own_group);
    for (int i = 0; i < 100; i++) add_member(NULL);
    latch_open(&latch);
    CHECK_STATUS(call_group_wait(group), BOBBIN_ERR_FAILED);
    CHECK_STAT(cancelled, 100);
    CHECK_FINISHES(add_member(NULL), BOBBIN_OK);
    CHECK_OK(call_group_wait(group));
    free_pool_and_group();
}

TEST(wait_reports_failure_in_preference_to_earlier_cancel_and_interrupt) {
    pool = create_fixed_pool(2);
    start_blocked_spy(create_member(NULL), fail_task);
    struct spy *interrupted = add_member(sleep_until_interrupted), *cancelled = add_member(NULL);
    WAIT_UNTIL(interrupted->run_count == 1);
    CHECK_OK(bobbin_future_cancel(cancelled->future, 0));
    CHECK_OK(bobbin_group_cancel(group, 1));
    CHECK_FINISHES(interrupted, BOBBIN_ERR_INTERRUPTED);
    latch_open(&latch);
    CHECK_STATUS(call_group_wait(group), BOBBIN_ERR_FAILED);
    free_pool_and_group();
}

enum { DELAYED_MEMBER_COUNT = 100000 };

static void wait_for_many_delayed_members(void *run_count) {
    bobbin_task_options options = make_default_options();
    options.group = group;
    for (int i = 0; i < DELAYED_MEMBER_COUNT; i++) {
        options.delay_ns = BOBBIN_MS(50) + (int64_t)i * 7919 % DELAYED_MEMBER_COUNT * 5000;
        CHECK_OK(bobbin_submit(pool, increment_atomic, run_count, &options, NULL));
    }
    CHECK_OK(call_group_wait(group));
    CHECK_EQ(*(atomic_int *)run_count, DELAYED_MEMBER_COUNT);
}

TEST(only_worker_runs_many_delayed_members_while_it_waits) {
    pool = create_fixed_pool(1);
    CHECK_OK(bobbin_group_new(&group));
    atomic_int run_count = 0;
    run_in_pool(wait_for_many_delayed_members, &run_count);
    free_pool_and_group();
}
