/* Tests race windows a few instructions wide. One task at a time is synchronized with one external
 * call, so that they race thousands of times with no other traffic to mask a lost wake-up. */
#include "operations.h"

enum { MAX_ROUNDS = 5000, MAX_OFFSET_NS = 600, MAX_SPIN_NS = 100 * MICROSECOND };

static atomic_bool task_is_ready, caller_is_ready;

/* The spin is bounded, because the other thread may be descheduled. */
static void spin_until(atomic_bool *flag) {
    int64_t end_ns = now_ns() + MAX_SPIN_NS;
    while (!*flag && now_ns() < end_ns) {}
}

static bobbin_status return_when_caller_is_ready(struct task_record *record) {
    task_is_ready = true;
    spin_until(&caller_is_ready);
    spin_for(random_below(&record->random, MAX_OFFSET_NS));
    return BOBBIN_OK;
}

static bobbin_status return_immediately(struct task_record *record) {
    (void)record;
    return BOBBIN_OK;
}

/* Returns at about the time that the task finishes and its worker parks or exits. */
static struct task_record *submit_and_synchronize(bobbin_task_options options,
                                                  bobbin_future **future, uint64_t *random) {
    struct task_record *record = create_record(return_when_caller_is_ready, random);
    task_is_ready = caller_is_ready = false;
    CHECK(submit_task(record, options, future));
    spin_until(&task_is_ready);
    caller_is_ready = true;
    spin_for(random_below(random, MAX_OFFSET_NS << random_below(random, 3)));
    return record;
}

static void race_future_wait(uint64_t *random) {
    bobbin_future *future;
    struct task_record *record = submit_and_synchronize(make_default_options(), &future, random);
    wait_for_future(record, future, random);
    bobbin_future_free(future);
}

static void race_group_wait(uint64_t *random) {
    bobbin_task_options options = make_default_options();
    CHECK_OK(bobbin_group_new(&options.group));
    struct task_record *record = submit_and_synchronize(options, NULL, random);
    CHECK_OK(bobbin_group_wait(options.group, BOBBIN_FOREVER));
    check_finished(record);
    bobbin_group_free(options.group);
}

static void race_wait_idle(uint64_t *random) {
    bobbin_future *future;
    submit_and_synchronize(make_default_options(), &future, random);
    CHECK_OK(bobbin_pool_wait_idle(lifetime.pool, BOBBIN_FOREVER));
    CHECK_OK(bobbin_future_wait(future, 0));
    bobbin_future_free(future);
}

/* The second submit races with the release of capacity, or with the worker parking or exiting. A
 * cancel then races with the second task's start. */
static void race_next_submit(uint64_t *random) {
    bobbin_future *first, *second;
    struct task_record *first_record =
        submit_and_synchronize(make_default_options(), &first, random);
    struct task_record *second_record = create_record(return_immediately, random);
    CHECK(submit_task(second_record, make_default_options(), &second));
    if (random_chance(random, 30)) {
        spin_for(random_below(random, MAX_OFFSET_NS));
        cancel_future(second_record, second, false);
    }
    wait_for_future(first_record, first, random);
    wait_for_future(second_record, second, random);
    bobbin_future_free(first);
    bobbin_future_free(second);
}

void run_round_trip_phase(uint64_t *random) {
    static void (*const RACES[])(uint64_t *) = {race_future_wait, race_group_wait, race_wait_idle,
                                                race_next_submit, race_next_submit};
    bobbin_config config = choose_settings(lifetime.config, random);
    config.max_threads = (int32_t)RANDOM_CHOICE(random, 1, 1, 1, 2);
    config.core_threads = random_below(random, config.max_threads + 1);
    /* A waiter that spins rarely reaches its futex wait. */
    if (random_chance(random, 70)) config.spin_ns = 0;
    if (lifetime.is_bounded && random_chance(random, 50)) config.queue_capacity = 0;
    reconfigure_with_policy(config, BOBBIN_REJECT_BLOCK);

    uint64_t timing_random = next_random(random);
    int64_t end_ns = now_ns() + random_below(random, 40) * MILLISECOND;
    for (int round = 0; round < MAX_ROUNDS && now_ns() < end_ns; round++) {
        RACES[random_below(&timing_random, COUNT_OF(RACES))](&timing_random);
        report_progress();
    }
}
