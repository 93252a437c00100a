/* The signal mask of each library thread under each setting, and of the processes that tasks start.
 */
#include <dirent.h>
#include <errno.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pools.h"

/* Returns the bit for `signal` in the kernel's representation of a signal mask. */
static uint64_t get_signal_bit(int signal) { return UINT64_C(1) << (signal - 1); }

static uint64_t read_thread_mask(pid_t thread_id) {
    char path[64], line[256];
    snprintf(path, sizeof path, "/proc/self/task/%d/status", thread_id);
    FILE *status = fopen(path, "r");
    CHECK(status);
    unsigned long long mask;
    do CHECK(fgets(line, sizeof line, status));
    while (sscanf(line, "SigBlk: %llx", &mask) != 1);
    fclose(status);
    return mask;
}

/* Returns every blockable signal except the fault and profiling signals. */
static uint64_t get_asynchronous_signals(void) {
    const int excluded[] = {SIGKILL, SIGSTOP, SIGSEGV, SIGBUS,  SIGFPE,
                            SIGILL,  SIGTRAP, SIGSYS,  SIGABRT, SIGPROF};
    uint64_t mask = 0;
    for (int signal = 1; signal <= SIGRTMAX; signal++)
        if (signal <= SIGSYS || signal >= SIGRTMIN) mask |= get_signal_bit(signal);
    for (size_t i = 0; i < COUNT_OF(excluded); i++) mask &= ~get_signal_bit(excluded[i]);
    return mask;
}

static void check_own_mask(void *expected) {
    CHECK_EQ(read_thread_mask(gettid()), *(uint64_t *)expected);
}

/* Waits until every thread but the caller sleeps with mask `expected`. Returns their number. */
static int wait_for_parked_threads(uint64_t expected) {
    DIR *threads = opendir("/proc/self/task");
    CHECK(threads);
    int count = 0;
    for (struct dirent *entry; (entry = readdir(threads));) {
        pid_t id = atoi(entry->d_name);
        if (id == 0 || id == gettid()) continue;
        WAIT_UNTIL(is_thread_sleeping(id) && read_thread_mask(id) == expected);
        count++;
    }
    closedir(threads);
    return count;
}

static bobbin_config make_signal_config(int32_t block_signals, int32_t inherit_signals) {
    bobbin_config config = make_sized_config(1, 1, BOBBIN_UNBOUNDED);
    config.block_signals = block_signals;
    config.inherit_signals = inherit_signals;
    return config;
}

/* Creates the pool with only SIGPROF blocked and starts its threads with only SIGUSR2 blocked.
 * Checks the masks of a new worker, of an unparked one, and of the timer threads. */
static void check_masks(bobbin_config config, uint64_t running_mask, uint64_t parked_mask) {
    block_only(SIGPROF);
    bobbin_pool *pool = create_pool(config);
    block_only(SIGUSR2);
    start_timer_thread(pool);
    bobbin_task_options options = make_default_options();
    options.deadline_ns = BOBBIN_SECONDS(3600);
    for (int iteration = 0; iteration < 3; iteration++) {
        CHECK_OK(wait_and_free(submit_with_options(pool, check_own_mask, &running_mask, options)));
        CHECK_GE(wait_for_parked_threads(parked_mask), 2);
    }
    check_own_mask(&(uint64_t){get_signal_bit(SIGUSR2)});
    verify_and_free_pool(pool);
}

TEST(default_is_creator_mask_plus_sigpipe_in_tasks_and_blocked_while_parked) {
    check_masks(make_signal_config(0, 0), get_signal_bit(SIGPROF) | get_signal_bit(SIGPIPE),
                get_asynchronous_signals());
}

TEST(block_signals_blocks_all_but_fault_and_profiling_signals) {
    check_masks(make_signal_config(1, 0), get_asynchronous_signals(), get_asynchronous_signals());
}

TEST(inherit_signals_uses_creator_mask_on_every_thread) {
    check_masks(make_signal_config(0, 1), get_signal_bit(SIGPROF), get_signal_bit(SIGPROF));
}

static int32_t start_detached_thread(void *context, bobbin_task_fn run, void *worker) {
    (void)context;
    return pthread_detach(start_thread(run, worker));
}

TEST(factory_thread_keeps_its_own_mask) {
    bobbin_config config = make_signal_config(0, 0);
    config.thread_factory = start_detached_thread;
    block_only(SIGUSR1);
    bobbin_pool *pool = create_pool(config);
    block_only(SIGUSR2);
    uint64_t mask = get_signal_bit(SIGUSR2);
    for (int iteration = 0; iteration < 2; iteration++) {
        CHECK_OK(submit_and_wait(pool, check_own_mask, &mask));
        CHECK_EQ(wait_for_parked_threads(mask), 1);
    }
    verify_and_free_pool(pool);
}

TEST(block_signals_with_inherit_signals_is_invalid) {
    bobbin_config config = make_signal_config(1, 1);
    bobbin_pool *pool;
    CHECK_INVALID(bobbin_pool_new(&config, &pool), "block_signals");
    CHECK_CONTAINS(bobbin_last_error(), "inherit_signals");
    CHECK(!pool);
}

static void block_only_sigusr1(void *latch) {
    block_only(SIGUSR1);
    latch_wait(latch);
}

/* A system call before each task would undo the first task's change. */
TEST(mask_is_not_set_between_queued_tasks) {
    struct latch latch = {0};
    uint64_t mask = get_signal_bit(SIGUSR1);
    bobbin_pool *pool = create_fixed_pool(1);
    CHECK_OK(bobbin_execute(pool, block_only_sigusr1, &latch));
    for (int i = 0; i < 10; i++) CHECK_OK(bobbin_execute(pool, check_own_mask, &mask));
    latch_open(&latch);
    verify_and_free_pool(pool);
}

static void write_to_closed_pipe(void *unused) {
    (void)unused;
    int fds[2];
    CHECK_EQ(pipe(fds), 0);
    close(fds[0]);
    CHECK_EQ(write(fds[1], "x", 1), -1);
    CHECK_EQ(errno, EPIPE);
    close(fds[1]);
}

/* The SIGPIPE stays pending, so unblocking it at a park, unpark or exit would kill the process. */
TEST(write_to_closed_pipe_in_task_returns_epipe) {
    signal(SIGPIPE, SIG_DFL);
    block_only(0);
    for (int32_t block_signals = 0; block_signals <= 1; block_signals++) {
        bobbin_pool *pool = create_pool(make_signal_config(block_signals, 0));
        for (int iteration = 0; iteration < 2; iteration++) {
            CHECK_OK(submit_and_wait(pool, write_to_closed_pipe, NULL));
            wait_for_parked_threads(get_asynchronous_signals());
        }
        verify_and_free_pool(pool);
        WAIT_UNTIL(count_threads() == 1);
    }
}

/* Sends SIGTERM, which terminates the process if any thread unblocks it, and runs `operation`. */
static void check_sigterm_stays_pending(bobbin_pool *pool, void (*operation)(bobbin_pool *)) {
    block_only(SIGTERM);
    CHECK_EQ(kill(getpid(), SIGTERM), 0);
    operation(pool);
    sigset_t sigterm_set = make_signal_set(SIGTERM);
    CHECK_EQ(sigtimedwait(&sigterm_set, NULL, &(struct timespec){0}), SIGTERM);
}

static void start_and_stop_workers(bobbin_pool *pool) {
    for (int iteration = 0; iteration < 50; iteration++) check_concurrency(pool, 4);
    verify_and_free_pool(pool);
}

static bobbin_pool *create_elastic_pool(int32_t block_signals) {
    bobbin_config config = make_signal_config(block_signals, 0);
    config.max_threads = 4;
    config.keep_alive_ns = 0;
    bobbin_pool *pool = create_pool(config);
    check_concurrency(pool, 1);
    start_timer_thread(pool);
    return pool;
}

TEST(process_directed_signal_stays_pending_under_block_signals) {
    block_only(0);
    check_sigterm_stays_pending(create_elastic_pool(1), start_and_stop_workers);
}

/* A host that uses sigwait or signalfd blocks the signal before it creates the pool. */
TEST(process_directed_signal_stays_pending_if_creator_blocks_it) {
    block_only(SIGTERM);
    check_sigterm_stays_pending(create_elastic_pool(0), start_and_stop_workers);
}

static void run_timer_thread(bobbin_pool *pool) {
    CHECK_OK(bobbin_pool_pause(pool));
    bobbin_task_options options = make_default_options();
    options.delay_ns = BOBBIN_MS(1);
    CHECK_OK(bobbin_submit(pool, do_nothing, NULL, &options, NULL));
    WAIT_FOR_STAT(pool, queued, 1);
}

TEST(process_directed_signal_stays_pending_while_workers_are_parked) {
    block_only(0);
    bobbin_pool *pool = create_elastic_pool(0);
    wait_for_parked_threads(get_asynchronous_signals());
    check_sigterm_stays_pending(pool, run_timer_thread);
    verify_and_free_pool(pool);
}

static void fork_and_check_mask(void *expected) {
    CHECK_EQ(wait_for_child(fork_child(check_own_mask, expected)), 0);
}

static void fork_from_task(void *expected) {
    uint64_t worker_mask = read_thread_mask(gettid());
    fork_and_check_mask(expected);
    check_own_mask(&worker_mask);
}

TEST(child_forked_from_worker_has_creator_mask) {
    for (int32_t block_signals = 0; block_signals <= 1; block_signals++) {
        block_only(SIGUSR1);
        bobbin_pool *pool = create_pool(make_signal_config(block_signals, 0));
        block_only(SIGUSR2);
        CHECK_OK(submit_and_wait(pool, fork_from_task, &(uint64_t){get_signal_bit(SIGUSR1)}));
        fork_and_check_mask(&(uint64_t){get_signal_bit(SIGUSR2)});
        verify_and_free_pool(pool);
    }
}

static void spawn_and_terminate(void *attributes) {
    pid_t child;
    char *argv[] = {"sleep", "30", NULL};
    CHECK_EQ(posix_spawnp(&child, argv[0], NULL, attributes, argv, environ), 0);
    CHECK_EQ(kill(child, SIGTERM), 0);
    CHECK_EQ(wait_for_child(child), -SIGTERM);
}

TEST(child_of_posix_spawn_can_be_terminated) {
    block_only(0);
    run_on_new_pool(make_signal_config(0, 0), spawn_and_terminate, NULL);
    run_on_new_pool(make_signal_config(0, 1), spawn_and_terminate, NULL);
}

TEST(child_of_posix_spawn_with_explicit_mask_can_be_terminated_under_block_signals) {
    posix_spawnattr_t attributes;
    sigset_t empty_set = make_signal_set(0);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &empty_set);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    run_on_new_pool(make_signal_config(1, 0), spawn_and_terminate, &attributes);
    posix_spawnattr_destroy(&attributes);
}

static void run_shell_that_terminates_itself(void *unused) {
    (void)unused;
    int status = system("kill -TERM $$; exit 0");
    CHECK(WIFSIGNALED(status));
    CHECK_EQ(WTERMSIG(status), SIGTERM);
}

TEST(child_of_system_receives_sigterm) {
    block_only(0);
    run_on_new_pool(make_default_config(), run_shell_that_terminates_itself, NULL);
}

/* dash's `wait` never returns if SIGCHLD is blocked. */
static void run_shell_that_waits_for_jobs(void *unused) {
    (void)unused;
    char line[16];
    FILE *output = popen("sleep 0.02 & sleep 0.04 & wait; echo finished", "r");
    CHECK(output && fgets(line, sizeof line, output));
    CHECK_STRING_EQ(line, "finished\n");
    CHECK_EQ(pclose(output), 0);
}

TEST_WITH_TIMEOUT(child_of_popen_receives_sigchld, 30) {
    block_only(0);
    run_on_new_pool(make_default_config(), run_shell_that_waits_for_jobs, NULL);
}
