/* Large graphs and many strands. Every thread has a 128 KiB stack, so recursion over the graph
 * crashes, and quadratic time exceeds the watchdog. */
#include "composition.h"

enum { TASK_COUNT = 1000000 / SCALE_DIVISOR, STRAND_COUNT = 100000 };

enum outcome { ROOT_COMPLETES, ROOT_FAILS, ROOT_IS_CANCELLED, POOL_IS_STOPPED, POOL_IS_SHUT_DOWN };

/* Not atomic: in each test, one worker runs every task. */
static intptr_t run_count;

static void create_small_stack_pool(int32_t thread_count, int32_t inline_policy) {
    bobbin_config config = make_sized_config(thread_count, thread_count, BOBBIN_UNBOUNDED);
    config.stack_size = SMALL_STACK_SIZE;
    config.inline_policy = inline_policy;
    pool = create_pool(config);
}

static void count_run(void *unused) { run_count++; }

static void count_run_in_order(void *index) { CHECK_EQ(run_count++, (intptr_t)index); }

static bobbin_future *submit_after(bobbin_future *const *dependencies, size_t count,
                                   bobbin_task_fn fn, intptr_t index) {
    bobbin_task_options options = make_default_options();
    options.dependencies = dependencies;
    options.dependency_count = count;
    bobbin_future *future;
    CHECK_OK(bobbin_submit(pool, fn, (void *)index, &options, &future));
    return future;
}

/* Each builder submits TASK_COUNT descendants of `root`, and returns the last one's future. */
typedef bobbin_future *(*graph_builder)(bobbin_future *root);

static bobbin_future *build_chain(bobbin_future *root) {
    bobbin_future *tail = submit_after(&root, 1, count_run_in_order, 0);
    for (intptr_t index = 1; index < TASK_COUNT; index++) {
        bobbin_future *previous = tail;
        tail = submit_after(&previous, 1, count_run_in_order, index);
        bobbin_future_free(previous);
    }
    return tail;
}

static bobbin_future *build_fan_out(bobbin_future *root) {
    for (int i = 1; i < TASK_COUNT; i++) bobbin_future_free(submit_after(&root, 1, count_run, 0));
    return submit_after(&root, 1, count_run, 0);
}

static bobbin_future *build_fan_in(bobbin_future *root) {
    static bobbin_future *sources[TASK_COUNT - 1];
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        sources[i] = submit_after(&root, 1, count_run, 0);
    bobbin_future *sink =
        submit_after(sources, COUNT_OF(sources), count_run_in_order, TASK_COUNT - 1);
    for (size_t i = 0; i < COUNT_OF(sources); i++) bobbin_future_free(sources[i]);
    return sink;
}

static bobbin_future *build_strand(bobbin_future *unused) {
    bobbin_task_options options = make_default_options();
    options.strand = create_strand(1, BOBBIN_UNBOUNDED);
    bobbin_future *tail;
    for (intptr_t index = 0; index < TASK_COUNT; index++)
        CHECK_OK(bobbin_submit(pool, count_run_in_order, (void *)index, &options,
                               index == TASK_COUNT - 1 ? &tail : NULL));
    bobbin_strand_free(options.strand);
    return tail;
}

struct scenario {
    graph_builder build;
    enum outcome outcome;
};

static void run_scenario(void *arg) {
    const struct scenario *scenario = arg;
    enum outcome outcome = scenario->outcome;
    create_small_stack_pool(1, BOBBIN_INLINE_EAGER);
    block_workers(pool, &latch, 1);
    struct promise_pair pending = create_promise();
    bobbin_future *root = submit_after(&pending.future, outcome == POOL_IS_SHUT_DOWN ? 1 : 0,
                                       outcome == ROOT_FAILS ? fail_task : do_nothing, 0);
    bobbin_future *last = scenario->build(root);
    if (outcome == ROOT_IS_CANCELLED) CHECK_OK(bobbin_future_cancel(root, 0));
    if (outcome == POOL_IS_STOPPED) shut_down_pool_now(NULL);
    if (outcome == POOL_IS_SHUT_DOWN) shut_down_pool(NULL);
    latch_open(&latch);

    bool should_run = outcome == ROOT_COMPLETES;
    CHECK_STATUS(bobbin_future_wait(last, BOBBIN_FOREVER),
                 should_run ? BOBBIN_OK : BOBBIN_ERR_CANCELLED);
    verify_and_free_pool(pool);
    CHECK_EQ(run_count, should_run ? TASK_COUNT : 0);
    complete_and_free_promise(pending, BOBBIN_OK);
    bobbin_future_free(root);
    bobbin_future_free(last);
}

#define SCALE_TEST(name, build, outcome)                                                         \
    TEST(name) {                                                                                 \
        run_with_stack_size(SMALL_STACK_SIZE, run_scenario, &(struct scenario){build, outcome}); \
    }

SCALE_TEST(chain_completes, build_chain, ROOT_COMPLETES)
SCALE_TEST(chain_is_cancelled_by_failure, build_chain, ROOT_FAILS)
SCALE_TEST(chain_is_cancelled_by_cancel, build_chain, ROOT_IS_CANCELLED)
SCALE_TEST(chain_is_cancelled_by_shutdown_now, build_chain, POOL_IS_STOPPED)
SCALE_TEST(chain_after_pending_promise_is_cancelled_by_shutdown, build_chain, POOL_IS_SHUT_DOWN)
SCALE_TEST(fan_out_completes, build_fan_out, ROOT_COMPLETES)
SCALE_TEST(fan_out_is_cancelled_by_failure, build_fan_out, ROOT_FAILS)
SCALE_TEST(fan_out_is_cancelled_by_cancel, build_fan_out, ROOT_IS_CANCELLED)
SCALE_TEST(fan_out_is_cancelled_by_shutdown_now, build_fan_out, POOL_IS_STOPPED)
SCALE_TEST(fan_in_completes, build_fan_in, ROOT_COMPLETES)
SCALE_TEST(fan_in_is_cancelled_by_failure, build_fan_in, ROOT_FAILS)
SCALE_TEST(fan_in_is_cancelled_by_cancel, build_fan_in, ROOT_IS_CANCELLED)
SCALE_TEST(strand_backlog_completes, build_strand, ROOT_COMPLETES)
SCALE_TEST(strand_backlog_is_cancelled_by_shutdown_now, build_strand, POOL_IS_STOPPED)

static void build_and_wait(void *arg) {
    const struct scenario *scenario = arg;
    bobbin_future *root = submit_after(NULL, 0, do_nothing, 0), *last = scenario->build(root);
    CHECK_OK(bobbin_future_wait(last, BOBBIN_FOREVER));
    CHECK_EQ(run_count, TASK_COUNT);
    bobbin_future_free(root);
    bobbin_future_free(last);
}

static void wait_on_only_worker(graph_builder build) {
    for (int32_t policy = BOBBIN_INLINE_EAGER; policy <= BOBBIN_INLINE_LAST_RESORT; policy++) {
        run_count = 0;
        create_small_stack_pool(1, policy);
        run_in_pool(build_and_wait, &(struct scenario){build, ROOT_COMPLETES});
        verify_and_free_pool(pool);
    }
}

TEST(only_worker_waits_for_chain) { wait_on_only_worker(build_chain); }

TEST(only_worker_waits_for_fan_in) { wait_on_only_worker(build_fan_in); }

TEST(only_worker_waits_for_strand_backlog) { wait_on_only_worker(build_strand); }

static void complete_next_promise(void *promise, bobbin_status final_status) {
    run_count++;
    CHECK_OK(bobbin_promise_complete(promise, final_status, 0));
    bobbin_promise_free(promise);
}

static void complete_promise_chain(void *unused) {
    struct promise_pair head = create_promise();
    bobbin_future *tail = head.future;
    for (int i = 0; i < TASK_COUNT; i++) {
        struct promise_pair next = create_promise();
        CHECK_OK(bobbin_future_add_callback(tail, complete_next_promise, next.promise));
        if (tail != head.future) bobbin_future_free(tail);
        tail = next.future;
    }
    complete_and_free_promise(head, BOBBIN_OK);
    CHECK_OK(bobbin_future_wait(tail, 0));
    CHECK_EQ(run_count, TASK_COUNT);
    bobbin_future_free(tail);
}

TEST(chain_of_promises_completes_through_callbacks) {
    run_with_stack_size(SMALL_STACK_SIZE, complete_promise_chain, NULL);
}

static void increment_plain(void *count) { ++*(int *)count; }

TEST(many_strands_share_two_threads_and_each_idle_one_is_under_256_bytes) {
    enum { TASKS_PER_STRAND = 4, MAX_STRAND_BYTES = 255 };
    static bobbin_strand *strands[STRAND_COUNT];
    static int run_counts[STRAND_COUNT];
    create_small_stack_pool(2, BOBBIN_INLINE_EAGER);
    memset(strands, 0xFF, sizeof strands);
    int64_t initial_bytes = get_resident_bytes();
    for (int i = 0; i < STRAND_COUNT; i++) strands[i] = create_strand(1, BOBBIN_UNBOUNDED);
    CHECK_LE((get_resident_bytes() - initial_bytes) / STRAND_COUNT, MAX_STRAND_BYTES);

    block_workers(pool, &latch, 2);
    bobbin_task_options options = make_default_options();
    for (int i = 0; i < TASKS_PER_STRAND * STRAND_COUNT; i++) {
        options.strand = strands[i % STRAND_COUNT];
        CHECK_OK(
            bobbin_submit(pool, increment_plain, &run_counts[i % STRAND_COUNT], &options, NULL));
    }
    latch_open(&latch);
    wait_for_idle();
    CHECK_STAT(threads_started, 2);
    for (int i = 0; i < STRAND_COUNT; i++) CHECK_EQ(run_counts[i], TASKS_PER_STRAND);

    /* Freeing the strands measures what they retain after a backlog. */
    wait_for_quiescence();
    int64_t idle_bytes = get_allocated_bytes();
    for (int i = 0; i < STRAND_COUNT; i++) bobbin_strand_free(strands[i]);
    CHECK_LE((idle_bytes - get_allocated_bytes()) / STRAND_COUNT, MAX_STRAND_BYTES);
    verify_and_free_pool(pool);
}
