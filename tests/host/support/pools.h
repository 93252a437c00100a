/* Pool helper functions shared by the host tests. */
#ifndef HOST_POOLS_H
#define HOST_POOLS_H

#include "harness.h"
#include "process.h"

bobbin_future *submit_with_options(bobbin_pool *pool, bobbin_task_fn fn, void *arg,
                                   bobbin_task_options options);
/* Waits for `future`, frees it and returns the task's final status. */
bobbin_status wait_and_free(bobbin_future *future);
/* Submits fn(arg) and returns its final status. */
bobbin_status submit_and_wait(bobbin_pool *pool, bobbin_task_fn fn, void *arg);
/* Runs fn(arg) on a new one-worker pool, and checks that its final status is BOBBIN_OK. */
void run_on_new_pool(bobbin_config config, bobbin_task_fn fn, void *arg);
/* Checks that `pool` runs `count` tasks concurrently. */
void check_concurrency(bobbin_pool *pool, int count);
/* Starts the pool's timer thread by submitting a task with a one-hour delay. */
void start_timer_thread(bobbin_pool *pool);

/* A parallel_for body that adds its chunk's length to an atomic_size_t. */
void count_indices(void *counter, size_t begin, size_t end);
/* The same, as a parallel_for_slots body. */
void count_indices_with_slot(void *counter, int32_t slot, size_t begin, size_t end);
/* Returns 2 to the power of `height`, by counting the leaves of a tree of joins on `pool`. */
int count_leaves_with_join(bobbin_pool *pool, int height);

#endif
