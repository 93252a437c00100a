/* bobbin_execute, bobbin_execute_copy and bobbin_execute_batch. */
#include <stdalign.h>

#include "fixtures.h"

enum { MAX_COPY_SIZE = 64 * 1024 };

static atomic_int run_count;
static uintptr_t expected_number;

static void expect_in_order(void *number) { CHECK_EQ((uintptr_t)number, expected_number++); }

static void execute_in_order(uintptr_t *next, int count) {
    for (int i = 0; i < count; i++)
        CHECK_OK(bobbin_execute(pool, expect_in_order, (void *)(*next)++));
}

TEST(single_worker_preserves_order_while_backlog_grows_and_drains) {
    start_busy_pool();
    uintptr_t next = 0;
    for (int round = 1; round <= 4; round++) {
        execute_in_order(&next, 30000);
        CHECK_OK(bobbin_execute(pool, latch_wait, &latch));
        execute_in_order(&next, 30000);
        latch_release(&latch, 1);
        execute_in_order(&next, 30000);
        latch_wait_for_arrivals(&latch, round + 1);
        CHECK_STAT(queued, 60000);
    }
    open_latch_and_free_pool();
    CHECK_EQ(expected_number, next);
}

static void expect_copy_in_order(void *copy) { expect_in_order(*(void **)copy); }

TEST(all_submit_functions_share_one_fifo_order) {
    start_busy_pool();
    bobbin_task_options labelled = make_default_options();
    labelled.label = "labelled";
    for (uintptr_t next = 0; next < 6000; next += 6) {
        void *numbers[16] = {0};
        for (uintptr_t i = 0; i < 6; i++) numbers[i] = (void *)(next + i);
        CHECK_OK(bobbin_execute(pool, expect_in_order, numbers[0]));
        CHECK_OK(bobbin_execute_copy(pool, expect_copy_in_order, &numbers[1], 8));
        CHECK_OK(bobbin_execute_copy(pool, expect_copy_in_order, &numbers[2], 64));
        CHECK_OK(bobbin_submit(pool, expect_in_order, numbers[3], &labelled, NULL));
        CHECK_OK(bobbin_execute_batch(pool, expect_in_order, &numbers[4], 2, NULL));
    }
    open_latch_and_free_pool();
    CHECK_EQ(expected_number, 6000);
}

static const size_t COPY_SIZES[] = {1,  7,   8,   9,   16,  23,  24,   25,           32,
                                    33, 100, 192, 193, 448, 449, 4096, MAX_COPY_SIZE};

/* The first byte is the index into COPY_SIZES, and seeds the remaining bytes. */
static void check_copy(void *copy) {
    unsigned char *bytes = copy;
    CHECK_EQ((uintptr_t)copy % alignof(max_align_t), 0);
    size_t size = COPY_SIZES[bytes[0]];
    for (size_t i = 0; i < size; i++) CHECK_EQ(bytes[i], (bytes[0] + i * 7) % 256);
    memset(copy, 0xFF, size);
    run_count++;
}

static void execute_copies(void) {
    static unsigned char buffer[MAX_COPY_SIZE + 1];
    unsigned char *unaligned = buffer + 1;
    bobbin_task_options options = make_default_options();
    for (size_t size_index = 0; size_index < COUNT_OF(COPY_SIZES); size_index++) {
        options.copy_size = COPY_SIZES[size_index];
        for (size_t i = 0; i < options.copy_size; i++)
            unaligned[i] = (unsigned char)(size_index + i * 7);
        CHECK_OK(bobbin_execute_copy(pool, check_copy, unaligned, options.copy_size));
        CHECK_OK(bobbin_submit(pool, check_copy, unaligned, &options, NULL));
        CHECK_EQ(unaligned[0], size_index);
        memset(unaligned, 0xEE, options.copy_size);
    }
}

static void check_copies_ran(void) {
    open_latch_and_free_pool();
    CHECK_EQ(run_count, 2 * COUNT_OF(COPY_SIZES));
}

TEST(queued_copy_is_complete_aligned_and_private) {
    start_busy_pool();
    execute_copies();
    check_copies_ran();
}

TEST(first_task_copy_is_complete_aligned_and_private) {
    pool = create_fixed_pool(2 * COUNT_OF(COPY_SIZES));
    execute_copies();
    check_copies_ran();
}

TEST(caller_run_copy_is_complete_aligned_and_private) {
    bobbin_config config = make_sized_config(1, 1, 0);
    config.rejection = BOBBIN_REJECT_CALLER_RUNS;
    start_full_pool(config);
    execute_copies();
    check_copies_ran();
}

static void check_unrun_copy(void *context, bobbin_task_fn fn, void *copy,
                             bobbin_status final_status) {
    CHECK(fn == check_copy);
    check_copy(copy);
}

TEST(unrun_copy_is_complete_aligned_and_private) {
    bobbin_config config = make_sized_config(1, 1, BOBBIN_UNBOUNDED);
    config.on_unrun = check_unrun_copy;
    pool = create_pool(config);
    block_workers(pool, &latch, 1);
    execute_copies();
    CHECK_OK(bobbin_pool_shutdown_now(pool, NULL));
    check_copies_ran();
}

TEST(oversized_or_null_copy_is_invalid) {
    static char large[MAX_COPY_SIZE + 1];
    pool = create_fixed_pool(1);
    CHECK_INVALID(bobbin_execute_copy(pool, do_nothing, large, sizeof large), "64 KiB");
    CHECK_INVALID(bobbin_execute_copy(pool, do_nothing, NULL, 1), "NULL");
    bobbin_task_options options = make_default_options();
    options.copy_size = sizeof large;
    CHECK_INVALID(bobbin_submit(pool, do_nothing, large, &options, NULL), "64 KiB");
    options.copy_size = 1;
    CHECK_INVALID(bobbin_submit(pool, do_nothing, NULL, &options, NULL), "NULL");
    CHECK_STAT(submitted, 0);
    verify_and_free_pool(pool);
}

enum { BATCH_SIZE = 40000 };
static atomic_int batch_run_counts[BATCH_SIZE];
static void *batch_args[BATCH_SIZE];

static void check_batch(size_t count, bobbin_status expected, size_t expected_accepted) {
    for (size_t i = 0; i < count; i++) batch_args[i] = &batch_run_counts[i];
    size_t accepted = SIZE_MAX;
    CHECK_STATUS(bobbin_execute_batch(pool, increment_atomic, batch_args, count, &accepted),
                 expected);
    CHECK_EQ(accepted, expected_accepted);
}

static void check_only_prefix_ran(size_t length) {
    open_latch_and_free_pool();
    for (size_t i = 0; i < BATCH_SIZE; i++) CHECK_EQ(batch_run_counts[i], i < length);
}

TEST(batch_runs_each_argument_once) {
    pool = create_fixed_pool(4);
    check_batch(0, BOBBIN_OK, 0);
    CHECK_STAT(threads, 0);
    check_batch(BATCH_SIZE, BOBBIN_OK, BATCH_SIZE);
    CHECK_STAT(submitted, BATCH_SIZE);
    check_only_prefix_ran(BATCH_SIZE);
}

TEST(batch_exceeding_capacity_accepts_prefix) {
    pool = create_pool(make_sized_config(2, 2, 100));
    block_workers(pool, &latch, 2);
    check_batch(101, BOBBIN_ERR_FULL, 100);
    check_batch(5, BOBBIN_ERR_FULL, 0);
    CHECK_OK(bobbin_pool_shutdown(pool));
    check_batch(5, BOBBIN_ERR_SHUTDOWN, 0);
    CHECK_STAT(submitted, 102);
    check_only_prefix_ran(100);
}

TEST(blocking_batch_may_exceed_queue_capacity) {
    bobbin_config config = make_sized_config(2, 2, 16);
    config.rejection = BOBBIN_REJECT_BLOCK;
    pool = create_pool(config);
    check_batch(2000, BOBBIN_OK, 2000);
    check_only_prefix_ran(2000);
}

static void check_batch_reaches_six_workers(void) {
    void *args[] = {&latch, &latch, &latch, &latch, &latch, &latch};
    CHECK_OK(bobbin_execute_batch(pool, latch_wait, args, COUNT_OF(args), NULL));
    latch_wait_for_arrivals(&latch, COUNT_OF(args));
    CHECK_STAT(threads, 6);
    open_latch_and_free_pool();
}

TEST(batch_wakes_one_worker_per_task) {
    pool = create_fixed_pool(6);
    CHECK_OK(bobbin_pool_prestart(pool));
    wait_for_quiescence();
    check_batch_reaches_six_workers();
}

TEST(batch_starts_one_worker_per_task) {
    pool = create_pool(make_sized_config(2, 9, BOBBIN_UNBOUNDED));
    CHECK_OK(bobbin_pool_prestart(pool));
    check_batch_reaches_six_workers();
}
