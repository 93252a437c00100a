#include "os.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static const int64_t SECOND_NS = 1000000000;

int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND_NS + now.tv_nsec;
}

void sleep_ns(int64_t duration_ns) {
    int64_t end_ns = now_ns() + duration_ns;
    struct timespec end = {end_ns / SECOND_NS, end_ns % SECOND_NS};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL) == EINTR) {
    }
}

void futex_wait(void *word, int expected) {
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, expected, NULL, NULL, 0);
}

void futex_wake_all(void *word) {
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

int get_thread_id(void) { return gettid(); }

bool is_thread_alive(int thread_id) { return syscall(SYS_tgkill, getpid(), thread_id, 0) == 0; }

int get_current_cpu(void) { return sched_getcpu(); }

void exit_thread(void *unused) { pthread_exit(unused); }

bool is_waitable_ready(intptr_t waitable) {
    return poll(&(struct pollfd){(int)waitable, POLLIN, 0}, 1, 0) == 1;
}

const char *get_temporary_file(void) {
    static char path[64];
    if (!*path) snprintf(path, sizeof path, "/proc/self/fd/%d", memfd_create("test", 0));
    return path;
}

int64_t measure_heap_bytes(void) {
#ifdef __GLIBC__
    struct mallinfo2 heap = mallinfo2();
    return (int64_t)(heap.uordblks + heap.hblkhd);
#else
    return -1;
#endif
}
