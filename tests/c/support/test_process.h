/* The child processes of runner.c, implemented in linux/ and windows/. */
#ifndef TEST_TEST_PROCESS_H
#define TEST_TEST_PROCESS_H

#include <stdbool.h>

#include "runner.h"

enum { MAX_JOBS = 64, EXIT_POLL_INTERVAL_MS = 200 };

struct exit_result {
    int status;
    const char *crash_description; /* NULL if the process exited normally */
};

/* Must precede the other functions, and any output. */
void init_test_processes(void);
/* Starts a process that runs `test`, whose full name is `name`. It cannot outlive this one. */
intptr_t start_test_process(const struct test_case *test, const char *name);
/* Returns once a process has exited, or after EXIT_POLL_INTERVAL_MS. */
void wait_for_any_exit(void);
/* If `process` has exited, releases it, stores its result and returns true. */
bool try_reap_process(intptr_t process, struct exit_result *result);
/* Terminates and releases `process`. */
void kill_process(intptr_t process);

#endif
