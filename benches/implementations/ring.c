/* A lower bound, not a pool: a single-producer ring buffer with one spinning consumer. Tasks are
   published individually, and each side caches the other's index. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>

#include "implementation.h"

enum { SLOT_COUNT = 16384 };

static struct {
    _Alignas(128) atomic_size_t published;
    _Alignas(128) atomic_size_t consumed;
    _Alignas(128) size_t next, capacity_limit; /* accessed only by the producer */
    _Alignas(128) struct slot {
        task_fn fn; /* NULL stops the consumer */
        void *arg;
    } slots[SLOT_COUNT];
} ring;

static pthread_t consumer;

static void *run_consumer(void *unused) {
    for (size_t next = 0;; sched_yield()) {
        size_t published = atomic_load_explicit(&ring.published, memory_order_acquire);
        for (; next < published; next++) {
            struct slot slot = ring.slots[next % SLOT_COUNT];
            if (!slot.fn) return unused;
#ifdef CLAIMS_EACH_TASK
            static _Alignas(128) atomic_size_t claimed;
            atomic_fetch_add(&claimed, 1);
#endif
            slot.fn(slot.arg);
        }
        atomic_store_explicit(&ring.consumed, next, memory_order_release);
    }
}

void print_version(void) { printf("of %d slots\n", SLOT_COUNT); }

void pool_open(const struct pool_spec *spec) {
    if (spec->workers != 1) fail("the ring requires workers=1");
    if (pthread_create(&consumer, NULL, run_consumer, NULL) != 0) fail("cannot start a thread");
}

void pool_execute(task_fn fn, void *arg) {
    while (ring.next == ring.capacity_limit) {
        ring.capacity_limit = atomic_load_explicit(&ring.consumed, memory_order_acquire) + SLOT_COUNT;
        if (ring.next == ring.capacity_limit) sched_yield();
    }
    ring.slots[ring.next++ % SLOT_COUNT] = (struct slot){fn, arg};
    atomic_store_explicit(&ring.published, ring.next, memory_order_release);
}

void pool_close(void) {
    pool_execute(NULL, NULL);
    pthread_join(consumer, NULL);
}
