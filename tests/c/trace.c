/* Traces of what only C can do. bindings/python/tests/test_tracing.py checks the file format. */
#include <stdio.h>

#include "fixtures.h"

/* Writes the trace of `pool`, and returns its text. */
static const char *read_trace(void) {
    static char text[65536];
    CHECK_OK(bobbin_pool_write_trace(pool, get_temporary_file()));
    FILE *file = fopen(get_temporary_file(), "rb");
    CHECK(file);
    size_t length = fread(text, 1, sizeof text - 1, file);
    CHECK_GE(length, 1);
    text[length] = '\0';
    fclose(file);
    return text;
}

static void start_traced_pool(void) {
    pool = create_fixed_pool(1);
    CHECK_OK(bobbin_pool_start_trace(pool, SIZE_MAX));
}

TEST(invalid_utf8_in_label_becomes_replacement_character) {
    start_traced_pool();
    bobbin_task_options options = make_default_options();
    options.label = "\xff\"\xe2\x82";
    CHECK_OK(bobbin_submit(pool, do_nothing, NULL, &options, NULL));
    wait_for_idle();
    CHECK_CONTAINS(read_trace(), "\"name\":\"\uFFFD\\\"\uFFFD\"");
    verify_and_free_pool(pool);
}

TEST(task_without_options_has_default_name_and_queue_wait) {
    start_traced_pool();
    CHECK_OK(bobbin_execute(pool, do_nothing, NULL));
    wait_for_idle();
    const char *text = read_trace();
    CHECK_CONTAINS(text, "\"name\":\"task\"");
    CHECK_CONTAINS(text, "\"queue_wait_us\":");
    verify_and_free_pool(pool);
}

TEST(task_that_exits_its_thread_is_traced_as_failed) {
    start_traced_pool();
    CHECK_OK(bobbin_execute(pool, exit_thread, NULL));
    wait_for_idle();
    CHECK_CONTAINS(read_trace(), "\"status\":\"failed\"");
    verify_and_free_pool(pool);
}

TEST(task_that_its_submitter_runs_is_on_a_track_of_that_thread) {
    bobbin_config config = make_sized_config(1, 1, 0);
    config.rejection = BOBBIN_REJECT_CALLER_RUNS;
    start_full_pool(config);
    CHECK_OK(bobbin_pool_start_trace(pool, 10));
    CHECK_OK(bobbin_execute(pool, do_nothing, NULL));
    char expected[64];
    snprintf(expected, sizeof expected, "\"tid\":%d,\"args\":{\"name\":\"other thread\"",
             get_thread_id());
    CHECK_CONTAINS(read_trace(), expected);
    open_latch_and_free_pool();
}

TEST(tracing_does_not_enable_latency_measurement) {
    start_traced_pool();
    run_in_pool(do_nothing, NULL);
    int64_t wait_ns, run_ns;
    CHECK_INVALID(bobbin_pool_latency(pool, 0.5, &wait_ns, &run_ns), "measure_latency");
    verify_and_free_pool(pool);
}

TEST(write_to_full_device_fails_and_keeps_the_events) {
    start_traced_pool();
    run_in_pool(do_nothing, NULL);
    CHECK_INVALID(bobbin_pool_write_trace(pool, "/dev/full"), "path cannot be written");
    CHECK_CONTAINS(read_trace(), "\"status\":\"completed\"");
    verify_and_free_pool(pool);
}
