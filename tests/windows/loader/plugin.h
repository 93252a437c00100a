/* The interface between plugin.c and the programs that load it. */
#ifndef TEST_PLUGIN_H
#define TEST_PLUGIN_H

#include <stdatomic.h>
#include <windows.h>

enum { WORKER_COUNT = 2, QUEUED_TASK_COUNT = 100, EXIT_STATUS = 7 };

enum free_site { FREE_IN_EXPORT, FREE_IN_DLL_MAIN, FREE_IN_ATEXIT };

enum workload {
    /* Each worker blocks until the pool is about to be freed, with tasks queued behind it. */
    BLOCK_WORKERS,
    /* The same, and then each worker calls ExitThread. No task is queued. */
    EXIT_THREADS,
    /* The workers take the pool's locks until the process exits. */
    CONTEND,
    /* The same, but one of them exits the process with EXIT_STATUS. */
    EXIT_PROCESS,
};

/* It belongs to the host, so that it outlives the plugin. */
struct plugin_state {
    enum free_site free_site;
    enum workload workload;
    /* Optional. Signaled after bobbin_pool_free has returned. */
    HANDLE freed_event;
    atomic_int run_count;
    atomic_int stop_count;
};

struct plugin_interface {
    void (*start)(struct plugin_state *state);
    void (*stop)(void);
};

static inline const struct plugin_interface *get_plugin_interface(HMODULE module) {
    return (const void *)(uintptr_t)GetProcAddress(module, "plugin_interface");
}

#endif
