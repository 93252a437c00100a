/* A property test over seeded random dependency graphs. One thread builds a graph across
 * several pools, while a control thread completes promises, cancels tasks and shuts pools down. */
#include <sched.h>

#include "composition.h"

enum { POOL_COUNT = 3, STRAND_COUNT = 4, NODE_COUNT = 120, MAX_DEPENDENCY_COUNT = 4 };
enum { FINAL_STATUS_COUNT = 6 };

/* Like CHECK, and reports the seed. */
#define CHECK_NODE(node, condition)                                                       \
    ((condition) ? (void)0                                                                \
                 : FAIL("seed %u, node %td with %s: %s is false", graph.seed,             \
                        (node) - graph.nodes, bobbin_status_name((node)->final_status), #condition))

struct pool_record {
    bobbin_pool *handle;
    /* Written by the control thread, and read after it is joined. */
    bool is_shut_down;
    uint64_t rejected_count;
};

struct strand_record {
    bobbin_strand *handle;
    struct pool_record *pool;
    int max_concurrency;
    atomic_int running_count;
    /* The last started task without dependencies. Not atomic: only a serial strand uses it. */
    struct node *last_started;
};

/* A task, or a promise if `pool` is NULL. `future` is NULL if the submit was rejected. */
struct node {
    struct pool_record *pool;
    struct strand_record *strand;
    bobbin_promise *promise;
    bobbin_future *future;
    struct node *dependencies[MAX_DEPENDENCY_COUNT], *awaited;
    bobbin_task_options options;
    bool should_fail, should_yield, is_cancelled;

    atomic_int run_count, done_count, callback_count;
    bobbin_status final_status, callback_status;
};

static struct graph {
    unsigned seed;
    /* If set, the control thread starts only when the graph is complete, and no submit blocks. */
    bool is_control_deferred;
    struct pool_record pools[POOL_COUNT];
    struct strand_record strands[STRAND_COUNT];
    struct node nodes[NODE_COUNT];
    struct counter published;
} graph;

/* The number of tasks with each final status over all seeds. */
static int total_status_counts[FINAL_STATUS_COUNT];
static _Thread_local unsigned random_state;

/* A linear congruential generator, so that a seed gives the same graph with every C library. */
static int draw_below(int limit) {
    random_state = random_state * 1664525u + 1013904223u;
    return (int)((uint64_t)random_state * (unsigned)limit >> 32);
}

static bool draw_one_in(int denominator) { return draw_below(denominator) == 0; }

static int get_status_index(bobbin_status final_status) {
    return final_status == BOBBIN_OK ? 0 : 1 + BOBBIN_ERR_FAILED - final_status;
}

static void run_node(void *arg) {
    struct node *node = arg;
    node->run_count++;
    for (size_t i = 0; i < node->options.dependency_count; i++) {
        bobbin_status status = bobbin_future_wait(node->dependencies[i]->future, 0);
        CHECK_NODE(node, status != BOBBIN_ERR_TIMEOUT);
        CHECK_NODE(node, status == BOBBIN_OK || node->options.run_after_failure);
    }
    struct strand_record *strand = node->strand;
    if (strand) CHECK_NODE(node, ++strand->running_count <= strand->max_concurrency);
    if (strand && strand->max_concurrency == 1 && node->options.dependency_count == 0) {
        CHECK_NODE(node, !strand->last_started || strand->last_started < node);
        strand->last_started = node;
    }
    if (node->should_yield) sched_yield();
    if (node->awaited) {
        bobbin_status status = bobbin_future_wait(node->awaited->future, BOBBIN_FOREVER);
        CHECK_NODE(node, status == BOBBIN_OK || status <= BOBBIN_ERR_FAILED);
    }
    if (!bobbin_interrupted() && node->should_fail) fail_task(NULL);
    if (strand) strand->running_count--;
}

static void record_done(void *arg, bobbin_status final_status) {
    struct node *node = arg;
    node->final_status = final_status;
    node->done_count++;
}

static void record_callback(void *arg, bobbin_status final_status) {
    struct node *node = arg;
    node->callback_status = final_status;
    node->callback_count++;
}

/* Returns an accepted node that precedes `node`, usually a recent one so that chains form. */
static struct node *draw_earlier_node(struct node *node) {
    int earlier_count = (int)(node - graph.nodes);
    node -= 1 + draw_below(earlier_count < 4 || draw_one_in(3) ? earlier_count : 4);
    while (!node->future) node--;
    return node;
}

static int32_t draw_rejection_policy(void) {
    const int32_t policies[] = {BOBBIN_REJECT_ABORT,          BOBBIN_REJECT_DISCARD,
                                BOBBIN_REJECT_DISCARD_OLDEST, BOBBIN_REJECT_OVERFLOW,
                                BOBBIN_REJECT_CALLER_RUNS,    BOBBIN_REJECT_BLOCK};
    return policies[draw_below(graph.is_control_deferred ? 4 : 6)];
}

static bool is_bounded(struct pool_record *record) {
    return get_config(record->handle).queue_capacity != BOBBIN_UNBOUNDED;
}

static void submit_random_task(struct node *node) {
    bobbin_task_options *options = &node->options;
    *options = make_default_options();
    options->done = record_done;
    node->pool = &graph.pools[draw_below(POOL_COUNT)];
    if (draw_one_in(3)) {
        node->strand = &graph.strands[draw_below(STRAND_COUNT)];
        node->pool = node->strand->pool;
        options->strand = node->strand->handle;
    }
    bobbin_future *futures[MAX_DEPENDENCY_COUNT];
    options->dependencies = futures;
    options->dependency_count = draw_one_in(3) ? 0 : 1 + (size_t)draw_below(MAX_DEPENDENCY_COUNT);
    for (size_t i = 0; i < options->dependency_count; i++) {
        node->dependencies[i] = draw_earlier_node(node);
        futures[i] = node->dependencies[i]->future;
    }
    options->run_after_failure = options->dependency_count > 0 && draw_one_in(2);
    if (is_bounded(node->pool)) options->rejection = draw_rejection_policy();
    if (draw_one_in(10)) options->deadline_ns = 1 + draw_below(200000);
    bool allows_priority = !node->strand || node->strand->max_concurrency == 1;
    if (allows_priority && draw_one_in(10)) options->priority = draw_below(3);
    node->should_fail = draw_one_in(25);
    node->should_yield = draw_one_in(8);
    /* Only one pool's tasks wait, because two pools whose workers wait for each other deadlock. */
    if (node->pool == graph.pools && !node->strand && draw_one_in(3))
        node->awaited = draw_earlier_node(node);

    bobbin_status status =
        bobbin_submit(node->pool->handle, run_node, node, options, &node->future);
    options->dependencies = NULL;
    if (status == BOBBIN_OK) return;
    CHECK_NODE(node, status == BOBBIN_ERR_FULL || status == BOBBIN_ERR_SHUTDOWN);
    node->pool->rejected_count++;
}

static void finish_promise(struct node *node) {
    if (!draw_one_in(10))
        bobbin_promise_complete(node->promise, draw_one_in(10) ? BOBBIN_ERR_FAILED : BOBBIN_OK, 0);
    bobbin_promise_free(node->promise);
}

static void run_control_thread(void *unused) {
    random_state = ~graph.seed;
    for (int index = 0; index < NODE_COUNT; index++) {
        counter_wait(&graph.published, graph.is_control_deferred ? NODE_COUNT : index + 1);
        struct node *node = &graph.nodes[index];
        if (node->promise) finish_promise(node);
        if (node->future && draw_one_in(15))
            node->is_cancelled = bobbin_future_cancel(node->future, draw_below(2)) == BOBBIN_OK;
        if (draw_one_in(2 * NODE_COUNT)) {
            struct pool_record *record = &graph.pools[draw_below(POOL_COUNT)];
            record->is_shut_down = true;
            CHECK_OK(draw_one_in(2) ? bobbin_pool_shutdown(record->handle)
                                    : bobbin_pool_shutdown_now(record->handle, NULL));
        }
    }
}

static void create_pools_and_strands(void) {
    for (int i = 0; i < POOL_COUNT; i++) {
        int32_t max_threads = 1 + draw_below(3);
        size_t capacity = draw_one_in(2) ? BOBBIN_UNBOUNDED : (size_t)draw_below(8);
        bobbin_config config =
            make_sized_config(draw_below(max_threads + 1), max_threads, capacity);
        config.inline_policy = draw_below(2);
        config.measure_latency = draw_one_in(4);
        graph.pools[i].handle = create_pool(config);
    }
    for (struct strand_record *strand = graph.strands; strand < graph.strands + STRAND_COUNT;
         strand++) {
        strand->pool = &graph.pools[draw_below(POOL_COUNT)];
        strand->max_concurrency = draw_one_in(3) ? 2 : 1;
        CHECK_OK(bobbin_strand_new(strand->pool->handle, strand->max_concurrency,
                                   draw_one_in(2) ? BOBBIN_UNBOUNDED : (size_t)draw_below(4),
                                   &strand->handle));
    }
}

static void verify_node(struct node *node) {
    CHECK_NODE(node, node->callback_count == (node->future != NULL));
    CHECK_NODE(node, node->done_count == (node->future && node->pool));
    if (!node->future) {
        CHECK_NODE(node, node->run_count == 0);
        return;
    }
    bobbin_status status = bobbin_future_wait(node->future, 0);
    CHECK_NODE(node, node->callback_status == status);
    if (!node->pool) return;
    CHECK_NODE(node, node->final_status == status);
    CHECK_NODE(node, node->run_count == (status == BOBBIN_OK || status == BOBBIN_ERR_FAILED ||
                                         status == BOBBIN_ERR_INTERRUPTED));

    bool has_failed_dependency = false;
    for (size_t i = 0; i < node->options.dependency_count; i++)
        has_failed_dependency |= node->dependencies[i]->callback_status != BOBBIN_OK;
    bool must_not_run =
        node->is_cancelled || (has_failed_dependency && !node->options.run_after_failure);
    if (must_not_run) CHECK_NODE(node, node->run_count == 0);
    if (status == BOBBIN_ERR_CANCELLED) CHECK_NODE(node, must_not_run || node->pool->is_shut_down);
    if (status == BOBBIN_ERR_FAILED) CHECK_NODE(node, node->should_fail);
    if (status == BOBBIN_OK) CHECK_NODE(node, !node->should_fail);
    if (status == BOBBIN_ERR_EXPIRED) CHECK_NODE(node, node->options.deadline_ns != BOBBIN_FOREVER);
}

static void verify_statistics(struct pool_record *record) {
    uint64_t expected[FINAL_STATUS_COUNT] = {0};
    for (struct node *node = graph.nodes; node < graph.nodes + NODE_COUNT; node++)
        if (node->pool == record && node->future) expected[get_status_index(node->final_status)]++;
    bobbin_stats stats = get_stats(record->handle);
    const uint64_t actual[] = {stats.completed, stats.failed,    stats.interrupted,
                               stats.cancelled, stats.discarded, stats.expired};
    for (int i = 0; i < FINAL_STATUS_COUNT; i++) {
        CHECK_EQ(actual[i], expected[i]);
        total_status_counts[i] += (int)actual[i];
    }
    CHECK_EQ(stats.rejected, record->rejected_count);
}

static void run_graph(void *seed_pointer) {
    unsigned seed = *(unsigned *)seed_pointer;
    graph = (struct graph){.seed = seed, .is_control_deferred = seed % 2};
    random_state = seed;
    create_pools_and_strands();
    struct node *end = graph.nodes + NODE_COUNT;
    pthread_t control_thread = start_thread(run_control_thread, NULL);
    for (struct node *node = graph.nodes; node < end; node++) {
        if (node == graph.nodes || draw_one_in(12))
            CHECK_OK(bobbin_promise_new(&node->promise, &node->future));
        else submit_random_task(node);
        if (node->future) CHECK_OK(bobbin_future_add_callback(node->future, record_callback, node));
        counter_add(&graph.published, 1);
    }
    for (int i = 0; i < STRAND_COUNT; i++) bobbin_strand_free(graph.strands[i].handle);
    join_thread(control_thread);
    for (struct node *node = end; node-- > graph.nodes;)
        if (node->future) bobbin_future_wait(node->future, BOBBIN_FOREVER);

    for (int i = 0; i < POOL_COUNT; i++) {
        CHECK_OK(bobbin_pool_shutdown(graph.pools[i].handle));
        CHECK_OK(call_await_termination(graph.pools[i].handle));
    }
    for (struct node *node = graph.nodes; node < end; node++) verify_node(node);
    for (int i = 0; i < POOL_COUNT; i++) {
        verify_statistics(&graph.pools[i]);
        verify_and_free_pool(graph.pools[i].handle);
    }
    for (struct node *node = graph.nodes; node < end; node++) bobbin_future_free(node->future);
}

/* On a loaded machine, each of the thousands of sched_yield calls takes a time slice. */
TEST_WITH_TIMEOUT(dependencies_statuses_statistics_and_memory_are_consistent, 900) {
    enum { WARM_UP_SEED_COUNT = 100, SEED_COUNT = WARM_UP_SEED_COUNT + 500 / SCALE_DIVISOR };
    enum { MAX_GROWTH_BYTES = 8 * 1024 };
    /* malloc counts its arenas and thread caches as allocated. One arena, and a thread for each
     * graph, keep them out of the measurement. */
    use_one_malloc_arena();
    int64_t initial_bytes = 0;
    for (unsigned seed = 0; seed < SEED_COUNT; seed++) {
        if (seed == WARM_UP_SEED_COUNT) initial_bytes = measure_heap_bytes();
        join_thread(start_thread(run_graph, &seed));
    }
    for (int i = 0; i < FINAL_STATUS_COUNT; i++) CHECK_GE(total_status_counts[i], 1);
    /* Last, since it skips the test if the heap cannot be measured. */
    CHECK_LE(get_allocated_bytes() - initial_bytes, MAX_GROWTH_BYTES);
}
