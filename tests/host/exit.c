/* Each test runs a host in a child process and checks its exit status. */
#include <stdlib.h>
#include <unistd.h>

#include "pools.h"

enum { EXIT_CODE = 42, ITERATION_COUNT = 40 };

static struct latch closed_latch;

static void spin_indefinitely(void *unused) {
    (void)unused;
    for (;;) sched_yield();
}

static void sleep_indefinitely(void *unused) {
    (void)unused;
    bobbin_sleep(BOBBIN_FOREVER);
}

static void submit_indefinitely(void *pool) {
    for (;;) CHECK_OK(bobbin_execute(pool, latch_wait, &closed_latch));
}

static void free_pool(void *pool) { bobbin_pool_free(pool); }

/* Leaves tasks blocked, spinning, sleeping, queued and delayed, and host threads blocked in
 * calls. */
static void start_blocked_work(void) {
    bobbin_config config = make_sized_config(3, 3, 4);
    config.rejection = BOBBIN_REJECT_BLOCK;
    bobbin_pool *pool = create_pool(config), *being_freed = create_fixed_pool(1);
    block_workers(pool, &closed_latch, 1);
    block_workers(being_freed, &closed_latch, 1);
    CHECK_OK(bobbin_execute(pool, spin_indefinitely, NULL));
    CHECK_OK(bobbin_execute(pool, sleep_indefinitely, NULL));
    start_timer_thread(pool);
    start_thread(submit_indefinitely, pool);
    start_thread(free_pool, being_freed);
}

static void call_exit(void *unused) {
    (void)unused;
    exit(EXIT_CODE);
}

static void exit_from_task(void *unused) {
    submit_and_wait(create_fixed_pool(1), call_exit, unused);
}

static void exit_when_done(void *arg, bobbin_status final_status) {
    CHECK_STATUS(final_status, BOBBIN_ERR_EXPIRED);
    call_exit(arg);
}

static void exit_from_expiry_callback(void *unused) {
    bobbin_pool *pool = create_fixed_pool(1);
    bobbin_task_options options = make_default_options();
    options.deadline_ns = BOBBIN_MS(0.1);
    options.done = exit_when_done;
    CHECK_OK(bobbin_pool_pause(pool));
    wait_and_free(submit_with_options(pool, do_nothing, unused, options));
}

static void exit_from_hook(void *unused) {
    bobbin_config config = make_default_config();
    config.on_terminated = call_exit;
    run_on_new_pool(config, do_nothing, unused);
}

static void start_blocked_work_and_exit(void *exit_fn) {
    start_blocked_work();
    (*(bobbin_task_fn *)exit_fn)(NULL);
}

static void check_exit_does_not_block(bobbin_task_fn exit_fn) {
    for (int iteration = 0; iteration < ITERATION_COUNT; iteration++)
        CHECK_EQ(wait_for_child(fork_child(start_blocked_work_and_exit, &exit_fn)), EXIT_CODE);
}

TEST(exit_from_main_thread_does_not_wait_for_tasks) { check_exit_does_not_block(call_exit); }

TEST(exit_from_task_does_not_wait_for_tasks) { check_exit_does_not_block(exit_from_task); }

TEST(exit_from_expiry_callback_does_not_wait_for_tasks) {
    check_exit_does_not_block(exit_from_expiry_callback);
}

TEST(exit_from_hook_does_not_wait_for_tasks) { check_exit_does_not_block(exit_from_hook); }

static bobbin_pool *global_pool;
static atomic_int run_count;

static void submit_and_free_pool(void) {
    for (int i = 0; i < EXIT_CODE; i++)
        CHECK_OK(bobbin_execute(global_pool, increment_atomic, &run_count));
    bobbin_pool_free(global_pool);
    _exit(run_count);
}

static void free_in_exit_handler(void *unused) {
    (void)unused;
    CHECK_EQ(atexit(submit_and_free_pool), 0);
    global_pool = create_fixed_pool(4);
    check_concurrency(global_pool, 2);
    exit(0);
}

/* Exit handlers run after the exiting thread's thread-local destructors. */
TEST(exit_handler_can_use_and_free_a_pool) {
    CHECK_EQ(wait_for_child(fork_child(free_in_exit_handler, NULL)), EXIT_CODE);
}

static void exit_with_run_count(void) { _exit(run_count); }

static void join_main_thread(void *main_thread) { join_thread(*(pthread_t *)main_thread); }

static void detach_and_exit_main_thread(void *unused) {
    CHECK_EQ(atexit(exit_with_run_count), 0);
    bobbin_pool *pool = create_fixed_pool(1);
    pthread_t self = pthread_self();
    start_timer_thread(pool);
    CHECK_OK(bobbin_execute_copy(pool, join_main_thread, &self, sizeof self));
    for (int i = 0; i < EXIT_CODE; i++)
        CHECK_OK(bobbin_execute(pool, increment_atomic, &run_count));
    bobbin_pool_detach(pool);
    exit_thread(unused);
}

TEST(detached_pool_finishes_its_tasks_and_process_exits) {
    CHECK_EQ(wait_for_child(fork_child(detach_and_exit_main_thread, NULL)), EXIT_CODE);
}
