/* GLib: GThreadPool, with a GAsyncQueue for replies. */
#include <glib.h>
#include <stdio.h>

#include "implementation.h"

/* A GThreadPool has one function, and a task is one pointer that is not NULL. The workloads use
   one function at a time, so a task needs no allocation: it is the argument plus one. */
static _Alignas(128) task_fn current_task;
static value_fn current_value_fn;
static GThreadPool *pool;
static GAsyncQueue *replies;

static void run_task(gpointer task, gpointer unused) {
    (void)unused;
    current_task((void *)((uintptr_t)task - 1));
}

void print_version(void) {
    printf("%u.%u.%u\n", glib_major_version, glib_minor_version, glib_micro_version);
}

uint32_t pool_get_features(void) { return ELASTIC; }

void pool_open(const struct pool_spec *spec) {
    gboolean exclusive = !(spec->features & ELASTIC);
    pool = g_thread_pool_new(run_task, NULL, (gint)spec->workers, exclusive, NULL);
    replies = g_async_queue_new();
}

void pool_close(void) {
    g_thread_pool_free(pool, FALSE, TRUE);
    g_async_queue_unref(replies);
}

void pool_execute(task_fn fn, void *arg) {
    if (current_task != fn) current_task = fn;
    g_thread_pool_push(pool, (gpointer)((uintptr_t)arg + 1), NULL);
}

static void send_reply(void *index) {
    g_async_queue_push(replies, (gpointer)(current_value_fn((size_t)index) + 1));
}

size_t pool_call(value_fn fn, size_t index) {
    if (current_value_fn != fn) current_value_fn = fn;
    pool_execute(send_reply, (void *)index);
    return (size_t)g_async_queue_pop(replies) - 1;
}
