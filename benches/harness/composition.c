/* Workloads whose tasks have an order: dependency graphs, strands, pipelines and continuations.
   Each task checks that its predecessors have completed. */
#include <math.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "harness.h"

/* Graphs. The time covers building, running and freeing the implementation's graph. */

enum shape { CHAIN, WAVEFRONT, RANDOM };
enum { RANDOM_WINDOW = 1000 }; /* a random dependency is at most this many nodes back */

static _Alignas(128) struct graph_node *nodes;

static void add_dependency(size_t index, size_t dependency) {
    struct graph_node *node = &nodes[index];
    for (size_t i = 0; i < node->dependency_count; i++)
        if (node->dependencies[i] == dependency) return;
    node->dependencies[node->dependency_count++] = (uint32_t)dependency;
    nodes[dependency].has_dependents = 1;
}

static void generate_graph(size_t count, int64_t shape) {
    size_t width = (size_t)ceil(sqrt((double)count));
    nodes = allocate_array(count, sizeof *nodes);
    for (size_t i = 1; i < count; i++) {
        if (shape == CHAIN || (shape == WAVEFRONT && i % width != 0)) add_dependency(i, i - 1);
        if (shape == WAVEFRONT && i >= width) add_dependency(i, i - width);
        if (shape != RANDOM) continue;
        uint64_t random = mix_bits(mix_bits(i));
        for (size_t draws = (random >> 32) % (MAX_DEPENDENCIES + 1); draws > 0; draws--) {
            random = mix_bits(random);
            add_dependency(i, i - 1 - (random >> 32) % (i < RANDOM_WINDOW ? i : RANDOM_WINDOW));
        }
    }
}

/* Separate from `nodes`, which the thread that builds the graph reads while tasks run. */
static _Alignas(128) uint8_t *is_completed;

static void run_graph_node(void *arg) {
    size_t index = (size_t)arg;
    for (size_t i = 0; i < nodes[index].dependency_count; i++)
        if (!is_completed[nodes[index].dependencies[i]])
            fail("task %zu ran before its dependency %u", index, nodes[index].dependencies[i]);
    is_completed[index] = 1;
    count_task(arg);
}

static struct pass run_graph_pass(size_t count, int64_t deadline_ns) {
    (void)deadline_ns;
    generate_graph(count, get_setting("shape"));
    is_completed = allocate_array(count, sizeof *is_completed);
    int64_t start_ns = get_time_ns();
    pool_run_graph(run_graph_node, nodes, count);
    struct pass pass = finish_pass(count, start_ns);
    free(is_completed);
    free(nodes);
    return pass;
}

void run_graph(void) {
    if (get_setting("shape") > RANDOM) fail("shape must be at most %d", RANDOM);
    open_pool(get_setting("dynamic_graph") ? DYNAMIC_GRAPH : 0, 1);
    report_metric("ns", warm_up_and_measure(run_graph_pass));
    pool_close();
}

/* Strands. Task i goes to strand i % strand_count. */

struct strand_state {
    size_t next_index;
    char padding[120];
};

static struct {
    _Alignas(128) struct strand_state *states;
    size_t strand_count, task_count;
    _Alignas(128) atomic_size_t active_count; /* strands whose last task has not completed */
    sem_t all_completed;
} strands;

static void run_strand_task(void *arg) {
    size_t index = (size_t)arg;
    struct strand_state *state = &strands.states[index % strands.strand_count];
    if (state->next_index != index) fail("task %zu ran out of order in its strand", index);
    state->next_index += strands.strand_count;
    count_task(arg);
    if (state->next_index >= strands.task_count && atomic_fetch_sub(&strands.active_count, 1) == 1)
        sem_post(&strands.all_completed);
}

static struct pass run_strands_pass(size_t count, int64_t deadline_ns) {
    (void)deadline_ns;
    strands.task_count = count;
    strands.active_count = count < strands.strand_count ? count : strands.strand_count;
    for (size_t i = 0; i < strands.strand_count; i++) strands.states[i].next_index = i;
    int64_t start_ns = get_time_ns();
    for (size_t i = 0; i < count; i++)
        pool_execute_in_strand(i % strands.strand_count, run_strand_task, (void *)i);
    sem_wait(&strands.all_completed);
    return finish_pass(count, start_ns);
}

void run_strands(void) {
    strands.strand_count = (size_t)get_setting("strands");
    strands.states = allocate_array(strands.strand_count, sizeof *strands.states);
    sem_init(&strands.all_completed, 0, 0);
    open_pool(0, 0);
    pool_create_strands(strands.strand_count);
    report_metric("ns", warm_up_and_measure(run_strands_pass));
    pool_free_strands();
    pool_close();
    free(strands.states);
}

/* An ordered pipeline: a serial source, a parallel stage and a serial, in-order sink. */

static struct {
    _Alignas(128) size_t count;
} consumed;

static void consume_in_order(void *value) {
    if ((size_t)value != ++consumed.count) fail("item %zu is out of order", (size_t)value - 1);
}

/* At most `window` items are in flight, so the time per item does not depend on the length. A pass
   is therefore shortened if, at the previous pass's rate, it would overrun the deadline. */
static struct pass run_pipeline_pass(size_t count, int64_t deadline_ns) {
    enum { MIN_ITEM_COUNT = 1000 };
    static double ns_per_item = 1;
    size_t window = (size_t)get_setting("window");
    int64_t start_ns = get_time_ns();
    double affordable_count = fmax(MIN_ITEM_COUNT, (double)(deadline_ns - start_ns) / ns_per_item);
    if (affordable_count < (double)count) count = (size_t)affordable_count;
    consumed.count = 0;
    pool_run_pipeline(compute_successor, consume_in_order, count, window);
    struct pass pass = finish_pass(count, start_ns);
    if (consumed.count != count) fail("consumed %zu of %zu items", consumed.count, count);
    ns_per_item = (double)pass.elapsed_ns / (double)count;
    return pass;
}

void run_pipeline(void) { measure_on_pool(run_pipeline_pass, 1); }

/* A chain of continuations, each of which receives the value of the previous one. */

static struct pass run_continuations_pass(size_t count, int64_t deadline_ns) {
    (void)deadline_ns;
    int64_t start_ns = get_time_ns();
    size_t result = pool_chain_continuations(compute_successor, count);
    if (result != count) fail("the chain returned %zu, expected %zu", result, count);
    return finish_pass(count, start_ns);
}

void run_continuations(void) { measure_on_pool(run_continuations_pass, 0); }
