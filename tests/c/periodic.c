/* A periodic task runs repeatedly and has one final status. */
#include "fixtures.h"

static struct spy *create_periodic_spy(int64_t period_ns, bobbin_task_fn action) {
    struct spy *periodic = create_spy();
    periodic->options.period_ns = period_ns;
    periodic->action = action;
    return periodic;
}

static void check_periodic_status(struct spy *periodic, bobbin_status final_status) {
    CHECK_STATUS(call_spy_wait(periodic), final_status);
    CHECK_EQ(periodic->done_count, 1);
    CHECK_STATUS(periodic->final_status, final_status);
}

enum { RUN_COUNT = 6 };
static int64_t starts_ns[RUN_COUNT], ends_ns[RUN_COUNT], first_run_ns, later_run_ns;

static void record_run(void *arg) {
    static atomic_bool is_running;
    CHECK(!atomic_exchange(&is_running, true));
    int run = ((struct spy *)arg)->run_count - 1;
    starts_ns[run] = now_ns();
    sleep_ns(run == 0 ? first_run_ns : later_run_ns);
    if (run == RUN_COUNT - 1) fail_task(NULL);
    ends_ns[run] = now_ns();
    is_running = false;
}

/* Runs a periodic task RUN_COUNT times, and returns the time of its submit. */
static int64_t record_periodic_runs(int64_t delay_ns, int64_t period_ns, int32_t fixed_delay) {
    pool = create_fixed_pool(3);
    struct spy *periodic = create_periodic_spy(period_ns, record_run);
    periodic->options.delay_ns = delay_ns;
    periodic->options.fixed_delay = fixed_delay;
    int64_t submitted_ns = now_ns();
    check_periodic_status(submit_spy(periodic), BOBBIN_ERR_FAILED);
    CHECK_EQ(bobbin_future_code(periodic->future), TASK_FAILURE_CODE);
    CHECK_STAT(submitted, 1);
    CHECK_STAT(failed, 1);
    CHECK_STAT(completed, 0);
    verify_and_free_pool(pool);
    CHECK_EQ(periodic->run_count, RUN_COUNT);
    return submitted_ns;
}

TEST(fixed_rate_run_is_never_early_and_failure_finishes_task) {
    int64_t submitted_ns = record_periodic_runs(BOBBIN_MS(15), BOBBIN_MS(5), 0);
    for (int run = 0; run < RUN_COUNT; run++)
        CHECK_GE(starts_ns[run] - submitted_ns, BOBBIN_MS(15 + 5 * run));
}

/* Load can delay any one run, but only a drifting schedule leaves a full period after every run. */
TEST(fixed_rate_is_measured_from_due_time) {
    first_run_ns = later_run_ns = BOBBIN_MS(150);
    record_periodic_runs(0, BOBBIN_MS(200), 0);
    int64_t min_interval_ns = BOBBIN_FOREVER;
    for (int run = 1; run < RUN_COUNT; run++) {
        int64_t interval_ns = starts_ns[run] - ends_ns[run - 1];
        if (interval_ns < min_interval_ns) min_interval_ns = interval_ns;
    }
    CHECK_LE(min_interval_ns, BOBBIN_MS(200) - 1);
}

TEST(fixed_delay_is_measured_from_end_of_run) {
    first_run_ns = later_run_ns = BOBBIN_MS(7);
    record_periodic_runs(0, BOBBIN_MS(10), 1);
    for (int run = 1; run < RUN_COUNT; run++)
        CHECK_GE(starts_ns[run] - ends_ns[run - 1], BOBBIN_MS(10));
}

TEST(missed_runs_are_skipped) {
    first_run_ns = BOBBIN_MS(100);
    record_periodic_runs(0, BOBBIN_MS(10), 0);
    CHECK_GE(starts_ns[RUN_COUNT - 1] - ends_ns[0], BOBBIN_MS(10) * (RUN_COUNT - 3));
}

TEST(runs_never_overlap) {
    first_run_ns = later_run_ns = BOBBIN_MS(3);
    record_periodic_runs(0, 1, 0);
}

static struct spy *start_periodic_and_wait_for_first_run(void) {
    pool = create_pool(make_sized_config(1, 1, 0));
    struct spy *periodic = submit_spy(create_periodic_spy(BOBBIN_FOREVER - 1, NULL));
    WAIT_UNTIL(periodic->run_count == 1);
    wait_for_idle();
    CHECK_STAT(scheduled, 1);
    CHECK_PENDING(periodic);
    return periodic;
}

TEST(task_between_runs_uses_no_capacity_and_can_be_cancelled) {
    struct spy *periodic = start_periodic_and_wait_for_first_run();
    CHECK_FINISHES(submit_default_spy(), BOBBIN_OK);
    CHECK_OK(bobbin_future_cancel(periodic->future, 0));
    CHECK_STATUS(bobbin_future_wait(periodic->future, 0), BOBBIN_ERR_CANCELLED);
    CHECK_STAT(scheduled, 0);
    verify_and_free_pool(pool);
}

TEST(shutdown_between_runs_cancels_task) {
    struct spy *periodic = start_periodic_and_wait_for_first_run();
    verify_and_free_pool(pool);
    check_periodic_status(periodic, BOBBIN_ERR_CANCELLED);
}

static struct spy *start_blocked_periodic(bobbin_task_fn action) {
    pool = create_fixed_pool(2);
    return start_blocked_spy(create_periodic_spy(1, NULL), action);
}

static void check_no_further_run(struct spy *periodic, bobbin_status final_status) {
    CHECK_PENDING(periodic);
    latch_open(&latch);
    check_periodic_status(periodic, final_status);
    verify_and_free_pool(pool);
    CHECK_EQ(periodic->run_count, 1);
}

TEST(cancel_during_run_finishes_task_after_that_run) {
    struct spy *periodic = start_blocked_periodic(expect_no_interrupt);
    CHECK_STATUS(bobbin_future_cancel(periodic->future, 0), BOBBIN_ERR_STARTED);
    check_no_further_run(periodic, BOBBIN_ERR_CANCELLED);
}

TEST(observed_interrupt_finishes_task_as_interrupted) {
    struct spy *periodic = start_blocked_periodic(expect_interrupt);
    CHECK_STATUS(bobbin_future_cancel(periodic->future, 1), BOBBIN_ERR_STARTED);
    check_no_further_run(periodic, BOBBIN_ERR_INTERRUPTED);
}

TEST(shutdown_during_run_cancels_task_after_that_run) {
    struct spy *periodic = start_blocked_periodic(expect_no_interrupt);
    shut_down_pool(NULL);
    check_no_further_run(periodic, BOBBIN_ERR_CANCELLED);
}

TEST(group_cancel_cancels_task) {
    pool = create_fixed_pool(1);
    struct spy *periodic = create_periodic_spy(1, NULL);
    CHECK_OK(bobbin_group_new(&periodic->options.group));
    start_blocked_spy(periodic, NULL);
    CHECK_OK(bobbin_group_cancel(periodic->options.group, 0));
    check_no_further_run(periodic, BOBBIN_ERR_CANCELLED);
    CHECK_STATUS(call_group_wait(periodic->options.group), BOBBIN_ERR_CANCELLED);
    bobbin_group_free(periodic->options.group);
}

TEST(free_cancels_tasks_that_keep_pool_busy) {
    pool = create_fixed_pool(1);
    struct spy *first = submit_spy(create_periodic_spy(1, NULL));
    struct spy *second = submit_spy(create_periodic_spy(1, NULL));
    WAIT_UNTIL(first->run_count > 3 && second->run_count > 3);
    bobbin_pool_free(pool);
    check_periodic_status(first, BOBBIN_ERR_CANCELLED);
    check_periodic_status(second, BOBBIN_ERR_CANCELLED);
}

static void fail_on_third_run(void *periodic) {
    if (((struct spy *)periodic)->run_count == 3) fail_task(NULL);
}

static void wait_for_periodic(void *unused) {
    struct spy *periodic = submit_spy(create_periodic_spy(BOBBIN_MS(1), fail_on_third_run));
    check_periodic_status(periodic, BOBBIN_ERR_FAILED);
}

TEST(only_worker_can_wait_for_periodic_task) {
    pool = create_fixed_pool(1);
    run_in_pool(wait_for_periodic, NULL);
    verify_and_free_pool(pool);
}

static void decrement_and_fail_at_zero(void *copy) {
    if (--*(int *)copy == 0) fail_task(NULL);
}

static void count_before_task(void *count, bobbin_task_fn fn, void *arg) {
    increment_atomic(count);
}

TEST(every_run_calls_hooks_and_shares_one_copy) {
    atomic_int hook_count = 0;
    bobbin_config config = make_sized_config(2, 2, 4);
    config.context = &hook_count;
    config.before_task = count_before_task;
    pool = create_pool(config);
    bobbin_task_options options = make_default_options();
    options.period_ns = 1000;
    options.copy_size = sizeof(int);
    CHECK_OK(bobbin_submit(pool, decrement_and_fail_at_zero, &(int){50}, &options, NULL));
    WAIT_FOR_STAT(pool, failed, 1);
    CHECK_EQ(hook_count, 50);
    verify_and_free_pool(pool);
}

TEST(deadline_applies_to_each_run) {
    pool = create_fixed_pool(1);
    struct spy *periodic = create_periodic_spy(BOBBIN_MS(100), expect_no_interrupt);
    periodic->options.deadline_ns = BOBBIN_SECONDS(1);
    submit_spy(periodic);
    CHECK_STATUS(bobbin_future_wait(periodic->future, BOBBIN_SECONDS(1.2)), BOBBIN_ERR_TIMEOUT);
    block_workers(pool, &latch, 1);
    check_periodic_status(periodic, BOBBIN_ERR_EXPIRED);
    open_latch_and_free_pool();
}

TEST(runs_after_caller_run_use_workers) {
    start_full_pool(make_sized_config(1, 1, 0));
    RECONFIGURE(rejection, BOBBIN_REJECT_CALLER_RUNS);
    struct spy *periodic = submit_spy(create_periodic_spy(BOBBIN_MS(1), fail_on_third_run));
    CHECK_EQ(periodic->run_count, 1);
    latch_open(&latch);
    check_periodic_status(periodic, BOBBIN_ERR_FAILED);
    CHECK_EQ(periodic->worker, 0);
    verify_and_free_pool(pool);
}

static void count_unrun(void *count, bobbin_task_fn fn, void *arg, bobbin_status final_status) {
    CHECK_STATUS(final_status, BOBBIN_ERR_CANCELLED);
    increment_atomic(count);
}

TEST(on_unrun_is_called_for_task_cancelled_during_run) {
    atomic_int unrun_count = 0;
    bobbin_config config = make_sized_config(1, 1, 4);
    config.context = &unrun_count;
    config.on_unrun = count_unrun;
    pool = create_pool(config);
    struct spy *periodic = start_blocked_spy(create_periodic_spy(1, NULL), NULL);
    shut_down_pool(NULL);
    check_no_further_run(periodic, BOBBIN_ERR_CANCELLED);
    CHECK_EQ(unrun_count, 1);
}
