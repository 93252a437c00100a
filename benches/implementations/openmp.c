/* OpenMP, for loops only: a static schedule for even work and a dynamic one for uneven work. */
#include <stdio.h>

#include "implementation.h"

/* A dynamic chunk must amortize the cost of claiming it and still allow load balancing. */
enum { MIN_CHUNK_SIZE = 64, CHUNKS_PER_THREAD = 64 };

static int thread_count;

void print_version(void) { printf("%d (GCC %s)\n", _OPENMP, __VERSION__); }

void pool_open(const struct pool_spec *spec) { thread_count = (int)spec->workers; }

void pool_close(void) {}

void pool_run_loop(range_fn body, size_t count, int32_t is_uneven) {
    size_t part_count = (size_t)thread_count;
    if (is_uneven) {
        size_t chunk = MIN_CHUNK_SIZE + count / (part_count * CHUNKS_PER_THREAD);
#pragma omp parallel for num_threads(thread_count) schedule(dynamic)
        for (size_t i = 0; i < count; i += chunk)
            body(NULL, i, i + chunk < count ? i + chunk : count);
    } else {
#pragma omp parallel for num_threads(thread_count) schedule(static)
        for (size_t i = 0; i < part_count; i++)
            body(NULL, count * i / part_count, count * (i + 1) / part_count);
    }
}

double pool_reduce(sum_fn sum_range, size_t count) {
    size_t part_count = (size_t)thread_count;
    double sum = 0;
#pragma omp parallel for num_threads(thread_count) schedule(static) reduction(+ : sum)
    for (size_t i = 0; i < part_count; i++)
        sum += sum_range(count * i / part_count, count * (i + 1) / part_count);
    return sum;
}
