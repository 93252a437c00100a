/* The task outcomes that the soak observed, for comparison with the pool's statistics. */
#ifndef SOAK_EXPECTED_COUNTERS_H
#define SOAK_EXPECTED_COUNTERS_H

#include "soak.h"

/* Checks that `status` is possible. was_shut_down is lifetime.shutdown_returned before the
 * submit. A pool that is being freed may reject a delayed task. */
void record_submit(bobbin_status status, bool was_shut_down, bool is_timer);
void record_final_statuses(bobbin_status final_status, uint64_t count);

void reset_expected_counters(void);
/* The pool must be quiescent, and the phase's final statuses recorded. */
void verify_statistics(const bobbin_stats *stats);

uint64_t get_verified_task_count(void);
void print_status_totals(void);

#endif
