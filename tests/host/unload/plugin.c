/* Built in two versions, so that a test can distinguish reloaded code from code still mapped. */
#include "plugin.h"

#include <bobbin.h>
#include <stdlib.h>

#include "sync.h"

static bobbin_pool *pool;
static atomic_int worker_count, version_sum;

static void *count_thread_start(void *context, int32_t index) {
    (void)index;
    worker_count++;
    return context;
}

/* The yield widens the window in which a thread that outlives its pool executes plugin code. */
static void count_thread_stop(void *context, int32_t index, void *local) {
    (void)context, (void)index, (void)local;
    worker_count--;
    sched_yield();
}

static void add_version(void *unused) {
    (void)unused;
    version_sum += PLUGIN_VERSION;
}

static void start_tasks(void) {
    bobbin_config config;
    bobbin_config_init(&config, sizeof config);
    config.core_threads = 1;
    config.max_threads = 3;
    config.keep_alive_ns = 0;
    config.on_thread_start = count_thread_start;
    config.on_thread_stop = count_thread_stop;
    CHECK_EQ(bobbin_pool_new(&config, &pool), BOBBIN_OK);
    for (int i = 0; i < 8; i++) CHECK_EQ(bobbin_execute(pool, add_version, NULL), BOBBIN_OK);
}

__attribute__((destructor)) static void free_pool(void) {
    bobbin_pool_free(pool);
    pool = NULL;
    CHECK_EQ(worker_count, 0);
}

static void add_version_per_index(void *unused, size_t begin, size_t end) {
    for (; begin < end; begin++) add_version(unused);
}

/* Uses all state that could outlive a call: the timer thread, a file descriptor and
 * thread-locals. */
static int run_tasks(void) {
    start_tasks();
    bobbin_task_options options;
    bobbin_future *future;
    bobbin_task_options_init(&options, sizeof options);
    options.delay_ns = 1;
    CHECK_EQ(bobbin_completions_new(&options.completions), BOBBIN_OK);
    CHECK_EQ(bobbin_completions_fd(options.completions, &(int){0}), BOBBIN_OK);
    CHECK_EQ(bobbin_submit(pool, add_version, NULL, &options, &future), BOBBIN_OK);
    CHECK_EQ(bobbin_parallel_for(pool, 0, 7, 1, add_version_per_index, NULL), BOBBIN_OK);
    CHECK_EQ(bobbin_execute(pool, NULL, NULL), BOBBIN_ERR_INVALID);
    CHECK_EQ(bobbin_future_wait(future, BOBBIN_FOREVER), BOBBIN_OK);
    bobbin_future_free(future);
    bobbin_completions_free(options.completions);
    free_pool();
    return version_sum / 16;
}

__attribute__((constructor)) static void run_tasks_if_requested(void) {
    if (getenv(RUN_IN_CONSTRUCTOR)) run_tasks();
}

const struct plugin plugin = {run_tasks, start_tasks};
