/* A preloaded library that injects the fault named by INJECTED_FAULT, to verify that the soak
 * detects it. */
#include <bobbin.h>
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static bool is_injected(const char *fault) { return strcmp(getenv("INJECTED_FAULT"), fault) == 0; }

#define REAL(name) (__extension__(__typeof__(name) *) dlsym(RTLD_NEXT, #name))

bobbin_status bobbin_execute(bobbin_pool *pool, bobbin_task_fn fn, void *arg) {
    /* One call in 20,000, so the fault occurs in a throughput phase, where no thread awaits the
     * task. */
    static atomic_uint call_count;
    if (++call_count % 20000 == 0) {
        if (is_injected("lose")) return BOBBIN_OK;
        if (is_injected("duplicate")) REAL(bobbin_execute)(pool, fn, arg);
    }
    return REAL(bobbin_execute)(pool, fn, arg);
}

bobbin_status bobbin_submit(bobbin_pool *pool, bobbin_task_fn fn, void *arg,
                            const bobbin_task_options *options, bobbin_future **out) {
    /* Retains 32 bytes for each task with a distant deadline, as a stale timer entry would. */
    static _Thread_local void *volatile retained_block;
    if (options && options->deadline_ns == BOBBIN_SECONDS(3600) && is_injected("retain"))
        retained_block = malloc(24);
    (void)retained_block;
    return REAL(bobbin_submit)(pool, fn, arg, options, out);
}

bobbin_status bobbin_pool_resume(bobbin_pool *pool) {
    return is_injected("stall") ? BOBBIN_OK : REAL(bobbin_pool_resume)(pool);
}

void bobbin_future_free(bobbin_future *future) {
    if (!is_injected("leak")) REAL(bobbin_future_free)(future);
}
