/* Submits the same burst and the same low-rate load to one pool per wake order, and charts their
 * statistics.
 *
 *     wake_order CHART.svg */
#include <bobbin.h>

#include <err.h>
#include <pthread.h>
#include <time.h>

#include "trace.h"

static struct trace traces[2] = {
    {.title = "BOBBIN_WAKE_FIFO, as in Java",
     .subtitle = "Tasks are assigned round-robin, so no worker reaches its keep-alive.",
     .colour = "#c2571a"},
    {.title = "BOBBIN_WAKE_LIFO, the default",
     .subtitle = "One worker runs the low-rate tasks, and excess workers time out.",
     .colour = "#1769aa"},
};

static bobbin_pool *pools[2];
static struct timespec origin;
/* Held while the burst is submitted, so that no task finishes before the last is queued. */
static pthread_mutex_t burst_lock = PTHREAD_MUTEX_INITIALIZER;

static void check_status(bobbin_status status) {
    if (status != BOBBIN_OK) errx(1, "%s: %s", bobbin_status_name(status), bobbin_last_error());
}

static double get_elapsed_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)(now.tv_sec - origin.tv_sec) * 1e3 +
           (double)(now.tv_nsec - origin.tv_nsec) / 1e6;
}

static void simulate_work(struct task_record *record, int duration_ms) {
    record->worker = bobbin_worker_index();
    record->run.start_ms = get_elapsed_ms();
    bobbin_sleep(BOBBIN_MS(duration_ms));
    record->run.end_ms = get_elapsed_ms();
}

static void run_burst_task(void *record) {
    pthread_mutex_lock(&burst_lock);
    pthread_mutex_unlock(&burst_lock);
    simulate_work(record, BURST_TASK_MS);
}

static void run_low_rate_task(void *record) { simulate_work(record, LOW_RATE_TASK_MS); }

static bobbin_pool *create_pool(int32_t wake_order) {
    bobbin_config config;
    bobbin_config_init(&config, sizeof config);
    config.core_threads = CORE_THREADS;
    config.max_threads = MAX_THREADS;
    config.queue_capacity = QUEUE_CAPACITY;
    config.keep_alive_ns = BOBBIN_MS(KEEP_ALIVE_MS);
    config.rejection = BOBBIN_REJECT_BLOCK;
    config.wake_order = wake_order;
    bobbin_pool *pool;
    check_status(bobbin_pool_new(&config, &pool));
    return pool;
}

static void submit_to_both(bobbin_task_fn task, int task_index) {
    for (int i = 0; i < 2; i++)
        check_status(bobbin_execute(pools[i], task, &traces[i].tasks[task_index]));
}

static void take_sample(bobbin_pool *pool, struct trace *trace, int sample) {
    double now_ms = get_elapsed_ms();
    bobbin_stats stats;
    check_status(bobbin_pool_stats(pool, &stats, sizeof stats));
    trace->sizes[sample] = (struct size_sample){now_ms, (int)stats.threads};

    bobbin_worker_info workers[MAX_THREADS];
    size_t count;
    check_status(bobbin_pool_workers(pool, workers, sizeof *workers, MAX_THREADS, &count));
    for (size_t i = 0; i < count && i < MAX_THREADS; i++) {
        if (workers[i].index >= MAX_THREADS) continue;
        struct worker_record *record = &trace->workers[workers[i].index];
        if (record->lifetime.end_ms == 0) record->lifetime.start_ms = now_ms;
        record->lifetime.end_ms = now_ms;
        record->completed = (int)workers[i].completed;
    }
}

static void run_experiment(void) {
    clock_gettime(CLOCK_MONOTONIC, &origin);
    for (int sample = 0, submitted = 0; sample < SAMPLE_COUNT; sample++) {
        int due_ms = sample * SAMPLE_INTERVAL_MS;
        bobbin_sleep(BOBBIN_MS(due_ms - get_elapsed_ms()));
        if (due_ms == BURST_START_MS) {
            pthread_mutex_lock(&burst_lock);
            while (submitted < BURST_TASK_COUNT) submit_to_both(run_burst_task, submitted++);
            pthread_mutex_unlock(&burst_lock);
        }
        if (due_ms >= LOW_RATE_START_MS && (due_ms - LOW_RATE_START_MS) % LOW_RATE_INTERVAL_MS == 0)
            submit_to_both(run_low_rate_task, submitted++);
        for (int i = 0; i < 2; i++) take_sample(pools[i], &traces[i], sample);
    }
}

int main(int argc, char **argv) {
    if (argc != 2) errx(2, "usage: wake_order CHART.svg");
    FILE *svg = fopen(argv[1], "w");
    if (!svg) err(1, "%s", argv[1]);

    pools[0] = create_pool(BOBBIN_WAKE_FIFO);
    pools[1] = create_pool(BOBBIN_WAKE_LIFO);
    run_experiment();
    for (int i = 0; i < 2; i++) {
        bobbin_pool_free(pools[i]);
        printf("%s: %d threads remain\n", traces[i].title,
               traces[i].sizes[SAMPLE_COUNT - 1].threads);
    }

    draw_chart(svg, traces);
    if (fclose(svg) != 0) err(1, "%s", argv[1]);
    return 0;
}
