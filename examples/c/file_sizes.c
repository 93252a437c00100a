/* Prints the size of each file, with the blocking stat calls offloaded to a pool.
 *
 *     file_sizes PATH...
 *
 * On a network file system each call waits for a round trip, so the useful thread count is the
 * server's concurrency limit, not the CPU count. Exits with status 1 if any call fails. */
#include <bobbin.h>

#include <err.h>
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_CONCURRENT_CALLS = 32 };

struct lookup {
    const char *path;
    struct stat result;
    bobbin_future *future;
};

static void stat_file(void *arg) {
    struct lookup *lookup = arg;
    if (stat(lookup->path, &lookup->result) != 0) bobbin_task_fail(errno);
}

int main(int argc, char **argv) {
    if (argc < 2) errx(2, "usage: file_sizes PATH...");
    const int lookup_count = argc - 1;
    struct lookup *lookups = calloc(lookup_count, sizeof *lookups);
    if (!lookups) err(2, "calloc");

    bobbin_config config;
    bobbin_config_init(&config, sizeof config);
    config.core_threads = 0; /* A worker starts only if none is idle. */
    config.max_threads = MAX_CONCURRENT_CALLS;
    bobbin_pool *pool;
    if (bobbin_pool_new(&config, &pool) != BOBBIN_OK) errx(2, "%s", bobbin_last_error());

    for (int i = 0; i < lookup_count; i++) {
        lookups[i].path = argv[i + 1];
        if (bobbin_submit(pool, stat_file, &lookups[i], NULL, &lookups[i].future) != BOBBIN_OK)
            errx(2, "%s", bobbin_last_error());
    }

    int exit_status = 0;
    for (struct lookup *lookup = lookups; lookup < lookups + lookup_count; lookup++) {
        if (bobbin_future_wait(lookup->future, BOBBIN_FOREVER) == BOBBIN_OK) {
            printf("%jd %s\n", (intmax_t)lookup->result.st_size, lookup->path);
        } else {
            warnx("%s: %s", lookup->path, strerror(bobbin_future_code(lookup->future)));
            exit_status = 1;
        }
        bobbin_future_free(lookup->future);
    }
    bobbin_pool_free(pool);
    free(lookups);
    return exit_status;
}
