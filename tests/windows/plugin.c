/* A plugin that owns a pool. It is linked once with each library. */
#include "loader/plugin.h"

#include <bobbin.h>
#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition) ((condition) ? (void)0 : fail_requirement(__LINE__, #condition))

static struct plugin_state *state;
static bobbin_pool *pool;
static bobbin_future *last_future;
static atomic_int arrived_count;
static atomic_bool is_released;

/* `exit` is not allowed under the loader lock. */
static void fail_requirement(int line, const char *condition) {
    fprintf(stderr, "%s:%d: %s is false\n", __FILE__, line, condition);
    TerminateProcess(GetCurrentProcess(), EXIT_FAILURE);
}

static void count_run(void *unused) { state->run_count++; }

static void count_stop(void *context, int32_t index, void *local) { state->stop_count++; }

static void do_nothing(void *unused) {}

static void occupy_worker(void *unused) {
    if (state->workload == BLOCK_WORKERS || state->workload == EXIT_THREADS) {
        arrived_count++;
        while (!is_released) Sleep(1);
        if (state->workload == EXIT_THREADS) ExitThread(0);
        return;
    }
    int is_first = arrived_count++ == 0;
    while (!(is_first && is_released && state->workload == EXIT_PROCESS))
        bobbin_pool_stats(pool, &(bobbin_stats){0}, sizeof(bobbin_stats));
    exit(EXIT_STATUS);
}

/* Starts the timer thread, and uses the thread-local variables and an event. */
static void use_features(void) {
    bobbin_task_options options;
    bobbin_task_options_init(&options, sizeof options);
    options.delay_ns = BOBBIN_SECONDS(3600);
    bobbin_future *distant_future;
    REQUIRE(bobbin_submit(pool, do_nothing, NULL, &options, &distant_future) == BOBBIN_OK);
    options.delay_ns = BOBBIN_MS(1);
    HANDLE event;
    REQUIRE(bobbin_completions_new(&options.completions) == BOBBIN_OK);
    REQUIRE(bobbin_completions_get_handle(options.completions, &event) == BOBBIN_OK);
    REQUIRE(bobbin_submit(pool, do_nothing, NULL, &options, NULL) == BOBBIN_OK);
    REQUIRE(WaitForSingleObject(event, INFINITE) == WAIT_OBJECT_0);
    bobbin_completions_free(options.completions);
    bobbin_future_free(distant_future);
    REQUIRE(bobbin_join(pool, do_nothing, NULL, do_nothing, NULL) == BOBBIN_OK);
    REQUIRE(bobbin_execute(pool, NULL, NULL) == BOBBIN_ERR_INVALID);
}

static void free_pool(void) {
    if (state->workload == CONTEND || state->workload == EXIT_PROCESS) {
        REQUIRE(bobbin_execute(pool, count_run, NULL) == BOBBIN_ERR_FORKED);
        REQUIRE(strstr(bobbin_last_error(), "process is exiting"));
        REQUIRE(bobbin_future_wait(last_future, BOBBIN_FOREVER) == BOBBIN_ERR_FORKED);
        REQUIRE(bobbin_pool_wait_idle(pool, BOBBIN_FOREVER) == BOBBIN_ERR_FORKED);
    } else {
        REQUIRE(bobbin_pool_shutdown(pool) == BOBBIN_OK);
        is_released = 1;
    }
    bobbin_future_free(last_future);
    bobbin_pool_free(pool);
    if (state->workload == BLOCK_WORKERS) REQUIRE(state->run_count == QUEUED_TASK_COUNT);
    if (state->freed_event) SetEvent(state->freed_event);
}

static void start_pool(struct plugin_state *host_state) {
    state = host_state;
    bobbin_config config;
    bobbin_config_init(&config, sizeof config);
    config.core_threads = config.max_threads = WORKER_COUNT;
    config.on_thread_stop = count_stop;
    REQUIRE(bobbin_pool_new(&config, &pool) == BOBBIN_OK);
    if (state->free_site == FREE_IN_ATEXIT) atexit(free_pool);
    use_features();
    for (int i = 0; i < WORKER_COUNT; i++)
        REQUIRE(bobbin_execute(pool, occupy_worker, NULL) == BOBBIN_OK);
    while (arrived_count < WORKER_COUNT) Sleep(1);
    if (state->workload == EXIT_THREADS) return;
    for (int i = 1; i < QUEUED_TASK_COUNT; i++)
        REQUIRE(bobbin_execute(pool, count_run, NULL) == BOBBIN_OK);
    REQUIRE(bobbin_submit(pool, count_run, NULL, NULL, &last_future) == BOBBIN_OK);
    is_released = state->workload == EXIT_PROCESS;
}

__declspec(dllexport) const struct plugin_interface plugin_interface = {start_pool, free_pool};

BOOL WINAPI DllMain(HINSTANCE module, DWORD reason, void *reserved) {
    if (reason == DLL_PROCESS_DETACH && state && state->free_site == FREE_IN_DLL_MAIN) free_pool();
    return TRUE;
}
