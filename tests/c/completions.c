/* Completion queues and their file descriptors, which on Windows are event handles. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <time.h>
#ifdef _WIN32
#include <windows.h>
#else
#include <sys/epoll.h>
#endif

#include "fixtures.h"

static bobbin_completions *queue;

static bobbin_task_options make_queue_options(void) {
    if (!queue) CHECK_OK(bobbin_completions_new(&queue));
    bobbin_task_options options = make_default_options();
    options.completions = queue;
    return options;
}

static void submit_with_queue(bobbin_task_fn fn, void *arg) {
    bobbin_task_options options = make_queue_options();
    CHECK_OK(bobbin_submit(pool, fn, arg, &options, NULL));
}

static void check_next(void *expected_arg, bobbin_status expected_status, int32_t expected_code) {
    void *arg;
    bobbin_status final_status;
    int32_t code = -1;
    CHECK_OK(bobbin_completions_next(queue, BOBBIN_FOREVER, &arg, &final_status, &code));
    CHECK(arg == expected_arg);
    CHECK_STATUS(final_status, expected_status);
    CHECK_EQ(code, expected_code);
}

static bobbin_status take_entry(int64_t timeout_ns) {
    void *arg;
    bobbin_status final_status;
    return bobbin_completions_next(queue, timeout_ns, &arg, &final_status, NULL);
}

static bobbin_status call_take_entry(void *unused) { return take_entry(BOBBIN_FOREVER); }

/* Caches the waitable, because the call that returns it also refreshes its readiness. */
static bool is_readable(void) {
    static intptr_t waitable = -1;
    if (waitable == -1) waitable = get_queue_waitable(queue);
    return is_waitable_ready(waitable);
}

static void free_pool_and_queue(void) {
    open_latch_and_free_pool();
    bobbin_completions_free(queue);
}

TEST(next_on_empty_queue_times_out) {
    make_queue_options();
    CHECK_STATUS(take_entry(INT64_MIN), BOBBIN_ERR_TIMEOUT);
    CHECK_STATUS_AFTER(take_entry(BOBBIN_MS(20)), BOBBIN_ERR_TIMEOUT, BOBBIN_MS(20));
    bobbin_completions_free(queue);
}

TEST(entries_of_every_status_arrive_in_completion_order) {
    int failed, discarded, expired, cancelled;
    pool = create_pool(make_sized_config(2, 2, 1));
    submit_with_queue(latch_wait, &latch);
    submit_with_queue(fail_task, &failed);
    check_next(&failed, BOBBIN_ERR_FAILED, TASK_FAILURE_CODE);
    submit_with_queue(sleep_until_interrupted, NULL);
    wait_for_quiescence();

    bobbin_task_options options = make_queue_options();
    options.deadline_ns = BOBBIN_MS(1);
    CHECK_OK(bobbin_submit(pool, do_nothing, &expired, &options, NULL));
    check_next(&expired, BOBBIN_ERR_EXPIRED, 0);

    RECONFIGURE(rejection, BOBBIN_REJECT_DISCARD_OLDEST);
    submit_with_queue(do_nothing, &discarded);
    options = make_queue_options();
    bobbin_future *future;
    CHECK_OK(bobbin_submit(pool, do_nothing, &cancelled, &options, &future));
    CHECK_OK(bobbin_future_cancel(future, 0));
    bobbin_future_free(future);
    shut_down_pool_now(NULL);
    check_next(&discarded, BOBBIN_ERR_DISCARDED, 0);
    check_next(&cancelled, BOBBIN_ERR_CANCELLED, 0);
    check_next(NULL, BOBBIN_ERR_INTERRUPTED, 0);

    CHECK_STATUS(bobbin_submit(pool, do_nothing, NULL, &options, NULL), BOBBIN_ERR_SHUTDOWN);
    open_latch_and_free_pool();
    check_next(&latch, BOBBIN_OK, 0);
    CHECK_STATUS(take_entry(0), BOBBIN_ERR_TIMEOUT);
    bobbin_completions_free(queue);
}

TEST(completions_with_done_or_copy_size_is_invalid) {
    pool = create_fixed_pool(1);
    struct spy *with_done = create_spy();
    bobbin_task_options options = make_queue_options();
    with_done->options.completions = queue;
    CHECK_INVALID(try_submit_spy(with_done), "completions");
    options.copy_size = 1;
    CHECK_INVALID(bobbin_submit(pool, do_nothing, &options, &options, NULL), "completions");
    CHECK_STATUS(take_entry(0), BOBBIN_ERR_TIMEOUT);
    free_pool_and_queue();
}

TEST(fd_is_readable_exactly_while_queue_is_not_empty) {
    pool = create_fixed_pool(1);
    for (int round = 0; round < 3; round++) {
        /* In the first round the file descriptor is created after the entries arrive. */
        for (int i = 0; i < 3; i++) submit_with_queue(do_nothing, NULL);
        wait_for_idle();
        for (int i = 0; i < 3; i++) {
            CHECK(is_readable());
            CHECK_OK(take_entry(0));
        }
        CHECK(!is_readable());
    }
    free_pool_and_queue();
}

TEST(entries_added_between_reads_preserve_order_and_fd_readiness) {
    int tasks[12], submitted_count = 0, read_count = 0;
    pool = create_fixed_pool(1);
    for (int round = 0; round < 4; round++) {
        for (int i = 0; i < 3; i++) submit_with_queue(do_nothing, &tasks[submitted_count++]);
        wait_for_idle();
        /* The file descriptor is created when no entry has arrived since the last read. */
        for (int i = 0; i < 2; i++) {
            check_next(&tasks[read_count++], BOBBIN_OK, 0);
            CHECK(is_readable());
        }
    }
    while (read_count < submitted_count) {
        CHECK(is_readable());
        check_next(&tasks[read_count++], BOBBIN_OK, 0);
    }
    CHECK(!is_readable());
    free_pool_and_queue();
}

enum { TASK_COUNT = 20000 };

static void submit_all_tasks(void *unused) {
    for (int i = 0; i < TASK_COUNT; i++) submit_with_queue(do_nothing, NULL);
}

/* Submits TASK_COUNT tasks, and drains the queue after each call of `wait`. */
static void receive_every_entry(void (*wait)(intptr_t), intptr_t waitable) {
    pool = create_fixed_pool(2);
    pthread_t producer = start_thread(submit_all_tasks, NULL);
    for (int taken_count = 0; taken_count < TASK_COUNT;) {
        wait(waitable);
        while (take_entry(0) == BOBBIN_OK) taken_count++;
    }
    join_thread(producer);
    wait_for_idle();
    CHECK(!is_readable());
    free_pool_and_queue();
}

static int64_t get_thread_cpu_ns(void) {
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return BOBBIN_SECONDS(used.tv_sec) + used.tv_nsec;
}

TEST(reader_does_not_spin_after_timeout) {
    pool = create_fixed_pool(1);
    RECONFIGURE(spin_ns, ONE_HOUR_NS);
    submit_with_queue(do_nothing, NULL);
    verify_and_free_pool(pool);
    CHECK_OK(take_entry(0));
    CHECK_STATUS(take_entry(BOBBIN_MS(1)), BOBBIN_ERR_TIMEOUT);
    int64_t before = get_thread_cpu_ns();
    CHECK_STATUS(take_entry(BOBBIN_MS(100)), BOBBIN_ERR_TIMEOUT);
    CHECK_LE(get_thread_cpu_ns() - before, BOBBIN_MS(20));
    bobbin_completions_free(queue);
}

TEST(each_entry_wakes_one_reader) {
    start_busy_pool();
    struct blocked_call *readers[4];
    for (int i = 0; i < 4; i++) {
        submit_with_queue(do_nothing, NULL);
        readers[i] = start_blocked_call(call_take_entry, NULL);
    }
    latch_open(&latch);
    for (int i = 0; i < 4; i++) CHECK_OK(join_blocked_call(readers[i]));
    CHECK_STATUS(take_entry(0), BOBBIN_ERR_TIMEOUT);
    free_pool_and_queue();
}

TEST(capacity_is_released_before_entry_arrives) {
    pool = create_pool(make_sized_config(1, 1, 0));
    for (int finished_count = 1; finished_count <= 3000; finished_count++) {
        submit_with_queue(do_nothing, NULL);
        check_next(NULL, BOBBIN_OK, 0);
        CHECK_STAT(completed, finished_count);
    }
    free_pool_and_queue();
}

/* Frees the queue, and so closes its waitable, while a task is pending. */
static void free_queue_with_pending_task(atomic_int *run_count) {
    start_busy_pool();
    submit_with_queue(increment_atomic, run_count);
    get_queue_waitable(queue);
    bobbin_completions_free(queue);
}

#ifdef _WIN32
TEST(handle_is_owned_and_closed_by_queue) {
    make_queue_options();
    intptr_t handle = get_queue_waitable(queue);
    CHECK_EQ(get_queue_waitable(queue), handle);
    DWORD flags;
    CHECK(GetHandleInformation((HANDLE)handle, &flags) && !(flags & HANDLE_FLAG_INHERIT));
    bobbin_completions_free(queue);
    CHECK(!GetHandleInformation((HANDLE)handle, &flags));
}

static void wait_for_event(intptr_t event) {
    CHECK_EQ(WaitForSingleObject((HANDLE)event, INFINITE), WAIT_OBJECT_0);
}

TEST(wait_for_handle_receives_every_entry) {
    make_queue_options();
    receive_every_entry(wait_for_event, get_queue_waitable(queue));
}

SKIPPED_TEST(edge_triggered_epoll_receives_every_entry, "Windows has no epoll")

TEST(freed_queue_cancels_no_task_and_does_not_set_reused_handle) {
    atomic_int run_count = 0;
    free_queue_with_pending_task(&run_count);
    HANDLE unrelated_event = CreateEventW(NULL, TRUE, FALSE, NULL);
    open_latch_and_free_pool();
    CHECK_EQ(run_count, 1);
    CHECK(!is_waitable_ready((intptr_t)unrelated_event));
}
#else
TEST(fd_is_owned_and_closed_by_queue) {
    make_queue_options();
    int fd = (int)get_queue_waitable(queue);
    CHECK_EQ(get_queue_waitable(queue), fd);
    CHECK(fcntl(fd, F_GETFD) & FD_CLOEXEC);
    bobbin_completions_free(queue);
    CHECK(fcntl(fd, F_GETFD) == -1 && errno == EBADF);
}

static void wait_for_epoll_event(intptr_t epoll) {
    struct epoll_event event;
    CHECK_EQ(epoll_wait((int)epoll, &event, 1, -1), 1);
}

TEST(edge_triggered_epoll_receives_every_entry) {
    make_queue_options();
    int epoll = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    CHECK_EQ(epoll_ctl(epoll, EPOLL_CTL_ADD, (int)get_queue_waitable(queue), &event), 0);
    receive_every_entry(wait_for_epoll_event, epoll);
}

TEST(freed_queue_cancels_no_task_and_does_not_write_to_reused_fd) {
    atomic_int run_count = 0;
    free_queue_with_pending_task(&run_count);
    FILE *unrelated_file = tmpfile();
    CHECK(unrelated_file);
    open_latch_and_free_pool();
    CHECK_EQ(run_count, 1);
    CHECK_EQ(lseek(fileno(unrelated_file), 0, SEEK_END), 0);
}
#endif
