/* Default values, automatic sizes and validation of settings. */

#include "fixtures.h"

TEST(config_init_sets_documented_defaults) {
    bobbin_config config = make_default_config();
    CHECK_EQ(config.size, sizeof config);
    CHECK_EQ(config.core_threads, BOBBIN_AUTO);
    CHECK_EQ(config.max_threads, BOBBIN_AUTO);
    CHECK_EQ(config.keep_alive_ns, BOBBIN_SECONDS(60));
    CHECK_EQ(config.allow_core_timeout, 0);
    CHECK(config.queue_capacity == BOBBIN_UNBOUNDED);
    CHECK_EQ(config.growth, BOBBIN_GROW_AUTO);
    CHECK_EQ(config.rejection, BOBBIN_REJECT_ABORT);
    CHECK_EQ(config.wake_order, BOBBIN_WAKE_LIFO);
    CHECK_EQ(config.spin_ns, BOBBIN_AUTO);
    CHECK_EQ(config.measure_latency, 0);
    CHECK_EQ(config.inherit_signals, 0);
    CHECK_EQ(config.block_signals, 0);
    CHECK_EQ(config.nice, BOBBIN_AUTO);
    CHECK_EQ(config.cpu_count, 0);
}

TEST(task_options_init_sets_documented_defaults) {
    bobbin_task_options options = make_default_options();
    CHECK_EQ(options.size, sizeof options);
    CHECK_EQ(options.priority, BOBBIN_PRIORITY_NORMAL);
    CHECK_EQ(options.rejection, BOBBIN_AUTO);
    CHECK_EQ(options.deadline_ns, BOBBIN_FOREVER);
    CHECK(!options.admit_timeout_ns && !options.delay_ns && !options.period_ns);
    CHECK(!options.fixed_delay && !options.copy_size && !options.done_arg && !options.relocate);
    CHECK(!options.done && !options.group && !options.completions && !options.label);
}

TEST(new_pool_has_no_threads) {
    CHECK_OK(bobbin_pool_new(NULL, &pool));
    CHECK_EQ(get_other_threads().count, 0);
    bobbin_stats stats = get_stats(pool);
    CHECK_EQ(stats.state, BOBBIN_STATE_RUNNING);
    CHECK_EQ(stats.threads + stats.largest + stats.threads_started + stats.submitted, 0);
    CHECK_GE(stats.core_threads, 1);
    CHECK_EQ(stats.max_threads, stats.core_threads);
    CHECK_EQ(get_config(pool).core_threads, BOBBIN_AUTO);
    CHECK_EQ(get_config(pool).max_threads, BOBBIN_AUTO);
    verify_and_free_pool(pool);
}

static void check_resolved_sizes(int32_t core, int32_t max, int32_t expected_core,
                                 int32_t expected_max) {
    pool = create_pool(make_sized_config(core, max, BOBBIN_UNBOUNDED));
    CHECK_STAT(core_threads, expected_core);
    CHECK_STAT(max_threads, expected_max);
    CHECK_EQ(get_config(pool).core_threads, core);
    CHECK_EQ(get_config(pool).max_threads, max);
    verify_and_free_pool(pool);
}

TEST(automatic_size_is_derived_from_explicit_size) {
    check_resolved_sizes(5, BOBBIN_AUTO, 5, 5);
    check_resolved_sizes(BOBBIN_AUTO, 7, 7, 7);
    check_resolved_sizes(0, BOBBIN_AUTO, 0, 1);
    check_resolved_sizes(32767, 32767, 32767, 32767);
}

TEST(automatic_sizes_follow_affinity) {
    pin_process_to_cpu(get_current_cpu());
    check_resolved_sizes(BOBBIN_AUTO, BOBBIN_AUTO, 1, 1);
}

/* Checks that bobbin_pool_new and bobbin_pool_reconfigure reject the value, name the field and
 * change nothing. */
#define CHECK_CONFIG_INVALID(field, value)                              \
    do {                                                                \
        bobbin_config invalid = get_config(pool);                       \
        bobbin_pool *other = pool;                                      \
        invalid.field = (value);                                        \
        CHECK_INVALID(bobbin_pool_new(&invalid, &other), #field);       \
        CHECK(!other);                                                  \
        CHECK_INVALID(bobbin_pool_reconfigure(pool, &invalid), #field); \
        CHECK_NE(get_config(pool).field, invalid.field);                \
    } while (0)

TEST(invalid_config_error_names_field) {
    pool = create_pool(make_sized_config(0, 4, 8));
    CHECK_CONFIG_INVALID(core_threads, -1);
    CHECK_CONFIG_INVALID(core_threads, 5);
    CHECK_CONFIG_INVALID(max_threads, 0);
    CHECK_CONFIG_INVALID(max_threads, -1);
    CHECK_CONFIG_INVALID(max_threads, 32768);
    CHECK_CONFIG_INVALID(keep_alive_ns, -1);
    CHECK_CONFIG_INVALID(allow_core_timeout, 2);
    CHECK_CONFIG_INVALID(growth, 99);
    CHECK_CONFIG_INVALID(rejection, 99);
    CHECK_CONFIG_INVALID(rejection, -1);
    CHECK_CONFIG_INVALID(rejection, BOBBIN_REJECT_RETRY);
    CHECK_CONFIG_INVALID(wake_order, 99);
    CHECK_CONFIG_INVALID(spin_ns, -1);
    CHECK_CONFIG_INVALID(measure_latency, -1);
    CHECK_CONFIG_INVALID(inherit_signals, 2);
    CHECK_CONFIG_INVALID(reserved, 1);
    CHECK_CONFIG_INVALID(nice, 20);
    CHECK_CONFIG_INVALID(nice, -21);
    CHECK_FINISHES(submit_default_spy(), BOBBIN_OK);
    verify_and_free_pool(pool);
}

TEST(rejection_policy_with_unbounded_queue_is_invalid) {
    pool = create_fixed_pool(1);
    CHECK_CONFIG_INVALID(rejection, BOBBIN_REJECT_CALLER_RUNS);
    CHECK_CONFIG_INVALID(rejection, BOBBIN_REJECT_DISCARD);
    CHECK_CONFIG_INVALID(rejection, BOBBIN_REJECT_DISCARD_OLDEST);
    CHECK_CONFIG_INVALID(rejection, BOBBIN_REJECT_BLOCK);
    verify_and_free_pool(pool);
}

TEST(invalid_cpu_list_is_rejected) {
    bobbin_config config = make_default_config();
    config.cpu_count = 1;
    CHECK_INVALID(bobbin_pool_new(&config, &pool), "cpus");
    config.cpus = (int32_t[]){-1};
    CHECK_INVALID(bobbin_pool_new(&config, &pool), "cpus");
    config.cpus = (int32_t[]){INT32_MAX};
    CHECK_INVALID(bobbin_pool_new(&config, &pool), "cpus");
}

TEST(get_config_returns_original_values) {
    char name[] = "given";
    bobbin_config expected = make_sized_config(1, 3, 9);
    expected.keep_alive_ns = 12345;
    expected.allow_core_timeout = 1;
    expected.growth = BOBBIN_GROW_THREADS_FIRST;
    expected.rejection = BOBBIN_REJECT_BLOCK;
    expected.wake_order = BOBBIN_WAKE_FIFO;
    expected.spin_ns = 678;
    expected.measure_latency = 1;
    expected.stack_size = 300001;
    expected.inherit_signals = HAS_SIGNAL_MASKS;
    expected.context = &latch;
    expected.on_terminated = latch_wait;
    expected.name = name;
    pool = create_pool(expected);
    name[0] = 'X';

    bobbin_config actual = get_config(pool);
    CHECK_STRING_EQ(actual.name, "given");
    CHECK(actual.core_threads == 1 && actual.max_threads == 3 && actual.queue_capacity == 9);
    CHECK(actual.keep_alive_ns == 12345 && actual.spin_ns == 678 && actual.stack_size == 300001);
    CHECK(actual.allow_core_timeout == 1 && actual.measure_latency == 1 &&
          actual.inherit_signals == HAS_SIGNAL_MASKS);
    CHECK(actual.growth == expected.growth && actual.rejection == expected.rejection);
    CHECK(actual.wake_order == expected.wake_order);
    CHECK(actual.context == &latch && actual.on_terminated == latch_wait);
    CHECK_OK(bobbin_pool_reconfigure(pool, &actual));
    open_latch_and_free_pool();
}

/* The spy's check at process exit verifies that none of its callbacks ran. */
#define CHECK_OPTION_INVALID(field, value)          \
    do {                                            \
        struct spy *spy = create_spy();             \
        spy->options.field = (value);               \
        CHECK_INVALID(try_submit_spy(spy), #field); \
    } while (0)

TEST(invalid_task_option_error_names_field) {
    pool = create_pool(make_sized_config(1, 1, 4));
    CHECK_OPTION_INVALID(size, 12);
    CHECK_OPTION_INVALID(priority, 99);
    CHECK_OPTION_INVALID(rejection, 99);
    CHECK_OPTION_INVALID(reserved, 1);
    CHECK_OPTION_INVALID(period_ns, -1);
    CHECK_OPTION_INVALID(fixed_delay, 2);
    CHECK_OPTION_INVALID(fixed_delay, 1); /* without a period */
    CHECK_STAT(submitted, 0);
    CHECK_STAT(rejected, 0);
    CHECK_STAT(threads, 0);
    verify_and_free_pool(pool);
}
