/* Calls every export with NULL, unknown enum values and extreme integers. check_exports.py fails if
 * an export is missing. */
#include <math.h>
#include <stddef.h>

#include "blocking_calls.h"

static const int32_t UNKNOWN_ENUM_VALUES[] = {INT32_MIN + 1, -1000, 1000, INT32_MAX};
static const int64_t NEGATIVE_DURATIONS[] = {INT64_MIN, INT64_MIN + 1, -1};
static const int64_t HUGE_DURATIONS[] = {INT64_MAX / 2 + 1, INT64_MAX - 1, INT64_MAX};

#define FOR_EACH(value, array) \
    for (__typeof__(&(array)[0]) value = (array); value < (array) + COUNT_OF(array); value++)

TEST(null_handles_are_invalid) {
    check_every_call_returns(&(struct handles){0}, BOBBIN_ERR_INVALID);
    CHECK_CONTAINS(bobbin_last_error(), "NULL");
}

TEST(null_functions_and_data_are_invalid) {
    bobbin_pool *pool = create_fixed_pool(1);
    void *args[1] = {0};
    CHECK_INVALID(bobbin_execute(pool, NULL, NULL), "NULL");
    CHECK_INVALID(bobbin_execute_copy(pool, NULL, args, 1), "NULL");
    CHECK_INVALID(bobbin_execute_copy(pool, do_nothing, NULL, 1), "NULL");
    CHECK_INVALID(bobbin_execute_batch(pool, NULL, args, 1, NULL), "NULL");
    CHECK_INVALID(bobbin_execute_batch(pool, do_nothing, NULL, 1, NULL), "NULL");
    CHECK_INVALID(bobbin_submit(pool, NULL, NULL, NULL, NULL), "NULL");
    CHECK_INVALID(bobbin_parallel_for(pool, 0, 1, 0, NULL, NULL), "NULL");
    CHECK_INVALID(bobbin_try_submit(pool, NULL, NULL, NULL, NULL), "NULL");
    CHECK_INVALID(bobbin_parallel_each(pool, NULL, args, 1, 0), "NULL");
    CHECK_INVALID(bobbin_parallel_each(pool, do_nothing, NULL, 1, 0), "NULL");
    CHECK_INVALID(bobbin_parallel_for_slots(pool, 0, 1, 0, 1, NULL, NULL), "NULL");
    atomic_int run_count = 0;
    CHECK_INVALID(bobbin_join(pool, NULL, NULL, increment_atomic, &run_count), "NULL");
    CHECK_INVALID(bobbin_join(pool, increment_atomic, &run_count, NULL, NULL), "NULL");
    CHECK_EQ(run_count, 0);
    CHECK_INVALID(bobbin_pool_reconfigure(pool, NULL), "NULL");
    bobbin_task_options options = make_default_options();
    options.copy_size = 1;
    CHECK_INVALID(bobbin_submit(pool, do_nothing, NULL, &options, NULL), "NULL");
    CHECK_EQ(get_stats(pool).submitted, 0);
    verify_and_free_pool(pool);
}

TEST(null_outputs_are_invalid) {
    struct handles handles;
    create_handles(&handles);
    latch_open(&handles.latch);
    bobbin_pool *pool = handles.pool;
    CHECK_OK(bobbin_pool_wait_idle(pool, BOBBIN_FOREVER));
    bobbin_worker_info worker;
    size_t count;
    void *arg;
    bobbin_status final_status;
    bobbin_config_init(NULL, sizeof(bobbin_config));
    bobbin_task_options_init(NULL, sizeof(bobbin_task_options));
    CHECK_INVALID(bobbin_pool_new(NULL, NULL), "NULL");
    CHECK_INVALID(bobbin_group_new(NULL), "NULL");
    CHECK_INVALID(bobbin_completions_new(NULL), "NULL");
    CHECK_INVALID(bobbin_completions_new_bounded(1, BOBBIN_ORDER_SUBMIT, NULL), "NULL");
    CHECK_INVALID(bobbin_strand_new(pool, 1, 1, NULL), "NULL");
    bobbin_promise *promise = handles.promise;
    bobbin_future *future = handles.future;
    CHECK_INVALID(bobbin_promise_new(&promise, NULL), "NULL");
    CHECK_INVALID(bobbin_promise_new(NULL, &future), "NULL");
    CHECK(!promise && !future);
    CHECK_INVALID(bobbin_promise_new_with_inputs(NULL, 1, &promise, &future), "futures is NULL");
    CHECK_INVALID(bobbin_promise_new_with_inputs(&(bobbin_future *){NULL}, 1, &promise, &future),
                  "NULL at an index");
    CHECK_INVALID(bobbin_completions_free_with(handles.queue, NULL), "free_arg");
    CHECK_INVALID(bobbin_pool_get_config(pool, NULL, sizeof(bobbin_config)), "NULL");
    CHECK_INVALID(bobbin_pool_stats(pool, NULL, sizeof(bobbin_stats)), "NULL");
    CHECK_INVALID(bobbin_pool_workers(pool, NULL, sizeof worker, 1, &count), "NULL");
    CHECK_INVALID(bobbin_pool_workers(pool, &worker, sizeof worker, 1, NULL), "NULL");
    CHECK_INVALID(bobbin_pool_latency(pool, 0.5, NULL, NULL), "NULL");
    CHECK_INVALID(bobbin_pool_metrics(pool, NULL, 1, &count), "NULL");
    CHECK_INVALID(bobbin_format_metrics(NULL, 1, NULL, 0, &count), "pools is NULL");
    CHECK_INVALID(bobbin_format_metrics(&pool, 1, NULL, 1, &count), "buffer is NULL");
    CHECK_INVALID(bobbin_format_metrics(&pool, 1, NULL, 0, NULL), "needed is NULL");
    CHECK_INVALID(bobbin_pool_start_trace(pool, 0), "max_event_count");
    CHECK_INVALID(bobbin_pool_write_trace(pool, NULL), "path is NULL");
    CHECK_INVALID(bobbin_completions_fd(handles.queue, NULL), "NULL");
    CHECK_INVALID(bobbin_completions_get_handle(handles.queue, NULL), "handle is NULL");
    CHECK_INVALID(bobbin_completions_get_handle(handles.queue, &arg), "only on Windows");
    CHECK_INVALID(bobbin_completions_next(handles.queue, 0, NULL, &final_status, NULL), "NULL");
    CHECK_INVALID(bobbin_completions_next(handles.queue, 0, &arg, NULL, NULL), "NULL");
    CHECK_OK(bobbin_completions_next(handles.queue, 0, &arg, &final_status, NULL));
    free_handles(&handles);
}

TEST(optional_pointers_may_be_null) {
    bobbin_pool *pool;
    CHECK_OK(bobbin_pool_new(NULL, &pool));
    CHECK_OK(bobbin_submit(pool, do_nothing, NULL, NULL, NULL));
    CHECK_OK(bobbin_execute_batch(pool, do_nothing, (void *[]){NULL}, 1, NULL));
    CHECK_OK(bobbin_pool_shutdown_now(pool, NULL));
    CHECK_EQ(get_stats(pool).submitted, 2);
    verify_and_free_pool(pool);
}

/* Checks that bobbin_pool_new and bobbin_pool_reconfigure both reject `config`, and that the error
 * message of bobbin_pool_new names `field`. */
static void check_config_is_invalid(bobbin_config config, const char *field) {
    bobbin_pool *existing_pool = create_pool(make_sized_config(1, 2, 3)), *pool = existing_pool;
    CHECK_INVALID(bobbin_pool_new(&config, &pool), field);
    CHECK(!pool);
    CHECK_STATUS(bobbin_pool_reconfigure(existing_pool, &config), BOBBIN_ERR_INVALID);
    CHECK_EQ(get_stats(existing_pool).max_threads, 2);
    verify_and_free_pool(existing_pool);
}

#define CHECK_SETTING_INVALID(field, value)                \
    do {                                                   \
        bobbin_config config = make_sized_config(1, 1, 1); \
        config.field = (value);                            \
        check_config_is_invalid(config, #field);           \
    } while (0)

TEST(unknown_setting_is_invalid_and_error_names_field) {
    FOR_EACH(enum_value, UNKNOWN_ENUM_VALUES) {
        CHECK_SETTING_INVALID(growth, *enum_value);
        CHECK_SETTING_INVALID(rejection, *enum_value);
        CHECK_SETTING_INVALID(wake_order, *enum_value);
        CHECK_SETTING_INVALID(allow_core_timeout, *enum_value);
        CHECK_SETTING_INVALID(measure_latency, *enum_value);
        CHECK_SETTING_INVALID(inherit_signals, *enum_value);
        CHECK_SETTING_INVALID(block_signals, *enum_value);
        CHECK_SETTING_INVALID(inline_policy, *enum_value);
        CHECK_SETTING_INVALID(nice, *enum_value);
        CHECK_SETTING_INVALID(reserved, *enum_value);
    }
}

TEST(out_of_range_setting_is_invalid_and_error_names_field) {
    const int32_t thread_counts[] = {INT32_MIN + 1, -1, 32768, 65537, INT32_MAX};
    FOR_EACH(count, thread_counts) {
        CHECK_SETTING_INVALID(core_threads, *count);
        CHECK_SETTING_INVALID(max_threads, *count);
    }
    FOR_EACH(duration, NEGATIVE_DURATIONS) {
        CHECK_SETTING_INVALID(keep_alive_ns, *duration);
        CHECK_SETTING_INVALID(spin_ns, *duration);
    }
    CHECK_SETTING_INVALID(max_threads, 0);
    CHECK_SETTING_INVALID(stack_size, SIZE_MAX);
}

TEST(out_of_range_cpus_are_invalid) {
    const int32_t invalid_cpus[] = {INT32_MIN, -1, 1 << 20, INT32_MAX};
    bobbin_config config = make_sized_config(1, 1, 1);
    config.cpu_count = 1;
    check_config_is_invalid(config, "cpus");
    FOR_EACH(cpu, invalid_cpus) {
        config.cpus = cpu;
        check_config_is_invalid(config, "cpus");
    }
    config.cpu_count = SIZE_MAX;
    check_config_is_invalid(config, "cpu");
}

TEST(maximum_settings_are_accepted) {
    const size_t capacities[] = {UINT32_MAX, UINT32_MAX + 1ULL, SIZE_MAX / 2 + 1, SIZE_MAX - 1};
    FOR_EACH(capacity, capacities) FOR_EACH(duration, HUGE_DURATIONS) {
        bobbin_config config = make_sized_config(1, 32767, *capacity);
        config.keep_alive_ns = config.spin_ns = *duration;
        config.allow_core_timeout = 1;
        bobbin_pool *pool = create_pool(config);
        for (int i = 0; i < 10; i++) CHECK_OK(bobbin_execute(pool, do_nothing, NULL));
        CHECK_OK(bobbin_pool_wait_idle(pool, *duration));
        CHECK_EQ(get_stats(pool).threads_started, 1);
        CHECK(get_config(pool).queue_capacity == *capacity);
        verify_and_free_pool(pool);
    }
}

static void check_options_are_invalid(bobbin_task_options options, const char *message_part) {
    bobbin_pool *pool = create_pool(make_sized_config(1, 1, 1));
    CHECK_INVALID(bobbin_submit(pool, do_nothing, &options, &options, NULL), message_part);
    CHECK_INVALID(bobbin_try_submit(pool, do_nothing, &options, &options, NULL), message_part);
    CHECK_EQ(get_stats(pool).submitted, 0);
    verify_and_free_pool(pool);
}

#define CHECK_OPTION_INVALID(field, value, message_part)      \
    do {                                                      \
        bobbin_task_options options = make_default_options(); \
        options.field = (value);                              \
        check_options_are_invalid(options, message_part);     \
    } while (0)

TEST(out_of_range_option_is_invalid_and_error_names_field) {
    FOR_EACH(enum_value, UNKNOWN_ENUM_VALUES) {
        CHECK_OPTION_INVALID(priority, *enum_value, "priority");
        CHECK_OPTION_INVALID(rejection, *enum_value, "rejection");
        CHECK_OPTION_INVALID(fixed_delay, *enum_value, "fixed_delay");
        CHECK_OPTION_INVALID(reserved, *enum_value, "reserved");
        CHECK_OPTION_INVALID(run_after_failure, *enum_value, "run_after_failure");
        CHECK_OPTION_INVALID(reserved2, *enum_value, "reserved");
    }
    FOR_EACH(duration, NEGATIVE_DURATIONS) CHECK_OPTION_INVALID(period_ns, *duration, "period_ns");
    CHECK_OPTION_INVALID(copy_size, 64 * KIB + 1, "64 KiB");
    CHECK_OPTION_INVALID(copy_size, SIZE_MAX, "64 KiB");
}

TEST(negative_delay_or_deadline_is_already_due) {
    bobbin_pool *pool = create_fixed_pool(1);
    FOR_EACH(duration, NEGATIVE_DURATIONS) {
        bobbin_task_options options = make_default_options();
        options.delay_ns = *duration;
        CHECK_OK(wait_and_free(submit_with_options(pool, do_nothing, NULL, options)));
        options.deadline_ns = *duration;
        CHECK_STATUS(wait_and_free(submit_with_options(pool, do_nothing, NULL, options)),
                     BOBBIN_ERR_EXPIRED);
    }
    verify_and_free_pool(pool);
}

TEST(huge_durations_do_not_overflow) {
    FOR_EACH(duration, HUGE_DURATIONS) {
        bobbin_pool *pool = create_fixed_pool(1);
        atomic_int run_count = 0;
        bobbin_task_options options = make_default_options();
        options.deadline_ns = *duration;
        CHECK_OK(wait_and_free(submit_with_options(pool, do_nothing, NULL, options)));
        options.delay_ns = *duration;
        bobbin_future *delayed = submit_with_options(pool, increment_atomic, &run_count, options);
        options = make_default_options();
        options.period_ns = *duration;
        bobbin_future *periodic = submit_with_options(pool, increment_atomic, &run_count, options);
        WAIT_UNTIL(run_count > 0);

        /* When this task finishes, the timer thread has processed every earlier due time. */
        options = make_default_options();
        options.delay_ns = BOBBIN_MS(1);
        CHECK_OK(wait_and_free(submit_with_options(pool, do_nothing, NULL, options)));
        verify_and_free_pool(pool);
        CHECK_STATUS(wait_and_free(delayed), BOBBIN_ERR_CANCELLED);
        CHECK_STATUS(wait_and_free(periodic), BOBBIN_ERR_CANCELLED);
        CHECK_EQ(run_count, 1);
    }
}

TEST(negative_timeout_polls_and_huge_timeout_blocks) {
    struct waiter waiter;
    for (const struct blocking_call *call = BLOCKING_CALLS; call->name; call++) {
        if (call->timeout_status == BOBBIN_OK) continue;
        FOR_EACH(duration, NEGATIVE_DURATIONS) {
            start_waiter(&waiter, call, *duration);
            latch_wait_for_arrivals(&waiter.returned, 1);
            finish_waiter(&waiter, call->timeout_status);
        }
        FOR_EACH(duration, HUGE_DURATIONS) {
            start_waiter(&waiter, call, *duration);
            wait_for_waiter_to_block(&waiter);
            finish_waiter(&waiter, BOBBIN_OK);
        }
    }
    FOR_EACH(duration, NEGATIVE_DURATIONS) CHECK_OK(bobbin_sleep(*duration));
}

TEST(invalid_interrupt_flag_cancels_nothing) {
    struct handles handles;
    create_handles(&handles);
    FOR_EACH(enum_value, UNKNOWN_ENUM_VALUES) {
        CHECK_INVALID(bobbin_future_cancel(handles.future, *enum_value), "interrupt");
        CHECK_INVALID(bobbin_group_cancel(handles.group, *enum_value), "interrupt");
    }
    latch_open(&handles.latch);
    CHECK_OK(bobbin_group_wait(handles.group, BOBBIN_FOREVER));
    free_handles(&handles);
}

static int32_t return_context_as_policy(void *enum_value, bobbin_task_fn fn, void *arg) {
    (void)fn, (void)arg;
    return *(const int32_t *)enum_value;
}

TEST(unknown_policy_from_on_reject_is_invalid) {
    FOR_EACH(enum_value, UNKNOWN_ENUM_VALUES) {
        struct latch latch = {0};
        bobbin_config config = make_sized_config(1, 1, 0);
        config.on_reject = return_context_as_policy;
        config.context = (void *)enum_value;
        bobbin_pool *pool = create_pool(config);
        block_workers(pool, &latch, 1);
        CHECK_INVALID(bobbin_execute(pool, do_nothing, NULL), "on_reject");
        latch_open(&latch);
        verify_and_free_pool(pool);
    }
}

TEST(oversized_input_is_invalid_and_not_read) {
    bobbin_pool *pool = create_fixed_pool(1);
    void *args[1] = {0};
    size_t accepted = 1;
    CHECK_INVALID(bobbin_execute_copy(pool, do_nothing, args, 64 * KIB + 1), "64 KiB");
    CHECK_INVALID(bobbin_execute_copy(pool, do_nothing, args, SIZE_MAX), "64 KiB");
    CHECK_INVALID(bobbin_execute_batch(pool, do_nothing, args, SIZE_MAX, &accepted), "count");
    CHECK_EQ(accepted, 0);
    CHECK_INVALID(bobbin_parallel_each(pool, do_nothing, args, SIZE_MAX, 0), "count");
    CHECK_EQ(get_stats(pool).submitted, 0);
    verify_and_free_pool(pool);
}

TEST(parallel_for_covers_ranges_up_to_size_max) {
    const struct {
        size_t begin, end, grain;
    } loops[] = {
        {SIZE_MAX, SIZE_MAX, 0},
        {SIZE_MAX - 1000, SIZE_MAX, 0},
        {SIZE_MAX - 1000, SIZE_MAX, 7},
        {5, 1000, SIZE_MAX},
        {0, SIZE_MAX, 0},
        {0, SIZE_MAX, SIZE_MAX},
        {0, SIZE_MAX, SIZE_MAX / 2 + 1},
        {1, SIZE_MAX, SIZE_MAX / 5},
    };
    bobbin_pool *pool = create_fixed_pool(3);
    FOR_EACH(loop, loops) {
        atomic_size_t index_count = 0;
        size_t begin = loop->begin, end = loop->end;
        CHECK_OK(bobbin_parallel_for(pool, begin, end, loop->grain, count_indices, &index_count));
        CHECK(index_count == end - begin);
        index_count = 0;
        CHECK_OK(bobbin_parallel_for_slots(pool, begin, end, loop->grain, INT32_MAX,
                                           count_indices_with_slot, &index_count));
        CHECK(index_count == end - begin);
    }
    CHECK_INVALID(bobbin_parallel_for(pool, SIZE_MAX, 0, 0, count_indices, NULL), "begin");
    verify_and_free_pool(pool);
}

TEST(non_positive_slot_count_and_reversed_range_are_invalid) {
    const int32_t slot_counts[] = {INT32_MIN, -1, 0};
    bobbin_pool *pool = create_fixed_pool(2);
    atomic_size_t index_count = 0;
    FOR_EACH(count, slot_counts) {
        CHECK_INVALID(bobbin_parallel_for_slots(pool, 0, 10, 0, *count, count_indices_with_slot,
                                                &index_count),
                      "slot_count");
    }
    CHECK_INVALID(
        bobbin_parallel_for_slots(pool, SIZE_MAX, 0, 0, 1, count_indices_with_slot, &index_count),
        "begin");
    CHECK_EQ(index_count, 0);
    verify_and_free_pool(pool);
}

TEST(invalid_wait_any_arguments_are_rejected_without_blocking) {
    struct handles handles;
    create_handles(&handles);
    bobbin_future *futures[] = {handles.future, NULL};
    size_t index;
    CHECK_INVALID(bobbin_future_wait_any(NULL, 1, BOBBIN_FOREVER, &index), "NULL");
    CHECK_INVALID(bobbin_future_wait_any(futures, 2, BOBBIN_FOREVER, &index), "NULL");
    CHECK_INVALID(bobbin_future_wait_any(futures, 1, BOBBIN_FOREVER, NULL), "NULL");
    CHECK_INVALID(bobbin_future_wait_any(futures, 0, BOBBIN_FOREVER, &index), "count");
    CHECK_INVALID(bobbin_future_wait_any(futures, SIZE_MAX, BOBBIN_FOREVER, &index), "count");
    latch_open(&handles.latch);
    free_handles(&handles);
}

TEST(invalid_composition_arguments_are_rejected) {
    struct handles handles;
    create_handles(&handles);
    bobbin_completions *queue;
    bobbin_strand *strand;
    CHECK_INVALID(bobbin_future_add_callback(handles.future, NULL, NULL), "NULL");
    CHECK_INVALID(bobbin_future_add_any_callback(&handles.future, 1, NULL, NULL), "NULL");
    CHECK_INVALID(bobbin_strand_new(handles.pool, INT32_MIN, 1, &strand), "max_concurrency");
    FOR_EACH(enum_value, UNKNOWN_ENUM_VALUES) {
        CHECK_INVALID(bobbin_promise_complete(handles.promise, *enum_value, 0), "ending");
        CHECK_INVALID(bobbin_completions_new_bounded(1, *enum_value, &queue), "order");
    }
    latch_open(&handles.latch);
    free_handles(&handles);
}

TEST(maximum_strand_and_completion_queue_limits_are_accepted) {
    const size_t capacities[] = {UINT32_MAX + 1ULL, SIZE_MAX / 2 + 1, SIZE_MAX - 1, SIZE_MAX};
    bobbin_pool *pool = create_fixed_pool(1);
    FOR_EACH(capacity, capacities) {
        bobbin_task_options options = make_default_options();
        CHECK_OK(bobbin_strand_new(pool, INT32_MAX, *capacity, &options.strand));
        CHECK_OK(
            bobbin_completions_new_bounded(*capacity, BOBBIN_ORDER_SUBMIT, &options.completions));
        for (int i = 0; i < 3; i++)
            CHECK_OK(wait_and_free(submit_with_options(pool, do_nothing, NULL, options)));
        bobbin_strand_free(options.strand);
        bobbin_completions_free(options.completions);
    }
    verify_and_free_pool(pool);
}

TEST(format_last_error_with_null_buffer_returns_length) {
    bobbin_config config = make_sized_config(8, 4, BOBBIN_UNBOUNDED);
    bobbin_pool *pool;
    CHECK_INVALID(bobbin_pool_new(&config, &pool), "core_threads");
    char message[256];
    size_t length = bobbin_format_last_error(message, sizeof message);
    CHECK_EQ(length, strlen(message));
    CHECK_EQ(bobbin_format_last_error(NULL, 0), length);
    CHECK_EQ(bobbin_format_last_error(NULL, sizeof message), length);
    CHECK_CONTAINS(bobbin_last_error(), "core_threads");
}

TEST(out_of_range_quantiles_are_invalid) {
    const double quantiles[] = {NAN, INFINITY, -INFINITY, -0.001, 1.001};
    bobbin_config config = make_default_config();
    config.measure_latency = 1;
    bobbin_pool *pool = create_pool(config);
    int64_t wait_ns, run_ns;
    FOR_EACH(quantile, quantiles) {
        CHECK_INVALID(bobbin_pool_latency(pool, *quantile, &wait_ns, &run_ns), "quantile");
    }
    verify_and_free_pool(pool);
}

static void fail_with_code(void *code) { bobbin_task_fail(*(const int32_t *)code); }

TEST(any_integer_is_valid_as_failure_code_and_for_status_name) {
    const int32_t codes[] = {INT32_MIN, -1000, 1, INT32_MAX};
    bobbin_pool *pool = create_fixed_pool(1);
    FOR_EACH(code, codes) {
        bobbin_future *future =
            submit_with_options(pool, fail_with_code, (void *)code, make_default_options());
        CHECK_STATUS(bobbin_future_wait(future, BOBBIN_FOREVER), BOBBIN_ERR_FAILED);
        CHECK_EQ(bobbin_future_code(future), *code);
        bobbin_future_free(future);
        CHECK_CONTAINS(bobbin_status_name(*code), "unknown");
    }
    verify_and_free_pool(pool);
}

TEST(task_context_calls_return_defaults_outside_a_task) {
    CHECK(bobbin_last_error());
    CHECK_CONTAINS(bobbin_version(), ".");
    bobbin_task_fail(1);
    CHECK_EQ(bobbin_interrupted(), 0);
    CHECK_EQ(bobbin_worker_index(), -1);
    CHECK(!bobbin_worker_local());
    CHECK(!bobbin_task_context());
    run_on_new_pool(make_default_config(), do_nothing, NULL);
}
