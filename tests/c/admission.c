/* Admission order: start a core worker, queue, grow to max_threads, reject. */
#include "fixtures.h"

static void execute_blocking_tasks(int count) {
    for (int i = 0; i < count; i++) CHECK_OK(bobbin_execute(pool, latch_wait, &latch));
}

static void check_full(void) { CHECK_STATUS(try_submit_spy(create_spy()), BOBBIN_ERR_FULL); }

TEST(submits_start_core_workers_then_queue_then_grow_then_are_rejected) {
    bobbin_config config = make_sized_config(4, 8, 100);
    config.keep_alive_ns = BOBBIN_MS(20);
    pool = create_pool(config);
    for (int task = 1; task <= 108; task++) {
        execute_blocking_tasks(1);
        int threads = task <= 4 ? task : task <= 104 ? 4 : task - 100;
        CHECK_STAT(threads, threads);
        latch_wait_for_arrivals(&latch, threads);
        CHECK_STAT(active, threads);
        CHECK_STAT(queued, task - threads);
    }
    check_full();
    CHECK_STAT(submitted, 108);
    CHECK_STAT(rejected, 1);

    latch_open(&latch);
    WAIT_FOR_STAT(pool, threads, 4);
    sleep_ns(5 * config.keep_alive_ns);
    CHECK_STAT(threads, 4);
    CHECK_STAT(completed, 108);
    CHECK_STAT(threads_started, 8);
    CHECK_STAT(largest, 8);
    WAIT_UNTIL(get_other_threads().count == 4);
    verify_and_free_pool(pool);
}

TEST(fixed_pool_starts_exactly_core_threads) {
    pool = create_fixed_pool(10);
    atomic_int run_count = 0;
    for (int i = 0; i < 1000; i++) CHECK_OK(bobbin_execute(pool, increment_atomic, &run_count));
    wait_for_idle();
    CHECK_EQ(run_count, 1000);
    CHECK_STAT(threads_started, 10);
    CHECK_EQ(get_other_threads().count, 10);
    verify_and_free_pool(pool);
}

TEST(submit_below_core_size_starts_worker_despite_idle_workers) {
    pool = create_fixed_pool(3);
    for (int worker = 0; worker < 3; worker++) {
        struct spy *spy = submit_default_spy();
        CHECK_FINISHES(spy, BOBBIN_OK);
        CHECK_EQ(spy->worker, worker);
        wait_for_quiescence();
    }
    verify_and_free_pool(pool);
}

TEST(first_task_of_new_worker_runs_before_queued_task) {
    pool = create_pool(make_sized_config(1, 2, 1));
    block_workers(pool, &latch, 1);
    struct spy *queued = submit_default_spy(), *first_task = submit_default_spy();
    CHECK_FINISHES(queued, BOBBIN_OK);
    CHECK_EQ(first_task->run_order, 1);
    CHECK_EQ(queued->run_order, 2);
    CHECK_EQ(queued->worker, 1);
    open_latch_and_free_pool();
}

static void check_growth(int32_t growth, size_t capacity, int expected_threads) {
    bobbin_config config = make_sized_config(1, 4, capacity);
    config.growth = growth;
    pool = create_pool(config);
    execute_blocking_tasks(4);
    latch_wait_for_arrivals(&latch, expected_threads);
    wait_for_quiescence();
    CHECK_STAT(threads, expected_threads);
    CHECK_STAT(queued, 4 - expected_threads);
    open_latch_and_free_pool();
}

TEST(auto_growth_queues_first_when_bounded) { check_growth(BOBBIN_GROW_AUTO, 8, 1); }
TEST(auto_growth_starts_threads_first_when_unbounded) {
    check_growth(BOBBIN_GROW_AUTO, BOBBIN_UNBOUNDED, 4);
}
TEST(threads_first_growth_starts_threads_when_bounded) {
    check_growth(BOBBIN_GROW_THREADS_FIRST, 8, 4);
}
TEST(queue_first_growth_queues_when_unbounded) {
    check_growth(BOBBIN_GROW_QUEUE_FIRST, BOBBIN_UNBOUNDED, 1);
}

static void check_single_worker_is_reused(bobbin_config config) {
    pool = create_pool(config);
    for (int i = 0; i < 2000; i++) run_in_pool(do_nothing, NULL);
    CHECK_STAT(threads_started, 1);
    verify_and_free_pool(pool);
}

/* A task releases its capacity before its future finishes, so its worker is free for the next
 * submit. */
TEST(threads_first_growth_reuses_idle_worker) {
    check_single_worker_is_reused(make_sized_config(0, 8, BOBBIN_UNBOUNDED));
}

TEST(direct_handoff_reuses_idle_worker) {
    check_single_worker_is_reused(make_sized_config(0, 8, 0));
}

TEST(threads_first_growth_counts_each_idle_worker_once) {
    pool = create_pool(make_sized_config(3, 8, BOBBIN_UNBOUNDED));
    CHECK_OK(bobbin_pool_prestart(pool));
    execute_blocking_tasks(3);
    CHECK_STAT(threads, 3);
    execute_blocking_tasks(2);
    latch_wait_for_arrivals(&latch, 5);
    CHECK_STAT(threads, 5);
    execute_blocking_tasks(10);
    latch_wait_for_arrivals(&latch, 8);
    CHECK_STAT(threads, 8);
    CHECK_STAT(queued, 7);
    open_latch_and_free_pool();
}

TEST(zero_core_pool_keeps_one_worker_until_queue_is_full) {
    pool = create_pool(make_sized_config(0, 3, 4));
    execute_blocking_tasks(5);
    CHECK_STAT(threads, 1);
    execute_blocking_tasks(1);
    CHECK_STAT(threads, 2);
    latch_wait_for_arrivals(&latch, 2);
    open_latch_and_free_pool();
}

TEST(direct_handoff_grows_then_rejects) {
    start_full_pool(make_sized_config(0, 3, 0));
    CHECK_STAT(queued, 0);
    check_full();
    latch_release(&latch, 1);
    wait_for_quiescence();
    block_workers(pool, &latch, 1);
    check_full();
    CHECK_STAT(threads_started, 3);
    open_latch_and_free_pool();
}

/* Later rounds find workers parked, spinning or finishing a task. Each counts as free capacity. */
static void check_exact_capacity(bobbin_config config) {
    int task_limit = config.max_threads + (int)config.queue_capacity;
    pool = create_pool(config);
    for (int round = 0; round < 20; round++) {
        execute_blocking_tasks(task_limit);
        CHECK_STATUS(bobbin_execute(pool, do_nothing, NULL), BOBBIN_ERR_FULL);
        latch_wait_for_arrivals(&latch, round * task_limit + config.max_threads);
        latch_release(&latch, task_limit);
        wait_for_idle();
    }
    CHECK_STAT(rejected, 20);
    verify_and_free_pool(pool);
    latch = (struct latch){0};
}

TEST(pool_accepts_exactly_max_threads_plus_queue_capacity) {
    const size_t capacities[] = {0, 1, 7};
    const int32_t growths[] = {BOBBIN_GROW_QUEUE_FIRST, BOBBIN_GROW_THREADS_FIRST};
    for (int32_t core = 0; core <= 3; core++)
        for (size_t capacity_index = 0; capacity_index < COUNT_OF(capacities); capacity_index++)
            for (size_t growth_index = 0; growth_index < COUNT_OF(growths); growth_index++) {
                bobbin_config config = make_sized_config(core, 3, capacities[capacity_index]);
                config.growth = growths[growth_index];
                check_exact_capacity(config);
            }
}

TEST(large_queue_capacity_is_exact) {
    start_full_pool(make_sized_config(2, 2, 70001));
    check_full();
    CHECK_STAT(queued, 70001);
    latch_release(&latch, 1);
    latch_wait_for_arrivals(&latch, 3);
    execute_blocking_tasks(1);
    check_full();
    open_latch_and_free_pool();
}

TEST(starting_worker_counts_as_capacity) {
    bobbin_config config = make_sized_config(2, 2, 0);
    config.on_thread_start = block_thread_start;
    pool = create_pool(config);
    CHECK_OK(bobbin_pool_prestart(pool));
    struct spy *first = submit_default_spy(), *second = submit_default_spy();
    check_full();
    open_latch_and_free_pool();
    CHECK_FINISHED(first, BOBBIN_OK);
    CHECK_FINISHED(second, BOBBIN_OK);
}

TEST(prestart_starts_exactly_core_threads) {
    pool = create_pool(make_sized_config(3, 6, 4));
    block_workers(pool, &latch, 1);
    for (int i = 0; i < 2; i++) {
        CHECK_OK(bobbin_pool_prestart(pool));
        CHECK_STAT(threads, 3);
    }
    wait_for_quiescence();
    CHECK_STAT(active, 1);
    CHECK_STAT(submitted, 1);
    open_latch_and_free_pool();
}

TEST(prestart_starts_no_worker_at_zero_core_size_or_after_shutdown) {
    pool = create_pool(make_sized_config(0, 2, 4));
    CHECK_OK(bobbin_pool_prestart(pool));
    RECONFIGURE(core_threads, 2);
    CHECK_OK(bobbin_pool_shutdown(pool));
    CHECK_STATUS(bobbin_pool_prestart(pool), BOBBIN_ERR_SHUTDOWN);
    CHECK_STAT(threads_started, 0);
    verify_and_free_pool(pool);
}
