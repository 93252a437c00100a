/* Strands. */
#include "composition.h"

struct sequence {
    bobbin_strand *strand;
    /* Not atomic: the strand orders its tasks' writes. */
    int next_index;
    atomic_int running_count;
};

struct step {
    struct sequence *sequence;
    int index;
};

static void run_step(void *arg) {
    struct step *step = arg;
    CHECK_EQ(++step->sequence->running_count, 1);
    CHECK_EQ(step->sequence->next_index++, step->index);
    step->sequence->running_count--;
}

TEST(serial_strands_run_in_submit_order_without_overlap) {
    enum { STRAND_COUNT = 8, STEP_COUNT = 10000 };
    static struct sequence sequences[STRAND_COUNT];
    pool = create_pool(make_sized_config(4, 4, 2));
    for (int i = 0; i < STRAND_COUNT; i++) sequences[i].strand = create_strand(1, BOBBIN_UNBOUNDED);
    bobbin_task_options options = make_default_options();
    options.copy_size = sizeof(struct step);
    for (int index = 0; index < STEP_COUNT; index++) {
        for (int i = 0; i < STRAND_COUNT; i++) {
            options.strand = sequences[i].strand;
            struct step step = {&sequences[i], index};
            CHECK_OK(bobbin_submit(pool, run_step, &step, &options, NULL));
        }
    }
    wait_for_idle();
    for (int i = 0; i < STRAND_COUNT; i++) {
        CHECK_EQ(sequences[i].next_index, STEP_COUNT);
        bobbin_strand_free(sequences[i].strand);
    }
    verify_and_free_pool(pool);
}

TEST(max_concurrency_tasks_run_at_once_and_start_in_order) {
    enum { MAX_CONCURRENCY = 3 };
    pool = create_fixed_pool(8);
    bobbin_strand *strand = create_strand(MAX_CONCURRENCY, BOBBIN_UNBOUNDED);
    struct spy *spies[8];
    for (size_t i = 0; i < COUNT_OF(spies); i++) {
        spies[i] = create_strand_spy(strand);
        spies[i]->latch = &latch;
        submit_spy(spies[i]);
    }
    for (int next = MAX_CONCURRENCY; next < (int)COUNT_OF(spies); next++) {
        latch_wait_for_arrivals(&latch, next);
        CHECK_EQ(spies[next - 1]->run_count, 1);
        CHECK_NOT_STARTED(spies[next]);
        CHECK_STAT(active, MAX_CONCURRENCY);
        latch_release(&latch, 1);
    }
    open_latch_and_free_pool();
    bobbin_strand_free(strand);
}

TEST(priority_does_not_reorder_tasks_of_one_strand) {
    start_busy_pool();
    bobbin_strand *strand = create_strand(1, BOBBIN_UNBOUNDED);
    struct spy *low = create_strand_spy(strand), *high = create_strand_spy(strand);
    low->options.priority = BOBBIN_PRIORITY_LOW;
    high->options.priority = BOBBIN_PRIORITY_HIGH;
    submit_spy(low);
    submit_spy(high);
    open_latch_and_free_pool();
    CHECK_EQ(high->run_order, low->run_order + 1);
    bobbin_strand_free(strand);
}

TEST(waiting_tasks_use_no_thread_and_no_pool_capacity) {
    pool = create_pool(make_sized_config(2, 2, 1));
    bobbin_strand *strand = create_strand(1, BOBBIN_UNBOUNDED);
    start_blocked_spy(create_strand_spy(strand), NULL);
    struct spy *last;
    for (int i = 0; i < 10; i++) last = submit_strand_spy(strand);
    CHECK_STAT(queued, 0);
    CHECK_STATUS(bobbin_pool_wait_idle(pool, 0), BOBBIN_ERR_TIMEOUT);
    static struct latch other_latch;
    block_workers(pool, &other_latch, 1);
    CHECK_OK(bobbin_execute(pool, do_nothing, NULL));
    CHECK_STATUS(bobbin_execute(pool, do_nothing, NULL), BOBBIN_ERR_FULL);
    latch_open(&latch);
    CHECK_FINISHES(last, BOBBIN_OK);
    latch_open(&other_latch);
    verify_and_free_pool(pool);
    bobbin_strand_free(strand);
}

TEST(successor_runs_after_failure_cancel_expiry_and_thread_exit) {
    start_busy_pool();
    bobbin_strand *strand = create_strand(1, BOBBIN_UNBOUNDED);
    struct spy *head = submit_strand_spy(strand), *expiring = create_strand_spy(strand);
    expiring->options.deadline_ns = BOBBIN_MS(1);
    submit_spy(expiring);
    struct spy *failing = create_strand_spy(strand), *exiting = create_strand_spy(strand);
    failing->action = fail_task;
    exiting->action = exit_thread;
    submit_spy(failing);
    submit_spy(exiting);
    struct spy *last = submit_strand_spy(strand);
    CHECK_OK(bobbin_future_cancel(head->future, 0));
    CHECK_FINISHES(expiring, BOBBIN_ERR_EXPIRED);
    open_latch_and_free_pool();
    CHECK_FINISHED(failing, BOBBIN_ERR_FAILED);
    CHECK_FINISHED(exiting, BOBBIN_ERR_FAILED);
    CHECK_FINISHED(last, BOBBIN_OK);
    CHECK_EQ(last->run_order, 3);
    bobbin_strand_free(strand);
}

TEST(task_with_pending_dependency_delays_its_successors) {
    pool = create_fixed_pool(2);
    for (int is_failure = 0; is_failure <= 1; is_failure++) {
        struct promise_pair pair = create_promise();
        struct spy *head = create_dependent_spy(&pair.future);
        head->options.strand = create_strand(1, BOBBIN_UNBOUNDED);
        struct spy *successor = submit_strand_spy(submit_spy(head)->options.strand);
        bobbin_strand_free(head->options.strand);
        CHECK_NOT_STARTED(successor);
        complete_and_free_promise(pair, is_failure ? BOBBIN_ERR_FAILED : BOBBIN_OK);
        CHECK_FINISHES(successor, BOBBIN_OK);
        CHECK_FINISHED(head, is_failure ? BOBBIN_ERR_CANCELLED : BOBBIN_OK);
    }
    verify_and_free_pool(pool);
}

/* Creates `pool` with an idle worker and a strand in which one task runs and one waits. */
static bobbin_strand *start_full_strand(struct spy **waiting) {
    pool = create_fixed_pool(2);
    bobbin_strand *strand = create_strand(1, 1);
    start_blocked_spy(create_strand_spy(strand), NULL);
    *waiting = submit_strand_spy(strand);
    return strand;
}

static struct spy *create_spy_with_policy(bobbin_strand *strand, int32_t policy) {
    struct spy *spy = create_strand_spy(strand);
    spy->options.rejection = policy;
    return spy;
}

TEST(cancelling_waiting_task_releases_capacity_and_does_not_start_successor) {
    struct spy *waiting;
    bobbin_strand *strand = start_full_strand(&waiting);
    CHECK_OK(bobbin_future_cancel(waiting->future, 0));
    CHECK_FINISHED(waiting, BOBBIN_ERR_CANCELLED);
    struct spy *successor = submit_strand_spy(strand);
    CHECK_NOT_STARTED(successor);
    open_latch_and_free_pool();
    CHECK_FINISHED(successor, BOBBIN_OK);
    bobbin_strand_free(strand);
}

TEST(full_strand_returns_full_under_abort_retry_and_caller_runs) {
    struct spy *waiting;
    bobbin_strand *strand = start_full_strand(&waiting);
    const int32_t policies[] = {BOBBIN_AUTO, BOBBIN_REJECT_ABORT, BOBBIN_REJECT_RETRY,
                                BOBBIN_REJECT_CALLER_RUNS};
    for (size_t i = 0; i < COUNT_OF(policies); i++)
        CHECK_STATUS(try_submit_spy(create_spy_with_policy(strand, policies[i])), BOBBIN_ERR_FULL);
    CHECK_STAT(rejected, 3);
    CHECK_STAT(submitted, 2);
    struct spy *timed = create_strand_spy(strand);
    timed->options.admit_timeout_ns = BOBBIN_MS(10);
    CHECK_STATUS_AFTER(try_submit_spy(timed), BOBBIN_ERR_FULL, BOBBIN_MS(10));
    open_latch_and_free_pool();
    bobbin_strand_free(strand);
}

TEST(full_strand_applies_discard_policies_to_its_own_tasks) {
    struct spy *oldest;
    bobbin_strand *strand = start_full_strand(&oldest);
    CHECK_FINISHED(submit_spy(create_spy_with_policy(strand, BOBBIN_REJECT_DISCARD)),
                   BOBBIN_ERR_DISCARDED);
    CHECK_PENDING(oldest);
    struct spy *newest = submit_spy(create_spy_with_policy(strand, BOBBIN_REJECT_DISCARD_OLDEST));
    CHECK_FINISHED(oldest, BOBBIN_ERR_DISCARDED);
    CHECK_NOT_STARTED(newest);
    open_latch_and_free_pool();
    CHECK_FINISHED(newest, BOBBIN_OK);
    bobbin_strand_free(strand);
}

TEST(full_strand_inherits_pool_policy) {
    bobbin_config config = make_sized_config(1, 1, 100);
    config.rejection = BOBBIN_REJECT_DISCARD;
    pool = create_pool(config);
    bobbin_strand *strand = create_strand(1, 0);
    start_blocked_spy(create_strand_spy(strand), NULL);
    CHECK_FINISHED(submit_strand_spy(strand), BOBBIN_ERR_DISCARDED);
    open_latch_and_free_pool();
    bobbin_strand_free(strand);
}

TEST(overflow_exceeds_strand_capacity_and_keeps_order) {
    struct spy *waiting;
    bobbin_strand *strand = start_full_strand(&waiting);
    struct spy *extra = submit_spy(create_spy_with_policy(strand, BOBBIN_REJECT_OVERFLOW));
    CHECK_NOT_STARTED(extra);
    open_latch_and_free_pool();
    CHECK_EQ(extra->run_order, waiting->run_order + 1);
    bobbin_strand_free(strand);
}

TEST(blocking_submit_resumes_when_strand_advances) {
    struct spy *waiting;
    bobbin_strand *strand = start_full_strand(&waiting);
    struct spy *blocked = create_spy_with_policy(strand, BOBBIN_REJECT_BLOCK);
    struct blocked_call *submitter = start_blocked_call(call_try_submit_spy, blocked);
    latch_open(&latch);
    CHECK_OK(join_blocked_call(submitter));
    CHECK_FINISHES(blocked, BOBBIN_OK);
    CHECK_EQ(blocked->run_order, 3);
    verify_and_free_pool(pool);
    bobbin_strand_free(strand);
}

static void expect_blocking_submit_to_fail(void *strand) {
    CHECK_STATUS(try_submit_spy(create_spy_with_policy(strand, BOBBIN_REJECT_BLOCK)),
                 BOBBIN_ERR_FULL);
}

TEST(blocking_submit_on_worker_returns_full_instead_of_running_inline) {
    struct spy *waiting;
    bobbin_strand *strand = start_full_strand(&waiting);
    run_in_pool(expect_blocking_submit_to_fail, strand);
    open_latch_and_free_pool();
    bobbin_strand_free(strand);
}

TEST(free_neither_waits_nor_cancels) {
    struct spy *waiting;
    bobbin_strand_free(start_full_strand(&waiting));
    CHECK_NOT_STARTED(waiting);
    latch_open(&latch);
    CHECK_FINISHES(waiting, BOBBIN_OK);
    verify_and_free_pool(pool);
}

static atomic_bool should_stop;

static void resubmit_until_stopped(void *strand) {
    bobbin_task_options options = make_default_options();
    options.strand = strand;
    if (!should_stop) CHECK_OK(bobbin_submit(pool, resubmit_until_stopped, strand, &options, NULL));
}

TEST(busy_strand_does_not_starve_other_tasks_or_strands) {
    pool = create_fixed_pool(1);
    bobbin_strand *busy = create_strand(1, BOBBIN_UNBOUNDED), *other = create_strand(1, 1);
    for (int i = 0; i < 4; i++) resubmit_until_stopped(busy);
    for (int i = 0; i < 10; i++) {
        CHECK_FINISHES(submit_default_spy(), BOBBIN_OK);
        CHECK_FINISHES(submit_strand_spy(other), BOBBIN_OK);
    }
    should_stop = true;
    wait_for_idle();
    verify_and_free_pool(pool);
    bobbin_strand_free(busy);
    bobbin_strand_free(other);
}

static void block_in_done(void *unused, bobbin_status final_status) { latch_wait(&latch); }

TEST(successor_does_not_overlap_done_callback) {
    pool = create_fixed_pool(2);
    bobbin_task_options options = make_default_options();
    options.strand = create_strand(1, BOBBIN_UNBOUNDED);
    options.done = block_in_done;
    CHECK_OK(bobbin_submit(pool, do_nothing, NULL, &options, NULL));
    struct spy *successor = submit_strand_spy(options.strand);
    latch_wait_for_arrivals(&latch, 1);
    CHECK_NOT_STARTED(successor);
    open_latch_and_free_pool();
    bobbin_strand_free(options.strand);
}

TEST(paused_pool_does_not_advance_strand) {
    struct spy *waiting;
    bobbin_strand *strand = start_full_strand(&waiting);
    CHECK_OK(bobbin_pool_pause(pool));
    latch_open(&latch);
    CHECK_NOT_STARTED(waiting);
    CHECK_OK(bobbin_pool_resume(pool));
    CHECK_FINISHES(waiting, BOBBIN_OK);
    verify_and_free_pool(pool);
    bobbin_strand_free(strand);
}
