/* An event loop that offloads blocking I/O to a pool.
 *
 *     poll_loop SIZES_FILE [GRACE_MS]
 *
 * Each input line is a file path, and the response is that file's line count. SIZES_FILE contains
 * the thread count and the queue capacity, and is reloaded on SIGHUP. When the pool is full, the
 * response is "busy". After end of input, SIGINT or SIGTERM, accepted requests have GRACE_MS to
 * finish; they are then interrupted and have another GRACE_MS to return. */
#include <bobbin.h>

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

struct request {
    size_t line_count;
    char path[];
};

enum { INPUT, COMPLETIONS, SIGNALS, DEADLINE, SOURCE_COUNT };

static struct pollfd sources[SOURCE_COUNT];
static bobbin_pool *pool;
static bobbin_completions *completions;
static size_t pending_count;
static enum { SERVING, DRAINING, INTERRUPTING } phase;
static long grace_ms = 2000;

static void check_status(bobbin_status status) {
    if (status != BOBBIN_OK) errx(2, "%s: %s", bobbin_status_name(status), bobbin_last_error());
}

/* Counts the lines of one file, on a worker. Both open and read may block indefinitely. */
static void count_lines(void *arg) {
    struct request *request = arg;
    int fd = open(request->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        bobbin_task_fail(errno);
        return;
    }
    char block[16384];
    ssize_t length = 0;
    while (!bobbin_interrupted() && (length = read(fd, block, sizeof block)) > 0)
        for (ssize_t i = 0; i < length; i++) request->line_count += block[i] == '\n';
    if (length < 0) bobbin_task_fail(errno);
    close(fd);
}

static void start_request(const char *path, size_t length) {
    struct request *request = calloc(1, sizeof *request + length + 1);
    if (!request) err(2, "calloc");
    memcpy(request->path, path, length);

    bobbin_task_options options;
    bobbin_task_options_init(&options, sizeof options);
    options.completions = completions;
    if (bobbin_submit(pool, count_lines, request, &options, NULL) == BOBBIN_OK) {
        pending_count++;
    } else {
        printf("%s: busy\n", request->path);
        free(request); /* the caller still owns the argument of a rejected task */
    }
}

static void print_responses(void) {
    void *arg;
    bobbin_status ending;
    int32_t code;
    while (bobbin_completions_next(completions, 0, &arg, &ending, &code) == BOBBIN_OK) {
        struct request *request = arg;
        if (ending == BOBBIN_OK) printf("%s: %zu\n", request->path, request->line_count);
        else if (ending == BOBBIN_ERR_FAILED) printf("%s: %s\n", request->path, strerror(code));
        else printf("%s: %s\n", request->path, bobbin_status_name(ending));
        free(request);
        pending_count--;
    }
}

/* Reconfigures the pool from the file at `path`. Invalid contents leave the pool unchanged. */
static bool load_sizes(const char *path) {
    bobbin_config config;
    check_status(bobbin_pool_get_config(pool, &config, sizeof config));
    int thread_count, capacity;
    FILE *file = fopen(path, "r");
    bool parsed = file && fscanf(file, "%9d %9d", &thread_count, &capacity) == 2 && capacity >= 0;
    if (file) fclose(file);
    if (!parsed) {
        printf("sizes rejected: %s must contain a thread count and a queue capacity\n", path);
        return false;
    }
    config.core_threads = config.max_threads = thread_count;
    config.queue_capacity = (size_t)capacity;
    if (bobbin_pool_reconfigure(pool, &config) != BOBBIN_OK) {
        printf("sizes rejected: %s\n", bobbin_last_error());
        return false;
    }
    printf("sizes: threads %d, queue %d\n", thread_count, capacity);
    return true;
}

static void start_draining(void) {
    if (phase != SERVING) return;
    phase = DRAINING;
    sources[INPUT].fd = -1;
    check_status(bobbin_pool_shutdown(pool));
    struct timespec grace = {grace_ms / 1000, grace_ms % 1000 * 1000000};
    timerfd_settime(sources[DEADLINE].fd, 0, &(struct itimerspec){grace, grace}, NULL);
    puts("shutting down");
}

static void handle_deadline(void) {
    uint64_t expirations;
    if (read(sources[DEADLINE].fd, &expirations, sizeof expirations) < 0) err(2, "timerfd");
    /* A worker blocked in a system call cannot be joined, but it does not delay exit. */
    if (phase == INTERRUPTING) errx(1, "requests still blocked: %zu", pending_count);
    phase = INTERRUPTING;
    check_status(bobbin_pool_shutdown_now(pool, NULL));
}

static void read_requests(void) {
    /* A longer line is truncated to PATH_MAX bytes, for which open returns ENAMETOOLONG. */
    static char line[PATH_MAX];
    static size_t line_length;
    char block[4096];
    ssize_t length = read(STDIN_FILENO, block, sizeof block);
    for (ssize_t i = 0; i < length; i++) {
        if (block[i] == '\n') {
            start_request(line, line_length);
            line_length = 0;
        } else if (line_length < sizeof line) {
            line[line_length++] = block[i];
        }
    }
    if (length > 0) return;
    if (line_length > 0) start_request(line, line_length);
    start_draining();
}

static void read_signal(const char *sizes_path) {
    struct signalfd_siginfo info;
    if (read(sources[SIGNALS].fd, &info, sizeof info) < 0) err(2, "signalfd");
    if (info.ssi_signo != SIGHUP) start_draining();
    else if (phase == SERVING) load_sizes(sizes_path);
}

static void open_sources(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);

    sources[INPUT].fd = STDIN_FILENO;
    sources[SIGNALS].fd = signalfd(-1, &signals, SFD_CLOEXEC);
    sources[DEADLINE].fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (sources[SIGNALS].fd < 0 || sources[DEADLINE].fd < 0) err(2, "signalfd or timerfd_create");
    check_status(bobbin_completions_new(&completions));
    check_status(bobbin_completions_fd(completions, &sources[COMPLETIONS].fd));
    for (int i = 0; i < SOURCE_COUNT; i++) sources[i].events = POLLIN;
}

int main(int argc, char **argv) {
    if (argc == 3) grace_ms = atol(argv[2]);
    if (argc < 2 || argc > 3 || grace_ms <= 0) errx(2, "usage: poll_loop SIZES_FILE [GRACE_MS]");
    setlinebuf(stdout);
    open_sources();

    bobbin_config config;
    bobbin_config_init(&config, sizeof config);
    config.queue_capacity = 0; /* only a bounded queue's capacity is reconfigurable */
    check_status(bobbin_pool_new(&config, &pool));
    if (!load_sizes(argv[1])) return 2;

    while (phase == SERVING || pending_count > 0) {
        if (poll(sources, SOURCE_COUNT, -1) < 0) err(2, "poll");
        if (sources[INPUT].revents) read_requests();
        if (sources[SIGNALS].revents) read_signal(argv[1]);
        if (sources[COMPLETIONS].revents) print_responses();
        else if (sources[DEADLINE].revents) handle_deadline();
    }
    bobbin_pool_free(pool);
    bobbin_completions_free(completions);
    return 0;
}
