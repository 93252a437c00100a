/* Promises: futures that the application completes. */
#include "composition.h"

static bobbin_status call_future_wait(void *future) {
    return bobbin_future_wait(future, BOBBIN_FOREVER);
}

TEST(complete_wakes_waiter_with_status_and_code) {
    struct promise_pair pair = create_promise();
    CHECK_STATUS(bobbin_future_wait(pair.future, BOBBIN_MS(1)), BOBBIN_ERR_TIMEOUT);
    CHECK_EQ(bobbin_future_code(pair.future), 0);
    struct blocked_call *waiter = start_blocked_call(call_future_wait, pair.future);
    CHECK_OK(bobbin_promise_complete(pair.promise, BOBBIN_ERR_FAILED, -7));
    CHECK_STATUS(join_blocked_call(waiter), BOBBIN_ERR_FAILED);
    CHECK_EQ(bobbin_future_code(pair.future), -7);
    CHECK(bobbin_future_arg(pair.future) == NULL);
    bobbin_promise_free(pair.promise);
    bobbin_future_free(pair.future);
}

TEST(each_final_status_is_delivered_and_second_complete_changes_nothing) {
    const bobbin_status statuses[] = {BOBBIN_OK,
                                      BOBBIN_ERR_FAILED,
                                      BOBBIN_ERR_INTERRUPTED,
                                      BOBBIN_ERR_CANCELLED,
                                      BOBBIN_ERR_DISCARDED,
                                      BOBBIN_ERR_EXPIRED};
    for (size_t i = 0; i < COUNT_OF(statuses); i++) {
        struct promise_pair pair = create_promise();
        CHECK_OK(bobbin_promise_complete(pair.promise, statuses[i], 0));
        CHECK_STATUS(bobbin_promise_complete(pair.promise, BOBBIN_ERR_FAILED, 9),
                     BOBBIN_ERR_STARTED);
        CHECK_STATUS(bobbin_future_cancel(pair.future, 1), BOBBIN_ERR_STARTED);
        bobbin_promise_free(pair.promise);
        CHECK_STATUS(bobbin_future_wait(pair.future, 0), statuses[i]);
        CHECK_EQ(bobbin_future_code(pair.future), 0);
        bobbin_future_free(pair.future);
    }
}

TEST(complete_with_non_final_status_is_invalid_and_leaves_promise_pending) {
    struct promise_pair pair = create_promise();
    const bobbin_status statuses[] = {BOBBIN_ERR_TIMEOUT, BOBBIN_ERR_DEADLOCK, 1, INT32_MIN};
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        CHECK_INVALID(bobbin_promise_complete(pair.promise, statuses[i], 0), "ending");
    CHECK_STATUS(bobbin_future_wait(pair.future, 0), BOBBIN_ERR_TIMEOUT);
    complete_and_free_promise(pair, BOBBIN_OK);
}

TEST(freeing_pending_promise_cancels_future_and_dependents) {
    pool = create_fixed_pool(1);
    struct promise_pair pair = create_promise();
    struct spy *dependent = submit_dependent_spy(pair.future);
    struct blocked_call *waiter = start_blocked_call(call_future_wait, pair.future);
    bobbin_promise_free(pair.promise);
    CHECK_STATUS(join_blocked_call(waiter), BOBBIN_ERR_CANCELLED);
    CHECK_FINISHES(dependent, BOBBIN_ERR_CANCELLED);
    bobbin_future_free(pair.future);
    verify_and_free_pool(pool);
}

TEST(cancelling_future_makes_later_complete_fail) {
    struct promise_pair pair = create_promise();
    CHECK_OK(bobbin_future_cancel(pair.future, 0));
    CHECK_STATUS(bobbin_promise_complete(pair.promise, BOBBIN_OK, 0), BOBBIN_ERR_STARTED);
    CHECK_STATUS(bobbin_future_wait(pair.future, 0), BOBBIN_ERR_CANCELLED);
    bobbin_future_free(pair.future);
    bobbin_promise_free(pair.promise);
}

static void record_thread(void *thread, bobbin_status final_status) {
    *(int *)thread = get_thread_id();
}

TEST(complete_calls_callback_on_calling_thread_after_future_is_freed) {
    struct promise_pair pair = create_promise();
    int thread = 0;
    CHECK_OK(bobbin_future_add_callback(pair.future, record_thread, &thread));
    bobbin_future_free(pair.future);
    CHECK_EQ(thread, 0);
    CHECK_OK(bobbin_promise_complete(pair.promise, BOBBIN_OK, 0));
    CHECK_EQ(thread, get_thread_id());
    bobbin_promise_free(pair.promise);
}

static void free_both_handles(void *arg, bobbin_status final_status) {
    struct promise_pair *pair = arg;
    bobbin_promise_free(pair->promise);
    bobbin_future_free(pair->future);
}

TEST(callback_may_free_promise_that_is_being_completed) {
    struct promise_pair pair = create_promise();
    int threads[2] = {0};
    CHECK_OK(bobbin_future_add_callback(pair.future, record_thread, &threads[0]));
    CHECK_OK(bobbin_future_add_callback(pair.future, free_both_handles, &pair));
    CHECK_OK(bobbin_future_add_callback(pair.future, record_thread, &threads[1]));
    CHECK_OK(bobbin_promise_complete(pair.promise, BOBBIN_OK, 0));
    CHECK_EQ(threads[0], get_thread_id());
    CHECK_EQ(threads[1], get_thread_id());
}

static void complete_promise(void *promise) {
    CHECK_OK(bobbin_promise_complete(promise, BOBBIN_ERR_EXPIRED, 0));
}

TEST(wait_any_returns_index_and_status_of_completed_promise) {
    pool = create_fixed_pool(1);
    struct promise_pair pending = create_promise(), completed = create_promise();
    bobbin_future *futures[] = {pending.future, submit_delayed_spy(ONE_HOUR_NS)->future,
                                completed.future};
    size_t index;
    CHECK_STATUS(bobbin_future_wait_any(futures, 3, 0, &index), BOBBIN_ERR_TIMEOUT);
    CHECK_OK(bobbin_execute(pool, complete_promise, completed.promise));
    CHECK_STATUS(bobbin_future_wait_any(futures, 3, BOBBIN_FOREVER, &index), BOBBIN_ERR_EXPIRED);
    CHECK_EQ(index, 2);
    verify_and_free_pool(pool);
    complete_and_free_promise(pending, BOBBIN_OK);
    bobbin_promise_free(completed.promise);
    bobbin_future_free(completed.future);
}

static void wait_for_promise(void *future) { CHECK_OK(call_future_wait(future)); }

TEST(only_worker_waits_for_promise_that_another_thread_completes) {
    pool = create_fixed_pool(1);
    struct promise_pair pair = create_promise();
    CHECK_OK(bobbin_execute(pool, wait_for_promise, pair.future));
    wait_for_quiescence();
    CHECK_OK(bobbin_promise_complete(pair.promise, BOBBIN_OK, 0));
    verify_and_free_pool(pool);
    bobbin_promise_free(pair.promise);
    bobbin_future_free(pair.future);
}

enum { RACE_COUNT = 20000 };
static struct promise_pair raced_pairs[RACE_COUNT];
static bobbin_status complete_results[RACE_COUNT];

static void complete_raced_promises(void *unused) {
    for (int i = 0; i < RACE_COUNT; i++)
        complete_results[i] = bobbin_promise_complete(raced_pairs[i].promise, BOBBIN_ERR_FAILED, 1);
}

TEST(complete_racing_with_cancel_has_exactly_one_winner) {
    static bobbin_status cancel_results[RACE_COUNT];
    for (int i = 0; i < RACE_COUNT; i++) raced_pairs[i] = create_promise();
    pthread_t thread = start_thread(complete_raced_promises, NULL);
    for (int i = 0; i < RACE_COUNT; i++)
        cancel_results[i] = bobbin_future_cancel(raced_pairs[i].future, 0);
    join_thread(thread);
    for (int i = 0; i < RACE_COUNT; i++) {
        bool is_completed = complete_results[i] == BOBBIN_OK;
        CHECK_NE(is_completed, cancel_results[i] == BOBBIN_OK);
        CHECK_STATUS(bobbin_future_wait(raced_pairs[i].future, 0),
                     is_completed ? BOBBIN_ERR_FAILED : BOBBIN_ERR_CANCELLED);
        CHECK_EQ(bobbin_future_code(raced_pairs[i].future), is_completed);
        bobbin_promise_free(raced_pairs[i].promise);
        bobbin_future_free(raced_pairs[i].future);
    }
}
