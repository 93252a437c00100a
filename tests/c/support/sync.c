#include "sync.h"

#include <limits.h>
#include <stdlib.h>

static const int64_t SECOND_NS = 1000000000, POLL_INTERVAL_NS = 200000;
static const int64_t TIMEOUT_SECONDS = DEFAULT_WATCHDOG_SECONDS / 4;

int counter_add(struct counter *counter, int amount) {
    int count = atomic_fetch_add(&counter->count, amount) + amount;
    futex_wake_all(&counter->count);
    return count;
}

void counter_wait(struct counter *counter, int minimum) {
    for (int count; (count = counter->count) < minimum;) futex_wait(&counter->count, count);
}

void latch_wait(void *arg) {
    struct latch *latch = arg;
    counter_wait(&latch->released, counter_add(&latch->arrived, 1));
}

void latch_wait_for_arrivals(struct latch *latch, int count) {
    counter_wait(&latch->arrived, count);
}

void latch_release(struct latch *latch, int count) { counter_add(&latch->released, count); }

void latch_open(struct latch *latch) {
    atomic_store(&latch->released.count, INT_MAX / 2);
    counter_add(&latch->released, 0);
}

struct call {
    void (*fn)(void *);
    void *arg;
};

static void *run_boxed_call(void *boxed) {
    struct call call = *(struct call *)boxed;
    free(boxed);
    call.fn(call.arg);
    return NULL;
}

pthread_t start_thread(void (*fn)(void *), void *arg) {
    struct call *call = malloc(sizeof *call);
    CHECK(call);
    *call = (struct call){fn, arg};
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, run_boxed_call, call), 0);
    return thread;
}

void join_thread(pthread_t thread) { CHECK_EQ(pthread_join(thread, NULL), 0); }

bool sleep_before_retry(int64_t start_ns) {
    sleep_ns(POLL_INTERVAL_NS);
    return now_ns() - start_ns < TIMEOUT_SECONDS * SECOND_NS;
}
