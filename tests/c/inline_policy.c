/* When a waiting worker runs the awaited task itself, and when it leaves it to another worker. */
#include "fixtures.h"

static void start_pool_with_policy(int32_t thread_count, int32_t inline_policy) {
    bobbin_config config = make_sized_config(thread_count, thread_count, BOBBIN_UNBOUNDED);
    config.inline_policy = inline_policy;
    pool = create_pool(config);
}

TEST(policy_defaults_to_eager_and_is_immutable) {
    bobbin_config config = make_default_config();
    CHECK_EQ(config.inline_policy, BOBBIN_INLINE_EAGER);
    start_pool_with_policy(1, BOBBIN_INLINE_LAST_RESORT);
    config = get_config(pool);
    CHECK_EQ(config.inline_policy, BOBBIN_INLINE_LAST_RESORT);
    config.inline_policy = BOBBIN_INLINE_EAGER;
    CHECK_INVALID(bobbin_pool_reconfigure(pool, &config), "inline_policy");
    verify_and_free_pool(pool);
}

/* Each wait_on_ task submits `child`, and waits for it with a different function. */
static struct spy *child;

static void wait_on_future(void *unused) {
    child = submit_default_spy();
    CHECK_FINISHES(child, BOBBIN_OK);
}

static void wait_on_group(void *unused) {
    child = create_spy();
    CHECK_OK(bobbin_group_new(&child->options.group));
    CHECK_OK(call_group_wait(submit_spy(child)->options.group));
    bobbin_group_free(child->options.group);
}

static void record_thread(void *spy) { ((struct spy *)spy)->thread = get_thread_id(); }

static void wait_on_completion_queue(void *unused) {
    child = create_spy();
    bobbin_task_options options = make_default_options();
    CHECK_OK(bobbin_completions_new(&options.completions));
    CHECK_OK(bobbin_submit(pool, record_thread, child, &options, NULL));
    void *arg;
    bobbin_status status;
    CHECK_OK(bobbin_completions_next(options.completions, BOBBIN_FOREVER, &arg, &status, NULL));
    CHECK(arg == child && status == BOBBIN_OK);
    bobbin_completions_free(options.completions);
}

static void check_child_ran_inline(struct spy *parent) {
    CHECK_FINISHES(parent, BOBBIN_OK);
    CHECK_EQ(child->thread, parent->thread);
}

TEST(eager_wait_runs_child_while_other_worker_is_active) {
    start_pool_with_policy(2, BOBBIN_INLINE_EAGER);
    block_workers(pool, &latch, 1);
    check_child_ran_inline(submit_spy_with_action(wait_on_future));
    check_child_ran_inline(submit_spy_with_action(wait_on_group));
    open_latch_and_free_pool();
}

TEST(last_resort_wait_runs_child_on_only_worker) {
    start_pool_with_policy(1, BOBBIN_INLINE_LAST_RESORT);
    check_child_ran_inline(submit_spy_with_action(wait_on_future));
    check_child_ran_inline(submit_spy_with_action(wait_on_group));
    check_child_ran_inline(submit_spy_with_action(wait_on_completion_queue));
    verify_and_free_pool(pool);
}

/* Starts a parent on the last free worker, and checks that it blocks with its child queued. */
static struct spy *start_blocked_parent(bobbin_task_fn wait_for_child) {
    struct spy *parent = submit_spy_with_action(wait_for_child);
    wait_for_quiescence();
    CHECK_PENDING(parent);
    CHECK_STAT(queued, 1);
    return parent;
}

static void check_other_worker_runs_child(int32_t inline_policy, bobbin_task_fn wait_for_child) {
    start_pool_with_policy(2, inline_policy);
    block_workers(pool, &latch, 1);
    struct spy *parent = start_blocked_parent(wait_for_child);
    check_no_wakeups();
    latch_open(&latch);
    CHECK_FINISHES(parent, BOBBIN_OK);
    CHECK_NE(child->thread, parent->thread);
    verify_and_free_pool(pool);
}

TEST(last_resort_future_wait_leaves_child_to_active_worker) {
    check_other_worker_runs_child(BOBBIN_INLINE_LAST_RESORT, wait_on_future);
}

TEST(last_resort_group_wait_leaves_child_to_active_worker) {
    check_other_worker_runs_child(BOBBIN_INLINE_LAST_RESORT, wait_on_group);
}

TEST(completion_wait_leaves_child_to_active_worker_even_under_eager_policy) {
    check_other_worker_runs_child(BOBBIN_INLINE_EAGER, wait_on_completion_queue);
}

static struct spy *long_delayed;

static void wait_for_long_delayed_task(void *unused) {
    CHECK_FINISHES(long_delayed, BOBBIN_ERR_CANCELLED);
}

TEST(last_resort_wait_runs_child_once_other_worker_also_waits) {
    start_pool_with_policy(2, BOBBIN_INLINE_LAST_RESORT);
    long_delayed = submit_delayed_spy(ONE_HOUR_NS);
    start_blocked_spy(create_spy(), wait_for_long_delayed_task);
    struct spy *parent = start_blocked_parent(wait_on_future);
    latch_open(&latch);
    check_child_ran_inline(parent);
    verify_and_free_pool(pool);
}

TEST(last_resort_wait_runs_child_once_other_worker_exits) {
    start_pool_with_policy(2, BOBBIN_INLINE_LAST_RESORT);
    block_workers(pool, &latch, 1);
    struct spy *parent = start_blocked_parent(wait_on_future);
    RECONFIGURE(core_threads, 1);
    RECONFIGURE(max_threads, 1);
    latch_open(&latch);
    check_child_ran_inline(parent);
    verify_and_free_pool(pool);
}

static void wait_with_timeout(void *unused) {
    CHECK_STATUS(bobbin_future_wait(long_delayed->future, ONE_HOUR_NS), BOBBIN_ERR_CANCELLED);
}

/* Checks that a worker in wait_for_delayed counts as one that can still make progress. */
static void check_worker_counts_as_active(bobbin_task_fn wait_for_delayed) {
    submit_spy_with_action(wait_for_delayed);
    struct spy *parent = start_blocked_parent(wait_on_future);
    CHECK_OK(bobbin_future_cancel(long_delayed->future, 0));
    CHECK_FINISHES(parent, BOBBIN_OK);
    CHECK_NE(child->thread, parent->thread);
    verify_and_free_pool(pool);
}

TEST(worker_in_timed_wait_counts_as_active) {
    start_pool_with_policy(2, BOBBIN_INLINE_LAST_RESORT);
    long_delayed = submit_delayed_spy(ONE_HOUR_NS);
    check_worker_counts_as_active(wait_with_timeout);
}

TEST(worker_waiting_for_other_pool_counts_as_active) {
    bobbin_pool *other = pool = create_fixed_pool(1);
    long_delayed = submit_delayed_spy(ONE_HOUR_NS);
    start_pool_with_policy(2, BOBBIN_INLINE_LAST_RESORT);
    check_worker_counts_as_active(wait_for_long_delayed_task);
    verify_and_free_pool(other);
}

static void read_queue_with_unrelated_task_queued(void *unused) {
    struct spy *unrelated = submit_spy_with_priority(BOBBIN_PRIORITY_HIGH);
    bobbin_task_options options = make_default_options();
    CHECK_OK(bobbin_completions_new(&options.completions));
    atomic_int run_count = 0;
    for (int delay_ms = 0; delay_ms <= 10; delay_ms += 5) {
        options.delay_ns = BOBBIN_MS(delay_ms);
        CHECK_OK(bobbin_submit(pool, increment_atomic, &run_count, &options, NULL));
    }
    void *arg;
    bobbin_status status;
    CHECK_STATUS(bobbin_completions_next(options.completions, BOBBIN_MS(1), &arg, &status, NULL),
                 BOBBIN_ERR_TIMEOUT);
    for (int read_count = 1; read_count <= 3; read_count++) {
        CHECK_OK(bobbin_completions_next(options.completions, BOBBIN_FOREVER, &arg, &status, NULL));
        CHECK_EQ(run_count, read_count);
    }
    CHECK_PENDING(unrelated);
    bobbin_completions_free(options.completions);
}

TEST(untimed_completion_wait_on_only_worker_runs_one_of_its_own_tasks_per_call) {
    start_pool_with_policy(1, BOBBIN_INLINE_EAGER);
    run_in_pool(read_queue_with_unrelated_task_queued, NULL);
    verify_and_free_pool(pool);
}

static void run_tree(void *depth) {
    if (!depth) return;
    bobbin_future *futures[2];
    for (int i = 0; i < 2; i++)
        CHECK_OK(bobbin_submit(pool, run_tree, (void *)((uintptr_t)depth - 1), NULL, &futures[i]));
    for (int i = 0; i < 2; i++) {
        CHECK_OK(bobbin_future_wait(futures[i], BOBBIN_FOREVER));
        bobbin_future_free(futures[i]);
    }
}

TEST(recursion_completes_under_last_resort_policy) {
    for (int32_t thread_count = 1; thread_count <= 4; thread_count++) {
        start_pool_with_policy(thread_count, BOBBIN_INLINE_LAST_RESORT);
        run_in_pool(run_tree, (void *)11);
        CHECK_STAT(completed, 4095);
        verify_and_free_pool(pool);
    }
}

enum { NESTING_LIMIT = 1024, CHAIN_LENGTH = 3 * NESTING_LIMIT };

static bobbin_future *chain[CHAIN_LENGTH];

static void wait_for_link(void *link) {
    if (link) CHECK_OK(bobbin_future_wait(*(bobbin_future **)link, BOBBIN_FOREVER));
}

static void submit_chain_and_wait_for_last(void *unused) {
    for (int i = 0; i < CHAIN_LENGTH; i++)
        CHECK_OK(bobbin_submit(pool, wait_for_link, i ? &chain[i - 1] : NULL, NULL, &chain[i]));
    wait_for_link(&chain[CHAIN_LENGTH - 1]);
}

TEST(wait_at_nesting_limit_blocks_while_other_worker_can_progress) {
    start_pool_with_policy(2, BOBBIN_INLINE_EAGER);
    block_workers(pool, &latch, 1);
    struct spy *parent = submit_spy_with_action(submit_chain_and_wait_for_last);
    wait_for_quiescence();
    CHECK_PENDING(parent);
    CHECK_GE(get_stats(pool).active, NESTING_LIMIT);
    latch_open(&latch);
    CHECK_FINISHES(parent, BOBBIN_OK);
    verify_and_free_pool(pool);
    for (int i = 0; i < CHAIN_LENGTH; i++) bobbin_future_free(chain[i]);
}

static void recurse_until_deadlock(void *deadlock_count) {
    bobbin_future *future;
    CHECK_OK(bobbin_submit(pool, recurse_until_deadlock, deadlock_count, NULL, &future));
    bobbin_status status = bobbin_future_wait(future, BOBBIN_FOREVER);
    if (status != BOBBIN_OK) {
        CHECK_STATUS(status, BOBBIN_ERR_DEADLOCK);
        CHECK_OK(bobbin_future_cancel(future, 0));
        increment_atomic(deadlock_count);
    }
    bobbin_future_free(future);
}

TEST(wait_at_nesting_limit_fails_with_task_still_queued_when_no_worker_can_progress) {
    const int32_t policies[] = {BOBBIN_INLINE_EAGER, BOBBIN_INLINE_LAST_RESORT};
    for (size_t i = 0; i < COUNT_OF(policies); i++)
        for (int32_t thread_count = 1; thread_count <= 3; thread_count++) {
            start_pool_with_policy(thread_count, policies[i]);
            atomic_int deadlock_count = 0;
            run_in_pool(recurse_until_deadlock, &deadlock_count);
            CHECK_EQ(deadlock_count, 1);
            CHECK_GE(get_stats(pool).completed, NESTING_LIMIT);
            verify_and_free_pool(pool);
        }
}
