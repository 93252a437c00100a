/* bobbin_pool_get_worker_index: the calling thread's index in a given pool. */
#include "fixtures.h"

static void expect_not_worker(void *handle) { CHECK_EQ(bobbin_pool_get_worker_index(handle), -1); }

static void expect_own_index(void *spy) {
    CHECK_EQ(bobbin_pool_get_worker_index(pool), ((struct spy *)spy)->worker);
}

TEST(each_worker_gets_its_own_index) {
    pool = create_fixed_pool(3);
    for (int index = 0; index < 3; index++)
        CHECK_EQ(start_blocked_spy(create_spy(), expect_own_index)->worker, index);
    open_latch_and_free_pool();
}

TEST(index_is_minus_one_unless_thread_is_worker_of_that_pool) {
    start_full_pool(make_sized_config(1, 1, 0));
    RECONFIGURE(rejection, BOBBIN_REJECT_CALLER_RUNS);
    expect_not_worker(pool);
    expect_not_worker(NULL);
    run_in_pool(expect_not_worker, pool);
    bobbin_pool *other = create_fixed_pool(1);
    CHECK_OK(bobbin_execute(other, expect_not_worker, pool));
    verify_and_free_pool(other);
    open_latch_and_free_pool();
}

static void expect_index_zero_only_in_own_pool(void *other) {
    CHECK_EQ(bobbin_pool_get_worker_index(pool), 0);
    expect_not_worker(other);
}

static void run_task_of_other_pool(void *other) {
    CHECK_OK(bobbin_execute(other, expect_index_zero_only_in_own_pool, other));
}

TEST(worker_keeps_its_index_inside_caller_run_task_of_other_pool) {
    start_full_pool(make_sized_config(1, 1, 0));
    RECONFIGURE(rejection, BOBBIN_REJECT_CALLER_RUNS);
    bobbin_pool *other = pool;
    pool = create_fixed_pool(1);
    run_in_pool(run_task_of_other_pool, other);
    CHECK_EQ(get_stats(other).completed, 1);
    open_latch_and_free_pool();
    verify_and_free_pool(other);
}

static void expect_index_zero(void *unused) { CHECK_EQ(bobbin_worker_index(), 0); }

/* Each task may start a worker while the previous one is still exiting. */
TEST(index_stays_below_max_threads_while_workers_are_replaced) {
    bobbin_config config = make_sized_config(0, 1, BOBBIN_UNBOUNDED);
    config.keep_alive_ns = 0;
    config.spin_ns = 0;
    pool = create_pool(config);
    for (int round = 0; round < 3000; round++) run_in_pool(expect_index_zero, NULL);
    verify_and_free_pool(pool);
}

static struct counter side_counter;

static void store_index_on_both_sides(void *index) {
    *(int32_t *)index = bobbin_pool_get_worker_index(pool);
    counter_add(&side_counter, 1);
    counter_wait(&side_counter, 2);
}

TEST(side_of_join_gets_index_of_its_thread) {
    pool = create_fixed_pool(1);
    int32_t left_index, right_index;
    CHECK_OK(bobbin_join(pool, store_index_on_both_sides, &left_index, store_index_on_both_sides,
                         &right_index));
    CHECK_EQ(left_index, -1);
    CHECK_EQ(right_index, 0);
    verify_and_free_pool(pool);
}
