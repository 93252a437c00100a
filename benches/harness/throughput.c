/* Producers submit fire-and-forget tasks at full speed. Timing stops when all have completed. */
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

#include "harness.h"

enum {
    DEADLINE_CHECK_INTERVAL = 64, /* submits between clock reads */
    SAMPLE_INTERVAL = 7, /* prime, so that samples do not alias with a queue's segment size */
    MAX_SAMPLES = 1 << 16,
};

struct producer {
    pthread_t thread;
    size_t begin, end; /* the producer decreases `end` at the deadline */
    int64_t *samples;
    size_t sample_count;
};

static struct {
    _Alignas(128) task_fn task;
    void (*submit)(struct producer *producer, size_t begin, size_t end);
    size_t producer_count, stride, copy_size, step_count;
    struct producer *producers;
    int32_t option;
    int64_t deadline_ns;
    pthread_barrier_t ready_barrier, start_barrier;
} config;

static void run_even_task(void *index) {
    burn_cpu((size_t)index, config.step_count);
    count_task(index);
}

/* One task in 16 takes 17 times as long as the rest, and the mean stays the same. */
static void run_uneven_task(void *index) {
    burn_cpu((size_t)index, config.step_count * ((size_t)index % 16 == 5 ? 17 : 1) / 2);
    count_task(index);
}

static void run_copied_task(void *data) {
    const size_t *words = data;
    /* A truncated copy corrupts the index, which fails the checksum. */
    count_task((void *)(words[0] + words[config.copy_size / sizeof *words - 1] - config.copy_size));
}

static void submit_plain(struct producer *producer, size_t begin, size_t end) {
    (void)producer;
    for (size_t i = begin; i < end; i++) pool_execute(config.task, (void *)i);
}

static void submit_sampled(struct producer *producer, size_t begin, size_t end) {
    for (size_t i = begin; i < end; i++) {
        int is_sampled = i % SAMPLE_INTERVAL == 0 && producer->sample_count < MAX_SAMPLES;
        int64_t start_ns = is_sampled ? get_time_ns() : 0;
        pool_execute(config.task, (void *)i);
        if (is_sampled) producer->samples[producer->sample_count++] = get_time_ns() - start_ns;
    }
}

static void submit_with_priority(struct producer *producer, size_t begin, size_t end) {
    (void)producer;
    for (size_t i = begin; i < end; i++)
        pool_execute_with_priority(config.task, (void *)i, (int32_t)(i % 3) - 1);
}

static void submit_with_option(struct producer *producer, size_t begin, size_t end) {
    (void)producer;
    for (size_t i = begin; i < end; i++)
        pool_execute_with_option(config.task, (void *)i, config.option);
}

static void submit_copied(struct producer *producer, size_t begin, size_t end) {
    (void)producer;
    size_t words[DEADLINE_CHECK_INTERVAL][LARGE_COPY / sizeof(size_t)] = {{0}};
    for (size_t i = begin; i < end; i++) {
        words[i - begin][0] = i;
        words[i - begin][config.copy_size / sizeof(size_t) - 1] = config.copy_size;
    }
    for (size_t i = begin; i < end; i++)
        pool_execute_copy(run_copied_task, words[i - begin], config.copy_size);
}

static void submit_batch(struct producer *producer, size_t begin, size_t end) {
    (void)producer;
    void *args[end - begin];
    for (size_t i = begin; i < end; i++) args[i - begin] = (void *)i;
    pool_execute_batch(config.task, args, end - begin);
}

static void submit_range(struct producer *producer) {
    size_t next = producer->begin;
    while (next < producer->end) {
        size_t chunk_end =
            next + config.stride < producer->end ? next + config.stride : producer->end;
        config.submit(producer, next, chunk_end);
        next = chunk_end;
        if (get_time_ns() > config.deadline_ns) producer->end = next;
    }
}

static void *run_producer(void *producer) {
    pthread_barrier_wait(&config.ready_barrier);
    pthread_barrier_wait(&config.start_barrier);
    submit_range(producer);
    return NULL;
}

/* The calling thread is producer 0. */
static struct pass run_throughput_pass(size_t count, int64_t deadline_ns) {
    config.deadline_ns = deadline_ns;
    for (size_t i = 0; i < config.producer_count; i++) {
        struct producer *producer = &config.producers[i];
        producer->begin = count * i / config.producer_count;
        producer->end = count * (i + 1) / config.producer_count;
        if (i > 0 && pthread_create(&producer->thread, NULL, run_producer, producer) != 0)
            fail("cannot start producer %zu", i);
    }
    pthread_barrier_wait(&config.ready_barrier);
    int64_t start_ns = get_time_ns();
    pthread_barrier_wait(&config.start_barrier);
    submit_range(&config.producers[0]);
    size_t submitted = 0;
    for (size_t i = 0; i < config.producer_count; i++) {
        struct producer *producer = &config.producers[i];
        if (i > 0) pthread_join(producer->thread, NULL);
        expect_range(producer->begin, producer->end);
        submitted += producer->end - producer->begin;
    }
    wait_for_expected_tasks(start_ns);
    return (struct pass){submitted, get_time_ns() - start_ns};
}

static void load_config(void) {
    size_t batch_size = (size_t)get_setting("batch");
    config.copy_size = (size_t)get_setting("copy");
    if (config.copy_size && config.copy_size != OWNING_COPY && config.copy_size != SMALL_COPY &&
        config.copy_size != LARGE_COPY)
        fail("copy must be %d, %d or %d", OWNING_COPY, SMALL_COPY, LARGE_COPY);
    if (get_setting("ideal_ms") && (!get_setting("work_ns") || config.copy_size ||
                                    get_setting("hooks") || get_setting("option")))
        fail("ideal_ms requires work_ns, and excludes copy, hooks and option");
    if (batch_size > 65536) fail("batch must be at most 65536");
    if (batch_size && get_setting("producers") > 1) fail("batch requires producers=1");
    if (get_setting("option") > DELAY) fail("option must be at most %d", DELAY);
    config.option = (int32_t)get_setting("option");
    min_timer_delay_ns = MILLISECOND;
    if (!!batch_size + !!config.copy_size + !!config.option + !!get_setting("priorities") +
            !!get_setting("sample_submits") >
        1)
        fail("batch, copy, option, priorities and sample_submits are mutually exclusive");
    config.submit = batch_size                   ? submit_batch
                  : config.copy_size             ? submit_copied
                  : config.option           ? submit_with_option
                  : get_setting("priorities") ? submit_with_priority
                  : get_setting("sample_submits")       ? submit_sampled
                                          : submit_plain;
    config.stride = batch_size ? batch_size : DEADLINE_CHECK_INTERVAL;
    config.step_count = calibrate_step_count(get_setting("work_ns"));
    config.task = !config.step_count      ? count_task
                  : get_setting("uneven") ? run_uneven_task
                                          : run_even_task;
    config.producer_count = (size_t)get_setting("producers");
    config.producers = allocate_array(config.producer_count, sizeof *config.producers);
    int64_t *samples = allocate_array(config.producer_count * MAX_SAMPLES, sizeof *samples);
    for (size_t i = 0; i < config.producer_count; i++)
        config.producers[i].samples = samples + i * MAX_SAMPLES;
    pthread_barrier_init(&config.ready_barrier, NULL, (unsigned)config.producer_count);
    pthread_barrier_init(&config.start_barrier, NULL, (unsigned)config.producer_count);
}

static double get_submit_p999_ns(void) {
    int64_t *samples = config.producers[0].samples;
    size_t count = 0;
    for (size_t i = 0; i < config.producer_count; i++)
        for (size_t j = 0; j < config.producers[i].sample_count; j++)
            samples[count++] = config.producers[i].samples[j];
    return get_quantile(samples, count, 0.999);
}

static double measure_ideal_ns(void) {
    cpu_set_t cpus;
    sched_getaffinity(0, sizeof cpus, &cpus);
    int64_t thread_count =
        CPU_COUNT(&cpus) < get_setting("workers") ? CPU_COUNT(&cpus) : get_setting("workers");
    int64_t count = 1 + get_setting("ideal_ms") * MILLISECOND / get_setting("work_ns");
    return measure_without_pool(config.task, (size_t)count, (size_t)thread_count);
}

void run_throughput(void) {
    load_config();
    /* Measured before and after, because the CPU's speed drifts. */
    double ideal_before_ns = get_setting("ideal_ms") ? measure_ideal_ns() : 0;
    open_pool((get_setting("capacity") ? BOUNDED : 0) | (get_setting("hand_off") ? HAND_OFF : 0) |
                  (get_setting("priorities") ? PRIORITIES : 0) |
                  (get_setting("hooks") ? HOOKS : 0) |
                  (get_setting("measure_latency") ? MEASURE_LATENCY : 0) |
                  (get_setting("trace") ? TRACING : 0) |
                  (get_setting("caller_runs") ? CALLER_RUNS : 0),
              0);
    warm_up(run_throughput_pass);
    for (size_t i = 0; i < config.producer_count; i++) config.producers[i].sample_count = 0;
    double elapsed_ns = measure_ns_per_item(run_throughput_pass);
    pool_close();
    if (get_setting("hooks") || config.option == DONE_CALLBACK) check_hooks();
    report_metric("ns", elapsed_ns);
    if (get_setting("ideal_ms"))
        report_metric("overhead_ns", elapsed_ns - (ideal_before_ns + measure_ideal_ns()) / 2);
    if (get_setting("sample_submits")) report_metric("submit_p999_ns", get_submit_p999_ns());
}
