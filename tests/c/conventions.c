/* Statuses, error messages, time macros and struct sizes. */
#include <stdio.h>

#include "fixtures.h"

#define NAMED(status) {status, #status}

TEST(statuses_are_distinct_and_named) {
    static const struct {
        bobbin_status status;
        const char *name;
    } statuses[] = {
        NAMED(BOBBIN_OK),
        NAMED(BOBBIN_ERR_INVALID),
        NAMED(BOBBIN_ERR_FULL),
        NAMED(BOBBIN_ERR_SHUTDOWN),
        NAMED(BOBBIN_ERR_TIMEOUT),
        NAMED(BOBBIN_ERR_THREAD),
        NAMED(BOBBIN_ERR_DEADLOCK),
        NAMED(BOBBIN_ERR_STARTED),
        NAMED(BOBBIN_ERR_NO_MEMORY),
        NAMED(BOBBIN_ERR_FORKED),
        NAMED(BOBBIN_ERR_INTERNAL),
        NAMED(BOBBIN_ERR_FAILED),
        NAMED(BOBBIN_ERR_CANCELLED),
        NAMED(BOBBIN_ERR_INTERRUPTED),
        NAMED(BOBBIN_ERR_DISCARDED),
        NAMED(BOBBIN_ERR_EXPIRED),
    };
    CHECK_EQ(BOBBIN_OK, 0);
    for (size_t i = 0; i < COUNT_OF(statuses); i++) {
        CHECK_STRING_EQ(bobbin_status_name(statuses[i].status), statuses[i].name);
        CHECK_LE(statuses[i].status, 0);
        CHECK(strcmp(bobbin_status_name(1), statuses[i].name) != 0);
    }
}

TEST(version_has_three_components) {
    unsigned major, minor, patch;
    CHECK_EQ(sscanf(bobbin_version(), "%u.%u.%u", &major, &minor, &patch), 3);
    CHECK_EQ(major, BOBBIN_VERSION_MAJOR);
    CHECK_EQ(minor, BOBBIN_VERSION_MINOR);
    CHECK_EQ(patch, BOBBIN_VERSION_PATCH);
}

TEST(time_macros_accept_fractions_and_do_not_overflow) {
    CHECK_EQ(BOBBIN_MS(1 + 1), 2000000);
    CHECK_EQ(BOBBIN_MS(0.5), 500000);
    CHECK_EQ(BOBBIN_MS(5000), INT64_C(5000000000));
    CHECK_EQ(BOBBIN_SECONDS(1.5), 1500000000);
    CHECK_EQ(BOBBIN_SECONDS(86400), INT64_C(86400000000000));
    CHECK_EQ(BOBBIN_FOREVER, INT64_MAX);
    CHECK_EQ(BOBBIN_AUTO, INT32_MIN);
    CHECK(BOBBIN_UNBOUNDED == SIZE_MAX);
}

static void create_pool_with_invalid_keep_alive(void *unused) {
    bobbin_config config = make_default_config();
    config.keep_alive_ns = -1;
    CHECK_INVALID(bobbin_pool_new(&config, &pool), "keep_alive_ns");
}

TEST(last_error_is_thread_local) {
    bobbin_config config = make_sized_config(2, 1, 1);
    CHECK_INVALID(bobbin_pool_new(&config, &pool), "core_threads");
    join_thread(start_thread(create_pool_with_invalid_keep_alive, NULL));
    CHECK_CONTAINS(bobbin_last_error(), "core_threads");
}

TEST(null_function_is_invalid_and_pool_stays_usable) {
    pool = create_fixed_pool(1);
    void *args[] = {NULL};
    bobbin_future *future = (bobbin_future *)&future;
    CHECK_INVALID(bobbin_execute(pool, NULL, NULL), "NULL");
    CHECK_INVALID(bobbin_try_submit(pool, NULL, NULL, NULL, NULL), "NULL");
    CHECK_INVALID(bobbin_execute_copy(pool, NULL, "", 1), "NULL");
    CHECK_INVALID(bobbin_execute_batch(pool, NULL, args, 1, NULL), "NULL");
    CHECK_INVALID(bobbin_submit(pool, NULL, NULL, NULL, &future), "NULL");
    CHECK(!future);
    CHECK_STAT(submitted, 0);
    CHECK_STAT(rejected, 0);
    CHECK_FINISHES(submit_default_spy(), BOBBIN_OK);
    verify_and_free_pool(pool);
}

TEST(invalid_struct_size_is_rejected) {
    const size_t sizes[] = {0, 8, 16 + _Alignof(bobbin_config) / 2, sizeof(bobbin_config) + 1, 4104};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        bobbin_config config = make_default_config();
        config.size = sizes[i];
        CHECK_INVALID(bobbin_pool_new(&config, &pool), "size");
    }
}

TEST(older_config_gets_defaults_for_missing_fields) {
    bobbin_config config;
    size_t old_size = offsetof(bobbin_config, context);
    memset(&config, 0xAB, sizeof config);
    bobbin_config_init(&config, old_size);
    CHECK_EQ(((unsigned char *)&config)[old_size], 0xAB);
    config.core_threads = 3;
    pool = create_pool(config);
    CHECK_EQ(get_config(pool).core_threads, 3);
    CHECK(!get_config(pool).context);
    CHECK_EQ(get_config(pool).size, sizeof config);
    CHECK_FINISHES(submit_default_spy(), BOBBIN_OK);
    verify_and_free_pool(pool);
}

TEST(newer_config_is_accepted_unless_unknown_field_is_set) {
    struct {
        bobbin_config known;
        uint64_t new_field;
    } config = {.new_field = 7};
    bobbin_config_init(&config.known, sizeof config);
    CHECK_EQ(config.new_field, 0);
    CHECK_OK(bobbin_pool_new(&config.known, &pool));
    CHECK_EQ(get_config(pool).size, sizeof config.known);
    verify_and_free_pool(pool);
    config.new_field = 1;
    CHECK_STATUS(bobbin_pool_new(&config.known, &pool), BOBBIN_ERR_INVALID);
    CHECK(!pool);
}

TEST(output_struct_is_written_only_up_to_its_size) {
    pool = create_fixed_pool(3);
    struct {
        bobbin_stats known;
        uint64_t new_field;
    } stats;
    memset(&stats, 0xAB, sizeof stats);
    CHECK_OK(bobbin_pool_stats(pool, &stats.known, 16));
    for (size_t i = 16; i < sizeof stats; i++) CHECK_EQ(((unsigned char *)&stats)[i], 0xAB);
    CHECK_OK(bobbin_pool_stats(pool, &stats.known, sizeof stats));
    CHECK_EQ(stats.known.core_threads, 3);
    CHECK_EQ(stats.new_field, 0);
    verify_and_free_pool(pool);
}

TEST(task_functions_return_defaults_outside_task) {
    bobbin_task_fail(1);
    CHECK_EQ(bobbin_interrupted(), 0);
    CHECK_EQ(bobbin_worker_index(), -1);
    CHECK(!bobbin_worker_local());
    CHECK(!bobbin_task_context());
    CHECK_STATUS_AFTER(bobbin_sleep(BOBBIN_MS(5)), BOBBIN_OK, BOBBIN_MS(5));
    CHECK_OK(bobbin_sleep(INT64_MIN));
}

TEST(shutdown_now_does_not_affect_other_pool) {
    bobbin_pool *other = create_fixed_pool(2);
    CHECK_OK(bobbin_pool_prestart(other));
    pool = create_fixed_pool(1);
    struct spy *blocked = start_blocked_spy(create_spy(), expect_no_interrupt);
    CHECK_OK(bobbin_pool_shutdown_now(other, NULL));
    verify_and_free_pool(other);
    latch_open(&latch);
    CHECK_FINISHES(blocked, BOBBIN_OK);
    CHECK_FINISHES(submit_default_spy(), BOBBIN_OK);
    verify_and_free_pool(pool);
}
