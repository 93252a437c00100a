/* bobbin from C, through the shared library, with default settings unless a workload needs one. */
#include <bobbin.h>
#include <stdio.h>
#include <stdlib.h>

#include "implementation.h"

static _Alignas(128) bobbin_pool *pool;
static bobbin_task_options priority_options[3];
static bobbin_future **timers;
static size_t timer_count;

static void check_status(bobbin_status status) {
    if (status != BOBBIN_OK) fail("%s: %s", bobbin_status_name(status), bobbin_last_error());
}

static bobbin_task_options get_default_options(void) {
    bobbin_task_options options;
    bobbin_task_options_init(&options, sizeof options);
    return options;
}

static void before_task(void *context, bobbin_task_fn fn, void *arg) {
    (void)context, (void)fn, (void)arg;
    count_hook();
}

static void after_task(void *context, bobbin_task_fn fn, void *arg, bobbin_status ending) {
    (void)ending;
    before_task(context, fn, arg);
}

void print_version(void) { puts(bobbin_version()); }

uint32_t pool_get_features(void) { return UINT32_MAX; }

void pool_open(const struct pool_spec *spec) {
    bobbin_config config;
    bobbin_config_init(&config, sizeof config);
    config.max_threads = (int32_t)spec->workers;
    config.core_threads = spec->features & ELASTIC ? 0 : config.max_threads;
    if (spec->spin_ns) config.spin_ns = spec->spin_ns;
    if (spec->features & (BOUNDED | HAND_OFF)) {
        config.queue_capacity = spec->capacity;
        config.rejection = BOBBIN_REJECT_BLOCK;
    }
    if (spec->features & CALLER_RUNS) config.rejection = BOBBIN_REJECT_CALLER_RUNS;
    config.measure_latency = !!(spec->features & MEASURE_LATENCY);
    if (spec->features & HOOKS) {
        config.before_task = before_task;
        config.after_task = after_task;
    }
    if (spec->features & PRIORITIES) {
        priority_options[0] = priority_options[1] = priority_options[2] = get_default_options();
        priority_options[0].priority = BOBBIN_PRIORITY_LOW;
        priority_options[2].priority = BOBBIN_PRIORITY_HIGH;
    }
    check_status(bobbin_pool_new(&config, &pool));
    if (spec->features & TRACING) check_status(bobbin_pool_start_trace(pool, TRACE_EVENT_COUNT));
}

void pool_close(void) { bobbin_pool_free(pool); }

void pool_execute(task_fn fn, void *arg) { check_status(bobbin_execute(pool, fn, arg)); }

void pool_execute_with_priority(task_fn fn, void *arg, int32_t priority) {
    check_status(bobbin_submit(pool, fn, arg, &priority_options[priority + 1], NULL));
}

static void count_completion(void *arg, bobbin_status ending) {
    (void)arg, (void)ending;
    count_hook(), count_hook();
}

void pool_execute_with_option(task_fn fn, void *arg, int32_t option) {
    bobbin_task_options options = get_default_options();
    if (option == DEADLINE) options.deadline_ns = BOBBIN_SECONDS(3600);
    if (option == DONE_CALLBACK) options.done = count_completion;
    if (option == DELAY) options.delay_ns = get_timer_delay_ns((size_t)arg);
    check_status(bobbin_submit(pool, fn, arg, &options, NULL));
}

void pool_execute_copy(task_fn fn, const void *data, size_t size) {
    check_status(bobbin_execute_copy(pool, fn, data, size));
}

void pool_execute_batch(task_fn fn, void *const *args, size_t count) {
    check_status(bobbin_execute_batch(pool, fn, args, count, NULL));
}

struct call {
    value_fn fn;
    size_t value; /* input: the index; output: the result */
};

static void run_call(void *arg) {
    struct call *call = arg;
    call->value = call->fn(call->value);
}

/* Copies the call into the task, so that the future owns the result as it does in the peers. */
static bobbin_future *submit(value_fn fn, size_t index) {
    bobbin_task_options options = get_default_options();
    options.copy_size = sizeof(struct call);
    bobbin_future *future;
    check_status(bobbin_submit(pool, run_call, &(struct call){fn, index}, &options, &future));
    return future;
}

static size_t take_value(bobbin_future *future) {
    check_status(bobbin_future_wait(future, BOBBIN_FOREVER));
    size_t value = ((struct call *)bobbin_future_arg(future))->value;
    bobbin_future_free(future);
    return value;
}

size_t pool_call(value_fn fn, size_t index) { return take_value(submit(fn, index)); }

size_t pool_sum_futures(value_fn fn, size_t count) {
    bobbin_future **futures = allocate_array(count, sizeof *futures);
    size_t sum = 0;
    for (size_t i = 0; i < count; i++) futures[i] = submit(fn, i);
    for (size_t i = 0; i < count; i++) sum += take_value(futures[i]);
    free(futures);
    return sum;
}

static struct call *take_completion(bobbin_completions *queue) {
    void *call;
    bobbin_status status;
    check_status(bobbin_completions_next(queue, BOBBIN_FOREVER, &call, &status, NULL));
    return call;
}

/* Reuses each `struct call` for the next task once its result has been read. */
size_t pool_sum_completions(value_fn fn, size_t count, size_t window) {
    struct call *calls = allocate_array(window, sizeof *calls);
    bobbin_task_options options = get_default_options();
    check_status(bobbin_completions_new(&options.completions));
    size_t sum = 0;
    for (size_t i = 0; i < count + window; i++) {
        struct call *call = i < window ? &calls[i] : take_completion(options.completions);
        if (i >= window) sum += call->value;
        if (i >= count) continue;
        *call = (struct call){fn, i};
        check_status(bobbin_submit(pool, run_call, call, &options, NULL));
    }
    bobbin_completions_free(options.completions);
    free(calls);
    return sum;
}

size_t pool_fork_join(value_fn fn, size_t left, size_t right) {
    bobbin_future *future = submit(fn, left);
    size_t value = fn(right);
    return value + take_value(future);
}

void pool_run_group(task_fn fn, size_t count) {
    bobbin_task_options options = get_default_options();
    check_status(bobbin_group_new(&options.group));
    for (size_t i = 0; i < count; i++)
        check_status(bobbin_submit(pool, fn, (void *)i, &options, NULL));
    check_status(bobbin_group_wait(options.group, BOBBIN_FOREVER));
    bobbin_group_free(options.group);
}

void pool_run_burst(task_fn fn, size_t count) {
    for (size_t i = 0; i < count; i++) pool_execute(fn, (void *)i);
    check_status(bobbin_pool_wait_idle(pool, BOBBIN_FOREVER));
}

void pool_run_loop(range_fn body, size_t count, int32_t is_uneven) {
    (void)is_uneven;
    check_status(bobbin_parallel_for(pool, 0, count, 0, body, NULL));
}

void pool_set_timers(task_fn fn, size_t count) {
    bobbin_task_options options = get_default_options();
    timers = allocate_array(count, sizeof *timers);
    timer_count = count;
    for (size_t i = 0; i < count; i++) {
        options.delay_ns = get_timer_delay_ns(i);
        check_status(bobbin_submit(pool, fn, (void *)i, &options, &timers[i]));
    }
}

size_t pool_cancel_timers(void) {
    size_t cancelled = 0;
    for (size_t i = 0; i < timer_count; i++) {
        cancelled += bobbin_future_cancel(timers[i], 0) == BOBBIN_OK;
        bobbin_future_free(timers[i]);
    }
    free(timers);
    return cancelled;
}

void pool_enter(task_fn fn, void *arg) {
    bobbin_future *future;
    check_status(bobbin_submit(pool, fn, arg, NULL, &future));
    check_status(bobbin_future_wait(future, BOBBIN_FOREVER));
    bobbin_future_free(future);
}

void pool_join(task_fn left_fn, void *left_arg, task_fn right_fn, void *right_arg) {
    check_status(bobbin_join(pool, left_fn, left_arg, right_fn, right_arg));
}

void pool_run_graph(task_fn fn, const struct graph_node *nodes, size_t count) {
    bobbin_future **futures = allocate_array(count, sizeof *futures);
    bobbin_future *dependencies[MAX_DEPENDENCIES];
    bobbin_task_options options = get_default_options();
    options.dependencies = dependencies;
    for (size_t i = 0; i < count; i++) {
        options.dependency_count = nodes[i].dependency_count;
        for (size_t j = 0; j < nodes[i].dependency_count; j++)
            dependencies[j] = futures[nodes[i].dependencies[j]];
        check_status(bobbin_submit(pool, fn, (void *)i, &options, &futures[i]));
    }
    for (size_t i = 0; i < count; i++) {
        if (!nodes[i].has_dependents) check_status(bobbin_future_wait(futures[i], BOBBIN_FOREVER));
        bobbin_future_free(futures[i]);
    }
    free(futures);
}

static bobbin_strand **strands;
static size_t strand_count;
static bobbin_task_options strand_options; /* one thread submits to the strands */

void pool_create_strands(size_t count) {
    strands = allocate_array(count, sizeof *strands);
    strand_count = count;
    strand_options = get_default_options();
    for (size_t i = 0; i < count; i++)
        check_status(bobbin_strand_new(pool, 1, BOBBIN_UNBOUNDED, &strands[i]));
}

void pool_execute_in_strand(size_t strand, task_fn fn, void *arg) {
    strand_options.strand = strands[strand];
    check_status(bobbin_submit(pool, fn, arg, &strand_options, NULL));
}

void pool_free_strands(void) {
    for (size_t i = 0; i < strand_count; i++) bobbin_strand_free(strands[i]);
    free(strands);
}

void pool_run_pipeline(value_fn transform, task_fn consume, size_t count, size_t window) {
    struct call *calls = allocate_array(window, sizeof *calls);
    bobbin_task_options options = get_default_options();
    check_status(bobbin_completions_new_bounded(window, BOBBIN_ORDER_SUBMIT, &options.completions));
    for (size_t i = 0; i < count + window; i++) {
        if (i >= window) consume((void *)take_completion(options.completions)->value);
        if (i >= count) continue;
        calls[i % window] = (struct call){transform, i};
        check_status(bobbin_submit(pool, run_call, &calls[i % window], &options, NULL));
    }
    bobbin_completions_free(options.completions);
    free(calls);
}
