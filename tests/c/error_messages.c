/* bobbin_format_last_error: the last error's message, with parameter values. */
#include "fixtures.h"

enum { CANARY = 0x5A };

static const char SIZE_MESSAGE[] = "core_threads (8) exceeds max_threads (4)";

static const char *format_last_error(void) {
    static _Thread_local char message[256];
    size_t length = bobbin_format_last_error(message, sizeof message);
    CHECK_EQ(length, strlen(message));
    return message;
}

static void cause_size_error(void) {
    bobbin_config config = make_sized_config(8, 4, BOBBIN_UNBOUNDED);
    bobbin_pool *unused;
    CHECK_STATUS(bobbin_pool_new(&config, &unused), BOBBIN_ERR_INVALID);
}

TEST(formatted_message_has_values_and_static_message_omits_them) {
    cause_size_error();
    CHECK_STRING_EQ(format_last_error(), SIZE_MESSAGE);
    CHECK_STRING_EQ(bobbin_last_error(), "core_threads exceeds max_threads");
}

#define CHECK_CONFIG_MESSAGE(field, value, expected)                       \
    do {                                                                   \
        bobbin_config config = make_default_config();                      \
        config.field = (value);                                            \
        CHECK_STATUS(bobbin_pool_new(&config, &pool), BOBBIN_ERR_INVALID); \
        CHECK_CONTAINS(format_last_error(), expected);                     \
    } while (0)

TEST(config_error_names_field_and_value) {
    CHECK_CONFIG_MESSAGE(core_threads, -3, "core_threads (-3)");
    CHECK_CONFIG_MESSAGE(max_threads, 40000, "max_threads (40000)");
    CHECK_CONFIG_MESSAGE(keep_alive_ns, INT64_MIN, "keep_alive_ns (-9223372036854775808)");
    CHECK_CONFIG_MESSAGE(spin_ns, -5, "spin_ns (-5)");
    CHECK_CONFIG_MESSAGE(growth, 99, "growth (99)");
    CHECK_CONFIG_MESSAGE(nice, 20, "nice (20)");
    CHECK_CONFIG_MESSAGE(block_signals, 2, "block_signals (2)");
    CHECK_CONFIG_MESSAGE(inline_policy, 7, "inline_policy (7)");
}

#define CHECK_OPTION_MESSAGE(field, value, expected)           \
    do {                                                       \
        struct spy *spy = create_spy();                        \
        spy->options.field = (value);                          \
        CHECK_STATUS(try_submit_spy(spy), BOBBIN_ERR_INVALID); \
        CHECK_CONTAINS(format_last_error(), expected);         \
    } while (0)

TEST(task_option_error_names_field_and_value) {
    pool = create_fixed_pool(1);
    CHECK_OPTION_MESSAGE(priority, 99, "priority (99)");
    CHECK_OPTION_MESSAGE(period_ns, -1, "period_ns (-1)");
    CHECK_OPTION_MESSAGE(copy_size, 70000, "copy_size (70000)");
    CHECK_OPTION_MESSAGE(copy_size, SIZE_MAX,
                         sizeof(size_t) == 8 ? "(18446744073709551615)" : "(4294967295)");
    verify_and_free_pool(pool);
}

TEST(short_buffer_is_truncated_like_snprintf) {
    cause_size_error();
    size_t length = strlen(SIZE_MESSAGE);
    CHECK_EQ(bobbin_format_last_error(NULL, 0), length);
    char buffer[sizeof SIZE_MESSAGE + 8];
    for (size_t size = 0; size <= sizeof buffer; size++) {
        memset(buffer, CANARY, sizeof buffer);
        CHECK_EQ(bobbin_format_last_error(buffer, size), length);
        for (size_t i = size; i < sizeof buffer; i++) CHECK_EQ(buffer[i], CANARY);
        if (size == 0) continue;
        size_t written_length = size - 1 < length ? size - 1 : length;
        CHECK_EQ(buffer[written_length], '\0');
        CHECK_EQ(memcmp(buffer, SIZE_MESSAGE, written_length), 0);
    }
}

TEST(message_persists_until_next_error_and_keeps_no_stale_value) {
    cause_size_error();
    pool = create_fixed_pool(1);
    run_in_pool(do_nothing, NULL);
    CHECK_STRING_EQ(format_last_error(), SIZE_MESSAGE);
    CHECK_INVALID(bobbin_execute(pool, NULL, NULL), "NULL");
    CHECK_STRING_EQ(format_last_error(), bobbin_last_error());
    verify_and_free_pool(pool);
}

static void cause_other_error(void *unused) {
    CHECK_STRING_EQ(format_last_error(), bobbin_last_error());
    CHECK(!strstr(format_last_error(), "core_threads"));
    CHECK_CONFIG_MESSAGE(nice, 99, "nice (99)");
}

TEST(formatted_message_is_thread_local) {
    cause_size_error();
    join_thread(start_thread(cause_other_error, NULL));
    CHECK_STRING_EQ(format_last_error(), SIZE_MESSAGE);
}
