/* Shutdown of a pool whose tasks wait for dependencies or in a strand. */
#include "composition.h"

TEST(orderly_shutdown_runs_tasks_that_own_tasks_make_ready_then_cancels_the_rest) {
    pool = create_fixed_pool(1);
    struct promise_pair pair = create_promise();
    struct spy *root = start_blocked_spy(create_spy(), NULL);
    struct spy *child = submit_dependent_spy(root->future);
    struct spy *grandchild = submit_dependent_spy(child->future);
    struct spy *never_ready = submit_dependent_spy(pair.future);
    shut_down_pool(NULL);
    CHECK_STATUS(try_submit_spy(create_dependent_spy(&root->future)), BOBBIN_ERR_SHUTDOWN);
    CHECK_NOT_STARTED(child);
    CHECK_PENDING(never_ready);
    open_latch_and_free_pool();
    CHECK_FINISHED(child, BOBBIN_OK);
    CHECK_FINISHED(grandchild, BOBBIN_OK);
    CHECK_FINISHED(never_ready, BOBBIN_ERR_CANCELLED);
    complete_and_free_promise(pair, BOBBIN_OK);
}

static struct promise_pair completed_by_task;

static void complete_promise(void *unused) {
    complete_and_free_promise(completed_by_task, BOBBIN_OK);
}

TEST(orderly_shutdown_runs_dependent_of_promise_that_own_task_completes) {
    pool = create_fixed_pool(2);
    completed_by_task = create_promise();
    struct spy *dependent = submit_dependent_spy(completed_by_task.future);
    start_blocked_spy(create_spy(), complete_promise);
    shut_down_pool(NULL);
    wait_for_quiescence();
    open_latch_and_free_pool();
    CHECK_FINISHED(dependent, BOBBIN_OK);
}

TEST(orderly_shutdown_of_idle_pool_cancels_waiting_tasks_and_terminates) {
    for (int has_worker = 0; has_worker <= 1; has_worker++) {
        pool = create_fixed_pool(1);
        if (has_worker) CHECK_OK(bobbin_pool_prestart(pool));
        struct promise_pair pair = create_promise();
        struct spy *dependent = submit_dependent_spy(pair.future);
        shut_down_pool(NULL);
        CHECK_OK(call_await_termination(pool));
        CHECK_FINISHED(dependent, BOBBIN_ERR_CANCELLED);
        CHECK_STAT(cancelled, 1);
        complete_and_free_promise(pair, BOBBIN_OK);
        verify_and_free_pool(pool);
    }
}

TEST(free_cancels_dependent_of_other_pool_without_waiting_for_it) {
    start_busy_pool();
    struct spy *dependency = submit_default_spy();
    bobbin_pool *other_pool = create_fixed_pool(1);
    struct spy *dependent = submit_spy_to(other_pool, create_dependent_spy(&dependency->future));
    bobbin_pool_free(other_pool);
    CHECK_FINISHED(dependent, BOBBIN_ERR_CANCELLED);
    open_latch_and_free_pool();
    CHECK_FINISHED(dependency, BOBBIN_OK);
}

TEST(detach_runs_chain_and_cancels_dependent_of_pending_promise) {
    pool = create_fixed_pool(1);
    struct promise_pair pair = create_promise();
    struct spy *child = submit_dependent_spy(start_blocked_spy(create_spy(), NULL)->future);
    struct spy *never_ready = submit_dependent_spy(pair.future);
    bobbin_pool_detach(pool);
    latch_open(&latch);
    CHECK_FINISHES(child, BOBBIN_OK);
    CHECK_FINISHES(never_ready, BOBBIN_ERR_CANCELLED);
    complete_and_free_promise(pair, BOBBIN_OK);
}

static atomic_int unrun_hook_count;

static void count_unrun(void *context, bobbin_task_fn fn, void *arg, bobbin_status final_status) {
    CHECK_STATUS(final_status, BOBBIN_ERR_CANCELLED);
    unrun_hook_count++;
}

TEST(shutdown_now_cancels_counts_and_returns_every_waiting_task) {
    bobbin_config config = make_sized_config(1, 1, BOBBIN_UNBOUNDED);
    config.on_unrun = count_unrun;
    pool = create_pool(config);
    bobbin_strand *strand = create_strand(1, BOBBIN_UNBOUNDED);
    struct spy *root = start_blocked_spy(create_strand_spy(strand), NULL);
    struct spy *spies[5] = {submit_default_spy()};
    spies[1] = submit_dependent_spy(spies[0]->future);
    spies[2] = create_dependent_spy(&root->future);
    spies[2]->options.run_after_failure = 1;
    submit_spy(spies[2]);
    spies[3] = submit_strand_spy(strand);
    spies[4] = submit_strand_spy(strand);
    size_t unrun_count;
    CHECK_OK(bobbin_pool_shutdown_now(pool, &unrun_count));
    for (size_t i = 0; i < COUNT_OF(spies); i++) CHECK_FINISHED(spies[i], BOBBIN_ERR_CANCELLED);
    CHECK_EQ(unrun_hook_count, COUNT_OF(spies));
    CHECK_EQ(unrun_count, COUNT_OF(spies));
    open_latch_and_free_pool();
    bobbin_strand_free(strand);
}

TEST(shutdown_now_releases_dependents_in_other_pool) {
    start_busy_pool();
    bobbin_pool *other_pool = create_fixed_pool(1);
    struct spy *dependency = submit_default_spy();
    struct spy *cancelled = submit_spy_to(other_pool, create_dependent_spy(&dependency->future));
    struct spy *cleanup = create_dependent_spy(&dependency->future);
    cleanup->options.run_after_failure = 1;
    submit_spy_to(other_pool, cleanup);
    shut_down_pool_now(NULL);
    CHECK_FINISHES(cancelled, BOBBIN_ERR_CANCELLED);
    CHECK_FINISHES(cleanup, BOBBIN_OK);
    verify_and_free_pool(other_pool);
    open_latch_and_free_pool();
}

TEST(orderly_shutdown_drains_strand_in_order_and_rejects_new_tasks) {
    pool = create_fixed_pool(2);
    bobbin_strand *strand = create_strand(1, BOBBIN_UNBOUNDED);
    start_blocked_spy(create_strand_spy(strand), NULL);
    struct spy *spies[5];
    for (size_t i = 0; i < COUNT_OF(spies); i++) spies[i] = submit_strand_spy(strand);
    shut_down_pool(NULL);
    CHECK_STATUS(try_submit_spy(create_strand_spy(strand)), BOBBIN_ERR_SHUTDOWN);
    open_latch_and_free_pool();
    for (size_t i = 0; i < COUNT_OF(spies); i++) {
        CHECK_FINISHED(spies[i], BOBBIN_OK);
        CHECK_EQ(spies[i]->run_order, i + 2);
    }
    bobbin_strand_free(strand);
}

TEST(shutdown_wakes_submit_that_is_blocked_on_full_strand) {
    pool = create_fixed_pool(1);
    bobbin_strand *strand = create_strand(1, 1);
    start_blocked_spy(create_strand_spy(strand), NULL);
    submit_strand_spy(strand);
    struct spy *blocked = create_strand_spy(strand);
    blocked->options.rejection = BOBBIN_REJECT_BLOCK;
    struct blocked_call *submitter = start_blocked_call(call_try_submit_spy, blocked);
    shut_down_pool(NULL);
    CHECK_STATUS(join_blocked_call(submitter), BOBBIN_ERR_SHUTDOWN);
    open_latch_and_free_pool();
    bobbin_strand_free(strand);
}

static void wait_for_cancelled_dependent(void *unused) {
    struct promise_pair pair = create_promise();
    struct spy *dependent = submit_dependent_spy(pair.future);
    latch_wait(&latch);
    CHECK_FINISHES(dependent, BOBBIN_ERR_CANCELLED);
    complete_and_free_promise(pair, BOBBIN_OK);
}

TEST(shutdown_now_wakes_worker_that_waits_for_waiting_task) {
    pool = create_fixed_pool(1);
    submit_spy_with_action(wait_for_cancelled_dependent);
    latch_wait_for_arrivals(&latch, 1);
    latch_open(&latch);
    wait_for_quiescence();
    shut_down_pool_now(NULL);
    verify_and_free_pool(pool);
}
