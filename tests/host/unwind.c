/* Forced unwinding by pthread_exit and pthread_cancel. */
#include <unistd.h>

#include "blocking_calls.h"
#include "smoke_test.h"

enum { ITERATION_COUNT = 100 };

static atomic_int start_count, stop_count, hook_failure_count, done_failure_count, cleanup_count;

static void *count_start(void *context, int32_t index) {
    (void)context, (void)index;
    start_count++;
    return (void *)pthread_self();
}

static void count_stop(void *context, int32_t index, void *local) {
    (void)context, (void)index;
    CHECK(local == (void *)pthread_self());
    stop_count++;
}

static void count_failure_in_hook(void *context, bobbin_task_fn fn, void *arg,
                                  bobbin_status final_status) {
    (void)context, (void)fn, (void)arg;
    hook_failure_count += final_status == BOBBIN_ERR_FAILED;
}

static void count_failure_in_done(void *arg, bobbin_status final_status) {
    (void)arg;
    done_failure_count += final_status == BOBBIN_ERR_FAILED;
}

static bobbin_config make_config_with_hooks(int32_t threads) {
    bobbin_config config = make_sized_config(threads, threads, BOBBIN_UNBOUNDED);
    config.on_thread_start = count_start;
    config.on_thread_stop = count_stop;
    config.after_task = count_failure_in_hook;
    return config;
}

static void verify_failures_and_free(bobbin_pool *pool, int expected_failures) {
    CHECK_OK(bobbin_pool_wait_idle(pool, BOBBIN_FOREVER));
    CHECK_EQ(get_stats(pool).failed, expected_failures);
    CHECK_EQ(hook_failure_count, expected_failures);
    verify_and_free_pool(pool);
    CHECK_GE(start_count, expected_failures);
    CHECK_EQ(stop_count, start_count);
    WAIT_UNTIL(count_threads() == 1);
}

static void exit_with_cleanup_handler(void *arg) {
    pthread_cleanup_push(increment_atomic, &cleanup_count);
    exit_thread(arg);
    pthread_cleanup_pop(0);
}

TEST(pthread_exit_fails_task_and_worker_is_replaced) {
    bobbin_pool *pool = create_pool(make_config_with_hooks(2));
    bobbin_task_options options = make_default_options();
    options.done = count_failure_in_done;
    for (int iteration = 1; iteration <= ITERATION_COUNT; iteration++) {
        bobbin_future *future = submit_with_options(pool, exit_with_cleanup_handler, NULL, options);
        CHECK_STATUS(wait_and_free(future), BOBBIN_ERR_FAILED);
        CHECK_EQ(cleanup_count, iteration);
        CHECK_EQ(done_failure_count, iteration);
    }
    check_concurrency(pool, 2);
    verify_failures_and_free(pool, ITERATION_COUNT);
}

TEST(pthread_exit_fails_every_kind_of_task) {
    bobbin_pool *pool = create_pool(make_config_with_hooks(1));
    void *data[32] = {0};
    CHECK_OK(bobbin_execute(pool, exit_thread, NULL));
    CHECK_OK(bobbin_execute_copy(pool, exit_thread, data, sizeof *data));
    CHECK_OK(bobbin_execute_copy(pool, exit_thread, data, sizeof data));
    CHECK_OK(bobbin_execute_batch(pool, exit_thread, data, COUNT_OF(data), NULL));

    bobbin_task_options options = make_default_options();
    CHECK_OK(bobbin_group_new(&options.group));
    options.deadline_ns = BOBBIN_SECONDS(3600);
    CHECK_OK(bobbin_submit(pool, exit_thread, NULL, &options, NULL));
    options.deadline_ns = BOBBIN_FOREVER;
    options.period_ns = BOBBIN_MS(1);
    CHECK_OK(bobbin_submit(pool, exit_thread, NULL, &options, NULL));
    CHECK_STATUS(bobbin_group_wait(options.group, BOBBIN_FOREVER), BOBBIN_ERR_FAILED);
    bobbin_group_free(options.group);
    verify_failures_and_free(pool, 5 + COUNT_OF(data));
}

TEST(queue_drains_after_shutdown_when_tasks_call_pthread_exit) {
    bobbin_pool *pool = create_pool(make_config_with_hooks(1));
    struct latch latch = {0};
    atomic_int run_count = 0;
    block_workers(pool, &latch, 1);
    for (int iteration = 0; iteration < ITERATION_COUNT; iteration++) {
        CHECK_OK(bobbin_execute(pool, exit_thread, NULL));
        CHECK_OK(bobbin_execute(pool, increment_atomic, &run_count));
    }
    CHECK_OK(bobbin_pool_shutdown(pool));
    latch_open(&latch);
    verify_failures_and_free(pool, ITERATION_COUNT);
    CHECK_EQ(run_count, ITERATION_COUNT);
}

static int32_t start_detached(void *context, bobbin_task_fn run, void *worker) {
    (void)context;
    return pthread_detach(start_thread(run, worker));
}

TEST(pthread_exit_on_factory_thread_fails_task) {
    bobbin_config config = make_config_with_hooks(1);
    config.thread_factory = start_detached;
    bobbin_pool *pool = create_pool(config);
    for (int iteration = 0; iteration < ITERATION_COUNT; iteration++)
        CHECK_STATUS(submit_and_wait(pool, exit_thread, NULL), BOBBIN_ERR_FAILED);
    CHECK_OK(submit_and_wait(pool, do_nothing, NULL));
    verify_failures_and_free(pool, ITERATION_COUNT);
}

static void exit_if_on_worker(void *worker_entered, size_t begin, size_t end) {
    CHECK_EQ(end - begin, 1);
    if (bobbin_worker_index() < 0) {
        counter_wait(worker_entered, 1);
        return;
    }
    counter_add(worker_entered, 1);
    exit_thread(NULL);
}

TEST(pthread_exit_in_loop_body_fails_loop) {
    bobbin_pool *pool = create_fixed_pool(2);
    struct counter worker_entered = {0};
    CHECK_STATUS(bobbin_parallel_for(pool, 0, 2, 1, exit_if_on_worker, &worker_entered),
                 BOBBIN_ERR_FAILED);
    check_concurrency(pool, 2);
    verify_and_free_pool(pool);
}

static void wait_for_worker(void *worker_entered) { counter_wait(worker_entered, 1); }

static void exit_in_stolen_side(void *worker_entered) { exit_if_on_worker(worker_entered, 0, 1); }

TEST(pthread_exit_in_stolen_side_fails_join) {
    bobbin_pool *pool = create_fixed_pool(2);
    struct counter worker_entered = {0};
    CHECK_STATUS(
        bobbin_join(pool, wait_for_worker, &worker_entered, exit_in_stolen_side, &worker_entered),
        BOBBIN_ERR_FAILED);
    check_concurrency(pool, 2);
    verify_and_free_pool(pool);
}

struct cancel_target {
    pthread_t thread;
    struct counter running;
};

static void block_until_cancelled(void *arg) {
    struct cancel_target *cancel_target = arg;
    cancel_target->thread = pthread_self();
    counter_add(&cancel_target->running, 1);
    for (;;) pause();
}

TEST(pthread_cancel_fails_task_and_worker_is_replaced) {
    bobbin_pool *pool = create_pool(make_config_with_hooks(1));
    struct cancel_target cancel_target = {0};
    for (int iteration = 1; iteration <= ITERATION_COUNT; iteration++) {
        bobbin_future *future = submit_with_options(pool, block_until_cancelled, &cancel_target,
                                                    make_default_options());
        counter_wait(&cancel_target.running, iteration);
        CHECK_EQ(pthread_cancel(cancel_target.thread), 0);
        CHECK_STATUS(wait_and_free(future), BOBBIN_ERR_FAILED);
    }
    CHECK_OK(submit_and_wait(pool, do_nothing, NULL));
    verify_failures_and_free(pool, ITERATION_COUNT);
}

static void request_own_cancellation(void *unused) {
    (void)unused;
    CHECK_EQ(pthread_cancel(pthread_self()), 0);
}

/* With cancellation pending, the worker writes to an eventfd, exits and joins the previous
 * worker. */
TEST(cancellation_pending_after_task_returns_loses_no_completion) {
    bobbin_config config = make_config_with_hooks(2);
    config.allow_core_timeout = 1;
    config.keep_alive_ns = 0;
    bobbin_pool *pool = create_pool(config);
    bobbin_task_options options = make_default_options();
    CHECK_OK(bobbin_completions_new(&options.completions));
    CHECK_OK(bobbin_completions_fd(options.completions, &(int){0}));
    for (int iteration = 0; iteration < ITERATION_COUNT; iteration++) {
        void *arg;
        bobbin_status final_status;
        CHECK_OK(bobbin_submit(pool, request_own_cancellation, NULL, &options, NULL));
        CHECK_OK(bobbin_completions_next(options.completions, BOBBIN_FOREVER, &arg, &final_status,
                                         NULL));
        CHECK_OK(final_status);
        WAIT_FOR_STAT(pool, threads, 0);
    }
    bobbin_completions_free(options.completions);
    verify_failures_and_free(pool, 0);
}

TEST(blocked_host_thread_is_cancelled_only_after_call_returns) {
    for (const struct blocking_call *call = BLOCKING_CALLS; call->name; call++) {
        struct waiter waiter;
        start_waiter(&waiter, call, BOBBIN_FOREVER);
        wait_for_waiter_to_block(&waiter);
        CHECK_EQ(pthread_cancel(waiter.thread), 0);
        wait_for_waiter_to_block(&waiter);
        CHECK(finish_waiter(&waiter, BOBBIN_OK) == PTHREAD_CANCELED);
    }
}

static void run_smoke_test_with_cancellation_pending(void *finished) {
    request_own_cancellation(NULL);
    run_smoke_test();
    *(bool *)finished = true;
    pthread_testcancel();
}

static void call_cancellation_point(void *run_count) {
    pthread_testcancel();
    increment_atomic(run_count);
}

static void submit_with_cancellation_pending(void *pool) {
    request_own_cancellation(NULL);
    CHECK_OK(bobbin_execute(pool, call_cancellation_point, &cleanup_count));
}

TEST(caller_run_task_is_not_cancelled_with_its_caller) {
    struct latch latch = {0};
    bobbin_config config = make_sized_config(1, 1, 0);
    config.rejection = BOBBIN_REJECT_CALLER_RUNS;
    bobbin_pool *pool = create_pool(config);
    block_workers(pool, &latch, 1);
    join_thread(start_thread(submit_with_cancellation_pending, pool));
    CHECK_EQ(cleanup_count, 1);
    latch_open(&latch);
    verify_and_free_pool(pool);
}

TEST(no_call_is_a_cancellation_point) {
    bool finished = false;
    void *exit_value;
    CHECK_EQ(pthread_join(start_thread(run_smoke_test_with_cancellation_pending, &finished),
                          &exit_value),
             0);
    CHECK(finished);
    CHECK(exit_value == PTHREAD_CANCELED);
}
