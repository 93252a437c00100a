/* An interpreter's global lock, which a worker holds across consecutive host_lock_task tasks. */
#include "fixtures.h"

static _Thread_local int32_t held_token;
static atomic_int acquire_count, release_count;

static int32_t acquire_host_lock(void) {
    CHECK_EQ(held_token, 0);
    return held_token = ++acquire_count;
}

static void release_host_lock(int32_t token) {
    CHECK(held_token);
    CHECK_EQ(token, held_token);
    held_token = 0;
    release_count++;
}

static void expect_lock_held(void *unused) { CHECK(held_token); }
static void expect_lock_not_held(void *unused) { CHECK(!held_token); }
static void expect_released_on_stop(void *context, int32_t index, void *local) {
    expect_lock_not_held(NULL);
}

static bobbin_config make_host_lock_config(void) {
    bobbin_config config = make_sized_config(1, 1, BOBBIN_UNBOUNDED);
    config.host_lock_task = expect_lock_held;
    config.host_lock_acquire = acquire_host_lock;
    config.host_lock_release = release_host_lock;
    config.on_thread_stop = expect_released_on_stop;
    return config;
}

static void queue_behind_blocked_worker(const char *kinds) {
    pool = create_pool(make_host_lock_config());
    block_workers(pool, &latch, 1);
    for (; *kinds; kinds++)
        CHECK_OK(
            bobbin_execute(pool, *kinds == 'I' ? expect_lock_held : expect_lock_not_held, NULL));
}

TEST(lock_is_acquired_once_per_sequence_of_host_tasks) {
    queue_behind_blocked_worker("IIIINIINNI");
    open_latch_and_free_pool();
    CHECK_EQ(acquire_count, 3);
    CHECK_EQ(release_count, 3);
}

TEST(lock_is_released_before_worker_parks) {
    pool = create_pool(make_host_lock_config());
    for (int round = 1; round <= 3; round++) {
        run_in_pool(expect_lock_held, NULL);
        wait_for_quiescence();
        CHECK_EQ(release_count, round);
    }
    verify_and_free_pool(pool);
}

TEST(lock_is_released_before_worker_spins) {
    bobbin_config config = make_host_lock_config();
    config.spin_ns = ONE_HOUR_NS;
    pool = create_pool(config);
    run_in_pool(expect_lock_held, NULL);
    WAIT_UNTIL(release_count == 1);
    verify_and_free_pool(pool);
}

static void pause_in_done(void *arg, bobbin_status final_status) {
    CHECK_OK(bobbin_pool_pause(pool));
}

TEST(lock_is_released_when_pool_pauses_with_queued_tasks) {
    queue_behind_blocked_worker("I");
    bobbin_task_options options = make_default_options();
    options.done = pause_in_done;
    CHECK_OK(bobbin_submit(pool, expect_lock_held, NULL, &options, NULL));
    CHECK_OK(bobbin_execute(pool, expect_lock_held, NULL));
    latch_open(&latch);
    wait_for_quiescence();
    CHECK_STAT(queued, 1);
    CHECK_EQ(release_count, 1);
    verify_and_free_pool(pool);
}

TEST(acquire_without_release_is_invalid) {
    bobbin_config config = make_host_lock_config();
    config.host_lock_release = NULL;
    CHECK_INVALID(bobbin_pool_new(&config, &pool), "host_lock");
}

/* In the remaining tests, acquiring the lock blocks until lock_latch opens. */
static struct latch lock_latch;

enum { WORKER_COUNT = 4 };

static int32_t acquire_after_latch(void) {
    latch_wait(&lock_latch);
    return acquire_host_lock();
}

static void block_with_lock_held(void *unused) { latch_wait(&latch); }

/* Returns once at least two workers are blocked on the lock and the pool is quiescent. */
static void start_contended_pool_with(bobbin_config config, int32_t (*acquire_lock)(void),
                                      int task_count) {
    config.core_threads = config.max_threads = WORKER_COUNT;
    config.host_lock_task = block_with_lock_held;
    config.host_lock_acquire = acquire_lock;
    pool = create_pool(config);
    CHECK_OK(bobbin_pool_prestart(pool));
    wait_for_quiescence();
    for (int i = 0; i < task_count; i++) CHECK_OK(bobbin_execute(pool, block_with_lock_held, NULL));
    latch_wait_for_arrivals(&lock_latch, 2);
    wait_for_quiescence();
}

static void start_contended_pool(int task_count) {
    start_contended_pool_with(make_host_lock_config(), acquire_after_latch, task_count);
}

static void check_all_workers_run(void) {
    latch_open(&lock_latch);
    latch_wait_for_arrivals(&latch, WORKER_COUNT);
    open_latch_and_free_pool();
}

TEST(all_workers_run_after_contended_lock_is_released) {
    start_contended_pool(WORKER_COUNT);
    check_all_workers_run();
}

TEST(all_workers_run_after_pause_during_lock_contention) {
    start_contended_pool(WORKER_COUNT);
    CHECK_OK(bobbin_pool_pause(pool));
    latch_open(&lock_latch);
    wait_for_quiescence();
    CHECK_OK(bobbin_pool_resume(pool));
    check_all_workers_run();
}

static int32_t acquire_or_exit(void) {
    static atomic_int call_count;
    int call_number = ++call_count;
    int32_t token = acquire_after_latch();
    if (call_number <= 2) release_host_lock(token), exit_thread(NULL);
    return token;
}

static void wait_for_other_workers(void *context, int32_t index, void *local) {
    latch_wait_for_arrivals(&latch, WORKER_COUNT - 2);
}

TEST(other_workers_run_when_thread_exits_inside_acquire) {
    bobbin_config config = make_host_lock_config();
    config.on_thread_stop = wait_for_other_workers;
    start_contended_pool_with(config, acquire_or_exit, WORKER_COUNT + 2);
    check_all_workers_run();
}

static atomic_int native_run_count;

static void run_native_task(void *unused) { expect_lock_not_held(NULL), native_run_count++; }

static void check_native_task_ran(void) {
    WAIT_UNTIL(native_run_count == 1);
    latch_open(&lock_latch);
    open_latch_and_free_pool();
}

TEST(native_task_does_not_wait_for_lock) {
    start_contended_pool(2);
    CHECK_OK(bobbin_execute(pool, run_native_task, NULL));
    check_native_task_ran();
}

TEST(native_copy_task_does_not_wait_for_lock) {
    start_contended_pool(2);
    CHECK_OK(bobbin_execute_copy(pool, run_native_task, &pool, sizeof pool));
    check_native_task_ran();
}

TEST(native_batch_does_not_wait_for_lock) {
    start_contended_pool(2);
    CHECK_OK(bobbin_execute_batch(pool, run_native_task, (void *[]){NULL}, 1, NULL));
    check_native_task_ran();
}

static void check_timed_native_task_runs(int64_t delay_ns, int64_t deadline_ns) {
    start_contended_pool(2);
    bobbin_task_options options = make_default_options();
    options.delay_ns = delay_ns;
    options.deadline_ns = deadline_ns;
    CHECK_OK(bobbin_submit(pool, run_native_task, NULL, &options, NULL));
    check_native_task_ran();
}

TEST(native_delayed_task_does_not_wait_for_lock) {
    check_timed_native_task_runs(1, BOBBIN_FOREVER);
}
TEST(native_task_with_deadline_does_not_wait_for_lock) {
    check_timed_native_task_runs(0, ONE_HOUR_NS);
}

static void wait_for_loop_helper(void *unused, size_t begin, size_t end) {
    if (begin == 0) WAIT_UNTIL(native_run_count == 1);
    if (end == 2) run_native_task(NULL);
}

TEST(loop_helper_does_not_wait_for_lock) {
    start_contended_pool(2);
    CHECK_OK(bobbin_parallel_for(pool, 0, 2, 1, wait_for_loop_helper, NULL));
    check_native_task_ran();
}
