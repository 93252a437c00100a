/* The soak runs pools from creation to termination and verifies the final status of every task.
 *
 * A lifetime is a sequence of phases: mixed (every feature), throughput (many small tasks), or a
 * test of one guarantee. Each phase is verified once the pool is quiescent, and the last phase
 * races with the pool's termination. The seed determines each thread's operations, but not their
 * interleaving. */
#ifndef SOAK_H
#define SOAK_H

#include "harness.h"

enum { MAX_THREADS = 16, MAX_CLIENTS = 4, MICROSECOND = 1000, MILLISECOND = 1000000 };

/* The current lifetime. Each `_started` flag is set before the corresponding call. */
extern struct lifetime {
    uint64_t seed;
    const char *_Atomic phase;
    bobbin_pool *pool;
    bobbin_config config; /* as created */
    int throughput_percent;
    bool is_bounded, in_last_phase;
    atomic_bool free_started, shutdown_started, shutdown_now_started, shutdown_returned;
    /* Each done callback calls shutdown_now if its task's final status is not BOBBIN_OK. */
    atomic_bool callbacks_shut_down;
    /* A thread start may have failed in this phase. */
    atomic_bool starts_may_fail;
    /* The policy that on_reject returns, or BOBBIN_AUTO for a random policy on each call. */
    atomic_int custom_policy;
    struct counter terminated;
    bobbin_stats final_stats;
} lifetime;

#define CHECK_OK_UNLESS_SHUT_DOWN(call)                                   \
    do {                                                                  \
        bobbin_status status_ = (call);                                   \
        if (status_ != BOBBIN_ERR_SHUTDOWN || !lifetime.shutdown_started) \
            check_status(__FILE__, __LINE__, #call, status_, BOBBIN_OK);  \
    } while (0)

/* SplitMix64. */
static inline uint64_t next_random(uint64_t *random) {
    uint64_t bits = *random += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

static inline int random_below(uint64_t *random, int limit) {
    return (int)(next_random(random) % (unsigned)limit);
}
static inline bool random_chance(uint64_t *random, int percent) {
    return random_below(random, 100) < percent;
}

#define RANDOM_CHOICE(random, ...) \
    ((const int64_t[]){            \
        __VA_ARGS__}[random_below(random, COUNT_OF(((const int64_t[]){__VA_ARGS__})))])

/* lifetime.c. throughput_percent is the share of throughput phases, as opposed to mixed phases. */
void run_lifetime(uint64_t seed, int throughput_percent);
/* Calls shutdown, shutdown_now or both. Several threads may call it concurrently. */
void shut_down_pool(uint64_t *random);

/* hooks.c */
void install_hooks(bobbin_config *config, uint64_t *random);
void verify_hooks(const bobbin_stats *final_stats);
bool holds_host_lock(void);

/* thread_starts.c */
/* Must precede the first thread start. */
void install_start_failures(void);
void set_start_failure_percent(int percent);
uint64_t get_failed_start_count(void);
int32_t start_worker_or_decline(void *context, bobbin_task_fn run, void *worker);
/* Starts a thread that is exempt from injected start failures. */
pthread_t start_soak_thread(void (*fn)(void *), void *arg);

/* control.c */
int32_t choose_policy(uint64_t *random);
bobbin_config choose_settings(bobbin_config config, uint64_t *random);
void reconfigure_pool(bobbin_config config);
/* Also makes on_reject return `policy`. A pool with an unbounded queue always uses ABORT. */
void reconfigure_with_policy(bobbin_config config, int32_t policy);
void inspect_pool(uint64_t *random);
/* Makes one random call that reconfigures, waits for or inspects the pool. */
void run_random_control_call(uint64_t *random);
/* Sleeps, yields or spins for up to tens of microseconds, to vary the timing of a race. */
void sleep_random(uint64_t *random);
void spin_for(int64_t duration_ns);

/* The *_phase.c files. If shuts_down_pool is true, the pool is shut down during the phase. */
void run_mixed_phase(uint64_t *random, bool shuts_down_pool);
void finish_mixed_phase(void);
void run_throughput_phase(uint64_t *random, bool shuts_down_pool);
void run_ordered_throughput_phase(uint64_t *random);
void verify_throughput_phase(void);
void record_throughput_unrun(bobbin_task_fn fn, void *arg, bobbin_status final_status);
void run_barrier_phase(uint64_t *random);
void run_ordering_phase(uint64_t *random);
void run_round_trip_phase(uint64_t *random);
/* Requires a bounded pool. */
void run_memory_phase(uint64_t *random);
void run_memory_phase_task(void *unused);
void record_memory_phase_unrun(bobbin_status final_status);

/* resources.c */
/* Returns the resident set size after trimming malloc's heap, or 0 under AddressSanitizer. */
long get_resident_bytes(void);
void check_quiescent_memory(void);
void check_resources_between_lifetimes(void);
void print_memory(void);
void wait_for_thread_count(int count);

/* watchdog.c */
void start_watchdog(int timeout_seconds);
/* Resets the watchdog's timeout. A polling loop must not call it. */
void report_progress(void);

#endif
