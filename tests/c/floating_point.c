/* The floating-point mode of workers and of parallel loops. */
#include <fenv.h>
#include <float.h>
#ifdef __SSE__
#include <xmmintrin.h>
#endif

#include "fixtures.h"

/* What fegetround reports and what arithmetic does, which x86 controls with separate registers. */
struct mode_sample {
    int rounding;
    double positive_tenth, negative_tenth, third;
    bool flushes_subnormals;
};

static void sample_mode(void *sample) {
    volatile double one = 1, minus_one = -1, smallest_normal = DBL_MIN;
    volatile struct mode_sample result = {fegetround(), one / 10, minus_one / 10, one / 3,
                                          smallest_normal / 4 == 0};
    *(struct mode_sample *)sample = result;
}

static void expect_mode(void *arg) {
    struct mode_sample actual, *expected = arg;
    sample_mode(&actual);
    CHECK_EQ(actual.rounding, expected->rounding);
    CHECK(actual.positive_tenth == expected->positive_tenth);
    CHECK(actual.negative_tenth == expected->negative_tenth);
    CHECK(actual.third == expected->third);
    CHECK_EQ(actual.flushes_subnormals, expected->flushes_subnormals);
}

/* Sets this thread's mode and returns a sample of it. Only x86 applies flush_to_zero. */
static struct mode_sample set_mode(int rounding, bool flush_to_zero) {
    CHECK_EQ(fesetround(rounding), 0);
#ifdef __SSE__
    _MM_SET_FLUSH_ZERO_MODE(flush_to_zero ? _MM_FLUSH_ZERO_ON : _MM_FLUSH_ZERO_OFF);
#endif
    struct mode_sample sample;
    sample_mode(&sample);
    return sample;
}

static void check_worker_starts_in(int rounding, bool flush_to_zero, int64_t delay_ns) {
    struct mode_sample creator_mode = set_mode(rounding, flush_to_zero);
    pool = create_fixed_pool(1);
    struct mode_sample submitter_mode = set_mode(FE_DOWNWARD, !flush_to_zero);
    bobbin_task_options options = make_default_options();
    options.delay_ns = delay_ns;
    CHECK_OK(bobbin_submit(pool, expect_mode, &creator_mode, &options, NULL));
    WAIT_FOR_STAT(pool, completed, 1);
    expect_mode(&submitter_mode);
    verify_and_free_pool(pool);
}

TEST(worker_starts_in_default_mode_of_creator) { check_worker_starts_in(FE_TONEAREST, false, 0); }
TEST(worker_starts_in_custom_mode_of_creator) { check_worker_starts_in(FE_UPWARD, true, 0); }

TEST(worker_started_for_delayed_task_starts_in_mode_of_creator) {
    check_worker_starts_in(FE_UPWARD, true, BOBBIN_MS(1));
}

static void start_worker_from_other_mode(void *creator_mode) {
    set_mode(FE_DOWNWARD, true);
    CHECK_OK(bobbin_execute(pool, expect_mode, creator_mode));
}

TEST(worker_started_by_task_starts_in_mode_of_creator) {
    struct mode_sample creator_mode = set_mode(FE_UPWARD, false);
    pool = create_fixed_pool(2);
    run_in_pool(start_worker_from_other_mode, &creator_mode);
    wait_for_idle();
    CHECK_STAT(threads_started, 2);
    verify_and_free_pool(pool);
}

/* Every thread of a parallel call checks its mode, and blocks until all of them have done so. */
struct rendezvous {
    struct mode_sample expected_mode;
    int thread_count;
    struct counter arrivals;
};

static void expect_mode_on_all_threads(void *arg) {
    struct rendezvous *rendezvous = arg;
    expect_mode(&rendezvous->expected_mode);
    counter_add(&rendezvous->arrivals, 1);
    counter_wait(&rendezvous->arrivals, rendezvous->thread_count);
}

/* Checks that run_on_two_threads(rendezvous) uses its caller's mode and restores each worker's. */
static void check_mode_is_shared(bobbin_task_fn run_on_two_threads) {
    struct mode_sample creator_mode = set_mode(FE_TONEAREST, false);
    pool = create_fixed_pool(2);
    const int roundings[] = {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO, FE_TONEAREST};
    for (size_t i = 0; i < COUNT_OF(roundings); i++) {
        struct rendezvous call = {set_mode(roundings[i], i % 2), .thread_count = 2};
        run_on_two_threads(&call);
        CHECK_EQ(call.arrivals.count, 2);
        expect_mode(&call.expected_mode);

        struct rendezvous workers = {creator_mode, .thread_count = 2};
        for (int worker = 0; worker < 2; worker++)
            CHECK_OK(bobbin_execute(pool, expect_mode_on_all_threads, &workers));
        wait_for_idle();
    }
    verify_and_free_pool(pool);
}

static void run_chunk(void *rendezvous, size_t begin, size_t end) {
    expect_mode_on_all_threads(rendezvous);
}

static void run_parallel_for(void *rendezvous) {
    CHECK_OK(bobbin_parallel_for(pool, 0, 2, 1, run_chunk, rendezvous));
}

static void run_parallel_each(void *rendezvous) {
    void *args[] = {rendezvous, rendezvous};
    CHECK_OK(bobbin_parallel_each(pool, expect_mode_on_all_threads, args, 2, 1));
}

TEST(parallel_for_uses_mode_of_caller_and_restores_mode_of_workers) {
    check_mode_is_shared(run_parallel_for);
}

TEST(parallel_each_uses_mode_of_caller_and_restores_mode_of_workers) {
    check_mode_is_shared(run_parallel_each);
}

static void run_join(void *rendezvous) {
    CHECK_OK(bobbin_join(pool, expect_mode_on_all_threads, rendezvous, expect_mode_on_all_threads,
                         rendezvous));
}

TEST(join_uses_mode_of_caller_and_restores_mode_of_workers) { check_mode_is_shared(run_join); }

static void run_slot_chunk(void *rendezvous, int32_t slot, size_t begin, size_t end) {
    expect_mode_on_all_threads(rendezvous);
}

static void run_parallel_for_slots(void *rendezvous) {
    CHECK_OK(bobbin_parallel_for_slots(pool, 0, 2, 1, 2, run_slot_chunk, rendezvous));
}

TEST(parallel_for_slots_uses_mode_of_caller_and_restores_mode_of_workers) {
    check_mode_is_shared(run_parallel_for_slots);
}

static void change_mode_and_join(void *unused) {
    struct rendezvous call = {set_mode(FE_UPWARD, true), .thread_count = 2};
    run_join(&call);
    CHECK_EQ(call.arrivals.count, 2);
}

static void change_mode_inside_join(void *unused) {
    CHECK_OK(bobbin_join(pool, change_mode_and_join, NULL, do_nothing, NULL));
}

TEST(nested_join_uses_mode_set_by_enclosing_side) {
    pool = create_fixed_pool(2);
    run_in_pool(change_mode_inside_join, NULL);
    verify_and_free_pool(pool);
}
