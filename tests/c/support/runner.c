/* The watchdog runs in the parent process, so a test may use signals, fork and exit. */
#include "runner.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "os.h"
#include "test_process.h"

enum { EXIT_SKIPPED = 77, EXIT_USAGE = 2, NAME_SIZE = 256 };

static const char USAGE[] =
    "usage: %s [-j JOBS] [-t SECONDS] [-l] [-v] [-x] [PATTERN...]\n"
    "Runs the tests whose name, FILE.TEST, contains any PATTERN; all of them by default.\n"
    "  -j  concurrent tests (default 1)    -t  timeout for every test\n"
    "  -l  list the tests    -v  print durations    -x  stop at the first failure\n"
    "  -r NAME  run one test in this process, without a timeout\n";

struct job {
    const struct test_case *test; /* NULL while the slot is free */
    intptr_t process;
    int64_t started_ns;
};

static struct test_case *first_test, **last_link = &first_test;
static struct job jobs[MAX_JOBS];
static char current_name[NAME_SIZE];
static int passed_count, failed_count, skipped_count, running_count;
static int job_limit = 1, timeout_override;
static const char *in_process_name;
static bool list_only, verbose, fail_fast;

void test_register(struct test_case *test) {
    *last_link = test;
    last_link = &test->next;
}

/* Bypasses stdio, whose lock another thread may hold, and keeps the line in one write. */
static _Noreturn void exit_with_line(int status, int descriptor, const char *line) {
    _exit(write(descriptor, line, (unsigned)strlen(line)) < 0 ? EXIT_FAILURE : status);
}

void test_fail(const char *file, int line, const char *format, ...) {
    char message[2048], output[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    snprintf(output, sizeof output, "%s:%d: %s: %s\n", file, line, current_name, message);
    exit_with_line(EXIT_FAILURE, STDERR_FILENO, output);
}

void test_skip(const char *reason) {
    char output[1024];
    snprintf(output, sizeof output, "SKIPPED %s: %s\n", current_name, reason);
    exit_with_line(EXIT_SKIPPED, STDOUT_FILENO, output);
}

static const char *format_test_name(const struct test_case *test) {
    const char *last_slash = strrchr(test->file, '/');
    const char *file = last_slash ? last_slash + 1 : test->file;
    snprintf(current_name, NAME_SIZE, "%.*s.%s", (int)strcspn(file, "."), file, test->name);
    return current_name;
}

static bool is_selected(const struct test_case *test, char **patterns) {
    if (!*patterns) return true;
    for (; *patterns; patterns++)
        if (strstr(format_test_name(test), *patterns)) return true;
    return false;
}

static void start_test(const struct test_case *test) {
    struct job *job = jobs;
    while (job->test) job++;
    fflush(NULL);
    *job = (struct job){test, start_test_process(test, format_test_name(test)), now_ns()};
    running_count++;
}

static void reap_job(struct job *job) {
    int timeout_seconds = timeout_override ? timeout_override : job->test->watchdog_seconds;
    double elapsed_seconds = (double)(now_ns() - job->started_ns) / 1e9;
    const char *name = format_test_name(job->test);
    struct exit_result result;
    if (!try_reap_process(job->process, &result)) {
        if (elapsed_seconds < timeout_seconds) return;
        kill_process(job->process);
        printf("FAILED %s: timed out after %d s\n", name, timeout_seconds);
        failed_count++;
    } else if (result.crash_description) {
        printf("FAILED %s: %s\n", name, result.crash_description);
        failed_count++;
    } else if (result.status == EXIT_SKIPPED) {
        skipped_count++;
    } else if (result.status != EXIT_SUCCESS) {
        printf("FAILED %s: exit status %d\n", name, result.status);
        failed_count++;
    } else {
        if (verbose) printf("%7.3f s  %s\n", elapsed_seconds, name);
        passed_count++;
    }
    job->test = NULL;
    running_count--;
}

static void reap_until_at_most(int count) {
    while (running_count > count) {
        wait_for_any_exit();
        for (struct job *job = jobs; job < jobs + job_limit; job++)
            if (job->test) reap_job(job);
    }
}

static bool parse_options(int argc, char **argv) {
    for (int option; (option = getopt(argc, argv, "j:t:r:lvx")) != -1;) {
        switch (option) {
        case 'j': job_limit = atoi(optarg); break;
        case 't': timeout_override = atoi(optarg); break;
        case 'r': in_process_name = optarg; break;
        case 'l': list_only = true; break;
        case 'v': verbose = true; break;
        case 'x': fail_fast = true; break;
        default: return false;
        }
    }
    return job_limit >= 1 && job_limit <= MAX_JOBS && timeout_override >= 0;
}

static int run_in_process(const char *name) {
    for (struct test_case *test = first_test; test; test = test->next) {
        if (strcmp(format_test_name(test), name) != 0) continue;
        test->run();
        return EXIT_SUCCESS;
    }
    fprintf(stderr, "no test is named %s\n", name);
    return EXIT_USAGE;
}

int main(int argc, char **argv) {
    init_test_processes();
    if (!parse_options(argc, argv)) {
        fprintf(stderr, USAGE, argv[0]);
        return EXIT_USAGE;
    }
    if (in_process_name) return run_in_process(in_process_name);

    int selected_count = 0;
    for (struct test_case *test = first_test; test; test = test->next) {
        if (!is_selected(test, argv + optind)) continue;
        selected_count++;
        reap_until_at_most(job_limit - 1);
        if (fail_fast && failed_count) break;
        if (list_only) puts(format_test_name(test));
        else start_test(test);
    }
    reap_until_at_most(0);

    if (!selected_count) {
        fprintf(stderr, "%s: no test name matches\n", argv[0]);
        return EXIT_USAGE;
    }
    if (skipped_count) printf("%d skipped\n", skipped_count);
    if (!list_only) printf("%d passed, %d failed\n", passed_count, failed_count);
    return failed_count ? EXIT_FAILURE : EXIT_SUCCESS;
}
