#include <alloca.h>
#include <signal.h>
#include <stdlib.h>
#include <ucontext.h>

#include "pools.h"
#include "smoke_test.h"

/* Touches pages in the direction of stack growth, so that no access skips the guard page. */
static void use_stack(void *bytes) {
    size_t size = *(size_t *)bytes;
    volatile char *buffer = alloca(size);
    for (; size >= KIB; size -= KIB) buffer[size - 1] = 1;
}

static bobbin_config make_config_with_stack(size_t size) {
    bobbin_config config = make_sized_config(1, 1, BOBBIN_UNBOUNDED);
    config.stack_size = size;
    return config;
}

static void set_default_stack_size(size_t size) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    CHECK_EQ(pthread_attr_setstacksize(&attributes, size), 0);
    CHECK_EQ(pthread_setattr_default_np(&attributes), 0);
    pthread_attr_destroy(&attributes);
}

TEST(default_stack_size_ignores_pthread_default) {
    set_default_stack_size(256 * KIB);
    run_on_new_pool(make_default_config(), use_stack, &(size_t){7 * MIB});
}

TEST(larger_stack_size_is_applied) {
    run_on_new_pool(make_config_with_stack(20 * MIB + 1), use_stack, &(size_t){19 * MIB});
}

TEST(tiny_and_unaligned_sizes_are_rounded_up) {
    const size_t sizes[] = {1, 100, 4095, 16 * KIB - 1, 16 * KIB + 1, 100003};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        run_on_new_pool(make_config_with_stack(sizes[i]), use_stack, &(size_t){8 * KIB});
}

TEST(minimum_stack_fits_a_forced_unwind) {
    bobbin_pool *pool = create_pool(make_config_with_stack(1));
    CHECK_STATUS(submit_and_wait(pool, exit_thread, NULL), BOBBIN_ERR_FAILED);
    verify_and_free_pool(pool);
}

static void run_smoke_test_task(void *unused) {
    (void)unused;
    run_smoke_test();
}

TEST(minimum_stack_fits_every_call) {
    run_on_new_pool(make_config_with_stack(1), run_smoke_test_task, NULL);
}

static void overflow_worker_stack(void *unused) {
    (void)unused;
    set_limit(RLIMIT_CORE, 0);
    run_on_new_pool(make_config_with_stack(256 * KIB), use_stack, &(size_t){MIB});
}

TEST(stack_overflow_in_task_raises_sigsegv) {
    CHECK_EQ(wait_for_child(fork_child(overflow_worker_stack, NULL)), -SIGSEGV);
}

struct recursion {
    bobbin_pool *pool;
    int depth;
    bobbin_status stop_status;
};

static void recurse_by_waiting(void *arg) {
    struct recursion *recursion = arg;
    volatile char frame[4 * KIB];
    frame[0] = 1;
    recursion->depth += frame[0];
    bobbin_future *child =
        submit_with_options(recursion->pool, recurse_by_waiting, arg, make_default_options());
    bobbin_status final_status = bobbin_future_wait(child, BOBBIN_FOREVER);
    if (final_status != BOBBIN_OK) {
        recursion->stop_status = final_status;
        CHECK_OK(bobbin_future_cancel(child, 0));
    }
    bobbin_future_free(child);
}

TEST(nested_waits_stop_before_a_small_stack_overflows) {
    struct recursion recursion = {.pool = create_pool(make_config_with_stack(128 * KIB))};
    CHECK_OK(submit_and_wait(recursion.pool, recurse_by_waiting, &recursion));
    CHECK_STATUS(recursion.stop_status, BOBBIN_ERR_DEADLOCK);
    CHECK_GE(recursion.depth, 10);
    verify_and_free_pool(recursion.pool);
}

static struct recursion caller_runs;

static void recurse_by_submitting(void *unused) {
    caller_runs.depth++;
    bobbin_status status = bobbin_execute(caller_runs.pool, recurse_by_submitting, unused);
    if (status != BOBBIN_OK) caller_runs.stop_status = status;
}

static void check_caller_runs_stop(void (*recurse)(void), int min_depth) {
    struct latch latch = {0};
    bobbin_config config = make_sized_config(1, 1, 0);
    config.rejection = BOBBIN_REJECT_CALLER_RUNS;
    caller_runs.pool = create_pool(config);
    block_workers(caller_runs.pool, &latch, 1);
    recurse();
    CHECK_STATUS(caller_runs.stop_status, BOBBIN_ERR_FULL);
    CHECK_GE(caller_runs.depth, min_depth);
    latch_open(&latch);
    verify_and_free_pool(caller_runs.pool);
}

static void recurse_on_small_thread(void) {
    set_default_stack_size(128 * KIB);
    join_thread(start_thread(recurse_by_submitting, NULL));
}

TEST(caller_runs_stop_before_a_small_host_thread_overflows) {
    check_caller_runs_stop(recurse_on_small_thread, 10);
}

static void recurse_on_current_stack(void) { recurse_by_submitting(NULL); }

static void recurse_on_coroutine(void) {
    ucontext_t caller, coroutine;
    CHECK_EQ(getcontext(&coroutine), 0);
    coroutine.uc_stack = (stack_t){.ss_sp = malloc(8 * MIB), .ss_size = 8 * MIB};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, recurse_on_current_stack, 0);
    CHECK_EQ(swapcontext(&caller, &coroutine), 0);
    free(coroutine.uc_stack.ss_sp);
}

/* A coroutine's stack is outside its thread's stack bounds, which must not be treated as
 * exhausted. */
TEST(caller_runs_nest_on_a_coroutine_stack) { check_caller_runs_stop(recurse_on_coroutine, 1000); }
