/* The stack limit of inline tasks, on a thread that switches between fibers. */
#include <windows.h>

#include "harness.h"

enum { FRAME_SIZE = 16 << 10, FIBER_STACK_SIZE = 1 << 20, MIN_DEPTH = 16 };

static bobbin_pool *pool;
static int depth;

/* The library's limit of 1,024 levels would overflow either stack. */
static void nest_until_refused(void *unused) {
    volatile char frame[FRAME_SIZE];
    frame[0] = 1;
    depth++;
    bobbin_execute(pool, nest_until_refused, NULL);
    CHECK_EQ(frame[0], 1);
}

static void check_nesting_stops(void) {
    depth = 0;
    nest_until_refused(NULL);
    CHECK_GE(depth, MIN_DEPTH);
}

static void WINAPI run_fiber(void *main_fiber) {
    check_nesting_stops();
    SwitchToFiber(main_fiber);
}

TEST(caller_runs_stops_before_it_overflows_the_current_fiber) {
    bobbin_config config = make_sized_config(1, 1, 0);
    config.rejection = BOBBIN_REJECT_CALLER_RUNS;
    pool = create_pool(config);
    struct latch latch = {0};
    block_workers(pool, &latch, 1);
    void *fiber = CreateFiberEx(0, FIBER_STACK_SIZE, 0, run_fiber, ConvertThreadToFiber(NULL));
    CHECK(fiber);
    SwitchToFiber(fiber);
    DeleteFiber(fiber);
    check_nesting_stops();
    latch_open(&latch);
    verify_and_free_pool(pool);
}
