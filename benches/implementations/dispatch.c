/* libdispatch, for strands only: serial queues over the global queue, which has a thread per core. */
#include <dispatch/dispatch.h>
#include <stdio.h>
#include <stdlib.h>

#include "implementation.h"

static dispatch_queue_t *queues;
static size_t queue_count;

void print_version(void) { puts(PACKAGE_VERSION); }

void pool_open(const struct pool_spec *spec) { (void)spec; }

void pool_close(void) {}

/* Without an explicit target, each busy serial queue would get a thread of its own. */
void pool_create_strands(size_t count) {
    dispatch_queue_t target = dispatch_get_global_queue(DISPATCH_QUEUE_PRIORITY_DEFAULT, 0);
    queues = allocate_array(count, sizeof *queues);
    queue_count = count;
    for (size_t i = 0; i < count; i++)
        queues[i] = dispatch_queue_create_with_target(NULL, DISPATCH_QUEUE_SERIAL, target);
}

void pool_execute_in_strand(size_t strand, task_fn fn, void *arg) {
    dispatch_async_f(queues[strand], arg, fn);
}

void pool_free_strands(void) {
    for (size_t i = 0; i < queue_count; i++) dispatch_release(queues[i]);
    free(queues);
}
