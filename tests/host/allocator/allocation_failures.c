/* Fails each allocation in turn during scenarios that together make every call; check_exports.py
 * fails if one is missing. This is a separate program because it replaces the process's malloc. */
#include "failing_allocator.h"
#include "pools.h"

enum { BACKLOG_SIZE = 3000, FUTURE_COUNT = 100, LOOP_SIZE = 1000 };

static atomic_int accepted_count, run_count, expected_done_count, done_count;
static char payload[4 * KIB];

/* Returns whether `status` is BOBBIN_OK. An error must be caused by an injected failure. */
static bool check_result(const char *call, int line, bobbin_status status) {
    bool is_exhaustion = status == BOBBIN_ERR_NO_MEMORY || status == BOBBIN_ERR_THREAD;
    if (!is_exhaustion || !has_allocation_failed())
        check_status(__FILE__, line, call, status, BOBBIN_OK);
    char message[256];
    if (is_exhaustion) CHECK_GE(bobbin_format_last_error(message, sizeof message), 1);
    return status == BOBBIN_OK;
}

#define SUCCEEDS(call) check_result(#call, __LINE__, (call))

static void count_run(void *unused) {
    (void)unused;
    run_count++;
}

static void count_done(void *unused, bobbin_status final_status) {
    (void)unused, (void)final_status;
    done_count++;
}

/* Returns whether the pool accepted the task. */
static bool submit_task(bobbin_pool *pool, bobbin_task_fn fn, void *arg,
                        bobbin_task_options options, bobbin_future **future) {
    bool is_accepted = SUCCEEDS(bobbin_submit(pool, fn, arg, &options, future));
    if (future) CHECK_EQ(*future != NULL, is_accepted);
    accepted_count += is_accepted;
    expected_done_count += is_accepted && options.done;
    return is_accepted;
}

/* Checks that each accepted task finished once, and that no rejected task ran. */
static void verify_counts_and_free(bobbin_pool *pool) {
    CHECK_OK(bobbin_pool_shutdown(pool));
    CHECK_OK(bobbin_pool_await_termination(pool, BOBBIN_FOREVER));
    bobbin_stats stats;
    CHECK_OK(bobbin_pool_stats(pool, &stats, sizeof stats));
    CHECK_EQ(stats.submitted, accepted_count);
    CHECK_EQ(stats.completed + stats.failed, run_count);
    CHECK_EQ(done_count, expected_done_count);
    verify_and_free_pool(pool);
}

/* A task is discarded only if the pool cannot start any worker. */
static void check_task_succeeded(bobbin_status final_status) {
    if (final_status != BOBBIN_ERR_DISCARDED || !has_allocation_failed()) CHECK_OK(final_status);
}

static void use_configuration_calls(bobbin_pool *pool) {
    bobbin_config config;
    CHECK_OK(bobbin_pool_get_config(pool, &config, sizeof config));
    config.max_threads = 4;
    config.measure_latency = 1;
    SUCCEEDS(bobbin_pool_reconfigure(pool, &config));
    SUCCEEDS(bobbin_pool_prestart(pool));
    submit_task(pool, count_run, NULL, make_default_options(), NULL);
    CHECK_OK(bobbin_pool_wait_idle(pool, BOBBIN_FOREVER));

    config.core_threads = 8;
    CHECK_INVALID(bobbin_pool_reconfigure(pool, &config), "core_threads");
    char text[16 * KIB];
    bobbin_format_last_error(text, sizeof text);
    CHECK_CONTAINS(text, "core_threads (8)");

    bobbin_worker_info workers[4];
    size_t count;
    int64_t wait_ns, run_ns;
    SUCCEEDS(bobbin_pool_workers(pool, workers, sizeof *workers, COUNT_OF(workers), &count));
    if (get_config(pool).measure_latency)
        SUCCEEDS(bobbin_pool_latency(pool, 0.5, &wait_ns, &run_ns));
    if (SUCCEEDS(bobbin_pool_metrics(pool, text, sizeof text, &count)))
        CHECK_CONTAINS(text, "# TYPE");
    SUCCEEDS(bobbin_format_metrics(&pool, 1, text, sizeof text, &count));
}

static void use_trace(bobbin_pool *pool) {
    if (!SUCCEEDS(bobbin_pool_start_trace(pool, 100))) return;
    bobbin_task_options options = make_default_options();
    options.label = "label";
    bobbin_future *first;
    if (submit_task(pool, count_run, NULL, options, &first)) {
        options.dependencies = &first;
        options.dependency_count = 1;
        submit_task(pool, count_run, NULL, options, NULL);
        bobbin_future_free(first);
    }
    CHECK_OK(bobbin_pool_wait_idle(pool, BOBBIN_FOREVER));
    SUCCEEDS(bobbin_pool_write_trace(pool, "/dev/null"));
}

static void use_execute_calls(bobbin_pool *pool) {
    static void *args[BACKLOG_SIZE];
    accepted_count += SUCCEEDS(bobbin_execute(pool, count_run, NULL));
    CHECK_OK(bobbin_pool_pause(pool));
    for (size_t size = 8; size <= sizeof payload; size *= 2)
        accepted_count += SUCCEEDS(bobbin_execute_copy(pool, count_run, payload, size));
    size_t batch_count;
    SUCCEEDS(bobbin_execute_batch(pool, count_run, args, BACKLOG_SIZE, &batch_count));
    accepted_count += (int)batch_count;
    for (int i = 0; i < BACKLOG_SIZE; i++) {
        bobbin_status status = bobbin_try_submit(pool, count_run, NULL, NULL, NULL);
        accepted_count += status != BOBBIN_ERR_FULL && SUCCEEDS(status);
    }
    SUCCEEDS(bobbin_pool_resume(pool));
    CHECK_OK(bobbin_pool_wait_idle(pool, BOBBIN_FOREVER));
}

static void use_task_context_and_fail(void *unused) {
    count_run(unused);
    CHECK_GE(bobbin_worker_index(), 0);
    CHECK(!bobbin_worker_local() && !bobbin_task_context() && !bobbin_interrupted());
    CHECK_OK(bobbin_sleep(1000));
    bobbin_task_fail(7);
}

static void use_futures(bobbin_pool *pool) {
    bobbin_future *futures[FUTURE_COUNT];
    bobbin_task_options options;
    bobbin_task_options_init(&options, sizeof options);
    options.done = count_done;
    options.label = "label";
    size_t count = 0, index;
    for (int i = 0; i < FUTURE_COUNT; i++) {
        options.priority = i % 3;
        count += submit_task(pool, use_task_context_and_fail, payload, options, &futures[count]);
    }
    bobbin_status status =
        count ? bobbin_future_wait_any(futures, count, BOBBIN_FOREVER, &index) : BOBBIN_OK;
    if (status != BOBBIN_ERR_FAILED) SUCCEEDS(status);
    for (size_t i = 0; i < count; i++) {
        CHECK_STATUS(bobbin_future_wait(futures[i], BOBBIN_FOREVER), BOBBIN_ERR_FAILED);
        CHECK_EQ(bobbin_future_code(futures[i]), 7);
        CHECK(bobbin_future_arg(futures[i]) == payload);
        bobbin_future_free(futures[i]);
    }
}

static void use_groups(bobbin_pool *pool) {
    bobbin_task_options options = make_default_options();
    if (!SUCCEEDS(bobbin_group_new(&options.group))) return;
    for (int i = 0; i < FUTURE_COUNT; i++) submit_task(pool, count_run, NULL, options, NULL);
    check_task_succeeded(bobbin_group_wait(options.group, BOBBIN_FOREVER));
    bobbin_group_free(options.group);
}

static void use_completion_queue(bobbin_pool *pool) {
    bobbin_task_options options = make_default_options();
    int fd, count = 0;
    if (!SUCCEEDS(bobbin_completions_new(&options.completions))) return;
    SUCCEEDS(bobbin_completions_fd(options.completions, &fd));
    CHECK_STATUS(bobbin_completions_get_handle(options.completions, &(void *){NULL}), BOBBIN_ERR_INVALID);
    for (int i = 0; i < FUTURE_COUNT; i++)
        count += submit_task(pool, count_run, NULL, options, NULL);
    for (; count > 0; count--) {
        void *arg;
        bobbin_status final_status;
        CHECK_OK(bobbin_completions_next(options.completions, BOBBIN_FOREVER, &arg, &final_status,
                                         NULL));
        check_task_succeeded(final_status);
    }
    bobbin_completions_free(options.completions);
}

static void use_ordered_completion_queue(bobbin_pool *pool) {
    bobbin_task_options options = make_default_options();
    if (!SUCCEEDS(bobbin_completions_new_bounded(FUTURE_COUNT, BOBBIN_ORDER_SUBMIT,
                                                 &options.completions)))
        return;
    int count = 0;
    for (int i = 0; i < FUTURE_COUNT; i++)
        count += submit_task(pool, count_run, &payload[count], options, NULL);
    CHECK_OK(bobbin_completions_close(options.completions));
    for (int i = 0; i <= count; i++) {
        void *arg;
        bobbin_status final_status;
        CHECK_STATUS(
            bobbin_completions_next(options.completions, BOBBIN_FOREVER, &arg, &final_status, NULL),
            i < count ? BOBBIN_OK : BOBBIN_ERR_SHUTDOWN);
        CHECK(i == count || arg == &payload[i]);
    }
    bobbin_completions_free(options.completions);
}

static atomic_int freed_arg_count;

static void count_freed_arg(void *unused) {
    (void)unused;
    freed_arg_count++;
}

static void free_queue_with_unfinished_tasks(bobbin_pool *pool) {
    bobbin_task_options options = make_default_options();
    if (!SUCCEEDS(bobbin_completions_new(&options.completions))) return;
    int count = freed_arg_count = 0;
    CHECK_OK(bobbin_pool_pause(pool));
    for (int i = 0; i < 2; i++) count += submit_task(pool, count_run, &payload[i], options, NULL);
    bool is_registered = SUCCEEDS(bobbin_completions_free_with(options.completions, count_freed_arg));
    CHECK_EQ(freed_arg_count, 0);
    (void)SUCCEEDS(bobbin_pool_resume(pool));
    CHECK_OK(bobbin_pool_wait_idle(pool, BOBBIN_FOREVER));
    CHECK_EQ(freed_arg_count, is_registered ? count : 0);
}

/* A worker's wait for a waiting task fails if it cannot record that task's predecessors. */
static bool has_wait_failed(bobbin_status status) {
    return status == BOBBIN_ERR_NO_MEMORY && has_allocation_failed() && bobbin_worker_index() >= 0;
}

/* Submits tasks that each depend on a promise and on every earlier task, then finishes the promise,
 * which cannot report a failed allocation. */
static void run_dependency_graph(bobbin_pool *pool, bobbin_status promise_status) {
    bobbin_future *futures[FUTURE_COUNT / 4];
    bobbin_promise *promise;
    if (!SUCCEEDS(bobbin_promise_new(&promise, &futures[0]))) return;
    bobbin_task_options options = make_default_options();
    options.done = count_done;
    options.dependencies = futures;
    size_t count = 1;
    for (size_t i = 1; i < COUNT_OF(futures); i++) {
        expected_done_count +=
            SUCCEEDS(bobbin_future_add_callback(futures[count - 1], count_done, NULL));
        expected_done_count +=
            SUCCEEDS(bobbin_future_add_any_callback(futures, count, count_done, NULL));
        options.dependency_count = count;
        count += submit_task(pool, count_run, NULL, options, &futures[count]);
    }
    bobbin_promise *combined_promise;
    bobbin_future *combined_future;
    if (SUCCEEDS(
            bobbin_promise_new_with_inputs(futures, count, &combined_promise, &combined_future))) {
        bobbin_promise_free(combined_promise);
        CHECK_STATUS(wait_and_free(combined_future), BOBBIN_ERR_CANCELLED);
    }
    CHECK_OK(bobbin_promise_complete(promise, promise_status, 0));
    bobbin_promise_free(promise);
    while (--count > 0) {
        bobbin_status final_status = wait_and_free(futures[count]);
        if (has_wait_failed(final_status)) continue;
        if (promise_status != BOBBIN_OK) CHECK_STATUS(final_status, BOBBIN_ERR_CANCELLED);
        else if (final_status != BOBBIN_ERR_CANCELLED || !has_allocation_failed())
            check_task_succeeded(final_status);
    }
    bobbin_future_free(futures[0]);
}

static void use_dependencies(bobbin_pool *pool) {
    run_dependency_graph(pool, BOBBIN_OK);
    run_dependency_graph(pool, BOBBIN_ERR_FAILED);
}

static void use_strand(bobbin_pool *pool) {
    bobbin_task_options options = make_default_options();
    if (!SUCCEEDS(bobbin_strand_new(pool, 1, BOBBIN_UNBOUNDED, &options.strand))) return;
    for (int i = 0; i < FUTURE_COUNT; i++) {
        options.done = i % 2 ? count_done : NULL;
        submit_task(pool, count_run, NULL, options, NULL);
    }
    bobbin_future *last;
    if (submit_task(pool, count_run, NULL, options, &last)) {
        bobbin_status status = wait_and_free(last);
        if (!has_wait_failed(status)) check_task_succeeded(status);
    }
    bobbin_strand_free(options.strand);
}

static void compose_inside_task(void *pool) {
    count_run(NULL);
    use_dependencies(pool);
    use_strand(pool);
}

static void use_composition_on_worker(bobbin_pool *pool) {
    bobbin_future *future;
    if (submit_task(pool, compose_inside_task, pool, make_default_options(), &future))
        CHECK_OK(wait_and_free(future));
}

static void wait_inside_task(void *pool) {
    count_run(NULL);
    use_futures(pool);
    use_groups(pool);
    use_completion_queue(pool);
}

static void use_nested_waits(bobbin_pool *pool) {
    bobbin_future *future;
    if (submit_task(pool, wait_inside_task, pool, make_default_options(), &future))
        CHECK_OK(wait_and_free(future));
}

static void fail_on_third_run(void *periodic_run_count) {
    if (++*(int *)periodic_run_count < 3) return;
    count_run(NULL);
    bobbin_task_fail(1);
}

static void use_timers(bobbin_pool *pool) {
    bobbin_future *future;
    bobbin_task_options options = make_default_options();
    options.done = count_done;
    options.delay_ns = options.deadline_ns = BOBBIN_SECONDS(3600);
    for (int i = 0; i < FUTURE_COUNT; i++) submit_task(pool, count_run, NULL, options, NULL);
    if (submit_task(pool, count_run, NULL, options, &future)) {
        CHECK_OK(bobbin_future_cancel(future, 1));
        CHECK_STATUS(wait_and_free(future), BOBBIN_ERR_CANCELLED);
    }

    options.delay_ns = BOBBIN_MS(0.1);
    if (submit_task(pool, count_run, NULL, options, &future))
        check_task_succeeded(wait_and_free(future));

    options.period_ns = BOBBIN_MS(0.1);
    if (submit_task(pool, fail_on_third_run, &(int){0}, options, &future)) {
        bobbin_status final_status = wait_and_free(future);
        if (final_status != BOBBIN_ERR_FAILED) check_task_succeeded(final_status);
    }

    options.delay_ns = options.period_ns = 0;
    options.deadline_ns = BOBBIN_MS(0.1);
    CHECK_OK(bobbin_pool_pause(pool));
    if (submit_task(pool, count_run, NULL, options, &future))
        CHECK_STATUS(wait_and_free(future), BOBBIN_ERR_EXPIRED);
}

static void cancel_group_when_done(void *group, bobbin_status final_status) {
    count_done(NULL, final_status);
    CHECK_OK(bobbin_group_cancel(group, 1));
}

static void shut_down_when_done(void *pool, bobbin_status final_status) {
    count_done(NULL, final_status);
    CHECK_OK(bobbin_pool_shutdown_now(pool, NULL));
}

/* A cancel or shutdown has no way to report a failed allocation, so it must succeed. */
static void use_reentrant_cancellation(bobbin_pool *pool) {
    CHECK_OK(bobbin_pool_pause(pool));
    bobbin_task_options options = make_default_options();
    options.done = shut_down_when_done;
    for (int i = 0; i < FUTURE_COUNT; i++) submit_task(pool, count_run, pool, options, NULL);

    options.done = cancel_group_when_done;
    if (SUCCEEDS(bobbin_group_new(&options.group))) {
        int count = 0;
        for (int i = 0; i < FUTURE_COUNT; i++)
            count += submit_task(pool, count_run, options.group, options, NULL);
        CHECK_OK(bobbin_group_cancel(options.group, 0));
        CHECK_STATUS(bobbin_group_wait(options.group, 0), count ? BOBBIN_ERR_CANCELLED : BOBBIN_OK);
        bobbin_group_free(options.group);
    }
    CHECK_OK(bobbin_pool_shutdown_now(pool, NULL));
    CHECK_EQ(run_count, 0);
}

static void use_rejection_policies(bobbin_pool *pool) {
    const int32_t policies[] = {BOBBIN_REJECT_CALLER_RUNS, BOBBIN_REJECT_DISCARD,
                                BOBBIN_REJECT_DISCARD_OLDEST, BOBBIN_REJECT_BLOCK};
    bobbin_task_options options = make_default_options();
    options.done = count_done;
    options.copy_size = sizeof payload;
    CHECK_OK(bobbin_pool_pause(pool));
    for (size_t policy = 0; policy < COUNT_OF(policies); policy++) {
        options.rejection = policies[policy];
        if (options.rejection == BOBBIN_REJECT_BLOCK) SUCCEEDS(bobbin_pool_resume(pool));
        for (int i = 0; i < 8; i++) submit_task(pool, count_run, payload, options, NULL);
    }
}

static void (*current_operation)(bobbin_pool *);
static bobbin_config current_config;

static void run_operation_on_new_pool(void) {
    bobbin_pool *pool;
    if (!SUCCEEDS(bobbin_pool_new(&current_config, &pool))) return;
    current_operation(pool);
    verify_counts_and_free(pool);
}

static void check_operation(void (*operation)(bobbin_pool *), bobbin_config config) {
    current_operation = operation;
    current_config = config;
    fail_each_allocation(run_operation_on_new_pool);
}

static bobbin_config make_two_thread_config(void) {
    return make_sized_config(2, 2, BOBBIN_UNBOUNDED);
}

TEST(configuration_and_monitoring_calls_do_not_abort) {
    int32_t cpu = get_allowed_cpu(0);
    bobbin_config config;
    bobbin_config_init(&config, sizeof config);
    config.name = "a long pool name";
    config.cpus = &cpu;
    config.cpu_count = 1;
    check_operation(use_configuration_calls, config);
}

TEST(execute_calls_lose_no_task) { check_operation(use_execute_calls, make_default_config()); }

TEST(trace_loses_no_task) { check_operation(use_trace, make_two_thread_config()); }

TEST(futures_lose_no_task) { check_operation(use_futures, make_two_thread_config()); }

TEST(groups_lose_no_task) { check_operation(use_groups, make_two_thread_config()); }

TEST(completion_queue_loses_no_entry) {
    check_operation(use_completion_queue, make_two_thread_config());
}

TEST(ordered_completion_queue_loses_no_entry) {
    check_operation(use_ordered_completion_queue, make_two_thread_config());
}

TEST(freed_completion_queue_frees_every_arg_or_none) {
    check_operation(free_queue_with_unfinished_tasks, make_two_thread_config());
}

TEST(dependencies_lose_no_task_or_callback) {
    check_operation(use_dependencies, make_two_thread_config());
}

TEST(strand_loses_no_task) { check_operation(use_strand, make_two_thread_config()); }

TEST(only_worker_waits_for_dependents_and_strand) {
    check_operation(use_composition_on_worker, make_sized_config(1, 1, BOBBIN_UNBOUNDED));
}

TEST(nested_waits_return_under_both_inline_policies) {
    bobbin_config config = make_two_thread_config();
    check_operation(use_nested_waits, config);
    config.inline_policy = BOBBIN_INLINE_LAST_RESORT;
    check_operation(use_nested_waits, config);
}

TEST(timers_lose_no_task) { check_operation(use_timers, make_two_thread_config()); }

TEST(reentrant_cancellation_finishes_every_task) {
    check_operation(use_reentrant_cancellation, make_two_thread_config());
}

TEST(rejection_policies_lose_no_task) {
    check_operation(use_rejection_policies, make_sized_config(1, 2, 2));
}

/* Checks that a parallel call either covered all `expected_count` indices or ran nothing. */
static void check_index_count(bool succeeded, atomic_size_t *index_count, size_t expected_count) {
    CHECK_EQ(atomic_exchange(index_count, 0), succeeded ? expected_count : 0);
}

static void count_index(void *index_count) { count_indices(index_count, 0, 1); }

struct subtree {
    bobbin_pool *pool;
    int height;
    bool has_run;
};

/* Checks that each join in a tree calls both of its sides or neither. */
static void join_subtrees(void *arg) {
    struct subtree *subtree = arg;
    subtree->has_run = true;
    if (subtree->height == 0) return;
    struct subtree left = {subtree->pool, subtree->height - 1, false}, right = left;
    bool succeeded =
        SUCCEEDS(bobbin_join(subtree->pool, join_subtrees, &left, join_subtrees, &right));
    CHECK(left.has_run == succeeded && right.has_run == succeeded);
}

static void run_parallel_calls(void) {
    bobbin_config config = make_sized_config(3, 3, BOBBIN_UNBOUNDED);
    bobbin_pool *pool;
    if (!SUCCEEDS(bobbin_pool_new(&config, &pool))) return;
    atomic_size_t count = 0;
    void *args[] = {&count, &count, &count};
    check_index_count(SUCCEEDS(bobbin_parallel_for(pool, 0, LOOP_SIZE, 1, count_indices, &count)),
                      &count, LOOP_SIZE);
    check_index_count(SUCCEEDS(bobbin_parallel_each(pool, count_index, args, COUNT_OF(args), 1)),
                      &count, COUNT_OF(args));
    check_index_count(SUCCEEDS(bobbin_parallel_for_slots(pool, 0, LOOP_SIZE, 1, 2,
                                                         count_indices_with_slot, &count)),
                      &count, LOOP_SIZE);
    struct subtree tree = {pool, 8, false};
    join_subtrees(&tree);
    SUCCEEDS(bobbin_execute(pool, join_subtrees, &tree));
    CHECK_EQ(bobbin_pool_get_worker_index(pool), -1);
    bobbin_pool_free(pool);
}

TEST(parallel_calls_cover_all_or_none_of_their_range) { fail_each_allocation(run_parallel_calls); }

static void run_detached_pool(void) {
    CHECK_CONTAINS(bobbin_version(), ".");
    CHECK_STRING_EQ(bobbin_status_name(BOBBIN_OK), "BOBBIN_OK");
    CHECK(bobbin_last_error());
    bobbin_config config = make_two_thread_config();
    bobbin_pool *pool;
    if (!SUCCEEDS(bobbin_pool_new(&config, &pool))) return;
    bobbin_task_options options = make_default_options();
    options.done = count_done;
    for (int i = 0; i < 4; i++) {
        options.delay_ns = i % 2 ? BOBBIN_SECONDS(3600) : 0;
        submit_task(pool, count_run, NULL, options, NULL);
    }
    bobbin_pool_detach(pool);
    WAIT_UNTIL(done_count == expected_done_count);
}

TEST(detached_pool_finishes_every_task) { fail_each_allocation(run_detached_pool); }
