/* A plugin that owns a pool while it is loaded. */
#include "plugin.h"

#include <bobbin.h>
#include <stdatomic.h>

static bobbin_pool *pool;

static const char *get_error_message(bobbin_status status) {
    return status == BOBBIN_OK ? NULL : bobbin_last_error();
}

static const char *start_plugin(void) {
    bobbin_config config;
    bobbin_config_init(&config, sizeof config);
    config.name = "primes";
    config.allow_core_timeout = 1; /* an idle plugin keeps no threads */
    return get_error_message(bobbin_pool_new(&config, &pool));
}

static int is_prime(size_t number) {
    for (size_t divisor = 2; divisor <= number / divisor; divisor++)
        if (number % divisor == 0) return 0;
    return number >= 2;
}

static void count_in_range(void *total, size_t begin, size_t end) {
    size_t primes = 0;
    for (size_t number = begin; number < end; number++) primes += is_prime(number);
    atomic_fetch_add((atomic_size_t *)total, primes);
}

static const char *count_primes(size_t limit, size_t *count) {
    atomic_size_t total = 0;
    bobbin_status status = bobbin_parallel_for(pool, 0, limit, 0, count_in_range, &total);
    *count = total;
    return get_error_message(status);
}

/* Frees the pool. Unlike bobbin_pool_detach, this joins every thread, as unloading requires. */
static void stop_plugin(void) {
    bobbin_pool_free(pool);
    pool = NULL;
}

const struct plugin plugin = {start_plugin, count_primes, stop_plugin};
