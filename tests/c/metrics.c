/* Buffer handling of bobbin_pool_metrics. The tests in prometheus/ check the text. */
#include "fixtures.h"

enum { CANARY = 0x5A };

static char buffer[16384];

static bobbin_status write_metrics(size_t size, size_t *needed) {
    memset(buffer, CANARY, sizeof buffer);
    bobbin_status status = bobbin_pool_metrics(pool, buffer, size, needed);
    for (size_t i = size; i < sizeof buffer; i++) CHECK_EQ(buffer[i], CANARY);
    return status;
}

TEST(short_buffer_reports_needed_size_and_is_not_overrun) {
    start_busy_pool();
    size_t exact_size, needed;
    CHECK_STATUS(bobbin_pool_metrics(pool, NULL, 0, &exact_size), BOBBIN_ERR_FULL);
    const size_t short_sizes[] = {0, 1, 2, exact_size / 2, exact_size - 1};
    for (size_t i = 0; i < COUNT_OF(short_sizes); i++) {
        CHECK_STATUS(write_metrics(short_sizes[i], &needed), BOBBIN_ERR_FULL);
        CHECK_EQ(needed, exact_size);
        if (short_sizes[i] > 0) CHECK_STRING_EQ(buffer, "");
    }
    for (size_t size = exact_size; size <= exact_size + 1; size++) {
        CHECK_OK(write_metrics(size, &needed));
        CHECK_EQ(needed, exact_size);
        CHECK_EQ(strlen(buffer), exact_size - 1);
        CHECK_EQ(buffer[exact_size - 2], '\n');
    }
    open_latch_and_free_pool();
}

static void check_metrics_contain(const char *line) {
    size_t needed;
    CHECK_OK(write_metrics(sizeof buffer, &needed));
    CHECK_CONTAINS(buffer, line);
}

TEST(metrics_report_pool_state_and_unsuccessful_statuses) {
    pool = create_fixed_pool(1);
    start_blocked_spy(create_spy(), expect_interrupt);
    for (int i = 0; i < 2; i++) submit_default_spy();
    for (int i = 0; i < 3; i++) {
        struct spy *overdue = create_spy();
        overdue->options.deadline_ns = 1;
        CHECK_FINISHES(submit_spy(overdue), BOBBIN_ERR_EXPIRED);
    }
    shut_down_pool(NULL);
    check_metrics_contain("state=\"shutdown\"} 1\n");
    shut_down_pool_now(NULL);
    check_metrics_contain("state=\"stop\"} 1\n");
    latch_open(&latch);
    CHECK_OK(call_await_termination(pool));
    check_metrics_contain("state=\"terminated\"} 1\n");
    check_metrics_contain("ending=\"interrupted\"} 1\n");
    check_metrics_contain("ending=\"cancelled\"} 2\n");
    check_metrics_contain("ending=\"expired\"} 3\n");
    verify_and_free_pool(pool);
}

TEST(pool_that_is_listed_twice_is_written_once) {
    pool = create_fixed_pool(1);
    size_t single_size, needed;
    CHECK_OK(write_metrics(sizeof buffer, &single_size));
    CHECK_OK(bobbin_format_metrics((bobbin_pool *[]){pool, pool}, 2, buffer, sizeof buffer, &needed));
    CHECK_EQ(needed, single_size);
    CHECK_OK(bobbin_format_metrics(NULL, 0, buffer, sizeof buffer, &needed));
    CHECK_STRING_EQ(buffer, "");
    verify_and_free_pool(pool);
}
