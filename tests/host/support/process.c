#include "process.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runner.h"

enum { NOBODY_UID = 65534 };

static int count_entries(const char *path) {
    DIR *directory = opendir(path);
    CHECK(directory);
    int count = 0;
    for (struct dirent *entry; (entry = readdir(directory));) count += entry->d_name[0] != '.';
    closedir(directory);
    return count;
}

int count_threads(void) { return count_entries("/proc/self/task"); }

int count_file_descriptors(void) { return count_entries("/proc/self/fd"); }

int count_free_pthread_keys(void) {
    pthread_key_t keys[PTHREAD_KEYS_MAX];
    int count = 0;
    while (count < PTHREAD_KEYS_MAX && pthread_key_create(&keys[count], NULL) == 0) count++;
    for (int i = 0; i < count; i++) pthread_key_delete(keys[i]);
    return count;
}

size_t get_heap_bytes(void) {
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static void scan_file(const char *path, const char *format, void *value) {
    FILE *file = fopen(path, "r");
    CHECK(file);
    CHECK_EQ(fscanf(file, format, value), 1);
    fclose(file);
}

size_t get_mapped_bytes(void) {
    size_t pages;
    scan_file("/proc/self/statm", "%zu", &pages);
    return pages * (size_t)getpagesize();
}

bool is_thread_sleeping(pid_t thread_id) {
    char path[64], state;
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", thread_id);
    scan_file(path, "%*[^)]) %c", &state);
    return state == 'S';
}

pid_t fork_child(void (*fn)(void *), void *arg) {
    pid_t child = fork();
    CHECK_GE(child, 0);
    if (child > 0) return child;
    fn(arg);
    _exit(0);
}

int wait_for_child(pid_t child) {
    int status;
    while (waitpid(child, &status, 0) != child) CHECK_EQ(errno, EINTR);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

rlim_t set_limit(int resource, rlim_t limit) {
    struct rlimit previous;
    CHECK_EQ(getrlimit(resource, &previous), 0);
    CHECK_EQ(setrlimit(resource, &(struct rlimit){limit, previous.rlim_max}), 0);
    return previous.rlim_cur;
}

void drop_privileges(void) {
    if (geteuid() == 0 && setuid(NOBODY_UID) != 0) test_skip("setuid is not permitted");
}

cpu_set_t get_allowed_cpus(void) {
    cpu_set_t cpus;
    CHECK_EQ(sched_getaffinity(0, sizeof cpus, &cpus), 0);
    return cpus;
}

int get_allowed_cpu(int index) {
    cpu_set_t cpus = get_allowed_cpus();
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &cpus) && index-- == 0) return cpu;
    test_skip("the affinity mask has too few CPUs");
}

void pin_to_cpu(int cpu) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    CHECK_EQ(sched_setaffinity(0, sizeof cpus, &cpus), 0);
}

sigset_t make_signal_set(int signal) {
    sigset_t set;
    sigemptyset(&set);
    if (signal) sigaddset(&set, signal);
    return set;
}

void block_only(int signal) {
    sigset_t set = make_signal_set(signal);
    CHECK_EQ(pthread_sigmask(SIG_SETMASK, &set, NULL), 0);
}

static int saved_stdout, saved_stderr;

void start_output_capture(void) {
    int file = memfd_create("output", 0);
    CHECK_GE(file, 0);
    saved_stdout = dup(STDOUT_FILENO);
    saved_stderr = dup(STDERR_FILENO);
    dup2(file, STDOUT_FILENO);
    dup2(file, STDERR_FILENO);
    close(file);
}

off_t stop_output_capture(void) {
    fflush(NULL);
    off_t size = lseek(STDOUT_FILENO, 0, SEEK_END);
    dup2(saved_stdout, STDOUT_FILENO);
    dup2(saved_stderr, STDERR_FILENO);
    return size;
}
