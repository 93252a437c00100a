/* The interface that a pool implementation provides to the workloads. One pool exists at a time, so
   there is no handle. defaults.c defines every function that an implementation omits.
   rust/src/lib.rs mirrors the types. */
#ifndef BENCH_IMPLEMENTATION_H
#define BENCH_IMPLEMENTATION_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef void (*task_fn)(void *arg);
typedef size_t (*value_fn)(size_t index);
typedef double (*sum_fn)(size_t begin, size_t end);
typedef void (*range_fn)(void *unused, size_t begin, size_t end);

enum feature {
    BOUNDED = 1, /* a submit blocks while `capacity` tasks are queued */
    HAND_OFF = 2, /* a submit blocks until a worker takes the task */
    PRIORITIES = 4, /* pool_execute_with_priority is available */
    HOOKS = 8, /* count_hook is called before and after each task */
    ELASTIC = 16, /* threads start on demand, up to `workers` */
    JOINS_THREADS = 32, /* pool_close drains the queue and joins the threads */
    MEASURE_LATENCY = 64, /* the pool records each task's latency */
    CALLER_RUNS = 128, /* with BOUNDED: a submit runs its task instead of blocking */
    DYNAMIC_GRAPH = 256, /* pool_run_graph starts tasks before the graph is complete */
    TRACING = 512, /* the pool records a timeline of up to TRACE_EVENT_COUNT tasks */
};

/* More than a run submits, since an event that is dropped costs less. */
enum { TRACE_EVENT_COUNT = 1 << 20 };

enum option {
    DEADLINE = 1, /* a deadline of one hour */
    DONE_CALLBACK, /* a callback that calls count_hook twice */
    DELAY, /* a delay of get_timer_delay_ns */
};

struct pool_spec {
    size_t workers;
    size_t capacity;
    int64_t spin_ns; /* 0 selects the pool's default */
    uint32_t features;
    int32_t caller_participates; /* the calling thread may replace one worker */
};

/* Sizes for pool_execute_copy. In C++, OWNING_COPY captures an object with a destructor. */
enum { OWNING_COPY = 16, SMALL_COPY = 24, LARGE_COPY = 64 };

enum { MAX_DEPENDENCIES = 4 };

struct graph_node {
    uint32_t dependencies[MAX_DEPENDENCIES]; /* distinct indices, below this node's own */
    uint16_t dependency_count;
    uint16_t has_dependents;
};

void print_version(void);
uint32_t pool_get_features(void);
void pool_open(const struct pool_spec *spec);
void pool_close(void);

/* Fire and forget. */
void pool_execute(task_fn fn, void *arg);
void pool_execute_nested(task_fn fn, void *arg); /* from inside a task */
void pool_execute_with_priority(task_fn fn, void *arg, int32_t priority); /* -1 (low) to 1 */
void pool_execute_with_option(task_fn fn, void *arg, int32_t option);
void pool_execute_copy(task_fn fn, const void *data, size_t size);
void pool_execute_batch(task_fn fn, void *const *args, size_t count);

/* These run fn for each index below count and wait. Those that take a value_fn return the sum. */
size_t pool_call(value_fn fn, size_t index);
size_t pool_sum_futures(value_fn fn, size_t count);
size_t pool_sum_completions(value_fn fn, size_t count, size_t window); /* `window` in flight */
void pool_run_group(task_fn fn, size_t count);
void pool_run_burst(task_fn fn, size_t count); /* the pool holds no other task */
void pool_run_loop(range_fn body, size_t count, int32_t is_uneven);

/* Returns the sum of sum_range over a partition of the indices below count. */
double pool_reduce(sum_fn sum_range, size_t count);

/* Calls fn on a thread of the pool and waits. Only fn may call the next two functions. */
void pool_enter(task_fn fn, void *arg);
void pool_join(task_fn left_fn, void *left_arg, task_fn right_fn, void *right_arg);
uint64_t pool_compute_fibonacci(uint64_t index); /* by the library's own join, with closures */

/* Returns fn(left), run as a task, plus fn(right), run on this thread. Called from a task. */
size_t pool_fork_join(value_fn fn, size_t left, size_t right);

/* Runs fn for each node's index after the node's dependencies, and waits. */
void pool_run_graph(task_fn fn, const struct graph_node *nodes, size_t count);

/* A strand runs its tasks one at a time, in submit order. */
void pool_create_strands(size_t count);
void pool_execute_in_strand(size_t strand, task_fn fn, void *arg);
void pool_free_strands(void);

/* Transforms the indices below count in parallel, at most `window` at a time, and passes the values
   to `consume` in index order. */
void pool_run_pipeline(value_fn transform, task_fn consume, size_t count, size_t window);

/* Returns fn applied `count` times to 0, with each call a continuation of the previous one. */
size_t pool_chain_continuations(value_fn fn, size_t count);

/* Schedule `count` timers with get_timer_delay_ns; cancel them and return the cancelled count. */
void pool_set_timers(task_fn fn, size_t count);
size_t pool_cancel_timers(void);

/* Defined by the harness. */
void *allocate_array(size_t count, size_t size); /* zeroed; exits on failure */
void count_hook(void);
int64_t get_timer_delay_ns(size_t index);
void fail(const char *format, ...) __attribute__((noreturn, format(printf, 1, 2)));

#ifdef __cplusplus
}
#endif

#endif
