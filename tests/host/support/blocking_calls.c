#include "blocking_calls.h"

#include <unistd.h>

static bobbin_status wait_for_future(struct handles *handles, int64_t timeout_ns) {
    return bobbin_future_wait(handles->future, timeout_ns);
}

static bobbin_status wait_for_any_future(struct handles *handles, int64_t timeout_ns) {
    bobbin_future *futures[] = {handles->future, handles->future};
    size_t index;
    return bobbin_future_wait_any(futures, COUNT_OF(futures), timeout_ns, &index);
}

static bobbin_status wait_for_group(struct handles *handles, int64_t timeout_ns) {
    return bobbin_group_wait(handles->group, timeout_ns);
}

static bobbin_status wait_for_completion(struct handles *handles, int64_t timeout_ns) {
    void *arg;
    bobbin_status final_status;
    return bobbin_completions_next(handles->queue, timeout_ns, &arg, &final_status, NULL);
}

static bobbin_status wait_for_idle(struct handles *handles, int64_t timeout_ns) {
    return bobbin_pool_wait_idle(handles->pool, timeout_ns);
}

static bobbin_status wait_for_termination(struct handles *handles, int64_t timeout_ns) {
    CHECK_OK(bobbin_pool_shutdown(handles->pool));
    return bobbin_pool_await_termination(handles->pool, timeout_ns);
}

static bobbin_status wait_for_admission(struct handles *handles, int64_t timeout_ns) {
    bobbin_task_options options = make_default_options();
    options.rejection = BOBBIN_REJECT_ABORT;
    options.admit_timeout_ns = timeout_ns;
    return bobbin_submit(handles->pool, do_nothing, NULL, &options, NULL);
}

static bobbin_status wait_for_capacity(struct handles *handles, int64_t unused) {
    (void)unused;
    return bobbin_execute(handles->pool, do_nothing, NULL);
}

static bobbin_status wait_in_free(struct handles *handles, int64_t unused) {
    (void)unused;
    bobbin_pool_free(handles->pool);
    handles->pool = NULL;
    return bobbin_future_wait(handles->future, 0);
}

/* The caller's chunk returns only after a worker has blocked in the other chunk. */
static void block_worker_in_chunk(void *latch, size_t begin, size_t end) {
    CHECK_EQ(end - begin, 1);
    if (bobbin_worker_index() >= 0) latch_wait(latch);
    else latch_wait_for_arrivals(latch, 2);
}

static bobbin_status wait_for_loop(struct handles *handles, int64_t unused) {
    (void)unused;
    bobbin_pool *pool = create_fixed_pool(2);
    bobbin_status status =
        bobbin_parallel_for(pool, 0, 2, 1, block_worker_in_chunk, &handles->latch);
    verify_and_free_pool(pool);
    return status;
}

static void wait_for_second_arrival(void *latch) { latch_wait_for_arrivals(latch, 2); }

/* The left side returns only after a worker has blocked in the right side. */
static bobbin_status wait_for_join(struct handles *handles, int64_t unused) {
    (void)unused;
    bobbin_pool *pool = create_fixed_pool(2);
    bobbin_status status =
        bobbin_join(pool, wait_for_second_arrival, &handles->latch, latch_wait, &handles->latch);
    verify_and_free_pool(pool);
    return status;
}

const struct blocking_call BLOCKING_CALLS[] = {
    {"future_wait", wait_for_future, BOBBIN_ERR_TIMEOUT},
    {"future_wait_any", wait_for_any_future, BOBBIN_ERR_TIMEOUT},
    {"group_wait", wait_for_group, BOBBIN_ERR_TIMEOUT},
    {"completions_next", wait_for_completion, BOBBIN_ERR_TIMEOUT},
    {"pool_wait_idle", wait_for_idle, BOBBIN_ERR_TIMEOUT},
    {"pool_await_termination", wait_for_termination, BOBBIN_ERR_TIMEOUT},
    {"a timed submit", wait_for_admission, BOBBIN_ERR_FULL},
    {"a blocking submit", wait_for_capacity, BOBBIN_OK},
    {"pool_free", wait_in_free, BOBBIN_OK},
    {"parallel_for", wait_for_loop, BOBBIN_OK},
    {"join", wait_for_join, BOBBIN_OK},
    {0},
};

static void run_waiter(void *arg) {
    struct waiter *waiter = arg;
    waiter->thread_id = gettid();
    int64_t started_ns = now_ns();
    waiter->status = waiter->call->invoke(&waiter->handles, waiter->timeout_ns);
    waiter->waited_ns = now_ns() - started_ns;
    latch_wait(&waiter->returned);
    pthread_testcancel();
}

void start_waiter(struct waiter *waiter, const struct blocking_call *call, int64_t timeout_ns) {
    *waiter = (struct waiter){.call = call, .timeout_ns = timeout_ns};
    create_handles(&waiter->handles);
    waiter->thread = start_thread(run_waiter, waiter);
}

bool has_waiter_returned(struct waiter *waiter) { return waiter->returned.arrived.count > 0; }

void wait_for_waiter_to_block(struct waiter *waiter) {
    WAIT_UNTIL(waiter->thread_id && is_thread_sleeping(waiter->thread_id));
    if (has_waiter_returned(waiter))
        FAIL("%s returned %s early", waiter->call->name, bobbin_status_name(waiter->status));
}

void *finish_waiter(struct waiter *waiter, bobbin_status expected) {
    void *exit_value;
    latch_open(&waiter->handles.latch);
    latch_open(&waiter->returned);
    CHECK_EQ(pthread_join(waiter->thread, &exit_value), 0);
    if (!has_waiter_returned(waiter)) FAIL("%s never returned", waiter->call->name);
    check_status(__FILE__, __LINE__, waiter->call->name, waiter->status, expected);
    free_handles(&waiter->handles);
    return exit_value;
}
