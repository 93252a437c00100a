/* A blocked submitter spins for capacity, and must recheck the pool's state when it finds some. */
#include "fixtures.h"

/* Runs between the submit's first capacity check and its spin. The second task keeps the worker
 * alive. */
static int32_t shut_down_and_free_capacity(void *context, bobbin_task_fn fn, void *arg) {
    CHECK_OK(bobbin_pool_shutdown(pool));
    latch_release(&latch, 1);
    latch_wait_for_arrivals(&latch, 2);
    return BOBBIN_REJECT_BLOCK;
}

TEST(capacity_freed_after_shutdown_does_not_admit_task) {
    bobbin_config config = make_sized_config(1, 1, 1);
    config.spin_ns = BOBBIN_MS(1);
    config.on_reject = shut_down_and_free_capacity;
    start_full_pool(config);
    CHECK_STATUS(bobbin_execute(pool, do_nothing, NULL), BOBBIN_ERR_SHUTDOWN);
    open_latch_and_free_pool();
}
