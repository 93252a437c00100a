/* Invalid and contradictory composition arguments. */
#include "composition.h"

static atomic_int relocation_count;

static void relocate_int(void *to, void *from) {
    relocation_count++;
    *(int *)to = *(int *)from;
    *(int *)from = 0;
}

static void fail_on_done(void *arg, bobbin_status final_status) { FAIL("done was called"); }

/* Checks that the submit returns `expected`, and that the caller still owns its argument. */
static void check_rejected(bobbin_task_options options, bobbin_status expected) {
    int value = 7;
    options.done = fail_on_done;
    options.copy_size = sizeof value;
    options.relocate = relocate_int;
    bobbin_future *future = (bobbin_future *)&value;
    uint64_t submitted_count = get_stats(pool).submitted;
    CHECK_STATUS(bobbin_submit(pool, do_nothing, &value, &options, &future), expected);
    CHECK(future == NULL);
    CHECK_EQ(value, 7);
    CHECK_EQ(relocation_count % 2, 0);
    CHECK_STAT(submitted, submitted_count);
}

/* Sets one field of a copy of `options`, and checks that the message has both expected parts. */
#define CHECK_INVALID_OPTION(options, field, value, first_part, second_part) \
    do {                                                                     \
        bobbin_task_options changed = options;                               \
        changed.field = (value);                                             \
        check_rejected(changed, BOBBIN_ERR_INVALID);                         \
        char message[256];                                                   \
        bobbin_format_last_error(message, sizeof message);                   \
        CHECK_CONTAINS(message, first_part);                                 \
        CHECK_CONTAINS(message, second_part);                                \
    } while (0)

TEST(invalid_dependency_options_are_named) {
    pool = create_fixed_pool(1);
    struct promise_pair pair = create_promise();
    bobbin_task_options options = make_default_options();
    options.dependencies = (bobbin_future *[]){pair.future, NULL};
    options.dependency_count = 1;
    CHECK_INVALID_OPTION(options, dependencies, NULL, "dependencies", "NULL");
    CHECK_INVALID_OPTION(options, dependency_count, 2, "dependencies", "NULL");
    CHECK_INVALID_OPTION(options, dependency_count, SIZE_MAX, "dependency_count",
                         sizeof(size_t) == 8 ? "(18446744073709551615)" : "(4294967295)");
    CHECK_INVALID_OPTION(options, run_after_failure, 2, "run_after_failure", "(2)");
    CHECK_INVALID_OPTION(options, delay_ns, 5, "delay_ns", "dependenc");
    CHECK_INVALID_OPTION(options, period_ns, 5, "period_ns", "dependenc");
    complete_and_free_promise(pair, BOBBIN_OK);
    verify_and_free_pool(pool);
}

TEST(invalid_strand_options_are_named) {
    pool = create_fixed_pool(1);
    bobbin_task_options options = make_default_options();
    options.strand = create_strand(1, BOBBIN_UNBOUNDED);
    CHECK_INVALID_OPTION(options, delay_ns, 5, "delay_ns", "strand");
    CHECK_INVALID_OPTION(options, period_ns, 5, "period_ns", "strand");
    bobbin_strand_free(options.strand);
    options.strand = create_strand(2, BOBBIN_UNBOUNDED);
    CHECK_INVALID_OPTION(options, priority, BOBBIN_PRIORITY_LOW, "priority", "max_concurrency (2)");
    verify_and_free_pool(pool);

    pool = create_fixed_pool(1);
    CHECK_INVALID_OPTION(make_default_options(), strand, options.strand, "strand", "pool");
    verify_and_free_pool(pool);
    bobbin_strand_free(options.strand);
}

TEST(overflow_is_invalid_as_pool_policy) {
    bobbin_config config = make_sized_config(1, 1, 1);
    config.rejection = BOBBIN_REJECT_OVERFLOW;
    CHECK_INVALID(bobbin_pool_new(&config, &pool), "rejection");
}

TEST(caller_keeps_argument_after_full_strand_and_shutdown) {
    pool = create_fixed_pool(1);
    bobbin_task_options options = make_default_options();
    options.strand = create_strand(1, 0);
    struct spy *running = start_blocked_spy(create_strand_spy(options.strand), NULL);
    check_rejected(options, BOBBIN_ERR_FULL);
    shut_down_pool(NULL);
    check_rejected(options, BOBBIN_ERR_SHUTDOWN);
    bobbin_strand_free(options.strand);
    check_rejected(create_dependent_spy(&running->future)->options, BOBBIN_ERR_SHUTDOWN);
    open_latch_and_free_pool();
}

TEST(try_submit_returns_full_for_dependency_or_strand) {
    start_busy_pool();
    struct spy *spies[] = {create_dependent_spy(&submit_default_spy()->future),
                           create_strand_spy(create_strand(1, BOBBIN_UNBOUNDED))};
    for (size_t i = 0; i < COUNT_OF(spies); i++)
        CHECK_STATUS(bobbin_try_submit(pool, do_nothing, spies[i], &spies[i]->options, NULL),
                     BOBBIN_ERR_FULL);
    CHECK_STAT(rejected, 0);
    bobbin_strand_free(spies[1]->options.strand);
    open_latch_and_free_pool();
}

TEST(constructors_name_invalid_parameter_and_store_null) {
    pool = create_fixed_pool(1);
    bobbin_strand *strand = (bobbin_strand *)&strand;
    CHECK_INVALID(bobbin_strand_new(pool, 0, 1, &strand), "max_concurrency");
    CHECK(strand == NULL);
    CHECK_INVALID(bobbin_strand_new(pool, -1, 1, &strand), "max_concurrency");
    bobbin_completions *queue = (bobbin_completions *)&queue;
    CHECK_INVALID(bobbin_completions_new_bounded(0, BOBBIN_ORDER_SUBMIT, &queue), "capacity");
    CHECK(queue == NULL);
    CHECK_INVALID(bobbin_completions_new_bounded(1, 2, &queue), "order");
    verify_and_free_pool(pool);
}
