/* An orderly shutdown lets accepted work finish, and completes although tasks resubmit themselves.
 */
#include "fixtures.h"

enum { ITEM_COUNT = 100 };

static atomic_size_t visited_count;

static void count_items(void *unused, size_t begin, size_t end) { visited_count += end - begin; }

static void run_inner_loops(void *unused, size_t begin, size_t end) {
    for (size_t i = begin; i < end; i++)
        CHECK_OK(bobbin_parallel_for(pool, 0, ITEM_COUNT, 1, count_items, NULL));
}

static void run_nested_loops(void *unused) {
    CHECK_OK(bobbin_parallel_for(pool, 0, ITEM_COUNT, 1, run_inner_loops, NULL));
}

TEST(running_and_queued_tasks_finish_their_loops) {
    pool = create_fixed_pool(2);
    for (int i = 0; i < 2; i++) start_blocked_spy(create_spy(), run_nested_loops);
    submit_spy_with_action(run_nested_loops);
    shut_down_pool(NULL);
    open_latch_and_free_pool();
    CHECK_EQ(visited_count, 3 * ITEM_COUNT * ITEM_COUNT);
}

static void shut_down_and_run_loops(void *unused) {
    shut_down_pool(NULL);
    run_nested_loops(NULL);
    atomic_int run_count = 0;
    CHECK_OK(
        bobbin_parallel_each(pool, increment_atomic, (void *[]){&run_count, &run_count}, 2, 1));
    CHECK_EQ(run_count, 2);
}

TEST(caller_run_task_finishes_its_loops) {
    start_full_pool(make_sized_config(1, 1, 0));
    RECONFIGURE(rejection, BOBBIN_REJECT_CALLER_RUNS);
    run_in_pool(shut_down_and_run_loops, NULL);
    CHECK_EQ(visited_count, ITEM_COUNT * ITEM_COUNT);
    open_latch_and_free_pool();
}

static void shut_down_and_run_inner_loops(void *unused, size_t begin, size_t end) {
    shut_down_pool(NULL);
    run_inner_loops(NULL, begin, end);
}

TEST(external_loop_in_progress_finishes_its_nested_loops) {
    pool = create_fixed_pool(2);
    CHECK_OK(bobbin_parallel_for(pool, 0, ITEM_COUNT, 1, shut_down_and_run_inner_loops, NULL));
    CHECK_EQ(visited_count, ITEM_COUNT * ITEM_COUNT);
    verify_and_free_pool(pool);
}

static struct counter resubmit_counter, termination_counter;
static atomic_int accepted_count, done_count;
static bool resubmits_in_done;

static void resubmit_with_delay(void);

/* Outlasts the delay, so another task is always due when this one returns. */
static void sleep_and_resubmit(void *unused) {
    sleep_ns(BOBBIN_MS(1));
    if (!resubmits_in_done) resubmit_with_delay();
}

static void count_and_resubmit(void *unused, bobbin_status final_status) {
    done_count++;
    if (resubmits_in_done) resubmit_with_delay();
}

static void resubmit_with_delay(void) {
    bobbin_task_options options = make_default_options();
    options.delay_ns = BOBBIN_MS(0.1);
    options.done = count_and_resubmit;
    bobbin_status status = bobbin_submit(pool, sleep_and_resubmit, NULL, &options, NULL);
    if (status == BOBBIN_OK) accepted_count++;
    else CHECK_STATUS(status, BOBBIN_ERR_SHUTDOWN);
    counter_add(&resubmit_counter, 1);
}

static void count_termination(void *context) { counter_add(&termination_counter, 1); }

static void check_terminates_despite_resubmits(void (*release_pool)(bobbin_pool *)) {
    bobbin_config config = make_sized_config(2, 2, BOBBIN_UNBOUNDED);
    config.on_terminated = count_termination;
    pool = create_pool(config);
    for (int i = 0; i < 16; i++) resubmit_with_delay();
    counter_wait(&resubmit_counter, 64);
    release_pool(pool);
    counter_wait(&termination_counter, 1);
    CHECK_EQ(done_count, accepted_count);
}

TEST(free_returns_although_tasks_resubmit_with_delay) {
    check_terminates_despite_resubmits(bobbin_pool_free);
}

TEST(free_returns_although_done_resubmits_with_delay_after_any_status) {
    resubmits_in_done = true;
    check_terminates_despite_resubmits(bobbin_pool_free);
}

TEST(detached_pool_terminates_although_tasks_resubmit_with_delay) {
    check_terminates_despite_resubmits(bobbin_pool_detach);
}
