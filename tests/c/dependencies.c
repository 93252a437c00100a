/* The `dependencies` and `run_after_failure` options. */
#include "composition.h"

TEST(task_starts_after_all_dependencies_of_any_pool_or_promise) {
    pool = create_fixed_pool(2);
    bobbin_pool *other_pool = create_fixed_pool(1);
    static struct latch other_latch;
    struct spy *local = start_blocked_spy(create_spy(), NULL), *remote = create_spy();
    remote->latch = &other_latch;
    struct promise_pair pair = create_promise();
    bobbin_future *futures[] = {local->future, submit_spy_to(other_pool, remote)->future,
                                pair.future};
    struct spy *dependent = create_dependent_spy(futures);
    dependent->options.dependency_count = COUNT_OF(futures);
    submit_spy(dependent);
    CHECK_NOT_STARTED(dependent);
    latch_open(&latch);
    CHECK_NOT_STARTED(dependent);
    complete_and_free_promise(pair, BOBBIN_OK);
    CHECK_NOT_STARTED(dependent);
    latch_open(&other_latch);
    CHECK_FINISHES(dependent, BOBBIN_OK);
    CHECK_NE(dependent->thread, remote->thread);
    CHECK_GE(dependent->worker, 0);
    verify_and_free_pool(other_pool);
    verify_and_free_pool(pool);
}

TEST(finished_and_duplicate_dependencies_are_accepted) {
    pool = create_fixed_pool(1);
    struct spy *finished = submit_default_spy();
    CHECK_FINISHES(finished, BOBBIN_OK);
    CHECK_FINISHES(submit_dependent_spy(finished->future), BOBBIN_OK);

    struct promise_pair pair = create_promise();
    bobbin_future *futures[] = {pair.future, finished->future, pair.future};
    struct spy *dependent = create_dependent_spy(futures);
    dependent->options.dependency_count = COUNT_OF(futures);
    submit_spy(dependent);
    CHECK_NOT_STARTED(dependent);
    complete_and_free_promise(pair, BOBBIN_OK);
    CHECK_FINISHES(dependent, BOBBIN_OK);
    verify_and_free_pool(pool);
}

TEST(array_and_handles_may_be_freed_after_submit) {
    start_busy_pool();
    atomic_int run_count = 0;
    bobbin_future **futures = calloc(1, sizeof *futures);
    CHECK_OK(bobbin_submit(pool, increment_atomic, &run_count, NULL, futures));
    struct spy *dependent = submit_spy(create_dependent_spy(futures));
    bobbin_future_free(futures[0]);
    memset(futures, 0xFF, sizeof *futures);
    free(futures);
    latch_open(&latch);
    CHECK_FINISHES(dependent, BOBBIN_OK);
    CHECK_EQ(run_count, 1);
    verify_and_free_pool(pool);
}

static void check_dependency_status(void *dependency, bobbin_status final_status) {
    CHECK_STATUS(final_status, BOBBIN_ERR_CANCELLED);
    CHECK_STATUS(bobbin_future_wait(dependency, 0), BOBBIN_ERR_FAILED);
    CHECK_EQ(bobbin_future_code(dependency), TASK_FAILURE_CODE);
}

TEST(failure_cancels_dependents_transitively) {
    pool = create_fixed_pool(1);
    struct spy *failing = start_blocked_spy(create_spy(), fail_task);
    struct spy *child = submit_dependent_spy(failing->future);
    struct spy *grandchild = submit_dependent_spy(child->future);
    bobbin_task_options options = make_default_options();
    options.dependencies = &failing->future;
    options.dependency_count = 1;
    options.done = check_dependency_status;
    CHECK_OK(bobbin_submit(pool, do_nothing, failing->future, &options, NULL));
    latch_open(&latch);
    CHECK_FINISHES(grandchild, BOBBIN_ERR_CANCELLED);
    CHECK_FINISHES(child, BOBBIN_ERR_CANCELLED);
    CHECK_FINISHES(submit_dependent_spy(failing->future), BOBBIN_ERR_CANCELLED);
    wait_for_idle();
    CHECK_STAT(submitted, 5);
    CHECK_STAT(failed, 1);
    CHECK_STAT(cancelled, 4);
    verify_and_free_pool(pool);
}

TEST(every_status_but_ok_cancels_unless_run_after_failure_is_set) {
    pool = create_fixed_pool(1);
    for (bobbin_status status = BOBBIN_ERR_FAILED; status >= BOBBIN_ERR_EXPIRED; status--) {
        struct promise_pair pair = create_promise();
        struct spy *cancelled = submit_dependent_spy(pair.future);
        struct spy *cleanup = create_dependent_spy(&pair.future);
        cleanup->options.run_after_failure = 1;
        struct spy *after_cleanup = submit_dependent_spy(submit_spy(cleanup)->future);
        complete_and_free_promise(pair, status);
        CHECK_FINISHES(cancelled, BOBBIN_ERR_CANCELLED);
        CHECK_FINISHES(cleanup, BOBBIN_OK);
        CHECK_FINISHES(after_cleanup, BOBBIN_OK);
    }
    verify_and_free_pool(pool);
}

static struct spy *siblings[2];

static void wait_for_siblings(void *unused, bobbin_status final_status) {
    CHECK_FINISHES(siblings[0], BOBBIN_ERR_CANCELLED);
    CHECK_FINISHES(siblings[1], BOBBIN_OK);
}

TEST(done_of_cancelled_dependent_may_wait_for_later_dependents_of_same_future) {
    pool = create_fixed_pool(2);
    struct promise_pair pair = create_promise();
    bobbin_task_options options = create_dependent_spy(&pair.future)->options;
    options.done = wait_for_siblings;
    CHECK_OK(bobbin_submit(pool, do_nothing, NULL, &options, NULL));
    siblings[0] = submit_dependent_spy(pair.future);
    siblings[1] = create_dependent_spy(&pair.future);
    siblings[1]->options.run_after_failure = 1;
    submit_spy(siblings[1]);
    complete_and_free_promise(pair, BOBBIN_ERR_FAILED);
    verify_and_free_pool(pool);
}

TEST(first_failure_cancels_without_waiting_for_remaining_dependencies) {
    pool = create_fixed_pool(1);
    struct promise_pair remaining = create_promise(), failing = create_promise();
    bobbin_future *futures[] = {remaining.future, failing.future};
    struct spy *dependent = create_dependent_spy(futures);
    dependent->options.dependency_count = 2;
    submit_spy(dependent);
    CHECK_STAT(scheduled, 1);
    complete_and_free_promise(failing, BOBBIN_ERR_FAILED);
    CHECK_FINISHED(dependent, BOBBIN_ERR_CANCELLED);
    verify_and_free_pool(pool);
    complete_and_free_promise(remaining, BOBBIN_OK);
}

TEST(run_after_failure_waits_for_remaining_dependencies) {
    pool = create_fixed_pool(1);
    struct promise_pair failing = create_promise(), remaining = create_promise();
    bobbin_future *futures[] = {failing.future, remaining.future};
    struct spy *dependent = create_dependent_spy(futures);
    dependent->options.dependency_count = 2;
    dependent->options.run_after_failure = 1;
    submit_spy(dependent);
    complete_and_free_promise(failing, BOBBIN_ERR_FAILED);
    CHECK_NOT_STARTED(dependent);
    complete_and_free_promise(remaining, BOBBIN_OK);
    CHECK_FINISHES(dependent, BOBBIN_OK);
    verify_and_free_pool(pool);
}

TEST(waiting_task_uses_no_capacity_and_is_queued_in_full_pool_when_ready) {
    const int32_t policies[] = {BOBBIN_REJECT_ABORT, BOBBIN_REJECT_CALLER_RUNS,
                                BOBBIN_REJECT_DISCARD, BOBBIN_REJECT_BLOCK};
    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        for (size_t capacity = 0; capacity <= 1; capacity++) {
            bobbin_config config = make_sized_config(1, 1, capacity);
            config.rejection = policies[i];
            config.on_reject = fail_on_reject;
            pool = create_pool(config);
            struct latch worker_latch = {0};
            struct promise_pair pair = create_promise();
            struct spy *before_full = submit_dependent_spy(pair.future);
            CHECK_STAT(active, 0);
            CHECK_STAT(queued, 0);
            block_workers(pool, &worker_latch, 1);
            if (capacity) submit_default_spy();
            struct spy *while_full = submit_dependent_spy(pair.future);
            complete_and_free_promise(pair, BOBBIN_OK);
            CHECK_STAT(queued, capacity + 2);
            latch_open(&worker_latch);
            CHECK_FINISHES(before_full, BOBBIN_OK);
            CHECK_FINISHES(while_full, BOBBIN_OK);
            CHECK_EQ(while_full->worker, 0);
            CHECK_STAT(rejected, 0);
            verify_and_free_pool(pool);
        }
    }
}

TEST(ready_dependents_start_workers_and_run_in_parallel) {
    enum { WORKER_COUNT = 4 };
    pool = create_fixed_pool(WORKER_COUNT);
    static struct latch root_latch;
    struct spy *root = create_spy();
    root->latch = &root_latch;
    submit_spy(root);
    for (int i = 0; i < WORKER_COUNT; i++) {
        struct spy *dependent = create_dependent_spy(&root->future);
        dependent->latch = &latch;
        submit_spy(dependent);
    }
    latch_open(&root_latch);
    latch_wait_for_arrivals(&latch, WORKER_COUNT);
    open_latch_and_free_pool();
}

TEST(cancelling_waiting_task_cancels_its_dependents_but_not_its_dependency) {
    pool = create_fixed_pool(1);
    struct spy *root = start_blocked_spy(create_spy(), NULL);
    struct spy *cancelled = submit_dependent_spy(root->future);
    struct spy *child = submit_dependent_spy(cancelled->future);
    struct spy *sibling = submit_dependent_spy(root->future);
    CHECK_OK(bobbin_future_cancel(cancelled->future, 0));
    CHECK_FINISHED(cancelled, BOBBIN_ERR_CANCELLED);
    CHECK_FINISHED(child, BOBBIN_ERR_CANCELLED);
    open_latch_and_free_pool();
    CHECK_FINISHED(root, BOBBIN_OK);
    CHECK_FINISHED(sibling, BOBBIN_OK);
}

TEST(group_waits_for_and_cancels_waiting_member) {
    pool = create_fixed_pool(1);
    struct promise_pair pair = create_promise();
    struct spy *member = create_dependent_spy(&pair.future);
    CHECK_OK(bobbin_group_new(&member->options.group));
    submit_spy(member);
    struct blocked_call *waiter = start_blocked_call(call_group_wait, member->options.group);
    CHECK_OK(bobbin_group_cancel(member->options.group, 0));
    CHECK_STATUS(join_blocked_call(waiter), BOBBIN_ERR_CANCELLED);
    complete_and_free_promise(pair, BOBBIN_OK);
    verify_and_free_pool(pool);
    CHECK_FINISHED(member, BOBBIN_ERR_CANCELLED);
    bobbin_group_free(member->options.group);
}

TEST(ready_task_keeps_its_priority) {
    start_busy_pool();
    struct promise_pair pair = create_promise();
    struct spy *dependent = create_dependent_spy(&pair.future);
    dependent->options.priority = BOBBIN_PRIORITY_HIGH;
    submit_spy(dependent);
    struct spy *normal = submit_default_spy();
    complete_and_free_promise(pair, BOBBIN_OK);
    open_latch_and_free_pool();
    CHECK_EQ(dependent->run_order, 1);
    CHECK_EQ(normal->run_order, 2);
}

TEST(ready_task_expires_in_queue_and_cancels_its_dependent) {
    start_busy_pool();
    struct promise_pair pair = create_promise();
    struct spy *expiring = create_dependent_spy(&pair.future);
    expiring->options.deadline_ns = BOBBIN_MS(1);
    struct spy *child = submit_dependent_spy(submit_spy(expiring)->future);
    complete_and_free_promise(pair, BOBBIN_OK);
    CHECK_FINISHES(expiring, BOBBIN_ERR_EXPIRED);
    CHECK_FINISHES(child, BOBBIN_ERR_CANCELLED);
    open_latch_and_free_pool();
}

TEST(deadline_does_not_run_while_task_waits) {
    pool = create_fixed_pool(1);
    struct promise_pair pair = create_promise();
    struct spy *dependent = create_dependent_spy(&pair.future);
    dependent->options.deadline_ns = BOBBIN_MS(1);
    submit_spy(dependent);
    CHECK_STATUS(bobbin_future_wait(dependent->future, BOBBIN_MS(20)), BOBBIN_ERR_TIMEOUT);
    complete_and_free_promise(pair, BOBBIN_ERR_FAILED);
    CHECK_FINISHED(dependent, BOBBIN_ERR_CANCELLED);
    verify_and_free_pool(pool);
}

TEST(paused_pool_does_not_start_ready_task) {
    pool = create_fixed_pool(1);
    struct spy *root = start_blocked_spy(create_spy(), NULL);
    struct spy *dependent = submit_dependent_spy(root->future);
    CHECK_OK(bobbin_pool_pause(pool));
    latch_open(&latch);
    CHECK_FINISHES(root, BOBBIN_OK);
    CHECK_NOT_STARTED(dependent);
    CHECK_OK(bobbin_pool_resume(pool));
    CHECK_FINISHES(dependent, BOBBIN_OK);
    verify_and_free_pool(pool);
}

TEST(dependent_of_task_that_exits_its_thread_is_released) {
    pool = create_fixed_pool(1);
    struct spy *root = start_blocked_spy(create_spy(), exit_thread);
    struct spy *cancelled = submit_dependent_spy(root->future);
    struct spy *cleanup = create_dependent_spy(&root->future);
    cleanup->options.run_after_failure = 1;
    submit_spy(cleanup);
    open_latch_and_free_pool();
    CHECK_FINISHED(cancelled, BOBBIN_ERR_CANCELLED);
    CHECK_FINISHED(cleanup, BOBBIN_OK);
}

TEST(pool_is_not_idle_between_task_and_its_dependent) {
    enum { ROUND_COUNT = 500, CHAIN_LENGTH = 20 };
    pool = create_fixed_pool(2);
    for (int round = 0; round < ROUND_COUNT; round++) {
        atomic_int run_count = 0;
        bobbin_future *previous = NULL, *next;
        bobbin_task_options options = make_default_options();
        options.dependencies = &previous;
        for (int i = 0; i < CHAIN_LENGTH; i++) {
            options.dependency_count = previous ? 1 : 0;
            CHECK_OK(bobbin_submit(pool, increment_atomic, &run_count, &options, &next));
            bobbin_future_free(previous);
            previous = next;
        }
        bobbin_future_free(previous);
        WAIT_UNTIL(bobbin_pool_wait_idle(pool, round % 2 ? BOBBIN_FOREVER : 0) == BOBBIN_OK);
        CHECK_EQ(run_count, CHAIN_LENGTH);
    }
    verify_and_free_pool(pool);
}

TEST(memory_is_bounded_while_dependents_of_pending_promise_are_cancelled) {
    pool = create_fixed_pool(1);
    struct promise_pair pair = create_promise();
    bobbin_task_options options = make_default_options();
    options.dependencies = &pair.future;
    options.dependency_count = 1;
    int64_t initial_bytes = get_resident_bytes();
    for (int i = 0; i < 200000; i++) {
        bobbin_future *future;
        CHECK_OK(bobbin_submit(pool, do_nothing, NULL, &options, &future));
        CHECK_OK(bobbin_future_cancel(future, 0));
        bobbin_future_free(future);
    }
    CHECK_LE(get_resident_bytes() - initial_bytes, 2 << 20);
    complete_and_free_promise(pair, BOBBIN_OK);
    verify_and_free_pool(pool);
}
