/* Measures and restricts the test process's resources. These functions do not use the library. */
#ifndef HOST_PROCESS_H
#define HOST_PROCESS_H

#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/resource.h>
#include <sys/types.h>

enum { KIB = 1024, MIB = 1024 * KIB };

/* Returns the number of threads in /proc. A joined thread is listed briefly, so poll this. */
int count_threads(void);
int count_file_descriptors(void);
int count_free_pthread_keys(void);
size_t get_heap_bytes(void);
size_t get_mapped_bytes(void);
bool is_thread_sleeping(pid_t thread_id);

/* Forks a child that runs fn(arg) and then calls _exit(0). */
pid_t fork_child(void (*fn)(void *), void *arg);
/* Returns the child's exit status, or the negated number of the signal that terminated it. */
int wait_for_child(pid_t child);

/* Sets the soft limit of `resource`, and returns its previous value. */
rlim_t set_limit(int resource, rlim_t limit);
void drop_privileges(void);

cpu_set_t get_allowed_cpus(void);
/* Returns the CPU at `index` in this thread's affinity mask. Skips the test if there is none. */
int get_allowed_cpu(int index);
void pin_to_cpu(int cpu);

/* Returns a set that contains only `signal`, or the empty set if `signal` is 0. */
sigset_t make_signal_set(int signal);
/* Sets this thread's signal mask to make_signal_set(signal). */
void block_only(int signal);

/* Redirects stdout and stderr to a file. stop_output_capture restores them and returns its size. */
void start_output_capture(void);
off_t stop_output_capture(void);

#endif
