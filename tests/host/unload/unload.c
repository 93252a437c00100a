/* A host that does not link the library. The plugins are in the executable's directory. */
#include <dlfcn.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#include "plugin.h"
#include "process.h"
#include "sync.h"

enum { WARM_UP_LOAD_COUNT = 100, LOAD_COUNT = 2000, MAX_LEAKED_BYTES_PER_LOAD = 16 };

struct loaded_plugin {
    char name[32];
    void *handle;
    const struct plugin *plugin;
};

static struct loaded_plugin load_plugin(const char *linkage, int version) {
    struct loaded_plugin loaded;
    snprintf(loaded.name, sizeof loaded.name, "%s_plugin_%d.so", linkage, version);
    loaded.handle = dlopen(loaded.name, RTLD_NOW);
    if (!loaded.handle) FAIL("%s", dlerror());
    loaded.plugin = dlsym(loaded.handle, "plugin");
    CHECK(loaded.plugin);
    return loaded;
}

/* Checks that the plugin is unmapped: glibc keeps a library with a pending thread-local
 * destructor. */
static void unload_plugin(struct loaded_plugin loaded) {
    CHECK_EQ(dlclose(loaded.handle), 0);
    CHECK(!dlopen(loaded.name, RTLD_NOW | RTLD_NOLOAD));
}

static void reload_plugin(const char *linkage, int load_count) {
    for (int i = 0; i < load_count; i++) {
        int version = 1 + i % 2;
        struct loaded_plugin loaded = load_plugin(linkage, version);
        CHECK_EQ(loaded.plugin->run_tasks(), version);
        unload_plugin(loaded);
    }
}

static void check_reloading_leaks_nothing(const char *linkage) {
    /* Each additional malloc arena would map 64 MiB when the peak thread count increases. */
    CHECK(mallopt(M_ARENA_MAX, 1));
    int fd_count = count_file_descriptors(), key_count = count_free_pthread_keys();
    reload_plugin(linkage, WARM_UP_LOAD_COUNT);
    size_t heap = get_heap_bytes(), mapped = get_mapped_bytes();
    reload_plugin(linkage, LOAD_COUNT);
    WAIT_UNTIL(count_threads() == 1);
    CHECK_EQ(count_file_descriptors(), fd_count);
    CHECK_EQ(count_free_pthread_keys(), key_count);
    CHECK_LE(get_heap_bytes(), heap + LOAD_COUNT * MAX_LEAKED_BYTES_PER_LOAD);
    CHECK_LE(get_mapped_bytes(), mapped + 48 * MIB); /* glibc keeps up to 40 MiB of stacks */
}

TEST_WITH_TIMEOUT(reloading_shared_plugin_leaks_nothing, 240) {
    check_reloading_leaks_nothing("shared");
}

TEST_WITH_TIMEOUT(reloading_static_plugin_leaks_nothing, 240) {
    check_reloading_leaks_nothing("static");
}

static void reload_both_plugins(void *unused) {
    (void)unused;
    reload_plugin("shared", 2);
    reload_plugin("static", 2);
}

TEST(host_thread_can_exit_after_unload) {
    for (int i = 0; i < 20; i++) join_thread(start_thread(reload_both_plugins, NULL));
}

/* An atfork handler left registered after the unload would crash the child. */
TEST(host_can_fork_after_unload) {
    reload_both_plugins(NULL);
    CHECK_EQ(wait_for_child(fork_child(reload_both_plugins, NULL)), 0);
}

/* dlclose holds the loader lock during the destructor, so a worker that needs it would deadlock. */
TEST(plugin_destructor_can_free_its_pool) {
    for (int i = 0; i < 200; i++) {
        struct loaded_plugin loaded = load_plugin(i % 2 ? "shared" : "static", 1);
        loaded.plugin->start_tasks();
        unload_plugin(loaded);
    }
    WAIT_UNTIL(count_threads() == 1);
}

TEST(plugin_constructor_can_wait_for_tasks) {
    CHECK_EQ(setenv(RUN_IN_CONSTRUCTOR, "1", 1), 0);
    for (int i = 0; i < 20; i++) {
        struct loaded_plugin loaded = load_plugin(i % 2 ? "shared" : "static", 1);
        CHECK_EQ(loaded.plugin->run_tasks(), 2);
        unload_plugin(loaded);
    }
}

TEST(multiple_library_copies_are_independent) {
    struct loaded_plugin shared = load_plugin("shared", 1), first = load_plugin("static", 1),
                         second = load_plugin("static", 2);
    shared.plugin->start_tasks();
    first.plugin->start_tasks();
    unload_plugin(first);
    CHECK_EQ(second.plugin->run_tasks(), 2);
    unload_plugin(second);
    unload_plugin(shared);
}
