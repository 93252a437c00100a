/* Unloading a plugin that has used a pool. This program does not link the library. */
#include "plugin.h"
#include "runner.h"

enum { RELOAD_COUNT = 10 };

static void run_plugin(const char *name, enum free_site free_site, enum workload workload) {
    struct plugin_state state = {.free_site = free_site, .workload = workload};
    HMODULE module = LoadLibraryA(name);
    CHECK(module);
    get_plugin_interface(module)->start(&state);
    if (free_site == FREE_IN_EXPORT) get_plugin_interface(module)->stop();
    CHECK(FreeLibrary(module));
    CHECK(!GetModuleHandleA(name));
    CHECK_EQ(state.stop_count, WORKER_COUNT);
    CHECK_EQ(state.run_count, workload == BLOCK_WORKERS ? QUEUED_TASK_COUNT : 0);
}

static void reload_each_plugin(enum free_site free_site, enum workload workload) {
    for (int i = 0; i < RELOAD_COUNT; i++) {
        run_plugin("plugin-shared.dll", free_site, workload);
        run_plugin("plugin-static.dll", free_site, workload);
    }
}

TEST(plugin_unloads_after_freeing_its_pool) { reload_each_plugin(FREE_IN_EXPORT, BLOCK_WORKERS); }

TEST(free_in_dll_main_finishes_every_task) { reload_each_plugin(FREE_IN_DLL_MAIN, BLOCK_WORKERS); }

TEST(free_in_an_exit_handler_finishes_every_task) {
    reload_each_plugin(FREE_IN_ATEXIT, BLOCK_WORKERS);
}

TEST(free_in_dll_main_returns_after_tasks_exit_their_threads) {
    run_plugin("plugin-shared.dll", FREE_IN_DLL_MAIN, EXIT_THREADS);
}

TEST(shared_library_stays_loaded_without_its_plugin) {
    run_plugin("plugin-static.dll", FREE_IN_EXPORT, BLOCK_WORKERS);
    CHECK(!GetModuleHandleA("bobbin.dll"));
    run_plugin("plugin-shared.dll", FREE_IN_EXPORT, BLOCK_WORKERS);
    CHECK(GetModuleHandleA("bobbin.dll"));
}

/* Each allocator returns its lowest free index. Rust 1.96's standard library for MinGW allocates a
 * TLS index whenever it is unloaded. */
TEST(static_plugin_frees_its_fls_index_and_allocates_no_tls_index_of_its_own) {
    run_plugin("plugin-static.dll", FREE_IN_EXPORT, BLOCK_WORKERS);
    DWORD tls_index = TlsAlloc(), fls_index = FlsAlloc(NULL);
    CHECK(TlsFree(tls_index) && FlsFree(fls_index));
    run_plugin("plugin-static.dll", FREE_IN_EXPORT, BLOCK_WORKERS);
    run_plugin("plugin-static.dll", FREE_IN_DLL_MAIN, BLOCK_WORKERS);
    CHECK_LE(TlsAlloc(), tls_index + 2);
    CHECK_EQ(FlsAlloc(NULL), fls_index);
}
