#include "smoke_test.h"

#include <sched.h>
#include <stdlib.h>

#include "pools.h"

enum { WORKER_COUNT = 3, JOB_COUNT = 100 };

struct job {
    int input, output, callback_count;
    bobbin_status final_status;
};

static struct job jobs[JOB_COUNT];

static struct job *init_job(int index) {
    jobs[index] = (struct job){.input = index};
    return &jobs[index];
}

static void compute_square(void *arg) {
    struct job *job = arg;
    job->output = job->input * job->input;
}

static void record_final_status(void *arg, bobbin_status final_status) {
    struct job *job = arg;
    job->final_status = final_status;
    job->callback_count++;
}

static void check_squares(void) {
    for (int i = 0; i < JOB_COUNT; i++) CHECK_EQ(jobs[i].output, i * i);
}

static void check_squares_when_idle(bobbin_pool *pool) {
    CHECK_OK(bobbin_pool_wait_idle(pool, BOBBIN_FOREVER));
    check_squares();
}

/* Returns a pool whose threads are running, so pthread_create adds no happens-before edge. */
static bobbin_pool *create_prestarted_pool(bobbin_config config) {
    bobbin_pool *pool = create_pool(config);
    CHECK_OK(bobbin_pool_prestart(pool));
    start_timer_thread(pool);
    return pool;
}

static void compute_square_from_copy(void *copy) { compute_square(*(struct job **)copy); }

static void check_execute_calls(bobbin_pool *pool) {
    for (int i = 0; i < JOB_COUNT; i++) CHECK_OK(bobbin_execute(pool, compute_square, init_job(i)));
    check_squares_when_idle(pool);

    for (int i = 0; i < JOB_COUNT; i++)
        if (bobbin_try_submit(pool, compute_square, init_job(i), NULL, NULL) != BOBBIN_OK)
            compute_square(&jobs[i]);
    check_squares_when_idle(pool);

    for (int i = 0; i < JOB_COUNT; i++) {
        struct job *data[JOB_COUNT] = {init_job(i)};
        CHECK_OK(bobbin_execute_copy(pool, compute_square_from_copy, data, (i + 1) * sizeof *data));
    }
    check_squares_when_idle(pool);

    void *args[JOB_COUNT];
    for (int i = 0; i < JOB_COUNT; i++) args[i] = init_job(i);
    CHECK_OK(bobbin_execute_batch(pool, compute_square, args, JOB_COUNT, NULL));
    check_squares_when_idle(pool);

    for (int i = 0; i < JOB_COUNT; i++) init_job(i);
    CHECK_OK(bobbin_parallel_each(pool, compute_square, args, JOB_COUNT, 1));
    check_squares();
}

static void fail_with_input(void *job) { bobbin_task_fail(((struct job *)job)->input); }

static void move_job(void *to, void *from) { *(struct job *)to = *(struct job *)from; }

static void check_futures(bobbin_pool *pool) {
    bobbin_task_options options = make_default_options();
    options.done = record_final_status;
    options.label = "square";
    for (int i = 0; i < JOB_COUNT; i++) {
        options.priority = i % 2 ? BOBBIN_PRIORITY_HIGH : BOBBIN_PRIORITY_LOW;
        CHECK_OK(wait_and_free(submit_with_options(pool, compute_square, init_job(i), options)));
        CHECK_EQ(jobs[i].output, i * i);
        CHECK_EQ(jobs[i].callback_count, 1);
    }

    bobbin_future *queued;
    options.done_arg = init_job(0);
    CHECK_OK(bobbin_try_submit(pool, do_nothing, NULL, &options, &queued));
    CHECK_OK(wait_and_free(queued));
    CHECK_EQ(jobs[0].callback_count, 1);

    options.done_arg = NULL;
    options.copy_size = sizeof(struct job);
    for (int i = 0; i < JOB_COUNT; i++) {
        bobbin_future *future = submit_with_options(pool, fail_with_input, init_job(i), options);
        CHECK_STATUS(bobbin_future_wait(future, BOBBIN_SECONDS(3600)), BOBBIN_ERR_FAILED);
        CHECK_EQ(bobbin_future_code(future), i);
        CHECK_EQ(((struct job *)bobbin_future_arg(future))->final_status, BOBBIN_ERR_FAILED);
        bobbin_future_free(future);
        bobbin_future_free(submit_with_options(pool, compute_square, &jobs[i], options));
    }

    /* Submits enough tasks to reuse task memory, with no wait that synchronizes the two uses. */
    options.relocate = move_job;
    for (int i = 0; i < 3000; i++)
        CHECK_OK(bobbin_submit(pool, compute_square, init_job(0), &options, NULL));
    CHECK_OK(bobbin_pool_wait_idle(pool, BOBBIN_FOREVER));
}

static void check_wait_any(bobbin_pool *pool) {
    bobbin_future *futures[JOB_COUNT];
    for (int i = 0; i < JOB_COUNT; i++)
        futures[i] = submit_with_options(pool, compute_square, init_job(i), make_default_options());
    for (size_t count = JOB_COUNT, index; count > 0; futures[index] = futures[--count]) {
        CHECK_OK(bobbin_future_wait_any(futures, count, BOBBIN_FOREVER, &index));
        struct job *job = bobbin_future_arg(futures[index]);
        CHECK_EQ(job->output, job->input * job->input);
        bobbin_future_free(futures[index]);
    }
}

static void increment_output(void *job) { ((struct job *)job)->output++; }

/* Only the dependency, or only the strand, orders each task's write after the previous one. */
static void check_dependencies_and_strand(bobbin_pool *pool) {
    bobbin_task_options dependent = make_default_options(), in_strand = make_default_options();
    bobbin_promise *promise;
    bobbin_future *previous;
    CHECK_OK(bobbin_promise_new(&promise, &previous));
    CHECK_OK(bobbin_strand_new(pool, 1, BOBBIN_UNBOUNDED, &in_strand.strand));
    dependent.dependencies = &previous;
    dependent.dependency_count = 1;
    init_job(1);
    for (int i = 0; i < JOB_COUNT; i++) {
        bobbin_future *next = submit_with_options(pool, increment_output, &jobs[0], dependent);
        bobbin_future_free(previous);
        previous = next;
        CHECK_OK(bobbin_submit(pool, increment_output, &jobs[1], &in_strand, NULL));
        if (i != JOB_COUNT / 2) continue;
        init_job(0);
        CHECK_OK(bobbin_promise_complete(promise, BOBBIN_OK, 0));
    }
    CHECK_OK(bobbin_future_add_callback(previous, record_final_status, init_job(2)));
    CHECK_OK(wait_and_free(previous));
    CHECK_EQ(jobs[0].output, JOB_COUNT);
    bobbin_promise_free(promise);
    bobbin_strand_free(in_strand.strand);
    CHECK_OK(bobbin_pool_wait_idle(pool, BOBBIN_FOREVER));
    CHECK_EQ(jobs[1].output, JOB_COUNT);
    CHECK_EQ(jobs[2].callback_count, 1);
}

static void check_ordered_completion_queue(bobbin_pool *pool) {
    bobbin_task_options options = make_default_options();
    CHECK_OK(bobbin_completions_new_bounded(JOB_COUNT, BOBBIN_ORDER_SUBMIT, &options.completions));
    for (int i = 0; i < JOB_COUNT; i++)
        CHECK_OK(bobbin_submit(pool, compute_square, init_job(i), &options, NULL));
    CHECK_OK(bobbin_completions_close(options.completions));
    for (int i = 0; i <= JOB_COUNT; i++) {
        void *job;
        bobbin_status final_status;
        CHECK_STATUS(
            bobbin_completions_next(options.completions, BOBBIN_FOREVER, &job, &final_status, NULL),
            i < JOB_COUNT ? BOBBIN_OK : BOBBIN_ERR_SHUTDOWN);
        if (i < JOB_COUNT) CHECK_EQ(((struct job *)job)->output, i * i);
    }
    bobbin_completions_free(options.completions);
}

struct fibonacci {
    bobbin_pool *pool;
    int n, value;
};

static void compute_fibonacci(void *arg) {
    struct fibonacci *call = arg;
    call->value = call->n;
    if (call->n < 2) return;
    struct fibonacci left = {call->pool, call->n - 1, 0}, right = {call->pool, call->n - 2, 0};
    bobbin_future *future =
        submit_with_options(call->pool, compute_fibonacci, &left, make_default_options());
    compute_fibonacci(&right);
    CHECK_OK(wait_and_free(future));
    call->value = left.value + right.value;
}

static void check_nested_waits(bobbin_pool *pool) {
    struct fibonacci call = {pool, 10, 0};
    CHECK_OK(submit_and_wait(pool, compute_fibonacci, &call));
    CHECK_EQ(call.value, 55);
}

static void check_groups(bobbin_pool *pool) {
    bobbin_task_options options = make_default_options();
    CHECK_OK(bobbin_group_new(&options.group));
    for (int i = 0; i < JOB_COUNT; i++)
        CHECK_OK(bobbin_submit(pool, compute_square, init_job(i), &options, NULL));
    CHECK_OK(bobbin_group_wait(options.group, BOBBIN_FOREVER));
    check_squares();

    options.done = record_final_status;
    for (int i = 0; i < JOB_COUNT; i++) {
        options.delay_ns = i % 2 ? BOBBIN_SECONDS(3600) : 0;
        CHECK_OK(bobbin_submit(pool, compute_square, init_job(i), &options, NULL));
    }
    CHECK_OK(bobbin_group_cancel(options.group, 1));
    CHECK_STATUS(bobbin_group_wait(options.group, BOBBIN_FOREVER), BOBBIN_ERR_CANCELLED);
    for (int i = 0; i < JOB_COUNT; i++) CHECK_EQ(jobs[i].callback_count, 1);
    bobbin_group_free(options.group);
}

static void check_completion_queue(bobbin_pool *pool) {
    bobbin_task_options options = make_default_options();
    int fd;
    CHECK_OK(bobbin_completions_new(&options.completions));
    CHECK_OK(bobbin_completions_fd(options.completions, &fd));
    for (int i = 0; i < JOB_COUNT; i++) {
        struct job *job = malloc(sizeof *job);
        job->input = i;
        CHECK_OK(bobbin_submit(pool, compute_square, job, &options, NULL));
    }
    for (int i = 0; i < JOB_COUNT; i++) {
        void *arg;
        bobbin_status final_status;
        CHECK_OK(bobbin_completions_next(options.completions, BOBBIN_FOREVER, &arg, &final_status,
                                         NULL));
        struct job *job = arg;
        CHECK_OK(final_status);
        CHECK_EQ(job->output, job->input * job->input);
        free(job);
    }
    CHECK_OK(bobbin_submit(pool, do_nothing, NULL, &options, NULL));
    bobbin_completions_free(options.completions);
}

static void compute_squares(void *unused, size_t begin, size_t end) {
    (void)unused;
    CHECK_OK(bobbin_sleep(1000)); /* lets the workers claim chunks */
    for (size_t i = begin; i < end; i++) compute_square(&jobs[i]);
}

static void check_parallel_for(bobbin_pool *pool) {
    for (int i = 0; i < JOB_COUNT; i++) init_job(i);
    CHECK_OK(bobbin_parallel_for(pool, 0, JOB_COUNT, 5, compute_squares, NULL));
    check_squares();
}

static void sum_squares_in_slot(void *sums, int32_t slot, size_t begin, size_t end) {
    compute_squares(NULL, begin, end);
    for (size_t i = begin; i < end; i++) ((int *)sums)[slot] += jobs[i].output;
}

static void check_parallel_for_slots(bobbin_pool *pool) {
    int sums[2] = {0};
    for (int i = 0; i < JOB_COUNT; i++) init_job(i);
    CHECK_OK(bobbin_parallel_for_slots(pool, 0, JOB_COUNT, 5, COUNT_OF(sums), sum_squares_in_slot,
                                       sums));
    CHECK_EQ(sums[0] + sums[1], (JOB_COUNT - 1) * JOB_COUNT * (2 * JOB_COUNT - 1) / 6);
}

struct stolen_side {
    bobbin_pool *pool;
    atomic_bool has_started;
};

/* The flag is relaxed, so only the join orders the right side's accesses to its job. */
static void wait_for_stolen_side(void *side) {
    while (!atomic_load_explicit(&((struct stolen_side *)side)->has_started, memory_order_relaxed))
        sched_yield();
}

static void run_stolen_side(void *arg) {
    struct stolen_side *side = arg;
    atomic_store_explicit(&side->has_started, true, memory_order_relaxed);
    CHECK_GE(bobbin_pool_get_worker_index(side->pool), 0);
    CHECK_EQ(count_leaves_with_join(side->pool, 4), 16);
    compute_square(&jobs[9]);
}

static void check_join(void *pool) {
    CHECK_EQ(count_leaves_with_join(pool, 8), 256);
    struct stolen_side side = {pool, false};
    init_job(9);
    CHECK_OK(bobbin_join(pool, wait_for_stolen_side, &side, run_stolen_side, &side));
    CHECK_EQ(jobs[9].output, 81);
    CHECK_STATUS(bobbin_join(pool, compute_square, init_job(2), fail_with_input, init_job(3)),
                 BOBBIN_ERR_FAILED);
    CHECK_EQ(jobs[2].output, 4);
}

static void fail_on_tenth_run(void *arg) {
    struct job *job = arg;
    if (++job->output == 10) bobbin_task_fail(1);
}

static void sleep_until_interrupted(void *started) {
    counter_add(started, 1);
    CHECK_STATUS(bobbin_sleep(BOBBIN_FOREVER), BOBBIN_ERR_INTERRUPTED);
    CHECK(bobbin_interrupted());
}

static void check_timers_and_interrupts(bobbin_pool *pool) {
    bobbin_task_options options = make_default_options();
    options.done = record_final_status;
    options.delay_ns = options.period_ns = BOBBIN_MS(0.1);
    for (options.fixed_delay = 0; options.fixed_delay <= 1; options.fixed_delay++) {
        bobbin_future *periodic =
            submit_with_options(pool, fail_on_tenth_run, init_job(0), options);
        CHECK_STATUS(wait_and_free(periodic), BOBBIN_ERR_FAILED);
        CHECK_EQ(jobs[0].output, 10);
    }

    options = make_default_options();
    options.done = record_final_status;
    options.deadline_ns = BOBBIN_MS(1);
    CHECK_OK(bobbin_pool_pause(pool));
    CHECK_STATUS(wait_and_free(submit_with_options(pool, compute_square, init_job(0), options)),
                 BOBBIN_ERR_EXPIRED);
    CHECK_EQ(jobs[0].final_status, BOBBIN_ERR_EXPIRED);
    CHECK_OK(bobbin_pool_resume(pool));

    struct counter started = {0};
    bobbin_future *future =
        submit_with_options(pool, sleep_until_interrupted, &started, make_default_options());
    counter_wait(&started, 1);
    CHECK_STATUS(bobbin_future_cancel(future, 1), BOBBIN_ERR_STARTED);
    CHECK_STATUS(wait_and_free(future), BOBBIN_ERR_INTERRUPTED);
}

static void check_monitoring(bobbin_pool *pool) {
    bobbin_worker_info workers[WORKER_COUNT];
    size_t count;
    int64_t wait_ns, run_ns;
    CHECK_OK(bobbin_pool_workers(pool, workers, sizeof *workers, WORKER_COUNT, &count));
    CHECK_EQ(count, WORKER_COUNT);
    CHECK_OK(bobbin_pool_latency(pool, 1, &wait_ns, &run_ns));
    CHECK_GE(run_ns, 1);
    char *text = malloc(64 * KIB);
    CHECK_OK(bobbin_pool_metrics(pool, text, 64 * KIB, &count));
    CHECK_CONTAINS(text, "smoke");
    free(text);
}

static void check_rejection_policies(void) {
    const int32_t policies[] = {BOBBIN_REJECT_CALLER_RUNS, BOBBIN_REJECT_BLOCK,
                                BOBBIN_REJECT_DISCARD, BOBBIN_REJECT_DISCARD_OLDEST};
    bobbin_pool *pool = create_prestarted_pool(make_sized_config(1, WORKER_COUNT, 2));
    bobbin_task_options options = make_default_options();
    options.done = record_final_status;
    for (size_t policy = 0; policy < COUNT_OF(policies); policy++) {
        bobbin_config config = get_config(pool);
        config.rejection = policies[policy];
        config.keep_alive_ns = 0;
        CHECK_OK(bobbin_pool_reconfigure(pool, &config));
        for (int i = 0; i < JOB_COUNT; i++)
            CHECK_OK(bobbin_submit(pool, compute_square, init_job(i), &options, NULL));
        CHECK_OK(bobbin_pool_wait_idle(pool, BOBBIN_FOREVER));
        for (int i = 0; i < JOB_COUNT; i++) {
            CHECK_EQ(jobs[i].callback_count, 1);
            CHECK_EQ(jobs[i].output, jobs[i].final_status == BOBBIN_OK ? i * i : 0);
        }
    }
    verify_and_free_pool(pool);
}

static void check_submit_order(void *arg) {
    int *next_index = bobbin_task_context();
    CHECK_EQ((*next_index)++, ((struct job *)arg)->input);
}

/* Tasks on a one-thread pool need no lock, even if its worker is repeatedly replaced. */
static void check_serial_pool(void) {
    int next_index = 0;
    bobbin_config config = make_sized_config(0, 1, BOBBIN_UNBOUNDED);
    config.keep_alive_ns = 0;
    config.context = &next_index;
    bobbin_pool *pool = create_pool(config);
    for (int i = 0; i < JOB_COUNT; i++) {
        CHECK_OK(bobbin_execute(pool, check_submit_order, init_job(i)));
        if (i % 10 == 0) CHECK_OK(bobbin_sleep(BOBBIN_MS(0.1)));
    }
    bobbin_pool_free(pool);
    CHECK_EQ(next_index, JOB_COUNT);
}

/* Each element of task_counts is owned by the worker that has that index. */
struct hook_state {
    int task_counts[WORKER_COUNT], total_task_count;
    pthread_t threads[WORKER_COUNT];
    atomic_int thread_count;
};

static void *get_worker_counter(void *hook_state, int32_t index) {
    return &((struct hook_state *)hook_state)->task_counts[index];
}

static void negate_worker_counter(void *hook_state, int32_t index, void *slot) {
    CHECK(slot == get_worker_counter(hook_state, index));
    *(int *)slot *= -1;
}

static void count_task_run(void *hook_state, bobbin_task_fn fn, void *arg) {
    (void)fn, (void)arg;
    CHECK(bobbin_worker_local() == get_worker_counter(hook_state, bobbin_worker_index()));
    ++*(int *)bobbin_worker_local();
}

static void record_status_in_hook(void *hook_state, bobbin_task_fn fn, void *job,
                                  bobbin_status final_status) {
    (void)hook_state, (void)fn;
    record_final_status(job, final_status);
}

static void sum_worker_counters(void *arg) {
    struct hook_state *hook_state = arg;
    for (int i = 0; i < WORKER_COUNT; i++)
        hook_state->total_task_count -= hook_state->task_counts[i];
}

static int32_t start_host_thread(void *arg, bobbin_task_fn run, void *worker) {
    struct hook_state *hook_state = arg;
    int slot = atomic_fetch_add_explicit(&hook_state->thread_count, 1, memory_order_relaxed);
    hook_state->threads[slot] = start_thread(run, worker);
    return 0;
}

static void check_hooks(bool uses_thread_factory) {
    struct hook_state hook_state = {0};
    bobbin_config config = make_sized_config(WORKER_COUNT, WORKER_COUNT, BOBBIN_UNBOUNDED);
    config.context = &hook_state;
    config.thread_factory = uses_thread_factory ? start_host_thread : NULL;
    config.on_thread_start = get_worker_counter;
    config.on_thread_stop = negate_worker_counter;
    config.before_task = count_task_run;
    config.after_task = config.on_unrun = record_status_in_hook;
    config.on_terminated = sum_worker_counters;
    bobbin_pool *pool = create_pool(config);
    for (int i = 0; i < JOB_COUNT; i++) CHECK_OK(bobbin_execute(pool, compute_square, init_job(i)));
    size_t unrun_count;
    CHECK_OK(bobbin_pool_shutdown_now(pool, &unrun_count));
    CHECK_OK(bobbin_pool_await_termination(pool, BOBBIN_FOREVER));
    CHECK_EQ(hook_state.total_task_count + unrun_count, JOB_COUNT);
    for (int i = 0; i < JOB_COUNT; i++) CHECK_EQ(jobs[i].callback_count, 1);
    for (int i = 0; i < hook_state.thread_count; i++) {
        int cancel_state;
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
        join_thread(hook_state.threads[i]);
        pthread_setcancelstate(cancel_state, NULL);
    }
    bobbin_pool_free(pool);
}

void run_smoke_test(void) {
    bobbin_config config = make_default_config();
    config.core_threads = WORKER_COUNT;
    config.name = "smoke";
    config.measure_latency = 1;
    bobbin_pool *pool = create_prestarted_pool(config);
    check_futures(pool);
    check_wait_any(pool);
    check_nested_waits(pool);
    check_groups(pool);
    check_completion_queue(pool);
    check_ordered_completion_queue(pool);
    check_dependencies_and_strand(pool);
    check_timers_and_interrupts(pool);
    check_parallel_for_slots(pool);
    check_join(pool);
    CHECK_OK(submit_and_wait(pool, check_join, pool));
    check_monitoring(pool);
    verify_and_free_pool(pool);

    pool = create_prestarted_pool(make_default_config());
    check_execute_calls(pool);
    check_parallel_for(pool);
    bobbin_pool_free(pool);

    config.inline_policy = BOBBIN_INLINE_LAST_RESORT;
    pool = create_prestarted_pool(config);
    check_nested_waits(pool);
    verify_and_free_pool(pool);

    check_rejection_policies();
    check_serial_pool();
    check_hooks(false);
    check_hooks(true);
}
