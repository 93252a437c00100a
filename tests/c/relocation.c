/* Copied arguments that are not trivially relocatable. */
#include <pthread.h>
#include <string.h>

#include "fixtures.h"

/* Valid only while `self` points to the object. */
struct self_referential {
    struct self_referential *self;
    int *run_count;
};

static int move_count, run_count;
static struct self_referential object;

static void relocate_object(void *to, void *from) {
    struct self_referential *old = from, *new = to;
    pthread_testcancel();
    CHECK(old->self == old);
    *new = (struct self_referential){new, old->run_count};
    old->self = NULL;
    move_count++;
}

static void run_self_referential(void *copy) {
    struct self_referential *self_referential = copy;
    CHECK(self_referential->self == self_referential);
    ++*self_referential->run_count;
}

static bobbin_task_options make_relocating_options(void) {
    bobbin_task_options options = make_default_options();
    options.copy_size = sizeof object;
    options.relocate = relocate_object;
    return options;
}

static bobbin_status submit_self_referential(bobbin_task_options options, bobbin_future **future) {
    object = (struct self_referential){&object, &run_count};
    move_count = 0;
    return bobbin_submit(pool, run_self_referential, &object, &options, future);
}

TEST(accepted_argument_is_relocated_exactly_once) {
    start_busy_pool();
    bobbin_task_options options = make_relocating_options();
    bobbin_future *future;
    for (int i = 0; i < 4; i++) {
        options.deadline_ns = i % 2 ? ONE_HOUR_NS : BOBBIN_FOREVER;
        CHECK_OK(submit_self_referential(options, i == 3 ? &future : NULL));
        CHECK(move_count == 1 && !object.self);
    }
    open_latch_and_free_pool();
    CHECK_EQ(run_count, 4);
    run_self_referential(bobbin_future_arg(future));
    bobbin_future_free(future);
}

static void check_moved_back(bobbin_status submit_status) {
    bobbin_future *future;
    for (int i = 0; i < 2; i++) {
        CHECK_STATUS(submit_self_referential(make_relocating_options(), i ? &future : NULL),
                     submit_status);
        CHECK(move_count == 2 && object.self == &object);
    }
    CHECK(!future);
}

TEST(rejected_argument_is_relocated_back) {
    start_full_pool(make_sized_config(1, 1, 1));
    check_moved_back(BOBBIN_ERR_FULL);
    shut_down_pool(NULL);
    check_moved_back(BOBBIN_ERR_SHUTDOWN);
    open_latch_and_free_pool();
    CHECK_EQ(run_count, 0);
}

static void *submit_while_cancelled(void *submit_status) {
    pthread_cancel(pthread_self());
    *(bobbin_status *)submit_status = submit_self_referential(make_relocating_options(), NULL);
    return NULL;
}

TEST(relocate_is_not_cancellation_point) {
#ifdef _WIN32
    test_skip("Windows has no thread cancellation");
#endif
    start_full_pool(make_sized_config(1, 1, 1));
    pthread_t thread;
    bobbin_status submit_status = BOBBIN_OK;
    CHECK_EQ(pthread_create(&thread, NULL, submit_while_cancelled, &submit_status), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    CHECK(submit_status == BOBBIN_ERR_FULL && move_count == 2);
    open_latch_and_free_pool();
}

TEST(caller_runs_and_discard_do_not_relocate_back) {
    start_full_pool(make_sized_config(1, 1, 1));
    bobbin_task_options options = make_relocating_options();
    const int32_t policies[] = {BOBBIN_REJECT_CALLER_RUNS, BOBBIN_REJECT_DISCARD};
    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        options.rejection = policies[i];
        CHECK_OK(submit_self_referential(options, NULL));
        CHECK(move_count == 1 && run_count == 1);
    }
    open_latch_and_free_pool();
}

TEST(invalid_options_do_not_relocate_argument) {
    pool = create_fixed_pool(1);
    bobbin_task_options no_size = make_relocating_options(), negative_period = no_size;
    no_size.copy_size = 0;
    negative_period.period_ns = -1;
    CHECK_STATUS(submit_self_referential(no_size, NULL), BOBBIN_ERR_INVALID);
    CHECK(move_count == 0 && strstr(bobbin_last_error(), "relocate"));
    CHECK_STATUS(submit_self_referential(negative_period, NULL), BOBBIN_ERR_INVALID);
    CHECK_EQ(move_count, 0);
    verify_and_free_pool(pool);
}
