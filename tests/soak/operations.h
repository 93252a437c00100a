/* Pool operations that both an external thread and a task can perform. `depth` is the depth of the
 * submitted tasks: 0 from an external thread, and the caller's depth plus one from a task.
 *
 * None can deadlock a correct pool: a task waits only for tasks that it submitted, and a callback
 * never waits. */
#ifndef SOAK_OPERATIONS_H
#define SOAK_OPERATIONS_H

#include "task_record.h"

enum { MAX_DEPTH = 2 };

extern const char TASK_LABEL[];

/* A short task that submits no other task. */
task_body_fn run_leaf_task;

struct task_record *create_random_record(uint64_t *random, int depth);
/* Returns random options, and sets record->has_done and record->done_submits. */
bobbin_task_options choose_options(struct task_record *record, uint64_t *random);

/* Returns the task's final status. */
bobbin_status wait_for_future(struct task_record *record, bobbin_future *future, uint64_t *random);
void cancel_future(struct task_record *record, bobbin_future *future, bool interrupt);

/* As choose_options, for a task that reports to `queue`. */
bobbin_task_options choose_queue_options(struct task_record *record, bobbin_completions *queue,
                                         uint64_t *random);
/* Returns whether the pool accepted the task. */
bool submit_to_completion_queue(bobbin_completions *queue, uint64_t *random, int depth);
/* Reads and checks one entry, and stores its record. Returns the status of the read. */
bobbin_status read_completion(bobbin_completions *queue, int64_t timeout_ns,
                              struct task_record **out);
/* As read_completion, for a queue that is never closed. Returns false on timeout. */
bool take_completion(bobbin_completions *queue, int64_t timeout_ns);

/* Submits without blocking or running the task inline, as a callback or a paused pool requires. */
void submit_without_waiting(uint64_t *random, int depth);
void use_execute(uint64_t *random, int depth);
void use_batch(uint64_t *random, int depth);
void use_futures(uint64_t *random, int depth);
void use_group(uint64_t *random, int depth);
void use_wait_any(uint64_t *random, int depth);
void use_own_completion_queue(uint64_t *random, int depth);
/* Submits tasks whose done callbacks cancel their own group, or the future of another task. */
void use_cancelling_group(uint64_t *random, int depth);
void use_cancellation_chain(uint64_t *random, int depth);
void use_parallel_for(uint64_t *random, int depth);
void use_parallel_each(uint64_t *random, int depth);
void use_parallel_for_slots(uint64_t *random, int depth);
void use_join(uint64_t *random, int depth);
void use_dependency_graph(uint64_t *random, int depth);
void use_strand(uint64_t *random, int depth);
/* Feeds a bounded completion queue, which another thread reads until it is closed. */
void use_pipeline(uint64_t *random, int depth);
/* Checks that a starting task's dependencies and strand allow it to start. */
void check_may_start(struct task_record *record);
/* An orderly shutdown rejects a parallel call from an external thread, but not from a task. */
void check_parallel_call_succeeded(bobbin_status status, int depth);

#endif
