/* The textbook pool: an unbounded FIFO queue under one mutex, and one condition variable that is
   signalled for every task. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "implementation.h"

struct task {
    task_fn fn;
    void *arg;
    struct task *next;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_task = PTHREAD_COND_INITIALIZER;
static struct task *head, *tail, *free_list; /* guarded by `mutex`, as is is_closed */
static int is_closed;
static pthread_t *workers;
static size_t worker_count;

static void *run_worker(void *unused) {
    pthread_mutex_lock(&mutex);
    while (head || !is_closed) {
        if (!head) {
            pthread_cond_wait(&has_task, &mutex);
            continue;
        }
        struct task task = *head;
        head->next = free_list;
        free_list = head;
        head = task.next;
        pthread_mutex_unlock(&mutex);
        task.fn(task.arg);
        pthread_mutex_lock(&mutex);
    }
    pthread_mutex_unlock(&mutex);
    return unused;
}

void print_version(void) { puts("(pthreads)"); }

void pool_open(const struct pool_spec *spec) {
    is_closed = 0;
    worker_count = spec->workers;
    workers = allocate_array(worker_count, sizeof *workers);
    for (size_t i = 0; i < worker_count; i++)
        if (pthread_create(&workers[i], NULL, run_worker, NULL) != 0)
            fail("cannot start worker %zu", i);
}

void pool_execute(task_fn fn, void *arg) {
    pthread_mutex_lock(&mutex);
    struct task *task = free_list ? free_list : allocate_array(1, sizeof *task);
    free_list = task->next;
    *task = (struct task){fn, arg, NULL};
    *(head ? &tail->next : &head) = task;
    tail = task;
    pthread_mutex_unlock(&mutex);
    pthread_cond_signal(&has_task);
}

void pool_close(void) {
    pthread_mutex_lock(&mutex);
    is_closed = 1;
    pthread_mutex_unlock(&mutex);
    pthread_cond_broadcast(&has_task);
    for (size_t i = 0; i < worker_count; i++) pthread_join(workers[i], NULL);
    free(workers);
}
