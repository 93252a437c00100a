/* bobbin_parallel_for_slots: a loop whose concurrent bodies have distinct slot indexes. */
#include "fixtures.h"

enum { MAX_SLOT_COUNT = 8, ITEM_COUNT = 500 };

struct slot_loop {
    int32_t slot_count;
    bobbin_task_fn chunk_action;
    atomic_bool is_slot_in_use[MAX_SLOT_COUNT];
    /* Not atomic: the loop must order the bodies that share a slot. */
    size_t index_sums[MAX_SLOT_COUNT];
};

static void add_indexes(void *arg, int32_t slot, size_t begin, size_t end) {
    struct slot_loop *loop = arg;
    CHECK(slot >= 0 && slot < loop->slot_count);
    CHECK(!atomic_exchange(&loop->is_slot_in_use[slot], true));
    loop->chunk_action(NULL);
    for (size_t i = begin; i < end; i++) loop->index_sums[slot] += i;
    loop->is_slot_in_use[slot] = false;
}

static void check_slot_loop(size_t item_count, size_t grain, int32_t slot_count,
                            bobbin_task_fn chunk_action) {
    struct slot_loop loop = {.slot_count = slot_count, .chunk_action = chunk_action};
    CHECK_OK(
        bobbin_parallel_for_slots(pool, 1, 1 + item_count, grain, slot_count, add_indexes, &loop));
    size_t sum = 0;
    for (int32_t slot = 0; slot < slot_count; slot++) sum += loop.index_sums[slot];
    CHECK_EQ(sum, item_count * (item_count + 1) / 2);
}

static void sleep_briefly(void *unused) { sleep_ns(1000); }

TEST(slots_are_exclusive_and_cover_range) {
    pool = create_fixed_pool(4);
    const size_t grains[] = {0, 1, 7, SIZE_MAX};
    for (int32_t slot_count = 1; slot_count <= MAX_SLOT_COUNT; slot_count++)
        for (size_t i = 0; i < COUNT_OF(grains); i++) {
            check_slot_loop(0, grains[i], slot_count, do_nothing);
            check_slot_loop(ITEM_COUNT, grains[i], slot_count, sleep_briefly);
        }
    verify_and_free_pool(pool);
}

static void block_on_latch(void *unused) { latch_wait(&latch); }

static void run_blocking_loop(void *slot_count) {
    check_slot_loop(ITEM_COUNT, 1, (int32_t)(intptr_t)slot_count, block_on_latch);
}

TEST(concurrency_reaches_and_never_exceeds_slot_count) {
    for (intptr_t slot_count = 1; slot_count <= 5; slot_count += 2) {
        pool = create_fixed_pool(8);
        CHECK_OK(bobbin_execute(pool, run_blocking_loop, (void *)slot_count));
        latch_wait_for_arrivals(&latch, (int)slot_count);
        wait_for_quiescence();
        CHECK_EQ(latch.arrived.count, slot_count);
        open_latch_and_free_pool();
        latch = (struct latch){0};
    }
}

static void run_inner_loop(void *unused) { check_slot_loop(50, 1, 3, do_nothing); }

static void join_inner_loops(void *unused) {
    CHECK_OK(bobbin_join(pool, run_inner_loop, NULL, run_inner_loop, NULL));
}

static void run_outer_loop(void *unused) { check_slot_loop(ITEM_COUNT, 1, 3, join_inner_loops); }

TEST(slots_stay_exclusive_across_nested_joins_and_loops) {
    for (int32_t thread_count = 1; thread_count <= 4; thread_count++) {
        pool = create_fixed_pool(thread_count);
        for (int i = 0; i < 2; i++) submit_spy_with_action(run_outer_loop);
        run_outer_loop(NULL);
        wait_for_idle();
        verify_and_free_pool(pool);
    }
}

static void fail_in_body(void *unused, int32_t slot, size_t begin, size_t end) { fail_task(NULL); }

TEST(failure_of_body_fails_loop) {
    pool = create_fixed_pool(2);
    CHECK_STATUS(bobbin_parallel_for_slots(pool, 0, 10, 1, 2, fail_in_body, NULL),
                 BOBBIN_ERR_FAILED);
    verify_and_free_pool(pool);
}

TEST(nonpositive_slot_count_or_null_body_is_invalid) {
    pool = create_fixed_pool(1);
    CHECK_INVALID(bobbin_parallel_for_slots(pool, 0, 10, 1, 0, fail_in_body, NULL), "slot_count");
    CHECK_INVALID(bobbin_parallel_for_slots(pool, 0, 10, 1, -1, fail_in_body, NULL), "slot_count");
    CHECK_INVALID(bobbin_parallel_for_slots(pool, 0, 10, 1, 1, NULL, NULL), "NULL");
    verify_and_free_pool(pool);
}

static void count_items(void *item_count, int32_t slot, size_t begin, size_t end) {
    atomic_fetch_add((atomic_size_t *)item_count, end - begin);
}

TEST(maximum_slot_count_is_accepted) {
    pool = create_fixed_pool(2);
    atomic_size_t item_count = 0;
    CHECK_OK(
        bobbin_parallel_for_slots(pool, 0, ITEM_COUNT, 1, INT32_MAX, count_items, &item_count));
    CHECK_EQ(item_count, ITEM_COUNT);
    verify_and_free_pool(pool);
}

TEST(paused_pool_runs_loop_on_caller) {
    pool = create_fixed_pool(2);
    CHECK_OK(bobbin_pool_pause(pool));
    check_slot_loop(ITEM_COUNT, 1, 4, do_nothing);
    verify_and_free_pool(pool);
}
