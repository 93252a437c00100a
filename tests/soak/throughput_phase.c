/* The throughput phase: small tasks at the maximum rate, each with a one-byte event counter. */
#include <sched.h>

#include "expected_counters.h"
#include "operations.h"

enum { TASKS_PER_PRODUCER = 1 << 20, MAX_BURST = 256 };

/* Each event adds its value to the task's counter. No sum of two events equals a single event. */
enum event { RAN = 1, DISCARDED = 4, CANCELLED = 16, REJECTED = 64 };

static struct producer {
    pthread_t thread;
    uint64_t random;
    size_t task_limit, submit_count;
    /* Written by tasks without a lock, which is safe only if they run serially. */
    atomic_uchar *last_run_counter;
} producers[MAX_CLIENTS];

static atomic_uchar event_counters[MAX_CLIENTS][TASKS_PER_PRODUCER];
static atomic_bool should_stop;
static atomic_int active_producer_count;
static bool checks_order;

static void record_event(atomic_uchar *counter, enum event event) {
    atomic_fetch_add_explicit(counter, event, memory_order_relaxed);
}

static void record_run(void *arg) {
    atomic_uchar *counter = arg;
    record_event(counter, RAN);
    if (!checks_order) return;
    struct producer *producer =
        &producers[((uintptr_t)counter - (uintptr_t)event_counters) / TASKS_PER_PRODUCER];
    if ((uintptr_t)counter <= (uintptr_t)producer->last_run_counter)
        FAIL("a pool of one thread ran a task after the one submitted %td later",
             producer->last_run_counter - counter);
    producer->last_run_counter = counter;
}

static void record_run_from_copy(void *copy) { record_run(*(void **)copy); }

void record_throughput_unrun(bobbin_task_fn fn, void *arg, bobbin_status final_status) {
    CHECK(fn == record_run || fn == record_run_from_copy);
    CHECK(final_status == BOBBIN_ERR_CANCELLED
              ? lifetime.shutdown_now_started
              : final_status == BOBBIN_ERR_DISCARDED &&
                    (lifetime.is_bounded || lifetime.starts_may_fail));
    record_event(fn == record_run ? arg : *(void **)arg,
                 final_status == BOBBIN_ERR_DISCARDED ? DISCARDED : CANCELLED);
}

enum submit_method { EXECUTE, TRY_FIRST, COPY, WITH_OPTIONS, BATCH };

static bobbin_status submit_one(atomic_uchar *counter, enum submit_method method) {
    if (method == COPY)
        return bobbin_execute_copy(lifetime.pool, record_run_from_copy, &counter, sizeof counter);
    if (method == WITH_OPTIONS) {
        bobbin_task_options options = make_default_options();
        options.label = TASK_LABEL;
        return bobbin_submit(lifetime.pool, record_run, counter, &options, NULL);
    }
    bobbin_status status = method == TRY_FIRST
                               ? bobbin_try_submit(lifetime.pool, record_run, counter, NULL, NULL)
                               : BOBBIN_ERR_FULL;
    return status == BOBBIN_ERR_FULL ? bobbin_execute(lifetime.pool, record_run, counter) : status;
}

/* Submits `count` tasks, and stops at the first rejection. */
static bobbin_status submit_burst(atomic_uchar *first, size_t count, enum submit_method method,
                                  size_t *accepted) {
    if (method == BATCH) {
        void *args[MAX_BURST];
        for (size_t i = 0; i < count; i++) args[i] = first + i;
        return bobbin_execute_batch(lifetime.pool, record_run, args, count, accepted);
    }
    for (*accepted = 0; *accepted < count; ++*accepted) {
        bobbin_status status = submit_one(first + *accepted, method);
        if (status != BOBBIN_OK) return status;
    }
    return BOBBIN_OK;
}

static void run_producer(void *arg) {
    struct producer *producer = arg;
    atomic_uchar *counters = event_counters[producer - producers];
    uint64_t *random = &producer->random;
    bobbin_status status = BOBBIN_OK;
    while (producer->submit_count + MAX_BURST <= producer->task_limit && !should_stop &&
           status != BOBBIN_ERR_SHUTDOWN) {
        enum submit_method method =
            random_chance(random, 3)
                ? WITH_OPTIONS
                : RANDOM_CHOICE(random, EXECUTE, EXECUTE, TRY_FIRST, COPY, BATCH);
        bool shutdown_returned = lifetime.shutdown_returned;
        size_t accepted;
        status = submit_burst(counters + producer->submit_count,
                              1 + (size_t)random_below(random, MAX_BURST), method, &accepted);
        record_submit(status, shutdown_returned, false);
        producer->submit_count += accepted;
        if (status != BOBBIN_OK) {
            record_event(counters + producer->submit_count++, REJECTED);
            sched_yield();
        }
        if (accepted) report_progress();
        if (random_chance(random, 1)) sleep_random(random);
    }
}

static void run_producer_thread(void *producer) {
    run_producer(producer);
    active_producer_count--;
}

static bobbin_status run_producer_task(struct task_record *record) {
    run_producer(record->user_data);
    return BOBBIN_OK;
}

/* With a small queue each task needs a wake-up, so the phase is shorter. */
static int64_t choose_duration_ns(uint64_t *random) {
    bool has_large_queue = get_config(lifetime.pool).queue_capacity >= 1000;
    return random_below(random, has_large_queue && !checks_order ? 150 : 8) * (int64_t)MILLISECOND;
}

static void start_producer_task(struct producer *producer, uint64_t *random) {
    struct task_record *record = create_record(run_producer_task, random);
    record->user_data = producer;
    bobbin_task_options options = make_default_options();
    options.rejection = BOBBIN_REJECT_ABORT;
    submit_task(record, options, NULL);
}

void run_throughput_phase(uint64_t *random, bool shuts_down_pool) {
    uint64_t timing_random = next_random(random);
    int count = (int)RANDOM_CHOICE(random, 1, 1, 2, MAX_CLIENTS - 1);
    for (int i = 0; i < MAX_CLIENTS; i++)
        producers[i] =
            (struct producer){.random = next_random(random),
                              .task_limit = (size_t)random_below(random, TASKS_PER_PRODUCER)};
    should_stop = false;
    active_producer_count = count;
    int64_t end_ns = now_ns() + choose_duration_ns(random) / (shuts_down_pool ? 4 : 1);
    if (!checks_order && random_chance(random, 25)) start_producer_task(&producers[count], random);
    for (int i = 0; i < count; i++)
        producers[i].thread = start_soak_thread(run_producer_thread, &producers[i]);

    bool makes_control_calls = !checks_order && random_chance(random, 60);
    while (active_producer_count && now_ns() < end_ns) {
        sleep_ns(random_below(&timing_random, 1000) * MICROSECOND);
        if (!makes_control_calls) continue;
        bool pauses = random_chance(&timing_random, 10);
        if (pauses) CHECK_OK(bobbin_pool_pause(lifetime.pool));
        run_random_control_call(&timing_random);
        if (pauses) CHECK_OK(bobbin_pool_resume(lifetime.pool));
    }
    if (shuts_down_pool) shut_down_pool(random);
    should_stop = true;
    for (int i = 0; i < count; i++) join_thread(producers[i].thread);
}

void run_ordered_throughput_phase(uint64_t *random) {
    checks_order = true;
    run_throughput_phase(random, false);
}

void verify_throughput_phase(void) {
    uint64_t counts_by_sum[256] = {0};
    for (int i = 0; i < MAX_CLIENTS; i++) {
        /* A partially accepted batch passed counters beyond submit_count, which must be zero. */
        size_t submit_count = producers[i].submit_count, passed_count = submit_count + MAX_BURST;
        for (size_t index = 0; index < passed_count && index < TASKS_PER_PRODUCER; index++) {
            unsigned sum = atomic_load_explicit(&event_counters[i][index], memory_order_relaxed);
            atomic_store_explicit(&event_counters[i][index], 0, memory_order_relaxed);
            bool is_one_event =
                sum == RAN || sum == DISCARDED || sum == CANCELLED || sum == REJECTED;
            if (index < submit_count ? !is_one_event : sum != 0)
                FAIL("task %zu of producer %d's %zu was %s: its event sum is %u", index, i,
                     submit_count, sum ? "duplicated" : "lost", sum);
            counts_by_sum[sum]++;
        }
        producers[i].submit_count = 0;
    }
    record_final_statuses(BOBBIN_OK, counts_by_sum[RAN]);
    record_final_statuses(BOBBIN_ERR_DISCARDED, counts_by_sum[DISCARDED]);
    record_final_statuses(BOBBIN_ERR_CANCELLED, counts_by_sum[CANCELLED]);
    checks_order = false;
}
