/* glibc allocates a thread's static TLS from its stack. This is a separate program because the
 * array below is allocated for every thread of the process. */
#include "pools.h"

static _Thread_local volatile int tls_array[MIB / sizeof(int)];

static void use_tls(void *unused) {
    (void)unused;
    CHECK_EQ(tls_array[COUNT_OF(tls_array) - 1], 0);
}

TEST(default_stack_fits_large_tls_on_worker_and_timer_threads) {
    bobbin_pool *pool = create_fixed_pool(1);
    bobbin_task_options options = make_default_options();
    options.delay_ns = 1;
    CHECK_OK(wait_and_free(submit_with_options(pool, use_tls, NULL, options)));
    verify_and_free_pool(pool);
}

TEST(stack_too_small_for_tls_fails_and_error_names_stack_size) {
    bobbin_config config = make_default_config();
    config.stack_size = MIB;
    bobbin_pool *pool = create_pool(config);
    CHECK_STATUS(bobbin_execute(pool, use_tls, NULL), BOBBIN_ERR_THREAD);
    CHECK_CONTAINS(bobbin_last_error(), "stack_size");
    verify_and_free_pool(pool);
}
