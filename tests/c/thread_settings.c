/* Names, stacks, CPUs and nice values of workers. */
#include "fixtures.h"

enum { MIB = 1 << 20 };

/* Leaves 15 bytes of the limit on a name, which is 63 on Windows. */
#ifdef _WIN32
#define PADDING "0123456789abcdef0123456789abcdef0123456789abcdef"
#else
#define PADDING ""
#endif

static void check_name(const char *pool_name, int index, const char *expected) {
    char name[THREAD_NAME_SIZE];
    bobbin_config config = make_sized_config(index + 1, index + 1, 0);
    if (pool_name) config.name = pool_name;
    pool = create_pool(config);
    block_workers(pool, &latch, index);
    run_in_pool(read_thread_name, name);
    CHECK_STRING_EQ(name, expected);
    latch_release(&latch, index);
    verify_and_free_pool(pool);
}

TEST(long_name_is_truncated_before_worker_index) {
    check_name(NULL, 0, "bobbin-0");
    check_name("%s%n", 1, "%s%n-1");
    check_name(PADDING "a-rather-long-pool-name", 9, PADDING "a-rather-long-9");
    check_name(PADDING "a-rather-long-pool-name", 10, PADDING "a-rather-lon-10");
}

TEST(name_is_truncated_at_character_boundary) {
    check_name(PADDING "ééééééééé", 0, PADDING "éééééé-0");
}

static void use_stack(void *bytes) {
    volatile char block[(uintptr_t)bytes];
    for (size_t i = sizeof block; i >= 512; i -= 512) block[i - 1] = 1;
    CHECK_EQ(block[sizeof block - 1], 1);
}

TEST(default_stack_holds_four_mebibytes) {
    run_on_worker(make_default_config(), use_stack, (void *)(4 * MIB));
}

TEST(unaligned_stack_size_is_rounded_up) {
    /* Ascending, because glibc may reuse a larger cached stack. */
    const size_t sizes[] = {1, 200001, 20 * MIB + 1};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        bobbin_config config = make_default_config();
        config.stack_size = sizes[i];
        size_t actual_size;
        run_on_worker(config, read_stack_size, &actual_size);
        CHECK_GE(actual_size, sizes[i]);
        CHECK_LE(actual_size, sizes[i] + MIB);
        run_on_worker(config, use_stack, (void *)4096);
    }
}

TEST(workers_are_pinned_to_copy_of_cpu_list) {
    int32_t cpu = get_current_cpu(), list[] = {cpu};
    struct affinity before, after, worker_value;
    read_affinity(&before);
    bobbin_config config = make_default_config();
    config.cpus = list;
    config.cpu_count = 1;
    pool = create_pool(config);
    list[0] = -1;
    run_in_pool(read_affinity, &worker_value);
    CHECK_EQ(worker_value.cpu_count, 1);
    CHECK(worker_value.has_cpu[cpu]);
    CHECK_EQ(get_config(pool).cpus[0], cpu);
    read_affinity(&after);
    CHECK_EQ(memcmp(before.has_cpu, after.has_cpu, sizeof before.has_cpu), 0);
    verify_and_free_pool(pool);
}

TEST(nice_applies_only_to_workers) {
    int before, after, worker_value;
    read_nice(&before);
    bobbin_config config = make_default_config();
    run_on_worker(config, read_nice, &worker_value);
    CHECK_EQ(worker_value, before);
    config.nice = before < 19 ? before + 1 : before;
    run_on_worker(config, read_nice, &worker_value);
    CHECK_EQ(worker_value, config.nice);
    read_nice(&after);
    CHECK_EQ(after, before);
}
