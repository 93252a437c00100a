/* The experiment's parameters and recorded data. Times are in milliseconds. */
#ifndef TRACE_H
#define TRACE_H

#include <stdio.h>

enum {
    CORE_THREADS = 2,
    MAX_THREADS = 6,
    QUEUE_CAPACITY = 4,
    KEEP_ALIVE_MS = 1000,

    BURST_START_MS = 50,
    BURST_TASK_COUNT = MAX_THREADS + QUEUE_CAPACITY,
    BURST_TASK_MS = 80,
    LOW_RATE_START_MS = 300,
    LOW_RATE_INTERVAL_MS = 75,
    LOW_RATE_TASK_MS = 25,
    LOW_RATE_TASK_COUNT = 23,
    TASK_COUNT = BURST_TASK_COUNT + LOW_RATE_TASK_COUNT,

    END_MS = LOW_RATE_START_MS + LOW_RATE_TASK_COUNT * LOW_RATE_INTERVAL_MS,
    SAMPLE_INTERVAL_MS = 5,
    SAMPLE_COUNT = END_MS / SAMPLE_INTERVAL_MS,
};

struct span {
    double start_ms, end_ms;
};

struct task_record {
    int worker;
    struct span run;
};

struct worker_record {
    struct span lifetime;
    int completed;
};

struct size_sample {
    double time_ms;
    int threads;
};

struct trace {
    const char *title, *subtitle, *colour;
    struct task_record tasks[TASK_COUNT];
    struct worker_record workers[MAX_THREADS];
    struct size_sample sizes[SAMPLE_COUNT];
};

void draw_chart(FILE *svg, const struct trace traces[2]);

#endif
