/* The memory phase: a bounded pool's memory must not grow with the number of tasks that pass
 * through it, whatever their options and final status. */
#include "expected_counters.h"
#include "operations.h"

enum { CAPACITY = 64, WARM_UP_COUNT = 2000, TASK_COUNT = 200000, MAX_GROWTH_BYTES = 4 << 20 };

enum finish_method { RUN, DISCARD_OLDEST, CANCEL_QUEUED, CANCEL_DELAYED, METHOD_COUNT };

static atomic_int run_count, discarded_count, cancelled_count;

void run_memory_phase_task(void *unused) {
    (void)unused;
    run_count++;
}

void record_memory_phase_unrun(bobbin_status final_status) {
    if (final_status == BOBBIN_ERR_DISCARDED) {
        discarded_count++;
    } else {
        CHECK_STATUS(final_status, BOBBIN_ERR_CANCELLED);
        cancelled_count++;
    }
}

static void submit_tasks(int count, const bobbin_task_options *options, bool cancels) {
    static char argument[512];
    for (int i = 0; i < count; i++) {
        bobbin_future *future;
        CHECK_OK(bobbin_submit(lifetime.pool, run_memory_phase_task, argument, options, &future));
        if (cancels) CHECK_OK(bobbin_future_cancel(future, 0));
        bobbin_future_free(future);
        report_progress();
    }
}

void run_memory_phase(uint64_t *random) {
    enum finish_method method = random_below(random, METHOD_COUNT);
    bool cancels = method == CANCEL_QUEUED || method == CANCEL_DELAYED;
    bobbin_config config = choose_settings(lifetime.config, random);
    config.queue_capacity = CAPACITY;
    config.keep_alive_ns = BOBBIN_FOREVER;
    reconfigure_with_policy(config,
                            method == RUN ? BOBBIN_REJECT_BLOCK : BOBBIN_REJECT_DISCARD_OLDEST);

    bobbin_task_options options = make_default_options();
    options.priority = (int32_t)RANDOM_CHOICE(random, BOBBIN_PRIORITY_NORMAL, BOBBIN_PRIORITY_LOW);
    if (random_chance(random, 50)) options.copy_size = choose_copy_size(random);
    if (random_chance(random, 60)) options.deadline_ns = BOBBIN_SECONDS(3600);
    if (random_chance(random, 50)) CHECK_OK(bobbin_group_new(&options.group));

    run_count = discarded_count = cancelled_count = 0;
    if (method != RUN) CHECK_OK(bobbin_pool_pause(lifetime.pool));
    /* A pending task at the head of the queue keeps the cancelled entries behind it in place. */
    submit_tasks(1, &options, false);
    if (method == CANCEL_DELAYED) options.delay_ns = BOBBIN_SECONDS(3600);
    submit_tasks(WARM_UP_COUNT, &options, cancels);
    long baseline_bytes = get_resident_bytes();
    submit_tasks(TASK_COUNT, &options, cancels);
    long growth_bytes = get_resident_bytes() - baseline_bytes;
    CHECK_LE(growth_bytes, MAX_GROWTH_BYTES);

    CHECK_OK(bobbin_pool_resume(lifetime.pool));
    CHECK_OK(bobbin_pool_wait_idle(lifetime.pool, BOBBIN_FOREVER));
    bobbin_group_free(options.group);
    CHECK_EQ(run_count + discarded_count + cancelled_count, 1 + WARM_UP_COUNT + TASK_COUNT);
    record_final_statuses(BOBBIN_OK, (uint64_t)run_count);
    record_final_statuses(BOBBIN_ERR_DISCARDED, (uint64_t)discarded_count);
    record_final_statuses(BOBBIN_ERR_CANCELLED, (uint64_t)cancelled_count);
}
