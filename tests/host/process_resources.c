/* The process resources that the library uses and releases. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "handles.h"
#include "smoke_test.h"

TEST(no_thread_file_descriptor_or_key_leaks) {
    int fd_count = count_file_descriptors(), key_count = count_free_pthread_keys();
    CHECK_EQ(count_threads(), 1);
    run_smoke_test();
    WAIT_UNTIL(count_threads() == 1);
    CHECK_EQ(count_file_descriptors(), fd_count);
    CHECK_EQ(count_free_pthread_keys(), key_count);
}

static pthread_key_t blocking_key;

static void set_blocking_key(void *latch) { CHECK_EQ(pthread_setspecific(blocking_key, latch), 0); }

/* Blocks one exiting worker in a pthread key destructor, to simulate a slow exit under load. */
TEST(exited_workers_are_joined_while_one_blocks_in_a_destructor) {
    struct latch latch = {0};
    bobbin_config config = make_sized_config(0, 1, BOBBIN_UNBOUNDED);
    config.keep_alive_ns = 0;
    bobbin_pool *pool = create_pool(config);
    CHECK_EQ(pthread_key_create(&blocking_key, latch_wait), 0);
    CHECK_OK(submit_and_wait(pool, set_blocking_key, &latch));
    latch_wait_for_arrivals(&latch, 1);
    for (int i = 0; i < 100; i++) {
        CHECK_OK(submit_and_wait(pool, do_nothing, NULL));
        WAIT_FOR_STAT(pool, threads, 0);
    }
    WAIT_UNTIL(count_threads() < 10);

    CHECK_OK(bobbin_pool_shutdown(pool));
    CHECK_STATUS(bobbin_pool_await_termination(pool, 0), BOBBIN_ERR_TIMEOUT);
    latch_open(&latch);
    verify_and_free_pool(pool);
}

TEST(library_writes_nothing_to_stdout_or_stderr) {
    start_output_capture();
    run_smoke_test();
    check_every_call_returns(&(struct handles){0}, BOBBIN_ERR_INVALID);
    CHECK_EQ(stop_output_capture(), 0);
}

/* Returns the handler of `signal`, or SIG_ERR for a signal that glibc reserves. */
static sighandler_t get_handler(int signal) {
    struct sigaction action;
    return sigaction(signal, NULL, &action) == 0 ? action.sa_handler : SIG_ERR;
}

TEST(no_signal_handler_is_installed) {
    sighandler_t before[NSIG];
    for (int signal = 1; signal < NSIG; signal++) before[signal] = get_handler(signal);
    bobbin_pool *pool = create_fixed_pool(1);
    check_concurrency(pool, 1);
    run_smoke_test();
    for (int signal = 1; signal < NSIG; signal++) CHECK(get_handler(signal) == before[signal]);
    verify_and_free_pool(pool);
}

TEST(freeing_one_pool_does_not_affect_another) {
    bobbin_pool *first = create_fixed_pool(2), *second = create_fixed_pool(2);
    check_concurrency(first, 2);
    check_concurrency(second, 2);
    bobbin_pool_free(first);
    CHECK_STATUS(submit_and_wait(second, exit_thread, NULL), BOBBIN_ERR_FAILED);
    check_concurrency(second, 2);
    verify_and_free_pool(second);
}

/* A daemon may close every file descriptor that it did not open. */
TEST(only_completions_fd_opens_a_file_descriptor_and_sets_cloexec) {
    int before = count_file_descriptors(), fd;
    struct handles handles;
    create_handles(&handles);
    start_timer_thread(handles.pool);
    CHECK_EQ(count_file_descriptors(), before);
    CHECK_OK(bobbin_completions_fd(handles.queue, &fd));
    CHECK_EQ(count_file_descriptors(), before + 1);
    CHECK_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
    latch_open(&handles.latch);
    free_handles(&handles);
}

TEST(file_descriptor_exhaustion_fails_only_completions_fd) {
    rlim_t limit = set_limit(RLIMIT_NOFILE, 0);
    bobbin_pool *auto_sized_pool = create_pool(make_default_config());
    check_concurrency(auto_sized_pool, 1);
    start_timer_thread(auto_sized_pool);
    verify_and_free_pool(auto_sized_pool);

    struct handles handles;
    struct pollfd ready = {.events = POLLIN};
    create_handles(&handles);
    CHECK_STATUS(bobbin_completions_fd(handles.queue, &ready.fd), BOBBIN_ERR_NO_MEMORY);
    CHECK_CONTAINS(bobbin_last_error(), "descriptor");
    latch_open(&handles.latch);
    CHECK_OK(bobbin_pool_wait_idle(handles.pool, BOBBIN_FOREVER));

    set_limit(RLIMIT_NOFILE, limit);
    CHECK_OK(bobbin_completions_fd(handles.queue, &ready.fd));
    CHECK_EQ(poll(&ready, 1, 0), 1);
    free_handles(&handles);
}

TEST(pool_new_fails_while_pthread_keys_are_exhausted) {
    pthread_key_t key, last_key = 0;
    while (pthread_key_create(&key, NULL) == 0) last_key = key;
    bobbin_pool *pool;
    CHECK_STATUS(bobbin_pool_new(NULL, &pool), BOBBIN_ERR_THREAD);
    CHECK_CONTAINS(bobbin_last_error(), "key");
    CHECK(!pool);

    CHECK_EQ(pthread_key_delete(last_key), 0);
    run_smoke_test();
}
