/* Threads that a task exits, and the handles of threads. */
#include <process.h>
#include <windows.h>

#include "harness.h"

static void end_crt_thread(void *unused) { _endthreadex(0); }

static bobbin_status run_task(bobbin_pool *pool, bobbin_task_fn fn) {
    bobbin_future *future;
    CHECK_OK(bobbin_submit(pool, fn, NULL, NULL, &future));
    bobbin_status status = bobbin_future_wait(future, BOBBIN_FOREVER);
    bobbin_future_free(future);
    return status;
}

static void count_stop(void *counter, int32_t index, void *local) { increment_atomic(counter); }

TEST(exit_thread_fails_the_task_and_replaces_the_worker) {
    atomic_int stop_count = 0;
    bobbin_config config = make_sized_config(1, 1, BOBBIN_UNBOUNDED);
    config.context = &stop_count;
    config.on_thread_stop = count_stop;
    bobbin_pool *pool = create_pool(config);
    CHECK_STATUS(run_task(pool, exit_thread), BOBBIN_ERR_FAILED);
    CHECK_STATUS(run_task(pool, end_crt_thread), BOBBIN_ERR_FAILED);
    CHECK_OK(run_task(pool, do_nothing));
    verify_and_free_pool(pool);
    CHECK_EQ(stop_count, 3);
}

static void wait_and_exit_thread(void *latch) {
    latch_wait(latch);
    ExitThread(0);
}

static void add_to_counter(void *counter) { counter_add(counter, 1); }

TEST(exit_thread_in_a_detached_pool_terminates_it) {
    struct counter terminated = {0};
    struct latch latch = {0};
    bobbin_config config = make_sized_config(1, 1, BOBBIN_UNBOUNDED);
    config.context = &terminated;
    config.on_terminated = add_to_counter;
    bobbin_pool *pool = create_pool(config);
    CHECK_OK(bobbin_execute(pool, wait_and_exit_thread, &latch));
    latch_wait_for_arrivals(&latch, 1);
    bobbin_worker_info worker;
    CHECK_OK(bobbin_pool_workers(pool, &worker, sizeof worker, 1, &(size_t){0}));
    CHECK(is_thread_alive(worker.thread_id));
    CHECK_OK(bobbin_pool_shutdown(pool));
    bobbin_pool_detach(pool);
    latch_open(&latch);
    counter_wait(&terminated, 1);
    WAIT_UNTIL(!is_thread_alive(worker.thread_id));
}

/* wine does not implement GetProcessHandleCount. A handle is a small multiple of 4. */
static int count_handles(void) {
    int count = 0;
    for (uintptr_t value = 4; value < 2048; value += 4)
        count += GetHandleInformation((HANDLE)value, &(DWORD){0}) != 0;
    return count;
}

static bobbin_pool *create_used_pool(void) {
    bobbin_pool *pool = create_fixed_pool(2);
    CHECK_OK(bobbin_pool_prestart(pool));
    CHECK_STATUS(run_task(pool, exit_thread), BOBBIN_ERR_FAILED);
    bobbin_task_options options = make_default_options();
    options.delay_ns = BOBBIN_SECONDS(3600);
    CHECK_OK(bobbin_submit(pool, do_nothing, NULL, &options, NULL));
    return pool;
}

TEST(freed_and_detached_pools_close_their_handles) {
    bobbin_pool_free(create_used_pool());
    int handle_count = count_handles();
    bobbin_pool_free(create_used_pool());
    CHECK_EQ(count_handles(), handle_count);
    bobbin_pool *pool = create_used_pool();
    CHECK_OK(bobbin_pool_shutdown(pool));
    bobbin_pool_detach(pool);
    WAIT_UNTIL(count_handles() == handle_count);
}

enum { EXCEPTION_CODE = 0x20000001 };
static atomic_int filter_count;

static LONG WINAPI filter_exception(EXCEPTION_POINTERS *exception) {
    CHECK_EQ(exception->ExceptionRecord->ExceptionCode, EXCEPTION_CODE);
    filter_count++;
    return EXCEPTION_CONTINUE_EXECUTION;
}

static void raise_exception(void *unused) { RaiseException(EXCEPTION_CODE, 0, 0, NULL); }

/* A crash reporter needs this, and so every frame of a worker needs unwind information. */
TEST(exception_in_a_task_reaches_the_unhandled_exception_filter) {
    SetUnhandledExceptionFilter(filter_exception);
    bobbin_pool *pool = create_fixed_pool(1);
    CHECK_OK(run_task(pool, raise_exception));
    CHECK_EQ(filter_count, 1);
    verify_and_free_pool(pool);
}
