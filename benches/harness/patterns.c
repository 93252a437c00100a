/* Workloads that repeat one usage pattern back to back, and report the time per item. */
#include "harness.h"

static _Alignas(128) size_t pass_size;

void measure_on_pool(pass_fn pass, int32_t caller_participates) {
    open_pool(0, caller_participates);
    report_metric("ns", warm_up_and_measure(pass));
    pool_close();
}

struct pass finish_pass(size_t count, int64_t start_ns) {
    struct pass pass = {count, get_time_ns() - start_ns};
    expect_range(0, count);
    return pass;
}

static struct pass wait_and_finish_pass(size_t count, int64_t start_ns) {
    expect_range(0, count);
    wait_for_expected_tasks(start_ns);
    return (struct pass){count, get_time_ns() - start_ns};
}

static void run_tree_node(void *index) {
    size_t left = 2 * (size_t)index + 1;
    if (left < pass_size) pool_execute_nested(run_tree_node, (void *)left);
    if (left + 1 < pass_size) pool_execute_nested(run_tree_node, (void *)(left + 1));
    count_task(index);
}

static struct pass run_tree_pass(size_t count, int64_t deadline_ns) {
    (void)deadline_ns;
    pass_size = count;
    int64_t start_ns = get_time_ns();
    pool_execute(run_tree_node, NULL);
    return wait_and_finish_pass(count, start_ns);
}

void run_tree(void) { measure_on_pool(run_tree_pass, 0); }

static void run_sleeping_task(void *index) {
    sleep_ns(MILLISECOND);
    count_task(index);
}

/* Creates a pool per pass, because thread creation is part of the workload. */
static struct pass run_blocking_pass(size_t count, int64_t deadline_ns) {
    (void)deadline_ns;
    int64_t start_ns = get_time_ns();
    open_pool(ELASTIC, 0);
    for (size_t i = 0; i < count; i++) pool_execute(run_sleeping_task, (void *)i);
    struct pass pass = wait_and_finish_pass(count, start_ns);
    pool_close();
    return pass;
}

void run_blocking(void) { report_metric("ns", warm_up_and_measure(run_blocking_pass)); }

size_t compute_successor(size_t index) {
    count_task((void *)index);
    return index + 1;
}

static struct pass run_round_trip_pass(size_t count, int64_t deadline_ns) {
    int64_t start_ns = get_time_ns();
    size_t completed_count = 0;
    do {
        if (pool_call(compute_successor, completed_count) != completed_count + 1)
            fail("a task returned the wrong value");
    } while (++completed_count < count && (completed_count % 64 != 0 || get_time_ns() < deadline_ns));
    return finish_pass(completed_count, start_ns);
}

void run_round_trip(void) { measure_on_pool(run_round_trip_pass, 0); }

static struct pass finish_with_sum(size_t sum, size_t count, int64_t start_ns) {
    if (sum != count * (count + 1) / 2) fail("wrong sum %zu for %zu tasks", sum, count);
    return finish_pass(count, start_ns);
}

static struct pass run_futures_pass(size_t count, int64_t deadline_ns) {
    (void)deadline_ns;
    int64_t start_ns = get_time_ns();
    return finish_with_sum(pool_sum_futures(compute_successor, count), count, start_ns);
}

void run_futures(void) { measure_on_pool(run_futures_pass, 0); }

static struct pass run_completions_pass(size_t count, int64_t deadline_ns) {
    (void)deadline_ns;
    size_t window = (size_t)get_setting("window") < count ? (size_t)get_setting("window") : count;
    int64_t start_ns = get_time_ns();
    return finish_with_sum(pool_sum_completions(compute_successor, count, window), count, start_ns);
}

void run_completions(void) { measure_on_pool(run_completions_pass, 0); }

/* `range` packs begin into its upper 32 bits and end into its lower 32 bits. */
static size_t sum_recursively(size_t range) {
    size_t begin = range >> 32, end = range & UINT32_MAX, middle = (begin + end) / 2;
    if (middle == begin) return compute_successor(begin);
    return pool_fork_join(sum_recursively, begin << 32 | middle, middle << 32 | end);
}

static struct pass run_recursion_pass(size_t count, int64_t deadline_ns) {
    (void)deadline_ns;
    if (count > UINT32_MAX) fail("n must fit in 32 bits");
    int64_t start_ns = get_time_ns();
    return finish_with_sum(pool_call(sum_recursively, count), count, start_ns);
}

void run_recursion(void) { measure_on_pool(run_recursion_pass, 0); }

static struct pass run_group_pass(size_t count, int64_t deadline_ns) {
    (void)deadline_ns;
    int64_t start_ns = get_time_ns();
    pool_run_group(count_task, count);
    return finish_pass(count, start_ns);
}

void run_group(void) { measure_on_pool(run_group_pass, 1); }

static void process_even_items(void *unused, size_t begin, size_t end) {
    (void)unused;
    for (size_t i = begin; i < end; i++) burn_cpu(i, 1);
    count_range(begin, end);
}

/* The last eighth of the range holds most of the work, which defeats an even split. */
static void process_uneven_items(void *unused, size_t begin, size_t end) {
    (void)unused;
    size_t expensive_begin = pass_size - pass_size / 8, i = begin;
    for (; i < end && i < expensive_begin; i++) burn_cpu(i, 1);
    for (; i < end; i++) burn_cpu(i, 16);
    count_range(begin, end);
}

static void process_expensive_items(void *unused, size_t begin, size_t end) {
    (void)unused;
    for (size_t i = begin; i < end; i++) burn_cpu(i, 2);
    count_range(begin, end);
}

static struct pass run_loop_pass(size_t count, int64_t deadline_ns) {
    (void)deadline_ns;
    int32_t is_uneven = get_setting("uneven") != 0;
    range_fn body = is_uneven ? process_uneven_items : process_even_items;
    range_fn bodies[] = {body, get_setting("alternate") ? process_expensive_items : body};
    /* Repeats short loops to amortize the clock reads, and runs both bodies equally often. */
    size_t loop_count = (body == bodies[1] ? 1 : 2) * (1 + 50000 / (size_t)get_setting("n"));
    pass_size = count;
    int64_t start_ns = get_time_ns();
    for (size_t i = 0; i < loop_count; i++) pool_run_loop(bodies[i % 2], count, is_uneven);
    int64_t elapsed_ns = get_time_ns() - start_ns;
    for (size_t i = 0; i < loop_count; i++) expect_range(0, count);
    return (struct pass){loop_count * count, elapsed_ns};
}

void run_loop(void) { measure_on_pool(run_loop_pass, 1); }

/* The terms are small integers, so the sum is exact in any order. */
static double sum_range(size_t begin, size_t end) {
    double sum = 0;
    for (size_t i = begin; i < end; i++) sum += (double)(int)(i % 1024);
    return sum;
}

static struct pass run_reduce_pass(size_t count, int64_t deadline_ns) {
    (void)deadline_ns;
    size_t period_count = count / 1024;
    double expected = (double)period_count * sum_range(0, 1024) + sum_range(0, count % 1024);
    size_t loop_count = 1 + 50000 / (size_t)get_setting("n");
    int64_t start_ns = get_time_ns();
    for (size_t i = 0; i < loop_count; i++) {
        double sum = pool_reduce(sum_range, count);
        if (sum != expected) fail("reduce returned %.0f, expected %.0f", sum, expected);
    }
    return (struct pass){loop_count * count, get_time_ns() - start_ns};
}

void run_reduce(void) { measure_on_pool(run_reduce_pass, 1); }

static void increment_counter(void *run_count) { ++*(size_t *)run_count; }

/* Every task runs on a new thread, so one plain counter replaces the per-thread checksums. */
static struct pass run_lifecycle_pass(size_t count, int64_t deadline_ns) {
    int64_t start_ns = get_time_ns();
    size_t completed_count = 0, run_count = 0;
    do {
        open_pool(JOINS_THREADS, 0);
        pool_execute(increment_counter, &run_count);
        pool_close();
        if (run_count != ++completed_count)
            fail("not every task ran once: %zu runs of %zu tasks", run_count, completed_count);
    } while (completed_count < count && get_time_ns() < deadline_ns);
    return (struct pass){completed_count, get_time_ns() - start_ns};
}

void run_lifecycle(void) { report_metric("ns", warm_up_and_measure(run_lifecycle_pass)); }
