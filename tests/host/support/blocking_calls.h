/* A table of every blocking call in the library, so that a test can interrupt each in turn. */
#ifndef HOST_BLOCKING_CALLS_H
#define HOST_BLOCKING_CALLS_H

#include "handles.h"

struct blocking_call {
    const char *name;
    /* Blocks until handles->latch opens. */
    bobbin_status (*invoke)(struct handles *handles, int64_t timeout_ns);
    /* The status returned on timeout, or BOBBIN_OK if the call has no timeout parameter. */
    bobbin_status timeout_status;
};

/* Terminated by an entry whose name is NULL. */
extern const struct blocking_call BLOCKING_CALLS[];

/* A host thread that makes one blocking call and then calls pthread_testcancel. */
struct waiter {
    const struct blocking_call *call;
    int64_t timeout_ns;
    struct handles handles;
    pthread_t thread;
    atomic_int thread_id;
    struct latch returned;
    bobbin_status status;
    int64_t waited_ns;
};

void start_waiter(struct waiter *waiter, const struct blocking_call *call, int64_t timeout_ns);
bool has_waiter_returned(struct waiter *waiter);
/* Waits until the thread sleeps in the call. Fails if the call returns instead. */
void wait_for_waiter_to_block(struct waiter *waiter);
/* Opens the latch, checks that the call returned `expected`, and returns the thread's exit
 * value. */
void *finish_waiter(struct waiter *waiter, bobbin_status expected);

#endif
