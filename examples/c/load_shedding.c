/* A server that sheds load while its backend is unresponsive, and then recovers.
 *
 *     load_shedding [DEADLINE_MS]
 *
 * The bounded queue rejects excess requests immediately. The deadline releases the threads and the
 * queue slots of the accepted ones. Every request receives exactly one response. */
#include <bobbin.h>

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

enum { REQUEST_COUNT = 20 };

struct request {
    int id;
    int64_t backend_latency_ns;
};

static void call_backend(void *arg) {
    const struct request *request = arg;
    bobbin_sleep(request->backend_latency_ns); /* Returns early at the deadline. */
}

static void print_response(int request_id, const char *response) {
    printf("request %d: %s\n", request_id, response);
    fflush(stdout);
}

/* Runs once for each accepted request, including one that expired in the queue. */
static void finish_request(void *arg, bobbin_status ending) {
    const struct request *request = arg;
    print_response(request->id, ending == BOBBIN_OK ? "200 OK" : "504 Gateway Timeout");
}

static void accept_request(bobbin_pool *pool, struct request request, int64_t deadline_ns) {
    bobbin_task_options options;
    bobbin_task_options_init(&options, sizeof options);
    options.copy_size = sizeof request;
    options.done = finish_request;
    options.deadline_ns = deadline_ns;
    bobbin_status status = bobbin_submit(pool, call_backend, &request, &options, NULL);
    if (status != BOBBIN_OK) print_response(request.id, "503 Service Unavailable");
}

int main(int argc, char **argv) {
    const int64_t deadline_ns = BOBBIN_MS(argc > 1 ? atoi(argv[1]) : 200);
    if (argc > 2 || deadline_ns <= 0) errx(2, "usage: load_shedding [DEADLINE_MS]");

    bobbin_config config;
    bobbin_config_init(&config, sizeof config);
    config.core_threads = 2;
    config.max_threads = 4;
    config.queue_capacity = 8;
    config.growth = BOBBIN_GROW_THREADS_FIRST;
    bobbin_pool *pool;
    if (bobbin_pool_new(&config, &pool) != BOBBIN_OK) errx(1, "%s", bobbin_last_error());

    for (int id = 0; id < REQUEST_COUNT; id++)
        accept_request(pool, (struct request){id, BOBBIN_FOREVER}, deadline_ns);
    bobbin_pool_wait_idle(pool, BOBBIN_FOREVER);

    accept_request(pool, (struct request){REQUEST_COUNT, BOBBIN_MS(1)}, deadline_ns);
    bobbin_pool_free(pool);
    return 0;
}
