/* Weak definitions for the functions that an implementation omits: a generic version or an
   error. */
#include <semaphore.h>
#include <stdatomic.h>

#include "harness.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
#define DEFAULT __attribute__((weak))
#define UNSUPPORTED { fail("this implementation does not support %s", __func__); }

DEFAULT void pool_execute(task_fn fn, void *arg) UNSUPPORTED
DEFAULT void pool_execute_with_priority(task_fn fn, void *arg, int32_t priority) UNSUPPORTED
DEFAULT void pool_execute_with_option(task_fn fn, void *arg, int32_t option) UNSUPPORTED
DEFAULT void pool_execute_copy(task_fn fn, const void *data, size_t size) UNSUPPORTED
DEFAULT size_t pool_sum_futures(value_fn fn, size_t count) UNSUPPORTED
DEFAULT size_t pool_call(value_fn fn, size_t index) UNSUPPORTED
DEFAULT size_t pool_sum_completions(value_fn fn, size_t count, size_t window) UNSUPPORTED
DEFAULT size_t pool_fork_join(value_fn fn, size_t left, size_t right) UNSUPPORTED
DEFAULT void pool_run_loop(range_fn body, size_t count, int32_t is_uneven) UNSUPPORTED
DEFAULT double pool_reduce(sum_fn sum_range, size_t count) UNSUPPORTED
DEFAULT void pool_join(task_fn left_fn, void *left_arg, task_fn right_fn, void *right_arg) UNSUPPORTED
DEFAULT uint64_t pool_compute_fibonacci(uint64_t index) UNSUPPORTED
DEFAULT void pool_run_graph(task_fn fn, const struct graph_node *nodes, size_t count) UNSUPPORTED
DEFAULT void pool_create_strands(size_t count) UNSUPPORTED
DEFAULT void pool_execute_in_strand(size_t strand, task_fn fn, void *arg) UNSUPPORTED
DEFAULT void pool_free_strands(void) UNSUPPORTED
DEFAULT void pool_run_pipeline(value_fn fn, task_fn consume, size_t count, size_t window) UNSUPPORTED
DEFAULT size_t pool_chain_continuations(value_fn fn, size_t count) UNSUPPORTED
DEFAULT void pool_set_timers(task_fn fn, size_t count) UNSUPPORTED
DEFAULT size_t pool_cancel_timers(void) UNSUPPORTED

DEFAULT uint32_t pool_get_features(void) { return 0; }

DEFAULT void pool_enter(task_fn fn, void *arg) { fn(arg); }

DEFAULT void pool_execute_nested(task_fn fn, void *arg) { pool_execute(fn, arg); }

DEFAULT void pool_execute_batch(task_fn fn, void *const *args, size_t count) {
    for (size_t i = 0; i < count; i++) pool_execute(fn, args[i]);
}

static struct {
    _Alignas(128) atomic_size_t pending_count;
    task_fn fn;
    sem_t semaphore;
} latch;

__attribute__((constructor)) static void init_latch(void) { sem_init(&latch.semaphore, 0, 0); }

static void count_down(void *arg) {
    latch.fn(arg);
    if (atomic_fetch_sub(&latch.pending_count, 1) == 1) sem_post(&latch.semaphore);
}

DEFAULT void pool_run_group(task_fn fn, size_t count) {
    latch.fn = fn;
    latch.pending_count = count;
    for (size_t i = 0; i < count; i++) pool_execute(count_down, (void *)i);
    sem_wait(&latch.semaphore);
}

DEFAULT void pool_run_burst(task_fn fn, size_t count) { pool_run_group(fn, count); }
