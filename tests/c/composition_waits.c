/* A worker waits for a task that is itself waiting, for dependencies or in a strand. */
#include "composition.h"

/* Runs the task on a pool of one thread, under each inline policy. */
static void run_on_only_worker(bobbin_task_fn fn) {
    for (int32_t policy = BOBBIN_INLINE_EAGER; policy <= BOBBIN_INLINE_LAST_RESORT; policy++) {
        bobbin_config config = make_sized_config(1, 1, BOBBIN_UNBOUNDED);
        config.inline_policy = policy;
        pool = create_pool(config);
        run_in_pool(fn, NULL);
        verify_and_free_pool(pool);
    }
}

static void wait_for_diamond(void *unused) {
    struct spy *unrelated = submit_default_spy(), *root = submit_default_spy();
    bobbin_future *sides[] = {submit_dependent_spy(root->future)->future,
                              submit_dependent_spy(root->future)->future};
    struct spy *sink = create_dependent_spy(sides);
    sink->options.dependency_count = 2;
    CHECK_FINISHES(submit_spy(sink), BOBBIN_OK);
    CHECK_EQ(unrelated->run_count, 0);
}

TEST(only_worker_runs_ancestors_of_awaited_task_and_no_other) {
    run_on_only_worker(wait_for_diamond);
}

static void wait_for_dependent_of_failure(void *unused) {
    CHECK_FINISHES(submit_dependent_spy(submit_spy_with_action(fail_task)->future),
                   BOBBIN_ERR_CANCELLED);
}

TEST(only_worker_waits_for_dependent_of_failing_task) {
    run_on_only_worker(wait_for_dependent_of_failure);
}

static void wait_for_strand_tail(void *unused) {
    bobbin_strand *strand = create_strand(1, BOBBIN_UNBOUNDED);
    struct spy *first = submit_strand_spy(strand), *second = submit_strand_spy(strand);
    struct spy *third = submit_strand_spy(strand), *fourth = submit_strand_spy(strand);
    CHECK_FINISHES(third, BOBBIN_OK);
    CHECK_EQ(second->run_order, first->run_order + 1);
    CHECK_EQ(third->run_order, first->run_order + 2);
    CHECK_EQ(fourth->run_count, 0);
    bobbin_strand_free(strand);
}

TEST(only_worker_runs_strand_up_to_awaited_task) { run_on_only_worker(wait_for_strand_tail); }

/* Submits a task whose dependency is second in a strand, with `options` otherwise unchanged. */
static bobbin_future *submit_after_strand(bobbin_task_options options) {
    bobbin_strand *strand = create_strand(1, BOBBIN_UNBOUNDED);
    submit_strand_spy(strand);
    options.dependencies = &submit_strand_spy(strand)->future;
    options.dependency_count = 1;
    bobbin_strand_free(strand);
    bobbin_future *future;
    CHECK_OK(bobbin_submit(pool, do_nothing, NULL, &options, &future));
    return future;
}

static void wait_through_group(void *unused) {
    bobbin_task_options options = make_default_options();
    CHECK_OK(bobbin_group_new(&options.group));
    bobbin_future_free(submit_after_strand(options));
    CHECK_OK(call_group_wait(options.group));
    bobbin_group_free(options.group);
}

TEST(only_worker_waits_for_group_with_waiting_member) { run_on_only_worker(wait_through_group); }

static void wait_through_completion_queue(void *unused) {
    bobbin_task_options options = make_default_options();
    CHECK_OK(bobbin_completions_new_bounded(1, BOBBIN_ORDER_SUBMIT, &options.completions));
    bobbin_future_free(submit_after_strand(options));
    void *arg;
    bobbin_status final_status;
    CHECK_OK(
        bobbin_completions_next(options.completions, BOBBIN_FOREVER, &arg, &final_status, NULL));
    CHECK_OK(final_status);
    bobbin_completions_free(options.completions);
}

TEST(only_worker_reads_completion_of_waiting_task) {
    run_on_only_worker(wait_through_completion_queue);
}

static void wait_through_wait_any(void *unused) {
    struct promise_pair pair = create_promise();
    bobbin_future *futures[] = {pair.future, submit_after_strand(make_default_options())};
    size_t index;
    CHECK_OK(bobbin_future_wait_any(futures, 2, BOBBIN_FOREVER, &index));
    CHECK_EQ(index, 1);
    bobbin_future_free(futures[1]);
    complete_and_free_promise(pair, BOBBIN_OK);
}

TEST(only_worker_calls_wait_any_on_waiting_task) { run_on_only_worker(wait_through_wait_any); }

static void wait_for_chain_through_other_pool(void *unused) {
    bobbin_pool *other_pool = create_fixed_pool(1);
    struct spy *remote = create_dependent_spy(&submit_default_spy()->future);
    CHECK_FINISHES(submit_dependent_spy(submit_spy_to(other_pool, remote)->future), BOBBIN_OK);
    CHECK_NE(remote->thread, get_thread_id());
    remote = create_dependent_spy(&submit_default_spy()->future);
    CHECK_FINISHES(submit_spy_to(other_pool, remote), BOBBIN_OK);
    verify_and_free_pool(other_pool);
}

TEST(only_worker_waits_for_chain_that_passes_through_other_pool) {
    run_on_only_worker(wait_for_chain_through_other_pool);
}

static void complete_when_worker_is_blocked(void *pair) {
    wait_for_quiescence();
    complete_and_free_promise(*(struct promise_pair *)pair, BOBBIN_OK);
}

static void wait_for_chain_after_promise(void *unused) {
    struct promise_pair pair = create_promise();
    struct spy *tail = submit_dependent_spy(submit_dependent_spy(pair.future)->future);
    pthread_t thread = start_thread(complete_when_worker_is_blocked, &pair);
    CHECK_FINISHES(tail, BOBBIN_OK);
    join_thread(thread);
}

TEST(blocked_only_worker_runs_chain_that_becomes_ready_later) {
    run_on_only_worker(wait_for_chain_after_promise);
}

static void wait_for_dependent_of_delayed_task(void *unused) {
    CHECK_FINISHES(submit_dependent_spy(submit_delayed_spy(BOBBIN_MS(20))->future), BOBBIN_OK);
}

TEST(only_worker_waits_for_dependent_of_delayed_task) {
    run_on_only_worker(wait_for_dependent_of_delayed_task);
}

static void wait_with_timeout(void *unused) {
    struct spy *root = submit_default_spy();
    CHECK_STATUS(bobbin_future_wait(submit_dependent_spy(root->future)->future, BOBBIN_MS(5)),
                 BOBBIN_ERR_TIMEOUT);
    CHECK_EQ(root->run_count, 0);
}

TEST(timed_wait_runs_no_dependency) { run_on_only_worker(wait_with_timeout); }

static struct spy *successor;

static void wait_for_own_dependent(void *spy) {
    successor = submit_dependent_spy(((struct spy *)spy)->future);
    CHECK_STATUS(call_spy_wait(successor), BOBBIN_ERR_DEADLOCK);
}

static void wait_for_own_strand_successor(void *spy) {
    successor = submit_strand_spy(((struct spy *)spy)->options.strand);
    CHECK_STATUS(call_spy_wait(successor), BOBBIN_ERR_DEADLOCK);
}

TEST(wait_for_task_that_waits_for_caller_returns_deadlock) {
    pool = create_fixed_pool(1);
    bobbin_strand *strand = create_strand(1, BOBBIN_UNBOUNDED);
    const bobbin_task_fn actions[] = {wait_for_own_dependent, wait_for_own_strand_successor};
    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        struct spy *spy = start_blocked_spy(create_strand_spy(strand), actions[i]);
        latch_release(&latch, 1);
        CHECK_FINISHES(spy, BOBBIN_OK);
        CHECK_FINISHES(successor, BOBBIN_OK);
    }
    bobbin_strand_free(strand);
    verify_and_free_pool(pool);
}
