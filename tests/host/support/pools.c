#include "pools.h"

bobbin_future *submit_with_options(bobbin_pool *pool, bobbin_task_fn fn, void *arg,
                                   bobbin_task_options options) {
    bobbin_future *future;
    CHECK_OK(bobbin_submit(pool, fn, arg, &options, &future));
    return future;
}

bobbin_status wait_and_free(bobbin_future *future) {
    bobbin_status final_status = bobbin_future_wait(future, BOBBIN_FOREVER);
    bobbin_future_free(future);
    return final_status;
}

bobbin_status submit_and_wait(bobbin_pool *pool, bobbin_task_fn fn, void *arg) {
    return wait_and_free(submit_with_options(pool, fn, arg, make_default_options()));
}

void run_on_new_pool(bobbin_config config, bobbin_task_fn fn, void *arg) {
    config.core_threads = config.max_threads = 1;
    bobbin_pool *pool = create_pool(config);
    CHECK_OK(submit_and_wait(pool, fn, arg));
    verify_and_free_pool(pool);
}

void check_concurrency(bobbin_pool *pool, int count) {
    struct latch latch = {0};
    block_workers(pool, &latch, count);
    latch_open(&latch);
    CHECK_OK(bobbin_pool_wait_idle(pool, BOBBIN_FOREVER));
}

void start_timer_thread(bobbin_pool *pool) {
    bobbin_task_options options = make_default_options();
    options.delay_ns = BOBBIN_SECONDS(3600);
    CHECK_OK(bobbin_submit(pool, do_nothing, NULL, &options, NULL));
}

void count_indices(void *counter, size_t begin, size_t end) {
    atomic_fetch_add((atomic_size_t *)counter, end - begin);
}

void count_indices_with_slot(void *counter, int32_t slot, size_t begin, size_t end) {
    CHECK_GE(slot, 0);
    count_indices(counter, begin, end);
}

struct subtree {
    bobbin_pool *pool;
    int height, leaf_count;
};

static void count_subtree_leaves(void *arg) {
    struct subtree *subtree = arg;
    subtree->leaf_count = count_leaves_with_join(subtree->pool, subtree->height);
}

int count_leaves_with_join(bobbin_pool *pool, int height) {
    if (height == 0) return 1;
    struct subtree left = {pool, height - 1, 0}, right = left;
    CHECK_OK(bobbin_join(pool, count_subtree_leaves, &left, count_subtree_leaves, &right));
    return left.leaf_count + right.leaf_count;
}
