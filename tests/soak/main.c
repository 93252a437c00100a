#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "expected_counters.h"

enum { EXIT_USAGE = 2, REPORT_INTERVAL_SECONDS = 10 };
enum setting { SEED, SECONDS, TASKS, LIFETIMES, THROUGHPUT_PERCENT, TIMEOUT, SETTING_COUNT };

static const char USAGE[] =
    "usage: %s [--seconds N] [--tasks N] [--lifetimes N] [--seed N]\n"
    "          [--throughput-percent N] [--timeout N]\n"
    "Runs pools sequentially until --seconds, --tasks or --lifetimes is reached.\n"
    "  --seed                seed of the first pool, incremented for each (default: the time)\n"
    "  --throughput-percent  share of throughput phases as opposed to mixed phases (default 25)\n"
    "  --timeout             seconds without progress before the watchdog aborts (default 30)\n";

static bool parse_options(int argc, char **argv, uint64_t *settings) {
    static const struct option OPTIONS[] = {
        {"seed", required_argument, NULL, SEED},
        {"seconds", required_argument, NULL, SECONDS},
        {"tasks", required_argument, NULL, TASKS},
        {"lifetimes", required_argument, NULL, LIFETIMES},
        {"timeout", required_argument, NULL, TIMEOUT},
        {"throughput-percent", required_argument, NULL, THROUGHPUT_PERCENT},
        {0},
    };
    for (int setting; (setting = getopt_long(argc, argv, "", OPTIONS, NULL)) != -1;) {
        if (setting >= SETTING_COUNT || !*optarg || optarg[strspn(optarg, "0123456789")])
            return false;
        settings[setting] = strtoull(optarg, NULL, 10);
    }
    return optind == argc && settings[TIMEOUT] && settings[THROUGHPUT_PERCENT] <= 100 &&
           (settings[SECONDS] || settings[TASKS] || settings[LIFETIMES]);
}

static bool has_reached(uint64_t value, uint64_t limit) { return limit && value >= limit; }

static void print_progress(uint64_t seconds, uint64_t lifetime_count) {
    printf("%ju s: %ju tasks, %ju pools, %ju failed thread starts", seconds,
           get_verified_task_count(), lifetime_count, get_failed_start_count());
    print_memory();
    puts("");
}

int main(int argc, char **argv) {
    uint64_t settings[SETTING_COUNT] = {
        [SEED] = (uint64_t)time(NULL), [THROUGHPUT_PERCENT] = 25, [TIMEOUT] = 30};
    if (!parse_options(argc, argv, settings)) {
        fprintf(stderr, USAGE, argv[0]);
        return EXIT_USAGE;
    }
    setvbuf(stdout, NULL, _IONBF, 0);
    printf("soak from seed %ju\n", settings[SEED]);
    install_start_failures();
    start_watchdog((int)settings[TIMEOUT]);

    int64_t start_ns = now_ns();
    uint64_t lifetime_count = 0, seconds = 0, last_report_seconds = 0;
    while (!has_reached(lifetime_count, settings[LIFETIMES]) &&
           !has_reached(seconds, settings[SECONDS]) &&
           !has_reached(get_verified_task_count(), settings[TASKS])) {
        if (seconds >= last_report_seconds + REPORT_INTERVAL_SECONDS)
            print_progress(last_report_seconds = seconds, lifetime_count);
        run_lifetime(settings[SEED] + lifetime_count++, (int)settings[THROUGHPUT_PERCENT]);
        seconds = (uint64_t)((now_ns() - start_ns) / BOBBIN_SECONDS(1));
    }
    print_progress(seconds, lifetime_count);
    print_status_totals();
    printf("%ju passed, 0 failed\n", lifetime_count);
    return EXIT_SUCCESS;
}
