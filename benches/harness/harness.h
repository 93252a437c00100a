/* Functions shared by the workloads. java/ implements the same methods for the JDK. */
#ifndef BENCH_HARNESS_H
#define BENCH_HARNESS_H

#include "implementation.h"

#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)

/* main.c: the command line and the output */
int64_t get_setting(const char *name);
void report_metric(const char *metric, double value);
void open_pool(uint32_t features, int32_t caller_participates);

/* measure.c: clocks, memory and repetition */
int64_t get_time_ns(void);
int64_t get_process_cpu_ns(void);
int64_t get_thread_cpu_ns(void);
void sleep_ns(int64_t duration_ns);
double get_memory_bytes(const char *status_field);
size_t calibrate_step_count(int64_t duration_ns); /* the burn_cpu steps that take duration_ns */
double get_quantile(int64_t *samples, size_t count, double fraction);

struct pass {
    size_t item_count;
    int64_t elapsed_ns;
};

/* Runs up to `count` items and verifies them. A pass that can stop early stops at deadline_ns. */
typedef struct pass (*pass_fn)(size_t count, int64_t deadline_ns);

void warm_up(pass_fn pass);
double measure_ns_per_item(pass_fn pass);
double warm_up_and_measure(pass_fn pass); /* warm_up, then measure_ns_per_item */

/* ideal.c */
double measure_without_pool(task_fn task, size_t tasks_per_thread, size_t thread_count);

/* checksum.c: verifies that each task ran exactly once */
void count_range(size_t begin, size_t end);
void count_task(void *index);
void expect_range(size_t begin, size_t end);
void wait_for_expected_tasks(int64_t start_ns);
void check_ran_once(void);
void check_hooks(void);

/* footprint.c: get_timer_delay_ns returns between this value and twice this value */
extern int64_t min_timer_delay_ns;

/* patterns.c */
void measure_on_pool(pass_fn pass, int32_t caller_participates);
struct pass finish_pass(size_t count, int64_t start_ns); /* also expects the tasks below count */
size_t compute_successor(size_t index); /* counts task `index` and returns index + 1 */

/* wakeup.c */
void open_warm_pool(int32_t caller_participates);

/* The workloads */
void run_latency(void);
void run_throughput(void);
void run_tree(void);
void run_blocking(void);
void run_round_trip(void);
void run_futures(void);
void run_completions(void);
void run_group(void);
void run_recursion(void);
void run_loop(void);
void run_reduce(void);
void run_fibonacci(void);
void run_quicksort(void);
void run_queens(void);
void run_tree_search(void);
void run_graph(void);
void run_strands(void);
void run_pipeline(void);
void run_continuations(void);
void run_lifecycle(void);
void run_low_rate(void);
void run_bursts(void);
void run_idle(void);
void run_backlog(void);
void run_timers(void);
void run_cancels(void);

/* Returns a hash of x. Chained calls are data-dependent, so the compiler cannot shorten them. */
static inline uint64_t mix_bits(uint64_t x) {
    return (x ^ x >> 29) * UINT64_C(0x9E3779B97F4A7C15);
}

static inline void burn_cpu(uint64_t x, size_t step_count) {
    while (step_count--) x = mix_bits(x);
    __asm__ volatile("" : : "r"(x));
}

#endif
