/* A C89 client. Prints the version if tasks run and the pool recovers from a forced unwind, which
 * requires correctly linked unwind tables and unwinder. */
#include <bobbin.h>
#include <pthread.h>
#include <stdio.h>

#ifdef WITH_OTHER_ARCHIVE
int32_t other_archive_catch_panic(int32_t value);
#endif

static void exit_thread(void *arg) { pthread_exit(arg); }

static void store_result(void *arg) {
#ifdef WITH_OTHER_ARCHIVE
    *(int *)arg = other_archive_catch_panic(42);
#else
    *(int *)arg = 42;
#endif
}

static bobbin_status run_task(bobbin_pool *pool, bobbin_task_fn fn, void *arg) {
    bobbin_future *future;
    bobbin_status status = bobbin_submit(pool, fn, arg, NULL, &future);
    if (status == BOBBIN_OK) status = bobbin_future_wait(future, BOBBIN_FOREVER);
    bobbin_future_free(future);
    return status;
}

int main(void) {
    bobbin_pool *pool;
    int result = 0;

    if (bobbin_pool_new(NULL, &pool) != BOBBIN_OK) return 1;
    if (run_task(pool, exit_thread, NULL) != BOBBIN_ERR_FAILED) return 2;
    if (run_task(pool, store_result, &result) != BOBBIN_OK || result != 42) return 3;
    bobbin_pool_free(pool);
    puts(bobbin_version());
    return 0;
}
