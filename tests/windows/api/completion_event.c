/* The event of a completion queue. */
#include <windows.h>

#include "harness.h"

static HANDLE get_event(bobbin_completions *queue) {
    HANDLE event;
    CHECK_OK(bobbin_completions_get_handle(queue, &event));
    return event;
}

static void submit_to_queue(bobbin_pool *pool, bobbin_completions *queue, bobbin_task_fn fn,
                            void *arg) {
    bobbin_task_options options = make_default_options();
    options.completions = queue;
    CHECK_OK(bobbin_submit(pool, fn, arg, &options, NULL));
}

static void read_entry(bobbin_completions *queue) {
    CHECK_OK(bobbin_completions_next(queue, 0, &(void *){NULL}, &(bobbin_status){0}, NULL));
}

TEST(wait_for_multiple_objects_returns_the_queue_whose_task_finished) {
    bobbin_pool *pool = create_fixed_pool(2);
    struct latch latches[2] = {0};
    bobbin_completions *queues[2];
    HANDLE events[2];
    for (int i = 0; i < 2; i++) {
        CHECK_OK(bobbin_completions_new(&queues[i]));
        events[i] = get_event(queues[i]);
        submit_to_queue(pool, queues[i], latch_wait, &latches[i]);
    }
    for (int i = 1; i >= 0; i--) {
        CHECK_EQ(WaitForMultipleObjects(2, events, FALSE, 0), WAIT_TIMEOUT);
        latch_open(&latches[i]);
        CHECK_EQ(WaitForMultipleObjects(2, events, FALSE, INFINITE), WAIT_OBJECT_0 + i);
        read_entry(queues[i]);
    }
    verify_and_free_pool(pool);
    for (int i = 0; i < 2; i++) bobbin_completions_free(queues[i]);
}

TEST(event_stays_signaled_until_the_last_entry_is_read) {
    bobbin_pool *pool = create_fixed_pool(1);
    bobbin_completions *queue;
    CHECK_OK(bobbin_completions_new(&queue));
    for (int i = 0; i < 3; i++) submit_to_queue(pool, queue, do_nothing, NULL);
    verify_and_free_pool(pool);
    HANDLE event = get_event(queue);
    for (int i = 0; i < 3; i++) {
        CHECK_EQ(WaitForSingleObject(event, 0), WAIT_OBJECT_0);
        read_entry(queue);
    }
    CHECK_EQ(WaitForSingleObject(event, 0), WAIT_TIMEOUT);
    CHECK_OK(bobbin_completions_close(queue));
    CHECK_EQ(WaitForSingleObject(event, 0), WAIT_OBJECT_0);
    bobbin_completions_free(queue);
}

TEST(queue_has_one_uninheritable_event_and_closes_it) {
    bobbin_completions *queue;
    CHECK_OK(bobbin_completions_new(&queue));
    HANDLE event = get_event(queue);
    CHECK(get_event(queue) == event);
    DWORD flags;
    CHECK(GetHandleInformation(event, &flags));
    CHECK_EQ(flags & HANDLE_FLAG_INHERIT, 0);
    bobbin_completions_free(queue);
    CHECK(!GetHandleInformation(event, &flags));
}

TEST(completions_fd_fails_and_names_its_replacement) {
    bobbin_completions *queue;
    int fd = 0;
    CHECK_OK(bobbin_completions_new(&queue));
    CHECK_INVALID(bobbin_completions_fd(queue, &fd), "bobbin_completions_get_handle");
    CHECK_EQ(fd, -1);
    bobbin_completions_free(queue);
}
