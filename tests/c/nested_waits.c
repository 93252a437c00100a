/* A worker that waits for a queued task of its own pool runs that task inline. */
#include "fixtures.h"

enum { NESTING_LIMIT = 1024 };

struct fibonacci_job {
    int n;
    int value;
};

static void compute_fibonacci(void *arg) {
    struct fibonacci_job *job = arg;
    job->value = job->n;
    if (job->n < 2) return;
    struct fibonacci_job parts[] = {{.n = job->n - 1}, {.n = job->n - 2}};
    bobbin_future *futures[2];
    for (int i = 0; i < 2; i++)
        CHECK_OK(bobbin_submit(pool, compute_fibonacci, &parts[i], NULL, &futures[i]));
    for (int i = 0; i < 2; i++) {
        CHECK_OK(bobbin_future_wait(futures[i], BOBBIN_FOREVER));
        bobbin_future_free(futures[i]);
    }
    job->value = parts[0].value + parts[1].value;
}

struct slice {
    int *items;
    size_t count;
};

static void sort_slice(void *arg) {
    struct slice *slice = arg;
    if (slice->count < 2) return;
    int *items = slice->items, pivot = items[slice->count - 1];
    size_t partition_index = 0;
    for (size_t i = 0; i < slice->count; i++) {
        int item = items[i];
        if (item > pivot) continue;
        items[i] = items[partition_index];
        items[partition_index++] = item;
    }
    struct slice sides[] = {{items, partition_index - 1},
                            {items + partition_index, slice->count - partition_index}};
    bobbin_task_options options = make_default_options();
    CHECK_OK(bobbin_group_new(&options.group));
    for (int i = 0; i < 2; i++)
        CHECK_OK(bobbin_submit(pool, sort_slice, &sides[i], &options, NULL));
    CHECK_OK(call_group_wait(options.group));
    bobbin_group_free(options.group);
}

static void check_recursion(int32_t threads, size_t capacity, int32_t policy) {
    enum { ITEM_COUNT = 5003, SHUFFLE_MULTIPLIER = 1931 };
    bobbin_config config = make_sized_config(threads, threads, capacity);
    config.rejection = policy;
    pool = create_pool(config);

    struct fibonacci_job job = {.n = 18};
    run_in_pool(compute_fibonacci, &job);
    CHECK_EQ(job.value, 2584);
    CHECK_STAT(completed, 8361);

    static int items[ITEM_COUNT];
    for (int i = 0; i < ITEM_COUNT; i++) items[i] = (i + 1000) * SHUFFLE_MULTIPLIER % ITEM_COUNT;
    run_in_pool(sort_slice, &(struct slice){items, ITEM_COUNT});
    for (int i = 0; i < ITEM_COUNT; i++) CHECK_EQ(items[i], i);
    CHECK_LE(get_stats(pool).largest, threads);
    verify_and_free_pool(pool);
}

TEST(recursion_completes_on_one_thread) {
    check_recursion(1, BOBBIN_UNBOUNDED, BOBBIN_REJECT_ABORT);
}
TEST(recursion_completes_on_four_threads) {
    check_recursion(4, BOBBIN_UNBOUNDED, BOBBIN_REJECT_ABORT);
}
TEST(recursion_completes_on_one_thread_with_full_queue) {
    check_recursion(1, 2, BOBBIN_REJECT_BLOCK);
}
TEST(recursion_completes_on_full_blocking_pool) { check_recursion(3, 2, BOBBIN_REJECT_BLOCK); }
TEST(recursion_completes_on_full_caller_runs_pool) {
    check_recursion(2, 1, BOBBIN_REJECT_CALLER_RUNS);
}
TEST(recursion_completes_with_direct_handoff) { check_recursion(2, 0, BOBBIN_REJECT_BLOCK); }

static void run_on_one_thread(bobbin_task_fn parent, bobbin_status final_status) {
    pool = create_fixed_pool(1);
    CHECK_FINISHES(submit_spy_with_action(parent), final_status);
    verify_and_free_pool(pool);
}

static void expect_two_active(void *unused) {
    CHECK_STAT(active, 2);
    CHECK_EQ(bobbin_worker_index(), 0);
}

static void wait_with_unrelated_task_queued(void *unused) {
    struct spy *unrelated = submit_spy_with_priority(BOBBIN_PRIORITY_HIGH);
    struct spy *child = submit_spy_with_action(expect_two_active);
    CHECK_STATUS(bobbin_future_wait(child->future, BOBBIN_MS(2)), BOBBIN_ERR_TIMEOUT);
    CHECK_FINISHES(child, BOBBIN_OK);

    struct spy *member = create_spy();
    CHECK_OK(bobbin_group_new(&member->options.group));
    submit_spy(member);
    CHECK_STATUS(bobbin_group_wait(member->options.group, BOBBIN_MS(2)), BOBBIN_ERR_TIMEOUT);
    CHECK_OK(call_group_wait(member->options.group));
    bobbin_group_free(member->options.group);
    CHECK_PENDING(unrelated);
    CHECK_STAT(queued, 1);
}

TEST(only_untimed_wait_runs_tasks_and_only_awaited_tasks) {
    run_on_one_thread(wait_with_unrelated_task_queued, BOBBIN_OK);
}

static void interrupt_self(void *spy) {
    CHECK_STATUS(bobbin_future_cancel(((struct spy *)spy)->future, 1), BOBBIN_ERR_STARTED);
    CHECK(bobbin_interrupted());
}

static void wait_for_unsuccessful_children(void *unused) {
    CHECK_FINISHES(submit_spy_with_action(fail_task), BOBBIN_ERR_FAILED);
    CHECK_FINISHES(submit_spy_with_action(interrupt_self), BOBBIN_ERR_INTERRUPTED);
    expect_no_interrupt(NULL);
}

static void fail_before_child(void *unused) {
    fail_task(NULL);
    CHECK_FINISHES(submit_default_spy(), BOBBIN_OK);
}

static void interrupt_self_before_child(void *self) {
    interrupt_self(self);
    CHECK_FINISHES(submit_spy_with_action(expect_no_interrupt), BOBBIN_OK);
    expect_interrupt(NULL);
}

TEST(each_nesting_level_has_separate_interrupt_and_failure_state) {
    run_on_one_thread(wait_for_unsuccessful_children, BOBBIN_OK);
    run_on_one_thread(fail_before_child, BOBBIN_ERR_FAILED);
    run_on_one_thread(interrupt_self_before_child, BOBBIN_ERR_INTERRUPTED);
}

static void wait_for_delayed_children(void *unused) {
    int64_t start_ns = now_ns();
    struct spy *child = submit_delayed_spy(BOBBIN_MS(10));
    CHECK_FINISHES(child, BOBBIN_OK);
    CHECK_GE(child->started_ns - start_ns, BOBBIN_MS(10));

    struct spy *member = create_spy();
    CHECK_OK(bobbin_group_new(&member->options.group));
    member->options.delay_ns = BOBBIN_MS(10);
    CHECK_OK(call_group_wait(submit_spy(member)->options.group));
    CHECK_GE(member->started_ns - child->started_ns, BOBBIN_MS(10));
    bobbin_group_free(member->options.group);
}

TEST(delayed_child_runs_when_due) { run_on_one_thread(wait_for_delayed_children, BOBBIN_OK); }

static void wait_for_overdue_child(void *unused) {
    struct spy *child = create_spy();
    child->options.deadline_ns = 1000;
    submit_spy(child);
    sleep_ns(1000);
    CHECK_FINISHES(child, BOBBIN_ERR_EXPIRED);
}

TEST(overdue_child_expires) { run_on_one_thread(wait_for_overdue_child, BOBBIN_OK); }

static void wait_for_long_delayed_child(void *unused) {
    CHECK_FINISHES(submit_delayed_spy(ONE_HOUR_NS), BOBBIN_ERR_CANCELLED);
}

TEST(shutdown_wakes_worker_waiting_for_delayed_child) {
    pool = create_fixed_pool(1);
    submit_spy_with_action(wait_for_long_delayed_child);
    WAIT_FOR_STAT(pool, scheduled, 1);
    wait_for_quiescence();
    verify_and_free_pool(pool);
}

static bobbin_group *group;

static void wait_for_group(void *unused) { CHECK_OK(call_group_wait(group)); }

static struct spy *create_member(void) {
    struct spy *member = create_spy();
    member->options.group = group;
    return member;
}

TEST(member_added_during_wait_wakes_waiting_worker) {
    pool = create_fixed_pool(2);
    CHECK_OK(bobbin_group_new(&group));
    start_blocked_spy(create_member(), NULL);
    struct spy *waiter = submit_spy_with_action(wait_for_group);
    wait_for_quiescence();
    struct spy *late = submit_spy(create_member());
    CHECK_FINISHES(late, BOBBIN_OK);
    CHECK_EQ(late->thread, waiter->thread);
    open_latch_and_free_pool();
    bobbin_group_free(group);
}

static void wait_for_spy(void *spy) { CHECK_FINISHES(spy, BOBBIN_OK); }

TEST(worker_of_other_pool_does_not_run_awaited_task) {
    start_busy_pool();
    CHECK_OK(bobbin_group_new(&group));
    struct spy *queued = submit_spy(create_member());
    bobbin_pool *other = create_fixed_pool(2);
    CHECK_OK(bobbin_execute(other, wait_for_spy, queued));
    CHECK_OK(bobbin_execute(other, wait_for_group, NULL));
    wait_for_quiescence();
    CHECK_PENDING(queued);
    open_latch_and_free_pool();
    verify_and_free_pool(other);
    bobbin_group_free(group);
}

static int depth;
static bobbin_status limit_status;

/* Submits itself and waits, with stack frames of frame_size bytes, until the library returns an
 * error. */
static void recurse_until_limit(void *frame_size) {
    volatile char frame[(uintptr_t)frame_size];
    frame[0] = 1;
    depth++;
    bobbin_future *future;
    bobbin_status status = bobbin_submit(pool, recurse_until_limit, frame_size, NULL, &future);
    if (status == BOBBIN_OK) status = bobbin_future_wait(future, BOBBIN_FOREVER);
    if (status == BOBBIN_ERR_DEADLOCK) CHECK_OK(bobbin_future_cancel(future, 0));
    if (status != BOBBIN_OK) limit_status = status;
    bobbin_future_free(future);
    CHECK_EQ(frame[0], 1);
}

static void check_nesting_limit(size_t capacity, size_t stack_size, uintptr_t frame_size,
                                int min_depth) {
    bobbin_config config = make_sized_config(1, 1, capacity);
    config.rejection = BOBBIN_REJECT_CALLER_RUNS;
    config.stack_size = stack_size;
    pool = create_pool(config);
    for (int round = 0; round < 2; round++) {
        depth = 0;
        run_in_pool(recurse_until_limit, (void *)frame_size);
        CHECK_STATUS(limit_status, capacity ? BOBBIN_ERR_DEADLOCK : BOBBIN_ERR_FULL);
        CHECK_GE(depth, min_depth);
        CHECK_LE(depth, NESTING_LIMIT + 1);
    }
    verify_and_free_pool(pool);
}

TEST(nested_waits_stop_at_depth_limit) { check_nesting_limit(2000, 8 << 20, 1, NESTING_LIMIT); }
TEST(caller_runs_stop_at_depth_limit) { check_nesting_limit(0, 8 << 20, 1, NESTING_LIMIT); }
TEST(nested_waits_stop_before_stack_overflow) { check_nesting_limit(2000, 256 << 10, 8192, 12); }
TEST(caller_runs_stop_before_stack_overflow) { check_nesting_limit(0, 256 << 10, 8192, 12); }

TEST(chain_of_waits_reaches_depth_limit_on_every_worker_before_failing) {
    bobbin_config config = make_sized_config(4, 4, BOBBIN_UNBOUNDED);
    config.stack_size = 8 << 20;
    pool = create_pool(config);
    run_in_pool(recurse_until_limit, (void *)1);
    CHECK_STATUS(limit_status, BOBBIN_ERR_DEADLOCK);
    CHECK_GE(depth, 4 * NESTING_LIMIT);
    verify_and_free_pool(pool);
}

TEST(external_caller_runs_stop_before_stack_overflow) {
    start_full_pool(make_sized_config(1, 1, 0));
    RECONFIGURE(rejection, BOBBIN_REJECT_CALLER_RUNS);
    join_thread(start_thread(recurse_until_limit, (void *)(64 << 10)));
    CHECK_STATUS(limit_status, BOBBIN_ERR_FULL);
    CHECK_GE(depth, 12);
    open_latch_and_free_pool();
}

static void wait_for_prioritized_members(void *unused) {
    const int32_t priorities[] = {BOBBIN_PRIORITY_HIGH, BOBBIN_PRIORITY_NORMAL,
                                  BOBBIN_PRIORITY_LOW};
    struct spy *members[3][50];
    for (int i = 0; i < 50; i++)
        for (int priority_index = 2; priority_index >= 0; priority_index--) {
            members[priority_index][i] = create_member();
            members[priority_index][i]->options.priority = priorities[priority_index];
            submit_spy(members[priority_index][i]);
        }
    wait_for_group(NULL);
    for (int priority_index = 0; priority_index < 3; priority_index++)
        for (int i = 0; i < 50; i++)
            CHECK_EQ(members[priority_index][i]->run_order, 2 + priority_index * 50 + i);
}

TEST(members_run_by_priority_then_in_submit_order) {
    CHECK_OK(bobbin_group_new(&group));
    run_on_one_thread(wait_for_prioritized_members, BOBBIN_OK);
    bobbin_group_free(group);
}
