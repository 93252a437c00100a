/* The operations that use bobbin_join and bobbin_parallel_for_slots. */
#include "operations.h"

enum { MAX_HEIGHT = 6, MAX_SLOTS = 5, MAX_INDEXES = 200 };

/* One side of a join, on the stack of the thread that calls the join. */
struct side {
    uint64_t random;
    int height, depth;
    /* Not atomic, because the join orders these writes before its return. */
    int call_count;
    bool has_returned, has_failed;
};

/* Blocks in a library wait, which the pool must resolve even if its other workers wait in joins. */
static void wait_for_new_tasks(uint64_t *random, int depth) {
    if (depth >= MAX_DEPTH) return;
    if (random_chance(random, 50)) use_futures(random, depth + 1);
    else use_wait_any(random, depth + 1);
}

static bobbin_status join_sides(uint64_t *random, int height, int depth, bool is_nested);

static void run_side(void *arg) {
    struct side *side = arg;
    uint64_t *random = &side->random;
    side->call_count++;
    /* A failure set before a nested call must survive that call. */
    side->has_failed = random_chance(random, 2);
    if (side->has_failed) bobbin_task_fail(1);
    if (random_chance(random, 20)) sleep_random(random);
    if (random_chance(random, 3)) wait_for_new_tasks(random, side->depth);
    if (side->height > 0 && random_chance(random, 80)) {
        bobbin_status status = join_sides(random, side->height - 1, side->depth, true);
        if (status == BOBBIN_ERR_FAILED && random_chance(random, 50)) {
            side->has_failed = true;
            bobbin_task_fail(1);
        }
    }
    side->has_returned = true;
}

static bobbin_status join_sides(uint64_t *random, int height, int depth, bool is_nested) {
    struct side left = {.random = next_random(random), .height = height, .depth = depth};
    struct side right = {.random = next_random(random), .height = height, .depth = depth};
    bobbin_status status = bobbin_join(lifetime.pool, run_side, &left, run_side, &right);
    if (left.has_failed || right.has_failed) CHECK_STATUS(status, BOBBIN_ERR_FAILED);
    else check_parallel_call_succeeded(status, depth + is_nested);
    bool was_accepted = status != BOBBIN_ERR_SHUTDOWN;
    CHECK(left.call_count == was_accepted && left.has_returned == was_accepted);
    CHECK(right.call_count == was_accepted && right.has_returned == was_accepted);
    return status;
}

void use_join(uint64_t *random, int depth) {
    join_sides(random, random_below(random, MAX_HEIGHT), depth, false);
}

struct slot_loop {
    uint64_t seed;
    int32_t slot_count;
    int depth;
    size_t failing_index;
    atomic_bool is_slot_in_use[MAX_SLOTS];
    /* Not atomic, because only one body at a time has a slot. */
    size_t index_counts[MAX_SLOTS];
    atomic_uchar visit_counts[MAX_INDEXES];
};

static void visit_chunk_with_slot(void *arg, int32_t slot, size_t begin, size_t end) {
    struct slot_loop *loop = arg;
    CHECK(0 <= slot && slot < loop->slot_count);
    CHECK(!atomic_exchange(&loop->is_slot_in_use[slot], true));
    uint64_t random = loop->seed + begin;
    if (random_chance(&random, 10)) sleep_random(&random);
    if (random_chance(&random, 3)) join_sides(&random, 1, loop->depth, true);
    if (random_chance(&random, 1)) wait_for_new_tasks(&random, loop->depth);
    for (size_t i = begin; i < end; i++) {
        loop->visit_counts[i]++;
        if (i == loop->failing_index) bobbin_task_fail(1);
    }
    loop->index_counts[slot] += end - begin;
    loop->is_slot_in_use[slot] = false;
}

void use_parallel_for_slots(uint64_t *random, int depth) {
    struct slot_loop loop = {.seed = next_random(random), .depth = depth};
    loop.slot_count = 1 + random_below(random, MAX_SLOTS);
    loop.failing_index = (size_t)random_below(random, 4 * MAX_INDEXES);
    size_t end = (size_t)random_below(random, MAX_INDEXES);
    size_t grain = (size_t)RANDOM_CHOICE(random, 0, 3, 17);
    bobbin_status status = bobbin_parallel_for_slots(lifetime.pool, 0, end, grain, loop.slot_count,
                                                     visit_chunk_with_slot, &loop);
    if (loop.failing_index < end && loop.visit_counts[loop.failing_index])
        CHECK_STATUS(status, BOBBIN_ERR_FAILED);
    else check_parallel_call_succeeded(status, depth);

    size_t visit_count = 0, index_count = 0;
    for (size_t i = 0; i < MAX_INDEXES; i++) {
        CHECK_LE(loop.visit_counts[i], i < end);
        visit_count += loop.visit_counts[i];
    }
    for (int slot = 0; slot < MAX_SLOTS; slot++) {
        CHECK(!loop.is_slot_in_use[slot]);
        index_count += loop.index_counts[slot];
    }
    CHECK_EQ(index_count, visit_count);
    if (status == BOBBIN_OK) CHECK_EQ(visit_count, end);
}
