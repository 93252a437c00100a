/* Task and thread hooks, and the order of the steps that finish a task. */
#include "fixtures.h"

static char events[32];
static int context_marker, arg_marker;
static bobbin_status expected_status;

static void record_event(char event, void *context, void *arg) {
    CHECK(context == &context_marker && bobbin_task_context() == &context_marker);
    CHECK(arg == &arg_marker);
    events[strlen(events)] = event;
}

static void run_recorded_task(void *arg) {
    record_event('T', &context_marker, arg);
    if (expected_status == BOBBIN_ERR_FAILED) fail_task(NULL);
}

static void record_before_task(void *context, bobbin_task_fn fn, void *arg) {
    if (fn == run_recorded_task) record_event('B', context, arg);
}

static void record_after_task(void *context, bobbin_task_fn fn, void *arg,
                              bobbin_status final_status) {
    if (fn != run_recorded_task) return;
    record_event('A', context, arg);
    CHECK_STATUS(final_status, expected_status);
}

static void record_unrun(void *context, bobbin_task_fn fn, void *arg, bobbin_status final_status) {
    CHECK(fn == run_recorded_task);
    record_event('U', context, arg);
    CHECK_STATUS(final_status, expected_status);
}

static void record_done(void *arg, bobbin_status final_status) {
    record_event('D', &context_marker, arg);
    CHECK_STATUS(final_status, expected_status);
}

static bobbin_config make_config_with_hooks(size_t capacity) {
    bobbin_config config = make_sized_config(1, 1, capacity);
    config.context = &context_marker;
    config.before_task = record_before_task;
    config.after_task = record_after_task;
    config.on_unrun = record_unrun;
    return config;
}

static void check_events(bobbin_task_options options, bobbin_status final_status,
                         const char *expected) {
    memset(events, 0, sizeof events);
    expected_status = final_status;
    options.done = record_done;
    bobbin_future *future;
    CHECK_OK(bobbin_submit(pool, run_recorded_task, &arg_marker, &options, &future));
    if (final_status == BOBBIN_ERR_CANCELLED) CHECK_OK(bobbin_future_cancel(future, 0));
    CHECK_STATUS(bobbin_future_wait(future, BOBBIN_FOREVER), final_status);
    CHECK_STRING_EQ(events, expected);
    CHECK(!bobbin_task_context());
    bobbin_future_free(future);
}

TEST(executed_task_calls_before_task_after_task_and_done_in_order) {
    pool = create_pool(make_config_with_hooks(1));
    check_events(make_default_options(), BOBBIN_OK, "BTAD");
    check_events(make_default_options(), BOBBIN_ERR_FAILED, "BTAD");
    check_events(make_default_options(), BOBBIN_OK, "BTAD");
    CHECK_STAT(threads_started, 1);
    verify_and_free_pool(pool);
}

TEST(failed_execute_reaches_hooks_and_counters) {
    pool = create_pool(make_config_with_hooks(1));
    expected_status = BOBBIN_ERR_FAILED;
    for (int i = 0; i < 2; i++) CHECK_OK(bobbin_execute(pool, run_recorded_task, &arg_marker));
    wait_for_idle();
    CHECK_STRING_EQ(events, "BTABTA");
    CHECK_STAT(failed, 2);
    CHECK_STAT(completed, 0);
    verify_and_free_pool(pool);
}

TEST(caller_run_task_calls_same_hooks) {
    start_full_pool(make_config_with_hooks(0));
    RECONFIGURE(rejection, BOBBIN_REJECT_CALLER_RUNS);
    check_events(make_default_options(), BOBBIN_OK, "BTAD");
    check_events(make_default_options(), BOBBIN_ERR_FAILED, "BTAD");
    open_latch_and_free_pool();
}

TEST(unrun_task_calls_on_unrun_then_done) {
    start_full_pool(make_config_with_hooks(0));
    bobbin_task_options options = make_default_options();
    options.rejection = BOBBIN_REJECT_DISCARD;
    check_events(options, BOBBIN_ERR_DISCARDED, "UD");
    RECONFIGURE(queue_capacity, 1);
    check_events(options, BOBBIN_ERR_CANCELLED, "UD");
    options.deadline_ns = BOBBIN_MS(1);
    check_events(options, BOBBIN_ERR_EXPIRED, "UD");
    options.delay_ns = ONE_HOUR_NS;
    check_events(options, BOBBIN_ERR_CANCELLED, "UD");
    open_latch_and_free_pool();
}

TEST(rejected_task_calls_no_hook) {
    start_full_pool(make_config_with_hooks(0));
    CHECK_STATUS(bobbin_execute(pool, run_recorded_task, &arg_marker), BOBBIN_ERR_FULL);
    shut_down_pool(NULL);
    CHECK_STATUS(bobbin_execute(pool, run_recorded_task, &arg_marker), BOBBIN_ERR_SHUTDOWN);
    open_latch_and_free_pool();
    CHECK_STRING_EQ(events, "");
}

static void block_in_before_task(void *context, bobbin_task_fn fn, void *arg) {
    latch_wait(&latch);
}
static void block_in_done(void *arg, bobbin_status final_status) { latch_wait(&latch); }

static void block_in_after_task(void *context, bobbin_task_fn fn, void *arg,
                                bobbin_status final_status) {
    latch_wait(&latch);
}

TEST(final_status_is_not_visible_until_last_callback_returns) {
    bobbin_config config = make_sized_config(1, 1, 0);
    config.before_task = block_in_before_task;
    config.after_task = block_in_after_task;
    pool = create_pool(config);
    bobbin_task_options options = make_default_options();
    options.done = block_in_done;
    CHECK_OK(bobbin_group_new(&options.group));
    bobbin_future *future;
    CHECK_OK(bobbin_submit(pool, latch_wait, &latch, &options, &future));

    for (int step = 1; step <= 4; step++) {
        latch_wait_for_arrivals(&latch, step);
        CHECK_STAT(active, 1);
        CHECK_STAT(completed, 0);
        CHECK_STATUS(bobbin_execute(pool, do_nothing, NULL), BOBBIN_ERR_FULL);
        CHECK_STATUS(bobbin_future_cancel(future, 0), BOBBIN_ERR_STARTED);
        CHECK_STATUS(bobbin_future_wait(future, 0), BOBBIN_ERR_TIMEOUT);
        CHECK_STATUS(bobbin_group_wait(options.group, 0), BOBBIN_ERR_TIMEOUT);
        CHECK_STATUS(bobbin_pool_wait_idle(pool, 0), BOBBIN_ERR_TIMEOUT);
        latch_release(&latch, 1);
    }
    CHECK_OK(bobbin_future_wait(future, BOBBIN_FOREVER));
    bobbin_future_free(future);
    bobbin_group_free(options.group);
    verify_and_free_pool(pool);
}

TEST(counters_and_capacity_are_updated_before_future_finishes) {
    pool = create_pool(make_sized_config(1, 1, 0));
    for (int finished_count = 1; finished_count <= 5000; finished_count++) {
        run_in_pool(do_nothing, NULL);
        CHECK_STAT(completed, finished_count);
    }
    verify_and_free_pool(pool);
}

enum { MAX_WORKERS = 64 };

static struct worker_local {
    atomic_bool in_use;
    int thread;
} locals[MAX_WORKERS];
static atomic_int start_count, stop_count;

static void *acquire_worker_local(void *context, int32_t index) {
    CHECK(index >= 0 && index < MAX_WORKERS);
    CHECK(!atomic_exchange(&locals[index].in_use, true));
    locals[index].thread = get_thread_id();
    start_count++;
    return &locals[index];
}

static void release_worker_local(void *context, int32_t index, void *local) {
    CHECK(local == &locals[index]);
    CHECK_EQ(locals[index].thread, get_thread_id());
    if (context) latch_wait(context);
    stop_count++;
    locals[index].in_use = false;
}

static void expect_own_local(void *unused) {
    struct worker_local *local = bobbin_worker_local();
    CHECK(local == &locals[bobbin_worker_index()]);
    CHECK_EQ(local->thread, get_thread_id());
}

static void expect_all_stopped(void *context) { CHECK_EQ(stop_count, start_count); }

static void start_with_thread_hooks(bobbin_config config) {
    config.on_thread_start = acquire_worker_local;
    config.on_thread_stop = release_worker_local;
    config.on_terminated = expect_all_stopped;
    pool = create_pool(config);
}

TEST(thread_start_and_stop_hooks_are_paired_across_timeouts_resizes_and_shutdown) {
    bobbin_config config = make_sized_config(0, 6, BOBBIN_UNBOUNDED);
    config.keep_alive_ns = 0;
    start_with_thread_hooks(config);
    for (int round = 0; round < 60; round++) {
        RECONFIGURE(max_threads, 1 + round % 6);
        for (int i = 0; i < 20; i++) CHECK_OK(bobbin_execute(pool, expect_own_local, NULL));
        if (round % 3 == 0) WAIT_UNTIL(get_stats(pool).threads == 0 && stop_count == start_count);
    }
    shut_down_pool(NULL);
    CHECK_OK(bobbin_pool_await_termination(pool, BOBBIN_FOREVER));
    CHECK_GE(start_count, 20);
    CHECK_STAT(threads_started, start_count);
    CHECK_EQ(stop_count, start_count);
    verify_and_free_pool(pool);
}

TEST(new_worker_gets_lowest_free_index) {
    static struct latch latches[4];
    bobbin_config config = make_sized_config(0, 4, 0);
    config.keep_alive_ns = 0;
    start_with_thread_hooks(config);
    for (int i = 0; i < 4; i++) block_workers(pool, &latches[i], 1);
    const int exit_order[] = {2, 0, 3};
    for (int i = 0; i < 3; i++) {
        latch_open(&latches[exit_order[i]]);
        WAIT_UNTIL(get_other_threads().count == 3 - i);
    }
    CHECK_EQ(start_blocked_spy(create_spy(), NULL)->worker, 0);
    CHECK_EQ(start_blocked_spy(create_spy(), NULL)->worker, 2);
    CHECK_EQ(start_blocked_spy(create_spy(), NULL)->worker, 3);
    latch_open(&latches[1]);
    open_latch_and_free_pool();
}

TEST(blocked_stop_hook_retains_its_index_and_does_not_block_tasks) {
    bobbin_config config = make_sized_config(0, 1, 4);
    config.keep_alive_ns = 0;
    config.context = &latch;
    start_with_thread_hooks(config);
    run_in_pool(do_nothing, NULL);
    latch_wait_for_arrivals(&latch, 1);
    struct spy *next = submit_default_spy();
    CHECK_FINISHES(next, BOBBIN_OK);
    CHECK_EQ(next->worker, 1);
    latch_wait_for_arrivals(&latch, 2);
    shut_down_pool(NULL);
    CHECK_STATUS(bobbin_pool_await_termination(pool, BOBBIN_MS(5)), BOBBIN_ERR_TIMEOUT);
    open_latch_and_free_pool();
}

static void expect_not_worker(void *unused) {
    CHECK_EQ(bobbin_worker_index(), -1);
    CHECK(!bobbin_worker_local());
    CHECK(bobbin_task_context() == &context_marker);
}

static void run_task_of_other_pool(void *other) {
    CHECK_OK(bobbin_execute(other, expect_not_worker, NULL));
    expect_own_local(NULL);
    CHECK(!bobbin_task_context());
}

TEST(worker_index_is_unset_in_caller_run_task_of_other_pool) {
    bobbin_config config = make_config_with_hooks(0);
    config.rejection = BOBBIN_REJECT_CALLER_RUNS;
    start_full_pool(config);
    bobbin_pool *other = pool;
    start_with_thread_hooks(make_sized_config(1, 1, 0));
    run_in_pool(run_task_of_other_pool, other);
    CHECK_EQ(get_stats(other).completed, 1);
    open_latch_and_free_pool();
    verify_and_free_pool(other);
}
