/* Phases that each test one guarantee whose violation a mixed phase would mask. */
#include "operations.h"

enum { MAX_ROUNDS = 60, MAX_PRIORITIZED_TASKS = 60 };

static pthread_barrier_t barrier;
static struct counter rounds_finished;
static int party_size;

static bobbin_status wait_at_barrier(struct task_record *record) {
    (void)record;
    if (pthread_barrier_wait(&barrier) == PTHREAD_BARRIER_SERIAL_THREAD)
        counter_add(&rounds_finished, 1);
    return BOBBIN_OK;
}

static void submit_individually(uint64_t *random, int count) {
    while (count--) CHECK(execute_task(create_record(wait_at_barrier, random), random));
}

static void submit_party(uint64_t *random) { submit_individually(random, party_size); }

static void submit_as_batch(uint64_t *random) {
    struct task_record *party[MAX_THREADS];
    for (int i = 0; i < party_size; i++) party[i] = create_record(wait_at_barrier, random);
    execute_task_batch(party, (size_t)party_size);
}

static void submit_with_options(uint64_t *random) {
    bobbin_task_options options = make_default_options();
    for (int i = 0; i < party_size; i++) {
        options.priority =
            (int32_t)RANDOM_CHOICE(random, BOBBIN_PRIORITY_LOW, BOBBIN_PRIORITY_HIGH);
        options.delay_ns = RANDOM_CHOICE(random, 0, 20 * MICROSECOND);
        CHECK(submit_task(create_record(wait_at_barrier, random), options, NULL));
    }
}

static bobbin_status submit_others_and_wait(struct task_record *record) {
    submit_individually(&record->random, party_size - 1);
    return wait_at_barrier(record);
}

static void submit_from_task(uint64_t *random) {
    CHECK(execute_task(create_record(submit_others_and_wait, random), random));
}

/* Splits into `*leaf_count` leaves that each block at the barrier, so each right side needs its own
 * worker while its left side is blocked. */
static void join_leaves(void *leaf_count) {
    int count = *(int *)leaf_count, left_count = count / 2, right_count = count - left_count;
    if (count == 1) wait_at_barrier(NULL);
    else CHECK_OK(bobbin_join(lifetime.pool, join_leaves, &left_count, join_leaves, &right_count));
}

static bobbin_status join_party(struct task_record *record) {
    (void)record;
    join_leaves(&party_size);
    return BOBBIN_OK;
}

static void submit_as_join(uint64_t *random) {
    CHECK(execute_task(create_record(join_party, random), random));
}

static void submit_while_paused(uint64_t *random) {
    CHECK_OK(bobbin_pool_pause(lifetime.pool));
    submit_party(random);
    CHECK_OK(bobbin_pool_resume(lifetime.pool));
}

static void submit_before_growth(uint64_t *random) {
    bobbin_config full_config = get_config(lifetime.pool), one_thread_config = full_config;
    one_thread_config.core_threads = one_thread_config.max_threads = 1;
    reconfigure_pool(one_thread_config);
    submit_party(random);
    reconfigure_pool(full_config);
}

/* A round finishes only if each of its tasks has a worker. Nothing else is submitted until then, so
 * no later wake-up can mask a lost one. The next round races with workers that are parking. */
void run_barrier_phase(uint64_t *random) {
    /* The last three need the whole party to fit in the queue. */
    static void (*const SUBMIT_METHODS[])(uint64_t *) = {
        submit_party,     submit_as_batch,     submit_with_options, submit_as_join,
        submit_from_task, submit_while_paused, submit_before_growth};
    bobbin_config config = choose_settings(lifetime.config, random);
    party_size = config.max_threads;
    if (config.growth != BOBBIN_GROW_THREADS_FIRST) config.core_threads = party_size;
    reconfigure_with_policy(config, BOBBIN_REJECT_BLOCK);
    int method_count = config.queue_capacity >= 2 * MAX_THREADS ? COUNT_OF(SUBMIT_METHODS)
                                                                : COUNT_OF(SUBMIT_METHODS) - 3;

    CHECK_EQ(pthread_barrier_init(&barrier, NULL, (unsigned)party_size), 0);
    rounds_finished.count = 0;
    for (int round = 1, rounds = 1 + random_below(random, MAX_ROUNDS); round <= rounds; round++) {
        SUBMIT_METHODS[random_below(random, method_count)](random);
        counter_wait(&rounds_finished, round);
        report_progress();
        sleep_random(random);
    }
    CHECK_OK(bobbin_pool_wait_idle(lifetime.pool, BOBBIN_FOREVER));
    CHECK_EQ(pthread_barrier_destroy(&barrier), 0);
}

static uintptr_t last_rank;

static bobbin_status check_rank(struct task_record *record) {
    CHECK_GE((uintptr_t)record->user_data, last_rank + 1);
    last_rank = (uintptr_t)record->user_data;
    return BOBBIN_OK;
}

/* Queued tasks must run in priority order and then FIFO order, even if some are cancelled. */
static void check_priority_order(uint64_t *random, size_t capacity) {
    static const int32_t DESCENDING_PRIORITIES[] = {BOBBIN_PRIORITY_HIGH, BOBBIN_PRIORITY_NORMAL,
                                                    BOBBIN_PRIORITY_LOW};
    last_rank = 0;
    CHECK_OK(bobbin_pool_pause(lifetime.pool));
    for (size_t sequence_number = 1;
         sequence_number <= capacity && sequence_number < MAX_PRIORITIZED_TASKS;
         sequence_number++) {
        int level = random_below(random, COUNT_OF(DESCENDING_PRIORITIES));
        struct task_record *record = create_record(check_rank, random);
        record->user_data = (void *)((uintptr_t)level * MAX_PRIORITIZED_TASKS + sequence_number);
        bobbin_task_options options = make_default_options();
        options.priority = DESCENDING_PRIORITIES[level];
        bobbin_future *future = NULL;
        CHECK(submit_task(record, options, random_chance(random, 50) ? &future : NULL));
        if (future && random_chance(random, 30)) cancel_future(record, future, false);
        bobbin_future_free(future);
        CHECK_EQ(record->run_count, 0);
    }
    CHECK_OK(bobbin_pool_resume(lifetime.pool));
    CHECK_OK(bobbin_pool_wait_idle(lifetime.pool, BOBBIN_FOREVER));
}

void run_ordering_phase(uint64_t *random) {
    bobbin_config config = choose_settings(lifetime.config, random);
    config.core_threads = random_below(random, 2);
    config.max_threads = 1;
    reconfigure_with_policy(
        config, (int32_t)RANDOM_CHOICE(random, BOBBIN_REJECT_ABORT, BOBBIN_REJECT_BLOCK,
                                       BOBBIN_REJECT_BLOCK, BOBBIN_REJECT_DISCARD_OLDEST));
    while (get_stats(lifetime.pool).threads > 1) sleep_ns(50 * MICROSECOND);
    check_priority_order(random, config.queue_capacity);
    run_ordered_throughput_phase(random);
}
