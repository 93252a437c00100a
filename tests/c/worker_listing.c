/* bobbin_pool_workers: each worker's counters and current task. */
#include "fixtures.h"

enum { MAX_WORKER_COUNT = 8 };

static bobbin_worker_info workers[MAX_WORKER_COUNT];

static size_t list_workers(void) {
    size_t count;
    CHECK_OK(bobbin_pool_workers(pool, workers, sizeof *workers, MAX_WORKER_COUNT, &count));
    return count;
}

static void submit_labelled(bobbin_task_fn fn, void *arg, const char *label) {
    bobbin_task_options options = make_default_options();
    options.label = label;
    CHECK_OK(bobbin_submit(pool, fn, arg, &options, NULL));
}

static void store_thread_id_and_block(void *thread) {
    *(int *)thread = get_thread_id();
    latch_wait(&latch);
}

TEST(new_pool_lists_no_workers) {
    pool = create_fixed_pool(2);
    CHECK_EQ(list_workers(), 0);
    verify_and_free_pool(pool);
}

TEST(blocked_worker_reports_function_label_and_thread_id) {
    static const char LABEL[] = "resolve \"host\"";
    pool = create_fixed_pool(2);
    int thread;
    submit_labelled(store_thread_id_and_block, &thread, LABEL);
    CHECK_OK(bobbin_execute(pool, latch_wait, &latch));
    latch_wait_for_arrivals(&latch, 2);
    CHECK_EQ(list_workers(), 2);
    for (int i = 0; i < 2; i++) {
        CHECK_EQ(workers[i].size, sizeof *workers);
        CHECK_EQ(workers[i].index, i);
        CHECK_EQ(workers[i].completed, 0);
        CHECK_EQ(workers[i].age_ns, -1);
    }
    CHECK_EQ(workers[0].thread_id, thread);
    CHECK(workers[0].fn == store_thread_id_and_block && workers[0].label == LABEL);
    CHECK(workers[1].fn == latch_wait && !workers[1].label);
    open_latch_and_free_pool();
}

TEST(idle_worker_reports_completed_count_and_no_task) {
    pool = create_fixed_pool(2);
    RECONFIGURE(measure_latency, 1);
    block_workers(pool, &latch, 1);
    for (int i = 0; i < 25; i++) submit_labelled(do_nothing, NULL, "quick");
    WAIT_FOR_STAT(pool, completed, 25);
    latch_open(&latch);
    wait_for_idle();
    CHECK_EQ(list_workers(), 2);
    CHECK_EQ(workers[0].completed, 1);
    CHECK_EQ(workers[1].completed, 25);
    for (int i = 0; i < 2; i++)
        CHECK(!workers[i].fn && !workers[i].label && workers[i].age_ns == -1);
    verify_and_free_pool(pool);
}

TEST(age_is_measured_from_start_of_run) {
    start_busy_pool();
    RECONFIGURE(measure_latency, 1);
    CHECK_OK(bobbin_execute(pool, latch_wait, &latch));
    sleep_ns(BOBBIN_MS(50));
    int64_t before_start_ns = now_ns();
    latch_release(&latch, 1);
    latch_wait_for_arrivals(&latch, 2);
    sleep_ns(BOBBIN_MS(100));
    CHECK_EQ(list_workers(), 1);
    CHECK_GE(workers[0].age_ns, BOBBIN_MS(100) * 0.95);
    CHECK_LE(workers[0].age_ns, (now_ns() - before_start_ns) * 1.05);
    open_latch_and_free_pool();
}

static void block_after_child(void *unused) {
    run_in_pool(latch_wait, &latch);
    latch_wait(&latch);
}

TEST(outermost_task_is_reported_during_and_after_nested_task) {
    static const char PARENT[] = "parent";
    pool = create_fixed_pool(1);
    submit_labelled(block_after_child, NULL, PARENT);
    latch_wait_for_arrivals(&latch, 1);
    CHECK_EQ(list_workers(), 1);
    CHECK(workers[0].fn == block_after_child && workers[0].label == PARENT);
    latch_release(&latch, 1);
    latch_wait_for_arrivals(&latch, 2);
    CHECK_EQ(list_workers(), 1);
    CHECK(workers[0].fn == block_after_child && workers[0].label == PARENT);
    open_latch_and_free_pool();
}

TEST(exited_worker_is_unlisted_and_replacement_counts_from_zero) {
    bobbin_config config = make_sized_config(0, 1, 0);
    config.keep_alive_ns = 0;
    pool = create_pool(config);
    run_in_pool(do_nothing, NULL);
    WAIT_UNTIL(get_other_threads().count == 0);
    CHECK_EQ(list_workers(), 0);
    block_workers(pool, &latch, 1);
    CHECK_EQ(list_workers(), 1);
    CHECK_EQ(workers[0].completed, 0);
    CHECK_STAT(completed, 1);
    open_latch_and_free_pool();
}

TEST(short_array_receives_prefix_and_total_count) {
    start_full_pool(make_sized_config(3, 3, 0));
    size_t count;
    CHECK_OK(bobbin_pool_workers(pool, NULL, sizeof *workers, 0, &count));
    CHECK_EQ(count, 3);
    memset(workers, 0xAB, sizeof workers);
    CHECK_OK(bobbin_pool_workers(pool, workers, sizeof *workers, 2, &count));
    CHECK_EQ(count, 3);
    CHECK_EQ(workers[1].index, 1);
    CHECK(memcmp(&workers[2], &workers[3], sizeof *workers) == 0);
    open_latch_and_free_pool();
}

TEST(entry_stride_is_size_argument) {
    start_full_pool(make_sized_config(2, 2, 0));
    struct {
        bobbin_worker_info known;
        uint64_t new_field;
    } wide[2] = {{.new_field = 7}, {.new_field = 7}};
    size_t count;
    CHECK_OK(bobbin_pool_workers(pool, &wide[0].known, sizeof *wide, 2, &count));
    CHECK(wide[1].known.index == 1 && wide[1].known.fn == latch_wait);
    CHECK(wide[0].new_field == 0 && wide[1].new_field == 0);
    open_latch_and_free_pool();
}

static const char FIRST[] = "first", SECOND[] = "second";
static atomic_int first_run_count, second_run_count;
static atomic_bool is_producer_finished;

static void run_first_task(void *unused) { first_run_count++; }
static void run_second_task(void *unused) { second_run_count++; }

enum { PRODUCER_ROUND_COUNT = 200 / SCALE_DIVISOR };

static void produce_tasks(void *unused) {
    for (int round = 0; round < PRODUCER_ROUND_COUNT; round++) {
        for (int i = 0; i < 100; i++) {
            submit_labelled(run_first_task, NULL, FIRST);
            submit_labelled(run_second_task, NULL, SECOND);
            CHECK_OK(bobbin_execute(pool, do_nothing, NULL));
        }
        wait_for_idle();
    }
    is_producer_finished = true;
}

TEST(entries_are_consistent_while_tasks_and_workers_change) {
    bobbin_config config = make_sized_config(1, 3, BOBBIN_UNBOUNDED);
    config.keep_alive_ns = 0;
    config.measure_latency = 1;
    pool = create_pool(config);
    int64_t start_ns = now_ns();
    pthread_t producer = start_thread(produce_tasks, NULL);
    for (uint64_t completed = 0; !is_producer_finished;) {
        size_t count = list_workers();
        for (bobbin_worker_info *worker = workers;
             worker < workers + count && worker < workers + MAX_WORKER_COUNT; worker++) {
            CHECK(worker->label == (worker->fn == run_first_task    ? FIRST
                                    : worker->fn == run_second_task ? SECOND
                                                                    : NULL));
            CHECK(worker->fn ? worker->age_ns >= 0 : worker->age_ns == -1);
            CHECK_LE(worker->age_ns, 2 * (now_ns() - start_ns));
        }
        uint64_t latest = get_stats(pool).completed;
        CHECK_GE(latest, completed);
        completed = latest;
    }
    join_thread(producer);
    CHECK_STAT(completed, 300 * PRODUCER_ROUND_COUNT);
    verify_and_free_pool(pool);
}

TEST(inline_task_does_not_report_label_or_age_of_previous_task) {
    pool = create_fixed_pool(1);
    RECONFIGURE(measure_latency, 1);
    submit_labelled(do_nothing, NULL, "earlier");
    wait_for_idle();
    RECONFIGURE(measure_latency, 0);
    block_workers(pool, &latch, 1);
    CHECK_EQ(list_workers(), 1);
    CHECK(workers[0].fn == latch_wait && !workers[0].label);
    CHECK_EQ(workers[0].age_ns, -1);
    open_latch_and_free_pool();
}
