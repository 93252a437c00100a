/* Parallel loops, which run on the caller and on idle workers. */
#include "fixtures.h"

enum { MAX_ITEMS = 100003 };

static struct loop {
    size_t begin, end, grain;
    atomic_char visits[MAX_ITEMS];
} loop;

static int caller;

static void visit_range(void *arg, size_t begin, size_t end) {
    CHECK(arg == &loop);
    CHECK(loop.begin <= begin && begin < end && end <= loop.end);
    if (loop.grain)
        CHECK(end - begin == loop.grain || (end == loop.end && end - begin < loop.grain));
    for (size_t i = begin; i < end; i++) loop.visits[i - loop.begin]++;
}

static void check_range_is_covered(size_t begin, size_t count, size_t grain) {
    loop.begin = begin;
    loop.end = begin + count;
    loop.grain = grain;
    CHECK_OK(bobbin_parallel_for(pool, loop.begin, loop.end, grain, visit_range, &loop));
    for (size_t i = 0; i < count; i++) CHECK_EQ(atomic_exchange(&loop.visits[i], 0), 1);
}

TEST(every_index_runs_once) {
    const size_t counts[] = {0, 1, 2, 3, 63, 64, 65, 1000, MAX_ITEMS};
    const size_t grains[] = {0, 1, 7, 64, SIZE_MAX / 2 + 1, SIZE_MAX};
    pool = create_fixed_pool(3);
    for (size_t count_index = 0; count_index < COUNT_OF(counts); count_index++)
        for (size_t grain_index = 0; grain_index < COUNT_OF(grains); grain_index++) {
            check_range_is_covered(5, counts[count_index], grains[grain_index]);
            check_range_is_covered(SIZE_MAX - counts[count_index], counts[count_index],
                                   grains[grain_index]);
        }
    verify_and_free_pool(pool);
}

static void add_length(void *total, size_t begin, size_t end) {
    CHECK(begin < end);
    atomic_fetch_add((atomic_size_t *)total, end - begin);
}

TEST(maximum_range_does_not_overflow) {
    pool = create_fixed_pool(3);
    atomic_size_t total = 0;
    CHECK_OK(bobbin_parallel_for(pool, 0, SIZE_MAX, SIZE_MAX / 3 + 1, add_length, &total));
    CHECK(total == SIZE_MAX);
    verify_and_free_pool(pool);
}

TEST(reversed_range_is_invalid) {
    pool = create_fixed_pool(1);
    CHECK_INVALID(bobbin_parallel_for(pool, 5, 4, 0, visit_range, &loop), "begin");
    verify_and_free_pool(pool);
}

static void wait_for_all_chunks(void *count, size_t begin, size_t end) {
    static struct counter arrivals;
    counter_add(&arrivals, 1);
    counter_wait(&arrivals, (int)(uintptr_t)count);
}

static void fail_on_hook(void *context, bobbin_task_fn fn, void *arg) {
    FAIL("before_task was called for a loop helper");
}

TEST(workers_share_loop_without_calling_hooks) {
    bobbin_config config = make_sized_config(4, 4, BOBBIN_UNBOUNDED);
    config.before_task = fail_on_hook;
    pool = create_pool(config);
    CHECK_OK(bobbin_parallel_for(pool, 0, 4, 1, wait_for_all_chunks, (void *)4));
    verify_and_free_pool(pool);
}

static bool has_sixteen_workers(atomic_int *worker_mask) {
    return __builtin_popcount(*worker_mask) >= 16;
}

/* Sleeps for each item until sixteen workers have run a chunk. */
static void sleep_until_sixteen_workers(void *worker_mask, size_t begin, size_t end) {
    int32_t index = bobbin_worker_index();
    if (index >= 0) atomic_fetch_or((atomic_int *)worker_mask, 1 << index);
    for (size_t i = begin; i < end && !has_sixteen_workers(worker_mask); i++)
        bobbin_sleep(BOBBIN_MS(1));
}

TEST(long_loop_uses_more_workers_than_cpus) {
    pool = create_fixed_pool(24);
    atomic_int worker_mask = 0;
    CHECK_OK(bobbin_parallel_for(pool, 0, 10000000, 0, sleep_until_sixteen_workers, &worker_mask));
    CHECK(has_sixteen_workers(&worker_mask));
    verify_and_free_pool(pool);
}

/* Blocks index 0 until 700 other items have finished, which a static split into halves cannot
 * satisfy. */
static void block_first_index(void *finished, size_t begin, size_t end) {
    if (begin == 0) counter_wait(finished, 700);
    counter_add(finished, (int)(end - begin));
}

TEST(other_threads_take_over_range_of_blocked_thread) {
    pool = create_fixed_pool(2);
    for (size_t grain = 0; grain <= 1; grain++) {
        struct counter finished = {0};
        CHECK_OK(bobbin_parallel_for(pool, 0, 1000, grain, block_first_index, &finished));
        CHECK_EQ(finished.count, 1000);
    }
    verify_and_free_pool(pool);
}

static void check_small_range_is_covered(void *unused) { check_range_is_covered(0, 1000, 1); }

TEST(full_pool_runs_loop_on_caller_under_every_policy) {
    check_rejection_policies_are_bypassed(check_small_range_is_covered);
}

TEST(loop_neither_waits_for_busy_workers_nor_retains_capacity) {
    pool = create_pool(make_sized_config(2, 2, 2));
    block_workers(pool, &latch, 2);
    for (int i = 0; i < 10; i++) check_range_is_covered(0, 1000, 1);
    submit_default_spy();
    submit_default_spy();
    open_latch_and_free_pool();
}

TEST(paused_pool_runs_loop_on_caller) {
    pool = create_fixed_pool(2);
    CHECK_OK(bobbin_pool_pause(pool));
    check_range_is_covered(0, 1000, 1);
    verify_and_free_pool(pool);
}

TEST(external_loop_after_shutdown_is_rejected) {
    pool = create_fixed_pool(2);
    shut_down_pool(NULL);
    atomic_size_t total = 0;
    CHECK_STATUS(bobbin_parallel_for(pool, 0, 10, 1, add_length, &total), BOBBIN_ERR_SHUTDOWN);
    CHECK_EQ(total, 0);
    verify_and_free_pool(pool);
}

static void fail_at_ten(void *total, size_t begin, size_t end) {
    add_length(total, begin, end);
    if (begin == 10) fail_task(NULL);
}

static void run_failing_loop(void *unused) {
    atomic_size_t total = 0;
    CHECK_STATUS(bobbin_parallel_for(pool, 0, 1000, 1, fail_at_ten, &total), BOBBIN_ERR_FAILED);
    CHECK_EQ(total, 11);
}

TEST(failure_stops_new_chunks_and_does_not_fail_calling_task) {
    pool = create_fixed_pool(1);
    run_in_pool(run_failing_loop, NULL);
    check_range_is_covered(0, 1000, 1);
    verify_and_free_pool(pool);
}

static bobbin_task_fn helper_action, caller_action;

/* The caller's chunk waits until a worker has blocked in the other chunk. */
static void run_action_for_thread(void *unused, size_t begin, size_t end) {
    if (get_thread_id() == caller) {
        latch_wait_for_arrivals(&latch, 1);
        caller_action(NULL);
    } else {
        latch_wait(&latch);
        helper_action(NULL);
    }
}

static bobbin_status call_split_loop(void *unused) {
    caller = get_thread_id();
    return bobbin_parallel_for(pool, 0, 2, 1, run_action_for_thread, NULL);
}

static void check_split_loop(bobbin_task_fn on_caller, bobbin_task_fn on_helper,
                             bobbin_status result) {
    caller_action = on_caller;
    helper_action = on_helper;
    pool = create_fixed_pool(2);
    CHECK_OK(bobbin_pool_prestart(pool));
    struct blocked_call *call = start_blocked_call(call_split_loop, NULL);
    latch_open(&latch);
    CHECK_STATUS(join_blocked_call(call), result);
    verify_and_free_pool(pool);
}

TEST(loop_waits_for_running_body) { check_split_loop(do_nothing, do_nothing, BOBBIN_OK); }
TEST(loop_waits_for_running_body_after_failure) {
    check_split_loop(fail_task, do_nothing, BOBBIN_ERR_FAILED);
}
TEST(failure_on_worker_fails_loop) { check_split_loop(do_nothing, fail_task, BOBBIN_ERR_FAILED); }

static void shut_down_now_and_observe_interrupt(void *unused) {
    shut_down_pool_now(NULL);
    expect_interrupt(NULL);
}

TEST(observed_interrupt_makes_loop_return_interrupted) {
    check_split_loop(do_nothing, shut_down_now_and_observe_interrupt, BOBBIN_ERR_INTERRUPTED);
}

static void run_inner_loops(void *total, size_t begin, size_t end) {
    for (size_t i = begin; i < end; i++)
        CHECK_OK(bobbin_parallel_for(pool, 0, 100, 3, add_length, total));
}

static void run_nested_loops(void *unused) {
    atomic_size_t total = 0;
    CHECK_OK(bobbin_parallel_for(pool, 0, 100, 1, run_inner_loops, &total));
    CHECK_EQ(total, 100 * 100);
}

TEST(loops_nest_inside_loops_and_tasks) {
    for (int32_t threads = 1; threads <= 3; threads++) {
        pool = create_fixed_pool(threads);
        for (int i = 0; i < 4; i++) submit_spy_with_action(run_nested_loops);
        run_nested_loops(NULL);
        wait_for_idle();
        verify_and_free_pool(pool);
    }
}

static void block_in_body(void *unused, size_t begin, size_t end) { latch_wait(&latch); }

static bobbin_status call_blocking_loop(void *unused) {
    return bobbin_parallel_for(pool, 0, 2, 1, block_in_body, NULL);
}

static void fail_on_unrun(void *context, bobbin_task_fn fn, void *arg, bobbin_status final_status) {
    FAIL("on_unrun was called for a loop helper");
}

TEST(shutdown_now_reports_no_helper_as_unrun_and_caller_finishes_loop) {
    bobbin_config config = make_sized_config(1, 1, 4);
    config.on_unrun = fail_on_unrun;
    pool = create_pool(config);
    block_workers(pool, &latch, 1);
    struct blocked_call *call = start_blocked_call(call_blocking_loop, NULL);
    size_t unrun_count;
    CHECK_OK(bobbin_pool_shutdown_now(pool, &unrun_count));
    CHECK_EQ(unrun_count, 0);
    latch_open(&latch);
    CHECK_OK(join_blocked_call(call));
    CHECK_EQ(latch.arrived.count, 3);
    verify_and_free_pool(pool);
}

TEST(parallel_each_passes_every_argument_once) {
    enum { COUNT = 1000 };
    static atomic_int run_count[COUNT];
    void *args[COUNT];
    for (int i = 0; i < COUNT; i++) args[i] = &run_count[i];
    pool = create_fixed_pool(3);
    CHECK_OK(bobbin_parallel_each(pool, increment_atomic, args, 0, 0));
    CHECK_OK(bobbin_parallel_each(pool, increment_atomic, args, COUNT, 0));
    CHECK_OK(bobbin_parallel_each(pool, increment_atomic, args, COUNT - 1, 7));
    for (int i = 0; i < COUNT; i++) CHECK_EQ(run_count[i], i < COUNT - 1 ? 2 : 1);
    CHECK_STATUS(bobbin_parallel_each(pool, fail_task, args, COUNT, 0), BOBBIN_ERR_FAILED);
    verify_and_free_pool(pool);
}

static void sleep_in_body(void *sleeper_count, size_t begin, size_t end) {
    (void)begin, (void)end;
    counter_add(sleeper_count, 1);
    CHECK_STATUS(bobbin_sleep(BOBBIN_FOREVER), BOBBIN_ERR_INTERRUPTED);
}

static void run_sleeping_loop(void *sleeper_count) {
    CHECK_STATUS(bobbin_parallel_for(pool, 0, 100, 1, sleep_in_body, sleeper_count),
                 BOBBIN_ERR_INTERRUPTED);
}

TEST(bodies_observe_interrupt_of_calling_task) {
    pool = create_fixed_pool(3);
    struct counter sleeper_count = {0};
    bobbin_future *future;
    CHECK_OK(bobbin_submit(pool, run_sleeping_loop, &sleeper_count, NULL, &future));
    counter_wait(&sleeper_count, 3);
    CHECK_STATUS(bobbin_future_cancel(future, 1), BOBBIN_ERR_STARTED);
    CHECK_STATUS(bobbin_future_wait(future, BOBBIN_FOREVER), BOBBIN_ERR_INTERRUPTED);
    CHECK_EQ(sleeper_count.count, 3);
    bobbin_future_free(future);
    verify_and_free_pool(pool);
}

static void run_sleeping_loop_and_expect_no_interrupt(void *sleeper_count) {
    run_sleeping_loop(sleeper_count);
    CHECK_EQ(bobbin_interrupted(), 0);
}

TEST(shutdown_now_does_not_interrupt_calling_task_of_other_pool) {
    pool = create_fixed_pool(1);
    bobbin_pool *other = create_fixed_pool(1);
    struct counter sleeper_count = {0};
    bobbin_future *future;
    CHECK_OK(bobbin_submit(other, run_sleeping_loop_and_expect_no_interrupt, &sleeper_count, NULL,
                           &future));
    counter_wait(&sleeper_count, 2);
    CHECK_OK(bobbin_pool_shutdown_now(pool, NULL));
    CHECK_OK(bobbin_future_wait(future, BOBBIN_FOREVER));
    bobbin_future_free(future);
    verify_and_free_pool(other);
    verify_and_free_pool(pool);
}

TEST(loop_after_empty_loop_runs_in_parallel) {
    pool = create_fixed_pool(2);
    struct counter finished = {0};
    CHECK_OK(bobbin_parallel_for(pool, 0, 0, 0, block_first_index, &finished));
    CHECK_OK(bobbin_parallel_for(pool, 0, 1000, 0, block_first_index, &finished));
    CHECK_EQ(finished.count, 1000);
    verify_and_free_pool(pool);
}

static void block_first_index_if_set(void *finished, size_t begin, size_t end) {
    if (finished) block_first_index(finished, begin, end);
}

static void run_slow_loop_after_fast_loops(void *unused) {
    for (int i = 0; i < 1000; i++)
        CHECK_OK(bobbin_parallel_for(pool, 0, 1000, 0, block_first_index_if_set, NULL));
    wait_for_quiescence();
    struct counter finished = {0};
    CHECK_OK(bobbin_parallel_for(pool, 0, 1000, 0, block_first_index_if_set, &finished));
    CHECK_EQ(finished.count, 1000);
}

TEST(slow_first_item_does_not_keep_workers_idle_after_fast_loops_with_same_body) {
    pool = create_fixed_pool(2);
    run_slow_loop_after_fast_loops(NULL);
    run_in_pool(run_slow_loop_after_fast_loops, NULL);
    verify_and_free_pool(pool);
}

TEST(few_slow_items_run_concurrently_with_automatic_grain) {
    pool = create_fixed_pool(4);
    CHECK_OK(bobbin_pool_prestart(pool));
    wait_for_quiescence();
    CHECK_OK(bobbin_parallel_for(pool, 0, 4, 0, wait_for_all_chunks, (void *)4));
    verify_and_free_pool(pool);
}

static void run_blocking_inner_loop(void *unused, size_t begin, size_t end) {
    CHECK_OK(call_blocking_loop(NULL));
}

static void run_blocking_outer_loop(void *unused) {
    CHECK_OK(bobbin_parallel_for(pool, 0, 2, 1, run_blocking_inner_loop, NULL));
}

TEST(nested_loops_use_every_worker_and_leave_no_wakeups) {
    pool = create_fixed_pool(4);
    CHECK_OK(bobbin_execute(pool, run_blocking_outer_loop, NULL));
    latch_wait_for_arrivals(&latch, 4);
    latch_open(&latch);
    wait_for_idle();
    check_no_wakeups();
    verify_and_free_pool(pool);
}
