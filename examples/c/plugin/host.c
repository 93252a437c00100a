/* Loads, calls and unloads a plugin three times. The host does not link bobbin.
 *
 *     make example-plugin
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "plugin.h"

static void exit_on_error(const char *error) {
    if (!error) return;
    fprintf(stderr, "host: %s\n", error);
    exit(EXIT_FAILURE);
}

int main(int argc, char **argv) {
    if (argc != 2) exit_on_error("usage: host PLUGIN_PATH");
    for (size_t limit = 1000; limit <= 100000; limit *= 10) {
        void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
        if (!library) exit_on_error(dlerror());
        const struct plugin *plugin = dlsym(library, "plugin");
        if (!plugin) exit_on_error(dlerror());

        size_t count;
        exit_on_error(plugin->start());
        exit_on_error(plugin->count_primes(limit, &count));
        printf("%zu primes below %zu\n", count, limit);

        plugin->stop();
        if (dlclose(library) != 0) exit_on_error(dlerror());
    }
    return EXIT_SUCCESS;
}
