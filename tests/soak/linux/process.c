#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "../os_process.h"
#include "runner.h"

static long read_status_field(const char *format) {
    FILE *status = fopen("/proc/self/status", "r");
    CHECK(status);
    char line[256];
    long value = -1;
    while (fgets(line, sizeof line, status) && sscanf(line, format, &value) != 1) {}
    fclose(status);
    CHECK_GE(value, 0);
    return value;
}

int count_threads(void) { return (int)read_status_field("Threads: %ld"); }

int count_handles(void) {
    DIR *directory = opendir("/proc/self/fd");
    CHECK(directory);
    int count = 0;
    while (readdir(directory)) count++;
    closedir(directory);
    return count;
}

int64_t measure_resident_bytes(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
    return (int64_t)read_status_field("VmRSS: %ld") * KIB;
}

static bool (*should_fail_start)(void);

void intercept_thread_starts(bool (*should_fail)(void)) { should_fail_start = should_fail; }

typedef int create_fn(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

#ifdef WRAP_PTHREAD_CREATE
create_fn __real_pthread_create;

/* With the linker's --wrap, for a program that itself contains libc's or a sanitizer's definition. */
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *arg) {
    return should_fail_start() ? EAGAIN : __real_pthread_create(thread, attributes, run, arg);
}
#else
/* Interposes on libc: the dynamic linker binds the library's calls to this definition. */
int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                   void *arg) {
    if (should_fail_start()) return EAGAIN;
    union {
        void *symbol;
        create_fn *create;
    } next = {dlsym(RTLD_NEXT, "pthread_create")};
    return next.create(thread, attributes, run, arg);
}
#endif

void schedule_termination(unsigned timeout_seconds) { alarm(timeout_seconds); }
