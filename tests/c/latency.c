/* Quantiles of queue wait and run time. The tests bound each task's actual times with their own
 * clock readings, so the 5% tolerance holds under any machine load. */
#include <math.h>

#include "fixtures.h"

enum { TASK_COUNT = 100 };

struct quantile {
    int64_t wait_ns, run_ns;
};

static struct quantile get_quantile(double fraction) {
    struct quantile times;
    CHECK_OK(bobbin_pool_latency(pool, fraction, &times.wait_ns, &times.run_ns));
    return times;
}

static int64_t submit_start_ns[TASK_COUNT], submit_end_ns[TASK_COUNT], run_start_ns[TASK_COUNT + 1],
    run_end_ns[TASK_COUNT + 1];

/* Runs for 20 microseconds to 16 milliseconds, in shuffled steps wider than the tolerance. */
static void run_timed_task(void *number) {
    uintptr_t task = (uintptr_t)number;
    run_start_ns[task] = now_ns();
    int64_t until_ns =
        run_start_ns[task] + (int64_t)(20000 * pow(1.07, (double)(task * 37 % TASK_COUNT)));
    while (now_ns() < until_ns) {
    }
    run_end_ns[task] = now_ns();
}

static int compare_times(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static void check_within_five_percent(int64_t *lower_bounds, int64_t *upper_bounds,
                                      bool is_run_time) {
    qsort(lower_bounds, TASK_COUNT, sizeof *lower_bounds, compare_times);
    qsort(upper_bounds, TASK_COUNT, sizeof *upper_bounds, compare_times);
    for (int rank = 0; rank < TASK_COUNT; rank++) {
        double fraction = rank == 0 ? 0 : rank == TASK_COUNT - 1 ? 1 : (rank + 0.5) / TASK_COUNT;
        struct quantile times = get_quantile(fraction);
        int64_t reported_ns = is_run_time ? times.run_ns : times.wait_ns;
        CHECK_GE(reported_ns, lower_bounds[rank] * 0.95);
        CHECK_LE(reported_ns, upper_bounds[rank] * 1.05);
    }
}

TEST(every_quantile_is_within_five_percent) {
    start_busy_pool();
    RECONFIGURE(measure_latency, 1);
    for (uintptr_t task = 0; task < TASK_COUNT; task++) {
        submit_start_ns[task] = now_ns();
        CHECK_OK(bobbin_execute(pool, run_timed_task, (void *)task));
        submit_end_ns[task] = now_ns();
    }
    int64_t released_ns = now_ns();
    latch_open(&latch);
    wait_for_idle();
    run_start_ns[TASK_COUNT] = now_ns();

    int64_t min_wait_ns[TASK_COUNT], max_wait_ns[TASK_COUNT], min_run_ns[TASK_COUNT],
        max_run_ns[TASK_COUNT];
    for (int task = 0; task < TASK_COUNT; task++) {
        int64_t worker_free_ns = task == 0 ? released_ns : run_end_ns[task - 1];
        min_wait_ns[task] = worker_free_ns - submit_end_ns[task];
        max_wait_ns[task] = run_start_ns[task] - submit_start_ns[task];
        min_run_ns[task] = run_end_ns[task] - run_start_ns[task];
        max_run_ns[task] = run_start_ns[task + 1] - worker_free_ns;
    }
    check_within_five_percent(min_wait_ns, max_wait_ns, false);
    check_within_five_percent(min_run_ns, max_run_ns, true);
    verify_and_free_pool(pool);
}

static void start_measuring(bobbin_config config) {
    config.measure_latency = 1;
    pool = create_pool(config);
}

static void sleep_30_ms(void *unused) { sleep_ns(BOBBIN_MS(30)); }

TEST(samples_outlive_worker_and_pool_termination) {
    bobbin_config config = make_sized_config(0, 1, 0);
    config.keep_alive_ns = 0;
    start_measuring(config);
    CHECK_EQ(get_quantile(1).run_ns, 0);
    run_in_pool(sleep_30_ms, NULL);
    WAIT_UNTIL(get_other_threads().count == 0);
    CHECK_GE(get_quantile(0).run_ns, BOBBIN_MS(30) * 0.95);
    run_in_pool(do_nothing, NULL);
    shut_down_pool(NULL);
    CHECK_OK(call_await_termination(pool));
    CHECK_GE(get_quantile(1).run_ns, BOBBIN_MS(30) * 0.95);
    verify_and_free_pool(pool);
}

TEST(caller_run_task_is_measured) {
    start_measuring(make_sized_config(1, 1, 0));
    RECONFIGURE(rejection, BOBBIN_REJECT_CALLER_RUNS);
    block_workers(pool, &latch, 1);
    run_in_pool(sleep_30_ms, NULL);
    CHECK_GE(get_quantile(1).run_ns, BOBBIN_MS(30) * 0.95);
    open_latch_and_free_pool();
}

TEST(delay_is_excluded_from_queue_wait) {
    start_measuring(make_sized_config(1, 1, 4));
    int64_t due_ns = now_ns() + BOBBIN_MS(100);
    struct spy *delayed = submit_delayed_spy(BOBBIN_MS(100));
    CHECK_FINISHES(delayed, BOBBIN_OK);
    CHECK_LE(get_quantile(1).wait_ns, (delayed->started_ns - due_ns) * 1.05);
    verify_and_free_pool(pool);
}

TEST(task_queued_before_measurement_reports_bounded_wait) {
    int64_t start_ns = now_ns();
    start_busy_pool();
    CHECK_OK(bobbin_execute(pool, do_nothing, NULL));
    RECONFIGURE(measure_latency, 1);
    latch_open(&latch);
    wait_for_idle();
    CHECK_LE(get_quantile(1).wait_ns, (now_ns() - start_ns) * 1.05);
    CHECK_LE(get_quantile(1).run_ns, (now_ns() - start_ns) * 1.05);
    verify_and_free_pool(pool);
}

TEST(nothing_is_recorded_while_measurement_is_disabled) {
    start_measuring(make_sized_config(1, 1, 4));
    RECONFIGURE(measure_latency, 0);
    run_in_pool(sleep_30_ms, NULL);
    RECONFIGURE(measure_latency, 1);
    CHECK_EQ(get_quantile(1).run_ns, 0);
    verify_and_free_pool(pool);
}

TEST(quantile_outside_zero_to_one_is_invalid) {
    start_measuring(make_default_config());
    const double fractions[] = {-0.001, 1.001, 99, NAN, INFINITY};
    int64_t wait_ns, run_ns;
    for (size_t i = 0; i < COUNT_OF(fractions); i++)
        CHECK_INVALID(bobbin_pool_latency(pool, fractions[i], &wait_ns, &run_ns), "quantile");
    verify_and_free_pool(pool);
}

TEST(memory_is_bounded) {
    start_measuring(make_sized_config(2, 2, 1000));
    RECONFIGURE(rejection, BOBBIN_REJECT_CALLER_RUNS);
    int64_t before = get_resident_bytes();
    for (int i = 0; i < 500000; i++) CHECK_OK(bobbin_execute(pool, do_nothing, NULL));
    wait_for_idle();
    CHECK_LE(get_resident_bytes() - before, 2 << 20);
    verify_and_free_pool(pool);
}

TEST(query_without_measure_latency_is_invalid) {
    pool = create_fixed_pool(1);
    int64_t wait_ns, run_ns;
    CHECK_INVALID(bobbin_pool_latency(pool, 0.5, &wait_ns, &run_ns), "measure_latency");
    verify_and_free_pool(pool);
}
