/* A finished task releases its storage and timer entries, for every final status and task option.
 */
#include "fixtures.h"

enum {
    BATCH_SIZE = 200,
    WARMUP_BATCH_COUNT = 20,
    BATCH_COUNT = 150,
    /* About 17 bytes per task, which is less than any task header or timer entry. */
    MAX_GROWTH_BYTES = 512 << 10,
};

static bobbin_future *futures[BATCH_SIZE];
static struct argument {
    bobbin_future **own_future;
    char payload[1000];
} arguments[BATCH_SIZE];

static const struct option_set {
    const char *name;
    int64_t deadline_ns, delay_ns, period_ns;
    size_t copy_size;
    bool has_low_priority, has_group, has_completions, has_done;
} OPTION_SETS[] = {
    {.name = "default options"},
    {.name = "deadline_ns", .deadline_ns = ONE_HOUR_NS},
    {.name = "short delay_ns", .delay_ns = 1},
    {.name = "long delay_ns", .delay_ns = ONE_HOUR_NS},
    {.name = "delay_ns and deadline_ns", .delay_ns = 1, .deadline_ns = ONE_HOUR_NS},
    {.name = "period_ns", .period_ns = ONE_HOUR_NS},
    {.name = "period_ns and deadline_ns", .period_ns = ONE_HOUR_NS, .deadline_ns = ONE_HOUR_NS},
    {.name = "small copy_size", .copy_size = sizeof(bobbin_future **)},
    {.name = "large copy_size", .copy_size = sizeof(struct argument)},
    {.name = "priority", .has_low_priority = true},
    {.name = "group", .has_group = true},
    {.name = "group and deadline_ns", .has_group = true, .deadline_ns = ONE_HOUR_NS},
    {.name = "completions", .has_completions = true},
    {.name = "done", .has_done = true},
};

/* One way for a task to finish. */
struct scenario {
    bobbin_status final_status;
    /* If NULL, the worker is blocked throughout, so it cannot drain finished tasks from the queue.
     */
    bobbin_task_fn task_fn;
    /* Submits one batch, and causes its tasks to finish. */
    void (*run_batch)(bobbin_task_fn task_fn, bobbin_task_options options);
    /* Tasks with a longer delay, or with a period, cannot finish this way. */
    int64_t max_delay_ns;
    bool excludes_periodic;
};

static void ignore_done(void *arg, bobbin_status final_status) {}

static bobbin_task_options make_options(const struct option_set *set) {
    bobbin_task_options options = make_default_options();
    if (set->deadline_ns) options.deadline_ns = set->deadline_ns;
    options.delay_ns = set->delay_ns;
    options.period_ns = set->period_ns;
    options.copy_size = set->copy_size;
    if (set->has_low_priority) options.priority = BOBBIN_PRIORITY_LOW;
    if (set->has_group) CHECK_OK(bobbin_group_new(&options.group));
    if (set->has_completions) CHECK_OK(bobbin_completions_new(&options.completions));
    if (set->has_done) options.done = ignore_done;
    return options;
}

static void run_batches(const struct scenario *scenario, bobbin_task_options options, int count) {
    for (int batch = 0; batch < count; batch++) {
        scenario->run_batch(scenario->task_fn ? scenario->task_fn : do_nothing, options);
        for (int i = 0; i < BATCH_SIZE; i++) {
            CHECK_STATUS(bobbin_future_wait(futures[i], BOBBIN_FOREVER), scenario->final_status);
            bobbin_future_free(futures[i]);
            if (!options.completions) continue;
            void *arg;
            bobbin_status status;
            CHECK_OK(
                bobbin_completions_next(options.completions, BOBBIN_FOREVER, &arg, &status, NULL));
        }
    }
}

static void check_option_set(const struct scenario *scenario, const struct option_set *set) {
    static struct latch worker_latch;
    pool = create_pool(make_sized_config(1, 1, BATCH_SIZE));
    if (!scenario->task_fn) block_workers(pool, &worker_latch, 1);
    bobbin_task_options options = make_options(set);
    /* Keeps the timer queue and the group from ever being empty. */
    struct spy *long_lived = create_spy();
    long_lived->options.delay_ns = ONE_HOUR_NS / 2;
    long_lived->options.group = options.group;
    submit_spy(long_lived);

    run_batches(scenario, options, WARMUP_BATCH_COUNT);
    int64_t baseline_bytes = get_resident_bytes();
    run_batches(scenario, options, BATCH_COUNT);
    int64_t growth_bytes = get_resident_bytes() - baseline_bytes;
    if (growth_bytes > MAX_GROWTH_BYTES)
        FAIL("%d tasks with %s retained %jd bytes", BATCH_COUNT * BATCH_SIZE, set->name,
             (intmax_t)growth_bytes);

    if (!scenario->task_fn) latch_release(&worker_latch, 1);
    verify_and_free_pool(pool);
    bobbin_group_free(options.group);
    bobbin_completions_free(options.completions);
}

static void check_every_option_set(struct scenario scenario) {
    for (const struct option_set *set = OPTION_SETS; set < OPTION_SETS + COUNT_OF(OPTION_SETS);
         set++)
        if (set->delay_ns <= scenario.max_delay_ns &&
            !(set->period_ns && scenario.excludes_periodic))
            check_option_set(&scenario, set);
}

static void submit_batch(bobbin_task_fn task_fn, bobbin_task_options options) {
    for (int i = 0; i < BATCH_SIZE; i++) {
        arguments[i].own_future = &futures[i];
        CHECK_OK(bobbin_submit(pool, task_fn, &arguments[i], &options, &futures[i]));
    }
}

TEST(memory_is_bounded_for_completed_tasks) {
    check_every_option_set((struct scenario){BOBBIN_OK, do_nothing, submit_batch, .max_delay_ns = 1,
                                             .excludes_periodic = true});
}

TEST(memory_is_bounded_for_failed_tasks) {
    check_every_option_set(
        (struct scenario){BOBBIN_ERR_FAILED, fail_task, submit_batch, .max_delay_ns = 1});
}

static void interrupt_self(void *own_future) {
    CHECK_STATUS(bobbin_future_cancel(**(bobbin_future ***)own_future, 1), BOBBIN_ERR_STARTED);
    CHECK(bobbin_interrupted());
}

TEST(memory_is_bounded_for_interrupted_tasks) {
    check_every_option_set(
        (struct scenario){BOBBIN_ERR_INTERRUPTED, interrupt_self, submit_batch, .max_delay_ns = 1});
}

static void submit_and_cancel_batch(bobbin_task_fn task_fn, bobbin_task_options options) {
    submit_batch(task_fn, options);
    for (int i = 0; i < BATCH_SIZE; i++) CHECK_OK(bobbin_future_cancel(futures[i], 0));
}

TEST(memory_is_bounded_for_cancelled_tasks) {
    check_every_option_set((struct scenario){BOBBIN_ERR_CANCELLED, NULL, submit_and_cancel_batch,
                                             .max_delay_ns = ONE_HOUR_NS});
}

static void submit_expiring_batch(bobbin_task_fn task_fn, bobbin_task_options options) {
    options.deadline_ns = 1000;
    submit_batch(task_fn, options);
}

TEST(memory_is_bounded_for_expired_tasks) {
    check_every_option_set(
        (struct scenario){BOBBIN_ERR_EXPIRED, NULL, submit_expiring_batch, .max_delay_ns = 1});
}

/* Fills the queue with members of a new group, discarding every task that was queued. */
static bobbin_group *fill_queue(void) {
    bobbin_task_options options = make_default_options();
    options.priority = BOBBIN_PRIORITY_HIGH;
    options.rejection = BOBBIN_REJECT_DISCARD_OLDEST;
    CHECK_OK(bobbin_group_new(&options.group));
    for (int i = 0; i < BATCH_SIZE; i++)
        CHECK_OK(bobbin_submit(pool, do_nothing, NULL, &options, NULL));
    return options.group;
}

static void cancel_and_free_group(bobbin_group *group) {
    CHECK_OK(bobbin_group_cancel(group, 0));
    bobbin_group_free(group);
}

static void submit_and_evict_batch(bobbin_task_fn task_fn, bobbin_task_options options) {
    submit_batch(task_fn, options);
    WAIT_FOR_STAT(pool, queued, BATCH_SIZE);
    cancel_and_free_group(fill_queue());
}

TEST(memory_is_bounded_for_tasks_discarded_from_queue) {
    check_every_option_set(
        (struct scenario){BOBBIN_ERR_DISCARDED, NULL, submit_and_evict_batch, .max_delay_ns = 1});
}

static void submit_batch_to_full_pool(bobbin_task_fn task_fn, bobbin_task_options options) {
    bobbin_group *queued = fill_queue();
    options.rejection = BOBBIN_REJECT_DISCARD;
    submit_batch(task_fn, options);
    cancel_and_free_group(queued);
}

TEST(memory_is_bounded_for_tasks_discarded_on_submit) {
    check_every_option_set((struct scenario){BOBBIN_ERR_DISCARDED, NULL, submit_batch_to_full_pool,
                                             .max_delay_ns = 0});
}
