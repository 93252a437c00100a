/* Usage: exit-program PLUGIN FREE_SITE WORKLOAD FREED_EVENT
 *
 * Exits with EXIT_STATUS while the plugin's pool has running and queued tasks. */
#include <stdlib.h>

#include "loader/plugin.h"

int main(int argc, char **argv) {
    static struct plugin_state state;
    if (argc != 5) return EXIT_FAILURE;
    state.free_site = (enum free_site)atoi(argv[2]);
    state.workload = (enum workload)atoi(argv[3]);
    state.freed_event = (HANDLE)(intptr_t)atoi(argv[4]);
    const struct plugin_interface *plugin = get_plugin_interface(LoadLibraryA(argv[1]));
    if (!plugin) return EXIT_FAILURE;
    if (state.free_site == FREE_IN_EXPORT) atexit(plugin->stop);
    plugin->start(&state);
    if (state.workload == EXIT_PROCESS) Sleep(INFINITE);
    return EXIT_STATUS;
}
