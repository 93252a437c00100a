/* Tasks that are stored inline in the queue, with no header, and that a worker runs
 * consecutively. */
#include "fixtures.h"

enum { BACKLOG_SIZE = 20 };

static atomic_int run_count;

/* Queues `first` and BACKLOG_SIZE more tasks while the only worker is blocked. */
static void queue_behind_blocked_worker(bobbin_task_fn first) {
    start_busy_pool();
    CHECK_OK(bobbin_execute(pool, first, NULL));
    for (int i = 0; i < BACKLOG_SIZE; i++)
        CHECK_OK(bobbin_execute(pool, increment_atomic, &run_count));
}

static void pause_pool(void *unused) { CHECK_OK(bobbin_pool_pause(pool)); }

TEST(pause_takes_effect_before_next_task) {
    queue_behind_blocked_worker(pause_pool);
    latch_open(&latch);
    WAIT_FOR_STAT(pool, completed, 2);
    wait_for_quiescence();
    CHECK_EQ(run_count, 0);
    verify_and_free_pool(pool);
    CHECK_EQ(run_count, BACKLOG_SIZE);
}

TEST(failure_affects_only_its_task) {
    queue_behind_blocked_worker(fail_task);
    latch_open(&latch);
    wait_for_idle();
    CHECK_STAT(failed, 1);
    CHECK_STAT(completed, 1 + BACKLOG_SIZE);
    verify_and_free_pool(pool);
}

TEST(thread_exit_fails_task_and_remaining_tasks_run) {
    queue_behind_blocked_worker(exit_thread);
    latch_open(&latch);
    wait_for_idle();
    CHECK_STAT(failed, 1);
    CHECK_EQ(run_count, BACKLOG_SIZE);
    verify_and_free_pool(pool);
}

TEST(deadline_of_previous_task_does_not_apply) {
    pool = create_fixed_pool(1);
    bobbin_task_options options = make_default_options();
    options.deadline_ns = BOBBIN_MS(50);
    bobbin_future *previous;
    CHECK_OK(bobbin_submit(pool, sleep_until_interrupted, NULL, &options, &previous));
    CHECK_OK(bobbin_execute(pool, expect_no_interrupt, NULL));
    verify_and_free_pool(pool);
    bobbin_future_free(previous);
}

static void check_bytes(void *copy) {
    const unsigned char *bytes = copy;
    for (int i = 1; i < bytes[0]; i++) CHECK_EQ(bytes[i], bytes[0] + i);
    run_count++;
}

TEST(small_copies_are_intact_behind_backlog) {
    queue_behind_blocked_worker(do_nothing);
    unsigned char bytes[32];
    for (size_t size = 1; size <= sizeof bytes; size++) {
        for (size_t i = 0; i < size; i++) bytes[i] = (unsigned char)(size + i);
        CHECK_OK(bobbin_execute_copy(pool, check_bytes, bytes, size));
    }
    open_latch_and_free_pool();
    CHECK_EQ(run_count, BACKLOG_SIZE + (int)sizeof bytes);
}
