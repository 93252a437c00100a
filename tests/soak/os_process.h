/* Operations on this process, implemented in linux/process.c and windows/process.c. */
#ifndef SOAK_OS_PROCESS_H
#define SOAK_OS_PROCESS_H

#include <stdbool.h>
#include <stdint.h>

enum { KIB = 1024 };

int count_threads(void);
/* Returns the number of open file descriptors, or on Windows of open handles. */
int count_handles(void);
/* Returns the resident set size, after trimming the heap if the C library can. */
int64_t measure_resident_bytes(void);
/* Makes a thread start fail whenever should_fail() returns true on the starting thread. */
void intercept_thread_starts(bool (*should_fail)(void));
/* Terminates the process after timeout_seconds. */
void schedule_termination(unsigned timeout_seconds);

#endif
