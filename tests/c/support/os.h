/* The operating system's primitives, implemented in linux/os.c and windows/os.c. The C++ tests
 * share them. */
#ifndef TEST_OS_H
#define TEST_OS_H

#include <stdbool.h>
#include <stdint.h>

#ifdef _WIN32
enum { HAS_SIGNAL_MASKS = 0 };
#else
enum { HAS_SIGNAL_MASKS = 1 };
#endif

int64_t now_ns(void);
/* Sleeps for at least duration_ns, even if a signal interrupts the sleep. */
void sleep_ns(int64_t duration_ns);

/* Blocks while the int at `word` equals `expected`. May return spuriously. */
void futex_wait(void *word, int expected);
void futex_wake_all(void *word);

int get_thread_id(void);
/* Returns whether a thread of this process has yet to exit. */
bool is_thread_alive(int thread_id);
int get_current_cpu(void);
/* Calls pthread_exit or ExitThread, with the signature of a task. */
void exit_thread(void *unused);

/* Returns whether a file descriptor is readable, or on Windows whether an event is set. */
bool is_waitable_ready(intptr_t waitable);

/* Returns the path of a file that is private to this process and is deleted when it exits. */
const char *get_temporary_file(void);

/* Returns the number of bytes in live heap allocations, or -1 if the C library cannot report it. */
int64_t measure_heap_bytes(void);

#endif
