/* Draws one panel per pool: a timeline row for each worker, above a plot of the thread count. */
#include "trace.h"

enum {
    WIDTH = 900,
    HEIGHT = 384,
    PANEL_WIDTH = WIDTH / 2,
    MARGIN = 16,
    PLOT_LEFT = 76,
    PLOT_WIDTH = 326,
    PLOT_RIGHT = PLOT_LEFT + PLOT_WIDTH,
    ROWS_TOP = 84,
    ROW_PITCH = 21,
    ROW_HEIGHT = 14,
    SIZE_BASELINE = 316,
    THREAD_HEIGHT = 14,
    TICK_INTERVAL_MS = 500,
};

static const char STYLE[] =
    "text{font:12px Helvetica,Arial,sans-serif;fill:#57606a}"
    ".title{font-size:15px;font-weight:bold}.subtitle{font-size:13px;fill:#24292f}"
    ".end{text-anchor:end}.middle{text-anchor:middle}"
    ".title,.result{fill:currentColor}.result{font-size:18px;font-weight:bold}"
    ".lifetime{fill:#e4e8ec}.task{fill:currentColor;stroke:#fff;stroke-width:.6}.grid{stroke:#e4e8ec}"
    ".size{fill:none;stroke:currentColor;stroke-width:2.5}";

static double time_to_x(double ms) { return PLOT_LEFT + ms * PLOT_WIDTH / END_MS; }

static int thread_count_to_y(int threads) { return SIZE_BASELINE - threads * THREAD_HEIGHT; }

static int worker_to_y(int worker) { return ROWS_TOP + worker * ROW_PITCH; }

#define TEXT(svg, class, x, y, format, ...)                                                        \
    fprintf(svg, "<text class=\"%s\" x=\"%.0f\" y=\"%d\">" format "</text>\n", class, (double)(x), \
            y, __VA_ARGS__)

static void draw_bar(FILE *svg, const char *class, int worker, struct span span) {
    fprintf(svg, "<rect class=\"%s\" x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"%d\"/>\n", class,
            time_to_x(span.start_ms), worker_to_y(worker),
            time_to_x(span.end_ms) - time_to_x(span.start_ms), ROW_HEIGHT);
}

static void draw_worker_rows(FILE *svg, const struct trace *trace) {
    TEXT(svg, "middle", time_to_x(BURST_START_MS + BURST_TASK_MS), ROWS_TOP - 8, "%s", "burst");
    TEXT(svg, "middle", time_to_x((LOW_RATE_START_MS + END_MS) / 2.0), ROWS_TOP - 8,
         "low rate: one task every %d ms", LOW_RATE_INTERVAL_MS);
    TEXT(svg, "middle", PLOT_RIGHT + 18, ROWS_TOP - 8, "%s", "tasks");
    for (int worker = 0; worker < MAX_THREADS; worker++) {
        int baseline = worker_to_y(worker) + ROW_HEIGHT - 3;
        TEXT(svg, "", MARGIN, baseline, "worker %d", worker);
        TEXT(svg, "end", PLOT_RIGHT + 24, baseline, "%d", trace->workers[worker].completed);
        draw_bar(svg, "lifetime", worker, trace->workers[worker].lifetime);
    }
    for (int task = 0; task < TASK_COUNT; task++)
        draw_bar(svg, "task", trace->tasks[task].worker, trace->tasks[task].run);
}

static void draw_thread_count(FILE *svg, const struct trace *trace) {
    TEXT(svg, "", MARGIN, thread_count_to_y(MAX_THREADS / 2) + 4, "%s", "threads");
    for (int threads = 0; threads <= MAX_THREADS; threads += 2) {
        fprintf(svg, "<path class=\"grid\" d=\"M%d %dH%d\"/>\n", PLOT_LEFT,
                thread_count_to_y(threads), PLOT_RIGHT);
        TEXT(svg, "end", PLOT_LEFT - 6, thread_count_to_y(threads) + 4, "%d", threads);
    }
    for (int ms = 0; ms <= END_MS; ms += TICK_INTERVAL_MS)
        TEXT(svg, "middle", time_to_x(ms), SIZE_BASELINE + 18, "%g s", ms / 1000.0);

    int threads = trace->sizes[0].threads;
    fprintf(svg, "<path class=\"size\" d=\"M%d %d", PLOT_LEFT, thread_count_to_y(threads));
    for (const struct size_sample *sample = trace->sizes; sample < trace->sizes + SAMPLE_COUNT;
         sample++) {
        if (sample->threads == threads) continue;
        threads = sample->threads;
        fprintf(svg, "H%.1fV%d", time_to_x(sample->time_ms), thread_count_to_y(threads));
    }
    fprintf(svg, "H%d\"/>\n", PLOT_RIGHT);
    TEXT(svg, "result end", PLOT_RIGHT + 24, thread_count_to_y(threads) + 6, "%d", threads);
}

void draw_chart(FILE *svg, const struct trace traces[2]) {
    fprintf(
        svg,
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\">\n"
        "<title>Which worker ran each task, and the pool's size, under each wake order</title>\n"
        "<style>%s</style>\n<rect width=\"100%%\" height=\"100%%\" rx=\"6\" fill=\"#fff\"/>\n",
        WIDTH, HEIGHT, WIDTH, HEIGHT, STYLE);
    for (int i = 0; i < 2; i++) {
        fprintf(svg, "<g transform=\"translate(%d)\" color=\"%s\">\n", i * PANEL_WIDTH,
                traces[i].colour);
        TEXT(svg, "title", MARGIN, 28, "%s", traces[i].title);
        TEXT(svg, "subtitle", MARGIN, 48, "%s", traces[i].subtitle);
        draw_worker_rows(svg, &traces[i]);
        draw_thread_count(svg, &traces[i]);
        fputs("</g>\n", svg);
    }
    TEXT(svg, "middle", WIDTH / 2, HEIGHT - MARGIN,
         "Both pools: core %d, max %d, queue %d, keep-alive %g s. "
         "Colour is a running task, and grey an idle worker.",
         CORE_THREADS, MAX_THREADS, QUEUE_CAPACITY, KEEP_ALIVE_MS / 1000.0);
    fputs("</svg>\n", svg);
}
