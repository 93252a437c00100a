/* The record of one task. Every callback and wait that observes the task updates its record. */
#ifndef SOAK_TASK_RECORD_H
#define SOAK_TASK_RECORD_H

#include "soak.h"

/* Distinct from every bobbin_status, since those are never positive. */
enum { PENDING = 1 };

enum { MAX_DEPENDENCIES = 3 };

struct task_record;

/* The task's body. Returns the final status that the task is expected to have. */
typedef bobbin_status task_body_fn(struct task_record *record);

struct task_record {
    /* Set before the submit. */
    task_body_fn *body;
    void *user_data;
    uint64_t random;
    int depth;       /* 0 if submitted from outside the pool */
    int failing_run; /* the run on which a periodic task fails */
    int64_t due_ns;
    bool has_done, has_completions, has_deadline, is_timer, is_periodic;
    bool done_submits, exits_thread;
    /* If not NULL, the done callback cancels these. */
    bobbin_group *group_to_cancel;
    bobbin_future *future_to_cancel;
    struct task_record *record_to_cancel; /* the record of future_to_cancel */
    /* The tasks that it depends on; unused elements are NULL. It may also depend on a promise. */
    struct task_record *dependencies[MAX_DEPENDENCIES];
    bool is_dependent, runs_after_failure;
    /* The previous task of its strand, and that strand's limit; 0 if the strand is not checked. */
    struct task_record *strand_predecessor;
    int max_concurrency;

    /* Each forbids the start: its promise has not allowed it, or a successor has started. */
    atomic_bool is_promise_pending, is_overtaken;
    atomic_int pending_callback_count;

    /* Set by the cancelling thread before it cancels. */
    atomic_bool may_be_cancelled, may_be_interrupted;
    /* Set by the cancelling thread after it cancels. */
    atomic_bool cancel_returned_ok, cancel_returned_started;

    atomic_int submit_status, final_status;
    atomic_int active_count, run_count, before_task_count, after_task_count, on_unrun_count,
        done_count, completion_count;
};

struct task_record *create_record(task_body_fn *body, uint64_t *random);
int32_t get_failure_code(const struct task_record *record);

/* Each returns whether the pool accepted the task. */
bool execute_task(struct task_record *record, uint64_t *random);
bool submit_task(struct task_record *record, bobbin_task_options options, bobbin_future **future);
void execute_task_batch(struct task_record **records, size_t count);

/* Returns a random copy_size, either below or above the limit for storage in a queue slot. */
size_t choose_copy_size(uint64_t *random);

void run_task_with_host_lock(void *record);
/* Returns the task's record, or NULL if it has none. */
struct task_record *find_record(bobbin_task_fn fn, void *arg);
void report_final_status(struct task_record *record, bobbin_status final_status);
/* Checks the record of a task that a wait has reported as finished. */
void check_finished(struct task_record *record);

void check_non_timer_tasks_finished(void);
void wait_for_timers(void);
/* Checks the phase's records, adds them to the expected counters, and releases them for reuse. */
void verify_records(void);
void print_pending_records(void);

#endif
