/* Each test repeats one race, in which a lost wake-up causes a hang or a wrong count. */
#include "fixtures.h"

enum { PRODUCER_COUNT = 4 };

/* Spins for 0 to 38 microseconds, depending on `round`, so that the next call races with each step
 * of a worker. */
static void spin_for_round(int round) {
    int64_t until_ns = now_ns() + round % 97 * 400;
    while (now_ns() < until_ns) {
    }
}

static void increment_counter(void *counter) { counter_add(counter, 1); }

static void check_every_task_runs(bobbin_config config, int round_count) {
    static struct counter run_count;
    pool = create_pool(config);
    for (int round = 1; round <= round_count; round++) {
        spin_for_round(round);
        CHECK_OK(bobbin_execute(pool, increment_counter, &run_count));
        counter_wait(&run_count, round);
    }
    CHECK_LE(get_stats(pool).largest, config.max_threads);
    verify_and_free_pool(pool);
}

TEST(submit_racing_with_park_runs_task) {
    bobbin_config config = make_sized_config(1, 1, BOBBIN_UNBOUNDED);
    config.spin_ns = 0;
    check_every_task_runs(config, 5000);
}

TEST(submit_racing_with_end_of_spin_runs_task) {
    bobbin_config config = make_sized_config(2, 2, BOBBIN_UNBOUNDED);
    config.spin_ns = 15000;
    check_every_task_runs(config, 5000);
}

TEST(submit_racing_with_last_worker_exit_runs_task) {
    bobbin_config config = make_sized_config(0, 1, 4);
    config.keep_alive_ns = 0;
    check_every_task_runs(config, 1500);
}

TEST(submit_racing_with_keep_alive_timeout_runs_task) {
    bobbin_config config = make_sized_config(2, 2, BOBBIN_UNBOUNDED);
    config.keep_alive_ns = 10000;
    config.allow_core_timeout = 1;
    check_every_task_runs(config, 1500);
}

static void wait_at_barrier(void *barrier) { pthread_barrier_wait(barrier); }

static void check_tasks_run_concurrently(bobbin_config config) {
    pthread_barrier_t barrier;
    CHECK_EQ(pthread_barrier_init(&barrier, NULL, (unsigned)config.max_threads + 1), 0);
    pool = create_pool(config);
    for (int round = 0; round < 500; round++) {
        for (int i = 0; i < config.max_threads; i++) {
            spin_for_round(round % 13 * i);
            CHECK_OK(bobbin_execute(pool, wait_at_barrier, &barrier));
        }
        wait_at_barrier(&barrier);
    }
    verify_and_free_pool(pool);
}

TEST(n_tasks_run_concurrently_on_n_core_threads) {
    check_tasks_run_concurrently(make_sized_config(5, 5, BOBBIN_UNBOUNDED));
}

TEST(n_tasks_run_concurrently_with_fifo_wake_order) {
    bobbin_config config = make_sized_config(5, 5, 5);
    config.wake_order = BOBBIN_WAKE_FIFO;
    config.spin_ns = 0;
    check_tasks_run_concurrently(config);
}

TEST(n_tasks_run_concurrently_while_workers_start_and_exit) {
    bobbin_config config = make_sized_config(0, 4, BOBBIN_UNBOUNDED);
    config.keep_alive_ns = 0;
    check_tasks_run_concurrently(config);
}

static atomic_int accepted_count, run_count, unrun_count;
static struct latch start_latch;

static void run_producers(bobbin_task_fn produce, bobbin_task_fn concurrent_action) {
    pthread_t producers[PRODUCER_COUNT];
    int arrival_count = start_latch.arrived.count;
    for (uintptr_t i = 0; i < PRODUCER_COUNT; i++) producers[i] = start_thread(produce, (void *)i);
    latch_wait_for_arrivals(&start_latch, arrival_count + PRODUCER_COUNT);
    latch_release(&start_latch, PRODUCER_COUNT);
    concurrent_action(NULL);
    for (int i = 0; i < PRODUCER_COUNT; i++) join_thread(producers[i]);
}

static void submit_until_rejected(void *unused) {
    latch_wait(&start_latch);
    for (int i = 0; i < 2000 && bobbin_execute(pool, increment_atomic, &run_count) == BOBBIN_OK;
         i++)
        accepted_count++;
}

static void count_unrun(void *context, bobbin_task_fn fn, void *arg, bobbin_status final_status) {
    unrun_count++;
}

static void check_submit_racing_with(bobbin_task_fn close_pool) {
    for (int round = 0; round < 100; round++) {
        bobbin_config config = make_sized_config(round % 3, 2, round % 2 ? 4 : BOBBIN_UNBOUNDED);
        config.rejection = round % 2 ? BOBBIN_REJECT_BLOCK : BOBBIN_REJECT_ABORT;
        config.on_unrun = count_unrun;
        pool = create_pool(config);
        run_producers(submit_until_rejected, close_pool);
        verify_and_free_pool(pool);
        CHECK_EQ(run_count + unrun_count, accepted_count);
    }
}

static void shut_down_midway(void *unused) {
    sleep_ns(50000);
    shut_down_pool(NULL);
}

static void shut_down_now_midway(void *unused) {
    sleep_ns(50000);
    shut_down_pool_now(NULL);
}

TEST(submit_racing_with_shutdown_runs_every_accepted_task) {
    check_submit_racing_with(shut_down_midway);
    CHECK_EQ(unrun_count, 0);
}

TEST(submit_racing_with_shutdown_now_loses_no_task) {
    check_submit_racing_with(shut_down_now_midway);
}

static void fill_with_blocking_tasks(void *unused) {
    latch_wait(&start_latch);
    while (bobbin_execute(pool, latch_wait, &latch) == BOBBIN_OK) accepted_count++;
}

TEST(concurrent_submitters_fill_pool_exactly) {
    for (int round = 1; round <= 60; round++) {
        pool = create_pool(make_sized_config(round % 3, 4, 50));
        run_producers(fill_with_blocking_tasks, do_nothing);
        CHECK_EQ(accepted_count, round * 54);
        CHECK_STAT(threads_started, 4);
        latch_wait_for_arrivals(&latch, (round - 1) * 54 + 4);
        latch_release(&latch, 54);
        verify_and_free_pool(pool);
    }
}

struct numbered_task {
    uintptr_t producer;
    int number;
};

static int next_numbers[PRODUCER_COUNT], tasks_per_producer;

static void expect_next_number(void *copy) {
    struct numbered_task *task = copy;
    CHECK_EQ(task->number, next_numbers[task->producer]++);
}

static void submit_numbered(void *producer) {
    latch_wait(&start_latch);
    for (struct numbered_task task = {(uintptr_t)producer, 0}; task.number < tasks_per_producer;
         task.number++)
        CHECK_OK(bobbin_execute_copy(pool, expect_next_number, &task, sizeof task));
}

static void check_order_of_each_producer(bobbin_config config, int count) {
    tasks_per_producer = count;
    pool = create_pool(config);
    run_producers(submit_numbered, do_nothing);
    verify_and_free_pool(pool);
    for (int i = 0; i < PRODUCER_COUNT; i++) CHECK_EQ(next_numbers[i], count);
}

TEST(single_worker_preserves_order_of_each_producer) {
    check_order_of_each_producer(make_sized_config(1, 1, BOBBIN_UNBOUNDED), 100000);
}

TEST(worker_replacement_preserves_order_of_each_producer) {
    bobbin_config config = make_sized_config(0, 1, 2);
    config.keep_alive_ns = 0;
    config.rejection = BOBBIN_REJECT_BLOCK;
    check_order_of_each_producer(config, 1000);
}

TEST(cancel_racing_with_start_has_one_outcome) {
    pool = create_fixed_pool(1);
    for (int round = 0; round < 4000; round++) {
        struct spy *spy = submit_default_spy();
        spin_for_round(round % 23);
        bool is_cancelled = bobbin_future_cancel(spy->future, 0) == BOBBIN_OK;
        CHECK_FINISHES(spy, is_cancelled ? BOBBIN_ERR_CANCELLED : BOBBIN_OK);
    }
    verify_and_free_pool(pool);
}

TEST(interrupt_racing_with_sleep_wakes_task) {
    pool = create_fixed_pool(1);
    for (int round = 0; round < 2000; round++) {
        struct spy *spy = submit_spy_with_action(sleep_until_interrupted);
        spin_for_round(round);
        bool is_cancelled = bobbin_future_cancel(spy->future, 1) == BOBBIN_OK;
        CHECK_FINISHES(spy, is_cancelled ? BOBBIN_ERR_CANCELLED : BOBBIN_ERR_INTERRUPTED);
    }
    verify_and_free_pool(pool);
}

TEST(pause_and_resume_racing_with_workers_lose_no_task) {
    pool = create_fixed_pool(2);
    for (int round = 1; round <= 2000; round++) {
        CHECK_OK(bobbin_execute(pool, increment_atomic, &run_count));
        CHECK_OK(bobbin_pool_pause(pool));
        CHECK_OK(bobbin_execute(pool, increment_atomic, &run_count));
        spin_for_round(round);
        CHECK_OK(bobbin_pool_resume(pool));
        wait_for_idle();
        CHECK_EQ(run_count, 2 * round);
    }
    verify_and_free_pool(pool);
}

static void free_own_pool(void *handle) { bobbin_pool_free(handle); }

TEST(free_from_task_racing_with_its_submit_terminates_pool) {
    static struct counter termination_counter;
    for (int round = 1; round <= 300; round++) {
        bobbin_config config = make_sized_config(1, 1, BOBBIN_UNBOUNDED);
        config.context = &termination_counter;
        config.on_terminated = increment_counter;
        pool = create_pool(config);
        if (round % 2) run_in_pool(do_nothing, NULL);
        CHECK_OK(bobbin_execute(pool, free_own_pool, pool));
        counter_wait(&termination_counter, round);
    }
    WAIT_UNTIL(get_other_threads().count == 0);
}

/* A burst of empty tasks must not leave workers parked while later tasks are queued. */
TEST(n_tasks_run_concurrently_after_burst_of_empty_tasks) {
    pool = create_fixed_pool(4);
    for (int round = 0; round < 30; round++) {
        for (int i = 0; i < 20000; i++) CHECK_OK(bobbin_execute(pool, do_nothing, NULL));
        block_workers(pool, &latch, 4);
        latch_release(&latch, 4);
    }
    verify_and_free_pool(pool);
}

static void submit_and_cancel_most(void *producer) {
    bobbin_task_options options = make_default_options();
    options.priority = producer ? BOBBIN_PRIORITY_NORMAL : BOBBIN_PRIORITY_LOW;
    latch_wait(&start_latch);
    for (int i = 0; i < 20000; i++) {
        bobbin_future *future;
        CHECK_OK(bobbin_submit(pool, increment_atomic, &run_count, &options, &future));
        if (i % 8 == 0 || bobbin_future_cancel(future, 0) != BOBBIN_OK) accepted_count++;
        bobbin_future_free(future);
        if (i % 4000 == 0) CHECK_OK(i % 8000 ? bobbin_pool_pause(pool) : bobbin_pool_resume(pool));
    }
}

TEST(compaction_racing_with_producers_and_workers_loses_no_task) {
    pool = create_fixed_pool(2);
    run_producers(submit_and_cancel_most, do_nothing);
    verify_and_free_pool(pool);
    CHECK_EQ(run_count, accepted_count);
}

static bobbin_group *group;

static void add_delayed_members(void *unused) {
    bobbin_task_options options = make_default_options();
    options.group = group;
    options.delay_ns = ONE_HOUR_NS;
    latch_wait(&start_latch);
    for (int i = 0; i < 200; i++) CHECK_OK(bobbin_submit(pool, do_nothing, NULL, &options, NULL));
}

static void cancel_group_midway(void *unused) {
    sleep_ns(50000);
    CHECK_OK(bobbin_group_cancel(group, 0));
}

TEST(submit_racing_with_group_cancel_cancels_every_member) {
    pool = create_fixed_pool(1);
    CHECK_OK(bobbin_group_new(&group));
    for (int round = 0; round < 200; round++) {
        run_producers(add_delayed_members, cancel_group_midway);
        CHECK_STATUS(bobbin_group_wait(group, 0), BOBBIN_ERR_CANCELLED);
    }
    verify_and_free_pool(pool);
    bobbin_group_free(group);
}

TEST(cancel_racing_with_timer_has_one_outcome) {
    pool = create_pool(make_sized_config(1, 1, 1));
    for (int round = 0; round < 2000; round++) {
        struct spy *spy = submit_delayed_spy(20000);
        spin_for_round(round);
        spin_for_round(round);
        bool is_cancelled = bobbin_future_cancel(spy->future, 0) == BOBBIN_OK;
        CHECK_FINISHES(spy, is_cancelled ? BOBBIN_ERR_CANCELLED : BOBBIN_OK);
    }
    block_workers(pool, &latch, 1);
    submit_default_spy();
    CHECK_STATUS(try_submit_spy(create_spy()), BOBBIN_ERR_FULL);
    open_latch_and_free_pool();
}

/* A pool's first push maps memory, which widens the window between a timer firing and its task
 * being queued. */
TEST(cancel_racing_with_first_timer_has_one_outcome) {
    for (int round = 0; round < 1500; round++) {
        pool = create_fixed_pool(1);
        struct spy *spy = submit_delayed_spy(100000);
        for (int i = 0; i < 6; i++) spin_for_round(round);
        bool is_cancelled = bobbin_future_cancel(spy->future, 0) == BOBBIN_OK;
        CHECK_FINISHES(spy, is_cancelled ? BOBBIN_ERR_CANCELLED : BOBBIN_OK);
        wait_for_idle();
        CHECK_STAT(scheduled, 0);
        verify_and_free_pool(pool);
    }
}
