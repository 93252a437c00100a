/* Divide-and-conquer workloads. The whole measurement runs inside pool_enter, so that exactly
   `workers` threads take part and no implementation pays to enter its pool on every pass. */
#include <stdlib.h>

#include "harness.h"

static void measure_pass(void *pass) {
    report_metric("ns", warm_up_and_measure(*(pass_fn *)pass));
}

/* For a pass whose work is exponential in `count`, which warm_up would overrun. */
static void measure_exponential_pass(void *arg) {
    pass_fn pass = *(pass_fn *)arg;
    int64_t deadline_ns = get_time_ns() + get_setting("warmup_ms") * MILLISECOND;
    while (get_time_ns() < deadline_ns) pass((size_t)(2 * get_setting("n") + 2) / 3, deadline_ns);
    report_metric("ns", measure_ns_per_item(pass));
}

static void measure_inside_pool(task_fn measure, pass_fn pass) {
    open_pool(0, 1);
    pool_enter(measure, &pass);
    pool_close();
}

static void check_result(const char *algorithm, uint64_t actual, uint64_t expected) {
    if (actual != expected)
        fail("%s returned %ju, expected %ju", algorithm, (uintmax_t)actual, (uintmax_t)expected);
}

/* Fibonacci, with no sequential cutoff. An item is one join. */

/* Replaces the index at `arg` with its Fibonacci number. */
static void compute_fibonacci(void *arg) {
    uint64_t *value = arg;
    if (*value < 2) return;
    uint64_t left = *value - 1, right = *value - 2;
    pool_join(compute_fibonacci, &left, compute_fibonacci, &right);
    *value = left + right;
}

static struct pass run_fibonacci_pass(size_t index, int64_t deadline_ns) {
    (void)deadline_ns;
    uint64_t result = index, expected = 0, next = 1;
    int uses_closures = get_setting("closures") != 0;
    int64_t start_ns = get_time_ns();
    if (uses_closures) result = pool_compute_fibonacci(index);
    else compute_fibonacci(&result);
    int64_t elapsed_ns = get_time_ns() - start_ns;
    for (size_t i = 0; i < index; i++) {
        next += expected;
        expected = next - expected;
    }
    check_result("fibonacci", result, expected);
    return (struct pass){next - 1, elapsed_ns};
}

void run_fibonacci(void) {
    if (get_setting("n") < 2 || get_setting("n") > 60) fail("fibonacci: n must be from 2 to 60");
    measure_inside_pool(measure_exponential_pass, run_fibonacci_pass);
}

/* Quicksort of random 32-bit keys. An item is one key. */

enum { INSERTION_SORT_CUTOFF = 16, PARALLEL_SORT_CUTOFF = 512 };

struct slice {
    uint32_t *keys;
    size_t count;
};

static void sort_by_insertion(struct slice slice) {
    for (size_t i = 1; i < slice.count; i++) {
        uint32_t key = slice.keys[i];
        size_t j = i;
        for (; j > 0 && slice.keys[j - 1] > key; j--) slice.keys[j] = slice.keys[j - 1];
        slice.keys[j] = key;
    }
}

/* Partitions around the last key without branching, and returns that key's final index. */
static size_t partition_keys(struct slice slice) {
    uint32_t *keys = slice.keys, pivot = keys[slice.count - 1];
    size_t boundary = 0;
    for (size_t i = 0; i < slice.count; i++) {
        uint32_t key = keys[i];
        keys[i] = keys[boundary];
        keys[boundary] = key;
        boundary += key < pivot;
    }
    return boundary;
}

static void sort_keys(void *arg) {
    struct slice slice = *(struct slice *)arg;
    if (slice.count <= INSERTION_SORT_CUTOFF) {
        sort_by_insertion(slice);
        return;
    }
    size_t pivot_index = partition_keys(slice);
    struct slice left = {slice.keys, pivot_index};
    struct slice right = {slice.keys + pivot_index + 1, slice.count - pivot_index - 1};
    if (slice.count > PARALLEL_SORT_CUTOFF) {
        pool_join(sort_keys, &left, sort_keys, &right);
    } else {
        sort_keys(&left);
        sort_keys(&right);
    }
}

/* Each pass has different keys, so that the branch predictor cannot memorize a small input. */
static struct pass run_quicksort_pass(size_t count, int64_t deadline_ns) {
    (void)deadline_ns;
    static uint64_t pass_count;
    uint64_t seed = ++pass_count << 40, input_checksum = 0, output_checksum = 0;
    uint32_t *keys = allocate_array(count, sizeof *keys);
    for (size_t i = 0; i < count; i++) {
        keys[i] = (uint32_t)(mix_bits(mix_bits(seed + count + i)) >> 32);
        input_checksum += mix_bits(keys[i]);
    }
    int64_t start_ns = get_time_ns();
    sort_keys(&(struct slice){keys, count});
    int64_t elapsed_ns = get_time_ns() - start_ns;
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && keys[i - 1] > keys[i]) fail("quicksort left index %zu out of order", i);
        output_checksum += mix_bits(keys[i]);
    }
    check_result("the checksum of quicksort", output_checksum, input_checksum);
    free(keys);
    return (struct pass){count, elapsed_ns};
}

void run_quicksort(void) { measure_inside_pool(measure_pass, run_quicksort_pass); }

/* N-queens, parallel over the first half of the rows. An item is one whole search. */

static const uint64_t QUEENS_SOLUTION_COUNTS[] = {
    1, 1, 0, 0, 2, 10, 4, 40, 92, 352, 724, 2680, 14200, 73712, 365596, 2279184, 14772512};

struct board {
    /* Bit masks over the columns of the current row. */
    uint32_t free_columns, left_attacks, right_attacks, candidates;
    size_t parallel_row_count;
    uint64_t solution_count;
};

static uint64_t count_solutions(uint32_t free_columns, uint32_t left, uint32_t right) {
    uint64_t count = free_columns == 0;
    for (uint32_t rest = free_columns & ~(left | right); rest; rest &= rest - 1) {
        uint32_t queen = rest & -rest;
        count += count_solutions(free_columns ^ queen, (left | queen) << 1, (right | queen) >> 1);
    }
    return count;
}

/* Joins the search below the first candidate column with the search of the other candidates. */
static void search_board(void *arg) {
    struct board *board = arg;
    if (board->parallel_row_count == 0) {
        board->solution_count =
            count_solutions(board->free_columns, board->left_attacks, board->right_attacks);
        return;
    }
    if (!board->candidates) return;
    uint32_t queen = board->candidates & -board->candidates;
    struct board siblings = *board;
    struct board child = {.free_columns = board->free_columns ^ queen,
                          .left_attacks = (board->left_attacks | queen) << 1,
                          .right_attacks = (board->right_attacks | queen) >> 1,
                          .parallel_row_count = board->parallel_row_count - 1};
    child.candidates = child.free_columns & ~(child.left_attacks | child.right_attacks);
    siblings.candidates ^= queen;
    if (siblings.candidates) pool_join(search_board, &child, search_board, &siblings);
    else search_board(&child);
    board->solution_count = child.solution_count + siblings.solution_count;
}

static struct pass run_queens_pass(size_t size, int64_t deadline_ns) {
    (void)deadline_ns;
    uint32_t columns = (UINT32_C(1) << size) - 1;
    struct board board = {columns, 0, 0, columns, size / 2, 0};
    int64_t start_ns = get_time_ns();
    search_board(&board);
    int64_t elapsed_ns = get_time_ns() - start_ns;
    check_result("queens", board.solution_count, QUEENS_SOLUTION_COUNTS[size]);
    return (struct pass){1, elapsed_ns};
}

void run_queens(void) {
    if (get_setting("n") > 16) fail("queens: n must be at most 16");
    measure_inside_pool(measure_exponential_pass, run_queens_pass);
}

/* Unbalanced tree search over a forest of binomial trees. A node has two children with probability
   0.495 and otherwise none, so a tree has 100 nodes on average, and a few trees hold most of the
   nodes. An item is one node. */

enum { NODE_STEP_COUNT = 64 };

struct subtrees {
    uint64_t first_root, root_count; /* the roots have consecutive identifiers */
    uint64_t node_count;
};

static struct subtrees get_children(uint64_t node) {
    uint64_t hash = mix_bits(mix_bits(node));
    return (struct subtrees){hash, (hash >> 32) % 1000 < 495 ? 2 : 0, 0};
}

static uint64_t count_nodes(struct subtrees subtrees) {
    uint64_t count = subtrees.root_count;
    for (uint64_t i = 0; i < subtrees.root_count; i++)
        count += count_nodes(get_children(subtrees.first_root + i));
    return count;
}

static void search_subtrees(void *arg) {
    struct subtrees *subtrees = arg;
    if (subtrees->root_count == 1) {
        burn_cpu(subtrees->first_root, NODE_STEP_COUNT);
        struct subtrees children = get_children(subtrees->first_root);
        if (children.root_count) search_subtrees(&children);
        subtrees->node_count = 1 + children.node_count;
        return;
    }
    uint64_t half = subtrees->root_count / 2;
    struct subtrees left = {subtrees->first_root, half, 0};
    struct subtrees right = {subtrees->first_root + half, subtrees->root_count - half, 0};
    pool_join(search_subtrees, &left, search_subtrees, &right);
    subtrees->node_count = left.node_count + right.node_count;
}

/* Takes trees until the forest has `count` nodes, so the last tree overshoots it. */
static struct pass run_tree_search_pass(size_t count, int64_t deadline_ns) {
    (void)deadline_ns;
    struct subtrees forest = {1, 0, 0};
    uint64_t expected_count = 0;
    while (expected_count < count)
        expected_count += count_nodes((struct subtrees){1 + forest.root_count++, 1, 0});
    int64_t start_ns = get_time_ns();
    search_subtrees(&forest);
    int64_t elapsed_ns = get_time_ns() - start_ns;
    check_result("tree_search", forest.node_count, expected_count);
    return (struct pass){expected_count, elapsed_ns};
}

void run_tree_search(void) { measure_inside_pool(measure_pass, run_tree_search_pass); }
