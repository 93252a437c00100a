/* Workloads with idle periods, which measure wake-up latency and the CPU cost of waiting. */
#include <stdlib.h>
#include <sys/resource.h>

#include "harness.h"

#define BURST_INTERVAL_NS (2 * MILLISECOND)

static int64_t *latencies_ns;

/* Opens the pool and runs enough tasks to start every worker and fault in the code. */
void open_warm_pool(int32_t caller_participates) {
    enum { TASK_COUNT = 1000 };
    open_pool(0, caller_participates);
    int64_t start_ns = get_time_ns();
    for (size_t i = 0; i < TASK_COUNT; i++) pool_execute(count_task, (void *)i);
    expect_range(0, TASK_COUNT);
    wait_for_expected_tasks(start_ns);
    sleep_ns(5 * MILLISECOND);
}

static void record_latency(void *index) {
    latencies_ns[(size_t)index] = get_time_ns() - latencies_ns[(size_t)index];
    count_task(index);
}

void run_low_rate(void) {
    size_t count = (size_t)get_setting("n");
    latencies_ns = allocate_array(count, sizeof *latencies_ns);
    open_warm_pool(0);
    int64_t cpu_ns = get_process_cpu_ns();
    for (size_t i = 0; i < count; i++) {
        latencies_ns[i] = get_time_ns();
        pool_execute(record_latency, (void *)i);
        sleep_ns(MILLISECOND);
    }
    cpu_ns = get_process_cpu_ns() - cpu_ns;
    expect_range(0, count);
    wait_for_expected_tasks(get_time_ns());
    pool_close();
    report_metric("wake_ns", get_quantile(latencies_ns, count, 0.5));
    report_metric("cpu_ns", (double)cpu_ns / (double)count);
    free(latencies_ns);
}

static int64_t measure_burst(size_t count) {
    void (*run_burst)(task_fn fn, size_t count) =
        get_setting("group") ? pool_run_group : pool_run_burst;
    int64_t start_ns = get_time_ns();
    run_burst(count_task, count);
    int64_t elapsed_ns = get_time_ns() - start_ns;
    expect_range(0, count);
    check_ran_once();
    sleep_ns(BURST_INTERVAL_NS);
    return elapsed_ns;
}

void run_bursts(void) {
    size_t count = (size_t)get_setting("n"), completed_count = 0;
    int64_t duration_ns = get_setting("ms") * MILLISECOND;
    size_t max_count = (size_t)(duration_ns / BURST_INTERVAL_NS) + 1;
    int64_t *durations_ns = allocate_array(max_count, sizeof *durations_ns);
    open_warm_pool(1);
    measure_burst(count);
    int64_t cpu_ns = get_process_cpu_ns(), deadline_ns = get_time_ns() + duration_ns;
    do durations_ns[completed_count++] = measure_burst(count);
    while (completed_count < max_count && get_time_ns() < deadline_ns);
    cpu_ns = get_process_cpu_ns() - cpu_ns;
    pool_close();
    report_metric("ns", get_quantile(durations_ns, completed_count, 0.5) / (double)count);
    report_metric("cpu_ns", (double)cpu_ns / (double)(completed_count * count));
    free(durations_ns);
}

static long count_context_switches(int who) {
    struct rusage usage;
    getrusage(who, &usage);
    return usage.ru_nvcsw + usage.ru_nivcsw;
}

/* Returns the context switches of all other threads. Every wake-up is followed by one. */
static long count_worker_context_switches(void) {
    long thread_total, process_total;
    do {
        thread_total = count_context_switches(RUSAGE_THREAD);
        process_total = count_context_switches(RUSAGE_SELF);
    } while (thread_total != count_context_switches(RUSAGE_THREAD));
    return process_total - thread_total;
}

void run_idle(void) {
    open_warm_pool(0);
    sleep_ns(get_setting("warmup_ms") * MILLISECOND);
    long initial_count = count_worker_context_switches();
    sleep_ns(get_setting("ms") * MILLISECOND);
    report_metric("wakeups", (double)(count_worker_context_switches() - initial_count));
    pool_close();
}
