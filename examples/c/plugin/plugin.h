/* The interface between the host and a plugin. It exposes none of the plugin's threads. */
#ifndef PLUGIN_H
#define PLUGIN_H

#include <stddef.h>

/* Exported as the symbol "plugin". Functions return NULL on success, or an error message. */
struct plugin {
    const char *(*start)(void);
    const char *(*count_primes)(size_t limit, size_t *count);
    /* Stops all execution of the plugin's code, so that the host may unload it. */
    void (*stop)(void);
};

#endif
