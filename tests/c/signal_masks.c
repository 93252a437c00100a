/* Signal masks of workers. */
#include <signal.h>

#include "fixtures.h"

#ifdef _WIN32
static const char REASON[] = "Windows has no signal masks";
SKIPPED_TEST(default_task_mask_is_mask_of_creator_plus_sigpipe, REASON)
SKIPPED_TEST(block_signals_with_inherit_signals_is_invalid, REASON)
SKIPPED_TEST(block_signals_blocks_all_except_faults_and_profiling, REASON)
SKIPPED_TEST(inherited_mask_comes_from_creator_not_submitter, REASON)
SKIPPED_TEST(block_signals_unblocks_profiling_signal_blocked_by_submitter, REASON)
SKIPPED_TEST(worker_started_by_creator_inherits_creator_mask, REASON)
#else
static void read_mask(void *mask) { CHECK_EQ(pthread_sigmask(SIG_BLOCK, NULL, mask), 0); }

static void block_only_signal(int signal_number) {
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, signal_number);
    CHECK_EQ(pthread_sigmask(SIG_SETMASK, &mask, NULL), 0);
}

static bobbin_config make_block_signals_config(void) {
    bobbin_config config = make_default_config();
    config.block_signals = 1;
    return config;
}

TEST(default_task_mask_is_mask_of_creator_plus_sigpipe) {
    block_only_signal(SIGUSR1);
    pool = create_fixed_pool(1);
    block_only_signal(SIGUSR2);
    /* The first round starts the worker, and the second unparks it. */
    for (int round = 0; round < 2; round++) {
        sigset_t mask;
        run_in_pool(read_mask, &mask);
        for (int number = 1; number <= SIGRTMAX; number++)
            CHECK_EQ(sigismember(&mask, number) == 1, number == SIGUSR1 || number == SIGPIPE);
        wait_for_quiescence();
    }
    verify_and_free_pool(pool);
}

TEST(block_signals_with_inherit_signals_is_invalid) {
    bobbin_config config = make_block_signals_config();
    config.inherit_signals = 1;
    CHECK_INVALID(bobbin_pool_new(&config, &pool), "block_signals");
}

TEST(block_signals_blocks_all_except_faults_and_profiling) {
    const int blocked[] = {SIGINT, SIGTERM, SIGHUP, SIGCHLD, SIGALRM, SIGUSR2, SIGRTMIN};
    const int unblocked[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF};
    sigset_t mask;
    block_only_signal(SIGUSR1);
    run_on_worker(make_block_signals_config(), read_mask, &mask);
    for (size_t i = 0; i < COUNT_OF(blocked); i++) CHECK(sigismember(&mask, blocked[i]));
    for (size_t i = 0; i < COUNT_OF(unblocked); i++) CHECK(!sigismember(&mask, unblocked[i]));
    read_mask(&mask);
    CHECK(sigismember(&mask, SIGUSR1) && !sigismember(&mask, SIGINT));
}

TEST(inherited_mask_comes_from_creator_not_submitter) {
    bobbin_config config = make_default_config();
    config.inherit_signals = 1;
    block_only_signal(SIGUSR1);
    pool = create_pool(config);
    block_only_signal(SIGUSR2);
    sigset_t mask;
    run_in_pool(read_mask, &mask);
    CHECK(sigismember(&mask, SIGUSR1));
    CHECK(!sigismember(&mask, SIGUSR2) && !sigismember(&mask, SIGTERM));
    verify_and_free_pool(pool);
}

/* A worker may inherit its settings from the thread that starts it or apply them itself, depending
 * on a race, so these tests start many workers. */
enum { START_COUNT = 50 };

TEST(block_signals_unblocks_profiling_signal_blocked_by_submitter) {
    block_only_signal(SIGPROF);
    for (int i = 0; i < START_COUNT; i++) {
        sigset_t mask;
        run_on_worker(make_block_signals_config(), read_mask, &mask);
        CHECK(!sigismember(&mask, SIGPROF) && sigismember(&mask, SIGTERM));
    }
}

TEST(worker_started_by_creator_inherits_creator_mask) {
    bobbin_config config = make_default_config();
    config.inherit_signals = 1;
    block_only_signal(SIGUSR1);
    for (int i = 0; i < START_COUNT; i++) {
        sigset_t mask;
        run_on_worker(config, read_mask, &mask);
        CHECK(sigismember(&mask, SIGUSR1) && !sigismember(&mask, SIGTERM));
    }
}
#endif
