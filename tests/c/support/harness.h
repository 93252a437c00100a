/* The header that tests include: registration, assertions, latches and pool setup. */
#ifndef TEST_HARNESS_H
#define TEST_HARNESS_H

#include <bobbin.h>

#include "runner.h"
#include "sync.h"

void check_status(const char *file, int line, const char *call, bobbin_status status,
                  bobbin_status expected);

#define CHECK_STATUS(call, expected) check_status(__FILE__, __LINE__, #call, (call), (expected))
#define CHECK_OK(call) check_status(__FILE__, __LINE__, #call, (call), BOBBIN_OK)

/* Checks that `call` returns BOBBIN_ERR_INVALID with an error message that contains `cause`. */
#define CHECK_INVALID(call, cause)                  \
    do {                                            \
        CHECK_STATUS(call, BOBBIN_ERR_INVALID);     \
        CHECK_CONTAINS(bobbin_last_error(), cause); \
    } while (0)

#define WAIT_FOR_STAT(pool, field, expected)                                            \
    do {                                                                                \
        int64_t start_ns_ = now_ns();                                                   \
        intmax_t expected_ = (intmax_t)(expected), actual_;                             \
        while ((actual_ = (intmax_t)get_stats(pool).field) != expected_)                \
            if (!sleep_before_retry(start_ns_))                                         \
                FAIL("timed out: %s is %jd, expected %jd", #field, actual_, expected_); \
    } while (0)

bobbin_config make_default_config(void);
bobbin_config make_sized_config(int32_t core_threads, int32_t max_threads, size_t queue_capacity);
bobbin_config get_config(bobbin_pool *pool);
bobbin_task_options make_default_options(void);
bobbin_stats get_stats(bobbin_pool *pool);

bobbin_pool *create_pool(bobbin_config config);
/* Creates a pool with `threads` core threads and an unbounded queue. */
bobbin_pool *create_fixed_pool(int32_t threads);
/* Submits `count` tasks that block on `latch`, and returns once all have arrived. */
void block_workers(bobbin_pool *pool, struct latch *latch, int count);
/* Shuts the pool down, awaits termination, checks that every task has exactly one final status, and
 * frees the pool. */
void verify_and_free_pool(bobbin_pool *pool);

/* Returns the queue's file descriptor, or on Windows its event handle. */
intptr_t get_queue_waitable(bobbin_completions *queue);

void do_nothing(void *unused);
/* Increments an atomic_int. */
void increment_atomic(void *counter);

#endif
