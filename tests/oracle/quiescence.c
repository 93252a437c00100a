#include "quiescence.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "sync.h"

enum { MAX_THREADS = 64, TEXT_SIZE = 256 };

/* The IDs and CPU times of the other threads. */
struct thread_snapshot {
    int64_t count;
    int64_t ids[MAX_THREADS];
    int64_t cpu_ns[MAX_THREADS];
};

/* Returns the clock that pthread_getcpuclockid would return for kernel thread `thread_id`. */
static clockid_t get_cpu_clock(int64_t thread_id) {
    return (clockid_t)(~(uint32_t)thread_id << 3 | 6);
}

/* Returns false if a thread exited during the call. */
static bool take_snapshot(struct thread_snapshot *snapshot) {
    *snapshot = (struct thread_snapshot){0};
    DIR *threads = opendir("/proc/self/task");
    CHECK(threads);
    bool is_complete = true;
    for (struct dirent *entry; is_complete && (entry = readdir(threads));) {
        int id = atoi(entry->d_name);
        if (id == 0 || id == gettid()) continue;
        struct timespec cpu_time = {0};
        is_complete = clock_gettime(get_cpu_clock(id), &cpu_time) == 0;
        CHECK_LE(snapshot->count, MAX_THREADS - 1);
        snapshot->ids[snapshot->count] = id;
        snapshot->cpu_ns[snapshot->count++] = cpu_time.tv_sec * 1000000000 + cpu_time.tv_nsec;
    }
    closedir(threads);
    return is_complete;
}

/* Reads /proc/self/task/THREAD_ID/FILE_NAME into `text`, which is empty if the thread has
 * exited. */
static void read_proc_file(int64_t thread_id, const char *file_name, char text[TEXT_SIZE]) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%jd/%s", (intmax_t)thread_id, file_name);
    int file = open(path, O_RDONLY);
    ssize_t length = file < 0 ? 0 : read(file, text, TEXT_SIZE - 1);
    text[length > 0 ? length : 0] = '\0';
    if (file >= 0) close(file);
}

/* Both files are needed. "syscall" shows the timeout, but still shows the futex call while a
 * wake-up is in flight to another CPU. The state in "stat" changes before the waker returns. */
static bool is_blocked_without_timeout(int64_t thread_id) {
    char text[TEXT_SIZE];
    long syscall_number;
    unsigned long timeout;
    read_proc_file(thread_id, "syscall", text);
    if (sscanf(text, "%ld %*x %*x %*x %lx", &syscall_number, &timeout) != 2) return false;
    if (syscall_number != SYS_futex || timeout) return false;
    read_proc_file(thread_id, "stat", text);
    return strstr(text, ") S ") != NULL;
}

/* Threads are inspected sequentially, so one could wake another that was already found blocked. The
 * waker's CPU time would then differ in the second snapshot. */
static bool is_quiescent(void) {
    struct thread_snapshot before, after;
    if (!take_snapshot(&before)) return false;
    for (int i = 0; i < before.count; i++)
        if (!is_blocked_without_timeout(before.ids[i])) return false;
    return take_snapshot(&after) && memcmp(&before, &after, sizeof before) == 0;
}

void wait_for_quiescence(void) { WAIT_UNTIL(is_quiescent()); }
