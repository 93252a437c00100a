#include "operations.h"

enum {

    MAX_SIBLINGS = 5,
    MAX_BATCH = 24,
    MAX_CHAIN_LENGTH = 40,
    MAX_INDEXES = 3000,
    MAX_ITEMS = 100
};

const char TASK_LABEL[] = "soak";

bobbin_status run_leaf_task(struct task_record *record) {
    uint64_t *random = &record->random;
    bool saw_interrupt = false;
    if (random_chance(random, 4))
        saw_interrupt =
            bobbin_sleep(random_below(random, 100) * MICROSECOND) == BOBBIN_ERR_INTERRUPTED;
    else if (random_chance(random, 15)) sleep_random(random);
    if (random_chance(random, 50)) saw_interrupt |= bobbin_interrupted() != 0;
    if (random_chance(random, 2))
        CHECK_STATUS(bobbin_pool_wait_idle(lifetime.pool, BOBBIN_FOREVER), BOBBIN_ERR_DEADLOCK);
    if (random_chance(random, 2)) inspect_pool(random);
    if (random_chance(random, 10)) {
        bobbin_task_fail(get_failure_code(record));
        return BOBBIN_ERR_FAILED;
    }
    return saw_interrupt ? BOBBIN_ERR_INTERRUPTED : BOBBIN_OK;
}

/* Child tasks must not affect the parent's final status, whether they run before or after it is
 * set. */
static bobbin_status run_parent_task(struct task_record *record) {
    static void (*const OPERATIONS[])(uint64_t *, int) = {use_execute,
                                                          use_batch,
                                                          use_futures,
                                                          use_futures,
                                                          use_group,
                                                          use_group,
                                                          use_parallel_for,
                                                          use_parallel_each,
                                                          use_wait_any,
                                                          use_own_completion_queue,
                                                          use_cancelling_group,
                                                          use_cancellation_chain,
                                                          use_join,
                                                          use_join,
                                                          use_parallel_for_slots,
                                                          use_dependency_graph,
                                                          use_dependency_graph,
                                                          use_strand,
                                                          use_pipeline};
    uint64_t *random = &record->random;
    bobbin_status expected_status = random_chance(random, 50) ? run_leaf_task(record) : PENDING;
    OPERATIONS[random_below(random, COUNT_OF(OPERATIONS))](random, record->depth + 1);
    if (random_chance(random, 5)) run_random_control_call(random);
    return expected_status == PENDING ? run_leaf_task(record) : expected_status;
}

struct task_record *create_random_record(uint64_t *random, int depth) {
    bool is_parent = depth < MAX_DEPTH && random_chance(random, 12);
    struct task_record *record = create_record(is_parent ? run_parent_task : run_leaf_task, random);
    record->depth = depth;
    /* Only a worker's outermost task may exit its thread, and no worker waits for a task of depth
     * 0. */
    record->exits_thread = depth == 0 && random_chance(random, 1);
    return record;
}

bobbin_task_options choose_options(struct task_record *record, uint64_t *random) {
    bobbin_task_options options = make_default_options();
    options.priority = (int32_t)RANDOM_CHOICE(random, BOBBIN_PRIORITY_LOW, BOBBIN_PRIORITY_NORMAL,
                                              BOBBIN_PRIORITY_NORMAL, BOBBIN_PRIORITY_HIGH);
    if (random_chance(random, 25)) options.copy_size = choose_copy_size(random);
    if (random_chance(random, 25)) options.label = TASK_LABEL;
    if (random_chance(random, 30)) options.rejection = choose_policy(random);
    if (random_chance(random, 15))
        options.admit_timeout_ns = random_below(random, 200) * MICROSECOND;
    if (random_chance(random, 15))
        options.deadline_ns = 1 + random_below(random, 300) * MICROSECOND;
    /* wait_idle ignores delayed tasks, so a delayed task must not submit tasks of its own. */
    bool is_timer = record->body == run_leaf_task && random_chance(random, 8);
    if (is_timer) options.delay_ns = 1 + random_below(random, 300) * MICROSECOND;
    record->has_done = random_chance(random, 60);
    record->done_submits = record->has_done && !is_timer && random_chance(random, 10);
    return options;
}

void submit_without_waiting(uint64_t *random, int depth) {
    struct task_record *record = create_record(run_leaf_task, random);
    record->depth = depth;
    record->has_done = random_chance(random, 50);
    bobbin_task_options options = make_default_options();
    options.rejection = BOBBIN_REJECT_ABORT;
    submit_task(record, options, NULL);
}

void use_execute(uint64_t *random, int depth) {
    for (int remaining = 1 + random_below(random, MAX_SIBLINGS); remaining > 0; remaining--)
        execute_task(create_random_record(random, depth), random);
}

void use_batch(uint64_t *random, int depth) {
    struct task_record *batch[MAX_BATCH];
    int count = 1 + random_below(random, depth ? MAX_SIBLINGS : MAX_BATCH);
    for (int i = 0; i < count; i++) batch[i] = create_random_record(random, depth);
    execute_task_batch(batch, (size_t)count);
}

static int64_t choose_first_timeout(uint64_t *random) {
    return RANDOM_CHOICE(random, 0, 30 * MICROSECOND, BOBBIN_FOREVER, BOBBIN_FOREVER);
}

bobbin_status wait_for_future(struct task_record *record, bobbin_future *future, uint64_t *random) {
    bobbin_status final_status = bobbin_future_wait(future, choose_first_timeout(random));
    if (final_status == BOBBIN_ERR_TIMEOUT)
        final_status = bobbin_future_wait(future, BOBBIN_FOREVER);
    check_finished(record);
    report_final_status(record, final_status);
    if (final_status == BOBBIN_ERR_FAILED && !record->exits_thread)
        CHECK_EQ(bobbin_future_code(future), get_failure_code(record));
    return final_status;
}

void cancel_future(struct task_record *record, bobbin_future *future, bool interrupt) {
    record->may_be_cancelled = true;
    if (interrupt) record->may_be_interrupted = true;
    bobbin_status status = bobbin_future_cancel(future, interrupt);
    if (status == BOBBIN_OK) CHECK_STATUS(record->final_status, BOBBIN_ERR_CANCELLED);
    else CHECK_STATUS(status, BOBBIN_ERR_STARTED);
    record->cancel_returned_started = status != BOBBIN_OK;
}

/* Submits up to MAX_SIBLINGS random tasks. Returns the number that the pool accepted. */
static int submit_siblings(struct task_record **records, bobbin_future **futures, uint64_t *random,
                           int depth) {
    int count = 0;
    for (int remaining = 1 + random_below(random, MAX_SIBLINGS); remaining > 0; remaining--) {
        records[count] = create_random_record(random, depth);
        count +=
            submit_task(records[count], choose_options(records[count], random), &futures[count]);
    }
    return count;
}

void use_futures(uint64_t *random, int depth) {
    struct task_record *records[MAX_SIBLINGS];
    bobbin_future *futures[MAX_SIBLINGS];
    int count = submit_siblings(records, futures, random, depth);
    for (int i = 0; i < count; i++) {
        if (random_chance(random, 20)) sleep_random(random);
        if (random_chance(random, 30))
            cancel_future(records[i], futures[i], random_chance(random, 50));
        if (random_chance(random, 70)) wait_for_future(records[i], futures[i], random);
        bobbin_future_free(futures[i]);
    }
}

void use_wait_any(uint64_t *random, int depth) {
    struct task_record *records[MAX_SIBLINGS];
    bobbin_future *futures[MAX_SIBLINGS];
    for (size_t count = (size_t)submit_siblings(records, futures, random, depth); count > 0;) {
        size_t index = SIZE_MAX;
        bobbin_status status =
            bobbin_future_wait_any(futures, count, choose_first_timeout(random), &index);
        if (status == BOBBIN_ERR_TIMEOUT)
            status = bobbin_future_wait_any(futures, count, BOBBIN_FOREVER, &index);
        if (index >= count)
            FAIL("wait_any returned %s and index %zu of %zu", bobbin_status_name(status), index,
                 count);
        check_finished(records[index]);
        report_final_status(records[index], status);
        bobbin_future_free(futures[index]);
        count--;
        records[index] = records[count];
        futures[index] = futures[count];
        if (count && random_chance(random, 20))
            cancel_future(records[0], futures[0], random_chance(random, 50));
    }
}

bobbin_task_options choose_queue_options(struct task_record *record, bobbin_completions *queue,
                                         uint64_t *random) {
    bobbin_task_options options = choose_options(record, random);
    options.completions = queue;
    options.copy_size = 0;
    record->has_done = false;
    return options;
}

bool submit_to_completion_queue(bobbin_completions *queue, uint64_t *random, int depth) {
    struct task_record *record = create_random_record(random, depth);
    return submit_task(record, choose_queue_options(record, queue, random), NULL);
}

bobbin_status read_completion(bobbin_completions *queue, int64_t timeout_ns,
                              struct task_record **out) {
    void *arg;
    bobbin_status final_status;
    int32_t code;
    bobbin_status status = bobbin_completions_next(queue, timeout_ns, &arg, &final_status, &code);
    if (status != BOBBIN_OK) return status;
    struct task_record *record = *out = arg;
    check_finished(record);
    report_final_status(record, final_status);
    if (final_status == BOBBIN_ERR_FAILED && !record->exits_thread)
        CHECK_EQ(code, get_failure_code(record));
    CHECK_EQ(record->completion_count++, 0);
    return BOBBIN_OK;
}

bool take_completion(bobbin_completions *queue, int64_t timeout_ns) {
    struct task_record *record;
    bobbin_status status = read_completion(queue, timeout_ns, &record);
    if (status != BOBBIN_ERR_TIMEOUT) CHECK_OK(status);
    return status == BOBBIN_OK;
}

void use_own_completion_queue(uint64_t *random, int depth) {
    bobbin_completions *queue;
    CHECK_OK(bobbin_completions_new(&queue));
    int count = 0;
    for (int remaining = 1 + random_below(random, MAX_SIBLINGS); remaining > 0; remaining--)
        count += submit_to_completion_queue(queue, random, depth);
    for (; count > 0; count--)
        CHECK(take_completion(queue, choose_first_timeout(random)) ||
              take_completion(queue, BOBBIN_FOREVER));
    bobbin_completions_free(queue);
}

static void wait_for_group(bobbin_group *group, struct task_record **members, int count,
                           uint64_t *random) {
    bobbin_status status = bobbin_group_wait(group, choose_first_timeout(random));
    if (status == BOBBIN_ERR_TIMEOUT) status = bobbin_group_wait(group, BOBBIN_FOREVER);
    bool all_ok = true, has_failed_member = false, has_member_with_status = false;
    for (int i = 0; i < count; i++) {
        check_finished(members[i]);
        all_ok &= members[i]->final_status == BOBBIN_OK;
        has_failed_member |= members[i]->final_status == BOBBIN_ERR_FAILED;
        has_member_with_status |= members[i]->final_status == status;
    }
    if (has_failed_member) CHECK_NE(status, BOBBIN_ERR_CANCELLED);
    if (status == BOBBIN_OK ? !all_ok : !has_member_with_status)
        FAIL("group wait returned %s, which does not match its members' statuses",
             bobbin_status_name(status));
}

/* Submits members, possibly cancelling the group between submits. Returns the member count. */
static int fill_group(bobbin_group *group, struct task_record **members, uint64_t *random,
                      int depth) {
    int count = 0, submit_count = 1 + random_below(random, MAX_SIBLINGS);
    int cancel_after =
        random_chance(random, 25) ? random_below(random, submit_count) : submit_count;
    bool interrupt = random_chance(random, 50);
    for (int i = 0; i < submit_count; i++) {
        struct task_record *record = members[count] = create_random_record(random, depth);
        record->may_be_cancelled = cancel_after < submit_count;
        record->may_be_interrupted = record->may_be_cancelled && interrupt;
        bobbin_task_options options = choose_options(record, random);
        options.group = group;
        count += submit_task(record, options, NULL);
        if (i > cancel_after) CHECK_EQ(record->run_count, 0);
        if (i == cancel_after) CHECK_OK(bobbin_group_cancel(group, interrupt));
    }
    return count;
}

void use_group(uint64_t *random, int depth) {
    bobbin_group *group;
    CHECK_OK(bobbin_group_new(&group));
    struct task_record *members[MAX_SIBLINGS];
    do {
        int count = fill_group(group, members, random, depth);
        if (random_chance(random, 15)) break;
        wait_for_group(group, members, count, random);
    } while (random_chance(random, 20));
    bobbin_group_free(group);
}

static struct task_record *create_cancelling_record(bobbin_task_options *options, uint64_t *random,
                                                    int depth) {
    struct task_record *record = create_record(run_leaf_task, random);
    *options = choose_options(record, random);
    record->depth = depth;
    record->has_done = record->may_be_cancelled = true;
    return record;
}

void use_cancelling_group(uint64_t *random, int depth) {
    bobbin_group *group;
    CHECK_OK(bobbin_group_new(&group));
    struct task_record *members[MAX_CHAIN_LENGTH];
    int count = 0;
    for (int remaining = 1 + random_below(random, MAX_CHAIN_LENGTH); remaining > 0; remaining--) {
        bobbin_task_options options;
        members[count] = create_cancelling_record(&options, random, depth);
        members[count]->group_to_cancel = options.group = group;
        count += submit_task(members[count], options, NULL);
    }
    if (random_chance(random, 50)) CHECK_OK(bobbin_group_cancel(group, 0));
    wait_for_group(group, members, count, random);
    bobbin_group_free(group);
}

void use_cancellation_chain(uint64_t *random, int depth) {
    struct task_record *records[MAX_CHAIN_LENGTH];
    bobbin_future *futures[MAX_CHAIN_LENGTH];
    int count = 0;
    for (int remaining = 1 + random_below(random, MAX_CHAIN_LENGTH); remaining > 0; remaining--) {
        bobbin_task_options options;
        records[count] = create_cancelling_record(&options, random, depth);
        if (count > 0) {
            records[count]->record_to_cancel = records[count - 1];
            records[count]->future_to_cancel = futures[count - 1];
        }
        count += submit_task(records[count], options, &futures[count]);
    }
    if (count > 0) cancel_future(records[count - 1], futures[count - 1], false);
    /* A callback uses the previous task's future, so the futures are freed in reverse order. */
    while (count-- > 0) {
        wait_for_future(records[count], futures[count], random);
        bobbin_future_free(futures[count]);
    }
}

struct loop {
    size_t begin, end, grain, failing_index;
    atomic_int active_body_count;
    atomic_uchar visit_counts[MAX_INDEXES];
};

void check_parallel_call_succeeded(bobbin_status status, int depth) {
    if (depth > 0 && !lifetime.shutdown_now_started) CHECK_OK(status);
    CHECK_OK_UNLESS_SHUT_DOWN(status);
}

static void visit_chunk(void *arg, size_t begin, size_t end) {
    struct loop *loop = arg;
    loop->active_body_count++;
    CHECK(loop->begin <= begin && begin < end && end <= loop->end);
    if (loop->grain && end < loop->end) CHECK_EQ(end - begin, loop->grain);
    uint64_t random = (uintptr_t)loop + begin;
    if (random_chance(&random, 5)) sleep_random(&random);
    for (size_t i = begin; i < end; i++) {
        loop->visit_counts[i]++;
        if (i == loop->failing_index) bobbin_task_fail(1);
    }
    loop->active_body_count--;
}

void use_parallel_for(uint64_t *random, int depth) {
    struct loop loop = {.end = (size_t)random_below(random, MAX_INDEXES)};
    loop.begin = (size_t)random_below(random, (int)loop.end + 1);
    loop.grain = (size_t)RANDOM_CHOICE(random, 0, 0, 17, 200);
    loop.failing_index =
        random_chance(random, 25) ? (size_t)random_below(random, MAX_INDEXES) : SIZE_MAX;
    bobbin_status status =
        bobbin_parallel_for(lifetime.pool, loop.begin, loop.end, loop.grain, visit_chunk, &loop);
    CHECK_EQ(loop.active_body_count, 0);
    bool failed = loop.failing_index < MAX_INDEXES && loop.visit_counts[loop.failing_index];
    if (failed) CHECK_STATUS(status, BOBBIN_ERR_FAILED);
    else check_parallel_call_succeeded(status, depth);
    for (size_t i = loop.begin; i < loop.end; i++)
        CHECK(loop.visit_counts[i] == 1 || (loop.visit_counts[i] == 0 && status != BOBBIN_OK));
}

void use_parallel_each(uint64_t *random, int depth) {
    atomic_int visit_counts[MAX_ITEMS] = {0};
    void *args[MAX_ITEMS];
    for (int i = 0; i < MAX_ITEMS; i++) args[i] = &visit_counts[i];
    int count = random_below(random, MAX_ITEMS);
    bobbin_status status = bobbin_parallel_each(lifetime.pool, increment_atomic, args,
                                                (size_t)count, (size_t)random_below(random, 3));
    check_parallel_call_succeeded(status, depth);
    for (int i = 0; i < MAX_ITEMS; i++) CHECK_EQ(visit_counts[i], i < count && status == BOBBIN_OK);
}
