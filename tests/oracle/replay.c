/* Replays on bobbin each step of the trace that Oracle.java prints, and stops at the first
 * quiescent state in which the two pools differ. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "harness.h"
#include "quiescence.h"

enum {
    MAX_TASKS = 256,
    MAX_OPERANDS = 9,
    LINE_SIZE = 1024,
    EXIT_MISMATCH = 1,
    EXIT_CHECK_FAILED = 2
};

/* Same values as in Task.java. */
enum task_state {
    QUEUED = 'q',
    RUNNING = 'R',
    DONE = '.',
    INTERRUPTED = 'i',
    RAN_IN_CALLER = 'c',
    EXITED = 'x',
    REJECTED = '-',
    DISCARDED = 'd',
    CANCELLED = 'n',
};

/* In the order of Scenario.Policy. */
static const int32_t POLICIES[] = {BOBBIN_REJECT_ABORT, BOBBIN_REJECT_CALLER_RUNS,
                                   BOBBIN_REJECT_DISCARD, BOBBIN_REJECT_DISCARD_OLDEST};

struct task {
    struct latch latch;
    bobbin_future *future;
    bool exits_thread;
    char state, worker;
};

/* Workers write these fields only between a step and the following quiescent state. */
static struct {
    int64_t seed;
    bobbin_pool *pool;
    struct task tasks[MAX_TASKS];
    int task_count;
    atomic_int threads_started, termination_count;
    bool factory_declines;
    char cancel_order[LINE_SIZE / 2];
} scenario;

static _Thread_local char worker_letter;
static char *history;
static size_t history_size;
static FILE *history_stream;
/* The setting that deliberately differs from Java's, to verify that the comparison can fail. */
static const char *injected_difference = "none";

static void print_history(void) {
    if (!history_stream) return;
    fflush(history_stream);
    fputs(history, stdout);
}

void test_fail(const char *file, int line, const char *format, ...) {
    print_history();
    printf("%s:%d: scenario %jd: ", file, line, (intmax_t)scenario.seed);
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    puts("");
    exit(EXIT_CHECK_FAILED);
}

static void run_task(void *arg) {
    struct task *task = arg;
    if (!worker_letter) {
        task->state = RAN_IN_CALLER;
        return;
    }
    CHECK_EQ(task->state, QUEUED);
    task->worker = worker_letter;
    task->state = RUNNING;
    latch_wait(&task->latch);
    if (task->exits_thread) {
        task->state = EXITED;
        pthread_exit(NULL);
    }
    task->state = bobbin_interrupted() ? INTERRUPTED : DONE;
}

static void record_unrun(void *context, bobbin_task_fn fn, void *arg, bobbin_status final_status) {
    (void)context, (void)fn;
    struct task *task = arg;
    CHECK_EQ(task->state, QUEUED);
    CHECK(final_status == BOBBIN_ERR_DISCARDED || final_status == BOBBIN_ERR_CANCELLED);
    task->state = final_status == BOBBIN_ERR_DISCARDED ? DISCARDED : CANCELLED;
    size_t length = strlen(scenario.cancel_order);
    snprintf(scenario.cancel_order + length, sizeof scenario.cancel_order - length, ",%td",
             task - scenario.tasks);
}

static void *assign_worker_letter(void *context, int32_t index) {
    (void)context, (void)index;
    worker_letter = (char)('a' + scenario.threads_started++ % 26);
    return NULL;
}

static void count_termination(void *context) {
    (void)context;
    scenario.termination_count++;
}

static int32_t start_or_decline(void *context, bobbin_task_fn run, void *worker) {
    (void)context;
    return scenario.factory_declines ? 1 : pthread_detach(start_thread(run, worker));
}

static const char *format_status(bobbin_status status) {
    switch (status) {
    case BOBBIN_OK: return "ok";
    case BOBBIN_ERR_INVALID: return "invalid";
    case BOBBIN_ERR_FULL: return "full";
    case BOBBIN_ERR_SHUTDOWN: return "shutdown";
    case BOBBIN_ERR_STARTED: return "started";
    default: return bobbin_status_name(status);
    }
}

static bool equals(const char *text, const char *expected) { return strcmp(text, expected) == 0; }

static void end_scenario(void) {
    if (!scenario.pool) return;
    verify_and_free_pool(scenario.pool);
    for (int i = 0; i < scenario.task_count; i++) bobbin_future_free(scenario.tasks[i].future);
    memset(&scenario, 0, sizeof scenario);
    fclose(history_stream);
    free(history);
}

static bobbin_status begin_scenario(const intmax_t *operands) {
    end_scenario();
    history_stream = open_memstream(&history, &history_size);
    scenario.seed = operands[0];
    size_t capacity = operands[3] < 0
                          ? BOBBIN_UNBOUNDED
                          : (size_t)operands[3] + equals(injected_difference, "capacity");
    bobbin_config config = make_sized_config((int32_t)operands[1], (int32_t)operands[2], capacity);
    config.keep_alive_ns = operands[4];
    config.allow_core_timeout = operands[5] && !equals(injected_difference, "timeout");
    config.rejection = POLICIES[operands[6]];
    config.wake_order =
        operands[7] && !equals(injected_difference, "wake") ? BOBBIN_WAKE_FIFO : BOBBIN_WAKE_LIFO;
    config.growth =
        equals(injected_difference, "growth") ? BOBBIN_GROW_AUTO : BOBBIN_GROW_QUEUE_FIRST;
    config.thread_factory = operands[8] ? start_or_decline : NULL;
    config.on_thread_start = assign_worker_letter;
    config.on_unrun = record_unrun;
    config.on_terminated = count_termination;
    return bobbin_pool_new(&config, &scenario.pool);
}

static bobbin_status submit_task(struct task *task, bool has_future, bool is_open,
                                 bool factory_declines) {
    scenario.task_count++;
    task->state = QUEUED;
    task->worker = '-';
    if (is_open) latch_open(&task->latch);
    scenario.factory_declines = factory_declines;
    bobbin_status status;
    if (has_future) status = bobbin_submit(scenario.pool, run_task, task, NULL, &task->future);
    else if (scenario.task_count % 4 == 0)
        status = bobbin_execute_batch(scenario.pool, run_task, (void *[]){task}, 1, NULL);
    else status = bobbin_execute(scenario.pool, run_task, task);
    if (status != BOBBIN_OK) task->state = REJECTED;
    return status;
}

static bobbin_status release_task(struct task *task, bool exits_thread) {
    task->exits_thread = exits_thread;
    latch_open(&task->latch);
    return BOBBIN_OK;
}

static const char *shutdown_now(void) {
    static char result[LINE_SIZE];
    size_t unrun_count;
    scenario.cancel_order[0] = '\0';
    CHECK_OK(bobbin_pool_shutdown_now(scenario.pool, &unrun_count));
    snprintf(result, sizeof result, "unrun:%zu%s", unrun_count, scenario.cancel_order);
    return result;
}

static bobbin_status change_setting(const char *setting, intmax_t value) {
    bobbin_config config = get_config(scenario.pool);
    if (equals(setting, "core")) config.core_threads = (int32_t)value;
    else if (equals(setting, "max")) config.max_threads = (int32_t)value;
    else if (equals(setting, "keep_alive")) config.keep_alive_ns = value;
    else if (equals(setting, "core_timeout")) config.allow_core_timeout = (int32_t)value;
    else if (equals(setting, "policy")) config.rejection = POLICIES[value];
    else FAIL("the trace has an unknown step, %s", setting);
    return bobbin_pool_reconfigure(scenario.pool, &config);
}

static struct task *get_task(intmax_t index) {
    CHECK(index >= 0 && index < MAX_TASKS);
    return &scenario.tasks[index];
}

static const char *run_step(const char *operation, const intmax_t *operands) {
    if (equals(operation, "pool")) return format_status(begin_scenario(operands));
    if (equals(operation, "submit"))
        return format_status(
            submit_task(get_task(operands[0]), operands[1], operands[2], operands[3]));
    if (equals(operation, "release"))
        return format_status(release_task(get_task(operands[0]), operands[1]));
    if (equals(operation, "cancel"))
        return format_status(bobbin_future_cancel(get_task(operands[0])->future, 0));
    if (equals(operation, "prestart")) return format_status(bobbin_pool_prestart(scenario.pool));
    if (equals(operation, "shutdown")) return format_status(bobbin_pool_shutdown(scenario.pool));
    if (equals(operation, "shutdown_now")) return shutdown_now();
    return format_status(change_setting(operation, operands[0]));
}

static const char *get_state_name(int32_t state) {
    if (state == BOBBIN_STATE_RUNNING) return "open";
    return state == BOBBIN_STATE_TERMINATED ? "terminated" : "closed";
}

/* Mirrors Scenario.printStep. */
static void format_observed_state(char *buffer, size_t size, const char *result) {
    char task_states[MAX_TASKS + 1] = "", workers[MAX_TASKS + 1] = "";
    for (int i = 0; i < scenario.task_count; i++) {
        task_states[i] = scenario.tasks[i].state;
        workers[i] = scenario.tasks[i].worker;
    }
    bobbin_stats stats = get_stats(scenario.pool);
    CHECK_EQ(stats.threads_started, scenario.threads_started);
    snprintf(
        buffer, size,
        "%s state=%s core=%d max=%d threads=%d largest=%d started=%d active=%ju queued=%ju "
        "ran=%ju rejected=%ju discarded=%ju cancelled=%ju terminations=%d tasks=%s workers=%s\n",
        result, get_state_name(stats.state), stats.core_threads, stats.max_threads, stats.threads,
        stats.largest, scenario.threads_started, (uintmax_t)stats.active, (uintmax_t)stats.queued,
        stats.completed + stats.failed + stats.interrupted, stats.rejected, stats.discarded,
        stats.cancelled, scenario.termination_count, task_states, workers);
}

static bool lines_match(const char *java, const char *bobbin) {
    for (; *java && *bobbin; java++, bobbin++)
        if (*java != *bobbin && *java != '?') return false;
    return *java == *bobbin;
}

/* Returns false after printing a difference. */
static bool replay_line(const char *line) {
    const char *java = strstr(line, " => ");
    if (!java) FAIL("the trace has a malformed line: %s", line);
    java += strlen(" => ");
    char operation[32], *cursor = strchr(line, ' ');
    snprintf(operation, sizeof operation, "%.*s", (int)(cursor - line), line);
    intmax_t operands[MAX_OPERANDS];
    for (int i = 0; i < MAX_OPERANDS; i++) operands[i] = strtoimax(cursor, &cursor, 10);

    const char *result = run_step(operation, operands);
    fputs(line, history_stream);
    wait_for_quiescence();
    scenario.factory_declines = false;
    char bobbin[2 * LINE_SIZE];
    format_observed_state(bobbin, sizeof bobbin, result);
    if (lines_match(java, bobbin)) return true;
    print_history();
    printf("Scenario %jd differs after its last step:\n  java:   %s  bobbin: %s",
           (intmax_t)scenario.seed, java, bobbin);
    return false;
}

int main(int argc, char **argv) {
    if (argc > 1) injected_difference = argv[1];
    int scenario_count = 0, step_count = 0;
    char line[LINE_SIZE] = "";
    while (fgets(line, sizeof line, stdin) && !equals(line, "end\n")) {
        if (!replay_line(line)) {
            printf("%d passed, 1 failed\n", scenario_count - 1);
            return EXIT_MISMATCH;
        }
        scenario_count += strncmp(line, "pool ", strlen("pool ")) == 0;
        step_count++;
    }
    if (!equals(line, "end\n") || !scenario_count) FAIL("the trace is empty or truncated");
    end_scenario();
    printf("bobbin matches the JDK in %d quiescent states\n%d passed, 0 failed\n", step_count,
           scenario_count);
    return EXIT_SUCCESS;
}
