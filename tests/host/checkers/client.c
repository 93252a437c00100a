/* Runs under each sanitizer and Valgrind. The correct_ tests must produce no report, and each
 * injected_ test must produce one. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "pools.h"
#include "smoke_test.h"

TEST(correct_smoke_test) { run_smoke_test(); }

static void add_one(void *value) { ++*(int *)value; }

static void free_own_pool(void *pool) { bobbin_pool_free(pool); }

static void check_and_free(void *value) {
    CHECK_EQ(*(int *)value, 1);
    free(value);
}

static atomic_int thread_ids[2];

static void *record_thread_id(void *context, int32_t index) {
    atomic_store_explicit(&thread_ids[index], gettid(), memory_order_relaxed);
    return context;
}

TEST(correct_pool_freed_by_its_own_task) {
    for (int iteration = 0; iteration < 10; iteration++) {
        bobbin_config config = make_sized_config(2, 2, BOBBIN_UNBOUNDED);
        config.context = calloc(1, sizeof(int));
        config.on_thread_start = record_thread_id;
        config.on_terminated = check_and_free;
        bobbin_pool *pool = create_pool(config);
        CHECK_OK(bobbin_execute(pool, add_one, config.context));
        CHECK_OK(bobbin_execute(pool, free_own_pool, pool));
        for (int i = 0; i < 2; i++) {
            WAIT_UNTIL(thread_ids[i] && tgkill(getpid(), thread_ids[i], 0) != 0);
            thread_ids[i] = 0;
        }
    }
}

static int shared_value;

/* The tasks rendezvous through a relaxed counter, which creates no happens-before edge. */
static void rendezvous_and_write(void *arrived) {
    int arrival_index = atomic_fetch_add_explicit((atomic_int *)arrived, 1, memory_order_relaxed);
    while (atomic_load_explicit((atomic_int *)arrived, memory_order_relaxed) < 2 + arrival_index)
        sched_yield();
    shared_value++;
    atomic_fetch_add_explicit((atomic_int *)arrived, 1, memory_order_relaxed);
}

TEST(injected_data_race) {
    atomic_int arrived = 0;
    bobbin_pool *pool = create_fixed_pool(2);
    for (int i = 0; i < 2; i++) CHECK_OK(bobbin_execute(pool, rendezvous_and_write, &arrived));
    verify_and_free_pool(pool);
    CHECK_EQ(shared_value, 2);
}

TEST(injected_use_after_free) {
    bobbin_pool *pool = create_fixed_pool(1);
    bobbin_task_options options = make_default_options();
    int large_argument[256] = {0}; /* Valgrind tracks only copies that come from malloc. */
    options.copy_size = sizeof large_argument;
    bobbin_future *future = submit_with_options(pool, add_one, large_argument, options);
    verify_and_free_pool(pool);
    volatile int *copy = bobbin_future_arg(future);
    bobbin_future_free(future);
    shared_value = *copy;
}
