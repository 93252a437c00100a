/* The operations that use callbacks, promises, dependencies, strands and bounded completion
 * queues. */
#include "operations.h"

enum { MAX_GRAPH_SIZE = 10, MAX_STRAND_LENGTH = 10, MAX_PIPELINE_LENGTH = 10 };

void check_may_start(struct task_record *record) {
    CHECK(!record->is_promise_pending && !record->is_overtaken);
    for (int i = 0; i < MAX_DEPENDENCIES && record->dependencies[i]; i++) {
        check_finished(record->dependencies[i]);
        if (!record->runs_after_failure) CHECK_OK(record->dependencies[i]->final_status);
    }
    int running_count = 0;
    for (struct task_record *earlier = record->strand_predecessor; earlier;
         earlier = earlier->strand_predecessor) {
        running_count += earlier->active_count;
        CHECK(running_count < record->max_concurrency);
        if (record->max_concurrency == 1) earlier->is_overtaken = true;
    }
}

static void on_future_finished(void *arg, bobbin_status final_status) {
    struct task_record *record = arg;
    check_finished(record);
    report_final_status(record, final_status);
    record->pending_callback_count--;
}

static void add_random_callbacks(struct task_record *record, bobbin_future *future,
                                 uint64_t *random) {
    while (random_chance(random, 30)) {
        record->pending_callback_count++;
        CHECK_OK(bobbin_future_add_callback(future, on_future_finished, record));
    }
}

/* Returns options without a delay, which neither dependencies nor a strand allow. */
static bobbin_task_options choose_undelayed_options(struct task_record *record, uint64_t *random) {
    bobbin_task_options options = choose_options(record, random);
    options.delay_ns = 0;
    if (random_chance(random, 15)) options.rejection = BOBBIN_REJECT_OVERFLOW;
    return options;
}

static void set_strand(bobbin_task_options *options, bobbin_strand *strand, int max_concurrency) {
    options->strand = strand;
    if (max_concurrency > 1) options->priority = BOBBIN_PRIORITY_NORMAL;
}

static void cancel_wait_and_free(struct task_record **records, bobbin_future **futures, int count,
                                 uint64_t *random) {
    for (int i = count - 1; i >= 0; i--) {
        if (random_chance(random, 10))
            cancel_future(records[i], futures[i], random_chance(random, 50));
        add_random_callbacks(records[i], futures[i], random);
        if (random_chance(random, 40)) wait_for_future(records[i], futures[i], random);
        bobbin_future_free(futures[i]);
    }
}

/* Completes, fails or abandons the promise, after telling its dependents' records. */
static void finish_promise(bobbin_promise *promise, struct task_record **records, int count,
                           uint64_t *random) {
    bobbin_status final_status =
        (bobbin_status)RANDOM_CHOICE(random, BOBBIN_OK, BOBBIN_OK, BOBBIN_ERR_FAILED, PENDING);
    for (int i = 0; i < count; i++)
        if (final_status == BOBBIN_OK || records[i]->runs_after_failure)
            records[i]->is_promise_pending = false;
    if (final_status != PENDING) CHECK_OK(bobbin_promise_complete(promise, final_status, 0));
    bobbin_promise_free(promise);
}

void use_dependency_graph(uint64_t *random, int depth) {
    struct task_record *records[MAX_GRAPH_SIZE];
    bobbin_future *futures[MAX_GRAPH_SIZE], *promise_future;
    bobbin_promise *promise;
    bobbin_strand *strand;
    CHECK_OK(bobbin_promise_new(&promise, &promise_future));
    int32_t max_concurrency = 1 + random_below(random, 2);
    CHECK_OK(bobbin_strand_new(lifetime.pool, max_concurrency, BOBBIN_UNBOUNDED, &strand));
    int count = 0;
    for (int remaining = 1 + random_below(random, MAX_GRAPH_SIZE); remaining > 0; remaining--) {
        struct task_record *record = records[count] = create_random_record(random, depth);
        bobbin_task_options options = choose_undelayed_options(record, random);
        bobbin_future *dependencies[MAX_DEPENDENCIES + 1];
        options.dependencies = dependencies;
        while (count && options.dependency_count < MAX_DEPENDENCIES && random_chance(random, 70)) {
            int index = random_below(random, count);
            record->dependencies[options.dependency_count] = records[index];
            dependencies[options.dependency_count++] = futures[index];
        }
        record->is_promise_pending = random_chance(random, 20);
        if (record->is_promise_pending) dependencies[options.dependency_count++] = promise_future;
        record->is_dependent = options.dependency_count > 0;
        options.run_after_failure = record->runs_after_failure =
            record->is_dependent && random_chance(random, 40);
        if (random_chance(random, 25)) set_strand(&options, strand, max_concurrency);
        if (!submit_task(record, options, &futures[count])) continue;
        add_random_callbacks(record, futures[count++], random);
    }
    bobbin_strand_free(strand);
    bobbin_future_free(promise_future);
    finish_promise(promise, records, count, random);
    cancel_wait_and_free(records, futures, count, random);
}

void use_strand(uint64_t *random, int depth) {
    struct task_record *records[MAX_STRAND_LENGTH];
    bobbin_future *futures[MAX_STRAND_LENGTH];
    int32_t max_concurrency = (int32_t)RANDOM_CHOICE(random, 1, 1, 2, 3);
    size_t capacity = lifetime.is_bounded ? (size_t)random_below(random, 6) : BOBBIN_UNBOUNDED;
    bobbin_strand *strand;
    CHECK_OK(bobbin_strand_new(lifetime.pool, max_concurrency, capacity, &strand));
    int count = 0;
    for (int remaining = 1 + random_below(random, MAX_STRAND_LENGTH); remaining > 0; remaining--) {
        struct task_record *record = records[count] = create_random_record(random, depth);
        record->strand_predecessor = count ? records[count - 1] : NULL;
        record->max_concurrency = max_concurrency;
        bobbin_task_options options = choose_undelayed_options(record, random);
        set_strand(&options, strand, max_concurrency);
        count += submit_task(record, options, &futures[count]);
    }
    bobbin_strand_free(strand);
    cancel_wait_and_free(records, futures, count, random);
}

struct pipeline {
    bobbin_completions *queue;
    struct task_record *read_records[MAX_PIPELINE_LENGTH];
    atomic_int read_count;
};

static void read_until_closed(void *arg) {
    struct pipeline *pipeline = arg;
    struct task_record *record;
    bobbin_status status;
    while ((status = read_completion(pipeline->queue, BOBBIN_FOREVER, &record)) == BOBBIN_OK)
        pipeline->read_records[pipeline->read_count++] = record;
    CHECK_STATUS(status, BOBBIN_ERR_SHUTDOWN);
}

void use_pipeline(uint64_t *random, int depth) {
    struct task_record *records[MAX_PIPELINE_LENGTH];
    bobbin_future *futures[MAX_PIPELINE_LENGTH];
    struct pipeline pipeline = {0};
    int capacity = 1 + random_below(random, 4), count = 0;
    int32_t order = (int32_t)RANDOM_CHOICE(random, BOBBIN_ORDER_COMPLETION, BOBBIN_ORDER_SUBMIT);
    CHECK_OK(bobbin_completions_new_bounded((size_t)capacity, order, &pipeline.queue));
    pthread_t reader = start_soak_thread(read_until_closed, &pipeline);
    for (int remaining = random_below(random, MAX_PIPELINE_LENGTH); remaining > 0; remaining--) {
        records[count] = create_random_record(random, depth);
        bobbin_task_options options = choose_queue_options(records[count], pipeline.queue, random);
        options.admit_timeout_ns = 0;
        count += submit_task(records[count], options, &futures[count]);
        /* The reader may have dequeued one entry that it has not yet counted. */
        CHECK_LE(count - pipeline.read_count, capacity + 1);
    }
    CHECK_OK(bobbin_completions_close(pipeline.queue));
    /* A worker must not block in the join while these tasks are queued. */
    for (int i = 0; i < count; i++) {
        wait_for_future(records[i], futures[i], random);
        bobbin_future_free(futures[i]);
    }
    join_thread(reader);
    bobbin_completions_free(pipeline.queue);
    CHECK_EQ(pipeline.read_count, count);
    for (int i = 0; i < count && order == BOBBIN_ORDER_SUBMIT; i++)
        CHECK(pipeline.read_records[i] == records[i]);
}
