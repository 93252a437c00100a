/* Pool states, shutdown, termination, free and detach. */
#include "fixtures.h"

static atomic_int termination_count;

static void count_termination(void *context) { termination_count++; }

static void check_tidying(void *context) {
    CHECK_STAT(state, BOBBIN_STATE_TIDYING);
    CHECK_STAT(threads, 0);
    termination_count++;
}

static void start_pool_with_termination_hook(int32_t threads, bobbin_task_fn on_terminated) {
    bobbin_config config = make_sized_config(threads, threads, BOBBIN_UNBOUNDED);
    config.context = &latch;
    config.on_terminated = on_terminated;
    pool = create_pool(config);
}

static void expect_child_rejected(void *unused) {
    CHECK_STATUS(try_submit_spy(create_spy()), BOBBIN_ERR_SHUTDOWN);
    CHECK(!bobbin_interrupted());
}

TEST(shutdown_drains_queue_and_rejects_new_tasks) {
    start_pool_with_termination_hook(1, check_tidying);
    struct spy *running = start_blocked_spy(create_spy(), expect_child_rejected);
    struct spy *queued = submit_spy_with_action(expect_child_rejected);
    CHECK_OK(bobbin_pool_shutdown(pool));
    CHECK_OK(bobbin_pool_shutdown(pool));
    CHECK_STAT(state, BOBBIN_STATE_SHUTDOWN);
    CHECK_STATUS(bobbin_execute(pool, do_nothing, NULL), BOBBIN_ERR_SHUTDOWN);
    CHECK_CONTAINS(bobbin_last_error(), "shut");
    CHECK_EQ(termination_count, 0);
    open_latch_and_free_pool();
    CHECK_FINISHED(running, BOBBIN_OK);
    CHECK_FINISHED(queued, BOBBIN_OK);
    CHECK_EQ(termination_count, 1);
}

TEST(shutdown_stops_idle_workers_while_busy_worker_continues) {
    pool = create_fixed_pool(4);
    CHECK_OK(bobbin_pool_prestart(pool));
    block_workers(pool, &latch, 1);
    wait_for_quiescence();
    CHECK_OK(bobbin_pool_shutdown(pool));
    WAIT_FOR_STAT(pool, threads, 1);
    open_latch_and_free_pool();
}

TEST(queued_tasks_run_concurrently_after_shutdown) {
    for (int round = 0; round < 100; round++) {
        pool = create_fixed_pool(4);
        CHECK_OK(bobbin_pool_prestart(pool));
        for (int i = 0; i < 4; i++) CHECK_OK(bobbin_execute(pool, latch_wait, &latch));
        CHECK_OK(bobbin_pool_shutdown(pool));
        latch_wait_for_arrivals(&latch, 4 * (round + 1));
        latch_release(&latch, 4);
        verify_and_free_pool(pool);
    }
}

TEST(pool_without_workers_terminates_inside_shutdown) {
    start_pool_with_termination_hook(2, check_tidying);
    CHECK_OK(bobbin_pool_shutdown(pool));
    CHECK_EQ(termination_count, 1);
    CHECK_STAT(state, BOBBIN_STATE_TERMINATED);
    CHECK_OK(bobbin_pool_await_termination(pool, 0));
    CHECK_OK(bobbin_pool_shutdown_now(pool, NULL));
    CHECK_STATUS(try_submit_spy(create_spy()), BOBBIN_ERR_SHUTDOWN);
    verify_and_free_pool(pool);
    CHECK_EQ(termination_count, 1);
}

static void *unrun_args[8];
static size_t unrun_arg_count;

static void record_unrun(void *context, bobbin_task_fn fn, void *arg, bobbin_status final_status) {
    CHECK_STATUS(final_status, BOBBIN_ERR_CANCELLED);
    unrun_args[unrun_arg_count++] = arg;
}

TEST(shutdown_now_interrupts_running_tasks_and_cancels_queue_in_order) {
    bobbin_config config = make_sized_config(2, 2, 8);
    config.on_unrun = record_unrun;
    pool = create_pool(config);
    struct spy *observes_interrupt = start_blocked_spy(create_spy(), expect_interrupt);
    struct spy *ignores_interrupt = start_blocked_spy(create_spy(), NULL);
    struct spy *first = submit_default_spy(), *cancelled = submit_default_spy();
    atomic_int run_count = 0;
    CHECK_OK(bobbin_execute(pool, increment_atomic, &run_count));
    struct spy *last = submit_default_spy();
    CHECK_OK(bobbin_future_cancel(cancelled->future, 0));

    size_t unrun_count;
    CHECK_OK(bobbin_pool_shutdown_now(pool, &unrun_count));
    CHECK_EQ(unrun_count, 3);
    CHECK_EQ(unrun_arg_count, 4);
    CHECK(unrun_args[1] == first && unrun_args[2] == &run_count && unrun_args[3] == last);
    CHECK_FINISHED(last, BOBBIN_ERR_CANCELLED);
    CHECK_STAT(cancelled, 4);
    CHECK_OK(bobbin_pool_shutdown_now(pool, &unrun_count));
    CHECK_EQ(unrun_count, 0);
    CHECK_OK(bobbin_pool_shutdown(pool));
    CHECK_STAT(state, BOBBIN_STATE_STOP);
    CHECK_STATUS(bobbin_pool_await_termination(pool, BOBBIN_MS(5)), BOBBIN_ERR_TIMEOUT);

    open_latch_and_free_pool();
    CHECK_FINISHED(observes_interrupt, BOBBIN_ERR_INTERRUPTED);
    CHECK_FINISHED(ignores_interrupt, BOBBIN_OK);
    CHECK_EQ(run_count, 0);
}

TEST(shutdown_now_after_shutdown_wakes_every_waiter) {
    start_busy_pool();
    const int32_t priorities[] = {BOBBIN_PRIORITY_LOW, BOBBIN_PRIORITY_NORMAL,
                                  BOBBIN_PRIORITY_HIGH};
    struct blocked_call *waiters[3];
    for (int i = 0; i < 3; i++)
        waiters[i] = start_blocked_call(call_spy_wait, submit_spy_with_priority(priorities[i]));
    for (int i = 0; i < 50000; i++) CHECK_OK(bobbin_execute(pool, do_nothing, NULL));
    CHECK_OK(bobbin_pool_shutdown(pool));
    size_t unrun_count;
    CHECK_OK(bobbin_pool_shutdown_now(pool, &unrun_count));
    CHECK_EQ(unrun_count, 50003);
    for (int i = 0; i < 3; i++) CHECK_STATUS(join_blocked_call(waiters[i]), BOBBIN_ERR_CANCELLED);
    open_latch_and_free_pool();
}

TEST(first_task_of_starting_worker_runs_interrupted_after_shutdown_now) {
    bobbin_config config = make_sized_config(1, 1, 1);
    config.on_thread_start = block_thread_start;
    pool = create_pool(config);
    CHECK_OK(bobbin_execute(pool, expect_interrupt, NULL));
    size_t unrun_count;
    CHECK_OK(bobbin_pool_shutdown_now(pool, &unrun_count));
    CHECK_EQ(unrun_count, 0);
    latch_open(&latch);
    CHECK_OK(bobbin_pool_await_termination(pool, BOBBIN_FOREVER));
    CHECK_STAT(interrupted, 1);
    verify_and_free_pool(pool);
}

TEST(await_termination_does_not_shut_down_or_time_out_early) {
    pool = create_fixed_pool(1);
    CHECK_STATUS(bobbin_pool_await_termination(pool, 0), BOBBIN_ERR_TIMEOUT);
    CHECK_STATUS(bobbin_pool_await_termination(pool, INT64_MIN), BOBBIN_ERR_TIMEOUT);
    CHECK_STATUS_AFTER(bobbin_pool_await_termination(pool, BOBBIN_MS(20)), BOBBIN_ERR_TIMEOUT,
                       BOBBIN_MS(20));
    CHECK_FINISHES(submit_default_spy(), BOBBIN_OK);
    verify_and_free_pool(pool);
}

TEST(on_terminated_returns_before_any_waiter) {
    start_pool_with_termination_hook(2, latch_wait);
    CHECK_OK(bobbin_pool_prestart(pool));
    struct blocked_call *waiters[4];
    for (int i = 0; i < 4; i++) waiters[i] = start_blocked_call(call_await_termination, pool);
    /* on_terminated may run inside bobbin_pool_shutdown, so that call needs its own thread. */
    pthread_t shutdown_thread = start_thread(shut_down_pool, NULL);
    latch_wait_for_arrivals(&latch, 1);
    for (int i = 0; i < 4; i++) CHECK(is_still_blocked(waiters[i]));
    CHECK_STAT(state, BOBBIN_STATE_TIDYING);
    CHECK_STATUS(bobbin_pool_await_termination(pool, 0), BOBBIN_ERR_TIMEOUT);
    latch_open(&latch);
    for (int i = 0; i < 4; i++) CHECK_OK(join_blocked_call(waiters[i]));
    join_thread(shutdown_thread);
    CHECK_STAT(largest, 2);
    verify_and_free_pool(pool);
    CHECK_EQ(latch.arrived.count, 1);
}

static void block_on_thread_exit(void *unused) { call_on_thread_exit(latch_wait, &latch); }

static void start_worker_that_blocks_on_exit(int64_t keep_alive_ns) {
    bobbin_config config = make_sized_config(0, 1, 4);
    config.keep_alive_ns = keep_alive_ns;
    pool = create_pool(config);
    run_in_pool(block_on_thread_exit, NULL);
}

static void check_termination_joins(void) {
    CHECK_OK(bobbin_pool_shutdown(pool));
    latch_wait_for_arrivals(&latch, 1);
    CHECK_STATUS(bobbin_pool_await_termination(pool, 0), BOBBIN_ERR_TIMEOUT);
    struct blocked_call *first = start_blocked_call(call_await_termination, pool);
    struct blocked_call *second = start_blocked_call(call_await_termination, pool);
    CHECK_STATUS(bobbin_pool_await_termination(pool, BOBBIN_MS(5)), BOBBIN_ERR_TIMEOUT);
    latch_open(&latch);
    CHECK_OK(join_blocked_call(first));
    CHECK_OK(join_blocked_call(second));
    verify_and_free_pool(pool);
}

TEST(termination_joins_last_worker) {
    start_worker_that_blocks_on_exit(ONE_HOUR_NS);
    check_termination_joins();
}

TEST(termination_joins_previously_exited_worker) {
#ifdef _WIN32
    test_skip("wine starts no thread while another is in a fiber-local destructor");
#endif
    start_worker_that_blocks_on_exit(0);
    latch_wait_for_arrivals(&latch, 1);
    CHECK_FINISHES(submit_default_spy(), BOBBIN_OK);
    check_termination_joins();
}

TEST(waiters_blocked_before_shutdown_all_return_after_join) {
    start_worker_that_blocks_on_exit(ONE_HOUR_NS);
    struct blocked_call *first = start_blocked_call(call_await_termination, pool);
    struct blocked_call *second = start_blocked_call(call_await_termination, pool);
    shut_down_pool(NULL);
    CHECK(is_still_blocked(second));
    latch_open(&latch);
    CHECK_OK(join_blocked_call(first));
    CHECK_OK(join_blocked_call(second));
    verify_and_free_pool(pool);
}

TEST(free_joins_workers) {
    start_worker_that_blocks_on_exit(ONE_HOUR_NS);
    struct blocked_call *freeing = start_blocked_call(call_pool_free, pool);
    latch_open(&latch);
    CHECK_OK(join_blocked_call(freeing));
    WAIT_UNTIL(get_other_threads().count == 0);
}

static atomic_int node_count;

static void submit_tree(void *depth) {
    node_count++;
    for (int child = 0; depth && child < 2; child++)
        CHECK_OK(bobbin_execute(pool, submit_tree, (void *)((uintptr_t)depth - 1)));
}

static void submit_tree_of_1023(void *unused) { submit_tree((void *)9); }

TEST(free_waits_for_recursive_submits) {
    start_pool_with_termination_hook(3, count_termination);
    start_blocked_spy(create_spy(), submit_tree_of_1023);
    struct blocked_call *freeing = start_blocked_call(call_pool_free, pool);
    latch_open(&latch);
    CHECK_OK(join_blocked_call(freeing));
    CHECK_EQ(node_count, 1023);
    CHECK_EQ(termination_count, 1);
}

TEST(detach_finishes_recursive_submits_without_blocking) {
    start_pool_with_termination_hook(3, count_termination);
    start_blocked_spy(create_spy(), submit_tree_of_1023);
    CHECK_OK(bobbin_pool_pause(pool));
    struct spy *queued = submit_default_spy();
    bobbin_pool_detach(pool);
    CHECK_FINISHES(queued, BOBBIN_OK);
    CHECK_EQ(termination_count, 0);
    latch_open(&latch);
    WAIT_UNTIL(get_other_threads().count == 0);
    CHECK_EQ(node_count, 1023);
    CHECK_EQ(termination_count, 1);
}

TEST(detach_terminates_idle_pool) {
    start_pool_with_termination_hook(2, count_termination);
    bobbin_pool_detach(pool);
    start_pool_with_termination_hook(2, count_termination);
    CHECK_OK(bobbin_pool_prestart(pool));
    wait_for_quiescence();
    bobbin_pool_detach(pool);
    WAIT_UNTIL(get_other_threads().count == 0);
    CHECK_EQ(termination_count, 2);
}

static void block_in_done(void *arg, bobbin_status final_status) { latch_wait(&latch); }

static void cancel_future(void *future) { CHECK_OK(bobbin_future_cancel(future, 0)); }

TEST(callback_on_external_thread_delays_termination) {
    pool = create_fixed_pool(1);
    CHECK_OK(bobbin_pool_pause(pool));
    bobbin_task_options options = make_default_options();
    options.done = block_in_done;
    bobbin_future *future;
    CHECK_OK(bobbin_submit(pool, do_nothing, NULL, &options, &future));
    pthread_t canceller = start_thread(cancel_future, future);
    latch_wait_for_arrivals(&latch, 1);
    CHECK_STATUS(bobbin_pool_wait_idle(pool, 0), BOBBIN_ERR_TIMEOUT);
    CHECK_OK(bobbin_pool_shutdown(pool));
    struct blocked_call *termination = start_blocked_call(call_await_termination, pool);
    latch_open(&latch);
    CHECK_OK(join_blocked_call(termination));
    join_thread(canceller);
    bobbin_future_free(future);
    verify_and_free_pool(pool);
}

enum { LONG_CHAIN_LENGTH = 30000, MAX_NESTING = 1024 };

/* NULL-terminated. */
static bobbin_future *chain[LONG_CHAIN_LENGTH + 1];
static int chain_done_count, chain_depth, deadlock_count;

static void wait_for_next_link(void *link, bobbin_status final_status) {
    CHECK_STATUS(final_status, BOBBIN_ERR_CANCELLED);
    CHECK_LE(chain_depth, MAX_NESTING + 1);
    chain_done_count++;
    bobbin_future *next = ((bobbin_future **)link)[1];
    if (!next) return;
    chain_depth++;
    bobbin_status status = bobbin_future_wait(next, BOBBIN_FOREVER);
    chain_depth--;
    if (status == BOBBIN_ERR_DEADLOCK) deadlock_count++;
    else CHECK_STATUS(status, BOBBIN_ERR_CANCELLED);
}

static void check_chain_is_cancelled(int length) {
    start_busy_pool();
    bobbin_task_options options = make_default_options();
    options.done = wait_for_next_link;
    for (int i = 0; i < length; i++)
        CHECK_OK(bobbin_submit(pool, do_nothing, &chain[i], &options, &chain[i]));
    size_t unrun_count;
    CHECK_OK(bobbin_pool_shutdown_now(pool, &unrun_count));
    CHECK_EQ(unrun_count, length);
    CHECK_EQ(chain_done_count, length);
    CHECK_STAT(cancelled, length);
    open_latch_and_free_pool();
    for (int i = 0; i < length; i++) bobbin_future_free(chain[i]);
}

TEST(unrun_count_includes_tasks_awaited_from_done) {
    check_chain_is_cancelled(5);
    CHECK_EQ(deadlock_count, 0);
}

TEST(long_chain_of_waits_from_done_does_not_overflow_stack) {
    check_chain_is_cancelled(LONG_CHAIN_LENGTH);
    CHECK_GE(deadlock_count, 1);
}
