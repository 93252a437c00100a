/* Runs one workload on the linked implementation, and prints a "metric value" line per result. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"

#define LENGTH(array) (sizeof(array) / sizeof *(array))

static const struct {
    const char *name;
    void (*run)(void);
} workloads[] = {
    {"throughput", run_throughput},
    {"latency", run_latency},
    {"tree", run_tree},
    {"blocking", run_blocking},
    {"round_trip", run_round_trip},
    {"futures", run_futures},
    {"group", run_group},
    {"loop", run_loop},
    {"reduce", run_reduce},
    {"fibonacci", run_fibonacci},
    {"quicksort", run_quicksort},
    {"queens", run_queens},
    {"tree_search", run_tree_search},
    {"graph", run_graph},
    {"strands", run_strands},
    {"pipeline", run_pipeline},
    {"continuations", run_continuations},
    {"lifecycle", run_lifecycle},
    {"low_rate", run_low_rate},
    {"bursts", run_bursts},
    {"idle", run_idle},
    {"backlog", run_backlog},
    {"timers", run_timers},
    {"cancels", run_cancels},
    {"completions", run_completions},
    {"recursion", run_recursion},
};

static struct {
    const char *name;
    int64_t value, minimum;
    const char *description;
} settings[] = {
    {"n", 100000, 1, "tasks or items in a pass; the index for fibonacci; the board size for queens"},
    {"workers", 2, 1, "threads in the pool"},
    {"ms", 30, 1, "measurement duration"},
    {"warmup_ms", 10, 0, "warm-up duration"},
    {"producers", 1, 1, "throughput: submitting threads"},
    {"capacity", 0, 0, "throughput: block at this many queued tasks"},
    {"hand_off", 0, 0, "throughput: 1 blocks until a worker is free"},
    {"priorities", 0, 0, "throughput: 1 cycles through three priorities"},
    {"hooks", 0, 0, "throughput: 1 calls a hook before and after each task"},
    {"caller_runs", 0, 0, "throughput: 1 runs a task that finds the queue full on its producer"},
    {"measure_latency", 0, 0, "throughput: 1 records each task's latency"},
    {"trace", 0, 0, "throughput: 1 records a timeline"},
    {"option", 0, 0,
     "throughput: 1 gives each task a deadline, 2 a callback, 3 a delay of 1 to 2 ms"},
    {"copy", 0, 0, "throughput: bytes copied with each task: 24, 64, or 16 with a destructor"},
    {"batch", 0, 0, "throughput: tasks in each submit"},
    {"sample_submits", 0, 0, "throughput: 1 times a sample of the submits"},
    {"work_ns", 0, 0, "throughput, latency: CPU time of a task"},
    {"rate", 10000, 1, "latency: mean arrivals per second"},
    {"long_work_ns", 0, 0, "latency: CPU time of 1% of the tasks, instead of work_ns"},
    {"long_sleep_ns", 0, 0, "latency: time for which those tasks also sleep"},
    {"background", 0, 0, "latency: 1 runs a CPU-bound thread beside the pool"},
    {"ideal_ms", 0, 0, "throughput: duration of a run without a pool, for overhead_ns"},
    {"uneven", 0, 0, "throughput, loop: 1 makes some items much more expensive"},
    {"alternate", 0, 0, "loop: 1 alternates between two loop bodies"},
    {"closures", 0, 0, "fibonacci: 1 joins closures instead of function pointers"},
    {"window", 64, 1, "completions, pipeline: tasks in flight"},
    {"shape", 0, 0, "graph: 0 is a chain, 1 a wavefront, 2 random"},
    {"dynamic_graph", 0, 0, "graph: 1 selects Taskflow's dependent async tasks"},
    {"strands", 1, 1, "strands: the number of strands"},
    {"group", 0, 0, "bursts: 1 awaits each as a group"},
    {"spin_ns", 0, 0, "bobbin's setting of that name; 0 selects the default"},
};

void fail(const char *format, ...) {
    va_list values;
    va_start(values, format);
    vfprintf(stderr, format, values);
    va_end(values);
    fputc('\n', stderr);
    _Exit(1); /* skips destructors, which could block on a deadlocked pool */
}

static size_t find_setting(const char *name) {
    for (size_t i = 0; i < LENGTH(settings); i++)
        if (strcmp(settings[i].name, name) == 0) return i;
    fail("unknown setting '%s'", name);
}

int64_t get_setting(const char *name) { return settings[find_setting(name)].value; }

static void parse_setting(char *text) {
    size_t i = find_setting(strsep(&text, "="));
    char *end = text;
    if (text) settings[i].value = strtoll(text, &end, 10);
    if (end == text || *end || settings[i].value < settings[i].minimum)
        fail("%s must be an integer of at least %d", settings[i].name, (int)settings[i].minimum);
}

void report_metric(const char *metric, double value) { printf("%s %.6g\n", metric, value); }

void open_pool(uint32_t features, int32_t caller_participates) {
    if (features & ~pool_get_features()) fail("unsupported pool features: %#x", features);
    pool_open(&(struct pool_spec){.workers = (size_t)get_setting("workers"),
                                  .capacity = (size_t)get_setting("capacity"),
                                  .spin_ns = get_setting("spin_ns"),
                                  .features = features,
                                  .caller_participates = caller_participates});
}

static int print_usage(const char *program) {
    fprintf(stderr, "usage: %s version | WORKLOAD [SETTING=NUMBER]...\nworkloads:", program);
    for (size_t i = 0; i < LENGTH(workloads); i++) fprintf(stderr, " %s", workloads[i].name);
    fputs("\nsettings:\n", stderr);
    for (size_t i = 0; i < LENGTH(settings); i++)
        fprintf(stderr, "  %-15s %6d  %s\n", settings[i].name, (int)settings[i].value,
                settings[i].description);
    return 2;
}

int main(int argc, char **argv) {
    if (argc < 2) return print_usage(argv[0]);
    if (strcmp(argv[1], "version") == 0) {
        print_version();
        return 0;
    }
    for (size_t i = 0; i < LENGTH(workloads); i++) {
        if (strcmp(workloads[i].name, argv[1]) != 0) continue;
        for (int arg = 2; arg < argc; arg++) parse_setting(argv[arg]);
        workloads[i].run();
        check_ran_once(); /* again, now that the pool is closed, in case a task ran late */
        report_metric("peak_mib", get_memory_bytes("VmHWM") / (1 << 20));
        return 0;
    }
    return print_usage(argv[0]);
}
