/* Thread factories, and thread starts that the factory or the OS rejects. */
#include "fixtures.h"

static struct {
    atomic_int start_limit;
    atomic_int call_count;
    bobbin_task_fn before_start, after_start;
    pthread_t threads[16];
    atomic_int count;
} factory;

static int32_t create_thread(void *context, bobbin_task_fn run, void *worker) {
    CHECK(context == &factory);
    get_stats(pool);
    factory.call_count++;
    if (factory.before_start) factory.before_start(&latch);
    if (factory.start_limit == 0) return 1;
    factory.start_limit--;
    factory.threads[factory.count++] = start_thread(run, worker);
    if (factory.after_start) factory.after_start(&latch);
    return 0;
}

static void start_with_factory(bobbin_config config, int start_limit) {
    config.context = &factory;
    config.thread_factory = create_thread;
    factory.start_limit = start_limit;
    pool = create_pool(config);
}

static void free_pool_and_join_threads(void) {
    open_latch_and_free_pool();
    for (int i = 0; i < factory.count; i++) join_thread(factory.threads[i]);
}

static void read_own_thread(void *thread) { *(pthread_t *)thread = pthread_self(); }

TEST(tasks_run_on_factory_threads) {
    start_with_factory(make_sized_config(3, 3, 4), 3);
    for (int i = 0; i < 3; i++) {
        pthread_t thread;
        run_in_pool(read_own_thread, &thread);
        CHECK(pthread_equal(thread, factory.threads[i]));
    }
    CHECK_EQ(get_other_threads().count, 3);
    CHECK_STAT(threads_started, 3);
    free_pool_and_join_threads();
    CHECK_EQ(factory.call_count, 3);
}

static void check_submits_fail_without_worker(void) {
    size_t accepted;
    CHECK_STATUS(try_submit_spy(create_spy()), BOBBIN_ERR_THREAD);
    CHECK_CONTAINS(bobbin_last_error(), "thread");
    CHECK_STATUS(bobbin_execute(pool, latch_wait, &latch), BOBBIN_ERR_THREAD);
    CHECK_STATUS(bobbin_execute_batch(pool, latch_wait, (void *[]){&latch}, 1, &accepted),
                 BOBBIN_ERR_THREAD);
    CHECK_EQ(accepted, 0);
    bobbin_stats stats = get_stats(pool);
    CHECK_EQ(stats.rejected, 3);
    CHECK_EQ(stats.submitted + stats.queued + stats.active + stats.threads, 0);
    CHECK_EQ(stats.threads_started, 0);
    CHECK_OK(bobbin_pool_wait_idle(pool, 0));
}

static void check_start_failure_and_recovery(bobbin_config config) {
    start_with_factory(config, 0);
    check_submits_fail_without_worker();
    factory.start_limit = 1;
    struct spy *spy = submit_default_spy();
    CHECK_FINISHES(spy, BOBBIN_OK);
    CHECK_EQ(spy->worker, 0);
    free_pool_and_join_threads();
}

TEST(submit_fails_when_no_worker_can_start) {
    check_start_failure_and_recovery(make_sized_config(2, 2, 4));
}
TEST(submit_to_zero_core_pool_fails_when_no_worker_can_start) {
    check_start_failure_and_recovery(make_sized_config(0, 2, 4));
}
TEST(submit_to_unbounded_pool_fails_when_no_worker_can_start) {
    check_start_failure_and_recovery(make_sized_config(0, 2, BOBBIN_UNBOUNDED));
}

TEST(one_worker_runs_all_tasks_and_pool_grows_after_recovery) {
    start_with_factory(make_sized_config(3, 3, BOBBIN_UNBOUNDED), 1);
    for (int i = 0; i < 20; i++) submit_default_spy();
    wait_for_idle();
    CHECK_STAT(completed, 20);
    CHECK_STATUS(bobbin_pool_prestart(pool), BOBBIN_ERR_THREAD);
    CHECK_STAT(threads, 1);
    factory.start_limit = 2;
    block_workers(pool, &latch, 3);
    free_pool_and_join_threads();
}

TEST(declined_start_with_full_queue_applies_rejection_policy) {
    start_with_factory(make_sized_config(1, 3, 1), 1);
    block_workers(pool, &latch, 1);
    struct spy *queued = submit_default_spy();
    CHECK_STATUS(try_submit_spy(create_spy()), BOBBIN_ERR_FULL);
    RECONFIGURE(rejection, BOBBIN_REJECT_CALLER_RUNS);
    CHECK_FINISHED(submit_default_spy(), BOBBIN_OK);
    RECONFIGURE(rejection, BOBBIN_REJECT_DISCARD_OLDEST);
    submit_default_spy();
    CHECK_FINISHED(queued, BOBBIN_ERR_DISCARDED);
    RECONFIGURE(rejection, BOBBIN_REJECT_BLOCK);
    struct spy *blocking = create_spy();
    struct blocked_call *submit = start_blocked_call(call_try_submit_spy, blocking);
    latch_open(&latch);
    CHECK_OK(join_blocked_call(submit));
    CHECK_FINISHES(blocking, BOBBIN_OK);
    free_pool_and_join_threads();
}

TEST(blocking_submit_fails_when_no_worker_can_start) {
    bobbin_config config = make_sized_config(1, 1, 0);
    config.rejection = BOBBIN_REJECT_BLOCK;
    start_with_factory(config, 0);
    check_submits_fail_without_worker();
    free_pool_and_join_threads();
}

static struct blocked_call *block_in_factory(bobbin_config config, int start_limit) {
    factory.before_start = latch_wait;
    start_with_factory(config, start_limit);
    return start_blocked_call(call_try_submit_spy, create_spy());
}

static void submit_and_expect_thread_error(void *unused) {
    CHECK_STATUS(try_submit_spy(create_spy()), BOBBIN_ERR_THREAD);
}

TEST(submit_during_pending_start_fails_if_start_fails) {
    struct blocked_call *first = block_in_factory(make_sized_config(1, 1, 4), 0);
    pthread_t second = start_thread(submit_and_expect_thread_error, NULL);
    wait_for_quiescence();
    latch_open(&latch);
    CHECK_STATUS(join_blocked_call(first), BOBBIN_ERR_THREAD);
    join_thread(second);
    free_pool_and_join_threads();
}

TEST(submit_during_pending_start_is_queued_if_start_succeeds) {
    struct blocked_call *first = block_in_factory(make_sized_config(1, 1, 4), 1);
    struct blocked_call *second = start_blocked_call(call_try_submit_spy, create_spy());
    CHECK_STAT(submitted, 0);
    CHECK_STAT(threads, 0);
    latch_open(&latch);
    CHECK_OK(join_blocked_call(first));
    CHECK_OK(join_blocked_call(second));
    free_pool_and_join_threads();
}

TEST(submit_from_factory_fails_without_blocking) {
    factory.before_start = submit_and_expect_thread_error;
    start_with_factory(make_sized_config(1, 1, 4), 1);
    CHECK_FINISHES(submit_default_spy(), BOBBIN_OK);
    free_pool_and_join_threads();
}

static void wait_for_first_task(void *unused) { WAIT_FOR_STAT(pool, completed, 1); }

TEST(worker_runs_before_factory_returns) {
    factory.after_start = wait_for_first_task;
    start_with_factory(make_sized_config(1, 1, 4), 1);
    CHECK_FINISHES(submit_default_spy(), BOBBIN_OK);
    CHECK_STAT(threads_started, 1);
    free_pool_and_join_threads();
}

TEST(prestart_after_shutdown_starts_worker_for_queued_tasks) {
    start_with_factory(make_sized_config(2, 2, 4), 1);
    block_workers(pool, &latch, 1);
    CHECK_OK(bobbin_execute(pool, latch_wait, &latch));
    shut_down_pool(NULL);
    factory.start_limit = 1;
    /* The new worker may drain the queue before the call returns. */
    bobbin_status status = bobbin_pool_prestart(pool);
    CHECK(status == BOBBIN_OK || status == BOBBIN_ERR_SHUTDOWN);
    latch_wait_for_arrivals(&latch, 2);
    free_pool_and_join_threads();
}

TEST(failed_start_wakes_blocked_submitter) {
    bobbin_config config = make_sized_config(1, 1, 0);
    config.rejection = BOBBIN_REJECT_BLOCK;
    struct blocked_call *first = block_in_factory(config, 0);
    struct blocked_call *second = start_blocked_call(call_try_submit_spy, create_spy());
    latch_open(&latch);
    CHECK_STATUS(join_blocked_call(first), BOBBIN_ERR_THREAD);
    CHECK_STATUS(join_blocked_call(second), BOBBIN_ERR_THREAD);
    free_pool_and_join_threads();
}

static void check_next_submit_starts_second_worker(void) {
    CHECK_STAT(threads, 1);
    factory.start_limit = 1;
    submit_default_spy();
    CHECK_STAT(threads, 2);
    free_pool_and_join_threads();
}

TEST(submit_after_failed_start_retries_start) {
    start_with_factory(make_sized_config(2, 2, 100), 1);
    for (int i = 0; i < 3; i++) submit_default_spy();
    check_next_submit_starts_second_worker();
}

static bobbin_status call_prestart(void *unused) { return bobbin_pool_prestart(pool); }

TEST(submit_retries_start_when_tasks_were_queued_during_failed_start) {
    start_with_factory(make_sized_config(2, 2, 100), 1);
    submit_default_spy();
    factory.before_start = latch_wait;
    struct blocked_call *prestart = start_blocked_call(call_prestart, NULL);
    CHECK_FINISHES(submit_default_spy(), BOBBIN_OK);
    latch_open(&latch);
    CHECK_STATUS(join_blocked_call(prestart), BOBBIN_ERR_THREAD);
    check_next_submit_starts_second_worker();
}

TEST(blocked_submitter_retries_start_when_woken) {
    bobbin_config config = make_sized_config(1, 2, 0);
    config.rejection = BOBBIN_REJECT_BLOCK;
    start_with_factory(config, 1);
    block_workers(pool, &latch, 1);
    struct blocked_call *submit = start_blocked_call(call_try_submit_spy, create_spy());
    factory.start_limit = 1;
    RECONFIGURE(max_threads, 3);
    CHECK_OK(join_blocked_call(submit));
    free_pool_and_join_threads();
}

TEST(failed_starts_do_not_livelock_blocked_submitters) {
    enum { SUBMITTER_COUNT = 3 };
    bobbin_config config = make_sized_config(1, 2, 0);
    config.rejection = BOBBIN_REJECT_BLOCK;
    start_with_factory(config, 1);
    block_workers(pool, &latch, 1);
    struct blocked_call *submits[SUBMITTER_COUNT];
    for (int i = 0; i < SUBMITTER_COUNT; i++)
        submits[i] = start_blocked_call(call_try_submit_spy, create_spy());
    check_no_wakeups();
    CHECK_LE(factory.call_count, 1 + 4 * SUBMITTER_COUNT);
    latch_open(&latch);
    for (int i = 0; i < SUBMITTER_COUNT; i++) CHECK_OK(join_blocked_call(submits[i]));
    WAIT_FOR_STAT(pool, completed, 1 + SUBMITTER_COUNT);
    free_pool_and_join_threads();
}

static void wait_for_new_worker_to_park(void *unused) { wait_for_quiescence(); }

TEST(paused_pool_retains_worker_started_by_submit) {
    bobbin_config config = make_sized_config(0, 1, BOBBIN_UNBOUNDED);
    config.keep_alive_ns = 0;
    /* Without this wait, a worker that wrongly exits at once could still be alive when the submit
     * rechecks. */
    factory.after_start = wait_for_new_worker_to_park;
    start_with_factory(config, 8);
    CHECK_OK(bobbin_pool_pause(pool));
    struct spy *queued = submit_default_spy();
    CHECK_EQ(factory.call_count, 1);
    CHECK_PENDING(queued);
    CHECK_OK(bobbin_pool_resume(pool));
    CHECK_FINISHES(queued, BOBBIN_OK);
    free_pool_and_join_threads();
}

TEST(failed_start_completes_pending_termination) {
    struct blocked_call *submit = block_in_factory(make_sized_config(1, 1, 4), 0);
    shut_down_pool(NULL);
    struct blocked_call *termination = start_blocked_call(call_await_termination, pool);
    latch_open(&latch);
    CHECK(join_blocked_call(submit) != BOBBIN_OK);
    CHECK_OK(join_blocked_call(termination));
    free_pool_and_join_threads();
}

TEST(start_concurrent_with_shutdown_runs_its_task) {
    struct blocked_call *submit = block_in_factory(make_sized_config(1, 1, 4), 1);
    shut_down_pool(NULL);
    struct blocked_call *termination = start_blocked_call(call_await_termination, pool);
    latch_open(&latch);
    CHECK_OK(join_blocked_call(submit));
    CHECK_OK(join_blocked_call(termination));
    CHECK_STAT(completed, 1);
    free_pool_and_join_threads();
}

TEST(due_task_is_discarded_when_no_worker_can_start) {
    bobbin_config config = make_sized_config(0, 1, 4);
    config.keep_alive_ns = 0;
    start_with_factory(config, 0);
    CHECK_FINISHES(submit_delayed_spy(BOBBIN_MS(1)), BOBBIN_ERR_DISCARDED);
    free_pool_and_join_threads();
}

TEST(done_of_task_discarded_without_worker_can_wait_for_later_task) {
    start_with_factory(make_sized_config(1, 1, 4), 1);
    struct spy *exiting = start_blocked_spy(create_spy(), exit_thread), *later_task = create_spy();
    bobbin_task_options options = make_default_options();
    options.done = wait_for_same_status;
    CHECK_OK(bobbin_submit(pool, do_nothing, &later_task, &options, NULL));
    submit_spy(later_task);
    latch_open(&latch);
    CHECK_FINISHES(exiting, BOBBIN_ERR_FAILED);
    WAIT_FOR_STAT(pool, discarded, 2);
    CHECK_FINISHES(later_task, BOBBIN_ERR_DISCARDED);
    free_pool_and_join_threads();
}

/* Blocks the timer thread in the factory, because a pool is never idle during a `done` callback. */
TEST(wait_idle_covers_task_due_while_timer_thread_is_blocked) {
    factory.after_start = latch_wait;
    start_with_factory(make_sized_config(0, 1, 4), 1);
    CHECK_FINISHES(submit_delayed_spy(BOBBIN_MS(1)), BOBBIN_OK);
    latch_wait_for_arrivals(&latch, 1);
    wait_for_idle();

    struct spy *overdue = submit_delayed_spy(BOBBIN_MS(1));
    sleep_ns(overdue->options.delay_ns);
    struct blocked_call *waiter = start_blocked_call(call_wait_idle, pool);
    latch_open(&latch);
    CHECK_OK(join_blocked_call(waiter));
    CHECK_FINISHED(overdue, BOBBIN_OK);
    free_pool_and_join_threads();
}

TEST(shutdown_runs_task_that_became_due_while_timer_thread_is_blocked) {
    factory.after_start = latch_wait;
    start_with_factory(make_sized_config(0, 1, 4), 1);
    CHECK_FINISHES(submit_delayed_spy(BOBBIN_MS(1)), BOBBIN_OK);
    latch_wait_for_arrivals(&latch, 1);

    struct spy *overdue = submit_delayed_spy(BOBBIN_MS(1));
    struct spy *long_delayed = submit_delayed_spy(ONE_HOUR_NS);
    sleep_ns(overdue->options.delay_ns);
    CHECK_STAT(scheduled, 2);
    shut_down_pool(NULL);
    free_pool_and_join_threads();
    CHECK_FINISHED(overdue, BOBBIN_OK);
    CHECK_FINISHED(long_delayed, BOBBIN_ERR_CANCELLED);
}

static const size_t HUGE_STACK_SIZE = (size_t)1 << 30;

/* Limits address space, the only thread resource whose limit also applies to root. */
static void allow_huge_stacks(int count) {
    limit_address_space((int64_t)((size_t)count * HUGE_STACK_SIZE + HUGE_STACK_SIZE / 2));
}

TEST(os_worker_start_failure_returns_thread_error_and_recovers) {
    bobbin_config config = make_sized_config(2, 3, 1);
    config.stack_size = HUGE_STACK_SIZE;
    pool = create_pool(config);
    allow_huge_stacks(0);
    check_submits_fail_without_worker();

    allow_huge_stacks(1);
    block_workers(pool, &latch, 1);
    struct spy *queued = submit_default_spy();
    CHECK_STATUS(try_submit_spy(create_spy()), BOBBIN_ERR_THREAD);
    CHECK_STAT(threads, 1);

    allow_huge_stacks(2);
    CHECK_FINISHES(submit_default_spy(), BOBBIN_OK);
    CHECK_FINISHES(queued, BOBBIN_OK);
    open_latch_and_free_pool();
}

TEST(os_timer_thread_start_failure_returns_thread_error_and_recovers) {
    bobbin_config config = make_sized_config(1, 1, 1);
    config.stack_size = HUGE_STACK_SIZE;
    pool = create_pool(config);
    struct spy *spy = create_spy();
    spy->options.delay_ns = 1;
    allow_huge_stacks(0);
    CHECK_STATUS(try_submit_spy(spy), BOBBIN_ERR_THREAD);
    allow_huge_stacks(2);
    CHECK_FINISHES(submit_spy(spy), BOBBIN_OK);
    verify_and_free_pool(pool);
}
