#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "handles.h"
#include "smoke_test.h"

enum { CHILD_COUNT = 2000, FORKING_THREAD_COUNT = 4, QUEUED_COUNT = 50 };

/* Returns a counter in shared memory, which detects a task that runs in both parent and child. */
static atomic_int *create_shared_counter(void) {
    void *page =
        mmap(NULL, sizeof(atomic_int), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED);
    return page;
}

static void use_new_pool(void *unused) {
    (void)unused;
    atomic_int run_count = 0;
    bobbin_pool *pool = create_fixed_pool(2);
    for (int i = 0; i < 9; i++) CHECK_OK(bobbin_execute(pool, increment_atomic, &run_count));
    CHECK_OK(submit_and_wait(pool, increment_atomic, &run_count));
    CHECK_EQ(count_leaves_with_join(pool, 3), 8);
    bobbin_pool_free(pool);
    CHECK_EQ(run_count, 10);
}

struct load {
    bobbin_pool *pool;
    atomic_int *run_count;
    atomic_int submit_count, child_count;
};

static void submit_mixed_tasks(void *arg) {
    struct load *load = arg;
    bobbin_task_options options = make_default_options();
    options.delay_ns = 1000;
    options.priority = BOBBIN_PRIORITY_HIGH;
    while (load->child_count < CHILD_COUNT) {
        for (int i = 0; i < 99; i++)
            CHECK_OK(bobbin_execute(load->pool, increment_atomic, load->run_count));
        CHECK_OK(wait_and_free(
            submit_with_options(load->pool, increment_atomic, load->run_count, options)));
        load->submit_count += 100;
        CHECK_EQ(count_leaves_with_join(load->pool, 5), 32);
    }
}

/* Creating and freeing pools modifies the library's process-wide state. */
static void create_and_free_pools(void *arg) {
    struct load *load = arg;
    while (load->child_count < CHILD_COUNT) {
        bobbin_pool_free(create_fixed_pool(1));
        use_new_pool(NULL);
    }
}

static void fork_children(void *arg) {
    struct load *load = arg;
    for (int i = 0; i < CHILD_COUNT / FORKING_THREAD_COUNT; i++, load->child_count++)
        CHECK_EQ(wait_for_child(fork_child(use_new_pool, NULL)), 0);
}

TEST_WITH_TIMEOUT(children_forked_under_load_can_use_new_pools, 240) {
    bobbin_config config = make_sized_config(4, 6, 16);
    config.rejection = BOBBIN_REJECT_BLOCK;
    config.keep_alive_ns = 0;
    struct load load = {.pool = create_pool(config), .run_count = create_shared_counter()};
    for (int i = 0; i < FORKING_THREAD_COUNT / 2; i++)
        CHECK_OK(bobbin_execute(load.pool, fork_children, &load));
    pthread_t threads[] = {
        start_thread(fork_children, &load),
        start_thread(fork_children, &load),
        start_thread(submit_mixed_tasks, &load),
        start_thread(create_and_free_pools, &load),
    };
    for (size_t i = 0; i < COUNT_OF(threads); i++) join_thread(threads[i]);
    verify_and_free_pool(load.pool);
    CHECK_GE(load.submit_count, 100);
    CHECK_EQ(*load.run_count, load.submit_count);
}

static void create_and_free_until_stopped(void *stop) {
    while (!*(atomic_bool *)stop) bobbin_pool_free(create_fixed_pool(1));
}

TEST(fork_is_safe_during_first_pool_new_and_last_pool_free) {
    atomic_bool stop = false;
    pthread_t thread = start_thread(create_and_free_until_stopped, &stop);
    for (int i = 0; i < 200; i++) CHECK_EQ(wait_for_child(fork_child(use_new_pool, NULL)), 0);
    stop = true;
    join_thread(thread);
}

static void check_inherited_handles_fail(void *arg) {
    struct handles *handles = arg;
    check_every_call_returns(handles, BOBBIN_ERR_FORKED);
    CHECK_CONTAINS(bobbin_last_error(), "fork");

    bobbin_pool *pool = create_fixed_pool(1);
    bobbin_task_options with_group = make_default_options(), with_queue = make_default_options();
    with_group.group = handles->group;
    with_queue.completions = handles->queue;
    CHECK_STATUS(bobbin_submit(pool, do_nothing, NULL, &with_group, NULL), BOBBIN_ERR_FORKED);
    CHECK_STATUS(bobbin_submit(pool, do_nothing, NULL, &with_queue, NULL), BOBBIN_ERR_FORKED);
    bobbin_task_options in_strand = make_default_options(), dependent = make_default_options();
    in_strand.strand = handles->strand;
    dependent.dependencies = &handles->future;
    dependent.dependency_count = 1;
    CHECK_STATUS(bobbin_submit(pool, do_nothing, NULL, &in_strand, NULL), BOBBIN_ERR_FORKED);
    CHECK_STATUS(bobbin_submit(pool, do_nothing, NULL, &dependent, NULL), BOBBIN_ERR_FORKED);
    verify_and_free_pool(pool);
}

static void fork_with_live_handles(void *remaining_generations) {
    struct handles handles;
    create_handles(&handles);
    CHECK_EQ(wait_for_child(fork_child(check_inherited_handles_fail, &handles)), 0);
    if (--*(int *)remaining_generations > 0)
        CHECK_EQ(wait_for_child(fork_child(fork_with_live_handles, remaining_generations)), 0);

    latch_open(&handles.latch);
    CHECK_OK(bobbin_pool_wait_idle(handles.pool, BOBBIN_FOREVER));
    CHECK_EQ(get_stats(handles.pool).completed, 2);
    free_handles(&handles);
}

TEST(inherited_handles_return_forked_in_every_generation) { fork_with_live_handles(&(int){3}); }

TEST(child_does_not_drain_parent_completion_fd) {
    struct handles handles;
    struct pollfd ready = {.events = POLLIN};
    create_handles(&handles);
    CHECK_OK(bobbin_completions_fd(handles.queue, &ready.fd));
    latch_open(&handles.latch);
    CHECK_EQ(poll(&ready, 1, -1), 1);
    CHECK_EQ(wait_for_child(fork_child(check_inherited_handles_fail, &handles)), 0);
    CHECK_EQ(poll(&ready, 1, 0), 1);
    free_handles(&handles);
}

static void exit_immediately(void *unused) {
    (void)unused;
    exit(0);
}

static void free_then_exit(void *pool) {
    bobbin_pool_free(pool);
    exit(0);
}

static void run_smoke_test_then_exit(void *unused) {
    run_smoke_test();
    exit_immediately(unused);
}

TEST(child_exits_without_running_parent_tasks) {
    atomic_int *run_count = create_shared_counter();
    struct latch latch = {0};
    bobbin_pool *pool = create_fixed_pool(2);
    block_workers(pool, &latch, 2);
    start_timer_thread(pool);
    for (int i = 0; i < QUEUED_COUNT; i++)
        CHECK_OK(bobbin_execute(pool, increment_atomic, run_count));
    CHECK_EQ(wait_for_child(fork_child(exit_immediately, NULL)), 0);
    CHECK_EQ(wait_for_child(fork_child(free_then_exit, pool)), 0);
    CHECK_EQ(wait_for_child(fork_child(run_smoke_test_then_exit, NULL)), 0);
    CHECK_EQ(*run_count, 0);
    latch_open(&latch);
    verify_and_free_pool(pool);
    CHECK_EQ(*run_count, QUEUED_COUNT);
}

static void fork_and_run_smoke_test(void *unused) {
    CHECK_EQ(wait_for_child(fork_child(run_smoke_test_then_exit, unused)), 0);
}

TEST(child_forked_from_task_passes_smoke_test) {
    run_on_new_pool(make_default_config(), fork_and_run_smoke_test, NULL);
}

struct forking_task {
    bobbin_task_fn in_child;
    atomic_int *run_count;
};

static void fork_and_return(void *arg) {
    pid_t child = fork();
    if (child == 0) ((struct forking_task *)arg)->in_child(NULL);
    else CHECK_EQ(wait_for_child(child), 0);
}

static void count_success(void *arg, bobbin_status final_status) {
    CHECK_OK(final_status);
    increment_atomic(((struct forking_task *)arg)->run_count);
}

/* The child's only thread is a copy of a worker, and has a copy of the task queue. */
static void check_child_runs_no_queued_task(bobbin_task_fn in_child) {
    struct forking_task task = {in_child, create_shared_counter()};
    bobbin_task_options options = make_default_options();
    options.done = count_success;
    bobbin_pool *pool = create_fixed_pool(1);
    CHECK_OK(bobbin_pool_pause(pool));
    CHECK_OK(bobbin_execute(pool, fork_and_return, &task));
    CHECK_OK(bobbin_execute(pool, increment_atomic, task.run_count));
    CHECK_OK(bobbin_submit(pool, fork_and_return, &task, &options, NULL));
    for (int i = 2; i < QUEUED_COUNT; i++)
        CHECK_OK(bobbin_execute(pool, increment_atomic, task.run_count));
    verify_and_free_pool(pool);
    CHECK_EQ(*task.run_count, QUEUED_COUNT);
}

TEST_WITH_TIMEOUT(child_that_returns_from_task_exits, 20) {
    check_child_runs_no_queued_task(do_nothing);
}

TEST_WITH_TIMEOUT(child_that_calls_pthread_exit_in_task_exits, 20) {
    check_child_runs_no_queued_task(exit_thread);
}

static void count_and_fork(void *call_count, bobbin_status final_status) {
    CHECK_OK(final_status);
    increment_atomic(call_count);
    pid_t child = fork();
    if (child != 0) CHECK_EQ(wait_for_child(child), 0);
}

TEST_WITH_TIMEOUT(child_forked_in_future_callback_runs_no_other_callback_or_dependent, 20) {
    atomic_int *call_count = create_shared_counter();
    bobbin_pool *pool = create_fixed_pool(1);
    CHECK_OK(bobbin_pool_pause(pool));
    bobbin_task_options options = make_default_options();
    CHECK_OK(bobbin_strand_new(pool, 1, BOBBIN_UNBOUNDED, &options.strand));
    bobbin_future *root = submit_with_options(pool, do_nothing, NULL, options);
    options.dependencies = &root;
    for (int i = 0; i < 3; i++) {
        CHECK_OK(bobbin_future_add_callback(root, count_and_fork, call_count));
        options.dependency_count = i % 2;
        CHECK_OK(bobbin_submit(pool, increment_atomic, call_count, &options, NULL));
    }
    bobbin_future_free(root);
    bobbin_strand_free(options.strand);
    verify_and_free_pool(pool);
    CHECK_EQ(*call_count, 6);
}

static void free_promise(void *promise) { bobbin_promise_free(promise); }

TEST(freeing_inherited_promise_runs_no_callback_in_child) {
    struct forking_task task = {.run_count = create_shared_counter()};
    bobbin_promise *promise;
    bobbin_future *future;
    CHECK_OK(bobbin_promise_new(&promise, &future));
    CHECK_OK(bobbin_future_add_callback(future, count_success, &task));
    CHECK_EQ(wait_for_child(fork_child(free_promise, promise)), 0);
    CHECK_OK(bobbin_promise_complete(promise, BOBBIN_OK, 0));
    CHECK_EQ(*task.run_count, 1);
    bobbin_promise_free(promise);
    bobbin_future_free(future);
}

/* With a backlog, a submit takes the fast path: no lock and no wake-up. */
TEST(submit_to_inherited_backlog_returns_forked) {
    bobbin_pool *pool = create_fixed_pool(1);
    CHECK_OK(bobbin_pool_pause(pool));
    for (int i = 0; i < QUEUED_COUNT; i++) CHECK_OK(bobbin_execute(pool, do_nothing, NULL));
    pid_t child = fork();
    if (child == 0) {
        CHECK_STATUS(bobbin_execute(pool, do_nothing, NULL), BOBBIN_ERR_FORKED);
        CHECK_STATUS(bobbin_execute_copy(pool, do_nothing, &pool, sizeof pool), BOBBIN_ERR_FORKED);
        _exit(0);
    }
    CHECK_EQ(wait_for_child(child), 0);
    verify_and_free_pool(pool);
}

static bobbin_pool *forking_pool;
static bool is_child;

static void shut_down_and_fork(void) {
    CHECK_OK(bobbin_pool_shutdown(forking_pool));
    pid_t child = fork();
    is_child = child == 0;
    if (!is_child) CHECK_EQ(wait_for_child(child), 0);
}

static void fork_when_done(void *arg, bobbin_status final_status) {
    (void)arg, (void)final_status;
    shut_down_and_fork();
}

static void fork_when_unrun(void *context, bobbin_task_fn fn, void *arg,
                            bobbin_status final_status) {
    (void)context, (void)fn;
    fork_when_done(arg, final_status);
}

/* The task is discarded during its submit, and is the pool's last pending task. */
static void check_only_the_parent_terminates(bobbin_config config, bobbin_task_options options) {
    config.queue_capacity = 0;
    config.rejection = BOBBIN_REJECT_DISCARD;
    config.context = create_shared_counter();
    config.on_terminated = increment_atomic;
    forking_pool = create_pool(config);
    CHECK_OK(bobbin_pool_pause(forking_pool));
    CHECK_OK(bobbin_submit(forking_pool, do_nothing, NULL, &options, NULL));
    if (is_child) _exit(0);
    verify_and_free_pool(forking_pool);
    CHECK_EQ(*(atomic_int *)config.context, 1);
}

TEST(child_that_returns_from_done_does_not_terminate_pool) {
    bobbin_task_options options = make_default_options();
    options.done = fork_when_done;
    check_only_the_parent_terminates(make_default_config(), options);
}

TEST(child_that_returns_from_on_unrun_does_not_terminate_pool) {
    bobbin_config config = make_default_config();
    config.on_unrun = fork_when_unrun;
    check_only_the_parent_terminates(config, make_default_options());
}

static void fork_and_return_in_both(void) {
    pid_t child = fork();
    if (child != 0) CHECK_EQ(wait_for_child(child), 0);
}

static void *fork_on_thread_start(void *context, int32_t index) {
    (void)context, (void)index;
    fork_and_return_in_both();
    return NULL;
}

static void fork_before_task(void *context, bobbin_task_fn fn, void *arg) {
    (void)context, (void)fn, (void)arg;
    fork_and_return_in_both();
}

TEST_WITH_TIMEOUT(child_that_returns_from_start_hooks_does_not_run_task, 20) {
    bobbin_config config = make_default_config();
    config.on_thread_start = fork_on_thread_start;
    config.before_task = fork_before_task;
    bobbin_pool *pool = create_pool(config);
    atomic_int *run_count = create_shared_counter();
    CHECK_OK(bobbin_execute(pool, increment_atomic, run_count));
    verify_and_free_pool(pool);
    CHECK_EQ(*run_count, 1);
}

static void shut_down_own_pool(void *unused) {
    (void)unused;
    CHECK_OK(bobbin_pool_shutdown(forking_pool));
}

static void fork_and_check_no_completion(void *ready, bobbin_task_fn fn, void *arg,
                                         bobbin_status final_status) {
    fork_when_unrun(NULL, fn, arg, final_status);
    if (!is_child) CHECK_EQ(poll(ready, 1, 0), 0);
}

TEST_WITH_TIMEOUT(child_that_returns_from_periodic_on_unrun_posts_no_completion, 20) {
    struct pollfd ready = {.events = POLLIN};
    bobbin_task_options options = make_default_options();
    options.period_ns = BOBBIN_MS(1);
    CHECK_OK(bobbin_completions_new(&options.completions));
    CHECK_OK(bobbin_completions_fd(options.completions, &ready.fd));
    bobbin_config config = make_default_config();
    config.context = &ready;
    config.on_unrun = fork_and_check_no_completion;
    forking_pool = create_pool(config);
    CHECK_STATUS(
        wait_and_free(submit_with_options(forking_pool, shut_down_own_pool, NULL, options)),
        BOBBIN_ERR_CANCELLED);
    verify_and_free_pool(forking_pool);
    bobbin_completions_free(options.completions);
}

static void use_inherited_and_new_pools(void *pool) {
    CHECK_EQ(bobbin_pool_get_worker_index(pool), -1);
    CHECK_STATUS(bobbin_join(pool, do_nothing, NULL, do_nothing, NULL), BOBBIN_ERR_FORKED);
    run_smoke_test();
}

static void fork_and_use_pools(void *pool) {
    CHECK_EQ(wait_for_child(fork_child(use_inherited_and_new_pools, pool)), 0);
}

static void fork_in_each_side(void *pool) {
    atomic_int *run_count = create_shared_counter();
    CHECK_OK(bobbin_join(pool, fork_and_use_pools, pool, increment_atomic, run_count));
    CHECK_OK(bobbin_join(pool, increment_atomic, run_count, fork_and_use_pools, pool));
    CHECK_EQ(*run_count, 2);
}

/* With one worker, the right side is still in the forking worker's deque. */
TEST(child_forked_in_join_can_use_new_pools_and_does_not_run_other_side) {
    for (int32_t thread_count = 1; thread_count <= 2; thread_count++) {
        bobbin_pool *pool = create_fixed_pool(thread_count);
        fork_in_each_side(pool);
        CHECK_OK(submit_and_wait(pool, fork_in_each_side, pool));
        verify_and_free_pool(pool);
    }
}

/* Forks while a worker is blocked at `latch`. That worker does not exist in the child. */
static void fork_while_worker_is_blocked(void *latch) {
    latch_wait_for_arrivals(latch, 1);
    pid_t child = fork();
    is_child = child == 0;
    if (is_child) return;
    CHECK_EQ(wait_for_child(child), 0);
    latch_open(latch);
}

static void check_child_gets_forked_status(bobbin_pool *pool, bobbin_status status) {
    CHECK_STATUS(status, is_child ? BOBBIN_ERR_FORKED : BOBBIN_OK);
    if (is_child) _exit(0);
    verify_and_free_pool(pool);
}

TEST_WITH_TIMEOUT(child_that_returns_from_left_side_does_not_wait_for_stolen_side, 20) {
    struct latch latch = {0};
    bobbin_pool *pool = create_fixed_pool(2);
    check_child_gets_forked_status(
        pool, bobbin_join(pool, fork_while_worker_is_blocked, &latch, latch_wait, &latch));
}

static void fork_or_block_worker(void *latch, int32_t slot, size_t begin, size_t end) {
    (void)slot, (void)begin, (void)end;
    if (bobbin_worker_index() >= 0) latch_wait(latch);
    else fork_while_worker_is_blocked(latch);
}

TEST_WITH_TIMEOUT(child_that_returns_from_loop_body_does_not_wait_for_workers, 20) {
    struct latch latch = {0};
    bobbin_pool *pool = create_fixed_pool(2);
    check_child_gets_forked_status(
        pool, bobbin_parallel_for_slots(pool, 0, 2, 1, 2, fork_or_block_worker, &latch));
}

static bobbin_pool *host_pool;

static void replace_host_pool(void) {
    bobbin_pool_free(host_pool);
    host_pool = create_fixed_pool(1);
}

static void use_host_pool(void *unused) {
    CHECK_OK(submit_and_wait(host_pool, do_nothing, unused));
}

/* Child handlers run in registration order, and the host registers before its first pool exists. */
TEST_WITH_TIMEOUT(host_atfork_handler_can_replace_its_pool, 20) {
    CHECK_EQ(pthread_atfork(NULL, NULL, replace_host_pool), 0);
    replace_host_pool();
    use_host_pool(NULL);
    CHECK_EQ(wait_for_child(fork_child(use_host_pool, NULL)), 0);
    verify_and_free_pool(host_pool);
}
