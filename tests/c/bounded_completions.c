/* Bounded and submit-ordered completion queues, and bobbin_completions_close. */

#include "composition.h"

static bobbin_task_options options;

static void create_queue(size_t capacity, int32_t order) {
    options = make_default_options();
    CHECK_OK(bobbin_completions_new_bounded(capacity, order, &options.completions));
}

static void free_queue_and_pool(void) {
    bobbin_completions_free(options.completions);
    open_latch_and_free_pool();
}

static bobbin_status submit_entry(void *arg) {
    return bobbin_submit(pool, do_nothing, arg, &options, NULL);
}

static bobbin_status read_with_timeout(int64_t timeout_ns) {
    void *arg;
    bobbin_status final_status;
    return bobbin_completions_next(options.completions, timeout_ns, &arg, &final_status, NULL);
}

static bobbin_status call_next(void *unused) { return read_with_timeout(BOBBIN_FOREVER); }

static void expect_entry(void *expected_arg, bobbin_status expected_status) {
    void *arg;
    bobbin_status final_status;
    CHECK_OK(
        bobbin_completions_next(options.completions, BOBBIN_FOREVER, &arg, &final_status, NULL));
    CHECK(arg == expected_arg);
    CHECK_STATUS(final_status, expected_status);
}

static bool is_descriptor_readable(void) {
    return is_waitable_ready(get_queue_waitable(options.completions));
}

static char items[4];

/* Submits a task that blocks on `latch`, then runs a task for items[0] to completion. */
static void finish_second_task_first(int32_t order) {
    pool = create_fixed_pool(2);
    create_queue(4, order);
    bobbin_future *second;
    CHECK_OK(bobbin_submit(pool, latch_wait, &latch, &options, NULL));
    CHECK_OK(bobbin_submit(pool, fail_task, &items[0], &options, &second));
    CHECK_STATUS(bobbin_future_wait(second, BOBBIN_FOREVER), BOBBIN_ERR_FAILED);
    bobbin_future_free(second);
    wait_for_quiescence();
}

TEST(completion_order_delivers_first_finished_task) {
    finish_second_task_first(BOBBIN_ORDER_COMPLETION);
    expect_entry(&items[0], BOBBIN_ERR_FAILED);
    latch_open(&latch);
    expect_entry(&latch, BOBBIN_OK);
    free_queue_and_pool();
}

TEST(submit_order_withholds_entry_until_earlier_tasks_finish) {
    finish_second_task_first(BOBBIN_ORDER_SUBMIT);
    CHECK_STATUS(read_with_timeout(0), BOBBIN_ERR_TIMEOUT);
    CHECK(!is_descriptor_readable());
    latch_open(&latch);
    expect_entry(&latch, BOBBIN_OK);
    CHECK(is_descriptor_readable());
    expect_entry(&items[0], BOBBIN_ERR_FAILED);
    CHECK(!is_descriptor_readable());
    free_queue_and_pool();
}

TEST(one_completion_wakes_a_reader_for_each_entry_that_it_releases) {
    finish_second_task_first(BOBBIN_ORDER_SUBMIT);
    struct blocked_call *first = start_blocked_call(call_next, NULL);
    struct blocked_call *second = start_blocked_call(call_next, NULL);
    latch_open(&latch);
    CHECK_OK(join_blocked_call(first));
    CHECK_OK(join_blocked_call(second));
    free_queue_and_pool();
}

TEST(submit_order_includes_cancelled_task_and_skips_rejected_submit) {
    pool = create_pool(make_sized_config(1, 1, 2));
    block_workers(pool, &latch, 1);
    create_queue(3, BOBBIN_ORDER_SUBMIT);
    bobbin_future *cancelled;
    CHECK_OK(submit_entry(&items[0]));
    CHECK_OK(bobbin_submit(pool, do_nothing, &items[1], &options, &cancelled));
    for (int i = 0; i < 10; i++) CHECK_STATUS(submit_entry(&items[2]), BOBBIN_ERR_FULL);
    CHECK_OK(bobbin_future_cancel(cancelled, 0));
    bobbin_future_free(cancelled);
    CHECK_OK(submit_entry(&items[3]));
    latch_open(&latch);
    expect_entry(&items[0], BOBBIN_OK);
    expect_entry(&items[1], BOBBIN_ERR_CANCELLED);
    expect_entry(&items[3], BOBBIN_OK);
    CHECK_STATUS(read_with_timeout(0), BOBBIN_ERR_TIMEOUT);
    free_queue_and_pool();
}

TEST(submit_waits_for_reader_while_tasks_are_unfinished_or_unread) {
    for (int32_t order = BOBBIN_ORDER_COMPLETION; order <= BOBBIN_ORDER_SUBMIT; order++) {
        latch = (struct latch){0};
        start_busy_pool();
        create_queue(2, order);
        CHECK_OK(submit_entry(&items[0]));
        CHECK_OK(submit_entry(&items[1]));
        struct blocked_call *submitter = start_blocked_call(submit_entry, &items[2]);
        latch_open(&latch);
        wait_for_idle();
        CHECK(is_still_blocked(submitter));
        expect_entry(&items[0], BOBBIN_OK);
        CHECK_OK(join_blocked_call(submitter));
        expect_entry(&items[1], BOBBIN_OK);
        expect_entry(&items[2], BOBBIN_OK);
        free_queue_and_pool();
    }
}

/* Creates `pool`, and a queue whose only slot holds the unread entry items[0]. */
static void create_full_queue(void) {
    pool = create_fixed_pool(1);
    create_queue(1, BOBBIN_ORDER_SUBMIT);
    CHECK_OK(submit_entry(&items[0]));
    wait_for_idle();
}

TEST(admit_timeout_limits_wait_for_reader) {
    create_full_queue();
    options.admit_timeout_ns = BOBBIN_MS(10);
    CHECK_STATUS_AFTER(submit_entry(&items[1]), BOBBIN_ERR_FULL, BOBBIN_MS(10));
    CHECK_STAT(submitted, 1);
    expect_entry(&items[0], BOBBIN_OK);
    CHECK_OK(submit_entry(&items[2]));
    expect_entry(&items[2], BOBBIN_OK);
    free_queue_and_pool();
}

TEST(try_submit_does_not_wait_for_reader) {
    create_full_queue();
    CHECK_STATUS(bobbin_try_submit(pool, do_nothing, NULL, &options, NULL), BOBBIN_ERR_FULL);
    free_queue_and_pool();
}

TEST(pool_shutdown_wakes_submit_that_waits_for_reader) {
    create_full_queue();
    struct blocked_call *submitter = start_blocked_call(submit_entry, &items[1]);
    shut_down_pool(NULL);
    CHECK_STATUS(join_blocked_call(submitter), BOBBIN_ERR_SHUTDOWN);
    free_queue_and_pool();
}

TEST(close_rejects_blocked_and_later_submits) {
    create_full_queue();
    struct blocked_call *submitter = start_blocked_call(submit_entry, &items[1]);
    CHECK_OK(bobbin_completions_close(options.completions));
    CHECK_STATUS(join_blocked_call(submitter), BOBBIN_ERR_SHUTDOWN);
    expect_entry(&items[0], BOBBIN_OK);
    CHECK_STATUS(submit_entry(&items[2]), BOBBIN_ERR_SHUTDOWN);
    CHECK_OK(bobbin_completions_close(options.completions));
    CHECK_FINISHES(submit_default_spy(), BOBBIN_OK);
    free_queue_and_pool();
}

TEST(next_returns_shutdown_only_after_unfinished_tasks_are_read) {
    start_busy_pool();
    options = make_default_options();
    CHECK_OK(bobbin_completions_new(&options.completions));
    CHECK_OK(submit_entry(&items[0]));
    CHECK_OK(bobbin_completions_close(options.completions));
    CHECK_STATUS(read_with_timeout(0), BOBBIN_ERR_TIMEOUT);
    struct blocked_call *first = start_blocked_call(call_next, NULL);
    struct blocked_call *second = start_blocked_call(call_next, NULL);
    latch_open(&latch);
    bobbin_status statuses[] = {join_blocked_call(first), join_blocked_call(second)};
    CHECK_NE(statuses[0] == BOBBIN_OK, statuses[1] == BOBBIN_OK);
    CHECK_NE(statuses[0] == BOBBIN_ERR_SHUTDOWN, statuses[1] == BOBBIN_ERR_SHUTDOWN);
    CHECK_STATUS(read_with_timeout(0), BOBBIN_ERR_SHUTDOWN);
    free_queue_and_pool();
}

TEST(closing_empty_queue_wakes_reader_and_makes_descriptor_readable) {
    create_queue(BOBBIN_UNBOUNDED, BOBBIN_ORDER_SUBMIT);
    CHECK(!is_descriptor_readable());
    struct blocked_call *reader = start_blocked_call(call_next, NULL);
    CHECK_OK(bobbin_completions_close(options.completions));
    CHECK_STATUS(join_blocked_call(reader), BOBBIN_ERR_SHUTDOWN);
    CHECK(is_descriptor_readable());
    bobbin_completions_free(options.completions);
}

enum { PIPELINE_CAPACITY = 8, PIPELINE_LENGTH = 20000 };
static atomic_intptr_t read_count;

static void produce_and_close(void *unused) {
    for (intptr_t index = 0; index < PIPELINE_LENGTH; index++) {
        CHECK_OK(submit_entry((void *)index));
        /* The reader may have dequeued one entry that it has not yet counted. */
        CHECK_LE(index - read_count, PIPELINE_CAPACITY);
    }
    CHECK_OK(bobbin_completions_close(options.completions));
}

static void consume_pipeline(void) {
    for (; read_count < PIPELINE_LENGTH; read_count++) expect_entry((void *)read_count, BOBBIN_OK);
    CHECK_STATUS(call_next(NULL), BOBBIN_ERR_SHUTDOWN);
}

TEST(pipeline_keeps_submit_order_and_capacity) {
    pool = create_fixed_pool(4);
    create_queue(PIPELINE_CAPACITY, BOBBIN_ORDER_SUBMIT);
    pthread_t producer = start_thread(produce_and_close, NULL);
    consume_pipeline();
    join_thread(producer);
    free_queue_and_pool();
}

TEST(producer_on_only_worker_does_not_deadlock_pipeline) {
    pool = create_fixed_pool(1);
    create_queue(PIPELINE_CAPACITY, BOBBIN_ORDER_SUBMIT);
    CHECK_OK(bobbin_execute(pool, produce_and_close, NULL));
    consume_pipeline();
    wait_for_idle();
    free_queue_and_pool();
}
