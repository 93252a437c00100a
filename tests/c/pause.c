/* A paused pool queues tasks and starts none. */
#include "fixtures.h"

static void start_paused_pool(bobbin_config config) {
    pool = create_pool(config);
    CHECK_OK(bobbin_pool_pause(pool));
}

TEST(running_tasks_finish_and_queued_tasks_wait) {
    pool = create_fixed_pool(1);
    struct spy *running = start_blocked_spy(create_spy(), expect_no_interrupt);
    struct spy *first = submit_default_spy();
    CHECK_OK(bobbin_pool_pause(pool));
    CHECK_OK(bobbin_pool_pause(pool));
    struct spy *second = submit_default_spy();
    latch_open(&latch);
    CHECK_FINISHES(running, BOBBIN_OK);
    wait_for_quiescence();
    CHECK_STAT(queued, 2);
    CHECK_STAT(state, BOBBIN_STATE_RUNNING);
    CHECK_STATUS(bobbin_pool_wait_idle(pool, 0), BOBBIN_ERR_TIMEOUT);

    CHECK_OK(bobbin_pool_resume(pool));
    CHECK_FINISHES(second, BOBBIN_OK);
    CHECK_EQ(first->run_order, 2);
    CHECK_OK(bobbin_pool_resume(pool));
    CHECK_FINISHES(submit_default_spy(), BOBBIN_OK);
    verify_and_free_pool(pool);
}

static void check_threads_after_resume(bobbin_config config, bool prestart, int expected_threads) {
    start_paused_pool(config);
    if (prestart) CHECK_OK(bobbin_pool_prestart(pool));
    for (int i = 0; i < 5; i++) CHECK_OK(bobbin_execute(pool, latch_wait, &latch));
    wait_for_quiescence();
    CHECK_EQ(latch.arrived.count, 0);
    CHECK_OK(bobbin_pool_resume(pool));
    latch_wait_for_arrivals(&latch, expected_threads);
    wait_for_quiescence();
    CHECK_STAT(threads, expected_threads);
    open_latch_and_free_pool();
}

TEST(resume_wakes_every_parked_worker) {
    check_threads_after_resume(make_sized_config(4, 4, 9), true, 4);
}
TEST(resume_starts_core_workers) {
    check_threads_after_resume(make_sized_config(3, 8, 9), false, 3);
}
TEST(resume_starts_one_worker_at_zero_core_size) {
    check_threads_after_resume(make_sized_config(0, 8, 9), false, 1);
}

TEST(resume_grows_threads_first_pool) {
    check_threads_after_resume(make_sized_config(1, 8, BOBBIN_UNBOUNDED), false, 5);
}

TEST(paused_pool_accepts_only_queue_capacity) {
    start_paused_pool(make_sized_config(2, 4, 3));
    CHECK_OK(bobbin_pool_prestart(pool));
    for (int i = 0; i < 3; i++) submit_default_spy();
    CHECK_STATUS(try_submit_spy(create_spy()), BOBBIN_ERR_FULL);
    CHECK_STAT(threads, 2);
    CHECK_STAT(queued, 3);
    verify_and_free_pool(pool);
}

TEST(running_tasks_do_not_use_paused_queue_capacity) {
    pool = create_pool(make_sized_config(2, 2, 2));
    block_workers(pool, &latch, 2);
    CHECK_OK(bobbin_pool_pause(pool));
    submit_default_spy();
    submit_default_spy();
    latch_open(&latch);
    wait_for_quiescence();
    CHECK_STATUS(try_submit_spy(create_spy()), BOBBIN_ERR_FULL);
    verify_and_free_pool(pool);
}

TEST(shutdown_resumes_pool_and_rejects_later_pause) {
    start_paused_pool(make_sized_config(1, 1, 4));
    CHECK_OK(bobbin_execute(pool, latch_wait, &latch));
    struct spy *queued = submit_default_spy();
    CHECK_OK(bobbin_pool_shutdown(pool));
    latch_wait_for_arrivals(&latch, 1);
    CHECK_STATUS(bobbin_pool_pause(pool), BOBBIN_ERR_SHUTDOWN);
    latch_open(&latch);
    CHECK_FINISHES(queued, BOBBIN_OK);
    verify_and_free_pool(pool);
}

TEST(free_resumes_pool) {
    start_paused_pool(make_sized_config(0, 1, 4));
    struct spy *queued = submit_default_spy();
    bobbin_pool_free(pool);
    CHECK_FINISHED(queued, BOBBIN_OK);
}

TEST(shutdown_now_cancels_queued_tasks) {
    start_paused_pool(make_sized_config(2, 2, 4));
    CHECK_OK(bobbin_pool_prestart(pool));
    struct spy *first = submit_default_spy(), *second = submit_default_spy();
    CHECK_OK(bobbin_pool_shutdown_now(pool, NULL));
    CHECK_FINISHED(first, BOBBIN_ERR_CANCELLED);
    CHECK_FINISHED(second, BOBBIN_ERR_CANCELLED);
    verify_and_free_pool(pool);
}

TEST(due_task_waits_for_resume) {
    start_paused_pool(make_sized_config(1, 1, 4));
    struct spy *delayed = submit_delayed_spy(BOBBIN_MS(1));
    WAIT_FOR_STAT(pool, queued, 1);
    wait_for_quiescence();
    CHECK_PENDING(delayed);
    CHECK_OK(bobbin_pool_resume(pool));
    CHECK_FINISHES(delayed, BOBBIN_OK);
    verify_and_free_pool(pool);
}

TEST(raising_max_threads_starts_no_task) {
    start_paused_pool(make_sized_config(1, 1, BOBBIN_UNBOUNDED));
    struct spy *first = submit_default_spy();
    submit_default_spy();
    RECONFIGURE(max_threads, 4);
    wait_for_quiescence();
    CHECK_PENDING(first);
    CHECK_STAT(queued, 2);
    verify_and_free_pool(pool);
}

static void pause_and_wait_for_child(void *unused) {
    CHECK_OK(bobbin_pool_pause(pool));
    CHECK_FINISHES(submit_default_spy(), BOBBIN_OK);
}

TEST(nested_wait_runs_no_task_until_resume) {
    pool = create_fixed_pool(1);
    struct spy *parent = submit_spy_with_action(pause_and_wait_for_child);
    wait_for_quiescence();
    CHECK_STAT(queued, 1);
    CHECK_PENDING(parent);
    CHECK_OK(bobbin_pool_resume(pool));
    CHECK_FINISHES(parent, BOBBIN_OK);
    verify_and_free_pool(pool);
}

static struct spy *_Atomic child;

static void pause_and_wait_for_cancelled_child(void *unused) {
    CHECK_OK(bobbin_pool_pause(pool));
    child = submit_default_spy();
    CHECK_FINISHES(child, BOBBIN_ERR_CANCELLED);
}

TEST(cancel_wakes_nested_wait_while_paused) {
    pool = create_fixed_pool(1);
    struct spy *parent = submit_spy_with_action(pause_and_wait_for_cancelled_child);
    wait_for_quiescence();
    CHECK_OK(bobbin_future_cancel(child->future, 0));
    CHECK_FINISHES(parent, BOBBIN_OK);
    verify_and_free_pool(pool);
}

static void *block_second_worker_start(void *context, int32_t index) {
    return index == 1 ? block_thread_start(context, index) : NULL;
}

static void submit_then_pause_and_wait(void *unused) {
    child = submit_default_spy();
    CHECK_OK(bobbin_pool_pause(pool));
    CHECK_FINISHES(child, BOBBIN_OK);
}

TEST(first_task_of_new_worker_wakes_nested_wait_while_paused) {
    bobbin_config config = make_sized_config(2, 2, BOBBIN_UNBOUNDED);
    config.on_thread_start = block_second_worker_start;
    pool = create_pool(config);
    struct spy *parent = submit_spy_with_action(submit_then_pause_and_wait);
    latch_wait_for_arrivals(&latch, 1);
    wait_for_quiescence();
    CHECK_PENDING(parent);
    latch_open(&latch);
    CHECK_FINISHES(parent, BOBBIN_OK);
    CHECK_EQ(child->worker, 1);
    verify_and_free_pool(pool);
}

static void expect_pause_rejected(void *unused) {
    CHECK_STATUS(bobbin_pool_pause(pool), BOBBIN_ERR_SHUTDOWN);
}

TEST(pause_during_free_is_rejected) {
    pool = create_fixed_pool(1);
    start_blocked_spy(create_spy(), expect_pause_rejected);
    struct blocked_call *freeing = start_blocked_call(call_pool_free, pool);
    latch_open(&latch);
    CHECK_OK(join_blocked_call(freeing));
}

TEST(idle_workers_time_out_except_one_for_queued_tasks) {
    bobbin_config config = make_sized_config(3, 3, 4);
    config.keep_alive_ns = BOBBIN_MS(1);
    config.allow_core_timeout = 1;
    start_full_pool(config);
    CHECK_OK(bobbin_pool_pause(pool));
    latch_open(&latch);
    WAIT_FOR_STAT(pool, threads, 1);
    wait_for_quiescence();
    CHECK_STAT(threads, 1);
    CHECK_OK(bobbin_pool_resume(pool));
    WAIT_FOR_STAT(pool, completed, 7);
    WAIT_FOR_STAT(pool, threads, 0);
    verify_and_free_pool(pool);
}

TEST(high_priority_task_waits_for_resume) {
    start_busy_pool();
    struct spy *high = submit_spy_with_priority(BOBBIN_PRIORITY_HIGH);
    CHECK_OK(bobbin_pool_pause(pool));
    latch_open(&latch);
    wait_for_quiescence();
    CHECK_EQ(high->run_count, 0);
    CHECK_OK(bobbin_pool_resume(pool));
    CHECK_FINISHES(high, BOBBIN_OK);
    verify_and_free_pool(pool);
}

TEST(shutdown_starts_same_workers_as_resume) {
    start_paused_pool(make_sized_config(3, 3, 4));
    for (int i = 0; i < 3; i++) CHECK_OK(bobbin_execute(pool, latch_wait, &latch));
    shut_down_pool(NULL);
    CHECK_STAT(threads, 3);
    latch_wait_for_arrivals(&latch, 3);
    open_latch_and_free_pool();
}

TEST(last_worker_exits_after_resume_with_empty_queue) {
    bobbin_config config = make_sized_config(0, 1, 4);
    config.keep_alive_ns = 0;
    pool = create_pool(config);
    block_workers(pool, &latch, 1);
    CHECK_OK(bobbin_pool_pause(pool));
    latch_open(&latch);
    wait_for_quiescence();
    CHECK_STAT(threads, 1);
    CHECK_OK(bobbin_pool_resume(pool));
    WAIT_FOR_STAT(pool, threads, 0);
    verify_and_free_pool(pool);
}
