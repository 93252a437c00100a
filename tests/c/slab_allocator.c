/* The slabs of a backlog of futures are released to the OS once the futures are freed. */

#include "fixtures.h"

enum { MIB = 1 << 20, FUTURE_COUNT = 200000, HEADER_SIZE = 64 };

static bobbin_future *futures[2 * FUTURE_COUNT];
static int64_t resident_before, mapped_before;

/* Submits in batches of 1,000, so that queue memory does not affect the measurement. */
static void run_backlog(int count) {
    /* A malloc arena for the worker would map 64 MiB. */
    use_one_malloc_arena();
    pool = create_fixed_pool(1);
    run_in_pool(do_nothing, NULL);
    wait_for_quiescence();
    for (int i = 0; i < count; i++) ((bobbin_future *volatile *)futures)[i] = NULL;
    resident_before = get_resident_bytes();
    mapped_before = get_mapped_bytes();
    for (int i = 0; i < count; i++) {
        CHECK_OK(bobbin_submit(pool, do_nothing, NULL, NULL, &futures[i]));
        if (i % 1000 == 0) wait_for_idle();
    }
    CHECK_GE(get_resident_bytes() - resident_before, (int64_t)count * HEADER_SIZE * 9 / 10);
    wait_for_idle();
    wait_for_quiescence();
}

static void run_and_free_backlog(int count) {
    run_backlog(count);
    for (int i = 0; i < count; i++) bobbin_future_free(futures[i]);
}

static bool is_memory_released(void) {
    return get_resident_bytes() - resident_before <= MIB &&
           get_mapped_bytes() - mapped_before <= MIB;
}

TEST(idle_pool_releases_slabs) {
    run_and_free_backlog(FUTURE_COUNT);
    WAIT_UNTIL(is_memory_released());
    check_no_wakeups();
    verify_and_free_pool(pool);
}

TEST(low_rate_submits_do_not_retain_slabs) {
    run_and_free_backlog(FUTURE_COUNT / 5);
    WAIT_UNTIL((run_in_pool(do_nothing, NULL), is_memory_released()));
    verify_and_free_pool(pool);
}

/* Runs a backlog that exceeds the allocator's free list of slabs. */
static void run_small_backlog(void) {
    enum { COUNT = 6000 };
    for (int i = 0; i < COUNT; i++)
        CHECK_OK(bobbin_submit(pool, do_nothing, NULL, NULL, &futures[i]));
    wait_for_idle();
    for (int i = 0; i < COUNT; i++) bobbin_future_free(futures[i]);
}

TEST(repeated_small_backlogs_do_not_retain_slabs) {
    run_and_free_backlog(FUTURE_COUNT);
    WAIT_UNTIL((run_small_backlog(), get_resident_bytes() - resident_before <= 4 * MIB));
    verify_and_free_pool(pool);
}

TEST(slabs_are_released_after_worker_exit) {
    run_and_free_backlog(FUTURE_COUNT);
    RECONFIGURE(keep_alive_ns, 0);
    RECONFIGURE(allow_core_timeout, 1);
    WAIT_UNTIL(is_memory_released());
    verify_and_free_pool(pool);
}

TEST(few_retained_futures_pin_less_than_half_of_slabs) {
    enum { COUNT = 2 * FUTURE_COUNT, KEEP_INTERVAL = 2000 };
    run_backlog(COUNT);
    for (int i = 0; i < COUNT; i++)
        if (i % KEEP_INTERVAL != 0) bobbin_future_free(futures[i]);
    WAIT_UNTIL(get_resident_bytes() - resident_before < COUNT * HEADER_SIZE / 2);
    verify_and_free_pool(pool);
    for (int i = 0; i < COUNT; i += KEEP_INTERVAL) bobbin_future_free(futures[i]);
}
