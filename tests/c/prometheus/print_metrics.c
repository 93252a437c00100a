/* Prints the metrics of a pool with the given name, in the state that test_metrics.py expects,
 * together with those of an unused pool for each further name. */
#include <bobbin.h>

#include <err.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { THREAD_COUNT = 3, CAPACITY = 4, MAX_POOL_COUNT = 8 };

static bobbin_pool *pool;
static sem_t task_started;

static void exit_unless(int condition) {
    if (!condition) errx(1, "%s", bobbin_last_error());
}

static void run_successfully(void *unused) { bobbin_sleep(BOBBIN_MS(1)); }

static void fail_task(void *unused) { bobbin_task_fail(1); }

static void block_indefinitely(void *unused) {
    sem_post(&task_started);
    pause();
}

static void submit_tasks(int count, bobbin_task_fn fn, int32_t policy, int64_t delay_ns) {
    bobbin_task_options options;
    bobbin_task_options_init(&options, sizeof options);
    options.rejection = policy;
    options.delay_ns = delay_ns;
    bobbin_status expected = policy == BOBBIN_REJECT_ABORT ? BOBBIN_ERR_FULL : BOBBIN_OK;
    while (count--) exit_unless(bobbin_submit(pool, fn, NULL, &options, NULL) == expected);
}

int main(int argc, char **argv) {
    if (argc < 3 || argc > 2 + MAX_POOL_COUNT)
        errx(2, "usage: print_metrics NAME MEASURE_LATENCY [NAME...]");
    sem_init(&task_started, 0, 0);
    bobbin_config config;
    bobbin_config_init(&config, sizeof config);
    config.name = argv[1];
    config.measure_latency = atoi(argv[2]);
    config.core_threads = 2;
    config.max_threads = THREAD_COUNT;
    config.queue_capacity = CAPACITY;
    config.growth = BOBBIN_GROW_THREADS_FIRST;
    exit_unless(bobbin_pool_new(&config, &pool) == BOBBIN_OK);

    submit_tasks(11, run_successfully, BOBBIN_REJECT_BLOCK, 0);
    submit_tasks(5, fail_task, BOBBIN_REJECT_BLOCK, 0);
    exit_unless(bobbin_pool_wait_idle(pool, BOBBIN_FOREVER) == BOBBIN_OK);
    submit_tasks(THREAD_COUNT + CAPACITY, block_indefinitely, BOBBIN_REJECT_BLOCK, 0);
    for (int i = 0; i < THREAD_COUNT; i++) sem_wait(&task_started);
    submit_tasks(6, run_successfully, BOBBIN_REJECT_DISCARD, 0);
    submit_tasks(7, run_successfully, BOBBIN_REJECT_ABORT, 0);
    submit_tasks(8, run_successfully, BOBBIN_REJECT_BLOCK, BOBBIN_SECONDS(3600));

    static char text[65536];
    size_t needed;
    bobbin_pool *pools[MAX_POOL_COUNT] = {pool};
    for (int i = 3; i < argc; i++) {
        config.name = argv[i];
        config.measure_latency = i % 2;
        exit_unless(bobbin_pool_new(&config, &pools[i - 2]) == BOBBIN_OK);
    }
    bobbin_status status =
        argc == 3 ? bobbin_pool_metrics(pool, text, sizeof text, &needed)
                  : bobbin_format_metrics(pools, (size_t)argc - 2, text, sizeof text, &needed);
    exit_unless(status == BOBBIN_OK);
    fputs(text, stdout);
    return 0;
}
