/* Signal delivery to host threads inside the library, and to tasks. */
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "blocking_calls.h"

static struct counter handled;

static void count_signal(int signal) {
    (void)signal;
    counter_add(&handled, 1);
}

/* Installs `handler` without SA_RESTART, so that a blocked system call fails with EINTR. */
static void install_handler(int signal, void (*handler)(int)) {
    CHECK_EQ(sigaction(signal, &(struct sigaction){.sa_handler = handler}, NULL), 0);
}

static bool is_blocked(int signal) {
    sigset_t mask;
    CHECK_EQ(pthread_sigmask(SIG_SETMASK, NULL, &mask), 0);
    return sigismember(&mask, signal);
}

static void check_blocks_only(void *signal) {
    for (int other = 1; other <= SIGRTMAX; other++)
        if (is_blocked(other) != (other == *(int *)signal))
            FAIL("signal %d has the wrong mask state", other);
}

TEST(thread_start_preserves_submitter_mask) {
    block_only(SIGUSR1);
    bobbin_pool *pool = create_fixed_pool(2);
    check_concurrency(pool, 2);
    start_timer_thread(pool);
    check_blocks_only(&(int){SIGUSR1});
    verify_and_free_pool(pool);
}

/* Workers leave SIGPROF unblocked. Unblocking it in the submitter would terminate the process. */
TEST(thread_start_never_unblocks_a_signal_in_the_submitter) {
    block_only(SIGPROF);
    CHECK_EQ(raise(SIGPROF), 0);
    bobbin_pool *pool = create_fixed_pool(1);
    check_concurrency(pool, 1);
    start_timer_thread(pool);
    verify_and_free_pool(pool);
    sigset_t pending;
    CHECK_EQ(sigpending(&pending), 0);
    CHECK(sigismember(&pending, SIGPROF));
}

static char *protected_page;

static void unprotect_page(int signal) {
    mprotect(protected_page, 1, PROT_READ | PROT_WRITE);
    count_signal(signal);
}

static void write_to_protected_page(void *unused) {
    (void)unused;
    *(volatile char *)protected_page = 'x';
}

/* Garbage collectors and crash reporters rely on this. */
TEST(fault_in_task_invokes_host_handler) {
    protected_page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(protected_page != MAP_FAILED);
    install_handler(SIGSEGV, unprotect_page);
    run_on_new_pool(make_default_config(), write_to_protected_page, NULL);
    CHECK_EQ(handled.count, 1);
    CHECK_EQ(*protected_page, 'x');
}

static void signal_and_wait_for_handler(pthread_t thread) {
    int previous_count = handled.count;
    CHECK_EQ(pthread_kill(thread, SIGPROF), 0);
    counter_wait(&handled, previous_count + 1);
}

TEST(signals_do_not_interrupt_blocking_calls) {
    install_handler(SIGPROF, count_signal);
    for (const struct blocking_call *call = BLOCKING_CALLS; call->name; call++) {
        struct waiter waiter;
        start_waiter(&waiter, call, BOBBIN_FOREVER);
        for (int i = 0; i < 10; i++) {
            wait_for_waiter_to_block(&waiter);
            signal_and_wait_for_handler(waiter.thread);
        }
        wait_for_waiter_to_block(&waiter);
        finish_waiter(&waiter, BOBBIN_OK);
    }
}

static bobbin_status call_sleep(struct handles *unused, int64_t duration_ns) {
    (void)unused;
    return bobbin_sleep(duration_ns);
}

/* A wait that restarted its timeout after each signal would never return here. */
static void check_timeout_under_signals(const struct blocking_call *call) {
    struct waiter waiter;
    start_waiter(&waiter, call, BOBBIN_MS(30));
    WAIT_UNTIL((signal_and_wait_for_handler(waiter.thread), has_waiter_returned(&waiter)));
    finish_waiter(&waiter, call->timeout_status);
    CHECK_GE(waiter.waited_ns, BOBBIN_MS(30));
}

TEST(signals_neither_shorten_nor_restart_a_timeout) {
    install_handler(SIGPROF, count_signal);
    for (const struct blocking_call *call = BLOCKING_CALLS; call->name; call++)
        if (call->timeout_status != BOBBIN_OK) check_timeout_under_signals(call);
    check_timeout_under_signals(&(struct blocking_call){"sleep", call_sleep, BOBBIN_OK});
}

static void record_thread(void *thread) { *(pthread_t *)thread = pthread_self(); }

TEST(signals_do_not_expire_keep_alive) {
    install_handler(SIGPROF, count_signal);
    bobbin_config config = make_sized_config(0, 1, BOBBIN_UNBOUNDED);
    config.keep_alive_ns = BOBBIN_SECONDS(3600);
    bobbin_pool *pool = create_pool(config);
    pthread_t worker;
    for (int i = 0; i < 20; i++) {
        CHECK_OK(submit_and_wait(pool, record_thread, &worker));
        sleep_ns(BOBBIN_MS(1));
        signal_and_wait_for_handler(worker);
    }
    CHECK_EQ(get_stats(pool).threads_started, 1);
    verify_and_free_pool(pool);
}

static void sleep_for_20_ms(void *unused) {
    (void)unused;
    CHECK_OK(bobbin_sleep(BOBBIN_MS(20)));
}

/* The host thread blocks SIGPROF, so each signal is delivered to the worker or the timer thread. */
TEST(signals_do_not_shorten_delay_or_task_sleep) {
    install_handler(SIGPROF, count_signal);
    bobbin_pool *pool = create_fixed_pool(1);
    block_only(SIGPROF);
    bobbin_task_options options = make_default_options();
    options.delay_ns = BOBBIN_MS(20);
    int64_t started_ns = now_ns();
    bobbin_future *future = submit_with_options(pool, sleep_for_20_ms, NULL, options);
    WAIT_UNTIL((kill(getpid(), SIGPROF), bobbin_future_wait(future, 0) != BOBBIN_ERR_TIMEOUT));
    CHECK_GE(now_ns() - started_ns, BOBBIN_MS(40));
    CHECK_OK(wait_and_free(future));
    counter_wait(&handled, 1);
    verify_and_free_pool(pool);
}
