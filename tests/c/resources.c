/* Memory use and wake-ups of a pool. */

#include "fixtures.h"

enum { MILLION = 1000000, MIB = 1 << 20 };

static void check_backlog_memory(size_t copy_size) {
    static const char data[24];
    start_busy_pool();
    int64_t before = get_resident_bytes();
    for (int i = 0; i < MILLION; i++)
        CHECK_OK(copy_size ? bobbin_execute_copy(pool, do_nothing, data, copy_size)
                           : bobbin_execute(pool, do_nothing, NULL));
    CHECK_LE(get_resident_bytes() - before, 48 * MILLION);
    latch_open(&latch);
    wait_for_idle();
    wait_for_quiescence();
    CHECK_STAT(completed, MILLION + 1);
    CHECK_LE(get_resident_bytes() - before, 2 * MIB);
    verify_and_free_pool(pool);
}

TEST(queued_tasks_use_at_most_48_bytes_each_and_release_them) { check_backlog_memory(0); }
TEST(small_copies_use_at_most_48_bytes_each) { check_backlog_memory(24); }

TEST(shutdown_now_releases_backlog_while_worker_is_blocked) {
    start_busy_pool();
    int64_t before = get_resident_bytes();
    for (int i = 0; i < MILLION / 4; i++) CHECK_OK(bobbin_execute(pool, do_nothing, NULL));
    shut_down_pool_now(NULL);
    CHECK_LE(get_resident_bytes() - before, 2 * MIB);
    open_latch_and_free_pool();
}

TEST(unused_queue_capacity_uses_no_memory) {
    int64_t before = get_resident_bytes();
    pool = create_pool(make_sized_config(1, 32767, 1000 * MILLION));
    for (int i = 0; i < 100000; i++) {
        CHECK_OK(bobbin_execute(pool, do_nothing, NULL));
        if (i % 100 == 0) wait_for_idle();
    }
    CHECK_LE(get_resident_bytes() - before, 2 * MIB);
    verify_and_free_pool(pool);
}

/* Warms up caches and queue segments, then checks that round_count more rounds do not grow
 * memory. */
static void check_memory_is_constant(void (*run_round)(void), int round_count) {
    for (int i = 0; i < round_count / 10; i++) run_round();
    int64_t allocated = get_allocated_bytes(), resident = get_resident_bytes();
    for (int i = 0; i < round_count; i++) run_round();
    CHECK_LE(get_allocated_bytes() - allocated, MIB / 2);
    CHECK_LE(get_resident_bytes() - resident, 2 * MIB);
}

static bobbin_task_options options;
static char large_argument[100];

static void submit_after_shutdown(void) {
    bobbin_future *future;
    CHECK_STATUS(bobbin_execute_copy(pool, do_nothing, large_argument, 100), BOBBIN_ERR_SHUTDOWN);
    CHECK_STATUS(bobbin_submit(pool, do_nothing, NULL, NULL, &future), BOBBIN_ERR_SHUTDOWN);
}

TEST(submits_after_shutdown_retain_no_memory) {
    start_busy_pool();
    shut_down_pool(NULL);
    check_memory_is_constant(submit_after_shutdown, MILLION / 2);
    CHECK_STAT(rejected, MILLION + MILLION / 10);
    open_latch_and_free_pool();
}

static void submit_copy(void) {
    CHECK_OK(bobbin_execute_copy(pool, do_nothing, large_argument, 100));
}

TEST(blocking_policy_bounds_memory_of_fast_producer) {
    bobbin_config config = make_sized_config(2, 2, 8);
    config.rejection = BOBBIN_REJECT_BLOCK;
    pool = create_pool(config);
    check_memory_is_constant(submit_copy, 20000);
    verify_and_free_pool(pool);
}

TEST(discarded_copies_are_freed) {
    start_full_pool(make_sized_config(1, 1, 8));
    RECONFIGURE(rejection, BOBBIN_REJECT_DISCARD_OLDEST);
    check_memory_is_constant(submit_copy, 100000);
    RECONFIGURE(rejection, BOBBIN_REJECT_DISCARD);
    check_memory_is_constant(submit_copy, 100000);
    open_latch_and_free_pool();
}

static void submit_and_cancel(void) {
    bobbin_future *future;
    CHECK_OK(bobbin_submit(pool, do_nothing, NULL, &options, &future));
    CHECK_OK(bobbin_future_cancel(future, 0));
    bobbin_future_free(future);
}

TEST(cancelled_tasks_are_freed_while_worker_is_blocked) {
    start_full_pool(make_sized_config(1, 1, 1));
    RECONFIGURE(queue_capacity, 8);
    options = make_default_options();
    check_memory_is_constant(submit_and_cancel, 100000);
    options.priority = BOBBIN_PRIORITY_LOW;
    check_memory_is_constant(submit_and_cancel, 100000);
    options.delay_ns = ONE_HOUR_NS;
    check_memory_is_constant(submit_and_cancel, 100000);
    open_latch_and_free_pool();
}

static void run_hundred_tasks(void) {
    for (int i = 0; i < 100; i++) CHECK_OK(bobbin_submit(pool, do_nothing, NULL, &options, NULL));
    wait_for_idle();
}

TEST(finished_tasks_are_not_retained_by_deadline_or_group) {
    pool = create_fixed_pool(2);
    options = make_default_options();
    options.deadline_ns = ONE_HOUR_NS;
    CHECK_OK(bobbin_group_new(&options.group));
    struct spy *delayed_member = create_spy();
    delayed_member->options.group = options.group;
    delayed_member->options.delay_ns = ONE_HOUR_NS;
    submit_spy(delayed_member);
    check_memory_is_constant(run_hundred_tasks, 500);
    verify_and_free_pool(pool);
    bobbin_group_free(options.group);
}

/* The worker is blocked, so every task stays queued until its deadline is registered. */
static void queue_large_copies_with_deadlines(int count) {
    static char copy[32 << 10];
    options = make_default_options();
    options.deadline_ns = ONE_HOUR_NS;
    options.copy_size = sizeof copy;
    int64_t before = get_allocated_bytes();
    for (int i = 0; i < count; i++) CHECK_OK(bobbin_submit(pool, do_nothing, copy, &options, NULL));
    CHECK_GE(get_allocated_bytes() - before, count * (int64_t)sizeof copy);
}

TEST(few_deadline_entries_release_their_tasks_when_pool_is_idle) {
    start_busy_pool();
    int64_t before = get_allocated_bytes();
    queue_large_copies_with_deadlines(20);
    latch_open(&latch);
    WAIT_UNTIL(get_allocated_bytes() < before + (200 << 10));
    verify_and_free_pool(pool);
}

TEST(many_deadline_entries_release_their_tasks_while_pool_is_busy) {
    start_busy_pool();
    int64_t before = get_allocated_bytes();
    queue_large_copies_with_deadlines(1000);
    static struct latch next_latch;
    CHECK_OK(bobbin_execute(pool, latch_wait, &next_latch));
    latch_open(&latch);
    WAIT_UNTIL(get_allocated_bytes() < before + (8 << 20));
    latch_open(&next_latch);
    verify_and_free_pool(pool);
}

static void leave_entries_unread(void) {
    options = make_default_options();
    CHECK_OK(bobbin_completions_new(&options.completions));
    void *arg;
    bobbin_status final_status;
    for (int i = 0; i < 2; i++) {
        for (int j = 0; j < 4; j++) CHECK_OK(bobbin_submit(pool, do_nothing, NULL, &options, NULL));
        wait_for_idle();
        CHECK_OK(bobbin_completions_next(options.completions, 0, &arg, &final_status, NULL));
    }
    CHECK_OK(bobbin_submit(pool, do_nothing, NULL, &options, NULL));
    bobbin_completions_free(options.completions);
}

TEST(freed_completion_queue_retains_no_memory) {
    pool = create_fixed_pool(1);
    check_memory_is_constant(leave_entries_unread, 10000);
    verify_and_free_pool(pool);
}

TEST(group_allocation_failure_rejects_member) {
    /* The member list doubles, so the limit admits a few more tasks but not the list's next
     * allocation. */
    enum { NEARLY_FULL_LIST = (1 << 18) - 2048 };
    /* Prevents malloc from falling back to the worker's already mapped arena. */
    use_one_malloc_arena();
    start_busy_pool();
    options = make_default_options();
    CHECK_OK(bobbin_group_new(&options.group));
    atomic_int run_count = 0;
    int accepted = 0;
    bobbin_status status;
    while ((status = bobbin_submit(pool, increment_atomic, &run_count, &options, NULL)) ==
           BOBBIN_OK)
        if (++accepted == NEARLY_FULL_LIST) limit_address_space(2 * MIB);
    CHECK_STATUS(status, BOBBIN_ERR_NO_MEMORY);
    CHECK_CONTAINS(bobbin_last_error(), "member of the group");

    latch_open(&latch);
    CHECK_OK(call_group_wait(options.group));
    CHECK_EQ(run_count, accepted);
    CHECK_OK(bobbin_submit(pool, increment_atomic, &run_count, &options, NULL));
    CHECK_OK(call_group_wait(options.group));
    verify_and_free_pool(pool);
    bobbin_group_free(options.group);
}

static void run_empty_task(void) { run_in_pool(do_nothing, NULL); }

static void run_many_children(void *unused) { check_memory_is_constant(run_empty_task, 100000); }

TEST(children_run_inline_retain_no_queue_memory) {
    pool = create_fixed_pool(1);
    run_in_pool(run_many_children, NULL);
    verify_and_free_pool(pool);
}

static void create_use_and_free_pool(void) {
    bobbin_config config = make_sized_config(1, 1, BOBBIN_UNBOUNDED);
    config.measure_latency = 1;
    pool = create_pool(config);
    CHECK_OK(bobbin_submit(pool, do_nothing, NULL, &options, NULL));
    run_empty_task();
    bobbin_pool_free(pool);
}

TEST(freed_pool_retains_no_memory) {
    options = make_default_options();
    options.delay_ns = ONE_HOUR_NS;
    check_memory_is_constant(create_use_and_free_pool, 500);
}

static void start_worker_and_wait_for_exit(void) {
    run_empty_task();
    WAIT_UNTIL(get_other_threads().count == 0);
}

TEST(exited_workers_release_stacks_before_termination) {
    bobbin_config config = make_sized_config(0, 1, 0);
    config.keep_alive_ns = 0;
    config.stack_size = 64 * MIB;
    pool = create_pool(config);
    int64_t before = get_mapped_bytes();
    check_memory_is_constant(start_worker_and_wait_for_exit, 200);
    /* Allows for the last two stacks and one malloc arena. */
    CHECK_LE(get_mapped_bytes() - before, 5 * config.stack_size);
    verify_and_free_pool(pool);
}

TEST(idle_pool_has_no_wakeups) {
    pool = create_pool(make_sized_config(4, 8, BOBBIN_UNBOUNDED));
    block_workers(pool, &latch, 8);
    latch_open(&latch);
    for (int i = 0; i < 1000; i++) run_empty_task();
    check_no_wakeups();
    verify_and_free_pool(pool);
}

TEST(core_workers_do_not_wake_for_keep_alive) {
    bobbin_config config = make_sized_config(2, 4, 0);
    config.keep_alive_ns = BOBBIN_MS(10);
    start_full_pool(config);
    latch_open(&latch);
    WAIT_FOR_STAT(pool, threads, 2);
    sleep_ns(2 * config.keep_alive_ns);
    check_no_wakeups();
    verify_and_free_pool(pool);
}

TEST(timer_thread_has_no_periodic_wakeups) {
    pool = create_fixed_pool(1);
    CHECK_FINISHES(submit_delayed_spy(BOBBIN_MS(1)), BOBBIN_OK);
    check_no_wakeups();
    submit_delayed_spy(ONE_HOUR_NS);
    check_no_wakeups();
    verify_and_free_pool(pool);
}

TEST(zero_core_pool_has_no_wakeups_when_idle_or_paused) {
    bobbin_config config = make_sized_config(0, 2, 4);
    config.keep_alive_ns = 0;
    pool = create_pool(config);
    run_empty_task();
    check_no_wakeups();
    block_workers(pool, &latch, 1);
    CHECK_OK(bobbin_pool_pause(pool));
    struct spy *queued = submit_default_spy();
    latch_open(&latch);
    check_no_wakeups();
    CHECK_LE(get_stats(pool).threads_started, 3);
    CHECK_OK(bobbin_pool_resume(pool));
    CHECK_FINISHES(queued, BOBBIN_OK);
    verify_and_free_pool(pool);
}

TEST(waiters_do_not_poll) {
    start_busy_pool();
    struct blocked_call *waiters[] = {start_blocked_call(call_spy_wait, submit_default_spy()),
                                      start_blocked_call(call_wait_idle, pool),
                                      start_blocked_call(call_await_termination, pool)};
    check_no_wakeups();
    latch_open(&latch);
    shut_down_pool(NULL);
    for (size_t i = 0; i < COUNT_OF(waiters); i++) CHECK_OK(join_blocked_call(waiters[i]));
    verify_and_free_pool(pool);
}

TEST(one_task_does_not_wake_all_workers) {
    enum { WORKER_COUNT = 64, TASK_COUNT = 20 };
    pool = create_fixed_pool(WORKER_COUNT);
    CHECK_OK(bobbin_pool_prestart(pool));
    wait_for_quiescence();
    int64_t before = get_other_threads().context_switches;
    for (int i = 0; i < TASK_COUNT; i++) {
        run_empty_task();
        wait_for_quiescence();
    }
    CHECK_LE(get_other_threads().context_switches - before, TASK_COUNT * WORKER_COUNT / 4);
    verify_and_free_pool(pool);
}

TEST(few_long_lived_futures_pin_little_memory) {
    enum { BURST_COUNT = 20, BURST_SIZE = 50000, KEEP_INTERVAL = 500 };
    static bobbin_future *short_lived[BURST_SIZE],
        *long_lived[BURST_COUNT * BURST_SIZE / KEEP_INTERVAL];
    size_t kept_count = 0;
    pool = create_fixed_pool(1);
    int64_t before = get_resident_bytes();
    for (int burst = 0; burst < BURST_COUNT; burst++) {
        for (int i = 0; i < BURST_SIZE; i++)
            CHECK_OK(bobbin_submit(pool, do_nothing, NULL, NULL, &short_lived[i]));
        wait_for_idle();
        for (int i = 0; i < BURST_SIZE; i++) {
            if (i % KEEP_INTERVAL == 0) long_lived[kept_count++] = short_lived[i];
            else bobbin_future_free(short_lived[i]);
        }
    }
    CHECK_LE(get_resident_bytes() - before, 16 * MIB);
    verify_and_free_pool(pool);
    for (size_t i = 0; i < kept_count; i++) {
        CHECK_OK(bobbin_future_wait(long_lived[i], 0));
        bobbin_future_free(long_lived[i]);
    }
    CHECK_LE(get_resident_bytes() - before, 2 * MIB);
}

TEST(cancelled_timers_release_memory) {
    enum { TIMER_COUNT = 200000 };
    static bobbin_future *timers[TIMER_COUNT];
    memset(timers, 0, sizeof timers);
    pool = create_fixed_pool(1);
    bobbin_task_options options = make_default_options();
    options.delay_ns = BOBBIN_SECONDS(3600);
    int64_t before = get_resident_bytes();
    for (int i = 0; i < TIMER_COUNT; i++)
        CHECK_OK(bobbin_submit(pool, do_nothing, NULL, &options, &timers[i]));
    int64_t growth_bytes = get_resident_bytes() - before;
    for (int step = 0; step < TIMER_COUNT; step++) {
        bobbin_future *timer = timers[(size_t)step * 7919 % TIMER_COUNT];
        CHECK_OK(bobbin_future_cancel(timer, 0));
        bobbin_future_free(timer);
    }
    CHECK_LE(get_resident_bytes() - before, growth_bytes / 4);
    verify_and_free_pool(pool);
}
