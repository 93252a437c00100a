/* The mixed phase: several external threads use every feature concurrently. */

#include "operations.h"

enum { MAX_STEPS = 80 };

struct client {
    pthread_t thread;
    uint64_t random;
    bool shuts_down_pool;
};

/* Shared by all clients. In the last phase they outlive the pool. */
static bobbin_completions *completions;
static bobbin_group *shared_group;

static void use_completions(uint64_t *random, int depth) {
    submit_to_completion_queue(completions, random, depth);
    while (random_chance(random, 50) &&
           take_completion(completions, RANDOM_CHOICE(random, 0, 50 * MICROSECOND))) {}
}

static void use_submit(uint64_t *random, int depth) {
    struct task_record *record = create_random_record(random, depth);
    bobbin_task_options options = choose_options(record, random);
    if (random_chance(random, 50)) options.group = shared_group;
    record->may_be_cancelled = record->may_be_interrupted = options.group != NULL;
    submit_task(record, options, NULL);
    if (random_chance(random, 5))
        CHECK_OK(bobbin_group_cancel(shared_group, random_chance(random, 50)));
    /* A wait that completes also clears the group's cancelled state. */
    if (random_chance(random, 25))
        bobbin_group_wait(shared_group, random_below(random, 50) * MICROSECOND);
}

static bobbin_status sleep_until_interrupted(struct task_record *record) {
    (void)record;
    CHECK_STATUS(bobbin_sleep(BOBBIN_FOREVER), BOBBIN_ERR_INTERRUPTED);
    return BOBBIN_ERR_INTERRUPTED;
}

/* Hangs if an interrupt is lost, whether it comes from a cancel or from a deadline. */
static void use_interrupt(uint64_t *random, int depth) {
    (void)depth;
    struct task_record *record = create_record(sleep_until_interrupted, random);
    bobbin_task_options options = choose_options(record, random);
    bool by_deadline = options.deadline_ns != BOBBIN_FOREVER;
    if (!by_deadline) options.rejection = BOBBIN_REJECT_ABORT;
    bobbin_future *future;
    if (!submit_task(record, options, &future)) return;
    sleep_random(random);
    if (!by_deadline) cancel_future(record, future, true);
    wait_for_future(record, future, random);
    bobbin_future_free(future);
}

static bobbin_status fail_on_last_run(struct task_record *record) {
    sleep_random(&record->random);
    if (record->run_count == record->failing_run) bobbin_task_fail(get_failure_code(record));
    return PENDING;
}

static void use_timer(uint64_t *random, int depth) {
    (void)depth;
    bool is_periodic = random_chance(random, 60), is_distant = random_chance(random, 25);
    struct task_record *record =
        create_record(is_periodic ? fail_on_last_run : run_leaf_task, random);
    bobbin_task_options options = choose_options(record, random);
    record->has_done = true;
    record->done_submits = false;
    record->failing_run = 1 + random_below(random, 5);
    options.delay_ns =
        is_distant ? BOBBIN_SECONDS(3600) : 1 + random_below(random, 100) * MICROSECOND;
    if (is_periodic) {
        options.period_ns = 1 + random_below(random, 100) * MICROSECOND;
        options.fixed_delay = random_chance(random, 50);
    }
    bobbin_future *future;
    if (!submit_task(record, options, &future)) return;
    sleep_random(random);
    /* A distant timer that is not cancelled finishes only when the pool terminates. */
    bool cancels = (is_distant && !lifetime.in_last_phase) || random_chance(random, 40);
    if (cancels) cancel_future(record, future, random_chance(random, 50));
    if (cancels || (!is_distant && random_chance(random, 30)))
        wait_for_future(record, future, random);
    bobbin_future_free(future);
}

static void use_control_calls(uint64_t *random, int depth) {
    (void)depth;
    run_random_control_call(random);
}

static void use_pause(uint64_t *random, int depth) {
    CHECK_OK_UNLESS_SHUT_DOWN(bobbin_pool_pause(lifetime.pool));
    while (random_chance(random, 75)) submit_without_waiting(random, depth);
    run_random_control_call(random);
    CHECK_OK(bobbin_pool_resume(lifetime.pool));
}

static void run_client(void *arg) {
    static void (*const OPERATIONS[])(uint64_t *, int) = {use_execute,
                                                          use_execute,
                                                          use_batch,
                                                          use_submit,
                                                          use_submit,
                                                          use_futures,
                                                          use_futures,
                                                          use_group,
                                                          use_group,
                                                          use_timer,
                                                          use_completions,
                                                          use_completions,
                                                          use_pause,
                                                          use_control_calls,
                                                          use_parallel_for,
                                                          use_interrupt,
                                                          use_control_calls,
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
    struct client *client = arg;
    uint64_t *random = &client->random;
    int steps = 1 + random_below(random, MAX_STEPS), shutdown_step = random_below(random, steps);
    for (int step = 0; step < steps; step++) {
        OPERATIONS[random_below(random, COUNT_OF(OPERATIONS))](random, 0);
        if (client->shuts_down_pool && step == shutdown_step) shut_down_pool(random);
        report_progress();
    }
}

void run_mixed_phase(uint64_t *random, bool shuts_down_pool) {
    CHECK_OK(bobbin_completions_new(&completions));
    CHECK_OK(bobbin_group_new(&shared_group));
    if (random_chance(random, 50)) get_queue_waitable(completions);
    struct client clients[MAX_CLIENTS];
    int count = 1 + random_below(random, MAX_CLIENTS);
    for (int i = 0; i < count; i++) {
        clients[i].random = next_random(random);
        clients[i].shuts_down_pool = shuts_down_pool && (i == 0 || random_chance(random, 30));
        clients[i].thread = start_soak_thread(run_client, &clients[i]);
    }
    for (int i = 0; i < count; i++) join_thread(clients[i].thread);
}

void finish_mixed_phase(void) {
    if (!completions) return;
    CHECK_NE(bobbin_group_wait(shared_group, 0), BOBBIN_ERR_TIMEOUT);
    bobbin_group_free(shared_group);
    intptr_t waitable = get_queue_waitable(completions);
    for (int ready = 1; ready;) {
        ready = is_waitable_ready(waitable);
        CHECK_EQ(take_completion(completions, 0), ready);
    }
    bobbin_completions_free(completions);
    completions = NULL;
}
