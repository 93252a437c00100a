/* Address space: exhausting it under RLIMIT_AS, and releasing it. */
#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "pools.h"

enum { ADDRESS_SPACE_MARGIN = 16 * MIB, HUGE_BATCH_SIZE = 64 * MIB };

static atomic_int run_count;
static struct latch latch;
static char payload[64 * KIB];

static void count_run(void *unused) {
    (void)unused;
    run_count++;
}

static void limit_address_space(void) {
    set_limit(RLIMIT_AS, get_mapped_bytes() + ADDRESS_SPACE_MARGIN);
}

/* Returns a pool whose only worker is blocked, so every accepted task stays in memory. */
static bobbin_pool *create_blocked_pool_and_limit_memory(void) {
    bobbin_pool *pool = create_fixed_pool(1);
    block_workers(pool, &latch, 1);
    start_timer_thread(pool);
    limit_address_space();
    return pool;
}

static void check_accepted_tasks_run(bobbin_pool *pool, size_t accepted_count) {
    CHECK_CONTAINS(bobbin_last_error(), "memory");
    CHECK_GE(accepted_count, 1);
    latch_open(&latch);
    CHECK_OK(bobbin_pool_wait_idle(pool, BOBBIN_FOREVER));
    CHECK_EQ(run_count, accepted_count);
    CHECK_OK(submit_and_wait(pool, do_nothing, NULL));
    verify_and_free_pool(pool);
}

static size_t submit_until_out_of_memory(bobbin_pool *pool, bobbin_task_options options) {
    size_t accepted_count = 0;
    bobbin_status status;
    while ((status = bobbin_submit(pool, count_run, payload, &options, NULL)) == BOBBIN_OK)
        accepted_count++;
    CHECK_STATUS(status, BOBBIN_ERR_NO_MEMORY);
    return accepted_count;
}

TEST(huge_capacity_is_not_preallocated) {
    limit_address_space();
    run_on_new_pool(make_sized_config(1, 1, SIZE_MAX / 2), count_run, NULL);
    CHECK_EQ(run_count, 1);
}

TEST(huge_stack_fails_until_limit_is_raised) {
    bobbin_config config = make_sized_config(1, 1, BOBBIN_UNBOUNDED);
    config.stack_size = 4 * ADDRESS_SPACE_MARGIN;
    bobbin_pool *pool = create_pool(config);
    rlim_t limit = set_limit(RLIMIT_AS, get_mapped_bytes() + ADDRESS_SPACE_MARGIN);
    CHECK_STATUS(bobbin_execute(pool, count_run, NULL), BOBBIN_ERR_THREAD);
    set_limit(RLIMIT_AS, limit);
    CHECK_OK(bobbin_execute(pool, count_run, NULL));
    verify_and_free_pool(pool);
    CHECK_EQ(run_count, 1);
}

TEST(huge_batch_is_accepted_until_memory_is_exhausted) {
    void **args = mmap(NULL, HUGE_BATCH_SIZE * sizeof *args, PROT_READ,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(args != MAP_FAILED);
    bobbin_pool *pool = create_blocked_pool_and_limit_memory();
    size_t accepted_count;
    CHECK_STATUS(bobbin_execute_batch(pool, count_run, args, HUGE_BATCH_SIZE, &accepted_count),
                 BOBBIN_ERR_NO_MEMORY);
    check_accepted_tasks_run(pool, accepted_count);
}

static void check_backlog_of_copies(size_t size) {
    bobbin_pool *pool = create_blocked_pool_and_limit_memory();
    size_t accepted_count = 0;
    bobbin_status status;
    while ((status = bobbin_execute_copy(pool, count_run, payload, size)) == BOBBIN_OK)
        accepted_count++;
    CHECK_STATUS(status, BOBBIN_ERR_NO_MEMORY);
    check_accepted_tasks_run(pool, accepted_count);
}

TEST(backlog_of_large_copies_returns_no_memory) { check_backlog_of_copies(sizeof payload); }

TEST(backlog_of_small_copies_returns_no_memory) { check_backlog_of_copies(8); }

TEST(backlog_of_group_members_returns_no_memory) {
    bobbin_task_options options = make_default_options();
    CHECK_OK(bobbin_group_new(&options.group));
    options.priority = BOBBIN_PRIORITY_HIGH;
    bobbin_pool *pool = create_blocked_pool_and_limit_memory();
    size_t accepted_count = submit_until_out_of_memory(pool, options);
    latch_open(&latch);
    CHECK_OK(bobbin_group_wait(options.group, BOBBIN_FOREVER));
    bobbin_group_free(options.group);
    check_accepted_tasks_run(pool, accepted_count);
}

TEST(backlog_of_timers_returns_no_memory) {
    bobbin_task_options options = make_default_options();
    options.delay_ns = BOBBIN_SECONDS(3600);
    bobbin_pool *pool = create_blocked_pool_and_limit_memory();
    size_t accepted_count = submit_until_out_of_memory(pool, options);
    CHECK_EQ(get_stats(pool).scheduled, accepted_count + 1);
    latch_open(&latch);
    verify_and_free_pool(pool);
}

TEST(backlog_of_completions_returns_no_memory) {
    bobbin_task_options options = make_default_options();
    CHECK_OK(bobbin_completions_new(&options.completions));
    bobbin_pool *pool = create_blocked_pool_and_limit_memory();
    size_t accepted_count = submit_until_out_of_memory(pool, options);
    latch_open(&latch);
    verify_and_free_pool(pool);
    void *arg;
    bobbin_status final_status;
    for (size_t i = 0; i < accepted_count; i++)
        CHECK_OK(bobbin_completions_next(options.completions, 0, &arg, &final_status, NULL));
    bobbin_completions_free(options.completions);
}

/* An unjoined thread keeps its stack, and no caller awaits a detached pool's termination. */
TEST(detached_pools_release_their_stacks) {
    enum { POOL_COUNT = 200, STACK_SIZE = 64 * MIB };
    bobbin_config config = make_sized_config(2, 2, BOBBIN_UNBOUNDED);
    config.stack_size = STACK_SIZE;
    size_t mapped_before = get_mapped_bytes();
    for (int i = 0; i < POOL_COUNT; i++) {
        bobbin_pool *pool = create_pool(config);
        start_timer_thread(pool);
        for (int task = 0; task < 2; task++) CHECK_OK(bobbin_execute(pool, count_run, NULL));
        bobbin_pool_detach(pool);
        WAIT_UNTIL(count_threads() == 1);
    }
    CHECK_EQ(run_count, 2 * POOL_COUNT);
    CHECK_LE(get_mapped_bytes(), mapped_before + 10 * (size_t)STACK_SIZE);
}

TEST(constructors_return_no_memory_when_address_space_is_exhausted) {
    bobbin_pool *pool = create_blocked_pool_and_limit_memory(), *second_pool;
    size_t accepted_count = submit_until_out_of_memory(pool, make_default_options());
    void **blocks = NULL;
    for (size_t size = 4 * KIB; size >= sizeof(void *); size -= sizeof(void *))
        for (void **block; (block = malloc(size)); blocks = block) *block = blocks;

    bobbin_group *group;
    bobbin_completions *queue;
    CHECK_STATUS(bobbin_group_new(&group), BOBBIN_ERR_NO_MEMORY);
    CHECK_STATUS(bobbin_completions_new(&queue), BOBBIN_ERR_NO_MEMORY);
    CHECK_STATUS(bobbin_pool_new(NULL, &second_pool), BOBBIN_ERR_NO_MEMORY);
    CHECK(!group && !queue && !second_pool);

    for (void **next; blocks; blocks = next) {
        next = *blocks;
        free(blocks);
    }
    check_accepted_tasks_run(pool, accepted_count);
}

/* Excludes free blocks in malloc's heap, which the host can allocate. */
static size_t get_used_address_space(void) { return get_mapped_bytes() - mallinfo2().fordblks; }

/* Builds a backlog of 48 MiB of tasks with `options`, and checks that at least seven eighths of it
 * are released after `drain`, while the pool is still alive. */
static void check_backlog_is_released(bobbin_task_options options,
                                      void (*drain)(bobbin_pool *, const bobbin_task_options *)) {
    enum { BACKLOG_BYTES = 48 * MIB };
    /* Each additional malloc arena would reserve 64 MiB. */
    CHECK(mallopt(M_ARENA_MAX, 1));
    bobbin_pool *pool = create_fixed_pool(2);
    CHECK_OK(bobbin_pool_prestart(pool));
    start_timer_thread(pool);
    CHECK_OK(bobbin_pool_pause(pool));
    size_t baseline = get_used_address_space();
    while (get_used_address_space() < baseline + BACKLOG_BYTES)
        for (int i = 0; i < 2000; i++)
            CHECK_OK(bobbin_submit(pool, do_nothing, payload, &options, NULL));
    drain(pool, &options);
    WAIT_UNTIL(get_used_address_space() <= baseline + BACKLOG_BYTES / 8);
    verify_and_free_pool(pool);
    bobbin_group_free(options.group);
    bobbin_completions_free(options.completions);
}

static void run_backlog(bobbin_pool *pool, const bobbin_task_options *options) {
    CHECK_OK(bobbin_pool_resume(pool));
    CHECK_OK(bobbin_pool_wait_idle(pool, BOBBIN_FOREVER));
    void *arg;
    bobbin_status final_status;
    while (options->completions && bobbin_completions_next(options->completions, 0, &arg,
                                                           &final_status, NULL) == BOBBIN_OK) {}
}

static void cancel_backlog(bobbin_pool *pool, const bobbin_task_options *options) {
    CHECK_OK(bobbin_group_cancel(options->group, 0));
    CHECK_STATUS(bobbin_group_wait(options->group, 0), BOBBIN_ERR_CANCELLED);
    run_backlog(pool, options);
}

TEST(drained_backlog_of_inline_tasks_releases_address_space) {
    check_backlog_is_released(make_default_options(), run_backlog);
}

TEST(drained_backlog_of_copies_releases_address_space) {
    bobbin_task_options options = make_default_options();
    options.priority = BOBBIN_PRIORITY_LOW;
    options.copy_size = 100;
    check_backlog_is_released(options, run_backlog);
}

TEST(drained_backlog_with_deadlines_releases_address_space) {
    bobbin_task_options options = make_default_options();
    options.deadline_ns = BOBBIN_SECONDS(3600);
    check_backlog_is_released(options, run_backlog);
}

TEST(drained_completion_queue_releases_address_space) {
    bobbin_task_options options = make_default_options();
    CHECK_OK(bobbin_completions_new(&options.completions));
    check_backlog_is_released(options, run_backlog);
}

TEST(cancelled_group_releases_address_space) {
    bobbin_task_options options = make_default_options();
    CHECK_OK(bobbin_group_new(&options.group));
    check_backlog_is_released(options, cancel_backlog);
}

TEST(cancelled_timers_release_address_space) {
    bobbin_task_options options = make_default_options();
    options.delay_ns = BOBBIN_SECONDS(3600);
    CHECK_OK(bobbin_group_new(&options.group));
    check_backlog_is_released(options, cancel_backlog);
}

static bool madvise_is_ignored;

/* Interposes on libc. On macOS, the BSDs and some emulators, MADV_DONTNEED does not zero pages. */
int madvise(void *address, size_t size, int advice) {
    return madvise_is_ignored ? 0 : (int)syscall(SYS_madvise, address, size, advice);
}

TEST(each_task_runs_once_when_madvise_does_not_zero_pages) {
    enum { TASK_COUNT = 30000 };
    static atomic_int run_counts[TASK_COUNT];
    madvise_is_ignored = true;
    bobbin_pool *pool = create_fixed_pool(2);
    bobbin_task_options options = make_default_options();
    for (int iteration = 1; iteration <= 6; iteration++) {
        /* A label moves the task from its queue slot to the slab allocator. */
        options.label = iteration > 3 ? "label" : NULL;
        CHECK_OK(bobbin_pool_pause(pool));
        for (int i = 0; i < TASK_COUNT; i++)
            CHECK_OK(bobbin_submit(pool, increment_atomic, &run_counts[i], &options, NULL));
        run_backlog(pool, &options);
        /* Gives idle workers time to release memory. The result does not depend on it. */
        sleep_ns(BOBBIN_MS(150));
        for (int i = 0; i < TASK_COUNT; i++) CHECK_EQ(run_counts[i], iteration);
    }
    verify_and_free_pool(pool);
}
