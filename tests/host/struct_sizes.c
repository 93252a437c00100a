/* Struct sizes from older and newer headers, and invalid struct sizes. */
#include <stddef.h>
#include <sys/mman.h>
#include <unistd.h>

#include "pools.h"

enum { MIN_SIZE = 16, MAX_SIZE = 4096, SIZE_STEP = 8, POISON_BYTE = 0xA5 };

static const size_t INVALID_SIZES[] = {0, 1, 8, 15, 17, 20, MAX_SIZE + SIZE_STEP, SIZE_MAX - 7};

/* Returns `size` poisoned bytes followed by a guard page, so that an overrun raises SIGSEGV. */
static void *get_guarded_buffer(size_t size) {
    static char *guard_page;
    if (!guard_page) {
        size_t usable_size = 4 * (size_t)getpagesize();
        char *start = mmap(NULL, 2 * usable_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK_EQ(mprotect(start, usable_size, PROT_READ | PROT_WRITE), 0);
        guard_page = start + usable_size;
    }
    return memset(guard_page - size, POISON_BYTE, size);
}

static void check_bytes_equal(const void *bytes, size_t begin, size_t end, int value) {
    for (size_t i = begin; i < end; i++) CHECK_EQ(((const unsigned char *)bytes)[i], value);
}

static void check_initialized(const void *output, size_t size, size_t known_size) {
    CHECK_EQ(*(const size_t *)output, size);
    check_bytes_equal(output, known_size, size, 0);
}

TEST(config_of_any_valid_size_creates_a_pool) {
    for (size_t size = MIN_SIZE; size <= MAX_SIZE; size += SIZE_STEP) {
        bobbin_config *config = get_guarded_buffer(size);
        bobbin_config_init(config, size);
        check_initialized(config, size, sizeof *config);
        memcpy((char *)config + offsetof(bobbin_config, core_threads), &(int32_t){3}, 4);
        bobbin_pool *pool;
        CHECK_OK(bobbin_pool_new(config, &pool));
        CHECK_OK(bobbin_pool_reconfigure(pool, config));
        bobbin_config full_config = get_config(pool);
        CHECK_EQ(full_config.core_threads, 3);
        CHECK_EQ(full_config.keep_alive_ns, make_default_config().keep_alive_ns);
        CHECK_EQ(full_config.stack_size, make_default_config().stack_size);

        CHECK_OK(bobbin_pool_get_config(pool, get_guarded_buffer(size), size));
        check_initialized(config, size, sizeof *config);
        verify_and_free_pool(pool);
    }
}

TEST(options_of_any_valid_size_submit_a_task) {
    bobbin_pool *pool = create_fixed_pool(1);
    atomic_int run_count = 0;
    for (size_t size = MIN_SIZE; size <= MAX_SIZE; size += SIZE_STEP) {
        bobbin_task_options *options = get_guarded_buffer(size);
        bobbin_task_options_init(options, size);
        check_initialized(options, size, sizeof *options);
        CHECK_OK(bobbin_submit(pool, increment_atomic, &run_count, options, NULL));
        CHECK_OK(bobbin_try_submit(pool, increment_atomic, &run_count, options, NULL));
    }
    verify_and_free_pool(pool);
    CHECK_EQ(run_count, 2 * ((MAX_SIZE - MIN_SIZE) / SIZE_STEP + 1));
}

TEST(output_of_any_valid_size_is_a_prefix_of_the_struct) {
    struct latch latch = {0};
    bobbin_pool *pool = create_fixed_pool(3);
    block_workers(pool, &latch, 3);
    for (size_t size = MIN_SIZE; size <= MAX_SIZE; size += SIZE_STEP) {
        char *stats = get_guarded_buffer(size);
        CHECK_OK(bobbin_pool_stats(pool, (bobbin_stats *)stats, size));
        check_initialized(stats, size, sizeof(bobbin_stats));
        CHECK_EQ(*(int32_t *)(stats + offsetof(bobbin_stats, core_threads)), 3);

        size_t count;
        char *workers = get_guarded_buffer(2 * size);
        CHECK_OK(bobbin_pool_workers(pool, (bobbin_worker_info *)workers, size, 2, &count));
        for (int index = 0; index < 2; index++, workers += size) {
            check_initialized(workers, size, sizeof(bobbin_worker_info));
            CHECK_EQ(*(int32_t *)(workers + offsetof(bobbin_worker_info, index)), index);
        }
    }
    latch_open(&latch);
    verify_and_free_pool(pool);
}

TEST(nonzero_field_from_newer_header_is_invalid) {
    bobbin_pool *pool = create_pool(make_default_config()), *rejected_pool;
    size_t size = sizeof(bobbin_config) + SIZE_STEP;
    bobbin_config *config = get_guarded_buffer(size);
    bobbin_config_init(config, size);
    ((char *)config)[size - 1] = 1;
    CHECK_STATUS(bobbin_pool_new(config, &rejected_pool), BOBBIN_ERR_INVALID);
    CHECK_STATUS(bobbin_pool_reconfigure(pool, config), BOBBIN_ERR_INVALID);

    size = sizeof(bobbin_task_options) + SIZE_STEP;
    bobbin_task_options *options = get_guarded_buffer(size);
    bobbin_task_options_init(options, size);
    ((char *)options)[sizeof *options] = 1;
    CHECK_STATUS(bobbin_submit(pool, do_nothing, NULL, options, NULL), BOBBIN_ERR_INVALID);
    verify_and_free_pool(pool);
}

TEST(invalid_sizes_are_rejected_without_overrun) {
    bobbin_pool *pool = create_fixed_pool(1), *rejected_pool;
    check_concurrency(pool, 1);
    for (size_t i = 0; i < COUNT_OF(INVALID_SIZES); i++) {
        size_t size = INVALID_SIZES[i], count;
        void *output = get_guarded_buffer(MIN_SIZE);
        CHECK_INVALID(bobbin_pool_get_config(pool, output, size), "size");
        CHECK_INVALID(bobbin_pool_stats(pool, output, size), "size");
        CHECK_INVALID(bobbin_pool_workers(pool, output, size, 1, &count), "size");
        check_bytes_equal(output, 0, MIN_SIZE, POISON_BYTE);

        void *input = get_guarded_buffer(MIN_SIZE);
        bobbin_config_init(input, size);
        bobbin_task_options_init(input, size);
        memcpy(input, &size, sizeof size);
        CHECK_INVALID(bobbin_pool_new(input, &rejected_pool), "size");
        CHECK_INVALID(bobbin_pool_reconfigure(pool, input), "size");
        CHECK_INVALID(bobbin_submit(pool, do_nothing, NULL, input, NULL), "size");
        CHECK_INVALID(bobbin_try_submit(pool, do_nothing, NULL, input, NULL), "size");
    }
    verify_and_free_pool(pool);
}

TEST(metrics_buffer_of_any_size_is_not_overrun) {
    bobbin_pool *pool = create_fixed_pool(1);
    size_t full_size, needed;
    CHECK_OK(bobbin_pool_metrics(pool, get_guarded_buffer(16 * KIB), 16 * KIB, &full_size));
    for (size_t size = 1; size <= full_size + 1;
         size += size < 10 || size + 100 > full_size ? 1 : 97) {
        char *text = get_guarded_buffer(size);
        bobbin_pool_metrics(pool, text, size, &needed);
        CHECK_EQ(needed, full_size);
        CHECK(memchr(text, 0, size));
    }
    verify_and_free_pool(pool);
}

TEST(error_message_buffer_of_any_size_is_not_overrun) {
    const char *expected = "core_threads (8) exceeds max_threads (4)";
    size_t length = strlen(expected);
    bobbin_config config = make_sized_config(8, 4, BOBBIN_UNBOUNDED);
    bobbin_pool *pool;
    CHECK_STATUS(bobbin_pool_new(&config, &pool), BOBBIN_ERR_INVALID);
    CHECK_EQ(bobbin_format_last_error(get_guarded_buffer(0), 0), length);
    for (size_t size = 1; size <= length + 1; size++) {
        char *text = get_guarded_buffer(size);
        CHECK_EQ(bobbin_format_last_error(text, size), length);
        CHECK_EQ(strlen(text), size - 1);
        CHECK_EQ(strncmp(text, expected, size - 1), 0);
    }
}
