/* How a config's thread settings map to those of Windows. */
#include <wchar.h>
#include <windows.h>

#include "harness.h"

/* MinGW's headers lack this function. */
typedef HRESULT WINAPI get_thread_description_fn(HANDLE thread, wchar_t **description);

struct settings {
    wchar_t name[128];
    KAFFINITY mask;
    int priority;
    size_t stack_size;
};

static void read_settings(void *output) {
    struct settings *settings = output;
    FARPROC address = GetProcAddress(GetModuleHandleA("kernel32"), "GetThreadDescription");
    wchar_t *name;
    CHECK(SUCCEEDED(((get_thread_description_fn *)(void (*)(void))address)(GetCurrentThread(), &name)));
    wcscpy(settings->name, name);
    LocalFree(name);
    GROUP_AFFINITY affinity;
    CHECK(GetThreadGroupAffinity(GetCurrentThread(), &affinity));
    settings->mask = affinity.Mask;
    settings->priority = GetThreadPriority(GetCurrentThread());
    ULONG_PTR start, end;
    GetCurrentThreadStackLimits(&start, &end);
    settings->stack_size = end - start;
}

/* Returns the settings of the pool's first worker, and frees the pool. */
static struct settings get_worker_settings(bobbin_pool *pool) {
    struct settings settings;
    CHECK_OK(bobbin_execute(pool, read_settings, &settings));
    verify_and_free_pool(pool);
    return settings;
}

static KAFFINITY get_process_mask(void) {
    DWORD_PTR process_mask, system_mask;
    CHECK(GetProcessAffinityMask(GetCurrentProcess(), &process_mask, &system_mask));
    return process_mask;
}

static int32_t get_last_usable_cpu(void) {
    int32_t cpu = 63 - __builtin_clzll(get_process_mask());
    KAFFINITY previous_mask = SetThreadAffinityMask(GetCurrentThread(), (KAFFINITY)1 << cpu);
    if (!previous_mask) test_skip("wine can address only the host's first 64 CPUs");
    CHECK(SetThreadAffinityMask(GetCurrentThread(), previous_mask));
    return cpu;
}

static void check_rejected(bobbin_config config, const char *cause) {
    bobbin_pool *pool;
    CHECK_INVALID(bobbin_pool_new(&config, &pool), cause);
}

static void check_name(const char *name, const wchar_t *expected) {
    bobbin_config config = make_default_config();
    config.name = name;
    CHECK_EQ(wcscmp(get_worker_settings(create_pool(config)).name, expected), 0);
}

TEST(name_is_converted_from_utf8) {
    check_name("d\xc3\xa9" "code\xf0\x9f\xa7\xb5", L"d\u00e9code\U0001F9F5-0");
    check_name("x\xffy", L"x\uFFFDy-0");
}

TEST(long_name_is_truncated_before_the_index) {
    char name[200] = {0};
    wchar_t expected[64];
    memset(name, 'n', sizeof name - 1);
    wmemset(expected, L'n', 61);
    wcscpy(expected + 61, L"-0");
    check_name(name, expected);
}

TEST(nice_selects_a_thread_priority) {
    static const int cases[][2] = {
        {-20, THREAD_PRIORITY_HIGHEST},     {-10, THREAD_PRIORITY_HIGHEST},
        {-9, THREAD_PRIORITY_ABOVE_NORMAL}, {0, THREAD_PRIORITY_NORMAL},
        {1, THREAD_PRIORITY_BELOW_NORMAL},  {10, THREAD_PRIORITY_LOWEST},
        {19, THREAD_PRIORITY_IDLE},
    };
    bobbin_config config = make_default_config();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        config.nice = cases[i][0];
        CHECK_EQ(get_worker_settings(create_pool(config)).priority, cases[i][1]);
    }
    config.nice = 20;
    check_rejected(config, "nice");
}

TEST(cpus_sets_the_affinity_and_the_automatic_size) {
    int32_t cpu = get_last_usable_cpu();
    bobbin_config config = make_default_config();
    config.cpus = &cpu;
    config.cpu_count = 1;
    bobbin_pool *pool = create_pool(config);
    CHECK_OK(bobbin_pool_prestart(pool));
    CHECK_EQ(get_stats(pool).threads, 1);
    CHECK_EQ(get_worker_settings(pool).mask, (KAFFINITY)1 << cpu);
}

TEST(workers_take_the_settings_of_the_creator_and_not_of_the_submitter) {
    KAFFINITY mask = (KAFFINITY)1 << get_last_usable_cpu();
    CHECK(SetThreadAffinityMask(GetCurrentThread(), mask));
    CHECK(SetThreadPriority(GetCurrentThread(), THREAD_PRIORITY_BELOW_NORMAL));
    bobbin_pool *pool = create_fixed_pool(1);
    CHECK(SetThreadAffinityMask(GetCurrentThread(), get_process_mask()));
    CHECK(SetThreadPriority(GetCurrentThread(), THREAD_PRIORITY_ABOVE_NORMAL));
    struct settings settings = get_worker_settings(pool);
    CHECK_EQ(settings.mask, mask);
    CHECK_EQ(settings.priority, THREAD_PRIORITY_BELOW_NORMAL);
}

TEST(cpu_that_the_machine_lacks_is_rejected) {
    int32_t cpus[] = {-1, (int32_t)GetActiveProcessorCount(ALL_PROCESSOR_GROUPS)};
    bobbin_config config = make_default_config();
    config.cpu_count = 1;
    for (config.cpus = cpus; config.cpus < cpus + COUNT_OF(cpus); config.cpus++)
        check_rejected(config, "does not have");
}

TEST(cpu_outside_the_process_affinity_is_rejected) {
    int32_t cpu = get_last_usable_cpu();
    KAFFINITY other_cpus = get_process_mask() & ~((KAFFINITY)1 << cpu);
    if (!other_cpus) test_skip("the process has only one CPU");
    CHECK(SetProcessAffinityMask(GetCurrentProcess(), other_cpus));
    bobbin_config config = make_default_config();
    config.cpus = &cpu;
    config.cpu_count = 1;
    check_rejected(config, "affinity mask of the process");
}

TEST(stack_size_is_reserved) {
    bobbin_config config = make_default_config();
    CHECK_EQ(get_worker_settings(create_pool(config)).stack_size, 8 << 20);
    config.stack_size = 32 << 20;
    CHECK_EQ(get_worker_settings(create_pool(config)).stack_size, 32 << 20);
}

TEST(signal_settings_are_rejected_by_name) {
    bobbin_config config = make_default_config();
    config.block_signals = 1;
    check_rejected(config, "block_signals");
    config = make_default_config();
    config.inherit_signals = 1;
    check_rejected(config, "inherit_signals");
}
