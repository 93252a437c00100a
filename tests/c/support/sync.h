/* Synchronization primitives for tests. None uses the library. */
#ifndef TEST_SYNC_H
#define TEST_SYNC_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "os.h"
#include "runner.h"

/* A monotonic counter that threads can wait on. Valid when zero-initialized. */
struct counter {
    atomic_int count;
};

/* Adds `amount` and returns the new count. */
int counter_add(struct counter *counter, int amount);
void counter_wait(struct counter *counter, int minimum);

/* Blocks threads until the test releases them, in arrival order. Closed when zero-initialized. */
struct latch {
    struct counter arrived;
    struct counter released;
};

/* Blocks on a struct latch until released. Has the signature of a task. */
void latch_wait(void *latch);
void latch_wait_for_arrivals(struct latch *latch, int count);
void latch_release(struct latch *latch, int count);
void latch_open(struct latch *latch);

/* Runs fn(arg) on a thread that no pool owns. */
pthread_t start_thread(void (*fn)(void *), void *arg);
void join_thread(pthread_t thread);

/* Sleeps for one poll interval. Returns false once a wait that began at start_ns has timed out. */
bool sleep_before_retry(int64_t start_ns);

/* Polls a condition that has no notification, such as a worker's exit. */
#define WAIT_UNTIL(condition)                                                                 \
    do {                                                                                      \
        int64_t start_ns_ = now_ns();                                                         \
        while (!(condition))                                                                  \
            if (!sleep_before_retry(start_ns_)) FAIL("timed out waiting for %s", #condition); \
    } while (0)

#endif
