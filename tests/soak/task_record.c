#include "task_record.h"

#include <stdalign.h>
#include <stddef.h>
#include <stdio.h>

#include "expected_counters.h"
#include "operations.h"

enum { MAX_RECORDS = 1 << 15, MAX_COPY_SIZE = 300, MAX_BATCH = 64, MAX_PRINTED = 20 };

/* A copied argument. Only its first `size` bytes are copied. */
struct copied_argument {
    alignas(max_align_t) uint32_t index, size;
    unsigned char pattern[MAX_COPY_SIZE];
};

static struct task_record records[MAX_RECORDS];
static atomic_int record_count;

static int get_index(const struct task_record *record) { return (int)(record - records); }

int32_t get_failure_code(const struct task_record *record) { return get_index(record) + 1; }

struct task_record *create_record(task_body_fn *body, uint64_t *random) {
    int index = record_count++;
    CHECK_LE(index, MAX_RECORDS - 1);
    records[index] = (struct task_record){.body = body,
                                          .random = next_random(random),
                                          .submit_status = PENDING,
                                          .final_status = PENDING};
    return &records[index];
}

size_t choose_copy_size(uint64_t *random) {
    return offsetof(struct copied_argument, pattern) +
           (size_t)random_below(random, random_chance(random, 70) ? 24 : MAX_COPY_SIZE);
}

static void encode_copy(struct copied_argument *argument, const struct task_record *record,
                        size_t size) {
    argument->index = (uint32_t)get_index(record);
    argument->size = (uint32_t)size;
    for (size_t i = 0; i < size - offsetof(struct copied_argument, pattern); i++)
        argument->pattern[i] = (unsigned char)(argument->index + i);
}

static struct task_record *decode_copy(const void *copy) {
    CHECK_EQ((uintptr_t)copy % alignof(max_align_t), 0);
    struct copied_argument expected;
    memcpy(&expected, copy, offsetof(struct copied_argument, pattern));
    CHECK(expected.index < MAX_RECORDS && expected.size <= sizeof expected);
    encode_copy(&expected, &records[expected.index], expected.size);
    CHECK_EQ(memcmp(copy, &expected, expected.size), 0);
    return &records[expected.index];
}

static void print_record(const struct task_record *record) {
    fprintf(
        stderr,
        "  task %d: submit %s, final status %s, depth %d, active %d, runs %d, on_unrun %d, "
        "done %d%s%s%s%s%s\n",
        get_index(record),
        record->submit_status == PENDING ? "pending" : bobbin_status_name(record->submit_status),
        record->final_status == PENDING ? "pending" : bobbin_status_name(record->final_status),
        record->depth, record->active_count, record->run_count, record->on_unrun_count,
        record->done_count, record->is_timer ? ", timer" : "",
        record->is_periodic ? ", periodic" : "", record->has_deadline ? ", deadline" : "",
        record->exits_thread ? ", exits" : "",
        record->may_be_cancelled ? ", cancel requested" : "");
}

#define CHECK_RECORD(condition) \
    ((condition) ? (void)0 : (print_record(record), FAIL("%s is false", #condition)))

/* Returns whether a dependency or an orderly shutdown may have cancelled the task. */
static bool is_cancellable_dependent(const struct task_record *record) {
    if (!record->is_dependent) return false;
    bool has_failed_dependency = false;
    for (int i = 0; i < MAX_DEPENDENCIES && record->dependencies[i]; i++)
        has_failed_dependency |= record->dependencies[i]->final_status < BOBBIN_OK;
    return lifetime.shutdown_started ||
           (!record->runs_after_failure && (has_failed_dependency || record->is_promise_pending));
}

static bool is_status_possible(const struct task_record *record, bobbin_status final_status) {
    switch (final_status) {
    case BOBBIN_OK: return !record->is_periodic;
    case BOBBIN_ERR_FAILED: return !record->is_periodic || record->run_count == record->failing_run;
    case BOBBIN_ERR_INTERRUPTED:
        return record->may_be_interrupted || record->has_deadline || lifetime.shutdown_now_started;
    case BOBBIN_ERR_CANCELLED:
        return record->may_be_cancelled || lifetime.shutdown_now_started ||
               is_cancellable_dependent(record) ||
               (record->is_timer && (lifetime.shutdown_started || lifetime.free_started));
    case BOBBIN_ERR_DISCARDED: return lifetime.is_bounded || lifetime.starts_may_fail;
    case BOBBIN_ERR_EXPIRED: return record->has_deadline;
    default: return false;
    }
}

void report_final_status(struct task_record *record, bobbin_status final_status) {
    int previous_status = PENDING;
    atomic_compare_exchange_strong(&record->final_status, &previous_status, final_status);
    if ((previous_status == PENDING || previous_status == final_status) &&
        is_status_possible(record, final_status))
        return;
    print_record(record);
    FAIL("final status %s is impossible, or conflicts with an earlier one",
         bobbin_status_name(final_status));
}

static void run_task_body(struct task_record *record, bool needs_host_lock) {
    CHECK_RECORD(record->active_count++ == 0);
    CHECK_RECORD(++record->run_count <= (record->is_periodic ? record->failing_run : 1));
    CHECK_RECORD(record->final_status == PENDING);
    CHECK_RECORD(!record->is_timer || now_ns() >= record->due_ns);
    check_may_start(record);
    CHECK(bobbin_task_context() == &lifetime);
    bool on_worker = bobbin_worker_index() >= 0;
    if (on_worker && record->depth == 0)
        CHECK_RECORD(holds_host_lock() == (needs_host_lock && lifetime.config.host_lock_task));

    bool exits = record->exits_thread && on_worker;
    bobbin_status expected_status = exits ? BOBBIN_ERR_FAILED : record->body(record);
    if (!record->is_periodic) report_final_status(record, expected_status);
    CHECK_RECORD(lifetime.terminated.count == 0);
    record->active_count--;
    if (exits) exit_thread(NULL);
}

static void run_task(void *record) { run_task_body(record, false); }
static void run_copied_task(void *copy) { run_task_body(decode_copy(copy), false); }
void run_task_with_host_lock(void *record) { run_task_body(record, true); }

/* A cancel inside a cancel may defer its task's callbacks, so check_finished checks the result. */
static void cancel_from_callback(struct task_record *record, bobbin_status final_status) {
    if (record->group_to_cancel) CHECK_OK(bobbin_group_cancel(record->group_to_cancel, 0));
    if (record->future_to_cancel) {
        bobbin_status status = bobbin_future_cancel(record->future_to_cancel, 0);
        if (status == BOBBIN_OK) record->record_to_cancel->cancel_returned_ok = true;
        else CHECK_STATUS(status, BOBBIN_ERR_STARTED);
    }
    if (lifetime.callbacks_shut_down && final_status != BOBBIN_OK)
        CHECK_OK(bobbin_pool_shutdown_now(lifetime.pool, NULL));
}

static void on_task_done(void *arg, bobbin_status final_status) {
    struct task_record *record = arg;
    CHECK_RECORD(record->active_count == 0);
    report_final_status(record, final_status);
    if (record->done_submits) submit_without_waiting(&record->random, record->depth + 1);
    cancel_from_callback(record, final_status);
    CHECK_RECORD(lifetime.terminated.count == 0);
    CHECK_RECORD(record->done_count++ == 0);
}

static void on_copied_task_done(void *copy, bobbin_status final_status) {
    on_task_done(decode_copy(copy), final_status);
}

struct task_record *find_record(bobbin_task_fn fn, void *arg) {
    if (fn == run_copied_task) return decode_copy(arg);
    return fn == run_task || fn == run_task_with_host_lock ? arg : NULL;
}

static bool record_submit_status(struct task_record *record, bobbin_status status,
                                 bool was_shut_down) {
    record->submit_status = status;
    record_submit(status, was_shut_down, record->is_timer);
    return status == BOBBIN_OK;
}

bool execute_task(struct task_record *record, uint64_t *random) {
    bool shutdown_returned = lifetime.shutdown_returned;
    if (random_chance(random, 30)) {
        struct copied_argument argument;
        encode_copy(&argument, record, choose_copy_size(random));
        return record_submit_status(
            record, bobbin_execute_copy(lifetime.pool, run_copied_task, &argument, argument.size),
            shutdown_returned);
    }
    bobbin_task_fn fn =
        !record->exits_thread && random_chance(random, 30) ? run_task_with_host_lock : run_task;
    bobbin_status status = random_chance(random, 30)
                               ? bobbin_try_submit(lifetime.pool, fn, record, NULL, NULL)
                               : BOBBIN_ERR_FULL;
    if (status == BOBBIN_ERR_FULL) status = bobbin_execute(lifetime.pool, fn, record);
    return record_submit_status(record, status, shutdown_returned);
}

void execute_task_batch(struct task_record **batch, size_t count) {
    bool shutdown_returned = lifetime.shutdown_returned;
    void *args[MAX_BATCH] = {0};
    CHECK_LE(count, MAX_BATCH);
    for (size_t i = 0; i < count; i++) args[i] = batch[i];
    size_t accepted;
    bobbin_status status = bobbin_execute_batch(lifetime.pool, run_task, args, count, &accepted);
    CHECK(status == BOBBIN_OK ? accepted == count : accepted < count);
    record_submit(status, shutdown_returned, false);
    for (size_t i = 0; i < count; i++) batch[i]->submit_status = i < accepted ? BOBBIN_OK : status;
}

static void relocate_copy(void *to, void *from) {
    size_t size = ((struct copied_argument *)from)->size;
    decode_copy(from);
    memcpy(to, from, size);
    memset(from, 0xff, size);
}

bool submit_task(struct task_record *record, bobbin_task_options options, bobbin_future **future) {
    record->has_completions = options.completions != NULL;
    record->has_deadline = options.deadline_ns != BOBBIN_FOREVER;
    record->is_periodic = options.period_ns > 0;
    record->is_timer = record->is_periodic || options.delay_ns > 0;
    record->due_ns = now_ns() + options.delay_ns;
    struct copied_argument argument;
    if (options.copy_size) encode_copy(&argument, record, options.copy_size);
    if (options.copy_size && random_chance(&record->random, 30)) options.relocate = relocate_copy;
    bobbin_task_fn fn = options.copy_size ? run_copied_task : run_task;
    void *arg = options.copy_size ? (void *)&argument : record;
    if (record->has_done && random_chance(&record->random, 25)) options.done_arg = record;
    if (record->has_done)
        options.done = options.copy_size && !options.done_arg ? on_copied_task_done : on_task_done;

    bool shutdown_returned = lifetime.shutdown_returned;
    bobbin_status status = random_chance(&record->random, 20)
                               ? bobbin_try_submit(lifetime.pool, fn, arg, &options, future)
                               : BOBBIN_ERR_FULL;
    if (status == BOBBIN_ERR_FULL && lifetime.is_bounded && !lifetime.starts_may_fail &&
        random_chance(&record->random, 10)) {
        /* A rejection under BOBBIN_REJECT_RETRY must affect neither the statistics nor the task. */
        bobbin_task_options retry_options = options;
        retry_options.rejection = BOBBIN_REJECT_RETRY;
        status = bobbin_submit(lifetime.pool, fn, arg, &retry_options, future);
    }
    if (status == BOBBIN_ERR_FULL) status = bobbin_submit(lifetime.pool, fn, arg, &options, future);
    bool may_run_inline =
        options.rejection == BOBBIN_REJECT_CALLER_RUNS || options.rejection == BOBBIN_REJECT_BLOCK;
    if (status == BOBBIN_ERR_FULL)
        CHECK_RECORD(options.rejection == BOBBIN_AUTO || options.rejection == BOBBIN_REJECT_ABORT ||
                     (options.strand && may_run_inline));
    if (future) CHECK_RECORD((*future != NULL) == (status == BOBBIN_OK));
    return record_submit_status(record, status, shutdown_returned);
}

void check_finished(struct task_record *record) {
    CHECK_RECORD(record->final_status != PENDING);
    CHECK_RECORD(record->active_count == 0);
    CHECK_RECORD(record->done_count == record->has_done);
    CHECK_RECORD(record->is_periodic ? record->on_unrun_count <= 1
                                     : record->run_count + record->on_unrun_count == 1);
    if (record->cancel_returned_ok)
        CHECK_RECORD(record->final_status == BOBBIN_ERR_CANCELLED && record->run_count == 0);
    if (record->cancel_returned_started && !record->is_periodic && !lifetime.shutdown_started &&
        !is_cancellable_dependent(record))
        CHECK_RECORD(record->final_status != BOBBIN_ERR_CANCELLED);
    CHECK_RECORD(record->before_task_count ==
                 (lifetime.config.before_task ? record->run_count : 0));
    CHECK_RECORD(record->after_task_count == (lifetime.config.after_task ? record->run_count : 0));
}

void check_non_timer_tasks_finished(void) {
    for (struct task_record *record = records; record < records + record_count; record++)
        if (record->submit_status == BOBBIN_OK && !record->is_timer) check_finished(record);
}

void wait_for_timers(void) {
    for (struct task_record *record = records; record < records + record_count; record++)
        while (record->submit_status == BOBBIN_OK && record->final_status == PENDING)
            sleep_ns(50 * MICROSECOND);
}

void verify_records(void) {
    for (struct task_record *record = records; record < records + record_count; record++) {
        if (record->submit_status == BOBBIN_OK) {
            check_finished(record);
            CHECK_RECORD(record->completion_count == record->has_completions);
            CHECK_RECORD(record->pending_callback_count == 0);
            record_final_statuses(record->final_status, 1);
        } else {
            CHECK_RECORD(record->submit_status != PENDING && record->final_status == PENDING);
            CHECK_RECORD(record->run_count + record->before_task_count + record->on_unrun_count +
                             record->done_count ==
                         0);
        }
    }
    record_count = 0;
}

void print_pending_records(void) {
    int pending_count = 0;
    for (struct task_record *record = records; record < records + record_count; record++)
        if (record->submit_status >= BOBBIN_OK && record->final_status == PENDING &&
            pending_count++ < MAX_PRINTED)
            print_record(record);
    fprintf(stderr, "  %d of the phase's %d tasks are pending\n", pending_count, record_count);
}
