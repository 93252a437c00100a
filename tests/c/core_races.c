/* Rare orders of cancels, frees and waits, each forced by a callback or a latch. */
#include "fixtures.h"

static bobbin_group *group;
static struct spy *awaited;

static struct spy *submit_member(bobbin_task_fn action, int64_t delay_ns) {
    struct spy *spy = create_spy();
    spy->action = action;
    spy->options.group = group;
    spy->options.delay_ns = delay_ns;
    return submit_spy(spy);
}

static void free_group(void *unused) { bobbin_group_free(group); }

static void free_group_when_done(void *unused, bobbin_status final_status) { free_group(NULL); }

TEST(group_cancel_finishes_every_member_when_done_frees_group) {
    start_busy_pool();
    CHECK_OK(bobbin_group_new(&group));
    bobbin_task_options options = make_default_options();
    options.group = group;
    options.done = free_group_when_done;
    CHECK_OK(bobbin_submit(pool, do_nothing, NULL, &options, NULL));
    struct spy *delayed = submit_member(NULL, ONE_HOUR_NS);
    CHECK_OK(bobbin_group_cancel(group, 0));
    CHECK_FINISHED(delayed, BOBBIN_ERR_CANCELLED);
    open_latch_and_free_pool();
}

static void wait_for_member_that_frees_group(void *unused) {
    CHECK_OK(bobbin_group_new(&group));
    submit_member(free_group, 0);
    struct spy *last = submit_member(NULL, 0);
    CHECK_OK(bobbin_group_wait(group, BOBBIN_FOREVER));
    CHECK_FINISHED(last, BOBBIN_OK);
}

TEST(only_worker_runs_every_member_when_one_frees_group) {
    pool = create_fixed_pool(1);
    run_in_pool(wait_for_member_that_frees_group, NULL);
    verify_and_free_pool(pool);
}

static void cancel_awaited(void *unused) { CHECK_OK(bobbin_future_cancel(awaited->future, 0)); }

/* Calls itself through nested cancels until `remaining_depth` is 0, then waits for a group. */
static void wait_for_group_at_depth(void *remaining_depth, bobbin_status final_status) {
    if (--*(int *)remaining_depth > 0) {
        bobbin_task_options options = make_default_options();
        options.done = wait_for_group_at_depth;
        bobbin_future *future;
        CHECK_OK(bobbin_submit(pool, do_nothing, remaining_depth, &options, &future));
        CHECK_OK(bobbin_future_cancel(future, 0));
        bobbin_future_free(future);
        return;
    }
    submit_member(cancel_awaited, 0);
    awaited = submit_member(NULL, 0);
    CHECK_STATUS(bobbin_group_wait(group, BOBBIN_FOREVER), BOBBIN_ERR_CANCELLED);
}

static void nest_cancels(void *depth) { wait_for_group_at_depth(depth, BOBBIN_OK); }

TEST(wait_in_nested_cancel_finishes_member_that_inline_task_cancels) {
    pool = create_fixed_pool(1);
    CHECK_OK(bobbin_group_new(&group));
    int depth = 100;
    run_in_pool(nest_cancels, &depth);
    CHECK_FINISHED(awaited, BOBBIN_ERR_CANCELLED);
    bobbin_group_free(group);
    verify_and_free_pool(pool);
}

static void expect_awaited_cancelled(void *unused) {
    CHECK_FINISHES(awaited, BOBBIN_ERR_CANCELLED);
}

static void release_and_wait_for(void *running, bobbin_status final_status) {
    latch_open(&latch);
    CHECK_FINISHES((struct spy *)running, BOBBIN_OK);
}

TEST(waiting_worker_does_not_start_queued_task_during_shutdown_now) {
    pool = create_fixed_pool(1);
    struct spy *running = start_blocked_spy(create_spy(), expect_awaited_cancelled);
    bobbin_task_options options = make_default_options();
    options.done = release_and_wait_for;
    CHECK_OK(bobbin_submit(pool, do_nothing, running, &options, NULL));
    awaited = submit_default_spy();
    size_t unrun_count;
    CHECK_OK(bobbin_pool_shutdown_now(pool, &unrun_count));
    CHECK_EQ(unrun_count, 2);
    verify_and_free_pool(pool);
}

static void wait_for_own_group(void *unused) {
    latch_open(&latch);
    CHECK_STATUS(bobbin_group_wait(group, BOBBIN_FOREVER), BOBBIN_ERR_DEADLOCK);
}

static void join_with_stolen_group_wait(void *unused) {
    CHECK_OK(bobbin_join(pool, latch_wait, &latch, wait_for_own_group, NULL));
}

TEST(stolen_side_waiting_for_group_of_its_caller_gets_deadlock_error) {
    pool = create_fixed_pool(2);
    CHECK_OK(bobbin_group_new(&group));
    CHECK_FINISHES(submit_member(join_with_stolen_group_wait, 0), BOBBIN_OK);
    bobbin_group_free(group);
    verify_and_free_pool(pool);
}

enum { FAIL_FAST_MEMBER_COUNT = 3000 };

static void ignore_final_status(void *unused, bobbin_status final_status) {}

static void cancel_group_and_wait_for_new_task(void *unused, bobbin_status final_status) {
    CHECK_OK(bobbin_group_cancel(group, 0));
    bobbin_task_options options = make_default_options();
    options.done = ignore_final_status;
    bobbin_future *future;
    CHECK_OK(bobbin_submit(pool, do_nothing, NULL, &options, &future));
    CHECK_OK(bobbin_future_cancel(future, 0));
    CHECK_STATUS(bobbin_future_wait(future, BOBBIN_FOREVER), BOBBIN_ERR_CANCELLED);
    bobbin_future_free(future);
}

static void cancel_members_with_done(void (*done)(void *, bobbin_status)) {
    CHECK_OK(bobbin_group_new(&group));
    bobbin_task_options options = make_default_options();
    options.group = group;
    options.done = done;
    for (int i = 0; i < FAIL_FAST_MEMBER_COUNT; i++)
        CHECK_OK(bobbin_submit(pool, do_nothing, NULL, &options, NULL));
    CHECK_OK(bobbin_group_cancel(group, 0));
    CHECK_STATUS(bobbin_group_wait(group, 0), BOBBIN_ERR_CANCELLED);
    bobbin_group_free(group);
}

TEST(every_done_in_nested_group_cancels_can_wait_for_task_that_it_cancelled) {
    start_busy_pool();
    cancel_members_with_done(cancel_group_and_wait_for_new_task);
    open_latch_and_free_pool();
}

static void cancel_group_and_wait_for_awaited(void *unused, bobbin_status final_status) {
    CHECK_OK(bobbin_group_cancel(group, 0));
    CHECK_FINISHES(awaited, BOBBIN_OK);
}

static bobbin_status call_cancel_members(void *unused) {
    cancel_members_with_done(cancel_group_and_wait_for_awaited);
    return BOBBIN_OK;
}

TEST(every_done_in_nested_group_cancels_can_wait_for_running_task) {
    pool = create_fixed_pool(1);
    awaited = start_blocked_spy(create_spy(), NULL);
    struct blocked_call *cancel = start_blocked_call(call_cancel_members, NULL);
    latch_open(&latch);
    CHECK_OK(join_blocked_call(cancel));
    verify_and_free_pool(pool);
}

static void wait_for_expiry(void *has_finished, bobbin_status final_status) {
    struct spy *spy = create_spy();
    spy->options.deadline_ns = BOBBIN_MS(5);
    CHECK_FINISHES(submit_spy(spy), BOBBIN_ERR_EXPIRED);
    counter_add(has_finished, 1);
}

TEST(expiry_callback_can_wait_for_task_that_only_its_thread_can_expire) {
    start_busy_pool();
    struct counter has_finished = {0};
    submit_expiring_task(wait_for_expiry, &has_finished);
    counter_wait(&has_finished, 1);
    open_latch_and_free_pool();
}
