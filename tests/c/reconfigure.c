/* Reconfiguration of a running pool. */
#include "fixtures.h"

static bobbin_status resize_pool(int32_t core_threads, int32_t max_threads) {
    bobbin_config config = get_config(pool);
    config.core_threads = core_threads;
    config.max_threads = max_threads;
    return bobbin_pool_reconfigure(pool, &config);
}

static void check_sizes(int32_t core_threads, int32_t max_threads) {
    CHECK_STAT(core_threads, core_threads);
    CHECK_STAT(max_threads, max_threads);
}

static void start_with_backlog(bobbin_config config, int backlog) {
    pool = create_pool(config);
    block_workers(pool, &latch, config.core_threads);
    for (int i = 0; i < backlog; i++) CHECK_OK(bobbin_execute(pool, latch_wait, &latch));
}

static void check_running(int threads, int queued) {
    wait_for_quiescence();
    CHECK_STAT(threads, threads);
    CHECK_STAT(active, threads);
    CHECK_STAT(queued, queued);
}

TEST(core_and_max_threads_change_atomically) {
    pool = create_pool(make_sized_config(20, 30, 5));
    CHECK_OK(resize_pool(40, 60));
    check_sizes(40, 60);
    CHECK_OK(resize_pool(2, 2));
    CHECK_INVALID(resize_pool(9, 8), "core_threads");
    check_sizes(2, 2);
    CHECK_OK(resize_pool(BOBBIN_AUTO, 7));
    check_sizes(7, 7);
    CHECK_EQ(get_config(pool).core_threads, BOBBIN_AUTO);
    CHECK_STAT(threads_started, 0);
    verify_and_free_pool(pool);
}

/* Checks that changing `field` is rejected, together with a valid change to max_threads in the same
 * call. */
#define CHECK_IMMUTABLE(field, value)                                              \
    do {                                                                           \
        bobbin_config changed = get_config(pool);                                  \
        changed.max_threads = 9;                                                   \
        changed.field = (value);                                                   \
        CHECK_STATUS(bobbin_pool_reconfigure(pool, &changed), BOBBIN_ERR_INVALID); \
        CHECK_STAT(max_threads, 1);                                                \
    } while (0)

static void ignore_task(void *context, bobbin_task_fn fn, void *arg) {}
static void ignore_status(void *context, bobbin_task_fn fn, void *arg, bobbin_status final_status) {
}
static int32_t return_zero(void *context, bobbin_task_fn fn, void *arg) { return 0; }
static void *ignore_thread_start(void *context, int32_t index) { return NULL; }
static void ignore_thread_stop(void *context, int32_t index, void *local) {}

TEST(immutable_fields_cannot_change) {
    pool = create_pool(make_sized_config(1, 1, 4));
    CHECK_IMMUTABLE(queue_capacity, BOBBIN_UNBOUNDED);
    CHECK_IMMUTABLE(name, "other");
    CHECK_IMMUTABLE(stack_size, 1 << 20);
    CHECK_IMMUTABLE(nice, 5);
    CHECK_IMMUTABLE(inherit_signals, 1);
    CHECK_IMMUTABLE(block_signals, 1);
    CHECK_IMMUTABLE(context, &latch);
    CHECK_IMMUTABLE(thread_factory, return_zero);
    CHECK_IMMUTABLE(on_thread_start, ignore_thread_start);
    CHECK_IMMUTABLE(on_thread_stop, ignore_thread_stop);
    CHECK_IMMUTABLE(before_task, ignore_task);
    CHECK_IMMUTABLE(after_task, ignore_status);
    CHECK_IMMUTABLE(on_unrun, ignore_status);
    CHECK_IMMUTABLE(on_reject, return_zero);
    CHECK_IMMUTABLE(on_terminated, do_nothing);
    verify_and_free_pool(pool);
    pool = create_fixed_pool(1);
    CHECK_IMMUTABLE(queue_capacity, 4);
    verify_and_free_pool(pool);
}

TEST(original_config_is_valid_for_reconfigure) {
    char same_name[] = "named";
    bobbin_config config = make_sized_config(1, 1, 4);
    config.name = "named";
    pool = create_pool(config);
    config.name = same_name;
    config.max_threads = 2;
    CHECK_OK(bobbin_pool_reconfigure(pool, &config));
    check_sizes(1, 2);
    verify_and_free_pool(pool);
}

TEST(raising_core_threads_starts_only_workers_needed_for_backlog) {
    start_with_backlog(make_sized_config(1, 10, 10), 4);
    CHECK_OK(resize_pool(3, 10));
    check_running(3, 2);
    CHECK_OK(resize_pool(10, 10));
    check_running(5, 0);
    open_latch_and_free_pool();
}

TEST(raising_max_threads_starts_workers_under_threads_first) {
    start_with_backlog(make_sized_config(1, 1, BOBBIN_UNBOUNDED), 4);
    RECONFIGURE(max_threads, 3);
    check_running(3, 2);
    RECONFIGURE(max_threads, 20);
    check_running(5, 0);
    open_latch_and_free_pool();
}

TEST(raising_max_threads_under_queue_first_applies_on_next_overflow) {
    start_full_pool(make_sized_config(1, 1, 2));
    RECONFIGURE(max_threads, 2);
    check_running(1, 2);
    block_workers(pool, &latch, 1);
    CHECK_STATUS(try_submit_spy(create_spy()), BOBBIN_ERR_FULL);
    open_latch_and_free_pool();
}

TEST(switching_to_threads_first_starts_workers_for_backlog) {
    start_with_backlog(make_sized_config(1, 4, 10), 5);
    RECONFIGURE(growth, BOBBIN_GROW_THREADS_FIRST);
    check_running(4, 2);
    open_latch_and_free_pool();
}

TEST(lowering_max_threads_stops_idle_workers_immediately) {
    pool = create_fixed_pool(6);
    CHECK_OK(bobbin_pool_prestart(pool));
    RECONFIGURE(keep_alive_ns, ONE_HOUR_NS);
    wait_for_quiescence();
    CHECK_OK(resize_pool(1, 2));
    wait_for_quiescence();
    CHECK_STAT(threads, 2);
    CHECK_EQ(get_other_threads().count, 2);
    verify_and_free_pool(pool);
}

TEST(lowering_max_threads_stops_busy_workers_after_current_task) {
    pool = create_fixed_pool(3);
    for (int i = 0; i < 3; i++) start_blocked_spy(create_spy(), expect_no_interrupt);
    for (int i = 0; i < 5; i++) CHECK_OK(bobbin_execute(pool, latch_wait, &latch));
    CHECK_OK(resize_pool(1, 1));
    check_running(3, 5);
    latch_release(&latch, 1);
    check_running(2, 5);
    latch_release(&latch, 2);
    check_running(1, 4);
    open_latch_and_free_pool();
}

TEST(exit_of_spinning_worker_does_not_block_later_task) {
    for (int round = 0; round < 10; round++) {
        pool = create_fixed_pool(3);
        CHECK_OK(bobbin_pool_prestart(pool));
        wait_for_quiescence();
        RECONFIGURE(spin_ns, ONE_HOUR_NS);
        run_in_pool(do_nothing, NULL);
        sleep_ns(BOBBIN_MS(1));
        CHECK_OK(resize_pool(2, 2));
        WAIT_FOR_STAT(pool, threads, 2);
        sleep_ns(BOBBIN_MS(1));
        run_in_pool(do_nothing, NULL);
        verify_and_free_pool(pool);
    }
}

TEST(lowering_max_threads_reduces_capacity) {
    start_full_pool(make_sized_config(3, 3, 1));
    CHECK_OK(resize_pool(1, 1));
    latch_release(&latch, 2);
    check_running(1, 1);
    CHECK_STATUS(try_submit_spy(create_spy()), BOBBIN_ERR_FULL);
    latch_release(&latch, 1);
    check_running(1, 0);
    submit_default_spy();
    open_latch_and_free_pool();
}

static void start_with_three_parked_workers(int32_t core_threads, int64_t keep_alive_ns) {
    bobbin_config config = make_sized_config(core_threads, 3, 0);
    config.keep_alive_ns = keep_alive_ns;
    start_full_pool(config);
    latch_open(&latch);
    wait_for_quiescence();
    CHECK_STAT(threads, 3);
}

TEST(lowering_core_threads_lets_parked_workers_time_out) {
    start_with_three_parked_workers(3, BOBBIN_MS(5));
    RECONFIGURE(core_threads, 1);
    WAIT_FOR_STAT(pool, threads, 1);
    verify_and_free_pool(pool);
}

TEST(lowering_core_threads_does_not_shorten_keep_alive) {
    start_with_three_parked_workers(3, ONE_HOUR_NS);
    RECONFIGURE(core_threads, 1);
    wait_for_quiescence();
    CHECK_STAT(threads, 3);
    verify_and_free_pool(pool);
}

TEST(shorter_keep_alive_applies_to_parked_workers) {
    start_with_three_parked_workers(1, ONE_HOUR_NS);
    RECONFIGURE(keep_alive_ns, BOBBIN_MS(1));
    WAIT_FOR_STAT(pool, threads, 1);
    verify_and_free_pool(pool);
}

TEST(core_timeout_applies_to_parked_workers) {
    start_with_three_parked_workers(3, 0);
    RECONFIGURE(allow_core_timeout, 1);
    WAIT_FOR_STAT(pool, threads, 0);
    RECONFIGURE(allow_core_timeout, 0);
    CHECK_STAT(threads, 0);
    verify_and_free_pool(pool);
}

TEST(raising_core_threads_retains_excess_workers) {
    bobbin_config config = make_sized_config(1, 3, 0);
    config.keep_alive_ns = 0;
    start_full_pool(config);
    RECONFIGURE(core_threads, 3);
    latch_open(&latch);
    wait_for_quiescence();
    CHECK_STAT(threads, 3);
    verify_and_free_pool(pool);
}

TEST(lowering_queue_capacity_discards_no_task) {
    start_full_pool(make_sized_config(1, 1, 6));
    RECONFIGURE(queue_capacity, 2);
    for (int queued = 6; queued >= 2; queued--) {
        check_running(1, queued);
        CHECK_STATUS(try_submit_spy(create_spy()), BOBBIN_ERR_FULL);
        latch_release(&latch, 1);
    }
    check_running(1, 1);
    submit_default_spy();
    latch_open(&latch);
    wait_for_idle();
    CHECK_STAT(completed, 8);
    verify_and_free_pool(pool);
}

TEST(queue_capacity_can_grow_from_zero) {
    start_full_pool(make_sized_config(1, 1, 0));
    RECONFIGURE(queue_capacity, 50000);
    atomic_int run_count = 0;
    for (int i = 0; i < 50000; i++) CHECK_OK(bobbin_execute(pool, increment_atomic, &run_count));
    CHECK_STATUS(bobbin_execute(pool, increment_atomic, &run_count), BOBBIN_ERR_FULL);
    open_latch_and_free_pool();
    CHECK_EQ(run_count, 50000);
}

TEST(new_rejection_policy_applies_to_next_submit) {
    start_full_pool(make_sized_config(1, 1, 1));
    RECONFIGURE(rejection, BOBBIN_REJECT_DISCARD);
    CHECK_FINISHED(submit_default_spy(), BOBBIN_ERR_DISCARDED);
    open_latch_and_free_pool();
}

TEST(disabling_spin_parks_spinning_worker) {
    bobbin_config config = make_sized_config(1, 1, 1);
    config.spin_ns = ONE_HOUR_NS;
    pool = create_pool(config);
    run_in_pool(do_nothing, NULL);
    RECONFIGURE(spin_ns, 0);
    wait_for_quiescence();
    verify_and_free_pool(pool);
}
