#include <dlfcn.h>
#include <errno.h>
#include <limits.h>

#include "pools.h"

enum { CORE_THREADS = 2, MAX_THREADS = 4, CAPACITY = 3, MAX_TASKS = 64 };

/* pthread_create calls are numbered from 0, and those in this half-open range return EAGAIN. */
static atomic_int attempt_count, first_failing_attempt = INT_MAX, end_failing_attempt = INT_MAX,
                                 unjoined_count;

static void fail_thread_starts(int begin, int end) {
    attempt_count = 0;
    first_failing_attempt = begin;
    end_failing_attempt = end;
}

static void fail_all_thread_starts(void) { fail_thread_starts(0, INT_MAX); }

static void allow_thread_starts(void) { fail_thread_starts(INT_MAX, INT_MAX); }

static __typeof__(pthread_create) *real_create;
static __typeof__(pthread_join) *real_join, *real_tryjoin;

__attribute__((constructor)) static void find_real_functions(void) {
    *(void **)&real_create = dlsym(RTLD_NEXT, "pthread_create");
    *(void **)&real_join = dlsym(RTLD_NEXT, "pthread_join");
    *(void **)&real_tryjoin = dlsym(RTLD_NEXT, "pthread_tryjoin_np");
}

/* These three interpose on libc: the dynamic linker binds the library's calls to them. */
int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                   void *arg) {
    int attempt = attempt_count++;
    if (attempt >= first_failing_attempt && attempt < end_failing_attempt) return EAGAIN;
    int error = real_create(thread, attributes, run, arg);
    unjoined_count += !error;
    return error;
}

static int count_join(int error) {
    unjoined_count -= !error;
    return error;
}

int pthread_join(pthread_t thread, void **value) { return count_join(real_join(thread, value)); }

int pthread_tryjoin_np(pthread_t thread, void **value) {
    return count_join(real_tryjoin(thread, value));
}

struct task {
    bool accepted;
    atomic_int run_count, finish_count;
};

static struct task tasks[MAX_TASKS];
static int task_count;
static struct latch latch;

static void count_run_and_block(void *task) {
    ((struct task *)task)->run_count++;
    latch_wait(&latch);
}

static void block_and_exit_thread(void *task) {
    count_run_and_block(task);
    exit_thread(NULL);
}

static void count_finish(void *context, bobbin_task_fn fn, void *arg, bobbin_status final_status) {
    struct task *task = arg;
    (void)context;
    if (fn == latch_wait) return;
    CHECK_EQ(task->run_count, final_status == BOBBIN_OK || final_status == BOBBIN_ERR_FAILED);
    task->finish_count++;
}

static bool is_success(bobbin_status status) {
    if (status != BOBBIN_OK && status != BOBBIN_ERR_FULL) CHECK_STATUS(status, BOBBIN_ERR_THREAD);
    return status == BOBBIN_OK;
}

static void execute_tasks(bobbin_pool *pool, bobbin_task_fn fn, int count) {
    for (; count > 0; count--, task_count++)
        tasks[task_count].accepted = is_success(bobbin_execute(pool, fn, &tasks[task_count]));
}

static void submit_task(bobbin_pool *pool, bobbin_task_options options) {
    struct task *task = &tasks[task_count++];
    task->accepted = is_success(bobbin_submit(pool, count_run_and_block, task, &options, NULL));
}

static void set_sizes(bobbin_pool *pool, int32_t core_threads, int32_t max_threads) {
    bobbin_config config = get_config(pool);
    config.core_threads = core_threads;
    config.max_threads = max_threads;
    is_success(bobbin_pool_reconfigure(pool, &config));
}

static void grow_by_submits(bobbin_pool *pool) {
    execute_tasks(pool, count_run_and_block, MAX_THREADS + CAPACITY + 2);
}

static void grow_from_zero_core_threads(bobbin_pool *pool) {
    set_sizes(pool, 0, MAX_THREADS);
    grow_by_submits(pool);
}

static void grow_by_batch(bobbin_pool *pool) {
    void *args[MAX_THREADS + CAPACITY];
    size_t accepted;
    for (size_t i = 0; i < COUNT_OF(args); i++) args[i] = &tasks[task_count++];
    is_success(bobbin_execute_batch(pool, count_run_and_block, args, COUNT_OF(args), &accepted));
    for (size_t i = 0; i < accepted; i++) tasks[i].accepted = true;
}

static void grow_by_prestart(bobbin_pool *pool) {
    bool all_started = is_success(bobbin_pool_prestart(pool));
    CHECK_EQ(all_started, get_stats(pool).threads == CORE_THREADS);
    execute_tasks(pool, count_run_and_block, CORE_THREADS);
}

static void grow_by_reconfiguring(bobbin_pool *pool) {
    set_sizes(pool, 1, 1);
    execute_tasks(pool, count_run_and_block, 1 + CAPACITY);
    set_sizes(pool, MAX_THREADS, MAX_THREADS);
}

static void grow_by_resuming(bobbin_pool *pool) {
    CHECK_OK(bobbin_pool_pause(pool));
    execute_tasks(pool, count_run_and_block, CAPACITY);
    is_success(bobbin_pool_resume(pool));
}

static void grow_by_timers(bobbin_pool *pool) {
    bobbin_task_options delayed = make_default_options(), with_deadline = make_default_options();
    delayed.delay_ns = BOBBIN_MS(0.5);
    with_deadline.deadline_ns = BOBBIN_SECONDS(3600);
    for (int i = 0; i < CORE_THREADS; i++) submit_task(pool, delayed);
    WAIT_FOR_STAT(pool, scheduled, 0);
    submit_task(pool, with_deadline);
}

static void grow_by_parallel_for(bobbin_pool *pool) {
    atomic_size_t index_count = 0;
    CHECK_OK(bobbin_parallel_for(pool, 0, 1000, 1, count_indices, &index_count));
    CHECK_EQ(index_count, 1000);
}

static void replace_exited_workers(bobbin_pool *pool) {
    execute_tasks(pool, block_and_exit_thread, MAX_THREADS + CAPACITY);
}

static void check_accepted_tasks_finish_once(void) {
    for (int i = 0; i < task_count; i++) {
        WAIT_UNTIL(tasks[i].finish_count >= tasks[i].accepted);
        CHECK_EQ(tasks[i].finish_count, tasks[i].accepted);
        CHECK_LE(tasks[i].run_count, tasks[i].accepted);
    }
}

/* A worker is listed before its thread starts, but counted only after the start succeeds. */
static bool has_no_pending_thread_start(bobbin_pool *pool) {
    size_t listed_count;
    CHECK_OK(bobbin_pool_workers(pool, NULL, sizeof(bobbin_worker_info), 0, &listed_count));
    return listed_count == (size_t)get_stats(pool).threads;
}

static void check_recovery(bobbin_pool *pool) {
    allow_thread_starts();
    CHECK_OK(bobbin_pool_wait_idle(pool, BOBBIN_FOREVER));
    /* A replacement whose start failed counts toward max_threads until it is rolled back. */
    WAIT_UNTIL(has_no_pending_thread_start(pool));
    set_sizes(pool, MAX_THREADS, MAX_THREADS);
    struct latch concurrency_latch = {0};
    block_workers(pool, &concurrency_latch, MAX_THREADS);
    latch_open(&concurrency_latch);
    verify_and_free_pool(pool);
    CHECK_EQ(unjoined_count, 0);
}

/* Returns how many thread starts the scenario attempted. */
static int run_scenario(void (*scenario)(bobbin_pool *), int32_t growth, int begin, int end) {
    memset(tasks, 0, sizeof tasks);
    memset(&latch, 0, sizeof latch);
    task_count = 0;
    bobbin_config config = make_sized_config(CORE_THREADS, MAX_THREADS, CAPACITY);
    config.growth = growth;
    config.after_task = config.on_unrun = count_finish;
    bobbin_pool *pool = create_pool(config);

    fail_thread_starts(begin, end);
    scenario(pool);
    latch_open(&latch);
    check_accepted_tasks_finish_once();
    int scenario_attempt_count = attempt_count;
    check_recovery(pool);
    return scenario_attempt_count;
}

/* Fails each thread start in turn: first only that start, then it and all later starts. */
static void fail_each_thread_start(void (*scenario)(bobbin_pool *)) {
    const int32_t growth_policies[] = {BOBBIN_GROW_QUEUE_FIRST, BOBBIN_GROW_THREADS_FIRST};
    for (size_t i = 0; i < COUNT_OF(growth_policies); i++) {
        int attempt = 0;
        for (; run_scenario(scenario, growth_policies[i], attempt, attempt + 1) > attempt;
             attempt++)
            run_scenario(scenario, growth_policies[i], attempt, INT_MAX);
        CHECK_GE(attempt, 1);
    }
}

TEST(submit_loses_no_task) { fail_each_thread_start(grow_by_submits); }
TEST(submit_with_zero_core_threads_loses_no_task) {
    fail_each_thread_start(grow_from_zero_core_threads);
}
TEST(batch_loses_no_task) { fail_each_thread_start(grow_by_batch); }
TEST(prestart_loses_no_task) { fail_each_thread_start(grow_by_prestart); }
TEST(reconfigure_loses_no_task) { fail_each_thread_start(grow_by_reconfiguring); }
TEST(resume_loses_no_task) { fail_each_thread_start(grow_by_resuming); }
TEST(timers_lose_no_task) { fail_each_thread_start(grow_by_timers); }
TEST(parallel_for_covers_its_range) { fail_each_thread_start(grow_by_parallel_for); }
TEST(worker_replacement_loses_no_task) { fail_each_thread_start(replace_exited_workers); }

static void check_submit_is_rejected(bobbin_pool *pool) {
    CHECK_STATUS(bobbin_execute(pool, do_nothing, NULL), BOBBIN_ERR_THREAD);
    CHECK_CONTAINS(bobbin_last_error(), "thread");
    bobbin_stats stats = get_stats(pool);
    CHECK_EQ(stats.threads + stats.queued + stats.submitted, 0);
    CHECK_EQ(stats.rejected, 1);
}

TEST(pool_with_one_worker_accepts_tasks) {
    bobbin_pool *pool = create_fixed_pool(MAX_THREADS);
    fail_all_thread_starts();
    check_submit_is_rejected(pool);
    fail_thread_starts(1, INT_MAX);
    for (int i = 0; i < 20; i++) CHECK_OK(submit_and_wait(pool, do_nothing, NULL));
    CHECK_EQ(get_stats(pool).threads, 1);
    check_recovery(pool);
}

TEST(queue_is_discarded_when_last_worker_cannot_be_replaced) {
    bobbin_pool *pool = create_fixed_pool(1);
    CHECK_OK(bobbin_execute(pool, block_and_exit_thread, &tasks[0]));
    bobbin_future *queued = submit_with_options(pool, do_nothing, NULL, make_default_options());
    fail_all_thread_starts();
    latch_open(&latch);
    CHECK_STATUS(wait_and_free(queued), BOBBIN_ERR_DISCARDED);
    check_recovery(pool);
}

TEST(paused_pool_terminates_when_all_thread_starts_fail) {
    bobbin_pool *pool = create_fixed_pool(1);
    CHECK_OK(bobbin_pool_pause(pool));
    fail_all_thread_starts();
    grow_by_submits(pool);
    verify_and_free_pool(pool);
}

TEST(pool_recovers_from_rlimit_nproc) {
    drop_privileges();
    bobbin_pool *pool = create_fixed_pool(MAX_THREADS);
    rlim_t limit = set_limit(RLIMIT_NPROC, 0);
    check_submit_is_rejected(pool);
    set_limit(RLIMIT_NPROC, limit);
    check_recovery(pool);
}

/* Queues a task behind a blocked worker while the next `failure_count` thread starts fail, and
 * checks that the task then runs with no further call into the library. */
static void check_failed_start_is_retried(bobbin_pool *pool, int failure_count) {
    atomic_int run_count = 0;
    block_workers(pool, &latch, 1);
    fail_thread_starts(0, failure_count);
    CHECK_OK(bobbin_execute(pool, increment_atomic, &run_count));
    WAIT_UNTIL(run_count == 1);
    CHECK_GE(attempt_count, failure_count + 1);
    latch_open(&latch);
    check_recovery(pool);
}

TEST(queued_task_gets_a_worker_after_one_failed_start) {
    check_failed_start_is_retried(create_fixed_pool(2), 1);
}

TEST(queued_task_gets_a_worker_after_repeated_failed_starts) {
    bobbin_pool *pool = create_fixed_pool(2);
    start_timer_thread(pool);
    check_failed_start_is_retried(pool, 4);
}

TEST(queued_task_gets_a_non_core_worker_after_a_failed_start) {
    check_failed_start_is_retried(create_pool(make_sized_config(1, 2, BOBBIN_UNBOUNDED)), 1);
}

TEST(backlog_gets_all_its_workers_after_failed_starts_during_resume) {
    bobbin_pool *pool = create_fixed_pool(MAX_THREADS);
    start_timer_thread(pool);
    block_workers(pool, &latch, 1);
    CHECK_OK(bobbin_pool_pause(pool));
    fail_all_thread_starts();
    for (int i = 1; i < MAX_THREADS; i++) CHECK_OK(bobbin_execute(pool, latch_wait, &latch));
    is_success(bobbin_pool_resume(pool));
    allow_thread_starts();
    WAIT_UNTIL(latch.arrived.count == MAX_THREADS);
    latch_open(&latch);
    check_recovery(pool);
}

/* With no timer thread, only the waiting thread can repeat the start. */
TEST_WITH_TIMEOUT(awaited_task_gets_a_worker_after_the_timer_thread_also_fails_to_start, 30) {
    bobbin_pool *pool = create_fixed_pool(2);
    block_workers(pool, &latch, 1);
    fail_all_thread_starts();
    bobbin_future *future = submit_with_options(pool, do_nothing, NULL, make_default_options());
    allow_thread_starts();
    CHECK_OK(wait_and_free(future));
    latch_open(&latch);
    check_recovery(pool);
}

static void open_latch(void *target) { latch_open(target); }

TEST_WITH_TIMEOUT(wait_idle_starts_a_worker_after_the_timer_thread_also_fails_to_start, 30) {
    bobbin_pool *pool = create_fixed_pool(2);
    block_workers(pool, &latch, 1);
    fail_all_thread_starts();
    CHECK_OK(bobbin_execute(pool, open_latch, &latch));
    allow_thread_starts();
    CHECK_OK(bobbin_pool_wait_idle(pool, BOBBIN_FOREVER));
    check_recovery(pool);
}
