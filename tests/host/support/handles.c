#include "handles.h"

void create_handles(struct handles *handles) {
    *handles = (struct handles){0};
    bobbin_config config = make_sized_config(1, 1, 1);
    config.rejection = BOBBIN_REJECT_BLOCK;
    config.measure_latency = 1;
    handles->pool = create_pool(config);
    CHECK_OK(bobbin_group_new(&handles->group));
    CHECK_OK(bobbin_completions_new(&handles->queue));
    CHECK_OK(bobbin_strand_new(handles->pool, 1, BOBBIN_UNBOUNDED, &handles->strand));
    bobbin_future *promise_future;
    CHECK_OK(bobbin_promise_new(&handles->promise, &promise_future));
    bobbin_future_free(promise_future);

    bobbin_task_options options = make_default_options();
    options.group = handles->group;
    handles->future = submit_with_options(handles->pool, latch_wait, &handles->latch, options);
    latch_wait_for_arrivals(&handles->latch, 1);
    options = make_default_options();
    options.completions = handles->queue;
    CHECK_OK(bobbin_submit(handles->pool, do_nothing, NULL, &options, NULL));
}

void free_handles(struct handles *handles) {
    bobbin_future_free(handles->future);
    bobbin_group_free(handles->group);
    bobbin_completions_free(handles->queue);
    bobbin_promise_free(handles->promise);
    bobbin_strand_free(handles->strand);
    bobbin_pool_free(handles->pool);
}

static void fail_if_run(void *unused) {
    (void)unused;
    FAIL("a rejected task ran");
}

static void check_submits_return(bobbin_pool *pool, bobbin_status expected) {
    void *args[2] = {0};
    size_t accepted = 1;
    atomic_size_t index_count = 0;
    bobbin_future *future = (bobbin_future *)args;
    CHECK_STATUS(bobbin_execute(pool, fail_if_run, NULL), expected);
    CHECK_STATUS(bobbin_execute_copy(pool, fail_if_run, args, sizeof args), expected);
    CHECK_STATUS(bobbin_execute_batch(pool, fail_if_run, args, 2, &accepted), expected);
    CHECK_EQ(accepted, 0);
    CHECK_STATUS(bobbin_submit(pool, fail_if_run, NULL, NULL, &future), expected);
    CHECK(!future);
    CHECK_STATUS(bobbin_try_submit(pool, fail_if_run, NULL, NULL, &future), expected);
    CHECK_STATUS(bobbin_parallel_each(pool, fail_if_run, args, 2, 0), expected);
    CHECK_STATUS(bobbin_parallel_for(pool, 0, 10, 0, count_indices, &index_count), expected);
    CHECK_STATUS(
        bobbin_parallel_for_slots(pool, 0, 10, 0, 2, count_indices_with_slot, &index_count),
        expected);
    CHECK_STATUS(bobbin_join(pool, fail_if_run, NULL, fail_if_run, NULL), expected);
    CHECK_EQ(index_count, 0);
}

static void check_control_calls_return(bobbin_pool *pool, bobbin_status expected) {
    bobbin_config config = make_default_config();
    size_t unrun_count;
    CHECK_STATUS(bobbin_pool_wait_idle(pool, BOBBIN_FOREVER), expected);
    CHECK_STATUS(bobbin_pool_prestart(pool), expected);
    CHECK_STATUS(bobbin_pool_pause(pool), expected);
    CHECK_STATUS(bobbin_pool_resume(pool), expected);
    CHECK_STATUS(bobbin_pool_reconfigure(pool, &config), expected);
    CHECK_STATUS(bobbin_pool_shutdown(pool), expected);
    CHECK_STATUS(bobbin_pool_shutdown_now(pool, &unrun_count), expected);
    CHECK_STATUS(bobbin_pool_await_termination(pool, BOBBIN_FOREVER), expected);
}

static void check_queries_return(bobbin_pool *pool, bobbin_status expected) {
    bobbin_config config;
    bobbin_stats stats;
    bobbin_worker_info worker;
    size_t count;
    int64_t wait_ns, run_ns;
    char text[64];
    CHECK_EQ(bobbin_pool_get_worker_index(pool), -1);
    CHECK_STATUS(bobbin_pool_get_config(pool, &config, sizeof config), expected);
    CHECK_STATUS(bobbin_pool_stats(pool, &stats, sizeof stats), expected);
    CHECK_STATUS(bobbin_pool_workers(pool, &worker, sizeof worker, 1, &count), expected);
    CHECK_STATUS(bobbin_pool_latency(pool, 0.5, &wait_ns, &run_ns), expected);
    CHECK_STATUS(bobbin_pool_metrics(pool, text, sizeof text, &count), expected);
    CHECK_STATUS(bobbin_format_metrics(&pool, 1, text, sizeof text, &count), expected);
    CHECK_STATUS(bobbin_pool_start_trace(pool, 1), expected);
    CHECK_STATUS(bobbin_pool_write_trace(pool, "/dev/null"), expected);
}

static void fail_if_called(void *unused, bobbin_status final_status) {
    (void)unused;
    FAIL("a rejected callback was called with %s", bobbin_status_name(final_status));
}

static void check_composition_calls_return(struct handles *handles, bobbin_status expected) {
    bobbin_strand *strand = (bobbin_strand *)handles;
    CHECK_STATUS(bobbin_strand_new(handles->pool, 1, 1, &strand), expected);
    CHECK(!strand);
    CHECK_STATUS(bobbin_future_add_callback(handles->future, fail_if_called, NULL), expected);
    CHECK_STATUS(bobbin_future_add_any_callback(&handles->future, 1, fail_if_called, NULL),
                 expected);
    CHECK_STATUS(bobbin_promise_complete(handles->promise, BOBBIN_OK, 0), expected);
    CHECK_STATUS(bobbin_completions_close(handles->queue), expected);
    CHECK_STATUS(bobbin_completions_free_with(handles->queue, do_nothing), expected);
    bobbin_promise *promise;
    bobbin_future *future;
    CHECK_STATUS(bobbin_promise_new_with_inputs(&handles->future, 1, &promise, &future), expected);
}

void check_every_call_returns(struct handles *handles, bobbin_status expected) {
    check_submits_return(handles->pool, expected);
    check_control_calls_return(handles->pool, expected);
    check_queries_return(handles->pool, expected);
    check_composition_calls_return(handles, expected);

    void *arg;
    bobbin_status final_status;
    int fd;
    size_t index;
    CHECK_STATUS(bobbin_future_wait(handles->future, BOBBIN_FOREVER), expected);
    CHECK_STATUS(bobbin_future_wait_any(&handles->future, 1, BOBBIN_FOREVER, &index), expected);
    CHECK_STATUS(bobbin_future_cancel(handles->future, 1), expected);
    CHECK_EQ(bobbin_future_code(handles->future), 0);
    CHECK(!bobbin_future_arg(handles->future));
    CHECK_STATUS(bobbin_group_wait(handles->group, BOBBIN_FOREVER), expected);
    CHECK_STATUS(bobbin_group_cancel(handles->group, 1), expected);
    CHECK_STATUS(bobbin_completions_next(handles->queue, BOBBIN_FOREVER, &arg, &final_status, NULL),
                 expected);
    CHECK_STATUS(bobbin_completions_fd(handles->queue, &fd), expected);
    CHECK_STATUS(bobbin_completions_get_handle(handles->queue, &arg), expected);

    bobbin_pool_detach(handles->pool);
    free_handles(handles);
}
