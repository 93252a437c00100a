#ifndef UNLOAD_PLUGIN_H
#define UNLOAD_PLUGIN_H

/* If this environment variable is set, the plugin's constructor also calls run_tasks. */
#define RUN_IN_CONSTRUCTOR "PLUGIN_RUN_IN_CONSTRUCTOR"

/* The type of the plugin's only exported symbol, "plugin". */
struct plugin {
    /* Creates, uses and frees a pool. Returns PLUGIN_VERSION times the number of calls so far. */
    int (*run_tasks)(void);
    /* Creates a pool with pending tasks, which the plugin's destructor frees. */
    void (*start_tasks)(void);
};

#endif
