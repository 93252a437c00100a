/* htslib's thread pool, for the ordered pipeline only. */
#include <htslib/hts.h>
#include <htslib/thread_pool.h>
#include <stdio.h>

#include "implementation.h"

static hts_tpool *pool;
static value_fn transform_fn;

static void *transform_item(void *index) { return (void *)transform_fn((size_t)index); }

void print_version(void) { puts(hts_version()); }

void pool_open(const struct pool_spec *spec) {
    pool = hts_tpool_init((int)spec->workers);
    if (!pool) fail("hts_tpool_init failed");
}

void pool_close(void) { hts_tpool_destroy(pool); }

void pool_run_pipeline(value_fn transform, task_fn consume, size_t count, size_t window) {
    /* Every running worker reserves an output slot. With these extra slots, only `window` limits. */
    int queue_size = (int)window + hts_tpool_size(pool);
    hts_tpool_process *queue = hts_tpool_process_init(pool, queue_size, 0);
    if (!queue) fail("hts_tpool_process_init failed");
    transform_fn = transform;
    for (size_t i = 0; i < count + window; i++) {
        if (i >= window) {
            hts_tpool_result *result = hts_tpool_next_result_wait(queue);
            consume(hts_tpool_result_data(result));
            hts_tpool_delete_result(result, 0);
        }
        if (i < count && hts_tpool_dispatch(pool, queue, transform_item, (void *)i) != 0)
            fail("hts_tpool_dispatch failed");
    }
    hts_tpool_process_destroy(queue);
}
