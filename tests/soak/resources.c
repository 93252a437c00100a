/* Checks that memory, handles and threads return to their levels after the first
 * lifetime. */
#include <stdio.h>

#include "os_process.h"
#include "soak.h"

enum {
    /* mallinfo2 counts the main thread's malloc cache and each arena's header as in use. */
    HEAP_TOLERANCE = 320 * KIB,
    /* An idle pool's queues, histograms, per-worker state and per-thread malloc caches. */
    MAX_IDLE_POOL_HEAP = 8192 * KIB,
    /* The soak's static tables, which are paged in gradually, and glibc's stack cache. */
    RESIDENT_TOLERANCE = 32768 * KIB,
};

/* winpthreads creates an event for each of its global mutexes when that is first contended. */
#ifdef _WIN32
enum { HANDLE_TOLERANCE = 4 };
#else
enum { HANDLE_TOLERANCE = 0 };
#endif

static struct usage {
    long heap, resident, handle_count;
} baseline, latest;

void wait_for_thread_count(int count) {
#if defined(UNDER_QEMU) || defined(__SANITIZE_THREAD__)
    count++; /* qemu's or ThreadSanitizer's own thread */
#endif
    while (count_threads() != count) sleep_ns(50 * MICROSECOND);
}

/* AddressSanitizer has its own heap, which quarantines freed memory, and its own leak detection.
 * qemu's and ThreadSanitizer's memory counts as the process's. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || defined(UNDER_QEMU)
static const bool MEASURES_MEMORY = false;
#else
static const bool MEASURES_MEMORY = true;
#endif

long get_resident_bytes(void) { return MEASURES_MEMORY ? (long)measure_resident_bytes() : 0; }

/* Where the heap cannot be measured, this is constant and only the resident size is checked. */
static long get_heap_bytes(void) { return (long)measure_heap_bytes(); }

void check_quiescent_memory(void) {
    if (MEASURES_MEMORY) CHECK_LE(get_heap_bytes(), baseline.heap + MAX_IDLE_POOL_HEAP);
}

void check_resources_between_lifetimes(void) {
    latest.resident = get_resident_bytes();
    if (MEASURES_MEMORY) latest.heap = get_heap_bytes();
    latest.handle_count = count_handles();
    CHECK_GE(latest.handle_count, 1);
    if (!baseline.handle_count) baseline = latest;
    CHECK_GE(latest.handle_count, baseline.handle_count);
    CHECK_LE(latest.handle_count, baseline.handle_count + HANDLE_TOLERANCE);
    CHECK_LE(latest.heap, baseline.heap + HEAP_TOLERANCE);
    CHECK_LE(latest.resident, baseline.resident + RESIDENT_TOLERANCE);
}

void print_memory(void) {
    if (MEASURES_MEMORY)
        printf(", heap %ld KiB, resident %ld KiB", latest.heap / KIB, latest.resident / KIB);
}
