/* bobbin_join: two calls that may run in parallel. */
#include "fixtures.h"

static void increment_counter(void *counter) { counter_add(counter, 1); }
static void wait_for_counter(void *counter) { counter_wait(counter, 1); }

struct tree {
    int depth;
    int leaf_count;
};

static void count_leaves(void *arg) {
    struct tree *tree = arg, left = {.depth = tree->depth - 1}, right = left;
    if (tree->depth > 0) CHECK_OK(bobbin_join(pool, count_leaves, &left, count_leaves, &right));
    tree->leaf_count += tree->depth > 0 ? left.leaf_count + right.leaf_count : 1;
}

static void check_tree_of_joins(void *unused) {
    struct tree tree = {.depth = 14};
    count_leaves(&tree);
    CHECK_EQ(tree.leaf_count, 1 << 14);
}

TEST(each_side_runs_once_when_called_from_any_thread) {
    bobbin_pool *other = create_fixed_pool(1);
    for (int32_t thread_count = 1; thread_count <= 4; thread_count++) {
        pool = create_fixed_pool(thread_count);
        pthread_t threads[6];
        for (size_t i = 0; i < COUNT_OF(threads); i++)
            threads[i] = start_thread(check_tree_of_joins, NULL);
        CHECK_OK(bobbin_execute(other, check_tree_of_joins, NULL));
        run_in_pool(check_tree_of_joins, NULL);
        for (size_t i = 0; i < COUNT_OF(threads); i++) join_thread(threads[i]);
        CHECK_OK(bobbin_pool_wait_idle(other, BOBBIN_FOREVER));
        CHECK_LE(get_stats(pool).largest, thread_count);
        verify_and_free_pool(pool);
    }
    verify_and_free_pool(other);
}

TEST(null_argument_is_invalid_and_runs_neither_side) {
    pool = create_fixed_pool(1);
    atomic_int run_count = 0;
    CHECK_INVALID(bobbin_join(NULL, increment_atomic, &run_count, increment_atomic, &run_count),
                  "NULL");
    CHECK_INVALID(bobbin_join(pool, NULL, NULL, increment_atomic, &run_count), "NULL");
    CHECK_INVALID(bobbin_join(pool, increment_atomic, &run_count, NULL, NULL), "NULL");
    verify_and_free_pool(pool);
    CHECK_EQ(run_count, 0);
}

enum { DEEP_JOIN_COUNT = 30000, LARGE_STACK_SIZE = 64 << 20 };

static atomic_int leaf_count;

static void recurse_on_left(void *depth) {
    void *next = (void *)((uintptr_t)depth - 1);
    if (depth) CHECK_OK(bobbin_join(pool, recurse_on_left, next, increment_atomic, &leaf_count));
}

static void recurse_on_right(void *depth) {
    void *next = (void *)((uintptr_t)depth - 1);
    if (depth) CHECK_OK(bobbin_join(pool, increment_atomic, &leaf_count, recurse_on_right, next));
}

static void check_deep_nesting(bobbin_task_fn recurse) {
#ifdef __SANITIZE_THREAD__
    test_skip("ThreadSanitizer's shadow stack holds only 65,536 frames");
#endif
    for (int32_t thread_count = 1; thread_count <= 3; thread_count += 2) {
        bobbin_config config = make_sized_config(thread_count, thread_count, BOBBIN_UNBOUNDED);
        config.stack_size = LARGE_STACK_SIZE;
        pool = create_pool(config);
        leaf_count = 0;
        run_in_pool(recurse, (void *)DEEP_JOIN_COUNT);
        run_with_stack_size(LARGE_STACK_SIZE, recurse, (void *)DEEP_JOIN_COUNT);
        CHECK_EQ(leaf_count, 2 * DEEP_JOIN_COUNT);
        verify_and_free_pool(pool);
    }
}

TEST(left_side_nests_as_deeply_as_stack_allows) { check_deep_nesting(recurse_on_left); }
TEST(right_side_nests_as_deeply_as_stack_allows) { check_deep_nesting(recurse_on_right); }

/* Returns only if another thread runs the right side. */
static bobbin_status call_join_with_blocked_left(void *unused) {
    struct counter right_counter = {0};
    return bobbin_join(pool, wait_for_counter, &right_counter, increment_counter, &right_counter);
}

static void join_with_blocked_left(void *unused) { CHECK_OK(call_join_with_blocked_left(NULL)); }

TEST(blocked_left_side_starts_worker_for_right_side) {
    pool = create_fixed_pool(2);
    join_with_blocked_left(NULL);
    verify_and_free_pool(pool);
    pool = create_fixed_pool(2);
    run_in_pool(join_with_blocked_left, NULL);
    verify_and_free_pool(pool);
}

TEST(blocked_left_side_of_external_caller_uses_only_worker) {
    pool = create_fixed_pool(1);
    join_with_blocked_left(NULL);
    verify_and_free_pool(pool);
}

static void join_repeatedly(void *unused) {
    for (int round = 0; round < 2000; round++) {
        if (round % 500 == 0) wait_for_quiescence();
        for (int64_t end_ns = now_ns() + round % 97 * 400; now_ns() < end_ns;) {
        }
        join_with_blocked_left(NULL);
    }
}

TEST(join_racing_with_worker_park_runs_right_side) {
    const int64_t spin_durations_ns[] = {0, 15000};
    for (size_t i = 0; i < COUNT_OF(spin_durations_ns); i++) {
        pool = create_fixed_pool(2);
        RECONFIGURE(spin_ns, spin_durations_ns[i]);
        run_in_pool(join_repeatedly, NULL);
        join_repeatedly(NULL);
        verify_and_free_pool(pool);
    }
}

TEST(worker_that_becomes_free_runs_right_side_of_external_caller) {
    start_busy_pool();
    struct blocked_call *call = start_blocked_call(call_join_with_blocked_left, NULL);
    latch_open(&latch);
    CHECK_OK(join_blocked_call(call));
    verify_and_free_pool(pool);
}

TEST(worker_that_becomes_free_runs_right_side_of_task) {
    pool = create_fixed_pool(2);
    block_workers(pool, &latch, 1);
    struct spy *caller = submit_spy_with_action(join_with_blocked_left);
    wait_for_quiescence();
    CHECK_PENDING(caller);
    latch_open(&latch);
    CHECK_FINISHES(caller, BOBBIN_OK);
    verify_and_free_pool(pool);
}

static void block_at_leaves(void *depth) {
    void *next = (void *)((uintptr_t)depth - 1);
    if (depth) CHECK_OK(bobbin_join(pool, block_at_leaves, next, block_at_leaves, next));
    else latch_wait(&latch);
}

TEST(nested_joins_use_every_worker) {
    pool = create_fixed_pool(8);
    CHECK_OK(bobbin_pool_prestart(pool));
    wait_for_quiescence();
    CHECK_OK(bobbin_execute(pool, block_at_leaves, (void *)3));
    latch_wait_for_arrivals(&latch, 8);
    open_latch_and_free_pool();
}

/* A join whose left side returns only once another thread has started its right side. */
struct stolen_join {
    bobbin_task_fn left_action, right_action;
    struct counter right_started;
};

static void run_left_action(void *arg) {
    struct stolen_join *join = arg;
    counter_wait(&join->right_started, 1);
    join->left_action(NULL);
}

static void run_right_action(void *arg) {
    struct stolen_join *join = arg;
    counter_add(&join->right_started, 1);
    join->right_action(NULL);
}

static bobbin_status join_on_two_threads(bobbin_task_fn left_action, bobbin_task_fn right_action) {
    struct stolen_join join = {left_action, right_action, {0}};
    return bobbin_join(pool, run_left_action, &join, run_right_action, &join);
}

static void block_on_latch(void *unused) { latch_wait(&latch); }

static bobbin_status call_join_with_failing_left(void *unused) {
    return join_on_two_threads(fail_task, block_on_latch);
}

TEST(join_waits_for_stolen_side_without_polling_even_after_failure) {
    pool = create_fixed_pool(2);
    struct blocked_call *call = start_blocked_call(call_join_with_failing_left, NULL);
    check_no_wakeups();
    latch_open(&latch);
    CHECK_STATUS(join_blocked_call(call), BOBBIN_ERR_FAILED);
    verify_and_free_pool(pool);
}

static pthread_mutex_t mutex;

__attribute__((constructor)) static void init_error_checking_mutex(void) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_ERRORCHECK);
    pthread_mutex_init(&mutex, &attributes);
}
static struct counter locker_counter;

/* Gets EDEADLK if it runs inside the join that holds the mutex. */
static void lock_and_unlock_mutex(void *unused) {
    CHECK_EQ(pthread_mutex_lock(&mutex), 0);
    CHECK_EQ(pthread_mutex_unlock(&mutex), 0);
    counter_add(&locker_counter, 1);
}

static void join_under_mutex(void *unused) {
    CHECK_EQ(pthread_mutex_lock(&mutex), 0);
    CHECK_OK(join_on_two_threads(do_nothing, block_on_latch));
    CHECK_EQ(pthread_mutex_unlock(&mutex), 0);
}

static void run_unrelated_join(void *unused) {
    CHECK_OK(bobbin_join(pool, wait_for_counter, &locker_counter, lock_and_unlock_mutex, NULL));
}

TEST(join_under_mutex_runs_no_unrelated_task_or_side) {
    pool = create_fixed_pool(3);
    submit_spy_with_action(join_under_mutex);
    latch_wait_for_arrivals(&latch, 1);
    submit_spy_with_action(run_unrelated_join);
    pthread_t external = start_thread(run_unrelated_join, NULL);
    submit_spy_with_action(lock_and_unlock_mutex);
    wait_for_quiescence();
    CHECK_EQ(locker_counter.count, 0);
    latch_open(&latch);
    join_thread(external);
    wait_for_idle();
    CHECK_EQ(locker_counter.count, 3);
    verify_and_free_pool(pool);
}

static void join_with_nested_blocked_left(void *unused) {
    CHECK_OK(join_on_two_threads(do_nothing, join_with_blocked_left));
}

TEST(waiting_worker_runs_descendant_of_stolen_side) {
    pool = create_fixed_pool(2);
    run_in_pool(join_with_nested_blocked_left, NULL);
    verify_and_free_pool(pool);
}

static void run_failing_joins(void *unused) {
    atomic_int run_count = 0;
    CHECK_STATUS(bobbin_join(pool, fail_task, NULL, increment_atomic, &run_count),
                 BOBBIN_ERR_FAILED);
    CHECK_STATUS(bobbin_join(pool, increment_atomic, &run_count, fail_task, NULL),
                 BOBBIN_ERR_FAILED);
    CHECK_OK(bobbin_join(pool, increment_atomic, &run_count, increment_atomic, &run_count));
    CHECK_EQ(run_count, 4);
}

TEST(failure_of_either_side_fails_join_but_not_its_caller) {
    for (int32_t thread_count = 1; thread_count <= 2; thread_count++) {
        pool = create_fixed_pool(thread_count);
        run_failing_joins(NULL);
        run_in_pool(run_failing_joins, NULL);
        CHECK_OK(bobbin_join(pool, run_failing_joins, NULL, run_failing_joins, NULL));
        verify_and_free_pool(pool);
    }
}

TEST(failure_of_stolen_side_fails_join) {
    pool = create_fixed_pool(2);
    CHECK_STATUS(join_on_two_threads(do_nothing, fail_task), BOBBIN_ERR_FAILED);
    CHECK_OK(join_on_two_threads(do_nothing, do_nothing));
    verify_and_free_pool(pool);
}

static void fail_then_join(void *unused) {
    fail_task(NULL);
    CHECK_OK(bobbin_join(pool, do_nothing, NULL, do_nothing, NULL));
}

TEST(earlier_failure_of_calling_task_is_preserved_and_does_not_fail_join) {
    pool = create_fixed_pool(1);
    struct spy *caller = submit_spy_with_action(fail_then_join);
    CHECK_FINISHES(caller, BOBBIN_ERR_FAILED);
    CHECK_EQ(bobbin_future_code(caller->future), TASK_FAILURE_CODE);
    verify_and_free_pool(pool);
}

static struct counter sleeper_counter;

static void count_and_sleep(void *unused) {
    counter_add(&sleeper_counter, 1);
    sleep_until_interrupted(NULL);
}

static bobbin_status call_sleeping_join(void *unused) {
    return join_on_two_threads(count_and_sleep, count_and_sleep);
}

static void run_sleeping_join(void *unused) {
    CHECK_STATUS(call_sleeping_join(NULL), BOBBIN_ERR_INTERRUPTED);
}

TEST(interrupt_of_calling_task_wakes_both_sides_and_no_later_task) {
    pool = create_fixed_pool(2);
    struct spy *caller = submit_spy_with_action(run_sleeping_join);
    counter_wait(&sleeper_counter, 2);
    wait_for_quiescence();
    CHECK_STATUS(bobbin_future_cancel(caller->future, 1), BOBBIN_ERR_STARTED);
    CHECK_FINISHES(caller, BOBBIN_ERR_INTERRUPTED);
    for (int i = 0; i < 2; i++) start_blocked_spy(create_spy(), expect_no_interrupt);
    open_latch_and_free_pool();
}

TEST(shutdown_now_wakes_both_sides_of_external_join) {
    pool = create_fixed_pool(2);
    struct blocked_call *call = start_blocked_call(call_sleeping_join, NULL);
    counter_wait(&sleeper_counter, 2);
    shut_down_pool_now(NULL);
    CHECK_STATUS(join_blocked_call(call), BOBBIN_ERR_INTERRUPTED);
    verify_and_free_pool(pool);
}

static void store_thread_id(void *thread) { *(int *)thread = get_thread_id(); }

static void wait_until_workers_park(void *unused) { wait_for_quiescence(); }

static void check_right_side_runs_on_caller(void *unused) {
    int right_thread = 0;
    CHECK_OK(bobbin_join(pool, wait_until_workers_park, NULL, store_thread_id, &right_thread));
    CHECK_EQ(right_thread, get_thread_id());
}

static void pause_and_join(void *unused) {
    CHECK_OK(bobbin_pool_pause(pool));
    check_right_side_runs_on_caller(NULL);
}

TEST(paused_pool_runs_both_sides_on_caller) {
    pool = create_fixed_pool(2);
    CHECK_OK(bobbin_pool_prestart(pool));
    run_in_pool(pause_and_join, NULL);
    check_right_side_runs_on_caller(NULL);
    verify_and_free_pool(pool);
}

TEST(full_pool_runs_both_sides_on_caller_under_every_policy) {
    check_rejection_policies_are_bypassed(check_right_side_runs_on_caller);
}

TEST(accepted_task_can_join_after_shutdown) {
    pool = create_fixed_pool(2);
    struct spy *caller = start_blocked_spy(create_spy(), check_tree_of_joins);
    shut_down_pool(NULL);
    open_latch_and_free_pool();
    CHECK_FINISHED(caller, BOBBIN_OK);
}

TEST(external_join_after_shutdown_is_rejected_and_runs_neither_side) {
    pool = create_fixed_pool(2);
    shut_down_pool(NULL);
    atomic_int run_count = 0;
    CHECK_STATUS(bobbin_join(pool, increment_atomic, &run_count, increment_atomic, &run_count),
                 BOBBIN_ERR_SHUTDOWN);
    CHECK_EQ(run_count, 0);
    verify_and_free_pool(pool);
}

TEST(shutdown_now_during_join_still_runs_right_side) {
    start_busy_pool();
    atomic_int run_count = 0;
    CHECK_OK(bobbin_join(pool, shut_down_pool_now, NULL, increment_atomic, &run_count));
    CHECK_EQ(run_count, 1);
    open_latch_and_free_pool();
}

static void fail_on_task_hook(void *context, bobbin_task_fn fn, void *arg) {
    FAIL("a task hook was called for a join");
}

static void fail_on_status_hook(void *context, bobbin_task_fn fn, void *arg, bobbin_status status) {
    fail_on_task_hook(context, fn, arg);
}

TEST(join_calls_no_task_hook) {
    bobbin_config config = make_sized_config(2, 2, BOBBIN_UNBOUNDED);
    config.before_task = fail_on_task_hook;
    config.after_task = config.on_unrun = fail_on_status_hook;
    pool = create_pool(config);
    join_with_blocked_left(NULL);
    check_tree_of_joins(NULL);
    verify_and_free_pool(pool);
}

TEST(pool_is_idle_with_no_wakeups_after_joins) {
    pool = create_fixed_pool(4);
    run_in_pool(check_tree_of_joins, NULL);
    check_tree_of_joins(NULL);
    wait_for_idle();
    check_no_wakeups();
    CHECK_STAT(active, 0);
    CHECK_STAT(queued, 0);
    verify_and_free_pool(pool);
}

TEST(right_side_runs_while_workers_start_and_exit) {
    bobbin_config config = make_sized_config(0, 3, BOBBIN_UNBOUNDED);
    config.keep_alive_ns = 0;
    pool = create_pool(config);
    for (int round = 0; round < 200; round++) {
        join_with_blocked_left(NULL);
        run_in_pool(join_with_blocked_left, NULL);
    }
    WAIT_FOR_STAT(pool, threads, 0);
    verify_and_free_pool(pool);
}
