/* bobbin_future_add_callback. */
#include "composition.h"

struct callback_record {
    bobbin_future *future;
    struct counter call_count;
    bobbin_status final_status;
    int32_t code;
    int thread;
};

static void record_callback(void *arg, bobbin_status final_status) {
    struct callback_record *record = arg;
    CHECK_STATUS(bobbin_future_wait(record->future, 0), final_status);
    CHECK_STATUS(bobbin_future_wait(record->future, BOBBIN_FOREVER), final_status);
    record->final_status = final_status;
    record->code = bobbin_future_code(record->future);
    record->thread = get_thread_id();
    counter_add(&record->call_count, 1);
}

static void add_recording_callback(struct callback_record *record, bobbin_future *future) {
    *record = (struct callback_record){.future = future};
    CHECK_OK(bobbin_future_add_callback(future, record_callback, record));
}

static void check_called_once(struct callback_record *record, bobbin_status expected) {
    CHECK_EQ(record->call_count.count, 1);
    CHECK_STATUS(record->final_status, expected);
}

TEST(callbacks_added_before_and_during_run_are_called_on_finishing_thread) {
    start_busy_pool();
    struct spy *spy = create_spy();
    spy->latch = &latch;
    spy->action = fail_task;
    submit_spy(spy);
    struct callback_record records[2];
    add_recording_callback(&records[0], spy->future);
    latch_release(&latch, 1);
    latch_wait_for_arrivals(&latch, 2);
    add_recording_callback(&records[1], spy->future);
    CHECK_EQ(records[0].call_count.count + records[1].call_count.count, 0);
    open_latch_and_free_pool();
    for (size_t i = 0; i < COUNT_OF(records); i++) {
        check_called_once(&records[i], BOBBIN_ERR_FAILED);
        CHECK_EQ(records[i].code, TASK_FAILURE_CODE);
        CHECK_EQ(records[i].thread, spy->thread);
    }
}

TEST(callback_on_finished_future_is_called_before_add_returns) {
    pool = create_fixed_pool(1);
    struct spy *spy = submit_default_spy();
    verify_and_free_pool(pool);
    struct callback_record record;
    add_recording_callback(&record, spy->future);
    check_called_once(&record, BOBBIN_OK);
    CHECK_EQ(record.thread, get_thread_id());
}

TEST(callback_of_cancelled_task_is_called_on_cancelling_thread) {
    start_busy_pool();
    struct callback_record cancelled, shut_down;
    add_recording_callback(&cancelled, submit_default_spy()->future);
    add_recording_callback(&shut_down, submit_default_spy()->future);
    CHECK_OK(bobbin_future_cancel(cancelled.future, 0));
    check_called_once(&cancelled, BOBBIN_ERR_CANCELLED);
    CHECK_EQ(cancelled.thread, get_thread_id());
    shut_down_pool_now(NULL);
    check_called_once(&shut_down, BOBBIN_ERR_CANCELLED);
    open_latch_and_free_pool();
}

TEST(callback_receives_expired_and_discarded_statuses) {
    bobbin_config config = make_sized_config(1, 1, 1);
    config.rejection = BOBBIN_REJECT_DISCARD_OLDEST;
    pool = create_pool(config);
    block_workers(pool, &latch, 1);
    struct callback_record discarded, expired;
    add_recording_callback(&discarded, submit_default_spy()->future);
    struct spy *expiring = create_spy();
    expiring->options.deadline_ns = BOBBIN_MS(20);
    add_recording_callback(&expired, submit_spy(expiring)->future);
    counter_wait(&expired.call_count, 1);
    open_latch_and_free_pool();
    check_called_once(&discarded, BOBBIN_ERR_DISCARDED);
    check_called_once(&expired, BOBBIN_ERR_EXPIRED);
}

static void fail_on_third_run(void *spy) {
    if (((struct spy *)spy)->run_count == 3) fail_task(NULL);
}

TEST(callback_of_periodic_task_is_called_once_after_last_run) {
    start_busy_pool();
    struct spy *spy = create_spy();
    spy->options.period_ns = BOBBIN_MS(1);
    spy->action = fail_on_third_run;
    struct callback_record record;
    add_recording_callback(&record, submit_spy(spy)->future);
    latch_open(&latch);
    counter_wait(&record.call_count, 1);
    CHECK_EQ(spy->run_count, 3);
    verify_and_free_pool(pool);
    check_called_once(&record, BOBBIN_ERR_FAILED);
}

static void count_callback(void *call_count, bobbin_status final_status) {
    increment_atomic(call_count);
}

TEST(any_callback_is_called_once_and_leaves_nothing_in_pending_future) {
    enum { ROUND_COUNT = 200000 };
    bobbin_promise *pending, *winner;
    bobbin_future *futures[2];
    atomic_int call_count = 0;
    CHECK_OK(bobbin_promise_new(&pending, &futures[0]));
    CHECK_STATUS(bobbin_future_add_any_callback(futures, 0, count_callback, &call_count),
                 BOBBIN_ERR_INVALID);
    int64_t initial_bytes = get_allocated_bytes();
    for (int round = 0; round < ROUND_COUNT; round++) {
        CHECK_OK(bobbin_promise_new(&winner, &futures[1]));
        if (round % 2) CHECK_OK(bobbin_promise_complete(winner, BOBBIN_OK, 0));
        CHECK_OK(bobbin_future_add_any_callback(futures, 2, count_callback, &call_count));
        CHECK_EQ(call_count, round + round % 2);
        bobbin_promise_free(winner);
        bobbin_future_free(futures[1]);
    }
    CHECK_LE(get_allocated_bytes() - initial_bytes, 1 << 20);
    bobbin_promise_free(pending);
    bobbin_future_free(futures[0]);
    CHECK_EQ(call_count, ROUND_COUNT);
}

TEST(callback_is_called_after_future_handle_is_freed) {
    start_busy_pool();
    bobbin_future *future;
    atomic_int call_count = 0;
    CHECK_OK(bobbin_submit(pool, do_nothing, NULL, NULL, &future));
    CHECK_OK(bobbin_future_add_callback(future, count_callback, &call_count));
    bobbin_future_free(future);
    open_latch_and_free_pool();
    CHECK_EQ(call_count, 1);
}

static void double_value(void *value) { *(int *)value *= 2; }

static atomic_int callback_result;

static void read_result_and_free_future(void *future, bobbin_status final_status) {
    callback_result = *(int *)bobbin_future_arg(future);
    bobbin_future_free(future);
}

TEST(callback_reads_copied_result_and_frees_own_future) {
    start_busy_pool();
    bobbin_task_options options = make_default_options();
    options.copy_size = sizeof(int);
    bobbin_future *future;
    CHECK_OK(bobbin_submit(pool, double_value, &(int){21}, &options, &future));
    CHECK_OK(bobbin_future_add_callback(future, read_result_and_free_future, future));
    open_latch_and_free_pool();
    CHECK_EQ(callback_result, 42);
}

static struct callback_record nested_record;

static void add_callback_and_submit(void *future, bobbin_status final_status) {
    add_recording_callback(&nested_record, future);
    CHECK_OK(bobbin_execute(pool, latch_wait, &latch));
}

TEST(callback_may_add_callback_and_submit) {
    start_busy_pool();
    bobbin_future *future = submit_default_spy()->future;
    CHECK_OK(bobbin_future_add_callback(future, add_callback_and_submit, future));
    latch_open(&latch);
    wait_for_idle();
    check_called_once(&nested_record, BOBBIN_OK);
    CHECK_EQ(latch.arrived.count, 2);
    verify_and_free_pool(pool);
}

static void block_in_callback(void *callback_latch, bobbin_status final_status) {
    latch_wait(callback_latch);
}

TEST(pool_is_not_idle_while_callback_runs) {
    start_busy_pool();
    static struct latch callback_latch;
    CHECK_OK(bobbin_future_add_callback(submit_default_spy()->future, block_in_callback,
                                        &callback_latch));
    latch_open(&latch);
    latch_wait_for_arrivals(&callback_latch, 1);
    CHECK_STATUS(bobbin_pool_wait_idle(pool, 0), BOBBIN_ERR_TIMEOUT);
    latch_open(&callback_latch);
    verify_and_free_pool(pool);
}

TEST(callbacks_racing_with_completion_are_each_called_once) {
    enum { ROUND_COUNT = 5000, CALLBACK_COUNT = 8 };
    static atomic_int call_counts[ROUND_COUNT];
    pool = create_fixed_pool(2);
    for (int round = 0; round < ROUND_COUNT; round++) {
        bobbin_future *future;
        CHECK_OK(bobbin_submit(pool, do_nothing, NULL, NULL, &future));
        for (int i = 0; i < CALLBACK_COUNT; i++)
            CHECK_OK(bobbin_future_add_callback(future, count_callback, &call_counts[round]));
        bobbin_future_free(future);
    }
    verify_and_free_pool(pool);
    for (int round = 0; round < ROUND_COUNT; round++) CHECK_EQ(call_counts[round], CALLBACK_COUNT);
}
