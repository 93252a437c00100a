#include "expected_counters.h"

#include <stdio.h>

enum { COMPLETED, FAILED, INTERRUPTED, CANCELLED, DISCARDED, EXPIRED, STATUS_COUNT };

static const bobbin_status FINAL_STATUSES[STATUS_COUNT] = {
    BOBBIN_OK,
    BOBBIN_ERR_FAILED,
    BOBBIN_ERR_INTERRUPTED,
    BOBBIN_ERR_CANCELLED,
    BOBBIN_ERR_DISCARDED,
    BOBBIN_ERR_EXPIRED,
};

static uint64_t lifetime_counts[STATUS_COUNT], total_counts[STATUS_COUNT];
static atomic_uint_fast64_t rejected_count;

void record_submit(bobbin_status status, bool was_shut_down, bool is_timer) {
    if (was_shut_down) CHECK_STATUS(status, BOBBIN_ERR_SHUTDOWN);
    if (status == BOBBIN_OK) return;
    rejected_count++;
    if (status == BOBBIN_ERR_FULL) CHECK(lifetime.is_bounded);
    else if (status == BOBBIN_ERR_THREAD) CHECK(lifetime.starts_may_fail);
    else if (status == BOBBIN_ERR_SHUTDOWN)
        CHECK(lifetime.shutdown_started || (is_timer && lifetime.free_started));
    else CHECK_OK(status);
}

void record_final_statuses(bobbin_status final_status, uint64_t count) {
    int index = 0;
    while (index < STATUS_COUNT && FINAL_STATUSES[index] != final_status) index++;
    if (index == STATUS_COUNT) FAIL("%s is not a final status", bobbin_status_name(final_status));
    lifetime_counts[index] += count;
    total_counts[index] += count;
}

void reset_expected_counters(void) {
    memset(lifetime_counts, 0, sizeof lifetime_counts);
    rejected_count = 0;
}

static uint64_t sum_counts(const uint64_t *counts) {
    uint64_t sum = 0;
    for (int index = 0; index < STATUS_COUNT; index++) sum += counts[index];
    return sum;
}

void verify_statistics(const bobbin_stats *stats) {
    CHECK_EQ(stats->active, 0);
    CHECK_EQ(stats->queued, 0);
    CHECK_EQ(stats->scheduled, 0);
    CHECK_EQ(stats->submitted, sum_counts(lifetime_counts));
    CHECK_EQ(stats->completed, lifetime_counts[COMPLETED]);
    CHECK_EQ(stats->failed, lifetime_counts[FAILED]);
    CHECK_EQ(stats->interrupted, lifetime_counts[INTERRUPTED]);
    CHECK_EQ(stats->cancelled, lifetime_counts[CANCELLED]);
    CHECK_EQ(stats->discarded, lifetime_counts[DISCARDED]);
    CHECK_EQ(stats->expired, lifetime_counts[EXPIRED]);
    CHECK_EQ(stats->rejected, rejected_count);
}

uint64_t get_verified_task_count(void) { return sum_counts(total_counts); }

void print_status_totals(void) {
    printf(
        "%ju completed, %ju failed, %ju interrupted, %ju cancelled, %ju discarded, %ju expired\n",
        total_counts[COMPLETED], total_counts[FAILED], total_counts[INTERRUPTED],
        total_counts[CANCELLED], total_counts[DISCARDED], total_counts[EXPIRED]);
}
