/* Runs one pool from creation, through its phases, to termination by shutdown, free or detach. */
#include "expected_counters.h"
#include "operations.h"

/* The main thread and the watchdog. */
enum { SOAK_THREAD_COUNT = 2 };

struct lifetime lifetime;

static void begin_phase(const char *name, int start_failure_percent) {
    lifetime.phase = name;
    lifetime.custom_policy = BOBBIN_AUTO;
    lifetime.starts_may_fail = start_failure_percent > 0;
    set_start_failure_percent(start_failure_percent);
    report_progress();
}

static void verify_phase(const bobbin_stats *stats) {
    finish_mixed_phase();
    verify_records();
    verify_throughput_phase();
    verify_statistics(stats);
}

static void quiesce_and_verify(void) {
    CHECK_OK(bobbin_pool_wait_idle(lifetime.pool, BOBBIN_FOREVER));
    check_non_timer_tasks_finished();
    wait_for_timers();
    CHECK_OK(bobbin_pool_wait_idle(lifetime.pool, BOBBIN_FOREVER));
    bobbin_stats stats = get_stats(lifetime.pool);
    verify_phase(&stats);
    check_quiescent_memory();
}

static void run_load_phase(uint64_t *random, bool shuts_down_pool) {
    bool is_throughput_phase = random_chance(random, lifetime.throughput_percent);
    begin_phase(is_throughput_phase ? "throughput" : "mixed",
                (int)RANDOM_CHOICE(random, 0, 0, 0, 0, 0, 10, 50, 90));
    if (is_throughput_phase) run_throughput_phase(random, shuts_down_pool);
    else run_mixed_phase(random, shuts_down_pool);
}

static void run_phase(uint64_t *random) {
    if (lifetime.is_bounded && random_chance(random, 6)) {
        begin_phase("memory", 0);
        run_memory_phase(random);
    } else if (random_chance(random, 20)) {
        begin_phase("barriers", 0);
        run_barrier_phase(random);
    } else if (random_chance(random, 25)) {
        begin_phase("round trips", 0);
        run_round_trip_phase(random);
    } else if (random_chance(random, 15)) {
        begin_phase("order", 0);
        run_ordering_phase(random);
    } else {
        run_load_phase(random, false);
    }
    quiesce_and_verify();
}

void shut_down_pool(uint64_t *random) {
    bool calls_shutdown = random_chance(random, 65),
         calls_shutdown_now = !calls_shutdown || random_chance(random, 25);
    lifetime.shutdown_started = true;
    if (calls_shutdown) {
        CHECK_OK(bobbin_pool_shutdown(lifetime.pool));
        lifetime.shutdown_returned = true;
        sleep_random(random);
    }
    if (calls_shutdown_now) {
        lifetime.shutdown_now_started = true;
        if (random_chance(random, 50)) {
            /* The first shutdown_now may then come from a callback. */
            lifetime.callbacks_shut_down = true;
            sleep_random(random);
        }
        CHECK_OK(bobbin_pool_shutdown_now(lifetime.pool, NULL));
        lifetime.shutdown_returned = true;
    }
    if (random_chance(random, 30)) {
        CHECK_OK(bobbin_pool_await_termination(lifetime.pool, BOBBIN_FOREVER));
        CHECK_EQ(lifetime.terminated.count, 1);
    }
}

static bobbin_stats terminate_by_shutdown(uint64_t *random) {
    run_load_phase(random, true);
    lifetime.phase = "awaiting termination";
    CHECK_OK(bobbin_pool_await_termination(lifetime.pool, BOBBIN_FOREVER));
    bobbin_stats final_stats = get_stats(lifetime.pool);
    CHECK_EQ(final_stats.state, BOBBIN_STATE_TERMINATED);
    bobbin_pool_free(lifetime.pool);
    return final_stats;
}

static void free_own_pool(void *unused, bobbin_status final_status) {
    (void)unused, (void)final_status;
    bobbin_pool_free(lifetime.pool);
}

/* The pool may be freed before this submit returns. */
static void free_from_callback(uint64_t *random) {
    struct task_record *record = create_record(run_leaf_task, random);
    bobbin_task_options options = make_default_options();
    options.done = free_own_pool;
    if (!submit_task(record, options, NULL)) bobbin_pool_detach(lifetime.pool);
}

/* Frees the handle while the last phase's tasks are still running and submitting. */
static bobbin_stats terminate_by_free(uint64_t *random) {
    run_load_phase(random, false);
    lifetime.phase = "freeing";
    lifetime.free_started = true;
    if (random_chance(random, 50)) {
        if (random_chance(random, 30)) CHECK_OK(bobbin_pool_pause(lifetime.pool));
        bobbin_pool_free(lifetime.pool);
    } else {
        if (random_chance(random, 50)) bobbin_pool_detach(lifetime.pool);
        else free_from_callback(random);
        counter_wait(&lifetime.terminated, 1);
    }
    return lifetime.final_stats;
}

void run_lifetime(uint64_t seed, int throughput_percent) {
    uint64_t random = seed;
    lifetime = (struct lifetime){.seed = seed,
                                 .throughput_percent = throughput_percent,
                                 .phase = "creation",
                                 .is_bounded = random_chance(&random, 60)};
    lifetime.config = choose_settings(make_default_config(), &random);
    lifetime.config.inline_policy =
        (int32_t)RANDOM_CHOICE(&random, BOBBIN_INLINE_EAGER, BOBBIN_INLINE_LAST_RESORT);
    lifetime.config.block_signals = random_chance(&random, 25) && HAS_SIGNAL_MASKS;
    install_hooks(&lifetime.config, &random);
    reset_expected_counters();
    lifetime.pool = create_pool(lifetime.config);

    for (int64_t remaining = RANDOM_CHOICE(&random, 0, 0, 1, 1, 2, 3, 4, 12); remaining > 0;
         remaining--)
        run_phase(&random);
    lifetime.in_last_phase = true;
    bobbin_stats final_stats =
        random_chance(&random, 60) ? terminate_by_shutdown(&random) : terminate_by_free(&random);

    verify_hooks(&final_stats);
    verify_phase(&final_stats);
    lifetime.phase = "awaiting thread exit";
    wait_for_thread_count(SOAK_THREAD_COUNT);
    check_resources_between_lifetimes();
}
